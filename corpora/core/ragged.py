"""Rows of unequal length, as flat values and offsets. It needs only numpy, so token files open without pyarrow."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Eos = Literal["after", "before", "none"]
"""Where each document's EOS is."""


class Tokens(NamedTuple):
    """The tokens of some documents, back to back: document `i` is `ids[offsets[i]:offsets[i + 1]]`."""

    ids: Array
    offsets: Array
    """int64; starts at 0 and ends at `len(ids)`."""

    @property
    def lengths(self) -> Array:
        return np.diff(self.offsets)


def offsets_of(lengths: Array | Sequence[int]) -> Array:
    """0, and then the running sum of `lengths`, as int64."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, dtype=np.int64, out=offsets[1:])
    return offsets
