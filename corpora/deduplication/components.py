"""The third stage: connected components over the edges, and the smallest `id_int` of each.

It is one task, and the only one whose memory grows with the selection. The edges stay on disk.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np

from corpora.core.ragged import Array
from corpora.deduplication import spill
from corpora.deduplication.join import Join, number_type
from corpora.deduplication.scan import Scanned, count_numbers
from redpajama_v2.minhash import DOCUMENT

VERDICT = np.dtype([("is_member", bool), ("cluster_id", np.uint64)])
_CHUNK = 1 << 16


def bytes_needed(num_numbers: int) -> int:
    """A label for each document, and 8 bytes for each cluster, which has at least two."""
    return num_numbers * (np.dtype(number_type(num_numbers)).itemsize + 4)


@dataclass(frozen=True)
class Components:
    """Its file holds a `VERDICT` for each document number."""

    name: ClassVar[str] = "components"
    tasks: ClassVar[range] = range(1)

    folder: Path
    join: Join

    def path(self, task: int) -> Path:
        return self.folder / f"components-{self.join.key}{spill.SUFFIX}"

    def is_done(self, task: int) -> bool:
        return self.path(task).exists()

    def run(self, task: int) -> None:
        labels, num_clusters = label_components(count_numbers(self.join.filed), self._edges())
        smallest = np.full(num_clusters + 1, 2**64 - 1, np.uint64)
        for first, id_ints in self._id_ints():
            np.minimum.at(smallest, labels[first : first + len(id_ints)], id_ints)
        with spill.writing(self.path(task)) as file:
            for chunk in _chunks(labels):
                verdicts = np.empty(len(chunk), VERDICT)
                verdicts["is_member"], verdicts["cluster_id"] = chunk != 0, smallest[chunk]
                spill.append(file, verdicts)

    def _edges(self) -> Iterator[Array]:
        edge = np.dtype((number_type(count_numbers(self.join.filed)), 2))
        for path in map(self.join.path, self.join.tasks):
            num_edges = path.stat().st_size // edge.itemsize
            with open(path, "rb") as file:
                for first in range(0, num_edges, _CHUNK):
                    yield spill.read(file, first * edge.itemsize, edge, min(_CHUNK, num_edges - first))

    def _id_ints(self) -> Iterator[tuple[int, Array]]:
        for filed in self.join.filed:
            with open(filed.path, "rb") as file:
                for shard in spill.read_footer(filed.path, Scanned).shards:
                    documents = spill.read(file, shard.start, DOCUMENT, shard.num_documents)
                    yield filed.first_number + shard.first_number, documents["id_int"].copy()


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
