"""The columns that keep the documents of one block from attending to each other."""

import numpy as np

from corpora.core.ragged import Array

IGNORED_LABEL = -100


def boundary_columns(input_ids: Array, starts: Array) -> tuple[Array, Array]:
    """`position_ids` and `labels` for rows of signed ids, in their shape and dtype.

    `starts` holds the indices, into the flattened rows, at which a segment starts: in any order, repeats allowed.
    Every row starts one too. Positions count from 0 in each segment, and its first label is -100, since nothing in
    the segment predicts it. Give each padding token as a segment of its own.
    """
    labels = input_ids.copy()
    labels[..., 0] = labels.reshape(-1)[starts] = IGNORED_LABEL
    return segment_positions(input_ids, starts), labels


def segment_positions(input_ids: Array, starts: Array) -> Array:
    """The `position_ids` of `boundary_columns` alone."""
    size, seq_len = input_ids.size, input_ids.shape[-1]
    starts = np.sort(np.concatenate([starts, np.arange(0, size, seq_len)]))
    positions: Array = np.repeat((starts % seq_len).astype(input_ids.dtype), np.diff(starts, append=size))
    positions = positions.reshape(input_ids.shape)
    return np.subtract(np.arange(seq_len, dtype=input_ids.dtype), positions, out=positions)
