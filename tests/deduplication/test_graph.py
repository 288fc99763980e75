"""The join and the components, on arrays."""

import tracemalloc

import numpy as np
import pytest

from corpora.deduplication import components
from corpora.deduplication.components import bytes_needed, label_components
from corpora.deduplication.join import link


def groups_of(labels):
    return {frozenset(np.flatnonzero(labels == label).tolist()) for label in set(labels.tolist()) - {0}}


@pytest.mark.parametrize("capacity", [1, 7, 1000])
def test_only_records_with_an_equal_hash_and_check_are_linked(capacity):
    rng = np.random.default_rng(capacity)
    # These hashes differ in their low bits alone, which the sort gives up to the positions.
    hashes, checks = rng.integers(40, size=300, dtype=np.uint64), rng.integers(3, size=300, dtype=np.uint64)
    records = np.stack([hashes, checks << np.uint64(40) | np.arange(300, dtype=np.uint64)], axis=1)
    labels, _ = label_components(300, (edges.astype(np.uint32) for edges in link(np.split(records, 60), capacity)))
    assert groups_of(labels) == {group for group in groups_of(1 + hashes * 3 + checks) if len(group) > 1}


def test_a_bucket_larger_than_memory_is_never_held_whole():
    pieces = (np.stack([np.full(1000, 7), np.arange(n, n + 1000)], 1).astype(np.uint64) for n in range(0, 10**6, 1000))
    tracemalloc.start()
    num_edges = sum(len(edges) for edges in link(pieces, 4000) if not edges[:, 1].any())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert num_edges == 10**6 - 1
    assert peak < 4000 * 256


@pytest.mark.parametrize("seed", range(20))
def test_components_of_random_graphs(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(components, "_CHUNK", int(rng.integers(1, 50)))
    edges = rng.integers(200, size=(rng.integers(250), 2), dtype=np.uint32)
    edges = edges[edges[:, 0] != edges[:, 1]]
    expected = np.arange(1, 201)
    for first, second in edges:
        expected[expected == expected[first]] = expected[second]
    labels, count = label_components(200, np.array_split(edges, rng.integers(1, 30)))
    assert groups_of(labels) == {group for group in groups_of(expected) if len(group) > 1}
    assert count == len(groups_of(labels)) == labels.max()


@pytest.mark.parametrize("order", ["rising", "falling", "shuffled"])
def test_a_very_long_chain_is_one_component(order):
    nodes = np.arange(300_000, dtype=np.uint32)
    nodes = {"rising": nodes, "falling": nodes[::-1], "shuffled": np.random.default_rng(0).permutation(nodes)}[order]
    labels, count = label_components(len(nodes), np.array_split(np.stack([nodes[:-1], nodes[1:]], axis=1), 5))
    assert count == 1
    assert (labels == 1).all()


def test_bytes_for_each_document():
    assert bytes_needed(10**9) == 8 * 10**9
    assert bytes_needed(10**10) == 12 * 10**10
