"""A signal's scores in bounded memory, and their quantiles and histogram."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from corpora.core.ragged import Array
from corpora.reports.saved import Histogram, Signal

# Scores share a bucket if they agree in four significant digits. No bucket then straddles a histogram's edge.
_DIGITS = np.arange(1000, 10000.0)
_POWERS = range(-22, 18)  # from 1e-19 to 1e21, which takes in every 64-bit integer
_POSITIVE = np.concatenate([_DIGITS * 10.0**power if power >= 0 else _DIGITS / 10.0**-power for power in _POWERS])
_BUCKET_STARTS = np.concatenate([-_POSITIVE[::-1], [0], _POSITIVE])
# Four digits cannot tell apart dates such as 20240115, so the buckets of a user's column are split further.
_MAX_SPLITS = 1 << 15
_ALL_BITS = 64
_MAX_BINS = 50
_MAX_DECADE_BINS = 70
_DECADE = (1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8)


class Distribution(NamedTuple):
    """Unlike a sampling sketch, it comes out the same in whatever order its parts are added."""

    least: Array
    """The least score in each bucket, ascending."""
    counts: Array
    ignored_bits: int
    """Two scores with the same four digits get separate buckets if their floats differ above this many last bits."""
    greatest: float
    is_whole: bool

    @classmethod
    def of(cls, values: Array, *, splits_buckets: bool = False) -> "Distribution":
        scores = values[np.isfinite(values)] + 0.0  # which turns -0.0 into 0.0
        is_whole = bool((scores == scores.round()).all())
        buckets = _bucketed(scores, np.ones(len(scores), np.int64), 0 if splits_buckets else _ALL_BITS)
        return cls(*buckets, float(scores.max(initial=-np.inf)), is_whole)

    def plus(self, other: "Distribution") -> "Distribution":
        scores, counts = np.concatenate([self.least, other.least]), np.concatenate([self.counts, other.counts])
        buckets = _bucketed(scores, counts, max(self.ignored_bits, other.ignored_bits))
        return Distribution(*buckets, max(self.greatest, other.greatest), self.is_whole and other.is_whole)

    def summary(self, thresholds: Sequence[float]) -> Signal:
        """pN is the least score that N% of the scores do not exceed, or a lower one from the same bucket."""
        ends = np.cumsum(self.counts)
        if not len(ends):
            return Signal(0, False, None, None)
        size = int(ends[-1])
        ranks = [(size * percent + 99) // 100 for percent in range(100)]
        quantiles = [*self.least[np.searchsorted(ends, ranks)].tolist(), self.greatest]
        edges = _edges(quantiles, thresholds, self.is_whole)
        below, *counts, above = np.bincount(np.searchsorted(edges, self.least, "right"), self.counts, len(edges) + 1)
        return Signal(size, self.is_whole, quantiles, Histogram(edges, list(map(int, counts)), int(below), int(above)))


def _bucketed(scores: Array, counts: Array, ignored_bits: int) -> tuple[Array, Array, int]:
    """The first three fields of a `Distribution`. It ignores as many more bits as `_MAX_SPLITS` demands."""
    order = np.argsort(scores, kind="stable")
    scores = scores[order]
    keys = np.searchsorted(_BUCKET_STARTS, scores, "right")
    is_first = np.diff(keys, prepend=keys[:1] - 1) != 0
    if ignored_bits < _ALL_BITS:
        bits = scores.view(np.uint64)
        changes = (bits ^ np.roll(bits, 1)) * ~is_first  # the bits in which a score differs from the one before it
        if len(changes) > _MAX_SPLITS:
            ignored_bits = max(ignored_bits, int(np.sort(changes)[-_MAX_SPLITS - 1]).bit_length())
        is_first |= changes >= np.uint64(1 << ignored_bits)
    starts = np.flatnonzero(is_first)
    return scores[starts], np.add.reduceat(counts[order], starts), ignored_bits


def _edges(quantiles: list[float], thresholds: Sequence[float], is_whole: bool) -> list[float]:
    """Round numbers that span the bulk of the scores, and the thresholds unless they would squeeze it out of sight."""
    low, high = (quantiles[1], quantiles[99]) if quantiles[1] < quantiles[99] else (quantiles[0], quantiles[100])
    low, high = np.clip([low, high], _BUCKET_STARTS[0], _BUCKET_STARTS[-1]).tolist()  # or their span could overflow
    if low >= 0 and high >= 50 and high > 6 * quantiles[50]:  # lengths and counts, which span decades
        return _decades(min([low, *thresholds]), max([high, *(min(t, 100 * high) for t in thresholds)]), is_whole)
    span = high - low or abs(high) or 1
    near = [number for number in thresholds if low - 4 * span <= number <= high + 4 * span]
    low, high = min([low, *near]), max([high, *near])
    low = 0 if 0 <= low <= span / 2 else low
    wanted = max((high - low or span) / (_MAX_BINS - 3), max(-low, high) / 1000, 1 if is_whole else 1e-9)
    step = next(s for digit in (1, 2, 5, 10) if (s := digit * 10.0 ** math.floor(math.log10(wanted))) >= wanted)
    return [_tidy(index * step) for index in range(math.floor(low / step), math.floor(_tidy(high / step)) + 3)]


def _decades(low: float, high: float, is_whole: bool) -> list[float]:
    """Ten edges for each power of ten, or fewer where the bars would be too thin."""
    for digits in (_DECADE, (1, 2, 5), (1,)):
        steps = (_tidy(digit * 10.0**power) for power in range(int(math.log10(high)) + 2) for digit in digits)
        edges = [0.0, *(edge for edge in steps if edge.is_integer() or not is_whole)]
        first, last = np.searchsorted(edges, [low, high], "right").tolist()
        if last - first <= _MAX_DECADE_BINS:
            break
    return edges[max(first - 2, 0) : last + 2]


def _tidy(number: float) -> float:
    return float(f"{number:.12g}")
