"""The order of a mix's documents, and where its shards are cut.

Each build is an endless stream of documents: its epochs, one after the other, each in the loader's shuffled order. A
document that starts a fraction of the way through its build's quota comes that same fraction of the way through the
mix. So every stretch of the mix has the builds' shares, and any shard can be written without the ones before it.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from corpora.core.order import Pieces, ShuffledOrder
from corpora.core.ragged import Array, offsets_of
from corpora.mixing.index import IndexedBuild
from corpora.mixing.planning import MixPlan


class Chosen(NamedTuple):
    """Whole documents of one build, in the order of its stream."""

    documents: Array
    addresses: Array
    lengths: Array
    starts: Array
    """The token of the stream at which each one starts."""


class DocumentStream:
    def __init__(self, plan: MixPlan, number: int, work: Path) -> None:
        self.indexed = IndexedBuild(plan, number, work)
        self._num_tokens = plan.builds[number].num_tokens
        # As in the loader, a second copy of a build has an order of its own.
        *earlier, own = (build.content_digest() for build in plan.builds[: number + 1])
        self._seed = (plan.settings.seed, earlier.count(own), self._num_tokens)
        self._latest: tuple[int, ShuffledOrder] | None = None

    def next_start(self, token: int) -> int:
        """The first token, from `token` on, at which a document starts."""
        piece = next(self._pieces(token, token + 1))
        if not piece.offsets[0]:
            return token
        _, lengths = self.indexed.extents(piece.documents)
        return token + int(lengths[0] - piece.offsets[0])

    def starting_in(self, start: int, stop: int) -> Chosen:
        """The documents that start in tokens `start` to `stop` of the stream."""
        if start == stop:
            return Chosen(*[np.empty(0, np.int64)] * 4)
        pieces = Pieces.joined(self._pieces(start, stop))
        starts = start + offsets_of(pieces.lengths)[:-1]
        _, last_length = self.indexed.extents(pieces.documents[-1:])
        lengths, is_first = np.concatenate([pieces.lengths[:-1], last_length]), pieces.offsets == 0
        return Chosen(pieces.documents[is_first], pieces.addresses[is_first], lengths[is_first], starts[is_first])

    def _pieces(self, start: int, stop: int) -> Iterator[Pieces]:
        while start < stop:
            epoch, first = divmod(start, self._num_tokens)
            last = min(first + stop - start, self._num_tokens)
            if self._latest is None or self._latest[0] != epoch:
                self._latest = epoch, ShuffledOrder(self.indexed, *self._seed, epoch)
            yield from self._latest[1].pieces(first, last)
            start += last - first


def open_streams(plan: MixPlan, work: Path) -> list[DocumentStream]:
    return [DocumentStream(plan, number, work) for number in range(len(plan.builds))]


def cut_shards(plan: MixPlan, work: Path) -> list[range]:
    """Each shard's stretch of the mix. A last one of under half the size joins the one before, as in any build.

    No document starts in a stretch that lies inside very long ones, and such a stretch makes no shard.
    """
    streams, size = open_streams(plan, work), plan.settings.shard_size
    starts = range(0, max(plan.num_tokens - (size - 1) // 2, 1), size)
    stretches = map(range, starts, [*starts[1:], plan.num_tokens])
    return [
        stretch
        for stretch in stretches
        if any(
            stream.next_start(start) < stop
            for stream, start, stop in zip(
                streams, plan.reached(stretch.start), plan.reached(stretch.stop), strict=True
            )
        )
    ]
