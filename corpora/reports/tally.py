"""All that is known of one group of documents so far. Its size does not follow the number of documents."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from corpora.core.ragged import Array
from corpora.reports.choosing import Picks, Sample, choose
from corpora.reports.distribution import Distribution
from corpora.reports.measuring import WORD_COUNT, Layout, Measured
from corpora.reports.survey import IS_DUPLICATE
from corpora.signals.catalog import SIGNAL_TYPES


@dataclass
class Tally:
    totals: Counter[str]
    """Under the names of `saved.ReportedGroup`'s fields."""
    removals: dict[str, Array]
    """For each rule or other reason: the documents that it removes, their words, and the same that it alone removes."""
    overlap: Counter[tuple[str, str]]
    distributions: list[Distribution]
    sample: Sample
    picks: Picks

    @classmethod
    def of(cls, layout: Layout, measured: Measured, unit: int, rank: tuple[Any, ...]) -> "Tally":
        columns, size = dict(zip(layout.names, measured.values.T, strict=True)), len(measured.ids)
        words = np.nan_to_num(columns[WORD_COUNT]).astype(np.int64)
        is_duplicate = columns[IS_DUPLICATE] if IS_DUPLICATE in layout.marks else np.full(size, np.nan)
        totals = Counter(
            documents_read=size,
            documents_kept=int(measured.kept.sum()),
            words_read=int(words.sum()),
            words_kept=int(words[measured.kept].sum()),
            duplicates=int(np.sum(is_duplicate == 1)),
            documents_without_duplicate_marks=int(np.isnan(is_duplicate).sum()),
        )
        names, sizes = list(measured.removals), np.column_stack([np.ones_like(words), words])
        removes = np.array(list(measured.removals.values()), np.int64).reshape(len(names), size)
        alone = removes * (removes.sum(axis=0) == 1)
        removals = dict(zip(names, np.hstack([removes @ sizes, alone @ sizes]), strict=True))
        overlap = Counter({(names[i], names[j]): int(both) for (i, j), both in np.ndenumerate(removes @ removes.T)})
        distributions = [
            Distribution.of(columns[str(term)], splits_buckets=any(name not in SIGNAL_TYPES for name in term.columns))
            for term in layout.terms
        ]
        return cls(totals, removals, overlap, distributions, *choose(layout, measured, unit, rank))

    def add(self, other: "Tally") -> None:
        self.totals.update(other.totals)
        self.overlap.update(other.overlap)
        for name, counts in other.removals.items():
            self.removals[name] = self.removals.get(name, 0) + counts
        for index, theirs in enumerate(other.distributions):  # one at a time, so that they are never all held twice
            self.distributions[index] = self.distributions[index].plus(theirs)
        self.sample = self.sample.plus(other.sample)
        self.picks = self.picks.plus(other.picks)
