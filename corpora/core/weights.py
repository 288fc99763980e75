"""Checking the weights and the epoch caps that a user gives the sources of a mixture."""

import math
import numbers
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

from corpora.core.errors import OptionError, unknown

Weights = Mapping[Any, float]


def shares_of(weights: Weights, names: Sequence[Any], where: str) -> dict[Any, Fraction]:
    """Each source's weight as an exact share of 1. `where` names the option in an error."""
    exact = _fractions(weights, names, where, "weight")
    for name in names:
        if name not in exact:
            raise OptionError(f"{where} gives {name} no weight. Name every source; a weight of 0 leaves one out.")
    total = sum(exact.values())
    if not total:
        raise OptionError(f"{where} has no source with a weight above 0. Give at least one.")
    return {name: weight / total for name, weight in exact.items()}


def epoch_caps(max_epochs: float | Weights | None, names: Sequence[Any]) -> dict[Any, Fraction]:
    """The cap of each source that has one."""
    given = max_epochs if isinstance(max_epochs, Mapping) else dict.fromkeys(names, max_epochs)
    caps = _fractions({name: cap for name, cap in given.items() if cap is not None}, names, "max_epochs", "cap")
    if 0 in caps.values():
        raise OptionError("max_epochs must be greater than 0. To leave a source out, give it a weight of 0.")
    return caps


def same_name(one: Any, other: Any) -> bool:
    """Whether two names stand for one source, as a `Path` and its string do."""
    return str(one).rstrip("/") == str(other).rstrip("/")


def by_name(values: Mapping[Any, Any], names: Sequence[Any], where: str) -> dict[Any, Any]:
    """`values`, with each key spelt as it is in `names`. A key that names no source is refused."""
    found = {}
    for given, value in values.items():
        matches = [given] if given in names else [name for name in names if same_name(name, given)]
        if not matches:
            raise unknown(f"source in {where}", str(given), names)
        found[matches[0]] = value
    return found


def _fractions(values: Mapping[Any, Any], names: Sequence[Any], where: str, what: str) -> dict[Any, Fraction]:
    if not isinstance(values, Mapping):
        raise OptionError(f"{where} must be {{source: {what}}}, but it is {values!r}.")
    found = {}
    for name, value in by_name(values, names, where).items():
        if not isinstance(value, numbers.Real) or not 0 <= float(value) < math.inf:
            raise OptionError(
                f"In {where}, the {what} of {name} is {value!r}. Give a finite number that is not negative."
            )
        # Convert a float by way of its decimal digits, so that 0.1 and 0.3 are the same mixture as 1 and 3.
        found[name] = Fraction(str(value if isinstance(value, Fraction) else float(value)))
    return found
