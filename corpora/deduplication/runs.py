"""Band keys on disk. A run holds some documents' records, band by band, each band in the order of its slots.

Word 0 of a record is the band's hash. Word 1 holds 24 check bits (high) and a 40-bit document number (low). A
record's slot is the top bits of its hash, so equal bands share a slot in every run, and any range of slots can be
joined without the others.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from corpora.core.ragged import Array
from corpora.deduplication import spill
from corpora.deduplication.keys import CHECK_BITS

SLOT_BITS = 10
NUM_SLOTS = 1 << SLOT_BITS
NUMBER_BITS = np.uint64(64 - CHECK_BITS)
NUMBER_MASK = np.uint64(2 ** (64 - CHECK_BITS) - 1)
RECORD = np.dtype((np.uint64, 2))
_POSITION_BITS = 32 - SLOT_BITS
_SORTING_BYTES = 48
_TRANSPOSED_DOCUMENTS = 1 << 11  # so that the keys stay in the processor's cache while each band is copied out
_INDEX_BYTES = 8 * (NUM_SLOTS + 1)


class SortedRun(NamedTuple):
    start: int
    num_documents: int

    def band_start(self, band: int) -> int:
        """Each band is an index of where its slots start, and then its records."""
        return self.start + band * (_INDEX_BYTES + self.num_documents * RECORD.itemsize)


class RunWriter:
    """Numbers the documents that it is given, from 0, and writes a run at `run_documents`, or when `memory` is full."""

    def __init__(self, file: BinaryIO, num_bands: int, run_documents: int, memory: int) -> None:
        fitting = memory // (num_bands * RECORD.itemsize + _SORTING_BYTES)
        capacity = max(min(run_documents, fitting, 1 << _POSITION_BITS), 1)
        self._file = file
        self._records = np.empty((num_bands, capacity), RECORD)
        self._held = 0
        self.num_documents = 0
        self.runs: list[SortedRun] = []

    def add(self, hashes: Array, checks: Array) -> None:
        while len(hashes):
            room = self._records[:, self._held : self._held + min(len(hashes), _TRANSPOSED_DOCUMENTS)]
            size = room.shape[1]
            numbers = np.arange(self.num_documents, self.num_documents + size, dtype=np.uint64)
            room[:, :, 0] = hashes[:size].T
            room[:, :, 1] = checks[:size].T.astype(np.uint64, order="C") << NUMBER_BITS | numbers
            hashes, checks = hashes[size:], checks[size:]
            self.num_documents += size
            self._held += size
            if self._held == self._records.shape[1]:
                self.flush()

    def flush(self) -> None:
        if not self._held:
            return
        self.runs.append(SortedRun(self._file.tell(), self._held))
        for records in self._records[:, : self._held]:
            # Sorting slot and position as one integer is several times quicker than an argsort.
            slots = (records[:, 0] >> np.uint64(64 - SLOT_BITS)).astype(np.uint32)
            packed = slots << np.uint32(_POSITION_BITS) | np.arange(self._held, dtype=np.uint32)
            packed.sort()
            starts = np.searchsorted(packed, np.arange(NUM_SLOTS, dtype=np.uint32) << np.uint32(_POSITION_BITS))
            spill.append(self._file, np.append(starts, self._held).astype(np.int64))
            positions = packed & np.uint32(2**_POSITION_BITS - 1)
            spill.append(self._file, records.take(positions, axis=0, mode="clip"))  # twice as quick as "raise"
        self._held = 0


def read_slots(path: Path, runs: list[SortedRun], band: int, slots: range, most: int) -> Iterator[Array]:
    """The records of one band in some slots, in pieces of at most `most`."""
    with open(path, "rb") as file:
        for run in runs:
            index = spill.read(file, run.band_start(band) + 8 * slots.start, np.int64, len(slots) + 1)
            for first in range(index[0], index[-1], most):
                start = run.band_start(band) + _INDEX_BYTES + first * RECORD.itemsize
                yield spill.read(file, start, RECORD, min(most, index[-1] - first))
