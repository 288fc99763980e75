"""Keyword options, checked against the fields of a frozen dataclass."""

import dataclasses
import json
import operator
import os
import re
import types
import typing
from collections.abc import Iterable, Mapping, Set
from fractions import Fraction
from typing import Any, Literal, TypeVar

import msgspec
import xxhash

from corpora.core.errors import OptionError, unknown
from corpora.registry import OPTION_OWNERS, resolve

T = TypeVar("T")

_SCALES = {"": 1, "K": 10**3, "M": 10**6, "B": 10**9, "G": 10**9, "T": 10**12}
_COUNT = re.compile(r"([+-]?(?:\d[\d_]{0,40}\.?\d{0,40}|\.\d{1,40})(?:E[+-]?\d{1,2})?) ?([KMBGT]?)", re.ASCII)


def option(default: Any, help: str, **details: Any) -> Any:
    """A field of a dataclass that is an option. Its flag and its entry in the reference are made from it.

    The `details` are:

    - `metavar`: what help calls its value, such as `DIR`.
    - `flag`: its flag, where that is not its name with hyphens. False if it has none.
    - `holds_commas`: a list whose items may hold commas, so the flag is repeated and never split.
    - `holds_escapes`: on the command line, `\\n` and `\\t` in it stand for a newline and a tab.
    - `private`: it says where the data is or how to reach it, so it stays out of manifests, cards and reprs.
    - `drops_documents`: in a command with several sources, all of them must take it.
    """
    return dataclasses.field(default=default, metadata={"help": help, **details}, repr=not details.get("private"))


def option_names(kind: Any) -> list[str]:
    """The fields of a dataclass, without the private ones and the inherited ones that it lists in `unused_options`."""
    unused = getattr(kind, "unused_options", ())
    return [each.name for each in dataclasses.fields(kind) if not each.name.startswith("_") and each.name not in unused]


def refuse_unknown(given: Iterable[str], valid: Iterable[str]) -> None:
    """Refuse an option that is not `valid`. The error names the sources that do take it, or else the nearest name."""
    valid = sorted(set(valid))
    for name in given:
        if name in valid:
            continue
        if owners := _sources_taking(name):
            raise OptionError(
                f"The option {name} belongs to {', '.join(owners)}, and does not apply here. Leave it out."
            )
        raise unknown("option", name, valid)


def _sources_taking(name: str) -> list[str]:
    """The names of the sources that take an option. This imports every source, so call it for error messages only."""
    owners = (owner for owner, target in OPTION_OWNERS if name in option_names(resolve(target)))
    return list(dict.fromkeys(owners))


def refuse_without(needed: str, example: str, kind: Any, given: Mapping[str, Any]) -> None:
    """Refuse options of `kind`, which have no effect because `needed` is absent. Default values are accepted."""
    for field in dataclasses.fields(kind):
        if given.get(field.name, field.default) != field.default:
            raise OptionError(f"The option {field.name} needs {needed}. Add {example}, or leave {field.name} out.")


def take_options(kind: Any, options: dict[str, Any]) -> dict[str, Any]:
    """Remove the options of the dataclass `kind` from `options`, and return them."""
    return {name: options.pop(name) for name in option_names(kind) if name in options}


def from_options(kind: type[T], given: Mapping[str, Any]) -> T:
    """Make the dataclass `kind`. `None` means the default, and a single value stands for a tuple of one."""
    refuse_unknown(given, option_names(kind))
    hints = typing.get_type_hints(kind)
    return kind(**{name: _checked(name, value, hints[name]) for name, value in given.items() if value is not None})


def require_positive(**values: float | None) -> None:
    for name, value in values.items():
        if value is not None and not value > 0:
            raise OptionError(f"{name} must be greater than 0, but it is {value}.")


def parse_count(text: str) -> int | None:
    """A whole number that is written as 50000, 1e9, 100M or 2.5B. None for any other text."""
    match = _COUNT.fullmatch(text.strip().upper())
    if match is None:
        return None
    number = Fraction(match[1].replace("_", "")) * _SCALES[match[2]]
    return int(number) if number.denominator == 1 else None


def whole_number(name: str, value: Any, *, least: int | None = None, most: int | None = None) -> int:
    """An integer within limits: Python's, numpy's, or a count such as 1e9 or "100M". `most` needs `least`."""
    try:
        number = operator.index(_as_count(value))
    except TypeError:
        number = None
    if number is None or (least is not None and number < least) or (most is not None and number > most):
        limits = "" if least is None else f" of at least {least:,}" if most is None else f" from {least:,} to {most:,}"
        raise OptionError(f"{name} must be a whole number{limits}, but it is {value!r}.")
    return number


def digest(value: Any) -> str:
    """A hash of a JSON value that does not depend on the order of its keys."""
    return xxhash.xxh3_128_hexdigest(json.dumps(value, sort_keys=True).encode())


def differences(old: Any, new: Any, path: str = "") -> list[str]:
    """One line for each place where two JSON values differ, such as `eos: was "after", is "none"`."""
    are_lists_alike = isinstance(old, list) and isinstance(new, list) and len(old) == len(new)
    if are_lists_alike and any(isinstance(item, dict) for item in old):
        old, new = dict(enumerate(old)), dict(enumerate(new))
    if isinstance(old, dict) and isinstance(new, dict):
        prefix = f"{path}." if path else ""
        return [line for key in {**old, **new} for line in differences(old.get(key), new.get(key), f"{prefix}{key}")]
    return [] if old == new else [f"{path}: was {json.dumps(old)}, is {json.dumps(new)}"]


def _checked(name: str, value: Any, hint: Any) -> Any:
    """Convert an option's value to the type `hint`, or raise `OptionError`."""
    is_union = typing.get_origin(hint) in (typing.Union, types.UnionType)
    kinds = [kind for kind in typing.get_args(hint) if kind is not type(None)] if is_union else [hint]
    if Any in kinds:
        return value
    origin = typing.get_origin(kinds[0])
    if origin is Literal and value not in typing.get_args(kinds[0]):
        raise unknown(name, value, typing.get_args(kinds[0]))
    if origin is tuple:
        is_many = isinstance(value, Iterable) and not isinstance(value, str | Mapping)
        value = sorted(value, key=str) if isinstance(value, Set) else value  # a set's order differs from run to run
        value = [_plain(item) for item in (value if is_many else [value])]
    if int in kinds and str not in kinds:
        value = _as_count(value)
        if isinstance(value, str):
            raise OptionError(f"The option {name} cannot be {value!r}. Give a count such as 50000, 1e9, 100M or 2.5B.")
    try:
        return msgspec.convert(_plain(value), hint)
    except msgspec.ValidationError as error:
        raise OptionError(f"The option {name} cannot be {value!r}: {error}.") from None


def _as_count(value: Any) -> Any:
    """A count such as 1e9 or "100M" as an integer, and any other value as it is."""
    if isinstance(value, float) and value.is_integer():
        return int(value)
    number = parse_count(value) if isinstance(value, str) else None
    return value if number is None else number


def _plain(value: Any) -> Any:
    """Paths as strings, and numpy's integers as Python's."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return operator.index(value) if hasattr(value, "__index__") and not isinstance(value, bool) else value
