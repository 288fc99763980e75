"""All the shards of a source as one run of tokens, read in pieces through mappings that hold no descriptor."""

import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from corpora.core.ragged import Array, offsets_of
from corpora.io.watching import ChangeWatch
from corpora.token_files.shard import StoredShard

T = TypeVar("T")

MAX_OPEN = 24_000
"""The most entries in all of a process's `PerShard`s. Each takes up to two of Linux's 65,530 mappings."""


class PerShard(dict[int, T], Generic[T]):
    """A cache of `open_shard`'s result for each shard number. It fills on first use, and a pickled copy is empty."""

    _all: ClassVar[weakref.WeakValueDictionary[int, Any]] = weakref.WeakValueDictionary()

    def __init__(self, open_shard: Callable[[StoredShard], T], shards: Sequence[StoredShard]) -> None:
        self._open, self._shards = open_shard, shards
        self._all[id(self)] = self

    def __missing__(self, number: int) -> T:
        caches = list(self._all.values())
        if sum(map(len, caches)) >= MAX_OPEN:
            max(caches, key=len).popitem()
        opened = self[number] = self._open(self._shards[number])
        return opened

    def __reduce__(self) -> tuple[Any, ...]:
        return PerShard, (self._open, self._shards)


class ShardedTokens:
    """A token's address is its place in the shards, laid end to end."""

    def __init__(self, shards: Sequence[StoredShard]) -> None:
        self.shards = shards
        self.edges = offsets_of([shard.num_tokens for shard in shards])
        self._buffers = PerShard(_tokens_of, shards)
        self._watch = ChangeWatch([shard.file for shard in shards])
        self._dtype = shards[0].dtype if len({shard.dtype for shard in shards}) == 1 else None

    def __len__(self) -> int:
        return int(self.edges[-1])

    def gather(self, addresses: Array, lengths: Array) -> Array:
        """`lengths[i]` tokens from each `addresses[i]`, end to end."""
        numbers = self.edges.searchsorted(addresses, "right") - 1
        starts = addresses - self.edges[numbers]
        touched = numbers.tolist()
        pieces: Iterator[tuple[int, int, int]] = zip(touched, starts.tolist(), (starts + lengths).tolist(), strict=True)
        if (addresses + lengths > self.edges[numbers + 1]).any():
            parts = [part for piece in pieces for part in self._across_shards(*piece)]
            touched, pieces = [number for number, _, _ in parts], iter(parts)
        self._watch.check(touched)
        buffers = self._buffers
        views = [buffers[number][start:stop] for number, start, stop in pieces]
        # Join the pieces as bytes where they have one dtype, which is three times as fast as np.concatenate.
        tokens = np.concatenate(views) if self._dtype is None else np.frombuffer(b"".join(views), self._dtype)
        self._watch.check(touched)
        return tokens

    def _across_shards(self, number: int, start: int, stop: int) -> Iterator[tuple[int, int, int]]:
        while stop > 0:
            yield number, start, stop
            number, start, stop = number + 1, 0, stop - self.shards[number].num_tokens


def _tokens_of(shard: StoredShard) -> memoryview:
    return shard.map().data
