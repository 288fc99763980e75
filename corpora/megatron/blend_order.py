"""Megatron's blend order, without its compiled helper.

Position `i` goes to the component with the largest `weight * max(i, 1) - used`. Each choice depends on all the earlier
ones, but only through the counts `used`, and the rule soon forgets a small error in those. So we cut the positions into
lanes, guess the counts at the start of each, and let numpy step all lanes at once, with the original's arithmetic.
Then we guess again from what the lanes chose, and rerun those whose start has changed.

The result is exact whatever the guesses. The first lane starts right, and a lane that follows only right lanes is given
its true start, so every round settles at least one more, and a round that changes nothing proves them all.
"""

import math

import numpy as np

from corpora.core.ragged import Array

_WINDOW = 1 << 24  # positions computed at a time, which bounds the memory for guesses
_CACHED = 1 << 16  # array elements that stay in the processor's cache


def blend_order(weights: Array, size: int) -> tuple[Array, Array]:
    """For each position, its component (uint8) and how often that was chosen before (int64). Weights sum to 1."""
    components, samples = np.empty(size, np.uint8), np.empty(size, np.int64)
    used = np.zeros(len(weights), np.int64)
    for first in range(0, size, _WINDOW):
        window = slice(first, min(first + _WINDOW, size))
        components[window] = _choose(weights, used, window.stop - first)
        _fill_sample_numbers(components[window], used, samples[window])
    return components, samples


def _choose(weights: Array, used: Array, size: int) -> Array:
    """The components of the `size` positions that follow the counts `used`."""
    # Balance long lanes, which take fewer rounds, against many lanes, which spread the cost of each numpy call.
    length = math.isqrt(size) // 5 + 1
    positions = used.sum() + np.arange(0, size, length, dtype=np.float64)
    chosen = np.empty((len(positions), length), np.uint8)
    starts = _balanced(np.maximum(np.floor(positions[:, None] * weights), used), weights, positions)
    starts[0] = used
    # Row `j` holds the counts that lane `j - 1` reached, for the components that it chose. Counts never fall, so the
    # running maximum carries the choice of a rare component to all later lanes in one round.
    reached = np.zeros((len(positions) + 1, len(weights)))
    reached[0] = used
    stale = np.arange(len(positions))
    while len(stale):
        for lanes in np.array_split(stale, math.ceil(len(stale) * len(weights) / _CACHED)):
            chosen[lanes], ends = _step(weights, starts[lanes], positions[lanes], length)
            reached[lanes + 1] = np.where(ends > starts[lanes], ends, 0)
        guesses = _balanced(np.maximum.accumulate(reached[:-1]), weights, positions)
        stale = np.flatnonzero((guesses != starts).any(axis=1))
        starts = guesses
    return chosen.ravel()[:size]


def _balanced(counts: Array, weights: Array, positions: Array) -> Array:
    """Make each row of `counts` sum to its position: give to the components most behind, take from those most ahead."""
    missing = positions - counts.sum(axis=1)
    while len(rows := np.flatnonzero(missing)):
        sign = np.sign(missing[rows])
        behind = positions[rows, None] * weights - counts[rows]
        counts[rows, (behind * sign[:, None]).argmax(axis=1)] += sign
        missing[rows] -= sign
    return counts


def _step(weights: Array, starts: Array, positions: Array, length: int) -> tuple[Array, Array]:
    """Apply the rule `length` times in every lane. Returns the choices and the final counts, a row a lane."""
    # Find each lane's winner with `maximum`, because `argmax` is slow across rows. The components are stored as rows in
    # reverse order, so the largest row number among ties is the first component, as in the original.
    shares, used = weights[::-1, None].copy(), starts.T[::-1].copy()
    rows, lanes = np.arange(len(weights), dtype=np.uint8)[:, None], np.arange(len(positions))
    row_starts = np.arange(len(weights)) * len(lanes)
    errors, ties = np.empty_like(used), np.empty(used.shape, np.uint8)
    winners = np.empty((length, len(lanes)), np.uint8)
    for step, winner in enumerate(winners):
        np.multiply(shares, positions + step if step else np.maximum(positions, 1), out=errors)
        errors -= used
        np.equal(errors, np.maximum.reduce(errors), out=ties.view(bool))
        ties *= rows
        np.maximum.reduce(ties, out=winner)
        np.add.at(used.reshape(-1), row_starts.take(winner) + lanes, 1.0)
    return rows[-1] - winners.T, used[::-1].T


def _fill_sample_numbers(components: Array, used: Array, samples: Array) -> None:
    """Fill `samples` with each component's running count, and advance `used`."""
    for first in range(0, len(components), _CACHED):
        block = components[first : first + _CACHED]
        counts = np.bincount(block, minlength=len(used))
        shifts = np.repeat(used - (np.cumsum(counts) - counts), counts)
        samples[first + np.argsort(block, kind="stable")] = np.arange(len(block)) + shifts
        used += counts
