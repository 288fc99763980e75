"""The identity of a user's function: a digest that changes when the function would give other results.

It covers the function's code, the functions and classes of its own file that it names, and the plain values that they
refer to. Imported code counts by its name alone. No address, line number or file name enters, so the digest is the same
in every process and folder. It follows Python's bytecode, so it changes with Python's minor version.
"""

import collections
import dataclasses
import datetime
import decimal
import dis
import enum
import fractions
import functools
import inspect
import logging
import os
import re
import sys
import sysconfig
import types
from collections.abc import Callable, Iterator, Mapping, Set
from typing import Any

import numpy as np
import xxhash

from corpora.core.options import digest

_DESCRIBED_BY_REPR = (
    *(type(None), bool, int, float, complex, range, slice, type(Ellipsis), decimal.Decimal, fractions.Fraction),
    *(datetime.date, datetime.time, datetime.timedelta, np.generic, np.dtype),
)
_LIBRARY_FOLDERS = tuple(sysconfig.get_path(name) + os.sep for name in ("stdlib", "purelib", "platlib"))
_GLOBAL_READS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS")
_GENERATED_METHOD = re.compile("__(new|init|repr|eq|lt|le|gt|ge|hash|setattr|delattr)__")
"""The methods that `dataclass` and `NamedTuple` write."""


class OpaqueValue(Exception):
    """The function refers to a value, such as a model, whose content cannot be told. Its message names the value."""


def function_identity(function: Callable[..., Any], *, with_values: bool = True) -> str:
    """A digest of `function`. Without `with_values` it covers only code, and never raises `OpaqueValue`."""
    return digest(_Describer(function, with_values).describe(function, "the function", is_held=True))


def own_modules(function: Callable[..., Any]) -> list[types.ModuleType]:
    """The user's modules whose code the identity of `function` covers."""
    describer = _Describer(function, with_values=False)
    describer.describe(function, "the function", is_held=True)
    return [sys.modules[name] for name in describer.own_modules if name in sys.modules and not _is_library(name)]


