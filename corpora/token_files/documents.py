"""Finds document boundaries from a shard's index, else from EOS ids, else cuts pieces of a fixed size."""

import math
from bisect import bisect_left
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from corpora.core.errors import DataError, OptionError, warn
from corpora.core.ragged import Array, Tokens
from corpora.io.binary import CHUNK_ITEMS, cast_checked, chunks
from corpora.token_files.opening import StoredTokens
from corpora.token_files.shard import StoredShard

PIECE_TOKENS = 1 << 20
"""Tokens without boundaries are cut into pieces of this size, where something needs documents."""


class Separator(NamedTuple):
    eos_id: int
    before: bool
    """Whether it opens each document, as in llm.c's own shards, or closes it."""


def separator_of(stored: StoredTokens, eos_id: int | None, eos: str | None) -> Separator | None:
    """The separator that divides these files into documents, or None without an `eos_id`.

    Without `eos`, the separator is taken to open each document if the very first token is one, and else to close it.
    Files without boundaries are read up to their first separator, so as to warn of an id that occurs nowhere.
    """
    if eos_id is None:
        if eos is not None:
            raise OptionError(f"eos={eos!r} needs the separator's id. Give eos_id (--eos-id) too, or leave eos out.")
        return None
    if eos_id < 0:
        raise OptionError(f"eos_id is a token id, so it cannot be {eos_id}.")
    filled = [shard for shard in stored.shards if shard.num_tokens]
    uncut = [shard for shard in filled if shard.num_documents is None]
    if uncut and not any(eos_id in ids for shard in uncut for ids in shard.runs()):
        warn(
            f"The separator {eos_id} is nowhere in {uncut[0].path} or the files with it, so each file is one document. "
            "Check the id, or the tokenizer that gave it."
        )
    if eos is None:
        return Separator(eos_id, bool(filled) and filled[0].read(0, 1).item() == eos_id)
    return Separator(eos_id, eos == "before")


def starts_within(shard: StoredShard, separator: Separator | None, start: int, stop: int) -> Array:
    """The start of each document that begins in tokens `start` to `stop`. The shard's last range also gets any empty
    documents at its end."""
    if shard.num_documents is not None:
        last = shard.num_documents if stop == shard.num_tokens else documents_before(shard, stop)
        return shard.starts(np.arange(documents_before(shard, start), last))
    if separator is None:
        first_piece = math.ceil(start / PIECE_TOKENS)
        return np.arange(first_piece * PIECE_TOKENS, stop, PIECE_TOKENS)
    # A document begins with the file, and then at each separator that opens one, or a token after one that closes.
    found = [np.array([0] if start == 0 and stop > 0 else [], np.int64)]
    position, shift = max(start, 1), 0 if separator.before else 1
    for tokens in shard.runs(position - shift, stop - shift):
        found.append(np.flatnonzero(tokens == separator.eos_id) + position)
        position += len(tokens)
    return np.concatenate(found)


def offsets_within(shard: StoredShard, separator: Separator | None, start: int, stop: int) -> Array:
    """`starts_within`, and then the end of the last of those documents, however far beyond `stop` that is."""
    starts, end = starts_within(shard, separator, start, stop), shard.num_tokens
    if not len(starts):
        return np.array([end])
    for first, last in chunks(shard.num_tokens - stop):
        if len(later := starts_within(shard, separator, stop + first, stop + last)):
            end = later[0]
            break
    return np.append(starts, end)


def read_documents(shard: StoredShard, offsets: Array, dtype: DTypeLike = np.int32) -> Iterator[Tokens]:
    """The tokens between `offsets`, in batches of a few MB that hold whole documents."""
    if len(offsets) < 2:
        return
    if (longest := np.diff(offsets).max()) >= 2**31 - CHUNK_ITEMS:
        raise DataError(f"{shard.path} has a document of {longest:,} tokens, too many for a row. Read it in blocks.")
    cuts = np.flatnonzero(np.diff(offsets[:-1] // CHUNK_ITEMS)) + 1
    bounds = [0, *cuts.tolist(), len(offsets) - 1]
    for (first, last), ids in zip(pairwise(bounds), shard.between(offsets[bounds].tolist()), strict=True):
        yield Tokens(cast_checked(ids, dtype, f"A row of {shard.path}"), offsets[first : last + 1] - offsets[first])


def documents_before(shard: StoredShard, token: int) -> int:
    """How many stored documents begin before `token`."""
    # Use `bisect`, because `searchsorted` would copy the whole index.
    return bisect_left(range(shard.num_documents or 0), token, key=lambda each: shard.starts(np.array([each])).item())
