"""The third stage: connected components over the edges, and the smallest `id_int` of each.

It is one task, and the only one whose memory grows with the selection. The edges stay on disk.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import msgspec
import numpy as np

from corpora.core.ragged import Array
from corpora.deduplication import spill
from corpora.deduplication.join import Join, number_type
from corpora.deduplication.scan import DOCUMENT, Scanned, count_numbers

VERDICT = np.dtype([("is_member", bool), ("cluster_id", np.uint64)])
NUM_LARGEST = 10
_CHUNK = 1 << 16


def bytes_needed(num_numbers: int, num_sources: int = 1) -> int:
    """A label for each document, and 8 bytes for each cluster of two or more; 9 if there are several sources."""
    for_clusters = num_numbers // 2 * (8 if num_sources == 1 else 9)
    return num_numbers * np.dtype(number_type(num_numbers)).itemsize + for_clusters


class ComponentsFooter(msgspec.Struct):
    largest: list[tuple[int, int]]
    """The size and the id of the largest clusters, in order."""
    losses: list[tuple[int, int, int]]
    """The number of a source, that of the survivors' source, and how many documents the first lost to the second."""


@dataclass(frozen=True)
class Components:
    """Its file holds a `VERDICT` for each document number, and a `ComponentsFooter`."""

    name: ClassVar[str] = "components"
    tasks: ClassVar[range] = range(1)

    folder: Path
    join: Join

    def path(self, task: int) -> Path:
        return self.folder / f"components-{self.join.key}{spill.SUFFIX}"

    def is_done(self, task: int) -> bool:
        return self.path(task).exists()

    def run(self, task: int) -> None:
        labels, num_clusters = label_components(count_numbers(self.join.results), self._edges())
        sizes = _largest(labels, num_clusters)
        smallest = np.full(num_clusters + 1, 2**64 - 1, np.uint64)
        for _, first, id_ints in self._id_ints():
            np.minimum.at(smallest, labels[first : first + len(id_ints)], id_ints)
        largest = [(size, int(smallest[label])) for size, label in sizes]
        with spill.writing(self.path(task)) as file:
            for chunk in _chunks(labels):
                verdicts = np.empty(len(chunk), VERDICT)
                verdicts["is_member"], verdicts["cluster_id"] = chunk != 0, smallest[chunk]
                spill.append(file, verdicts)
            spill.append_footer(file, ComponentsFooter(largest, self._losses(labels, smallest)))

    def _losses(self, labels: Array, smallest: Array) -> list[tuple[int, int, int]]:
        """Overwrites `smallest`, each cluster's id, with the source of its survivor."""
        results = self.join.results
        if results[0].source == results[-1].source:
            return [(results[0].source, results[0].source, int(np.count_nonzero(labels)) - (len(smallest) - 1))]
        is_found, num_survivors = np.zeros(len(smallest), bool), Counter[int]()
        is_found[0] = True  # the label of documents that are in no cluster
        for source, first, id_ints in self._id_ints():
            chunk = labels[first : first + len(id_ints)]
            survivors = chunk[(smallest[chunk] == id_ints) & ~is_found[chunk]]
            smallest[survivors], is_found[survivors] = source, True
            num_survivors[source] += len(survivors)
        members = Counter[tuple[int, int]]()
        for each in results:
            for chunk in _chunks(labels[each.first_number : each.first_number + each.num_numbers]):
                for winner, number in enumerate(np.bincount(smallest[chunk[chunk != 0]].astype(np.int64)).tolist()):
                    members[each.source, winner] += number
        members.subtract({(source, source): number for source, number in num_survivors.items()})
        return [(source, winner, number) for (source, winner), number in sorted(members.items())]

    def _edges(self) -> Iterator[Array]:
        edge = np.dtype((number_type(count_numbers(self.join.results)), 2))
        for path in map(self.join.path, self.join.tasks):
            num_edges = path.stat().st_size // edge.itemsize
            with open(path, "rb") as file:
                for first in range(0, num_edges, _CHUNK):
                    yield spill.read(file, first * edge.itemsize, edge, min(_CHUNK, num_edges - first))

    def _id_ints(self) -> Iterator[tuple[int, int, Array]]:
        """For each block of documents: its source, the number of its first document, and their `id_int`s."""
        for result in self.join.results:
            with open(result.path, "rb") as file:
                for block in spill.read_footer(result.path, Scanned).blocks:
                    documents = spill.read(file, block.start, DOCUMENT, block.num_documents)
                    yield result.source, result.first_number + block.first_number, documents["id_int"].copy()


def _largest(labels: Array, num_clusters: int) -> list[tuple[int, int]]:
    """The size and the label of the largest clusters. Among equals, the one that appears first comes first."""
    sizes = np.zeros(num_clusters + 1, np.int64)
    for chunk in _chunks(labels):
        np.add.at(sizes, chunk[chunk != 0], 1)
    found = []
    for _ in range(min(NUM_LARGEST, num_clusters)):
        label = int(sizes.argmax())
        found.append((int(sizes[label]), label))
        sizes[label] = 0
    return found


def label_components(num_nodes: int, edges: Iterable[Array]) -> tuple[Array, int]:
    """Each node's component, numbered from 1 in order of appearance, or 0 where it is alone; and how many there are."""
    parents = np.arange(num_nodes, dtype=number_type(num_nodes))
    has_children = np.zeros(num_nodes, bool)
    for pairs in edges:
        low, high = pairs.T
        while len(low):
            first, second = _roots(parents, low), _roots(parents, high)
            apart = np.flatnonzero(first != second)
            low, high = np.minimum(first, second)[apart], np.maximum(first, second)[apart]
            # A root that several edges claim takes the least, and the other edges are tried again.
            np.minimum.at(parents, high, low)
            has_children[low] = True

    # Labels replace parents in place. That works in order, because no parent is greater than its child.
    for chunk in _chunks(parents):
        chunk[:] = _roots(parents, chunk)
    num_components = 0
    for start in range(0, num_nodes, _CHUNK):
        chunk = parents[start : start + _CHUNK]
        is_root = chunk == np.arange(start, start + len(chunk))
        heads_component, roots = is_root & has_children[start : start + _CHUNK], chunk[~is_root]
        chunk[:] = (num_components + np.cumsum(heads_component)) * heads_component
        chunk[~is_root] = parents[roots]
        num_components += int(heads_component.sum())
    return parents, num_components


def _roots(parents: Array, nodes: Array) -> Array:
    """Every step points a node at its grandparent, so a chain among `nodes` is climbed in logarithmic time."""
    climbing = nodes
    while len(climbing):
        above = parents.take(climbing)
        two_above = parents.take(above)
        moved = np.flatnonzero(above != two_above)
        climbing = climbing[moved]
        parents[climbing] = two_above[moved]
    return parents.take(nodes)


def _chunks(array: Array) -> Iterator[Array]:
    return (array[start : start + _CHUNK] for start in range(0, len(array), _CHUNK))
