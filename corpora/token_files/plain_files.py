"""Converting other programs' files to llm.c shards or Megatron pairs, file by file."""

import math
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from corpora.core.errors import OptionError
from corpora.io.atomic import atomic_path
from corpora.io.binary import cast_checked
from corpora.llmc.shards import header
from corpora.megatron.index import write_index
from corpora.token_files.documents import Separator, offsets_within
from corpora.token_files.opening import StoredTokens
from corpora.token_files.shard import StoredShard

MAX_LLMC_BYTES = 2_000_000_000
"""The largest llm.c shard that is written, since llm.c's own loader cannot seek past 2 GiB."""

Advance = Callable[[int], object]
"""A progress callback, which gets the number of tokens that have just been written."""


class PlainOutput(NamedTuple):
    """A file to write: tokens `start` to `stop` of `source`."""

    prefix: str
    format: str
    dtype: np.dtype[Any]
    source: StoredShard
    start: int
    stop: int


def plan(stored: StoredTokens, format: str) -> list[PlainOutput]:
    """Plan one output file for each input file.

    A file that is too large for llm.c is cut into equal parts, so that no part is too small for a batch.
    """
    outputs = []
    llmc_dtype = _llmc_dtype(stored) if format == "llmc" else None
    for shard in stored.shards:
        prefix, size = shard.name.removesuffix(".bin"), shard.num_tokens
        if llmc_dtype is None:
            dtype = np.dtype(np.int32) if shard.dtype == np.uint32 else shard.dtype
            outputs.append(PlainOutput(prefix, format, dtype, shard, 0, size))
            continue
        count = max(1, math.ceil(size * llmc_dtype.itemsize / MAX_LLMC_BYTES))
        for part in range(count):
            name = prefix if count == 1 else f"{prefix}.{part:05d}"
            outputs.append(
                PlainOutput(name, format, llmc_dtype, shard, size * part // count, size * (part + 1) // count)
            )
    for prefix, count in Counter(output.prefix for output in outputs).items():
        if count > 1:
            raise OptionError(f"Two of the files would both become {prefix}.bin. Convert them apart.")
    return outputs


def write(output: PlainOutput, folder: Path, separator: Separator | None, advance: Advance) -> None:
    """Write one planned file, and its index if it has one."""
    prefix, format, dtype, source, start, stop = output
    (folder / prefix).parent.mkdir(parents=True, exist_ok=True)
    with atomic_path(folder / f"{prefix}.bin") as temporary, open(temporary, "wb") as file:
        file.write(header(dtype, stop - start) if format == "llmc" else b"")
        for ids in source.runs(start, stop):
            file.write(cast_checked(ids, dtype, f"The {format} copy of {source.path}").data)
            advance(len(ids))
    if format == "llmc":
        return
    with atomic_path(folder / f"{prefix}.idx") as temporary:
        if index := source.index:
            lengths, bounds = index.lengths(), index.boundaries()
        else:
            lengths, bounds = np.diff(offsets_within(source, separator, start, stop)), None
        lengths = cast_checked(lengths, np.int32, f"The index of {source.path}, which lists lengths,")
        write_index(temporary, dtype, lengths, bounds, index.modes() if index and index.has_modes else None)


def _llmc_dtype(stored: StoredTokens) -> np.dtype[Any]:
    """Choose uint16, the only dtype of llm.c's C loader, unless an id is too large or an llm.c input is uint32."""
    wide = [shard for shard in stored.shards if shard.dtype.itemsize > 2]
    if any(shard.format == "llmc" for shard in wide):
        return np.dtype(np.uint32)
    has_large_ids = any(ids.max() >= 2**16 for shard in wide for ids in shard.runs())
    return np.dtype(np.uint32 if has_large_ids else np.uint16)
