"""Reading columns of Parquet and Arrow batch by batch, without making Python objects of their rows.

Only a batch that holds a bad value is looked at more closely, so that the value spoils just its own row.
"""

from collections.abc import Generator, Iterator, Mapping
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from corpora.core.arrays import column_at, not_null, single, string_offsets, to_arrow, to_numpy
from corpora.core.documents import TEXT
from corpora.core.ragged import Array, offsets_of
from corpora.io.arrow_rows import Batches, open_batches, python_value, validate_layout
from corpora.io.column_types import AS_JSON, JSON_TEXT, is_list, plain_type, promoted, result_type
from corpora.io.column_values import Misfit, column_fit, note_misfits, to_array
from corpora.io.formats import require_format
from corpora.io.records import BATCH_BYTES, BATCH_ROWS
from corpora.io.rows import Position, Request

_TEXT_TYPES = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())
_VALUE_BYTES = 8
"""About what a number, or the offset of a longer value, takes."""


def tables_before(
    request: Request, text_column: str | None, types: Mapping[str, pa.DataType]
) -> Generator[tuple[Array, pa.Table, int], None, Position | None]:
    """As `records_before`, in tables of the text and the columns in `types`: their row numbers, table and bytes."""
    wanted = ({} if text_column is None else {TEXT: text_column}) | {name: name.removesuffix(AS_JSON) for name in types}
    row = request.start.row
    kind = require_format(request.file, request.dialect)
    with open_batches(request, kind) as opened:
        for offset, batch in _merged(opened.batches, request.stop) if kind == "parquet" else opened.batches:
            if request.stop is not None and offset >= request.stop:
                return Position(offset, row)
            batch.validate()
            stored = {
                name: column_at(batch, path) if path in opened.columns else pa.nulls(batch.num_rows)
                for name, path in wanted.items()
            }
            for column in stored.values():
                validate_layout(column)
            for first, end, num_bytes in _slices(list(stored.values()), batch.num_rows):
                part = {name: column[first:end] for name, column in stored.items()}
                rows, table = _converted(request, part, np.arange(row + first, row + end), text_column, types)
                if len(rows):
                    yield rows, table, num_bytes
            row += batch.num_rows
    return None


def _merged(batches: Batches, stop: int | None) -> Batches:
    """Join small batches. Parquet that has a dictionary is decoded a few dozen rows at a time, to bound memory.

    Converting a batch costs about the same however few rows it has. The first batch at or after `stop` stays alone.
    """
    held: list[pa.RecordBatch] = []
    first = num_bytes = num_rows = 0
    can_join = None
    try:
        for offset, batch in batches:
            if can_join is None:  # joined dictionaries could overflow their indices
                can_join = batch.num_columns > 0 and "dictionary<" not in str(batch.schema.types)
            is_last = stop is not None and offset >= stop
            if held and (is_last or num_bytes >= BATCH_BYTES or num_rows >= BATCH_ROWS):
                joined, held, num_bytes, num_rows = pa.concat_batches(held), [], 0, 0
                yield first, joined
            if is_last or not can_join:
                yield offset, batch
                continue
            first = first if held else offset
            held.append(batch)
            num_bytes, num_rows = num_bytes + batch.get_total_buffer_size(), num_rows + batch.num_rows
    except Exception:  # the rows before the damage stay, if it is skipped
        yield from [(first, pa.concat_batches(held))] if held else []
        raise
    yield from [(first, pa.concat_batches(held))] if held else []


def _converted(
    request: Request, stored: dict[str, pa.Array], rows: Array, text_column: str | None, types: Mapping[str, Any]
) -> tuple[Array, pa.Table]:
    """The good rows of a slice, with each column in its type. The bad ones go to the reader."""
    columns = {}
    causes: dict[int, str] = {}
    for name, column in stored.items():
        if name not in types:
            columns[name] = _texts(request, str(text_column), column, causes)
            continue
        misfits: dict[int, str] = {}
        columns[name] = single(pa.chunked_array(list(_fitted(name, column, types[name], misfits))))
        if name in request.reader.optional_columns:
            note_misfits(request.reader.ledger, name, len(misfits))
        else:
            causes = misfits | causes
    for index in sorted(causes):
        request.reader.bad_row(request.file, f"row {rows[index]}", causes[index])
    table = pa.Table.from_arrays(list(columns.values()), list(columns))
    if not causes:
        return rows, table
    keep = np.ones(len(rows), bool)
    keep[list(causes)] = False
    return rows[keep], table.filter(to_arrow(keep))


def _texts(request: Request, name: str, column: pa.Array, causes: dict[int, str]) -> pa.Array:
    """The column as valid strings, with a null for each value that is no text, and its cause in `causes`."""
    if holds_text := plain_type(column.type) in _TEXT_TYPES:
        try:
            texts = _cast(column, pa.string())
            if not texts.null_count:
                return texts
        except pa.ArrowException:
            pass
    values: list[str | None] = []
    for index, scalar in enumerate(column):
        try:
            value = python_value(scalar)
            text = request.reader.decode_text(value) if isinstance(value, bytes) else value
            values.append(msgspec.structs.astuple(msgspec.convert({name: text}, request.record))[0])
        except (ValueError, OverflowError, msgspec.ValidationError) as error:
            values.append(None)
            causes[index] = str(error) if holds_text else f"its column {name!r} is of type {column.type}, not text"
    return to_array(values, pa.string())


