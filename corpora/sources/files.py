"""Users' own files: JSON, Parquet, Arrow, CSV, TSV and text, plain, compressed or in tars, here or at a URL."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain, groupby
from typing import Any

import pyarrow as pa

from corpora.core.documents import Documents
from corpora.core.options import option
from corpora.io.archives import is_data_or_archive, may_be_archive
from corpora.io.formats import require_format
from corpora.io.locations import File, identity, is_local
from corpora.io.patterns import Patterns, resolve_splits, split_patterns
from corpora.io.records import Reader
from corpora.io.splits import training_split
from corpora.io.version_1 import is_data_in_version_1, resolve_version_1_splits
from corpora.sources.base import NOT_IN_SETTINGS, OWN_FILES, Credit
from corpora.sources.columns import ColumnReader
from corpora.sources.credits import credit_of, joined_credit
from corpora.sources.data_files import DataFiles, FileSpan
from corpora.sources.sampling import remembered_schema
from corpora.sources.text_builds import TextBuilds, TextShard, refuse_unfinished_builds, with_origins, with_text
from corpora.token_files.manifest import SourceRecord, describes_build


@dataclass(frozen=True, kw_only=True)
class Files(DataFiles):
    """A document for each row of each file. Its `doc_id` is the file's path below the common folder, and the row.

    The documents of a text build keep the ids and the sources that they have there.
    """

    unused_options = ("revision",)  # it belongs in the address, as in hf://datasets/user/name@v1/*.jsonl

    data_files: Any = option(
        None, "A path, folder, glob or URL; a list of them; or a dict of splits to either.", flag=False, private=True
    )
    _is_version_1: bool = dataclasses.field(default=False, metadata=NOT_IN_SETTINGS)
    """Not an option: a version 1 build finds its files by the rules of that version."""

    def __post_init__(self) -> None:
        super().__post_init__()
        patterns = split_patterns(self.data_files, self.data_dir)
        if self.data_files is not None:
            object.__setattr__(
                self, "data_files", patterns if isinstance(self.data_files, Mapping) else patterns["train"]
            )

    @cached_property
    def is_local(self) -> bool:
        return all(is_local(pattern) for patterns in self._patterns.values() for pattern in patterns)

    def locations(self) -> Any:
        return self._patterns

    def take_training_split(self) -> None:
        """Warn of the splits that a folder holds beside train, or refuse a folder that has no train."""
        if not isinstance(self.data_files, Mapping) and not self._is_version_1:
            training_split(self._patterns["train"], self._files)

    @property
    def credit(self) -> Credit:
        """That of the text builds among local files. Remote ones are not asked, since a cache must load offline."""
        sources = [each for split in self._files for each in self.earlier_sources(split)] if self.is_local else []
        return joined_credit([OWN_FILES if each is None else credit_of(each) for each in sources] or [OWN_FILES])

    def earlier_sources(self, split: str) -> Sequence[SourceRecord | None]:
        found: dict[str | None, SourceRecord | None] = {}
        for shard in map(self._text_shards.get, (file.url for file in self._files[split])):
            found.update({None: None} if shard is None else {each.name: each for each in shard.sources.values()})
        return list(found.values()) or [None]

    def all_earlier_sources(self) -> Sequence[SourceRecord]:
        return list(
            {each.name: each for shard in self._text_shards.values() for each in shard.sources.values()}.values()
        )

    def _read_columns(self, unit: FileSpan, columns: Set[str], reader: Reader) -> Iterator[Documents]:
        wanted = self._column_reader(columns)
        for url, files in groupby(self.files(unit), lambda file: file.url if file.url in self._text_shards else None):
            if url is None:
                yield from self._read_files(unit, list(files), wanted, reader)
            else:
                yield from self._read_text_shard(unit, next(files), wanted, reader)

    def _read_text_shard(self, unit: FileSpan, file: File, wanted: ColumnReader, reader: Reader) -> Iterator[Documents]:
        shard = self._text_shards[file.url]
        if self._required_column(file):
            return with_origins(self._read_files(unit, [file], wanted, reader), shard, reader)
        wanted = ColumnReader(None, dict.fromkeys(shard.text_names, pa.string()) | dict(wanted.types))
        batches = (with_text(each, shard, file, reader) for each in self._read_files(unit, [file], wanted, reader))
        return with_origins(batches, shard, reader)

    def _required_column(self, file: File) -> str | None:
        """Unless the user names another column, a text build's manifest tells where its text is."""
        shard = self._text_shards.get(file.url)
        return None if shard and self.text_column in shard.text_names else self.text_column

    def _find_schema(self) -> pa.Schema:
        if self.is_local:
            return super()._find_schema()
        addresses = {split: list(map(identity, patterns)) for split, patterns in self._patterns.items()}
        return remembered_schema([addresses, self.settings()], super()._find_schema)

    def _find_files(self) -> dict[str, list[File]]:
        return self._found[0]

    def _is_data(self, path: str) -> bool:
        """Whether a file that lies in a folder of data is to be read."""
        has_data_name = is_data_in_version_1 if self._is_version_1 else is_data_or_archive
        return not describes_build(path) and (self.file_format is not None or has_data_name(path))

    @property
    def _text_shards(self) -> dict[str, TextShard]:
        return self._found[1]

    @cached_property
    def _patterns(self) -> Patterns:
        return split_patterns(self.data_files, self.data_dir)

    @cached_property
    def _found(self) -> tuple[dict[str, list[File]], dict[str, TextShard]]:
        """The files of each split, and those of them that are shards of text builds. Version 1 knew no such shards."""
        resolve = partial(
            resolve_version_1_splits if self._is_version_1 else resolve_splits,
            self.storage,
            self.data_files,
            self.data_dir,
            is_output=self._is_output,
        )
        if self._is_version_1:
            splits, shards = resolve(wanted=self._is_data), {}
        else:
            builds = TextBuilds(self.storage)
            splits = resolve(wanted=lambda path: self._is_data(path) or (is_local(path) and builds.describes(path)))
            shards = builds.shards(chain.from_iterable(splits.values()))
            splits = {
                split: [file for file in each if not builds.describes(file.url)] for split, each in splits.items()
            }
        for file in chain.from_iterable(splits.values()):
            if not may_be_archive(file.name):
                require_format(file, self._dialect)
        refuse_unfinished_builds(chain.from_iterable(splits.values()))
        return splits, shards
