"""Reading the text and chosen columns of files in any format into batches of documents."""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Set
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import accumulate, groupby
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from corpora.core.arrays import strings, type_at
from corpora.core.documents import TEXT, Documents
from corpora.core.errors import OptionError
from corpora.io import records
from corpora.io.archives import NamedRecord, may_be_archive, read_archive
from corpora.io.arrow_columns import tables_before
from corpora.io.column_types import AS_JSON, JSON_TEXT, TEXT_CELLS, result_type
from corpora.io.column_values import column_fit, null_for_misfit, to_array, value_at
from corpora.io.cutting import CutFile
from corpora.io.formats import records_before, require_format
from corpora.io.locations import File
from corpora.io.records import Reader
from corpora.io.rows import Dialect, Position, Request


def sampled_type(schema: pa.Schema, name: str) -> pa.DataType | None:
    """The type that a column is read with, given the schema that `sample_schema` found. None for an unknown column."""
    if name.endswith(AS_JSON) and type_at(schema, name.removesuffix(AS_JSON)) is not None:
        return JSON_TEXT
    return type_at(schema, _as_in_header(schema, name))


def read_type(schema: pa.Schema, name: str) -> pa.DataType | None:
    """As `sampled_type`, for the column once it is read."""
    dtype = sampled_type(schema, name)
    return None if dtype is None else result_type(dtype)


def sampled_text_cell(schema: pa.Schema, name: str) -> str | None:
    """The cell of a CSV that made a column text, if there is one."""
    return msgspec.json.decode((schema.metadata or {}).get(TEXT_CELLS, b"{}")).get(_as_in_header(schema, name))


def _as_in_header(schema: pa.Schema, name: str) -> str:
    """The header of a CSV may spell a name in another case."""
    if name in schema.names or TEXT_CELLS not in (schema.metadata or {}):
        return name
    return next((each for each in schema.names if each.lower() == name.lower()), name)


def result_schema(schema: pa.Schema, text_column: str | None) -> pa.Schema:
    """A source's `schema`, given the one that `sample_schema` found. The text comes first, and is called `text`."""
    text = {} if text_column is None else {TEXT: pa.string()}
    others = (field for field in schema if field.name not in (*text, text_column))
    return pa.schema(text | {field.name: result_type(field.type) for field in others})