class _Describer:
    """Turns a function, and what it refers to, into a JSON value."""

    def __init__(self, root: Any, with_values: bool) -> None:
        self._root, self._with_values = root, with_values
        self.own_modules = {"__main__"}
        self._begun: dict[int, tuple[int, Any]] = {}
        """The functions, classes and objects met so far, each with its number. Holding them keeps their ids unique."""

    def describe(self, value: Any, name: str, *, is_held: bool = False) -> Any:
        """`name` is for the error. A function that `is_held`, as by a decorator, counts as the user's own code."""
        if isinstance(value, functools.partial):
            parts = [value.func, *value.args, *value.keywords.values()]
            return ["partial", list(value.keywords), [self.describe(part, name, is_held=is_held) for part in parts]]
        if isinstance(value, types.MethodType):
            return [self.describe(value.__func__, name, is_held=is_held), self.describe(value.__self__, name)]
        if isinstance(value, types.FunctionType | type):
            return self._definition(value, name, is_held)
        if isinstance(value, property):
            return self.describe(value.fget, name)
        if isinstance(value, functools.cached_property):
            return self.describe(value.func, name)
        if inspect.getattr_static(value, "__wrapped__", None) is not None:  # functools.cache, staticmethod and others
            wrapped = self.describe(value.__wrapped__, name, is_held=is_held)
            # A decorator that the user wrote as a class has code and settings of its own.
            return wrapped if _is_library(type(value).__module__) else [wrapped, self._value(value, name, is_held=True)]
        if isinstance(value, types.ModuleType):
            return ["module", value.__name__]
        if inspect.isroutine(value) or isinstance(value, np.ufunc):  # written in C, and perhaps bound: PATTERN.sub
            return [getattr(value, "__name__", ""), self.describe(getattr(value, "__self__", None), name)]
        return self._value(value, name, is_held)

    def _definition(self, value: Any, name: str, is_held: bool) -> Any:
        module = _module_of(value)
        if value is self._root or (is_held and not _is_library(module)):
            self.own_modules.add(module)
        is_own = module in self.own_modules
        if not is_own and (isinstance(value, type) or _is_importable(value)):
            return ["imported", value.__module__, value.__qualname__]
        if id(value) in self._begun:
            return ["again", self._begun[id(value)][0]]
        self._begun[id(value)] = len(self._begun), value
        if isinstance(value, type):
            members = {key: each for key, each in vars(value).items() if _is_written_member(key, each)}
            bases = [self.describe(base, name) for base in value.__bases__]
            return ["class", bases, {key: self.describe(each, key) for key, each in members.items()}]
        held = {key: self.describe(each, key, is_held=True) for key, each in _held_by(value)}
        if not _is_library(module):
            held |= {f".{key}": self.describe(each, f"{name}.{key}") for key, each in _attributes(value).items()}
        if not is_own:  # another file made it, as a decorator or a factory does, so only what it holds is ours
            return ["made by", module, value.__code__.co_name, held]
        names = sorted(set(_global_names(value.__code__)) & value.__globals__.keys())
        return [_code(value.__code__), held, {key: self.describe(value.__globals__[key], key) for key in names}]

    def _value(self, value: Any, name: str, is_held: bool) -> Any:
        kind = type(value)
        if is_held and not _is_library(kind.__module__) and callable(value):
            self.own_modules.add(kind.__module__)
        own_class = self.describe(kind, name) if kind.__module__ in self.own_modules else None
        if not self._with_values:
            members = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()
            if own_class:
                members = [each for each in _attributes(value).values() if isinstance(each, types.FunctionType)]
            code = [self.describe(each, name) for each in members if callable(each)]
            return [own_class, code] if own_class or code else None
        if (plain := _plain(value)) is not None:
            return [own_class or kind.__name__, plain]
        if id(value) in self._begun:
            return ["again", self._begun[id(value)][0]]
        self._begun[id(value)] = len(self._begun), value
        try:
            return [own_class or kind.__name__, self._content(value, name, is_held, is_own=own_class is not None)]
        finally:
            del self._begun[id(value)]  # only a value inside itself is "again": sharing differs between processes

    def _content(self, value: Any, name: str, is_held: bool, *, is_own: bool) -> Any:
        if isinstance(value, os._Environ):
            raise OpaqueValue(f"{name}, the environment")
        attributes = {}
        if is_record := (
            is_own or dataclasses.is_dataclass(value) or type(value).__name__ in ("Namespace", "SimpleNamespace")
        ):
            attributes = {key: self.describe(each, f"{name}.{key}") for key, each in _attributes(value).items()}
        if isinstance(value, collections.defaultdict):
            attributes["default_factory"] = self.describe(value.default_factory, name)
        if isinstance(value, Mapping):
            return [attributes, [[self.describe(key, name), self.describe(each, name)] for key, each in value.items()]]
        if isinstance(value, Set):
            return [attributes, self._unordered(value, name)]
        if isinstance(value, list | tuple):
            return [attributes, [self.describe(each, name, is_held=is_held) for each in value]]
        if dataclasses.is_dataclass(value) or (is_record and hasattr(value, "__dict__")):
            return attributes
        raise OpaqueValue(f"{name}, a {type(value).__name__}")

    def _unordered(self, members: Set[Any], name: str) -> Any:
        """A set's members, sorted. Their order differs between processes, so none may count as "again" for the next."""
        kinds = sorted(set(map(type, members)), key=lambda kind: kind.__qualname__)
        classes = [self.describe(kind, name) for kind in kinds]  # once, and not again with each of their objects
        described, num_begun = [], len(self._begun)
        for each in members:
            described.append(each if type(each) is str else digest(self.describe(each, name)))
            while len(self._begun) > num_begun:
                self._begun.popitem()
        return [classes, sorted(described)]


