"""The order of one source's documents in one epoch, without a shuffled index of them all.

The documents fall into groups of at most 1,536. One pass over their lengths gives the token at which each group starts,
so a seek is a bisection and the sorting of one group, and the memory is a few numbers a group.

To shuffle, the stored order is cut into at most 1,536 equal stripes, each is rotated by a hash, and a group is one
column: a document from every stripe. Groups, and the documents in each, are then sorted by hash. Stored states and
mixed builds depend on every detail of this, so it never changes.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Protocol

import numpy as np

from corpora.core.ragged import Array, offsets_of
from corpora.core.shuffling import mix, permutation

GROUP_SIZE = 1536
_ROTATIONS, _GROUPS, _MEMBERS = range(3)


class Extents(Protocol):
    """Where a source's documents are stored. A token's address is its place in the source's shards, laid end to end."""

    def __len__(self) -> int: ...

    def lengths(self, start: int, stop: int) -> Array:
        """The number of tokens in each of documents `start` to `stop`."""

    def extents(self, documents: Array) -> tuple[Array, Array]:
        """The address and the length of each of some documents, which are in rising order."""


class Pieces(NamedTuple):
    """Parts of documents that follow each other in an epoch. None is empty."""

    documents: Array
    offsets: Array
    """Where each starts in its document."""
    addresses: Array
    """Where each starts among the stored tokens."""
    lengths: Array

    @classmethod
    def joined(cls, parts: Iterable["Pieces"]) -> "Pieces":
        """At least one `Pieces`, end to end."""
        found = list(parts)
        return found[0] if len(found) == 1 else cls(*map(np.concatenate, zip(*found, strict=True)))


class ShuffledGroup(NamedTuple):
    place: int
    documents: Array
    addresses: Array
    edges: Array
    """The token of the epoch at which each document starts, and at which the last one ends."""


class Order(ABC):
    def __init__(self, documents: Extents, group_lengths: Array) -> None:
        self._documents = documents
        self._edges = offsets_of(group_lengths)
        self._latest: ShuffledGroup | None = None

    def pieces(self, start: int, stop: int) -> Iterator[Pieces]:
        """The epoch's tokens from `start` to `stop`."""
        while start < stop:
            group = self._group(int(self._edges.searchsorted(start, "right")) - 1)
            end = min(stop, int(group.edges[-1]))
            first, last = group.edges.searchsorted((start, end - 1), "right").tolist()
            edges = group.edges[first - 1 : last + 1].copy()
            offsets = np.zeros(len(edges) - 1, np.int64)
            offsets[0] = start - edges[0]
            edges[0], edges[-1] = start, end
            addresses = group.addresses[first - 1 : last] + offsets
            yield Pieces(group.documents[first - 1 : last], offsets, addresses, edges[1:] - edges[:-1])
            start = end

    def tokens_of(self, document: int) -> range:
        """The tokens of the epoch that a document fills."""
        group = self._group(self._place_of(document))
        found = np.flatnonzero(group.documents == document)
        return range(*group.edges[found[0] : found[0] + 2].tolist()) if len(found) else range(0)

    def _group(self, place: int) -> ShuffledGroup:
        group = self._latest
        if group is None or group.place != place:
            documents = self._members(place)
            addresses, lengths = self._documents.extents(documents)
            order = self._arrange(documents)
            order = order[lengths[order] > 0]
            edges = self._edges[place] + offsets_of(lengths[order])
            group = self._latest = ShuffledGroup(place, documents[order], addresses[order], edges)
        return group

    @abstractmethod
    def _members(self, place: int) -> Array:
        """The documents of the epoch's `place`-th group, in rising order."""

    @abstractmethod
    def _arrange(self, members: Array) -> Array:
        """The permutation that puts a group's members in the epoch's order."""

    @abstractmethod
    def _place_of(self, document: int) -> int: ...


class StoredOrder(Order):
    def __init__(self, documents: Extents) -> None:
        sums = [
            np.add.reduceat(lengths, np.arange(0, len(lengths), GROUP_SIZE), dtype=np.int64)
            for lengths in _stripes(documents, 1024 * GROUP_SIZE)
        ]
        super().__init__(documents, np.concatenate(sums))

    def _members(self, place: int) -> Array:
        return np.arange(place * GROUP_SIZE, min((place + 1) * GROUP_SIZE, len(self._documents)))

    def _arrange(self, members: Array) -> Array:
        return np.arange(len(members))

    def _place_of(self, document: int) -> int:
        return document // GROUP_SIZE


class ShuffledOrder(Order):
    def __init__(self, documents: Extents, *seed: int) -> None:
        self._seed = int(mix(*seed))
        self._width = width = math.ceil(len(documents) / GROUP_SIZE)
        self._stripe_starts = np.arange(0, len(documents), width)
        hashes = mix(self._seed, _ROTATIONS, np.arange(len(self._stripe_starts)))
        self._rotations = (hashes % np.uint64(width)).astype(np.int64)
        self._columns = permutation(width, self._seed, _GROUPS)
        # Sum the lengths of each column. The array has twice the width and is folded afterwards, so that a rotated
        # stripe can be added as one slice.
        sums = np.zeros(2 * width, np.int64)
        for rotation, lengths in zip(self._rotations.tolist(), _stripes(documents, width), strict=True):
            sums[rotation : rotation + len(lengths)] += lengths
        super().__init__(documents, (sums[:width] + sums[width:])[self._columns])

    def _members(self, place: int) -> Array:
        members = self._stripe_starts + (self._columns[place] - self._rotations) % self._width
        return members[members < len(self._documents)]

    def _arrange(self, members: Array) -> Array:
        return np.argsort(mix(self._seed, _MEMBERS, members))

    def _place_of(self, document: int) -> int:
        stripe, offset = divmod(document, self._width)
        return int(np.flatnonzero(self._columns == (offset + self._rotations[stripe]) % self._width)[0])


def _stripes(documents: Extents, width: int) -> Iterator[Array]:
    """The documents' lengths, `width` at a time. Narrow stripes are fetched many at once."""
    fetch = width * max(1, 2**16 // width)
    for start in range(0, len(documents), fetch):
        lengths = documents.lengths(start, min(start + fetch, len(documents)))
        for first in range(0, len(lengths), width):
            yield lengths[first : first + width]
