"""Best-fit decreasing (Ding et al., "Fewer Truncations Improve Language Modeling", 2024) in a bounded window.

A window is packed when it reaches a number of tokens, wherever the batches end. So the blocks depend only on the
documents and their order. Changing a constant below would change users' blocks, so do not.
"""

from bisect import bisect_left, insort
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from corpora.core.ragged import Array, Tokens
from corpora.packing.layout import BlockLayout, blocks_per_layout

WINDOW_TOKENS = 1 << 21
MIN_WINDOW_BLOCKS = 256
MAX_WINDOW_PIECES = 1 << 16
HELD_BACK = 1 / 4
"""The largest share of a window that is carried over to the next one, where its pieces may fit better."""


class Piece(NamedTuple):
    """A document, or a part of one that is longer than a block."""

    ids: Array
    is_first: bool


def best_fit(batches: Iterable[Tokens], seq_len: int) -> Iterator[BlockLayout]:
    """Blocks that hold every token, with no document split unless it is longer than a block."""
    limit = max(WINDOW_TOKENS, MIN_WINDOW_BLOCKS * seq_len)
    window: list[Piece] = []
    num_tokens = 0
    for piece in _pieces(batches, seq_len):
        window.append(piece)
        num_tokens += len(piece.ids)
        if num_tokens >= limit or len(window) >= MAX_WINDOW_PIECES:
            blocks, waiting = _hold_back(*_assign(window, seq_len))
            yield from _layouts(window, blocks, seq_len)
            # Copy the pieces that are carried over, since a view would keep its whole batch in memory.
            window = [Piece(window[index].ids.copy(), window[index].is_first) for index in waiting]
            num_tokens = sum(len(piece.ids) for piece in window)
    yield from _layouts(window, _assign(window, seq_len)[0], seq_len)


def _pieces(batches: Iterable[Tokens], seq_len: int) -> Iterator[Piece]:
    for batch in batches:
        for start, stop in pairwise(batch.offsets.tolist()):
            for first in range(start, stop, seq_len):
                yield Piece(batch.ids[first : min(first + seq_len, stop)], first == start)


def _assign(window: list[Piece], seq_len: int) -> tuple[list[list[int]], list[int]]:
    """Put each piece, longest first, into the fullest block that has room.

    Returns each block's indices into `window`, and the numbers of the blocks that still have room, fullest first.
    """
    lengths = [len(piece.ids) for piece in window]
    blocks: list[list[int]] = []
    rooms: list[tuple[int, int]] = []
    for index in sorted(range(len(window)), key=lengths.__getitem__, reverse=True):
        place = bisect_left(rooms, (lengths[index], 0))
        if place < len(rooms):
            room, number = rooms.pop(place)
        else:
            room, number = seq_len, len(blocks)
            blocks.append([])
        blocks[number].append(index)
        if room > lengths[index]:
            insort(rooms, (room - lengths[index], number))
    return blocks, [number for _, number in rooms]


def _hold_back(blocks: list[list[int]], unfilled: list[int]) -> tuple[list[list[int]], list[int]]:
    """Take the emptiest blocks apart again. Returns the blocks to write now, and the pieces for the next window."""
    held: set[int] = set()
    waiting: list[int] = []
    for number in unfilled[::-1][: int(len(blocks) * HELD_BACK)]:
        if len(waiting) + len(blocks[number]) > MAX_WINDOW_PIECES * HELD_BACK:
            break
        held.add(number)
        waiting += blocks[number]
    return [block for number, block in enumerate(blocks) if number not in held], sorted(waiting)


def _layouts(window: list[Piece], blocks: list[list[int]], seq_len: int) -> Iterator[BlockLayout]:
    # Sort the blocks back into the documents' order, or a reader that does not shuffle would get all long ones first.
    blocks = sorted(map(sorted, blocks))
    step = blocks_per_layout(seq_len)
    for first in range(0, len(blocks), step):
        group = blocks[first : first + step]
        ids = np.empty(len(group) * seq_len, np.int32)
        starts: list[int] = []
        continuations: list[int] = []
        filled = []
        for row, block in enumerate(group):
            place = row * seq_len
            for index in block:
                piece, is_first = window[index]
                (starts if is_first else continuations).append(place)
                ids[place : place + len(piece)] = piece
                place += len(piece)
            filled.append(place - row * seq_len)
        yield BlockLayout(ids, np.array(starts, np.int64), np.array(continuations, np.int64), np.array(filled))
