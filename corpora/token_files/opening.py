"""The one way to open token files, whatever wrote them."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from corpora.core.errors import BuildError, DataError, InputChanged, OptionError
from corpora.io.binary import dtype_among
from corpora.io.pinned import PinnedFile
from corpora.llmc import shards as llmc
from corpora.megatron.index import read_index
from corpora.token_files.arrays import array_layout
from corpora.token_files.manifest import REPAIR, Manifest, Shard, check_sizes, read_manifest
from corpora.token_files.paths import (
    Paths,
    build_folder,
    data_files,
    has_index,
    is_eval_file,
    without_eval_files,
    without_masks_and_labels,
)
from corpora.token_files.shard import ParquetShard, StoredShard

HEADERLESS_DTYPES = ("uint8", "uint16", "uint32", "int16", "int32", "int64")


@dataclass(frozen=True)
class StoredTokens:
    """Some shards, in order. `manifest` and `folder` are a build's; other programs' files have neither."""

    shards: tuple[StoredShard, ...]
    manifest: Manifest | None = None
    folder: Path | None = None

    @property
    def num_tokens(self) -> int:
        return sum(shard.num_tokens for shard in self.shards)

    @property
    def num_documents(self) -> int | None:
        """None unless every shard records its boundaries."""
        counts = [shard.num_documents for shard in self.shards if shard.num_documents is not None]
        return sum(counts) if len(counts) == len(self.shards) else None

    def check(self) -> None:
        """Refuse an index or a table that disagrees with the data. This reads every index and table, but no token."""
        for shard in self.shards:
            shard.check()

    def require_ids(self) -> None:
        """Refuse shards of floats. Megatron's format can hold them, but only `IndexedDataset` has a use for them."""
        for shard in self.shards:
            if shard.dtype.kind == "f":
                raise DataError(
                    f"{shard.path} holds {shard.dtype} values, not token ids. Read it with megatron.IndexedDataset."
                )


def open_tokens(paths: Paths, *, dtype: DTypeLike | None = None, whole_triples: bool = False) -> StoredTokens:
    """Open a build, or other programs' files: a path, prefix, glob or folder, or a list of those.

    A `.bin` with an `.idx` beside it is Megatron's, one with llm.c's magic number is llm.c's, a real `.npy` file has
    its own header, and any other needs `dtype`. Sizes and headers are checked, at a cost that does not grow with the
    files; `check` goes on to the whole index. No descriptor stays open, and the result can be pickled. Of a prompt
    triple, only the ids are opened, unless `whole_triples`.
    """
    if folder := build_folder(paths):
        return _checked_dtype(open_build(folder), _headerless_dtype(dtype))
    files = data_files(paths)
    return open_files(files if whole_triples else without_masks_and_labels(files), dtype)


def open_split(files: list[str], dtype: DTypeLike | None = None) -> StoredTokens:
    """Open one of the splits that `split_files` lists."""
    return open_tokens(files, dtype=dtype) if build_folder(files[:1]) else open_files(files, dtype)


def open_build(folder: Path) -> StoredTokens:
    manifest = read_manifest(folder)
    if manifest.dtype is None:
        raise BuildError(f"{folder} holds text, not tokens. Build it again without --no-tokenizer.")
    check_sizes(folder, manifest)
    shards = tuple(open_shard(folder, manifest, shard) for shard in manifest.shards)
    if read_manifest(folder) != manifest:
        raise InputChanged(f"{folder} was built again while it was being opened. Open it again.")
    return StoredTokens(shards, manifest, folder)


def open_shard(folder: Path, manifest: Manifest, shard: Shard) -> StoredShard:
    """Open one shard of a build of tokens, and check its header against the manifest."""
    name = next(file.path for file in shard.files if not file.path.endswith(".idx"))
    path, dtype, index = str(folder / name), np.dtype(manifest.dtype), None
    hashes = {str(folder / file.path): file.sha256 for file in (*shard.files, shard.table)}
    file, table_file = (PinnedFile(each, hashes[each]) for each in (path, str(folder / shard.table.path)))
    expected = found = (dtype, shard.num_tokens, shard.num_documents)
    if manifest.format == "megatron":
        index = read_index(path, hashes)
        found = (index.dtype, index.num_tokens, index.num_documents)
    elif manifest.format == "llmc":
        found = (*llmc.read_header(path), shard.num_documents)
    if found != expected:
        raise BuildError(
            f"{path} holds {found[1]:,} {found[0]} tokens in {found[2]:,} documents, but the manifest says "
            f"{expected[1]:,} {expected[0]} tokens in {expected[2]:,}. {REPAIR}."
        )
    kind = ParquetShard if manifest.format == "parquet" else StoredShard
    return kind(
        name=name,
        file=file,
        format=manifest.format,
        dtype=dtype,
        first_byte=llmc.HEADER_BYTES if manifest.format == "llmc" else 0,
        num_tokens=shard.num_tokens,
        num_documents=shard.num_documents,
        index=index,
        table_file=table_file,
    )


def open_files(files: list[str], dtype: DTypeLike | None = None) -> StoredTokens:
    """Other programs' files, as `data_files` lists them. Eval files among shards are passed over, with a warning."""
    root = os.path.commonpath([os.path.dirname(file) for file in files])
    given = _headerless_dtype(dtype)
    shards = (_open_file(file, Path(file).relative_to(root).as_posix(), given) for file in without_eval_files(files))
    return _checked_dtype(StoredTokens(tuple(shards)), given)


def _headerless_dtype(dtype: DTypeLike | None) -> np.dtype[Any] | None:
    return None if dtype is None else dtype_among(dtype, HEADERLESS_DTYPES)


def _checked_dtype(stored: StoredTokens, dtype: np.dtype[Any] | None) -> StoredTokens:
    """Return `stored`, after refusing a given `dtype` that is not the one that its files record."""
    for shard in stored.shards:
        if dtype is not None and shard.dtype != dtype:
            raise OptionError(f"{shard.path} says that it holds {shard.dtype}, not {dtype}. Leave the dtype out.")
    return stored


def _open_file(path: str, name: str, dtype: np.dtype[Any] | None) -> StoredShard:
    if has_index(path):
        index = read_index(path)
        return StoredShard(
            name=name,
            file=index.data_file,
            format="megatron",
            dtype=index.dtype,
            num_tokens=index.num_tokens,
            num_documents=index.num_documents,
            index=index,
        )
    file = PinnedFile(path)
    if llmc.is_shard(path) or is_eval_file(path):
        stored, count = llmc.read_header(path)
        return StoredShard(
            name=name, file=file, format="llmc", dtype=stored, first_byte=llmc.HEADER_BYTES, num_tokens=count
        )
    stored, first_byte, count = array_layout(path, dtype)
    return StoredShard(
        name=name,
        file=file,
        format="npy" if first_byte else "headerless",
        dtype=stored,
        first_byte=first_byte,
        num_tokens=count,
    )
