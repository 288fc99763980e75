"""Which documents a report keeps: a uniform sample of scores, and the few whose text it shows.

Each choice is "the first n by some key", so choices from different shards merge to the same in any order.
"""

from typing import NamedTuple

import numpy as np
import xxhash

from corpora.core.documents import doc_id
from corpora.core.ragged import Array
from corpora.steps.rules import Rule
from redpajama_v2.catalog import Tag
from corpora.reports.measuring import Measured
from corpora.reports.subject import Subject

SAMPLE_SIZE = 4000
NUM_EXAMPLES = 3
NUM_BROWSED = 100
_RANDOM = "random"


class Sample(NamedTuple):
    """The values of the documents whose ids hash lowest."""

    hashes: Array
    values: Array

    @classmethod
    def of(cls, hashes: Array, values: Array) -> "Sample":
        first = np.argsort(hashes)[:SAMPLE_SIZE]
        return cls(hashes[first], values[first])

    def plus(self, other: "Sample") -> "Sample":
        return Sample.of(np.concatenate([self.hashes, other.hashes]), np.concatenate([self.values, other.values]))


class Pick(NamedTuple):
    """A document to show. Earlier shards come first, because each file that must be opened costs a download."""

    shard: tuple[str, int]
    distance: float
    tag: Tag
    row: int
    values: Array

    @property
    def doc_id(self) -> str:
        return doc_id(self.tag.shard_id, self.row)


class Side(NamedTuple):
    """One side of one threshold. A rule without bounds has a single threshold."""

    rule: str
    threshold: int
    is_kept: bool


class Picks(NamedTuple):
    examples: dict[Side, list[Pick]]
    browsed: dict[str, list[Pick]]
    """For thresholds that are dragged on the page: some at random, and each term's extremes. All are of one shard."""

    def plus(self, other: "Picks") -> "Picks":
        examples = {side: sorted(picks + other.examples[side])[:NUM_EXAMPLES] for side, picks in self.examples.items()}
        merged = {name: sorted(picks + other.browsed[name]) for name, picks in self.browsed.items()}
        first_shard = min((picks[0].shard for picks in merged.values() if picks), default=None)
        browsed = {}
        for name, picks in merged.items():
            most = NUM_BROWSED if name == _RANDOM else 1
            browsed[name] = [pick for pick in picks[:most] if pick.shard == first_shard]
        return Picks(examples, browsed)

    def documents(self) -> list[Pick]:
        """Each once, in the order of the files."""
        unique = {(p.tag, p.row): p for picks in (*self.examples.values(), *self.browsed.values()) for p in picks}
        return [unique[key] for key in sorted(unique)]


def choose(subject: Subject, measured: Measured) -> tuple[Sample, Picks]:
    """One shard's candidates."""
    tag, shard_id = measured.tag, measured.tag.shard_id
    ids = (doc_id(shard_id, row).encode() for row in measured.rows.tolist())
    hashes = np.fromiter(map(xxhash.xxh3_64_intdigest, ids), np.uint64)
    has_signals = measured.mark("has_signals") == 1
    columns_by_term = dict(zip(subject.terms, measured.term_columns, strict=True))

    def nearest(distances: Array, among: Array, number: int) -> list[Pick]:
        indices = np.flatnonzero(among & has_signals)
        distances = np.nan_to_num(distances[indices], nan=np.inf)
        first = np.argsort(distances, kind="stable")[:number]
        return [
            Pick((tag.snapshot, tag.shard), distance, tag, int(measured.rows[index]), measured.values[index].copy())
            for distance, index in zip(distances[first].tolist(), indices[first].tolist(), strict=True)
        ]

    examples = {
        side: nearest(distances, among, NUM_EXAMPLES)
        for rule in subject.rules_of(tag.language)
        for side, distances, among in _sides(rule, columns_by_term[rule.term])
    }
    browsed = {_RANDOM: nearest(hashes.astype(float), has_signals, NUM_BROWSED)}
    for term, values in columns_by_term.items():
        browsed[f"least {term}"] = nearest(values, ~np.isnan(values), 1)
        browsed[f"greatest {term}"] = nearest(-values, ~np.isnan(values), 1)
    return Sample.of(hashes, measured.values), Picks(examples, browsed)


def _sides(rule: Rule, values: Array) -> list[tuple[Side, Array, Array]]:
    """For each side, how far each document is from the threshold, and which documents lie on that side."""
    holds = rule.holds_for(values)
    thresholds = [(abs(values - bound.number), ~holds & ~bound.holds(values)) for bound in rule.bounds]
    return [
        (Side(str(rule), index, is_kept), distances, holds if is_kept else fails)
        for index, (distances, fails) in enumerate(thresholds or [(np.zeros(len(values)), ~holds)])
        for is_kept in (True, False)
    ]
