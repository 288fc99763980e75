"""From the records of the parts to each split's shards, shares and ledger. It holds one record at a time."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import msgspec
import numpy as np

from corpora.builds.parts import PartRecord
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


def lay_out(plan: BuildPlan, records: Iterable[tuple[int, PartRecord, int | None]]) -> list[SplitLayout]:
    """From each task's number, record and stop (see `Tasks.stops`), a layout for each of the plan's splits."""
    cutters = [_Cutter(plan.settings.shard_size) for _ in plan.splits]
    ledgers = []
    for task, record, stop in records:
        fits = np.zeros(len(record.splits), bool)
        fits[:stop] = True
        ledgers.append(Ledger(**record.ledger))
        _drop(ledgers[-1], "over max_tokens", int((~fits).sum()), int(record.lengths[~fits].sum()))
        for split, cutter in enumerate(cutters):
            cutter.add(task, record, fits & (record.splits == split))

    # Tasks of an earlier run may name an older commit of the Hub. Their files are the same in the present one.
    ledgers.append(Ledger())
    for each in plan.inputs:
        each.source.reader(ledgers[-1])  # which notes the commit among the ledger's facts

    layouts = []
    for cutter in cutters:
        own = total(ledgers)
        for name, other in zip(plan.splits, cutters, strict=True):
            if other is not cutter:
                _drop(own, f"in the {name} split", other.num_documents, other.length if plan.tokenizer else 0)
        shares = [
            Share(source=source, stratum=stratum, num_documents=number, num_tokens=length if plan.tokenizer else 0)
            for (source, stratum), (number, length) in sorted(cutter.shares.items())
        ]
        layouts.append(SplitLayout(cutter.finish(), shares, own))
    return layouts


def _drop(ledger: Ledger, reason: str, num_documents: int, num_tokens: int) -> None:
    """Count as dropped what the tasks had counted as written."""
    ledger.documents_written -= num_documents
    ledger.tokens_written -= num_tokens
    count(ledger.documents_dropped, reason, num_documents)
    count(ledger.tokens_dropped, reason, num_tokens)


@dataclass
class _Cutter:
    """A shard ends with the document that brings it to `shard_size`."""

    shard_size: int
    shares: dict[tuple[str, str], tuple[int, int]] = field(default_factory=dict)
    num_documents: int = 0
    length: int = 0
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

        bounds = np.searchsorted(rows, offsets_of([chunk.num_documents for chunk in record.chunks]))
        for chunk, more, longer in zip(record.chunks, np.diff(bounds), np.diff(ends[bounds]), strict=True):
            if more:
                number, length = self.shares.get((chunk.source, chunk.stratum), (0, 0))
                self.shares[chunk.source, chunk.stratum] = (number + int(more), length + int(longer))
        self.num_documents += len(rows)
        self.length += int(ends[-1])

    def finish(self) -> list[Cut]:
        """A last shard of under half the size joins the one before."""
        if self._filled is not None and 2 * self._filled < self.shard_size and len(self._cuts) > 1:
            last = self._cuts.pop()
            self._extend_last(last.last_task, last.stop_document)
        return self._cuts

    def _extend_last(self, task: int, stop: int) -> None:
        self._cuts[-1] = msgspec.structs.replace(self._cuts[-1], last_task=task, stop_document=stop)