@dataclass(frozen=True)
class ColumnReader:
    """Reads the text, which every row must have, and other columns, which are null where a row lacks them.

    >>> columns = ColumnReader("body", {"meta.score": pa.float64()})
    >>> batches = columns.documents(columns.read_file(reader, file, Dialect()))  # doctest: +SKIP
    """

    text_column: str | None
    """What the files call the text. None if they need not have one."""
    types: Mapping[str, pa.DataType]
    """The other columns. A dot in a name reaches into a nested field."""

    @classmethod
    def of(cls, text_column: str | None, columns: Set[str], sample: Callable[[], pa.Schema]) -> "ColumnReader":
        """The reader of the `columns` that a source is asked for. `sample` is called only if one of them needs it."""
        others = sorted(name for name in columns if name != TEXT or text_column is None)
        types = {name: JSON_TEXT if name.endswith(AS_JSON) else sampled_type(sample(), name) for name in others}
        return cls(text_column, types)

    @property
    def record(self) -> type[msgspec.Struct]:
        """Names the columns to the readers of the formats."""
        return record_type(self.text_column, tuple(name.removesuffix(AS_JSON) for name in self.types))

    @property
    def top_level_names(self) -> tuple[str, ...]:
        """The keys of a row that may hold what is read. `a.b` is a key of the row, or a field of its key `a`."""
        paths = [name.removesuffix(AS_JSON) for name in (self.text_column, *self.types) if name is not None]
        return tuple(dict.fromkeys(key for path in paths for key in accumulate(path.split("."), "{}.{}".format)))

    def read_file(self, reader: Reader, file: File, dialect: Dialect, split: str = "train") -> Iterator[NamedRecord]:
        """The contents of a whole file or tar, for `documents`."""
        if may_be_archive(file.name):
            yield from read_archive(reader, file, self.record, dialect, split, self._read)
            return
        with reader.reading(file):
            for row, content, num_bytes in self._read(Request(reader, file, self.record, dialect, Position())):
                yield file.name, row, content, num_bytes

    def read_piece(self, reader: Reader, cut: CutFile, piece: int) -> Iterator[NamedRecord]:
        """The contents of one piece of a large file, for `documents`."""
        name = cut.file.name
        return ((name, row, content, size) for row, content, size in cut.read(reader, self.record, piece, self._read))

    def documents(self, contents: Iterable[NamedRecord]) -> Iterator[Documents]:
        """Batches of about `BATCH_BYTES`. They run across files, so that a small file costs no batch of its own.

        A content is one row's values, or from Parquet and Arrow a table, with an array of row numbers.
        """
        batch: list[NamedRecord] = []
        num_rows = num_bytes = 0
        for content in contents:
            batch.append(content)
            num_rows += 1 if type(content[1]) is int else len(content[2])
            num_bytes += content[3]
            if num_bytes >= records.BATCH_BYTES or num_rows >= records.BATCH_ROWS:
                yield self._joined(batch)
                batch, num_rows, num_bytes = [], 0, 0
        if batch:
            yield self._joined(batch)

    def table(self, rows: Iterable[Any]) -> pa.Table:
        """The table of rows, each of which is its text and then what `row_values` has returned."""
        types = ({} if self.text_column is None else {TEXT: pa.string()}) | dict(self.types)
        columns = zip(zip(*rows, strict=True), types.values(), strict=True)
        return pa.Table.from_arrays([to_array(values, dtype) for values, dtype in columns], list(types))

    def row_values(
        self, reader: Reader | None = None, *, of_cells: bool = False
    ) -> Callable[[Mapping[str, Any]], list[Any]]:
        """A function from a row to its values of the columns in `types`. It raises `ValueError` for a misfit.

        A misfit in one of the `reader`'s optional columns gives a null.
        """
        fits = []
        for name, dtype in self.types.items():
            fit = column_fit(name, dtype, of_cells=of_cells)
            if reader and name in reader.optional_columns:
                fit = null_for_misfit(fit, name, reader.ledger)
            fits.append((name.removesuffix(AS_JSON), fit))
        return lambda row: [fit(value_at(row, path)) for path, fit in fits]

    def _read(self, request: Request) -> Generator[tuple[Any, Any, int], None, Position | None]:
        kind = require_format(request.file, request.dialect)
        if kind in ("parquet", "arrow"):
            return tables_before(request, self.text_column, self.types)
        if self._is_text_alone:
            return records_before(request)
        if kind == "json":
            request = request._replace(record=self._json_record)
        keys = [field.encode_name for field in msgspec.structs.fields(request.record)]
        values = self.row_values(request.reader, of_cells=kind in ("csv", "tsv"))
        return records_before(request, partial(self._values, request.reader, keys, values))

    def _values(self, reader: Reader, keys: list[str], values: Callable[[Any], list[Any]], record: Any) -> list[Any]:
        row = dict(zip(keys, msgspec.structs.astuple(record), strict=True))
        if self.text_column is None:
            return values(row)
        if not isinstance(text := value_at(row, self.text_column), str):
            raise ValueError(
                f"it has {'nothing' if text is None else repr(text)[:48]} at {self.text_column!r}, where its text "
                f"should be. Correct the row, or name the right field with {reader.column_option or 'text_column'}"
            )
        return [text, *values(row)]

    def _joined(self, batch: list[NamedRecord]) -> Documents:
        files: list[str] = []
        rows: list[Any] = []
        tables: list[pa.Table] = []
        for are_rows, group in groupby(batch, lambda content: type(content[1]) is int):
            names, numbers, contents, _ = zip(*group, strict=True)
            if not are_rows:
                for name, each in zip(names, numbers, strict=True):
                    files += [name] * len(each)
                rows += numbers
                tables += contents
                continue
            files += names
            rows.append(np.array(numbers, np.int64))
            if self._is_text_alone:
                tables.append(pa.Table.from_arrays([strings(record.text for record in contents)], [TEXT]))
            else:
                tables.append(self.table(contents))
        return Documents(pa.concat_tables(tables).combine_chunks(), files, np.concatenate(rows))

    @property
    def _is_text_alone(self) -> bool:
        return not self.types and self.text_column is not None and "." not in self.text_column

    @property
    def _json_record(self) -> type[msgspec.Struct]:
        is_nested = "." in (self.text_column or "")
        return record_type(None if is_nested else self.text_column, self.top_level_names)


@lru_cache(64)
def record_type(text_column: str | None, others: tuple[str, ...] = ()) -> type[msgspec.Struct]:
    """A record with the field `text`, which is required, and an optional field for each of `others`."""
    keys = {f"column_{index}": key for index, key in enumerate(dict.fromkeys(others)) if key != text_column}
    fields: list[Any] = [(name, Any, None) for name in keys]
    if text_column is not None:
        keys, fields = {TEXT: text_column, **keys}, [(TEXT, str), *fields]
    try:
        return msgspec.defstruct("Document", fields, rename=keys, gc=False)
    except ValueError:
        raise OptionError(
            "text_column cannot hold a quotation mark, a backslash or a control character, nor can the other columns "
            f"that are read, but they are {list(keys.values())}. Give the bare name, or rename the column."
        ) from None
