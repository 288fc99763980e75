"""One pass over a shard's ids: their range, and their separators."""

from typing import NamedTuple

import numpy as np

from corpora.core.errors import DataError
from corpora.core.ragged import Array
from corpora.token_files.documents import documents_before
from corpora.token_files.shard import StoredShard


class IdScan(NamedTuple):
    has_eos: bool
    lacking: dict[str, Array]
    """For "before" and "after": which documents have tokens, but no EOS there. Empty without boundaries or an EOS."""


def check_range(where: str, ids: Array, first: int, vocab_size: int) -> None:
    """Refuse an id outside the vocabulary. `first` is the position of `ids[0]`."""
    if ids.dtype.kind == "f":
        raise DataError(f"{where} holds {ids.dtype} values, not token ids. Verify it without a tokenizer.")
    if ids.min().item() < 0 or ids.max().item() >= vocab_size:
        position = np.flatnonzero((ids < 0) | (ids >= vocab_size))[0]
        raise DataError(
            f"{where} holds the id {ids[position]} at token {first + position:,}, outside the vocabulary of "
            f"{vocab_size:,}. It is damaged, or comes from another tokenizer."
        )


def scan_ids(shard: StoredShard, vocab_size: int, eos_id: int | None) -> IdScan:
    """Read every token. Memory grows by two bytes a document."""
    places = ("before", "after") if eos_id is not None and shard.num_documents is not None else ()
    lacking = {place: np.zeros(shard.num_documents or 0, bool) for place in places}
    has_eos, start = False, 0
    for ids in shard.runs():
        check_range(shard.path, ids, start, vocab_size)
        has_eos = has_eos or (eos_id is not None and eos_id in ids)
        if places:
            # The document before the first that begins here may end here.
            first = max(documents_before(shard, start) - 1, 0)
            offsets = shard.offsets(first, documents_before(shard, start + len(ids))) - start
            for place, positions in (("before", offsets[:-1]), ("after", offsets[1:] - 1)):
                here = np.flatnonzero((positions >= 0) & (positions < len(ids)) & (np.diff(offsets) > 0))
                lacking[place][first + here] = ids[positions[here]] != eos_id
        start += len(ids)
    return IdScan(has_eos, lacking)
