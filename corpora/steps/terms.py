"""What a rule compares: a column, an aggregate of a list column, or the ratio of two of these."""

import keyword
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa

from corpora.core.arrays import is_text, is_true, not_null, single, to_arrow, to_numpy
from corpora.core.errors import OptionError
from corpora.core.ragged import Array
from corpora.io.column_types import is_list

AGGREGATES = ("mean", "sum", "min", "max", "count")
RESERVED_WORD = re.compile(r"null|true|false|p\d+")

Kind = Literal["a number", "text", "true or false", "a date", "a list", "always null", "a record or raw bytes"]
Types = Mapping[str, pa.DataType]


def kind_of(dtype: pa.DataType) -> Kind:
    """What a rule can do with a column of this type, in the words of its error messages."""
    types = pa.types
    if types.is_dictionary(dtype):
        return kind_of(dtype.value_type)
    if types.is_integer(dtype) or types.is_floating(dtype) or types.is_decimal(dtype):
        return "a number"
    if is_text(dtype):
        return "text"
    if types.is_boolean(dtype):
        return "true or false"
    if types.is_timestamp(dtype) or types.is_date(dtype):
        return "a date"
    if is_list(dtype):
        return "a list"
    return "always null" if types.is_null(dtype) else "a record or raw bytes"


def plain(array: pa.Array) -> pa.Array:
    """The same values in the most common type of their kind, which every function here accepts."""
    array = array.dictionary_decode() if pa.types.is_dictionary(array.type) else array
    if pa.types.is_decimal(array.type):
        return array.cast(pa.string()).cast(pa.float64())  # a direct cast can miss the nearest float
    return array.cast(pa.string()) if array.type == pa.string_view() else array


class Numbers(NamedTuple):
    """A column of numbers or booleans, in its own dtype, so that a large integer is not rounded."""

    values: Array
    known: Array
    """False for a null, and for NaN, which is how pandas and numpy write a null."""

    @classmethod
    def of(cls, array: pa.Array) -> "Numbers":
        if pa.types.is_boolean(array.type) or pa.types.is_null(array.type):
            return cls(is_true(array) if len(array) > array.null_count else np.zeros(len(array), bool), not_null(array))
        values = to_numpy(array, array.type.to_pandas_dtype())
        return cls(values, not_null(array) & (values == values))

    def floats(self) -> Array:
        """As float64, with NaN for null."""
        return np.where(self.known, self.values.astype(np.float64), np.nan)


def has_value(array: pa.Array) -> Array:
    """Which entries of a column of any type are neither null nor NaN."""
    return Numbers.of(array).known if pa.types.is_floating(array.type) else not_null(array)


def list_items(array: pa.Array) -> tuple[pa.Array, Array]:
    """The items of a list column back to back, and for each item the row that it belongs to."""
    if not pa.types.is_list(array.type):
        array = array.cast(pa.list_(array.type.value_type))
    offsets = np.frombuffer(array.buffers()[1] or bytes(4), np.int32, len(array) + 1, 4 * array.offset)
    owners = np.repeat(np.arange(len(array)), np.diff(offsets))
    items, is_used = array.values[offsets[0] : offsets[-1]], not_null(array)[owners]  # a null list may span items
    return plain(items if is_used.all() else items.filter(to_arrow(is_used))), owners[is_used]


@dataclass(frozen=True)
class Measure:
    """One value for each document: a column, or an aggregate of the items of a list column, such as a line signal."""

    column: str
    aggregate: str | None = None

    def __str__(self) -> str:
        words = self.column.split(".")
        is_bare = all(word.isascii() and word.isidentifier() and not keyword.iskeyword(word) for word in words)
        name = self.column if is_bare and not RESERVED_WORD.fullmatch(self.column) else f"`{self.column}`"
        return f"{self.aggregate}({name})" if self.aggregate else name

    def kind(self, types: Types) -> Kind:
        dtype = types[self.column]
        if self.aggregate is None or kind_of(dtype) == "always null":
            return kind_of(dtype)
        if kind_of(dtype) != "a list":
            raise OptionError(f"{self.column} is one value for each document. Write it without {self.aggregate}().")
        items = kind_of(dtype.value_type)
        if self.aggregate != "count" and items not in ("a number", "true or false", "always null"):
            raise OptionError(
                f"{self} needs numbers, but each item of {self.column} is {items}. Only count() takes any."
            )
        return "a number"

    def array(self, table: pa.Table) -> pa.Array:
        """An aggregate passes over null items, and is null where no others are left."""
        column = plain(single(table[self.column]))
        if self.aggregate is None or pa.types.is_null(column.type):
            return column
        items, owners = list_items(column)
        known = has_value(items)
        counts = np.bincount(owners[known], minlength=len(column))
        if self.aggregate == "count":
            return to_arrow(counts, counts > 0)
        values = Numbers.of(items).floats()
        if self.aggregate in ("min", "max"):
            result = np.full(len(column), np.nan)
            (np.fmin if self.aggregate == "min" else np.fmax).at(result, owners, values)
        else:
            result = np.bincount(owners[known], values[known], len(column)).astype(np.float64)
        return to_arrow(result / np.maximum(counts, 1) if self.aggregate == "mean" else result, counts > 0)


@dataclass(frozen=True)
class Term:
    """A measure, or the ratio of two, which is null where the divisor is 0."""

    measure: Measure
    divisor: Measure | None = None

    def __str__(self) -> str:
        return " / ".join(map(str, self._measures))

    @property
    def columns(self) -> list[str]:
        return [measure.column for measure in self._measures]

    def kind(self, types: Types) -> Kind:
        if self.divisor is None:
            return self.measure.kind(types)
        for measure in self._measures:
            if (kind := measure.kind(types)) not in ("a number", "always null"):
                raise OptionError(f"{self} divides numbers, but {measure} is {kind}. Name a column of numbers.")
        return "a number"

    def array(self, table: pa.Table) -> pa.Array:
        if self.divisor is None:
            return self.measure.array(table)
        dividends, divisors = (Numbers.of(measure.array(table)).floats() for measure in self._measures)
        with np.errstate(all="ignore"):
            return to_arrow(dividends / np.where(divisors == 0, np.nan, divisors))

    def floats(self, table: pa.Table) -> Array:
        """A term of numbers as float64, with NaN for null."""
        return Numbers.of(self.array(table)).floats()

    @property
    def _measures(self) -> list[Measure]:
        return [self.measure] if self.divisor is None else [self.measure, self.divisor]
