"""What the sources of data files in any format share: their options, units and columns."""

import dataclasses
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import pyarrow as pa

from corpora.core.accounting import Ledger
from corpora.core.arrays import type_at
from corpora.core.documents import DOC_ID, TEXT, Documents
from corpora.core.options import option
from corpora.io.column_types import JSON_TEXT
from corpora.io.cutting import CutFile, count_pieces
from corpora.io.formats import dialect_format, format_of
from corpora.io.locations import File, is_local
from corpora.io.parquet_fetching import hold_footers
from corpora.io.records import Reader
from corpora.io.rows import Dialect, Format, SampleBy
from corpora.io.tars import is_tar_name
from corpora.sources.base import NOT_IN_SETTINGS, Source
from corpora.sources.columns import ColumnReader, read_type, record_type, result_schema, sampled_text_cell
from corpora.sources.conversations import ConversationOptions, without_unset_conversation_options
from corpora.sources.sampling import sample_schema

UNIT_BYTES = 4 << 20
"""Packing restarts at each unit. Changing this or `cutting.PIECE_BYTES` would change users' blocks, so do not."""


class FileSpan(NamedTuple):
    """A unit: consecutive whole files of a split, or one piece of one file."""

    split: str
    start: int
    stop: int
    piece: int | None = None


@dataclass(frozen=True, kw_only=True)
class DataFiles(ConversationOptions, Source[FileSpan]):
    """A document for each row of each file. A subclass says which the files are."""

    text_column: str = option(
        "text", "The column that holds the text. A dot reaches into a nested field.", metavar="NAME"
    )
    encoding: str = option("utf-8", "The encoding of JSON, CSV, TSV and text files.", metavar="NAME")
    file_format: Format | None = option(None, "The format of the files, in place of what their extensions say.")
    sample_by: SampleBy = option(
        "document", "What a document of a text file is: the whole file, a paragraph or a line."
    )
    delimiter: str | None = option(
        None,
        "What separates the cells of CSV and TSV. By default, what the header uses.",
        metavar="CHAR",
        holds_escapes=True,
    )
    quoting: bool | None = option(
        None,
        "Whether quotation marks enclose the cells of CSV and TSV. By default they do, unless that may merge rows.",
    )
    field: str | None = option(None, "The key under which a JSON file holds its list of rows.", metavar="NAME")
    _is_output: Callable[[str], bool] | None = dataclasses.field(default=None, metadata=NOT_IN_SETTINGS)
    """Not an option: a job sets it to leave out its own output, which may lie among its inputs."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_conversation_options(self.text_column)
        # Both of these raise for an invalid option, which should be reported before any file is listed.
        self._given_dialect()
        record_type(self.text_column)

    @property
    def schema(self) -> pa.Schema:
        return result_schema(self._sampled_schema, self.text_column)

    def column_type(self, name: str) -> pa.DataType | None:
        is_text = name in (*self.text_names, *self.carried_columns)
        return pa.string() if is_text else read_type(self._sampled_schema, name)

    def explain_type(self, name: str) -> str:
        if name in self.text_names or (cell := sampled_text_cell(self._sampled_schema, name)) is None:
            return ""
        return f"The column {name} is text because of cells such as {cell!r}. Numbers are written like 1234.5."

    @property
    def default_columns(self) -> list[str]:
        return [TEXT, DOC_ID]

    @property
    def text_names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([TEXT, self.text_column]))

    def settings(self) -> dict[str, Any]:
        """Options that are not set get the form that they have in version 1 builds, so that those still match."""
        settings = without_unset_conversation_options(super().settings()) | {"quoting": self.quoting is not False}
        if self.field is None:
            del settings["field"]
        # The default and quoting=True give the same rows, unless the default skips a file that reads in two ways.
        if self.quoting and self.on_error == "skip":
            settings["quoting"] = "always"
        return settings

    def splits(self) -> Sequence[str]:
        return list(self._files)

    def remote_bytes(self, split: str) -> int:
        return sum(file.size or 0 for file in self._files[split] if not is_local(file.url))

    def units(self, split: str) -> Sequence[FileSpan]:
        """Files share a unit until it holds `UNIT_BYTES` as stored. A tar, or a file that is cut, shares none."""
        files = self._files[split]
        units: list[FileSpan] = []
        start = size = 0
        for index, file in enumerate(files):
            size += file.size or 0
            num_pieces = count_pieces(file, self._dialect)
            if num_pieces > 1 or is_tar_name(file.name):
                pieces = range(num_pieces) if num_pieces > 1 else [None]
                units += [FileSpan(split, start, index)] if start < index else []
                units += [FileSpan(split, index, index + 1, piece) for piece in pieces]
                start, size = index + 1, 0
            elif size >= UNIT_BYTES or index == len(files) - 1:
                units.append(FileSpan(split, start, index + 1))
                start, size = index + 1, 0
        return units

    def index_units(self, units: Iterable[FileSpan]) -> None:
        """Scan each cut file as far as the last of its pieces among `units`. Of Parquet, only the footer is read."""
        units = list(units)
        files = (file for unit in units for file in self.files(unit))
        hold_footers(self.storage, filter(self.is_parquet, files))
        last_pieces = dict(sorted((self.files(unit)[0], unit.piece) for unit in units if unit.piece))
        for file, piece in last_pieces.items():
            self._cut(file).scan(self.reader(Ledger()), self._record(self._required_column(file)), piece)

    def files(self, unit: FileSpan) -> Sequence[File]:
        return self._files[unit.split][unit.start : unit.stop]

    def is_parquet(self, file: File) -> bool:
        return dialect_format(file, self._dialect) == "parquet"

    def read(self, unit: FileSpan, columns: Set[str], reader: Reader) -> Iterator[Documents]:
        if not self.conversation_columns:
            return self._read_columns(unit, columns, reader)
        batches = self._read_columns(unit, self.stored_columns(columns), reader)
        return self.with_conversations(batches, reader, lambda: self._sampled_schema, self._stored_type)

    def _read_columns(self, unit: FileSpan, columns: Set[str], reader: Reader) -> Iterator[Documents]:
        return self._read_files(unit, self.files(unit), self._column_reader(columns), reader)

    def reader(self, ledger: Ledger) -> Reader:
        return dataclasses.replace(super().reader(ledger), column_option="text_column (--text-column)")

    def _column_reader(self, columns: Set[str]) -> ColumnReader:
        text_column = None if self.conversation_columns else self.text_column
        return ColumnReader.of(text_column, columns, lambda: self._sampled_schema)

    def _record(self, text_column: str | None) -> Any:
        """Names the columns that hold the text to the readers, which find the header of a CSV by them."""
        return record_type(None, self.conversation_columns) if self.conversation_columns else record_type(text_column)

    def _stored_type(self, file_name: str, column: str) -> pa.DataType | None:
        """The type with which a file stores a column of conversations, or None if the sample cannot tell."""
        if not self._is_arrow(file_name):
            return JSON_TEXT
        return type_at(self._sampled_schema, column) if self._are_all_arrow else None

    @cached_property
    def _are_all_arrow(self) -> bool:
        return all(self._is_arrow(file.name) for files in self._files.values() for file in files)

    def _is_arrow(self, file_name: str) -> bool:
        return (self.file_format or format_of(file_name)) in ("parquet", "arrow")

    def _required_column(self, file: File) -> str | None:
        """The column without which a file cannot be read."""
        return self.text_column

    def _read_files(
        self, unit: FileSpan, files: Sequence[File], wanted: ColumnReader, reader: Reader
    ) -> Iterator[Documents]:
        """The documents of `files`, which are some or all of the unit's."""
        if unit.piece is not None:
            return wanted.documents(wanted.read_piece(reader, self._cut(files[0]), unit.piece))
        contents = (wanted.read_file(reader, file, self._dialect, unit.split) for file in files)
        return wanted.documents(chain.from_iterable(contents))

    def _find_schema(self) -> pa.Schema:
        """Sample the files. A source of remote files may answer from an earlier sample."""
        return sample_schema(self.reader(Ledger()), self._files, self._record(self.text_column), self._dialect)

    @abstractmethod
    def _find_files(self) -> dict[str, list[File]]:
        """The files of each split."""

    def _cut(self, file: File) -> CutFile:
        if file not in self._cut_files:
            self._cut_files[file] = CutFile(file, self._dialect)
        return self._cut_files[file]

    @cached_property
    def _sampled_schema(self) -> pa.Schema:
        """It is found only when a column beside the text is asked for, and then travels to the workers."""
        return self._find_schema()

    @cached_property
    def _files(self) -> dict[str, list[File]]:
        return self._find_files()

    @cached_property
    def _cut_files(self) -> dict[File, CutFile]:
        return {}

    @cached_property
    def _dialect(self) -> Dialect:
        return self._given_dialect()

    def _given_dialect(self) -> Dialect:
        names = [each.name for each in dataclasses.fields(Dialect) if each.name != "header"]
        return Dialect(**{name: getattr(self, name) for name in names})
