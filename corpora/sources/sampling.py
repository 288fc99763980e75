"""Finding the columns of users' files and their types, from the start of a few of the files."""

import dataclasses
import warnings
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing, nullcontext, suppress
from itertools import islice
from typing import Any, TypeVar

import msgspec
import pyarrow as pa

from corpora.core.accounting import Ledger
from corpora.core.errors import CorporaWarning, DataError, Unreachable
from corpora.core.options import digest
from corpora.io.archives import may_be_archive, read_archive
from corpora.io.arrow_rows import open_batches
from corpora.io.column_types import TEXT_CELLS, ValueTally, common_schema
from corpora.io.formats import dialect_format, open_rows, require_format
from corpora.io.locations import File
from corpora.io.parquet_fetching import hold_footers
from corpora.io.records import Reader
from corpora.io.retries import quick_check
from corpora.io.rows import Dialect, Position, Request
from corpora.sources.columns import record_type

T = TypeVar("T")

SAMPLE_FILES = 8
SAMPLE_ROWS = 1000
"""Of each file, or of each tar."""


def sample_schema(
    reader: Reader,
    splits: Mapping[str, Sequence[File]],
    record: type[msgspec.Struct],
    dialect: Dialect,
    num_rows: int | None = None,
) -> pa.Schema:
    """The columns of the first `num_rows` of up to `SAMPLE_FILES` files, which are spread evenly over all the splits.

    `record` names the text, by which the header of a CSV is found. Damage is left for the real reading to report,
    unless it hides every column. `num_rows` defaults to `SAMPLE_ROWS`.
    """
    num_rows = num_rows or SAMPLE_ROWS
    files = [(split, file) for split, each in splits.items() for file in each]
    chosen = evenly_spread(files)
    hold_footers(reader.storage, (file for _, file in chosen if dialect_format(file, dialect) == "parquet"))
    sample, errors = _ColumnSample(), []
    is_complete = len(files) <= SAMPLE_FILES
    for split, file in chosen:
        quiet = dataclasses.replace(reader, ledger=Ledger(), skip=may_be_archive(file.name) and reader.skip)
        request = Request(quiet, file, record, dialect, Position())
        try:
            with warnings.catch_warnings(), closing(sample.rows(request, split)) as rows:
                warnings.simplefilter("ignore", CorporaWarning)
                is_complete &= sum(1 for _ in islice(rows, num_rows)) < num_rows
        except DataError as error:
            errors.append(error)
    schema = sample.schema(is_complete)
    if errors and not schema.names:
        raise errors[0]
    return schema


def evenly_spread(items: Sequence[T]) -> list[T]:
    """Up to `SAMPLE_FILES` of `items`, from the first to the last."""
    places = {(len(items) - 1) * index // (SAMPLE_FILES - 1) for index in range(SAMPLE_FILES)}
    return [items[place] for place in sorted(places)] if items else []


def remembered_schema(question: Any, sample: Callable[[], pa.Schema]) -> pa.Schema:
    """What `sample` finds in remote files, or what it last found if they are out of reach, so that a cache loads.

    `question` is a JSON value that names the files and the options, and that needs no network.
    """
    from corpora.io import hub, shared_answers  # imported here, since local files do not need them

    key = f"columns {digest(question)}"
    saved = shared_answers.saved(key)
    if not (saved and hub.is_offline()):
        try:
            with quick_check() if saved else nullcontext():
                schema = sample()
        except Unreachable:
            if not saved:
                raise
        else:
            shared_answers.remember(key, schema.serialize().to_pybytes().hex())
            return schema
    return pa.ipc.read_schema(pa.py_buffer(bytes.fromhex(saved)))


class _ColumnSample:
    """What has been seen so far: the schemas that files declare, and the values of the files that declare none."""

    def __init__(self) -> None:
        self._declared: list[pa.Schema] = []
        self._tally = ValueTally()
        self._has_json = False

    def rows(self, request: Request, split: str) -> Generator[Any, None, None]:
        """Take in the rows of a file or a tar, and yield after each."""
        if may_be_archive(request.file.name):
            yield from read_archive(request.reader, request.file, request.record, request.dialect, split, self._take_in)
        else:
            yield from self._take_in(request)

    def schema(self, is_complete: bool) -> pa.Schema:
        schema = common_schema([*self._declared, self._tally.schema(is_complete)])
        if self._declared or self._has_json:
            return schema
        cells = {name: tally.text_cell for name, tally in self._tally.fields.items()}
        return schema.with_metadata({TEXT_CELLS: msgspec.json.encode(cells)})

    def _take_in(self, request: Request) -> Generator[tuple[int, None, int], None, None]:
        kind = require_format(request.file, request.dialect)
        if kind in ("parquet", "arrow"):
            with open_batches(request._replace(record=record_type(None)), kind) as opened:
                self._declared.append(opened.schema)
            yield 0, None, 0
            return
        with open_rows(request) as rows:
            for _, _, _, content in rows.frames:
                if rows.all_columns and not isinstance(content, DataError):
                    with suppress(ValueError, RecursionError):
                        self._add(rows.all_columns(content), of_cells=kind != "json")
                yield 0, None, 0

    def _add(self, row: Any, of_cells: bool) -> None:
        if of_cells:
            for name, cell in row.items():
                self._tally.fields[name].add_cell(cell)
        elif isinstance(row, dict):
            self._has_json = True
            self._tally.add(row)
