"""Computes each split's shards, shares and ledger from the records of the parts, one record at a time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import msgspec
import numpy as np

from corpora.builds.parts import Chunk, PartRecord
from corpora.builds.planning import BuildPlan
from corpora.core.accounting import Ledger, count, total
from corpora.core.ragged import Array, offsets_of
from corpora.token_files.manifest import Cut, Share


@dataclass(frozen=True)
class SplitLayout:
    """All that is known of one split before it is sealed."""

    cuts: list[Cut]
    shares: list[Share]
    ledger: Ledger
    source_ledgers: dict[str, Ledger]
    """The parts of `ledger`, by source. They are not right in version 1, whose tasks did not record them."""


def lay_out(plan: BuildPlan, records: Iterable[tuple[int, PartRecord, int | None]]) -> list[SplitLayout]:
    """From each task's number, record and stop (see `Tasks.stops`), a layout for each of the plan's splits."""
    cutters = [_Cutter(plan.settings.shard_size) for _ in plan.splits]
    ledgers = {source.name: Ledger() for source in plan.sources}
    for task, record, stop in records:
        for name, counts in (record.source_ledgers or {plan.sources[0].name: record.ledger}).items():
            ledgers[name] = total([ledgers[name], Ledger(**counts)])
        fits = np.zeros(len(record.splits), bool)
        fits[:stop] = True
        for chunk, number, length in _by_chunk(record, ~fits):
            _drop(ledgers[chunk.source], "over max_tokens", number, length)
        for split, cutter in enumerate(cutters):
            cutter.add(task, record, fits & (record.splits == split))

    # Record the Hub's present commit, which `reader` notes in the ledger's facts. Tasks of an earlier run may name an
    # older commit, but their files are the same in the present one.
    for each in plan.inputs:
        for source in each.origins.values():
            each.source.reader(ledgers[source.name])

    layouts = []
    for cutter in cutters:
        own = {name: total([ledger]) for name, ledger in ledgers.items()}
        for name, other in zip(plan.splits, cutters, strict=True):
            for (source_name, _), (number, length) in other.shares.items() if other is not cutter else ():
                _drop(own[source_name], f"in the {name} split", number, length if plan.tokenizer else 0)
        shares = [
            Share(source=source, stratum=group, num_documents=number, num_tokens=length if plan.tokenizer else 0)
            for (source, group), (number, length) in sorted(cutter.shares.items())
        ]
        layouts.append(SplitLayout(cutter.finish(), shares, total(own.values()), own))
    return layouts


def _by_chunk(record: PartRecord, chosen: Array) -> Iterator[tuple[Chunk, int, int]]:
    """Each chunk that has some of the chosen documents, with their number and their length."""
    rows = np.flatnonzero(chosen)
    bounds = np.searchsorted(rows, offsets_of([chunk.num_documents for chunk in record.chunks]))
    numbers, lengths = np.diff(bounds).tolist(), np.diff(offsets_of(record.lengths[rows])[bounds]).tolist()
    return (each for each in zip(record.chunks, numbers, lengths, strict=True) if each[1])


def _drop(ledger: Ledger, reason: str, num_documents: int, num_tokens: int) -> None:
    """Count as dropped what the tasks had counted as written."""
    ledger.documents_written -= num_documents
    ledger.tokens_written -= num_tokens
    count(ledger.documents_dropped, reason, num_documents)
    count(ledger.tokens_dropped, reason, num_tokens)


@dataclass
class _Cutter:
    """Divides one split's documents into shards. A shard ends with the document that brings it to `shard_size`."""

    shard_size: int
    shares: dict[tuple[str, str], tuple[int, int]] = field(default_factory=dict)
    _cuts: list[Cut] = field(default_factory=list)
    _filled: int | None = None
    """The length of the last cut, or None if that is full."""

    def add(self, task: int, record: PartRecord, chosen: Array) -> None:
        rows = np.flatnonzero(chosen)
        ends = offsets_of(record.lengths[rows])
        start = 0
        while start < len(rows):
            if self._filled is None:
                self._cuts.append(Cut(task, int(rows[start]), task, 0))
                self._filled = 0
            stop = min(int(np.searchsorted(ends, ends[start] + self.shard_size - self._filled)), len(rows))
            self._extend_last(task, int(rows[stop - 1]) + 1)
            filled = self._filled + int(ends[stop] - ends[start])
            self._filled, start = (filled if filled < self.shard_size else None), stop

        for chunk, more, longer in _by_chunk(record, chosen):
            number, length = self.shares.get((chunk.source, chunk.group), (0, 0))
            self.shares[chunk.source, chunk.group] = (number + more, length + longer)

    def finish(self) -> list[Cut]:
        """Return the cuts, after merging a last shard of under half the size into the one before."""
        if self._filled is not None and 2 * self._filled < self.shard_size and len(self._cuts) > 1:
            last = self._cuts.pop()
            self._extend_last(last.last_task, last.stop_document)
        return self._cuts

    def _extend_last(self, task: int, stop: int) -> None:
        self._cuts[-1] = msgspec.structs.replace(self._cuts[-1], last_task=task, stop_document=stop)
