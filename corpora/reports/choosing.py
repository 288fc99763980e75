"""Which documents a report keeps: a uniform sample of scores, and the few whose text it shows.

Each choice is "the first n by some key", so the choices from two units merge into one that is no larger.
"""

from typing import Any, NamedTuple

import numpy as np
import xxhash

from corpora.core.ragged import Array
from corpora.reports.measuring import Layout, Measured, stacked
from corpora.steps.rules import Rule

SAMPLE_SIZE = 4000
NUM_EXAMPLES = 3
NUM_BROWSED = 100
_RANDOM = "random"


class Sample(NamedTuple):
    """The values and the removals of the documents whose ids hash lowest."""

    hashes: Array
    values: Array
    removals: dict[str, Array]

    @classmethod
    def of(cls, hashes: Array, values: Array, removals: dict[str, Array]) -> "Sample":
        first = np.argsort(hashes)[:SAMPLE_SIZE]
        return cls(hashes[first], values[first], {name: removes[first] for name, removes in removals.items()})

    def plus(self, other: "Sample") -> "Sample":
        hashes, values = np.concatenate([self.hashes, other.hashes]), np.concatenate([self.values, other.values])
        return Sample.of(hashes, values, stacked([(len(each.hashes), each.removals) for each in (self, other)]))


class Pick(NamedTuple):
    """A document to show. Picks sort by `rank` first, because each file that must be opened again costs a download."""

    rank: tuple[Any, ...]
    distance: float
    unit: int
    doc_id: str
    values: Array
    match: str | None


class Side(NamedTuple):
    """The documents that one rule or step keeps or removes. With a `limit`, those on one side of that number."""

    name: str
    limit: float | None
    is_kept: bool


class Picks(NamedTuple):
    examples: dict[Side, list[Pick]]
    browsed: dict[str, list[Pick]]
    """For thresholds that are dragged on the page: some at random, and each term's extremes. All have one rank."""

    def plus(self, other: "Picks") -> "Picks":
        examples = {
            side: _in_order(self.examples.get(side, []) + other.examples.get(side, []))[:NUM_EXAMPLES]
            for side in self.examples | other.examples
        }
        merged = {name: _in_order(picks + other.browsed[name]) for name, picks in self.browsed.items()}
        first_rank = merged[_RANDOM][0].rank
        browsed = {}
        for name, picks in merged.items():
            most = NUM_BROWSED if name == _RANDOM else 1
            browsed[name] = [pick for pick in picks[:most] if pick.rank == first_rank]
        return Picks(examples, browsed)

    def documents(self) -> list[Pick]:
        """Each once."""
        lists = (*self.examples.values(), *self.browsed.values())
        return list({(pick.unit, pick.doc_id): pick for picks in lists for pick in picks}.values())


def choose(layout: Layout, measured: Measured, unit: int, rank: tuple[Any, ...]) -> tuple[Sample, Picks]:
    """One chunk's candidates."""
    hashes = np.fromiter(map(xxhash.xxh3_64_intdigest, map(str.encode, measured.ids)), np.uint64)
    at_random = hashes.astype(float)
    columns = dict(zip(layout.terms, measured.values.T, strict=False))
    rules: dict[str, Rule] = {str(rule): rule for rule in layout.rules}

    def nearest(distances: Array, among: Array, number: int) -> list[Pick]:
        indices = np.flatnonzero(among)
        distances = np.nan_to_num(distances[indices], nan=np.inf)
        if len(indices) > number:  # sort only those that can be among the first
            is_near = distances <= np.partition(distances, number)[number]
            indices, distances = indices[is_near], distances[is_near]
        first = np.argsort(distances, kind="stable")[:number]
        return [
            Pick(rank, distance, unit, measured.ids[index], measured.values[index].copy(), measured.matches[index])
            for distance, index in zip(distances[first].tolist(), indices[first].tolist(), strict=True)
        ]

    examples = {}
    for name, removes in measured.removals.items():
        examples[Side(name, None, False)] = nearest(at_random, removes, NUM_EXAMPLES)
        if name in rules and (term := layout.term_of(rules[name])):
            limits, values = layout.limits(rules[name]), columns[term]
            distances = np.abs(values - np.array(limits, float)[:, None])
            for limit, distance in zip(limits, distances, strict=True):
                is_nearest = distance == distances.min(axis=0)  # which is false for a null
                examples[Side(name, limit, True)] = nearest(distance, ~removes & ~np.isnan(values), NUM_EXAMPLES)
                examples[Side(name, limit, False)] = nearest(distance, removes & is_nearest, NUM_EXAMPLES)
    browsed = {_RANDOM: nearest(at_random, np.ones(len(hashes), bool), NUM_BROWSED)}
    for term, values in columns.items():
        browsed[f"least {term}"] = nearest(values, ~np.isnan(values), 1)
        browsed[f"greatest {term}"] = nearest(-values, ~np.isnan(values), 1)
    return Sample.of(hashes, measured.values, measured.removals), Picks(examples, browsed)


def _in_order(picks: list[Pick]) -> list[Pick]:
    return sorted(picks, key=lambda pick: (pick.rank, pick.distance))
