"""`tokens`: llm.c shards, Megatron pairs, plain arrays and builds, as documents or as blocks."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa

from corpora.core.accounting import Ledger
from corpora.core.arrays import lists, to_numpy
from corpora.core.documents import Documents
from corpora.core.errors import OptionError, warn
from corpora.core.options import option
from corpora.core.ragged import Tokens
from corpora.io.binary import chunks
from corpora.io.locations import File
from corpora.io.patterns import split_patterns
from corpora.io.records import Reader
from corpora.io.unfinished import MANIFEST_NAME
from corpora.packing.blocks import Packing
from corpora.sources.base import Source
from corpora.token_files.documents import (
    PIECE_TOKENS,
    Separator,
    offsets_within,
    read_documents,
    separator_of,
    starts_within,
)
from corpora.token_files.opening import StoredTokens, open_split, open_tokens
from corpora.token_files.paths import split_files

SHARED_UNIT_BYTES = 4 << 20
CUT_UNIT_BYTES = 16 << 20
ROW_SCHEMA = pa.schema([("input_ids", pa.list_(pa.int32()))])


class TokenSpan(NamedTuple):
    shard: int
    start: int
    stop: int


class Unit(NamedTuple):
    split: str
    spans: tuple[TokenSpan, ...]


def _packing_option(name: str) -> Any:
    """An option with the default and the help that it has in `Packing`."""
    [original] = (each for each in fields(Packing) if each.name == name)
    return option(original.default, **original.metadata)


@dataclass(frozen=True, kw_only=True)
class TokenFiles(Source[Unit]):
    """A source that reads token files. Each token comes out once, in order, or is counted as a block's remainder."""

    text_field = None
    unused_options = ("max_line_bytes", "revision", "storage_options", "token")  # token files are binary and local

    data_files: Any = option(
        None, "A build, or paths, prefixes, globs or folders of token files; or those by split.", private=True
    )
    dtype: Any = option(None, "The type of the ids in files without a header, such as uint16.")
    eos_id: int | None = option(None, "The id between documents, in files that record no boundaries.")
    eos: Literal["after", "before"] | None = option(
        None, "Where that id stands in a document. By default before, if it is the very first token, and else after."
    )
    seq_len: int | None = option(None, "Give blocks of this many tokens, in place of a row for each document.")
    packing: Literal["concat", "best_fit"] = _packing_option("packing")
    remainder: Literal["drop", "pad"] = _packing_option("remainder")
    boundaries: bool = _packing_option("boundaries")
    labels: bool = _packing_option("labels")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.data_files is None and self.data_dir is None:
            raise OptionError('Say which token files to read, as in data_dir="my-build" or data_files="shards/*.bin".')
        if self.data_files is not None:
            # Only a mapping fixes the splits. Without one, a folder may give its own.
            patterns = split_patterns(self.data_files, self.data_dir)
            object.__setattr__(
                self, "data_files", patterns if isinstance(self.data_files, Mapping) else patterns["train"]
            )
        if self.on_error == "skip":
            raise OptionError('on_error="skip" does not apply to token files. `corpora verify` finds damaged ones.')
        shapes_blocks = self.packing != "concat" or self.remainder != "drop" or self.boundaries or self.labels
        if shapes_blocks and self.seq_len is None:
            raise OptionError("packing, remainder, boundaries and labels need seq_len. Add seq_len=1024, for example.")

    @property
    def schema(self) -> pa.Schema:
        return ROW_SCHEMA

    @property
    def row_schema(self) -> pa.Schema:
        return ROW_SCHEMA if self._blocks is None else self._blocks.schema

    @property
    def is_local(self) -> bool:
        return True

    def settings(self) -> dict[str, Any]:
        return {**super().settings(), "dtype": None if self.dtype is None else str(self.dtype)}

    def locations(self) -> Any:
        return [self.data_dir, self.data_files]

    def splits(self) -> Sequence[str]:
        return list(self._stored)

    def validate(self) -> None:
        for split, stored in self._stored.items():
            stored.require_ids()
            stored.check()
            if self._separators[split] is None and stored.num_documents is None:
                if self._blocks is None:
                    warn(
                        f"The files of {split} record no document boundaries, so each row is a run of up to "
                        f"{PIECE_TOKENS:,} tokens. Give eos_id= for a row a document, or seq_len= for blocks."
                    )
                elif self._blocks.has_boundaries:
                    raise OptionError(f"The files of {split} record no document boundaries. Give their eos_id=.")
            if self._blocks and self._blocks.pads and self._pad_id(split) is None:
                raise OptionError(f"Padding needs an id, and the files of {split} record none. Give their eos_id=.")

    def units(self, split: str) -> Sequence[Unit]:
        """Group small files into one unit, and cut large ones at the end of a block, so that no token is lost."""
        units: list[list[TokenSpan]] = []
        held = SHARED_UNIT_BYTES
        for number, shard in enumerate(self._stored[split].shards):
            size, block = shard.num_tokens * shard.dtype.itemsize, self.seq_len or 1
            if size > CUT_UNIT_BYTES:
                num_blocks = math.ceil(CUT_UNIT_BYTES / (shard.dtype.itemsize * block))
                units += [[TokenSpan(number, *run)] for run in chunks(shard.num_tokens, num_blocks * block)]
                held = SHARED_UNIT_BYTES
                continue
            if held >= SHARED_UNIT_BYTES:
                units.append([])
                held = 0
            units[-1].append(TokenSpan(number, 0, shard.num_tokens))
            held += size
        return [Unit(split, tuple(spans)) for spans in units]

    def files(self, unit: Unit) -> Sequence[File]:
        stored = self._stored[unit.split]
        paths = [str(stored.folder / MANIFEST_NAME)] if stored.folder else []
        for shard in (stored.shards[span.shard] for span in unit.spans):
            paths += filter(None, [shard.path, shard.index.path if shard.index else None, shard.table])
        return [File(os.path.basename(path), path) for path in paths]

    def read(self, unit: Unit, columns: Set[str], reader: Reader) -> Iterator[Documents]:
        """The `row` of a document is the token at which it begins.

        Rows and `best_fit` take the whole documents that begin in a span. `concat` takes exactly the span's tokens, so
        a batch may start with the end of a document of the unit before. Those tokens lie before its first offset.
        """
        separator = self._separators[unit.split]
        for number, start, stop in unit.spans:
            shard = self._stored[unit.split].shards[number]
            if self._blocks is None or self.packing == "best_fit":
                offsets, continues = offsets_within(shard, separator, start, stop), False
            else:
                starts = starts_within(shard, separator, start, stop)
                continues = start < stop and start not in starts[:1]
                offsets = np.concatenate([[start] * continues, starts, [stop]]).astype(np.int64)
            reader.ledger.files_read += start == 0
            position = offsets.item(0)
            for tokens in read_documents(shard, offsets):
                own = tokens.offsets[int(continues) :]
                table = pa.Table.from_arrays([lists(tokens.ids, own)], schema=ROW_SCHEMA)
                yield Documents.of_file(table, shard.name, position + own[:-1])
                position, continues = position + len(tokens.ids), False

    def rows(self, batches: Iterator[Documents], unit: Unit, ledger: Ledger) -> Iterator[pa.Table]:
        def tokens_of(documents: Documents) -> Tokens:
            ids = documents.column("input_ids")
            ledger.tokens_encoded += len(ids.values)
            return Tokens(to_numpy(ids.values, np.int32), to_numpy(ids.offsets, np.int32).astype(np.int64))

        if self._blocks is not None:
            pad_id, eos_before = self._pad_id(unit.split), self._eos_before(unit.split)
            yield from self._blocks.tables(map(tokens_of, batches), ledger, pad_id=pad_id, eos_before=eos_before)
            return
        for documents in batches:
            ledger.tokens_written += len(tokens_of(documents).ids)
            yield documents.table

    def _pad_id(self, split: str) -> int | None:
        manifest = self._stored[split].manifest
        known = [manifest.tokenizer.pad_id, manifest.tokenizer.eos_id] if manifest and manifest.tokenizer else []
        return next((each for each in [*known, self.eos_id] if each is not None), None)

    def _eos_before(self, split: str) -> bool:
        manifest, separator = self._stored[split].manifest, self._separators[split]
        if manifest and manifest.tokenizer:
            return all(source.eos == "before" for source in manifest.sources)
        return separator is not None and separator.before

    @cached_property
    def _blocks(self) -> Packing | None:
        if self.seq_len is None:
            return None
        return Packing(self.seq_len, self.packing, self.remainder, self.boundaries, self.labels)

    @cached_property
    def _separators(self) -> dict[str, Separator | None]:
        return {split: separator_of(stored, self.eos_id, self.eos) for split, stored in self._stored.items()}

    @cached_property
    def _stored(self) -> dict[str, StoredTokens]:
        patterns = split_patterns(self.data_files, self.data_dir)
        if isinstance(self.data_files, Mapping):
            return {split: open_tokens(paths, dtype=self.dtype) for split, paths in patterns.items()}
        return {split: open_split(files, self.dtype) for split, files in split_files(patterns["train"]).items()}
