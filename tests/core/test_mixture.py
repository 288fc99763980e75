import random
from fractions import Fraction

import pytest

from corpora.core.mixture import Mixture


def mixture(weights, first=None, limits=None):
    schedule = {row: list(map(Fraction, values)) for row, values in weights.items()}
    return Mixture(schedule, first or [0] * len(weights[0]), limits or {})


def dealt(mixed, num_rows):
    rows = [None] * num_rows
    for source, (first, places) in mixed.locate(range(num_rows)).items():
        for number, place in enumerate(places):
            rows[place] = (source, first + number)
    return rows


def test_the_order_of_sources_is_pinned():
    assert "".join("abc"[source] for source, _ in dealt(mixture({0: [5, 3, 2]}), 20)) == "abacabacababacabacab"


@pytest.mark.parametrize("seed", range(20))
def test_every_prefix_is_within_two_rows_of_the_weights(seed):
    rng = random.Random(seed)
    weights = [rng.choice([1, rng.random(), 1.62 ** rng.randrange(12)]) for _ in range(rng.randrange(1, 40))]
    mixed = mixture({0: weights})
    shares = [Fraction(weight) / sum(map(Fraction, weights)) for weight in weights]
    for row in [*range(100), *(rng.randrange(10**15) for _ in range(50))]:
        taken = mixed.taken(row)
        assert sum(taken) == row
        assert max(abs(count - share * row) for count, share in zip(taken, shares, strict=True)) < 1.7


@pytest.mark.parametrize("seed", range(40))
def test_changes_and_limits_neither_skip_nor_repeat_a_row(seed):
    rng = random.Random(seed)
    count = rng.randrange(1, 6)
    weights = {row: [rng.randrange(5) for _ in range(count)] for row in [0, *rng.sample(range(1, 150), 2)]}
    first = [rng.randrange(4) for _ in range(count)]
    limits = {source: rng.randrange(60) for source in range(count) if rng.random() < 0.6}
    mixed = mixture(weights, first, limits)
    taken = list(first)
    for row, (source, source_row) in enumerate(dealt(mixed, 200 if mixed.num_rows is None else mixed.num_rows)):
        assert mixed.taken(row) == taken
        assert source_row == taken[source] < limits.get(source, 10**9)
        assert weights[max(start for start in weights if start <= row)][source] > 0
        assert mixed.row_of(source, source_row) == row
        taken[source] += 1
    for source in range(count):
        assert mixed.row_of(source, first[source] - 1) is None
        assert source not in limits or mixed.row_of(source, limits[source]) is None


def test_the_others_share_the_weight_of_a_source_at_its_limit():
    mixed = mixture({0: [2, 1, 1]}, limits={0: 10})
    assert mixed.taken(120) == [10, 55, 55]
    assert mixed.num_rows is None
    assert mixture({0: [2, 1]}, limits={0: 10, 1: 70}).num_rows == 80