def _fitted(
    name: str, column: pa.Array, dtype: pa.DataType, causes: dict[int, str], first: int = 0
) -> Iterator[pa.Array]:
    """The column in its type, in parts. A part that fails is halved until the bad values stand alone, as nulls."""
    try:
        yield _as_type(name, column, dtype)
    except (pa.ArrowException, ValueError, OverflowError):
        if len(column) > 1:
            half = len(column) // 2
            yield from _fitted(name, column[:half], dtype, causes, first)
            yield from _fitted(name, column[half:], dtype, causes, first + half)
            return
        try:
            cause = str(Misfit.of(name, column[0].as_py(), dtype))
        except (ValueError, OverflowError) as error:
            cause = f"its column {name!r} holds a damaged value ({error})"
        causes.setdefault(first, cause)
        yield pa.nulls(1, result_type(dtype))


def _as_type(name: str, column: pa.Array, dtype: pa.DataType) -> pa.Array:
    stored, wanted = result_type(plain_type(column.type)), result_type(dtype)
    if column.null_count == len(column):
        return pa.nulls(len(column), wanted)
    if name.endswith(AS_JSON):
        fit, plain = column_fit(name, dtype), _cast(column, stored).to_pylist()
        return to_array([fit(_with_json_parsed(value, plain_type(column.type))) for value in plain], dtype)
    if stored == wanted or promoted(wanted, stored) == wanted:
        return _cast(column, wanted)
    # Arrow would cast "007" to 7 and drop the unknown fields of a struct, so other types are checked value by value.
    return to_array(list(map(column_fit(name, dtype), _cast(column, stored).to_pylist())), dtype)


def _with_json_parsed(value: Any, dtype: pa.DataType) -> Any:
    """A value in which the parts that the file stores as JSON text are Python objects, like the rest."""
    if value is None:
        return None
    if dtype == JSON_TEXT:
        return msgspec.json.decode(value)
    if pa.types.is_struct(dtype):
        return {field.name: _with_json_parsed(value[field.name], field.type) for field in dtype}
    return [_with_json_parsed(item, dtype.value_type) for item in value] if is_list(dtype) else value


def _cast(column: pa.Array, dtype: pa.DataType) -> pa.Array:
    """Raises an `ArrowException` if a value would change, or if a text is not UTF-8."""
    if "run_end_encoded" in str(column.type) or "list_view" in str(column.type):  # which Arrow cannot cast
        return pa.array(column.to_pylist(), dtype)
    result = column if column.type == dtype else column.cast(dtype)
    if dtype.num_fields:  # a slice still holds the inner values of all the rows, and they would be checked too
        result = pa.concat_arrays([result])
    result.validate(full=True)
    return result


def _slices(columns: list[pa.Array], num_rows: int) -> Iterator[tuple[int, int, int]]:
    """The first row, the end and the bytes of each slice. A slice ends with the row that fills `BATCH_BYTES`."""
    starts = offsets_of(sum(map(_row_bytes, columns), np.zeros(num_rows, np.int64)))
    first = 0
    while first < num_rows:
        end = min(int(np.searchsorted(starts, starts[first] + BATCH_BYTES)), first + BATCH_ROWS, num_rows)
        yield first, end, int(starts[end] - starts[first])
        first = end


def _row_bytes(column: pa.Array) -> Array:
    """About the bytes of each value once it is decoded. `nbytes` counts a text once, however many rows refer to it."""
    dtype, size = column.type, len(column)
    if column.null_count == size:
        return np.zeros(size, np.int64)
    if dtype in _TEXT_TYPES:
        is_large = dtype in (pa.large_string(), pa.large_binary())
        return np.diff(string_offsets(column.view(pa.large_string() if is_large else pa.string())))
    if dtype in (pa.string_view(), pa.binary_view()):  # a view is four words, of which the first is the length
        return np.frombuffer(column.buffers()[1], np.int32, 4 * size, 16 * column.offset)[::4] * not_null(column)
    if isinstance(dtype, pa.BaseExtensionType):
        return _row_bytes(column.storage)
    if pa.types.is_dictionary(dtype):
        return _row_bytes(column.dictionary)[_integers(column.indices) * not_null(column.indices)]
    if pa.types.is_run_end_encoded(dtype):
        runs = np.searchsorted(_integers(column.run_ends), np.arange(size) + column.offset, "right")
        return _row_bytes(column.values)[runs]
    if pa.types.is_struct(dtype):
        return sum(map(_row_bytes, column.flatten()), np.zeros(size, np.int64))
    if pa.types.is_fixed_size_list(dtype):
        bounds = (np.arange(size + 1) + column.offset) * dtype.list_size
        return np.diff(offsets_of(_row_bytes(column.values))[bounds])
    if hasattr(column, "offsets") and hasattr(column, "values"):  # the other lists, and maps
        totals, starts = offsets_of(_row_bytes(column.values)), _integers(column.offsets)
        ends = starts + _integers(column.sizes) if hasattr(column, "sizes") else starts[1:]
        return totals[ends] - totals[starts[:size]]
    return np.full(size, dtype.byte_width if pa.types.is_fixed_size_binary(dtype) else _VALUE_BYTES)


def _integers(column: pa.Array) -> Array:
    return to_numpy(column, np.dtype(str(column.type))).astype(np.int64)
