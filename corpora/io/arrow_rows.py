"""Parquet, and Arrow's file and stream formats. Only the record's columns are decoded.

Reading can start only at a row group or a record batch, so all the rows of one have the same offset.
"""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from itertools import accumulate, repeat
from typing import Any, BinaryIO, NamedTuple

import msgspec
import pyarrow as pa

from corpora.io.arrow_messages import CONTINUATION, batch_positions, check_message, check_next_batch
from corpora.io.column_types import with_children
from corpora.io.parquet_fetching import hold_footer, prefetched_groups
from corpora.io.parquet_pages import rows_per_batch
from corpora.io.records import BATCH_BYTES, parquet_reader
from corpora.io.rows import Format, Frame, Position, Request, Rows, present_columns

_SLICE_ROWS = 1024
_SERIAL = pa.ipc.IpcReadOptions(use_threads=False)  # the process may fork
_AS_BYTES = {pa.string(): pa.binary(), pa.large_string(): pa.large_binary(), pa.string_view(): pa.binary_view()}
_SHARING_TYPES = (
    *(pa.types.is_dictionary, pa.types.is_run_end_encoded, pa.types.is_string_view, pa.types.is_binary_view),
    *(pa.types.is_list_view, pa.types.is_large_list_view),
)

Batches = Iterator[tuple[int, pa.RecordBatch]]


class OpenBatches(NamedTuple):
    schema: pa.Schema
    columns: list[str]
    """Those of the record's columns that the file has. A dot reaches into a nested field."""
    batches: Batches
    """Each record batch with its offset. Of Parquet, they hold only `columns`."""


def open_batches(request: Request, kind: Format) -> AbstractContextManager[OpenBatches]:
    return (_open_parquet if kind == "parquet" else _open_arrow)(request)


@contextmanager
def open_columnar(request: Request, kind: Format) -> Iterator[Rows]:
    with open_batches(request, kind) as opened:
        yield Rows(_frames(opened.batches, opened.columns), partial(_decode, request))


@contextmanager
def _open_parquet(request: Request) -> Iterator[OpenBatches]:
    if request.content is None:
        hold_footer(request.reader.storage, request.file)
    with request.open_seekable() as stream:
        parquet = parquet_reader(stream)
        schema = parquet.schema_arrow
        columns = present_columns(request, column_paths(schema))
        yield OpenBatches(schema, columns, _parquet_batches(request, parquet, stream, columns))


@contextmanager
def _open_arrow(request: Request) -> Iterator[OpenBatches]:
    with request.open_seekable() as stream:
        magic = stream.read(6)
        is_file_format = magic == b"ARROW1"
        if not is_file_format and not magic.startswith(CONTINUATION):  # pyarrow would take text for a length of 2 GB
            raise pa.ArrowInvalid("it is not Arrow")
        stream.seek(0)
        arrow = (pa.ipc.open_file if is_file_format else pa.ipc.open_stream)(stream, options=_SERIAL)
        columns = present_columns(request, column_paths(arrow.schema))
        yield OpenBatches(
            arrow.schema, columns, (_file_batches if is_file_format else _stream_batches)(request, arrow, stream)
        )


def column_paths(schema: pa.Schema) -> list[str]:
    """The name of each column, and then those of the fields inside them, such as `meta.score`."""
    inner = [each for field in schema if pa.types.is_struct(field.type) for each in field.flatten()]
    paths = column_paths(pa.schema(inner)) if inner else []
    return schema.names + [path for path in paths if schema.get_field_index(path) < 0]


