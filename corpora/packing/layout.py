"""What a packing method returns: where the tokens of some blocks lie."""

from typing import NamedTuple

from corpora.core.ragged import Array

TOKENS_PER_LAYOUT = 1 << 20


class BlockLayout(NamedTuple):
    """Some blocks before padding. All indices are into `ids`."""

    ids: Array
    """int32, a whole number of blocks back to back."""
    starts: Array
    """Where documents start. The later pieces of a split document are not listed."""
    continuations: Array
    """Where those later pieces start. One at the start of a block may be left out."""
    filled: Array
    """For each block, how many tokens it holds. The rest of it is not initialised."""


def blocks_per_layout(seq_len: int) -> int:
    """How many blocks to put in one layout: enough to be fast, and few enough that each table stays small."""
    return max(1, TOKENS_PER_LAYOUT // seq_len)
