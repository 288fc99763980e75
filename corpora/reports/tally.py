"""All that is known of one language so far. Its size does not follow the number of shards that were added."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from corpora.core.ragged import Array
from corpora.reports.choosing import Picks, Sample, choose
from corpora.reports.distribution import Distribution
from corpora.reports.measuring import Measured
from corpora.reports.subject import Subject


class Counts(NamedTuple):
    """Each but the last three is a pair: documents, and their words."""

    read: Array
    kept: Array
    removed: Array
    """By each reason, whatever the others say."""
    removed_alone: Array
    overlap: Array
    duplicates: Array
    unmarked: Array


@dataclass
class Tally:
    counts: Counts
    distributions: list[Distribution]
    sample: Sample
    picks: Picks

    @classmethod
    def of(cls, subject: Subject, measured: Measured) -> "Tally":
        is_duplicate = measured.mark("is_duplicate")
        sizes = np.column_stack([np.ones_like(measured.words), measured.words])
        fails = measured.fails.T.astype(np.int64)
        counts = Counts(
            read=sizes.sum(axis=0),
            kept=sizes[measured.kept].sum(axis=0),
            removed=fails @ sizes,
            removed_alone=(fails * (fails.sum(axis=0) == 1)) @ sizes,
            overlap=fails @ fails.T,
            duplicates=np.sum(is_duplicate == 1),
            unmarked=np.sum(np.isnan(is_duplicate)),
        )
        return cls(counts, list(map(Distribution.of, measured.term_columns)), *choose(subject, measured))

    def add(self, other: "Tally") -> None:
        self.counts = Counts(*(mine + theirs for mine, theirs in zip(self.counts, other.counts, strict=True)))
        for index, theirs in enumerate(other.distributions):  # one at a time, so that they are never all held twice
            self.distributions[index] = self.distributions[index].plus(theirs)
        self.sample = self.sample.plus(other.sample)
        self.picks = self.picks.plus(other.picks)
