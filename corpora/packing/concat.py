"""Documents back to back, cut every `seq_len` tokens."""

from collections.abc import Iterable, Iterator

import numpy as np

from corpora.core.ragged import Tokens
from corpora.packing.layout import BlockLayout, blocks_per_layout


def concat(batches: Iterable[Tokens], seq_len: int) -> Iterator[BlockLayout]:
    """Full blocks in order, and then any remainder as a layout of one partial block."""
    nowhere = np.empty(0, np.int64)
    ids, starts = np.empty(0, np.int32), nowhere
    step = blocks_per_layout(seq_len) * seq_len
    for batch in batches:
        starts = np.concatenate([starts, batch.offsets[:-1][batch.lengths > 0] + len(ids)])
        ids = np.concatenate([ids, batch.ids], dtype=np.int32)
        whole = len(ids) - len(ids) % seq_len
        for first in range(0, whole, step):
            stop = min(first + step, whole)
            inside = starts[slice(*np.searchsorted(starts, [first, stop]))]
            yield BlockLayout(ids[first:stop], inside - first, nowhere, np.full((stop - first) // seq_len, seq_len))
        ids, starts = ids[whole:], starts[starts >= whole] - whole
    if len(ids):
        yield BlockLayout(np.pad(ids, (0, seq_len - len(ids))), starts, nowhere, np.array([len(ids)]))
