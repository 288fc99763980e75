"""Checking Python values against the type of their column, one row at a time, and making arrays of them.

`pa.array` alone would not do: it rounds, drops the keys that a struct lacks, and fails a whole batch for one value.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from corpora.core.accounting import Ledger, count
from corpora.core.arrays import strings, to_arrow
from corpora.io.column_types import AS_JSON, JSON_TEXT, MAX_EXACT_FLOAT, is_list, parse_cell, result_type

Fit = Callable[[Any], Any]
"""Returns a value as its column stores it, or raises `Misfit`."""

_NUMPY_TYPES = {pa.int64(): np.int64, pa.float64(): np.float64, pa.bool_(): np.bool_}


class Misfit(ValueError):
    """A value is not of its column's type."""

    @classmethod
    def of(cls, name: str, value: Any, dtype: pa.DataType) -> "Misfit":
        return cls(
            f"its column {name!r} holds {value!r:.80}, which does not fit {result_type(dtype)!s:.200}, the type that "
            f"the first rows gave it. Correct the value, or read the column as JSON text, as {name + AS_JSON!r}"
        )


def value_at(row: Mapping[str, Any], name: str) -> Any:
    """The value of a column, or of a field inside one, as `type_at` finds it. None if the row lacks it."""
    if (value := row.get(name)) is not None or "." not in name:
        return value
    parent, _, key = name.rpartition(".")
    record = value_at(row, parent)
    return record.get(key) if isinstance(record, dict) else None


def column_fit(name: str, dtype: pa.DataType, *, of_cells: bool = False) -> Fit:
    """The `Fit` of a column. With `of_cells` it takes the cells of a CSV, of which an empty one is a null."""
    fit = _fit(dtype)
    is_parsed = of_cells and not _is_string(result_type(dtype))

    def checked(value: Any) -> Any:
        given = parse_cell(value) if is_parsed and value else (value or None) if of_cells else value
        try:
            return None if given is None else fit(given)
        except (Misfit, OverflowError, RecursionError):
            raise Misfit.of(name, value, dtype) from None

    # A number that is too large for Arrow keeps its digits as text, and they need no quotation marks.
    return (lambda cell: cell or None) if of_cells and dtype == JSON_TEXT and not name.endswith(AS_JSON) else checked


def null_for_misfit(fit: Fit, name: str, ledger: Ledger) -> Fit:
    """The `Fit` of one of `Reader.optional_columns`."""

    def lenient(value: Any) -> Any:
        try:
            return fit(value)
        except Misfit:
            note_misfits(ledger, name, 1)
            return None

    return lenient


def note_misfits(ledger: Ledger, name: str, number: int) -> None:
    count(ledger.notes, f"values of the wrong type in {name}, taken as null", number)


def to_array(values: Sequence[Any], dtype: pa.DataType) -> pa.Array:
    """An array of values that a `Fit` has returned. The usual types avoid `pa.array`, which imports pandas."""
    dtype = result_type(dtype)
    if dtype != pa.string() and dtype not in _NUMPY_TYPES:
        return pa.array(values, dtype)
    known = np.array([value is not None for value in values], bool) if None in values else None
    if dtype != pa.string():
        filled = values if known is None else [0 if value is None else value for value in values]
        return to_arrow(np.array(filled, _NUMPY_TYPES[dtype]), known)
    if known is None:
        return strings(values)
    buffers = strings(value or "" for value in values).buffers()
    return pa.Array.from_buffers(dtype, len(values), [to_arrow(known).buffers()[1], *buffers[1:]])


def _fit(dtype: pa.DataType) -> Fit:
    """As `column_fit`, for a value that is not None."""
    if dtype == JSON_TEXT:
        return _json_text
    if _is_string(dtype):
        return _text
    if pa.types.is_boolean(dtype):
        return _boolean
    if dtype == pa.float64():
        return _float
    if pa.types.is_integer(dtype):
        lowest = -(2 ** (dtype.bit_width - 1)) if pa.types.is_signed_integer(dtype) else 0
        return partial(_integer, range(lowest, lowest + 2**dtype.bit_width))
    if pa.types.is_struct(dtype):
        return partial(_record, {field.name: _fit(field.type) for field in dtype})
    if is_list(dtype):
        return partial(_items, _fit(dtype.value_type), getattr(dtype, "list_size", None))
    return partial(_other, dtype)


def _is_string(dtype: pa.DataType) -> bool:
    return dtype in (pa.string(), pa.large_string())


def _json_text(value: Any) -> str:
    try:
        return msgspec.json.encode(value).decode()
    except (TypeError, UnicodeEncodeError):
        raise Misfit from None


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise Misfit
    return value


def _boolean(value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise Misfit
    return bool(value)


def _float(value: Any) -> float:
    if isinstance(value, float | np.floating):
        return float(value)
    if not _is_integer(value) or (abs(value) > MAX_EXACT_FLOAT and float(value) != value):
        raise Misfit
    return float(value)


def _integer(valid: range, value: Any) -> int:
    is_whole = _is_integer(value) or (isinstance(value, float) and value.is_integer() and abs(value) <= MAX_EXACT_FLOAT)
    if not is_whole or int(value) not in valid:
        raise Misfit
    return int(value)


def _is_integer(value: Any) -> bool:
    return type(value) is int or isinstance(value, np.integer)


def _record(fits: dict[str, Fit], value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise Misfit
    try:
        return {key: fits[key](each) for key, each in value.items() if each is not None}
    except KeyError:  # a key that the type has no place for
        raise Misfit from None


def _items(fit: Fit, length: int | None, value: Any) -> list[Any]:
    if not isinstance(value, list | tuple | np.ndarray) or length not in (None, len(value)):
        raise Misfit
    return [None if item is None else fit(item) for item in value]


def _other(dtype: pa.DataType, value: Any) -> Any:
    try:
        pa.scalar(value, dtype)
    except (pa.ArrowException, TypeError, ValueError):
        raise Misfit from None
    return value