def row_group_starts(request: Request, parquet: Any) -> list[Position]:
    """Find where each row group starts, from the footer alone.

    The offset is not a real position: it is the file's size times the share of the rows that come before the group.
    """
    metadata, size = parquet.metadata, request.file.size or 0
    sizes = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]
    return [Position(row and size * row // metadata.num_rows, row) for row in accumulate(sizes, initial=0)][:-1]


def _parquet_batches(request: Request, parquet: Any, stream: BinaryIO, columns: list[str]) -> Batches:
    """The batches before `request.stop`, and then an empty one, which tells where the next row group starts."""
    metadata, starts = parquet.metadata, row_group_starts(request, parquet)
    later = [group for group, start in enumerate(starts) if start.row >= request.start.row]
    later = [group for group in later if metadata.row_group(group).num_rows]
    wanted = [group for group in later if request.stop is None or starts[group].offset < request.stop]
    for group in prefetched_groups(stream, metadata, wanted, columns):
        num_rows = rows_per_batch(request, stream, metadata.row_group(group), columns)
        for batch in parquet.iter_batches(num_rows, [group], columns, use_threads=False):
            yield starts[group].offset, batch
    if len(wanted) < len(later):
        yield starts[later[len(wanted)]].offset, pa.record_batch([], [])


def _file_batches(request: Request, arrow: Any, stream: BinaryIO) -> Batches:
    dictionaries, batches = batch_positions(stream)
    for position in dictionaries:
        check_message(request, stream, position)
    for index, position in enumerate(batches):
        offset = (request.file.size or 0) * index // len(batches)
        if offset >= request.start.offset:
            check_message(request, stream, position)
            yield offset, arrow.get_batch(index)


def _stream_batches(request: Request, arrow: Any, stream: BinaryIO) -> Batches:
    if request.start.offset and "dictionary<" not in str(arrow.schema.types):  # dictionaries lie between the batches
        stream.seek(request.start.offset)
    offset = stream.tell()
    check_next_batch(request, stream)
    for batch in arrow:
        if offset >= request.start.offset:
            yield offset, batch
        offset = stream.tell()
        check_next_batch(request, stream)
    if stream.read(BATCH_BYTES).strip(b"\0"):  # as when two files were joined, of which pyarrow reads only the first
        raise pa.ArrowInvalid("more follows the end of its Arrow stream")


def _frames(batches: Batches, columns: list[str]) -> Iterator[Frame]:
    for offset, batch in batches:
        if not batch.num_rows:
            continue
        table = batch.select(columns)
        table.validate()
        for column in table.columns:
            validate_layout(column)
        is_shared = any(_shares_values(kind) for kind in table.schema.types)
        try:
            for size, values in _rows_one_by_one(table) if is_shared else _rows_in_slices(table):
                yield offset, 0, size, dict(zip(columns, values, strict=True))
        except OverflowError:
            raise pa.ArrowInvalid(f"a column of {table.schema.types} holds a date that Python cannot hold") from None


def validate_layout(column: pa.Array) -> None:
    """Raise for damaged offsets, which would crash the process. Bad UTF-8 in a column of text is left to its row."""
    if pa.types.is_dictionary(column.type):
        column = pa.DictionaryArray.from_arrays(column.indices, _as_bytes(column.dictionary), safe=False)
    as_bytes = _bytes_type(column.type)
    (column if as_bytes == column.type else column.view(as_bytes)).validate(full=True)


def _bytes_type(dtype: pa.DataType) -> pa.DataType:
    return _AS_BYTES.get(dtype) or with_children(dtype, _bytes_type)


def _shares_values(kind: pa.DataType) -> bool:
    """Whether many rows may refer to one stored value, so that an array's bytes tell nothing of its rows' bytes."""
    return any(check(kind) for check in _SHARING_TYPES) or any(
        _shares_values(kind.field(index).type) for index in range(kind.num_fields)
    )


def _rows_in_slices(batch: pa.RecordBatch) -> Iterator[tuple[int, Sequence[Any]]]:
    """About the bytes of each row, and its values. Rows become Python objects about `BATCH_BYTES` at a time."""
    first = 0
    while first < batch.num_rows:
        part = batch.slice(first, _SLICE_ROWS)
        while (num_bytes := part.nbytes) > 2 * BATCH_BYTES and part.num_rows > 1:
            part = part.slice(0, part.num_rows // 2)
        columns = [_as_bytes(column).to_pylist() for column in part.columns]
        yield from zip(repeat(num_bytes // part.num_rows), zip(*columns, strict=True))
        first += part.num_rows


def _rows_one_by_one(batch: pa.RecordBatch) -> Iterator[tuple[int, Sequence[Any]]]:
    for scalars in zip(*batch.columns, strict=True):
        values = [python_value(scalar) for scalar in scalars]
        yield sum(len(value if isinstance(value, bytes) else repr(value)) for value in values), values


def _as_bytes(column: pa.Array) -> pa.Array:
    """View a column of strings as bytes.

    Nothing has checked that they are UTF-8, and decoding them one by one lets a bad value spoil only its own row.
    """
    return column.view(_AS_BYTES[column.type]) if column.type in _AS_BYTES else column


def python_value(scalar: pa.Scalar) -> Any:
    """A Python value, with bytes for a string as in `_as_bytes`."""
    while isinstance(scalar, pa.DictionaryScalar | pa.RunEndEncodedScalar) and scalar.is_valid:
        scalar = scalar.value
    is_text = isinstance(scalar, pa.StringScalar) and scalar.is_valid
    return scalar.as_buffer().to_pybytes() if is_text else scalar.as_py()


def _decode(request: Request, values: dict[str, Any]) -> Any:
    decode_text = request.reader.decode_text
    texts = {name: decode_text(value) if isinstance(value, bytes) else value for name, value in values.items()}
    return msgspec.convert(texts, request.record)
