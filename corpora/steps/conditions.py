"""The conditions that a rule is made of, and what they say of a batch.

As in SQL, a comparison with a null is neither true nor false, and `not` leaves it so.
"""

import json
import operator
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa

from corpora.core.arrays import is_true, not_null, strings
from corpora.core.errors import OptionError
from corpora.core.ragged import Array
from corpora.steps.terms import Kind, Numbers, Term, Types, has_value, kind_of, list_items

MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}
_COMPARISONS = {
    "<": (operator.lt, "less"),
    "<=": (operator.le, "less_equal"),
    ">": (operator.gt, "greater"),
    ">=": (operator.ge, "greater_equal"),
    "==": (operator.eq, "equal"),
    "!=": (operator.ne, "not_equal"),
}
"""Each symbol's function for numpy, and its name in `pyarrow.compute`."""

Constant = bool | int | float | str


@dataclass(frozen=True)
class Percentile:
    """A limit such as `p30`, which a saved report turns into a number before the rule is applied."""

    rank: int

    def __str__(self) -> str:
        return f"p{self.rank}"


class Truth(NamedTuple):
    """For each document, whether a condition is true, and whether it is false. Where it is unknown, it is neither."""

    true: Array
    false: Array

    @classmethod
    def of(cls, holds: Array, known: Array) -> "Truth":
        return cls(holds & known, ~holds & known)

    def negated(self) -> "Truth":
        return Truth(self.false, self.true)

    def both(self, other: "Truth") -> "Truth":
        return Truth(self.true & other.true, self.false | other.false)

    def either(self, other: "Truth") -> "Truth":
        return Truth(self.true | other.true, self.false & other.false)


class Condition(ABC):
    """Its `str` is the same however the user spaced it or wrote its numbers, and parses to an equal condition."""

    @abstractmethod
    def terms(self) -> Iterator[Term]: ...

    @abstractmethod
    def check_types(self, types: Types) -> None:
        """Refuse a comparison of unlike things, such as text and a number."""

    @abstractmethod
    def truth(self, table: pa.Table) -> Truth: ...

    def parts(self) -> Iterator["Condition"]:
        """This condition, and all those inside it."""
        yield self


@dataclass(frozen=True)
class Bound:
    """What is asked of a term: `term symbol limit`."""

    symbol: str
    limit: Constant | Percentile | Term

    def truth(self, array: pa.Array, table: pa.Table) -> Truth:
        assert not isinstance(self.limit, Percentile)
        return _compare(array, self.symbol, self.limit.array(table) if isinstance(self.limit, Term) else self.limit)


@dataclass(frozen=True)
class Comparison(Condition):
    """`term < 3`, or with two bounds `1 <= term < 3`."""

    term: Term
    bounds: tuple[Bound, ...]

    def __str__(self) -> str:
        *left, right = self.bounds
        before = "".join(f"{_written(bound.limit)} {MIRRORED[bound.symbol]} " for bound in left)
        return f"{before}{self.term} {right.symbol} {_written(right.limit)}"

    def terms(self) -> Iterator[Term]:
        yield self.term
        yield from (bound.limit for bound in self.bounds if isinstance(bound.limit, Term))

    def check_types(self, types: Types) -> None:
        for bound in self.bounds:
            _require_comparable(self.term, self.term.kind(types), bound.limit, types)

    def truth(self, table: pa.Table) -> Truth:
        array = self.term.array(table)
        first, *others = (bound.truth(array, table) for bound in self.bounds)
        return first.both(others[0]) if others else first


@dataclass(frozen=True)
class NullTest(Condition):
    term: Term
    wants_null: bool

    def __str__(self) -> str:
        return f"{self.term} is {'null' if self.wants_null else 'not null'}"

    def terms(self) -> Iterator[Term]:
        yield self.term

    def check_types(self, types: Types) -> None:
        self.term.kind(types)

    def truth(self, table: pa.Table) -> Truth:
        holds = has_value(self.term.array(table)) != self.wants_null
        return Truth(holds, ~holds)


@dataclass(frozen=True)
class Flag(Condition):
    """A column of booleans on its own, as in `not is_duplicate`."""

    term: Term

    def __str__(self) -> str:
        return str(self.term)

    def terms(self) -> Iterator[Term]:
        yield self.term

    def check_types(self, types: Types) -> None:
        if (kind := self.term.kind(types)) not in ("true or false", "always null"):
            raise OptionError(f"{self.term} is {kind}, not true or false. Compare it, as in '{self.term} > 0'.")

    def truth(self, table: pa.Table) -> Truth:
        return _compare(self.term.array(table), "==", True)


@dataclass(frozen=True)
class Membership(Condition):
    """`term in [1, 2]`, or `term not in [1, 2]`."""

    term: Term
    values: tuple[Constant, ...]
    is_negated: bool

    def __str__(self) -> str:
        return f"{self.term} {'not in' if self.is_negated else 'in'} [{', '.join(map(_written, self.values))}]"

    def terms(self) -> Iterator[Term]:
        yield self.term

    def check_types(self, types: Types) -> None:
        for value in self.values:
            _require_comparable(self.term, self.term.kind(types), value, types)

    def truth(self, table: pa.Table) -> Truth:
        array = self.term.array(table)
        if kind_of(array.type) == "text":
            holds = is_true(_compute().is_in(array, strings(map(str, self.values)).cast(array.type)))
        else:
            holds = np.zeros(len(array), bool)
            for value in self.values:
                holds |= _compare(array, "==", value).true
        return Truth.of(holds != self.is_negated, has_value(array))


