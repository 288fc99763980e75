"""Computes which source each row of a run comes from, by arithmetic alone: without an index or random numbers.

The sources are the leaves of a Huffman tree of their weights. Each node divides its first n rows between its children:
the lighter child gets its share of n, rounded, and the heavier child gets the rest.

Each node above a source puts the source's count off by at most half a row, scaled by the source's part of that node's
weight. In a Huffman tree those parts shrink as the Fibonacci numbers grow, so the total error is under 1.7 rows.
"""

import bisect
import heapq
import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple


class Node(NamedTuple):
    weight: int
    source: int
    """A leaf's source. An inner node has the lowest source below it, which breaks ties between equal weights."""
    children: "tuple[Node, Node] | None" = None

    def split(self, num_rows: int, lighter: "Node") -> int:
        """How many of this node's first `num_rows` rows go to its lighter child."""
        return (2 * num_rows * lighter.weight + self.weight) // (2 * self.weight)

    def locate(self, row: int) -> tuple[int, int]:
        """The source of a row, and how many rows that source gave before it."""
        node = self
        while node.children:
            lighter, heavier = node.children
            before = node.split(row, lighter)
            node, row = (lighter, before) if node.split(row + 1, lighter) > before else (heavier, row - before)
        return node.source, row

    def counts(self, num_rows: int) -> dict[int, int]:
        if not self.children:
            return {self.source: num_rows}
        lighter, heavier = self.children
        share = self.split(num_rows, lighter)
        return lighter.counts(share) | heavier.counts(num_rows - share)

    def capacity(self, limits: Mapping[int, int]) -> int | None:
        """The most rows that this node can give before a source passes its limit. None if no source has one."""
        if not self.children:
            return limits.get(self.source)
        ends = [
            # The inverse of `split`, which rounds a half towards the lighter child.
            ((2 * limit + 1) * self.weight - rounds_up) // (2 * child.weight)
            for child, rounds_up in zip(self.children, (1, 0), strict=True)
            if (limit := child.capacity(limits)) is not None
        ]
        return min(ends, default=None)


class Period(NamedTuple):
    """A stretch of rows with the same weights. It lasts until the next one begins."""

    first_row: int
    taken: list[int]
    """Each source's next row at the start of the period."""
    tree: Node | None
    """None once no source is left: the run has ended."""


class Mixture:
    """The order in which a run takes rows from its sources.

    `weights` gives each source's weight from a row on, and has an entry for row 0.

    Source `s` gives its rows in order, from `first[s]`. It leaves the mixture at `limits[s]`, if it has a limit, and
    the others share its weight.
    """

    def __init__(
        self, weights: Mapping[int, Sequence[Fraction]], first: Sequence[int], limits: Mapping[int, int]
    ) -> None:
        self.limits = limits
        self._periods: list[Period] = []
        self.num_rows: int | None = None
        changes, row, taken = sorted(weights), 0, list(first)
        while True:
            left = {source: limit - taken[source] for source, limit in limits.items()}
            change = bisect.bisect_right(changes, row)
            tree = _tree({s: w for s, w in enumerate(weights[changes[change - 1]]) if w and left.get(s, 1) > 0})
            self._periods.append(Period(row, taken, tree))
            if tree is None:
                self.num_rows = row
                return
            lengths = [changes[change] - row if change < len(changes) else None, tree.capacity(left)]
            if lengths == [None, None]:
                return
            row += min(length for length in lengths if length is not None)
            taken = self.taken(row)

    def taken(self, row: int) -> list[int]:
        """Each source's next row, once the run has reached `row`."""
        period = self._period(row)
        counts = period.tree.counts(row - period.first_row) if period.tree else {}
        return [before + counts.get(source, 0) for source, before in enumerate(period.taken)]

    def locate(self, rows: range) -> dict[int, tuple[int, list[int]]]:
        """For each source in `rows`: the first of the consecutive rows that it gives, and their places in `rows`."""
        found: dict[int, tuple[int, list[int]]] = {}
        first, last = self._period(rows.start), self._period(rows.stop - 1)
        for place, row in enumerate(rows):
            first_row, taken, tree = first if first is last else self._period(row)
            if tree is None:
                raise IndexError(row)
            source, before = tree.locate(row - first_row)
            if source not in found:
                found[source] = (taken[source] + before, [])
            found[source][1].append(place)
        return found

    def row_of(self, source: int, source_row: int) -> int | None:
        """The row of the run that is a given row of a source; None if the run leaves it out."""
        index = bisect.bisect_right(self._periods, source_row, key=lambda period: period.taken[source]) - 1
        first_row, taken, tree = self._periods[index]
        offset = tree.capacity({source: source_row - taken[source]}) if tree and index >= 0 else None
        return None if offset is None else first_row + offset

    def _period(self, row: int) -> Period:
        return self._periods[bisect.bisect_right(self._periods, row, key=lambda period: period.first_row) - 1]


def _tree(weights: Mapping[int, Fraction]) -> Node | None:
    scale = math.lcm(*(weight.denominator for weight in weights.values()))
    nodes = sorted(Node(int(weight * scale), source) for source, weight in weights.items())
    while len(nodes) > 1:
        lighter, heavier = heapq.heappop(nodes), heapq.heappop(nodes)
        source = min(lighter.source, heavier.source)
        heapq.heappush(nodes, Node(lighter.weight + heavier.weight, source, (lighter, heavier)))
    return nodes[0] if nodes else None
