import numpy as np

from corpora.core.shuffling import mix, permutation


def test_hashes_are_pinned():
    assert int(mix(0)) == 0xE220A8397B1DCDAF  # SplitMix64's first output for the seed 0.
    assert int(mix(1, 2, 3)) == 15020427595393229491
    assert mix(-1, np.arange(2)).tolist() == [6755974106381971767, 7521888212171461645]


def test_permutations_are_pinned():
    assert permutation(12, 0).tolist() == [1, 4, 5, 11, 7, 6, 9, 0, 10, 3, 2, 8]
    assert permutation(12, 7, 1).tolist() == [7, 2, 10, 6, 8, 0, 11, 4, 9, 1, 3, 5]
    assert permutation(0, 1).tolist() == []


def test_arrays_hash_as_their_items_do_and_are_left_alone():
    values = np.arange(-3, 3, dtype=np.int32)
    assert mix(values, 5).tolist() == [int(mix(value, 5)) for value in range(-3, 3)]
    assert values.tolist() == list(range(-3, 3))


def test_every_item_reaches_every_place_equally_often():
    counts = np.zeros((5, 5))
    for seed in range(2000):
        counts[np.arange(5), permutation(5, seed)] += 1
    assert np.abs(counts - 400).max() < 80
