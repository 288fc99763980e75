"""`shuffle="rows"`: the order of one epoch's rows, without an index of them all.

Finding a row means sorting its group of documents, which costs as much as reading dozens of rows. So the rows are
shuffled in two steps. The epoch is cut into chunks of consecutive rows, and the chunks are dealt at random into
windows. Then all the rows of a window are shuffled. The documents of only one window are held at a time.

Stored states depend on every detail of this, so it never changes.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from corpora.core.order import Pieces
from corpora.core.ragged import Array, offsets_of
from corpora.core.shuffling import permutation

CHUNK_DOCUMENTS = 768
"""A chunk has the rows that this many average documents fill, up to `MAX_CHUNK_ROWS`."""
MAX_CHUNK_ROWS = 4096
WINDOW_CHUNKS = 256
_CHUNKS, _ROWS = range(2)

EpochTokens = Callable[[int, int], Iterator[Pieces]]
"""Gives an epoch's tokens from a start to a stop, before its rows are shuffled."""


class _OpenWindow(NamedTuple):
    number: int
    pieces: Pieces
    """Its chunks end to end, each followed by the token that comes after it, which `shift_labels` needs."""
    edges: Array
    """Where each piece starts among those tokens, and where the last one ends."""
    row_starts: Array
    """Where each row starts among those tokens, in the shuffled order."""


class RowOrder:
    """A row's *place* is its number in the epoch after shuffling."""

    def __init__(self, num_rows: int, num_documents: int, seq_len: int, seed: tuple[int, ...]) -> None:
        self._num_rows, self._seq_len, self._seed = num_rows, seq_len, seed
        self._chunk_rows = min(max(CHUNK_DOCUMENTS * num_rows // num_documents, 1), MAX_CHUNK_ROWS)
        chunks = permutation(math.ceil(num_rows / self._chunk_rows), *seed, _CHUNKS)
        windows = np.array_split(chunks * self._chunk_rows, math.ceil(len(chunks) / WINDOW_CHUNKS))
        self._first_rows = [np.sort(first_rows) for first_rows in windows]
        """For each window, the first row of each of its chunks."""
        self._first_places = offsets_of([int(self._sizes(number).sum()) for number in range(len(windows))])
        self._latest: _OpenWindow | None = None

    def pieces(self, tokens: EpochTokens, start: int, stop: int, width: int) -> Iterator[Pieces]:
        """`width` tokens from the start of each of the rows at places `start` to `stop`. At most `seq_len + 1`."""
        while start < stop:
            number = int(self._first_places.searchsorted(start, "right")) - 1
            if self._latest is None or self._latest.number != number:
                self._latest = self._open(tokens, number)
            first = start - int(self._first_places[number])
            row_starts = self._latest.row_starts[first : first + stop - start]
            yield _pieces_at(self._latest, row_starts, width)
            start += len(row_starts)

    def places_of(self, rows: range) -> list[int]:
        """The places to which some consecutive rows are moved."""
        places: list[int] = []
        for number, first_rows in enumerate(self._first_rows):
            if ((first_rows < rows.stop) & (first_rows + self._chunk_rows > rows.start)).any():
                shuffled = self._shuffled(number, first_rows, step=1)
                found = np.flatnonzero((shuffled >= rows.start) & (shuffled < rows.stop))
                places += (self._first_places[number] + found).tolist()
        return places

    def _sizes(self, number: int) -> Array:
        """The number of rows in each chunk of a window. Only the epoch's last chunk may be short."""
        return np.minimum(self._num_rows - self._first_rows[number], self._chunk_rows)

    def _shuffled(self, number: int, firsts: Array, step: int) -> Array:
        """A value for each row of a window, in shuffled order. It counts up by `step` from each chunk's `firsts`."""
        values = _counting(firsts, self._sizes(number), step)
        return values[permutation(len(values), *self._seed, _ROWS, number)]

    def _open(self, tokens: EpochTokens, number: int) -> _OpenWindow:
        starts, lengths = self._first_rows[number] * self._seq_len, self._sizes(number) * self._seq_len + 1
        chunks = map(tokens, starts.tolist(), (starts + lengths).tolist())
        pieces = Pieces.joined(part for chunk in chunks for part in chunk)
        row_starts = self._shuffled(number, offsets_of(lengths)[:-1], self._seq_len)
        return _OpenWindow(number, pieces, offsets_of(pieces.lengths), row_starts)


def _pieces_at(window: _OpenWindow, starts: Array, width: int) -> Pieces:
    """`width` of a window's tokens from each of `starts`."""
    edges, pieces = window.edges, window.pieces
    firsts = edges.searchsorted(starts, "right") - 1
    counts = edges.searchsorted(starts + width) - firsts
    chosen, starts = _counting(firsts, counts), np.repeat(starts, counts)
    begins = np.maximum(edges[chosen], starts)
    skipped, lengths = begins - edges[chosen], np.minimum(edges[chosen + 1], starts + width) - begins
    return Pieces(
        pieces.documents[chosen], pieces.offsets[chosen] + skipped, pieces.addresses[chosen] + skipped, lengths
    )


def _counting(firsts: Array, counts: Array, step: int = 1) -> Array:
    """`counts[i]` numbers from each `firsts[i]`, `step` apart, end to end."""
    offsets = offsets_of(counts)
    return np.repeat(firsts - offsets[:-1] * step, counts) + np.arange(offsets[-1]) * step
