"""The second stage: documents with an equal band become edges, one range of slots at a time."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from corpora.core.ragged import Array
from corpora.deduplication import spill
from corpora.deduplication.runs import NUM_SLOTS, NUMBER_BITS, NUMBER_MASK, RECORD, read_slots
from corpora.deduplication.scan import ScanResult, count_numbers

_BYTES_PER_RECORD = 256  # when every record is a repeat, and as many again have been carried over
_RECORDS_PER_TASK = 1 << 24
_MAX_TASKS_PER_BAND = 64
_CACHED_RECORDS = 1 << 16
_RECORDS_PER_READ = 1 << 13


def number_type(num_numbers: int) -> Any:
    """The narrowest integer for these documents' numbers, with one value to spare."""
    return np.uint32 if num_numbers < 2**32 else np.int64


@dataclass(frozen=True)
class Join:
    """A task writes pairs of document numbers. The pairs depend on `memory`, but the clusters they form do not."""

    name: ClassVar[str] = "join"

    folder: Path
    key: str
    results: list[ScanResult]
    num_bands: int
    memory: int

    @property
    def tasks(self) -> range:
        per_band = min(count_numbers(self.results) // _RECORDS_PER_TASK + 1, _MAX_TASKS_PER_BAND)
        return range(self.num_bands * per_band)

    def path(self, task: int) -> Path:
        return self.folder / f"edges-{task:05d}-{self.key}{spill.SUFFIX}"

    def is_done(self, task: int) -> bool:
        return self.path(task).exists()

    def run(self, task: int) -> None:
        num_numbers, per_band = count_numbers(self.results), len(self.tasks) // self.num_bands
        band, share = divmod(task, per_band)
        slots = range(NUM_SLOTS * share // per_band, NUM_SLOTS * (share + 1) // per_band)
        capacity = max(self.memory // _BYTES_PER_RECORD, 1)
        # Small partitions sort within the processor's cache, but each costs a read from every run.
        wanted = max(_CACHED_RECORDS, _RECORDS_PER_READ * sum(len(each.runs) for each in self.results))
        step = math.ceil(NUM_SLOTS * min(wanted, capacity / 2) / (num_numbers + 1))
        with spill.writing(self.path(task)) as file:
            for first in range(0, len(slots), step):
                pieces = self._pieces(band, slots[first : first + step], capacity // 4 + 1)
                for edges in link(pieces, capacity):
                    spill.append(file, edges.astype(number_type(num_numbers)))

    def _pieces(self, band: int, slots: range, most: int) -> Iterator[Array]:
        for result in self.results:
            for records in read_slots(result.path, result.runs, band, slots, most):
                records[:, 1] += np.uint64(result.first_number)
                yield records


def link(pieces: Iterable[Array], capacity: int) -> Iterator[Array]:
    """Edges that connect all records with equal keys, as rows of two numbers.

    After each `capacity` records, only one of each key is carried on, so a bucket of any size fits in memory.
    """
    held, num_new = [np.empty(0, RECORD)], 0
    for piece in pieces:
        held.append(piece)
        num_new += len(piece)
        if num_new >= capacity:
            records = np.concatenate(held)
            held.clear()
            repeats, edges = _repeats(records)
            yield edges
            held, num_new = [np.delete(records, repeats, axis=0)], 0
    records = np.concatenate(held)
    held.clear()
    yield _repeats(records)[1]


def _repeats(records: Array) -> tuple[Array, Array]:
    """The positions of the records whose key came before, and an edge from each to the first with that key."""
    # Put each position in the low bits of its hash, since a plain sort is three times as quick as an argsort.
    mask = np.uint64(2 ** len(records).bit_length() - 1)
    packed = records[:, 0] & ~mask
    packed |= np.arange(len(records), dtype=np.uint64)
    packed.sort()
    repeats, edges = [np.empty(0, np.int64)], [np.empty((0, 2), np.uint64)]
    # Each round settles the first key among those that share their high bits. A second round is rare.
    while len(later := np.flatnonzero((packed[1:] ^ packed[:-1]) <= mask) + 1):
        follows_leader = np.diff(later, prepend=-1) != 1
        leaders = np.maximum.accumulate((later - 1) * follows_leader)
        positions = (packed.take(np.stack([later, leaders])) & mask).view(np.int64)
        followers, firsts = records.take(positions, axis=0, mode="clip")  # twice as quick as "raise"
        gaps = followers ^ firsts
        is_equal = (gaps[:, 0] | (gaps[:, 1] >> NUMBER_BITS)) == 0  # the same hash and the same check
        repeats.append(positions[0].compress(is_equal))
        edges.append(np.stack([followers[:, 1], firsts[:, 1]], axis=1).compress(is_equal, axis=0))
        packed = packed[later[~is_equal]]
    return np.concatenate(repeats), np.concatenate(edges) & NUMBER_MASK
