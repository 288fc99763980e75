"""Seeded hashes and permutations of our own, so that no upgrade of numpy reorders anyone's data.

Stored states and builds depend on these values. They are pinned by tests and never change.
"""

import operator
from typing import Any

import numpy as np
from numpy.typing import NDArray

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)
_ROUNDS = [(np.uint64(30), np.uint64(0xBF58476D1CE4E5B9)), (np.uint64(27), np.uint64(0x94D049BB133111EB))]


def mix(*values: int | NDArray[Any]) -> NDArray[np.uint64]:
    """A 64-bit hash of integers and integer arrays, which broadcast; without arrays, the result has no dimensions.

    Each value, modulo 2**64, is xored into the hash so far and passed through one step of SplitMix64. That step is a
    bijection, so hashes that differ in one value only never collide. Pass arrays last, which is fastest.
    """
    state = np.zeros((), np.uint64)
    for value in values:
        bits = value.astype(np.uint64) if isinstance(value, np.ndarray) else np.uint64(operator.index(value) % 2**64)
        # Compute in place on an array, because numpy warns when scalars overflow.
        state = np.asarray(state ^ bits)
        state += _GOLDEN_RATIO
        for shift, factor in _ROUNDS:
            state ^= state >> shift
            state *= factor
        state ^= state >> np.uint64(31)
    return state


def permutation(n: int, *seed: int) -> NDArray[np.int64]:
    """0 to `n - 1`, in the order of `mix(*seed, i)`. The hashes are distinct, so every sort gives the same result."""
    return np.argsort(mix(*seed, np.arange(n))).astype(np.int64, copy=False)
