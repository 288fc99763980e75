"""The one way to open token files, whatever wrote them."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from corpora.errors import BuildError, DataError, OptionError, warn
from corpora.io.binary import dtype_among, file_start
from corpora.llmc import shards as llmc
from corpora.manifest import REPAIR, Manifest, Shard, check_sizes, read_manifest
from corpora.megatron.index import read_index
from corpora.stored.paths import Paths, build_folder, data_files, has_index, is_eval_file, without_masks_and_labels
from corpora.stored.shard import ParquetShard, StoredShard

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
        """Refuse an index or a table that disagrees with the data. It reads all of those, and no token."""
        for shard in self.shards:
            shard.check()

    def require_ids(self) -> None:
        """Megatron's format can also hold floats, which nothing but `IndexedDataset` has a use for."""
        for shard in self.shards:
            if shard.dtype.kind == "f":
                raise DataError(
                    f"{shard.path} holds {shard.dtype} values, not token ids. Read it with megatron.IndexedDataset."
                )


def open_tokens(paths: Paths, *, dtype: DTypeLike | None = None, whole_triples: bool = False) -> StoredTokens:
    """Open a build, or other programs' files: a path, prefix, glob or folder, or a list of those.

    A `.bin` with an `.idx` beside it is Megatron's, one with llm.c's magic number is llm.c's, and any other needs
    `dtype`. Sizes and headers are checked, at a cost that does not grow with the files; `check` goes on
    to the whole index. No token is read, no descriptor stays open, and the result can be pickled. Of a prompt triple,
    only the ids are opened, unless `whole_triples`.
    """
    if folder := build_folder(paths):
        return _with_dtype(open_build(folder), _headerless_dtype(dtype))
    files = data_files(paths)
    return open_files(files if whole_triples else without_masks_and_labels(files), dtype)


def open_build(folder: Path) -> StoredTokens:
    manifest = read_manifest(folder)
    if manifest.dtype is None:
        raise BuildError(f"{folder} holds text, not tokens. Build it again without --no-tokenizer.")
    check_sizes(folder, manifest)
    return StoredTokens(tuple(open_shard(folder, manifest, shard) for shard in manifest.shards), manifest, folder)


def open_shard(folder: Path, manifest: Manifest, shard: Shard) -> StoredShard:
    """One shard of a build of tokens, once its header agrees with the manifest."""
    name = next(file.path for file in shard.files if not file.path.endswith(".idx"))
    path, dtype, index = str(folder / name), np.dtype(manifest.dtype), None
    expected = found = (dtype, shard.num_tokens, shard.num_documents)
    if manifest.format == "megatron":
        index = read_index(path)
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
        path=path,
        format=manifest.format,
        dtype=dtype,
        first_byte=llmc.HEADER_BYTES if manifest.format == "llmc" else 0,
        num_tokens=shard.num_tokens,
        num_documents=shard.num_documents,
        index=index,
        table=str(folder / shard.table.path),
    )


def open_files(files: list[str], dtype: DTypeLike | None = None) -> StoredTokens:
    """Other programs' files, as `data_files` lists them. Eval files among shards are passed over, with a warning."""
    root = os.path.commonpath([os.path.dirname(file) for file in files])
    evals = [file for file in files if is_eval_file(file)]
    if 0 < len(evals) < len(files):
        warn(f"Passed over llm.c eval files, which hold examples and not tokens: {', '.join(evals)}.")
        files = [file for file in files if file not in evals]
    given = _headerless_dtype(dtype)
    shards = (_open_file(file, Path(file).relative_to(root).as_posix(), given) for file in files)
    return _with_dtype(StoredTokens(tuple(shards)), given)


def _headerless_dtype(dtype: DTypeLike | None) -> np.dtype[Any] | None:
    return None if dtype is None else dtype_among(dtype, HEADERLESS_DTYPES)


def _with_dtype(stored: StoredTokens, dtype: np.dtype[Any] | None) -> StoredTokens:
    """A dtype that was given for files which record theirs must be that one."""
    for shard in stored.shards:
        if dtype is not None and shard.dtype != dtype:
            raise OptionError(f"{shard.path} says that it holds {shard.dtype}, not {dtype}. Leave the dtype out.")
    return stored


def _open_file(path: str, name: str, dtype: np.dtype[Any] | None) -> StoredShard:
    if has_index(path):
        index = read_index(path)
        return StoredShard(
            name=name,
            path=path,
            format="megatron",
            dtype=index.dtype,
            num_tokens=index.num_tokens,
            num_documents=index.num_documents,
            index=index,
        )
    if llmc.is_shard(path) or is_eval_file(path):
        stored, count = llmc.read_header(path)
        return StoredShard(
            name=name, path=path, format="llmc", dtype=stored, first_byte=llmc.HEADER_BYTES, num_tokens=count
        )
    start, size = file_start(path, 4)
    if start == b"PAR1":
        raise DataError(f"{path} is a Parquet file. If it is part of a build, name the build's folder.")
    if dtype is None:
        raise DataError(
            f"{path} has neither llm.c's magic number nor a Megatron .idx beside it. If it is a bare array of ids, as "
            'nanoGPT writes, give its dtype (dtype="uint16", or --dtype uint16). Else it is damaged: fetch it again.'
        )
    if size % dtype.itemsize:
        raise DataError(f"{path} has {size:,} bytes, which is no whole number of {dtype}. It is cut, or another dtype.")
    return StoredShard(name=name, path=path, format="headerless", dtype=dtype, num_tokens=size // dtype.itemsize)
