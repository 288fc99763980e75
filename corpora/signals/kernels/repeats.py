"""Kernels that find equal keys, and with that the repeated words, lines and n-grams of a document."""

from typing import NamedTuple

import numpy as np

from corpora.core.ragged import Array
from corpora.signals.kernels.compiling import inlined, kernel
from corpora.signals.kernels.text import Hash, scramble

_EMPTY_SLOT = 2**31 - 1
_SLOTS_PER_KEY = 4


class Groups(NamedTuple):
    """Work arrays for grouping equal keys. Entry `j` of the first four describes the same key."""

    keys: Array
    """Well-mixed hashes, since their low bits choose a slot."""
    positions: Array
    """For the key of an n-gram, the number of its first word. These increase."""
    firsts: Array
    """The first entry with the same key."""
    counts: Array
    """At a group's first entry, the size of the group. At the others, 0."""
    slots: Array
    """A hash table of first entries, with linear probing."""


def allocate_groups(num_keys: int) -> Groups:
    positions, firsts, counts = (np.empty(num_keys + 1, np.int32) for _ in range(3))
    slots = np.empty(table_size(num_keys), np.int32)
    return Groups(np.empty(num_keys + 1, np.uint64), positions, firsts, counts, slots)


@inlined
def table_size(num_keys: int) -> int:
    size = 1
    while size < _SLOTS_PER_KEY * num_keys:
        size *= 2
    return size


@kernel
def clear_table(slots: Array, num_keys: int) -> Hash:
    """Empty as much of the table as `num_keys` need, and return the mask that takes a key to its slot."""
    size = table_size(num_keys)
    for slot in range(size):
        slots[slot] = _EMPTY_SLOT
    return Hash(size - 1)


@inlined
def first_equal(keys: Array, entry: int, slots: Array, mask: Hash) -> int:
    """The first entry with the key of `entry`, which is added to the table if it is new. Entries must increase."""
    key = keys[np.uint64(entry)]
    slot = key & mask
    # An empty slot is larger than every entry, so `min` finds `entry` itself there. New and known keys then take the
    # same path, and only a slot that another key holds makes the loop run.
    first = min(slots[slot], entry)
    while keys[np.uint64(first)] != key:
        slot = (slot + Hash(1)) & mask
        first = min(slots[slot], entry)
    slots[slot] = first
    return first


@kernel
def group_keys(groups: Groups, size: int) -> None:
    """Fill `firsts` and `counts` for the first `size` keys."""
    mask = clear_table(groups.slots, size)
    for entry in range(size):
        first = first_equal(groups.keys, entry, groups.slots, mask)
        groups.firsts[entry] = first
        groups.counts[entry] = 0
        groups.counts[np.uint64(first)] += 1


@kernel
def group_words(groups: Groups, hashes: Array) -> int:
    """Group a document's words, which are its 1-grams, and return how many entries that makes."""
    for i in range(len(hashes)):
        groups.keys[i], groups.positions[i] = hashes[i], i
    group_keys(groups, len(hashes))
    return len(hashes)


@inlined
def is_repeated(groups: Groups, entry: int) -> bool:
    return groups.counts[np.uint64(groups.firsts[entry])] > 1


@kernel
def group_longer_ngrams(groups: Groups, size: int) -> int:
    """Replace `size` grouped n-grams by grouped (n + 1)-grams, and return how many there are.

    An (n + 1)-gram can repeat only if both of its n-grams do, so the others are left out, and each size has fewer
    entries than the last. The groups of its two n-grams identify it exactly.
    """
    keys, positions, firsts = groups.keys, groups.positions, groups.firsts
    kept = 0
    for entry in range(size - 1):
        position = positions[entry]
        are_neighbours = positions[entry + 1] == position + 1
        keys[np.uint64(kept)] = scramble(Hash(firsts[entry]) << Hash(32) | Hash(firsts[entry + 1]))
        positions[np.uint64(kept)] = position
        kept += are_neighbours & is_repeated(groups, entry) & is_repeated(groups, entry + 1)
    group_keys(groups, kept)
    return kept


@kernel
def commonest_ngram(groups: Groups, size: int) -> tuple[int, int]:
    """The position and count of the commonest n-gram. The first to appear wins a tie, also if none repeats."""
    position, count = 0, 1
    for entry in range(size):
        if groups.counts[entry] > count:
            position, count = groups.positions[entry], groups.counts[entry]
    return position, count