@dataclass(frozen=True)
class Containment(Condition):
    """`"a" in term`: an item of a list, or a part of a text."""

    value: Constant
    term: Term
    is_negated: bool

    def __str__(self) -> str:
        return f"{_written(self.value)} {'not in' if self.is_negated else 'in'} {self.term}"

    def terms(self) -> Iterator[Term]:
        yield self.term

    def check_types(self, types: Types) -> None:
        kind = self.term.kind(types)
        if kind not in ("a list", "text", "always null"):
            raise OptionError(f"{self.term} is {kind}, but `in` looks into a list or a text. Compare it with ==.")
        item = kind_of(types[self.term.measure.column].value_type) if kind == "a list" else kind
        _require_comparable(self.term, item, self.value, types)

    def truth(self, table: pa.Table) -> Truth:
        array = self.term.array(table)
        holds = np.zeros(len(array), bool)
        if kind_of(array.type) == "text":
            holds = is_true(_compute().match_substring(array, self.value))
        elif kind_of(array.type) == "a list":
            items, owners = list_items(array)
            holds[owners[_compare(items, "==", self.value).true]] = True
        return Truth.of(holds != self.is_negated, not_null(array))


@dataclass(frozen=True)
class Negation(Condition):
    inner: Condition

    def __str__(self) -> str:
        return f"not {self.inner}" if isinstance(self.inner, Flag) else f"not ({self.inner})"

    def terms(self) -> Iterator[Term]:
        return self.inner.terms()

    def parts(self) -> Iterator[Condition]:
        yield self
        yield from self.inner.parts()

    def check_types(self, types: Types) -> None:
        self.inner.check_types(types)

    def truth(self, table: pa.Table) -> Truth:
        return self.inner.truth(table).negated()


@dataclass(frozen=True)
class Junction(Condition):
    word: Literal["and", "or"]
    members: tuple[Condition, ...]

    def __str__(self) -> str:
        return f" {self.word} ".join(f"({each})" if isinstance(each, Junction) else str(each) for each in self.members)

    def terms(self) -> Iterator[Term]:
        return (term for member in self.members for term in member.terms())

    def parts(self) -> Iterator[Condition]:
        yield self
        yield from (part for member in self.members for part in member.parts())

    def check_types(self, types: Types) -> None:
        for member in self.members:
            member.check_types(types)

    def truth(self, table: pa.Table) -> Truth:
        result, *others = (member.truth(table) for member in self.members)
        for other in others:
            result = result.both(other) if self.word == "and" else result.either(other)
        return result


def _written(value: Constant | Percentile | Term) -> str:
    if isinstance(value, str | bool):
        return json.dumps(value, ensure_ascii=False)
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _require_comparable(term: Term, kind: Kind, limit: Constant | Percentile | Term, types: Types) -> None:
    other = limit.kind(types) if isinstance(limit, Term) else _kind_of_constant(limit)
    if kind == "a list":
        raise OptionError(f"{term} is a list for each document. Write mean({term}), or sum, min, max or count.")
    if kind == "a date" and isinstance(limit, str):
        _moment(limit)
    elif "always null" not in (kind, other) and (kind != other or kind == "a record or raw bytes"):
        raise OptionError(
            f"{term} is {kind}, but {_written(limit)} is {other}, so they cannot be compared. "
            "Write text in quotation marks, and numbers, true and false without."
        )


def _kind_of_constant(value: Constant | Percentile) -> Kind:
    return "text" if isinstance(value, str) else "true or false" if isinstance(value, bool) else "a number"


def _compare(array: pa.Array, symbol: str, other: Any) -> Truth:
    """Compare a column with a constant, or with another column of the same kind."""
    numpy_function, arrow_function = _COMPARISONS[symbol]
    is_column = isinstance(other, pa.Array)
    if array.null_count == len(array) or (is_column and other.null_count == len(other)):
        return Truth(np.zeros(len(array), bool), np.zeros(len(array), bool))
    if kind_of(array.type) == "a date":
        moments = _microseconds(other) if is_column else _moment(other)
        result = _compute().call_function(arrow_function, [_microseconds(array), moments])
        return Truth.of(is_true(result), not_null(result))
    if kind_of(array.type) == "text":
        result = _compute().call_function(arrow_function, [array, other if is_column else strings([other])[0]])
        return Truth.of(is_true(result), not_null(result))
    values, known = Numbers.of(array)
    if is_column:
        other, other_known = Numbers.of(other)
        known = known & other_known
    elif values.dtype.kind == "f":
        # Round the limit as the column's values were rounded, so that a float32 0.65 is not below 0.65.
        with np.errstate(over="ignore"):
            other = values.dtype.type(other)
    return Truth.of(numpy_function(values, other), known)


def _moment(text: str) -> pa.Scalar:
    for dtype in (pa.timestamp("us"), pa.timestamp("us", "UTC")):
        try:
            return _microseconds(strings([text]).cast(dtype))[0]
        except pa.ArrowInvalid:
            continue
    raise OptionError(f'{_written(text)} is not a date. Write it as "2024-01-31" or "2024-01-31T12:00:00Z".')


def _microseconds(dates: pa.Array) -> pa.Array:
    """Dates and times as one type. Those without a time zone are taken to be in UTC."""
    return dates.cast(pa.timestamp("us"), safe=False)


def _compute() -> Any:
    """`pyarrow.compute` takes 50 ms to import, and rules on numbers do without it."""
    import pyarrow.compute

    return pyarrow.compute