def _attributes(value: Any) -> dict[str, Any]:
    """What was set on an object or a function, apart from what `functools` copies to it or caches in it."""
    fields = dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()  # which may be slots
    found = {field.name: getattr(value, field.name) for field in fields if hasattr(value, field.name)}
    return {
        key: each
        for key, each in (found | getattr(value, "__dict__", {})).items()
        if not key.startswith("__") and not isinstance(getattr(type(value), key, None), functools.cached_property)
    }


def _plain(value: Any) -> Any:
    """A value that holds no others as a JSON value, and None for any other."""
    if isinstance(value, enum.Enum):
        return [value.name, repr(value.value)]
    if isinstance(value, str):
        return str(value)
    if isinstance(value, _DESCRIBED_BY_REPR) or type(value).__module__ == "typing":
        return repr(value)
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, bytes | bytearray):
        return xxhash.xxh3_128_hexdigest(value)
    if isinstance(value, re.Pattern):
        return [repr(value.pattern), value.flags]
    if isinstance(value, logging.Logger):
        return "a logger"
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return [value.dtype.str, value.shape, xxhash.xxh3_128_hexdigest(value.tobytes())]
    return None


def _code(code: types.CodeType) -> Any:
    """What the code does, without where it stands in which file."""
    signature = [code.co_argcount, code.co_kwonlyargcount, code.co_varnames, code.co_freevars]
    instructions = code.co_code + getattr(code, "co_exceptiontable", b"")
    return [instructions.hex(), signature, code.co_names, [_constant(each) for each in code.co_consts]]


def _constant(value: Any) -> Any:
    if isinstance(value, types.CodeType):
        return _code(value)
    if isinstance(value, frozenset):  # `x in {1, 2}`
        return {"set": sorted(map(repr, value))}
    return repr(value)


def _global_names(code: types.CodeType) -> Iterator[str]:
    yield from (each.argval for each in dis.get_instructions(code) if each.opname in _GLOBAL_READS)
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield from _global_names(inner)


def _held_by(function: types.FunctionType) -> Iterator[tuple[str, Any]]:
    """Its default arguments, and the variables of the functions around it that it uses."""
    code = function.__code__
    yield from zip(reversed(code.co_varnames[: code.co_argcount]), reversed(function.__defaults__ or ()), strict=False)
    yield from (function.__kwdefaults__ or {}).items()
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        try:
            yield name, cell.cell_contents
        except ValueError:  # the variable has no value yet
            continue


def _is_written_member(name: str, member: Any) -> bool:
    """Whether a class's author wrote this. Python, `dataclass` and `Enum` add members with underscores around them."""
    if isinstance(function := inspect.unwrap(member), types.FunctionType):
        return not (_GENERATED_METHOD.fullmatch(name) and function.__code__.co_filename == "<string>")
    is_slot = isinstance(member, types.MemberDescriptorType) or type(member).__name__ == "_tuplegetter"
    return not (is_slot or name == "_abc_impl" or (name.startswith("_") and name.endswith("_")))


def _module_of(value: Any) -> str:
    """Where its code is. A decorator's wrapper takes the `__module__` of what it wraps, but not its globals."""
    return value.__module__ if isinstance(value, type) else value.__globals__.get("__name__", "__main__")


def _is_library(module: str) -> bool:
    path = getattr(sys.modules.get(module), "__file__", None) or ""
    return module.partition(".")[0] in sys.stdlib_module_names or path.startswith(_LIBRARY_FOLDERS)


def _is_importable(function: types.FunctionType) -> bool:
    """Whether its name stands for it: it is no closure, and no wrapper around a function of another file."""
    module: Any = sys.modules.get(function.__module__)
    is_named = functools.reduce(
        lambda owner, name: getattr(owner, name, None), function.__qualname__.split("."), module
    )
    return is_named is function and (function.__module__ == _module_of(function) or _is_library(function.__module__))
