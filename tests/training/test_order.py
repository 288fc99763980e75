import hashlib
import random
import resource

import numpy as np
import pytest
from kit.numbered import ids_of, some_lengths, take, write_numbered
from kit.token_files import limited

from corpora import TokenLoader
from corpora.training import tokens


def test_the_order_is_pinned(tmp_path):
    write_numbered(tmp_path / "few", [1] * 10)
    assert take(TokenLoader(tmp_path / "few", 10, 1), 2) == [
        [6, 1, 2, 9, 4, 0, 3, 8, 7, 5],
        [7, 3, 0, 8, 1, 2, 9, 6, 4, 5],
    ]
    write_numbered(tmp_path / "many", [1 + number % 7 for number in range(5000)])
    rows = np.array(take(TokenLoader(tmp_path / "many", 100, 50, seed=5), 10), "<i8")
    assert hashlib.sha256(rows.tobytes()).hexdigest()[:16] == "33b59018b17c8e97"


@pytest.mark.parametrize("seed", range(16))
def test_each_epoch_repeats_nothing_and_leaves_less_than_a_row(tmp_path, seed):
    rng = random.Random(seed)
    count, seq_len, size = rng.choice([7, 300, 1536, 1537, 5000]), rng.randint(20, 60), rng.choice([1, 7, 64])
    lengths = [rng.choice([0, 1, 5, 12, 130]) for _ in range(count - 1)] + [seq_len]
    write_numbered(tmp_path / "source", lengths, num_shards=rng.randint(1, 7))
    shuffle, rows_per_epoch = seed % 4 > 0, sum(lengths) // seq_len
    size = max(size, rows_per_epoch // 50)
    loader = TokenLoader(tmp_path / "source", seq_len, size, seed=seed, shuffle=shuffle)
    assert loader.steps_per_epoch == rows_per_epoch // size
    rows = take(loader, -(-2 * rows_per_epoch // size))
    first, second = np.array(rows[: 2 * rows_per_epoch]).reshape(2, -1)
    for epoch in (first, second):
        assert len(np.unique(epoch)) == len(epoch) > sum(lengths) - seq_len
        # The ids count up inside a document, so they jump only where one starts.
        assert np.isin(epoch[1:][np.diff(epoch) != 1], np.cumsum([0, *lengths])).all()
    assert np.array_equal(first, second) == np.array_equal(first, np.arange(len(first))) == (not shuffle)


def test_neighbours_in_the_order_come_from_all_over_the_source(tmp_path):
    write_numbered(tmp_path / "source", [1] * 20_000, num_shards=10)
    first, second = np.array(take(TokenLoader(tmp_path / "source", 20_000, 1), 2))
    for one, other in ((first, np.arange(20_000)), (first[1:], first[:-1]), (first.argsort(), second.argsort())):
        assert abs(np.corrcoef(one, other)[0, 1]) < 0.05
    assert len(set(first[:100] // 2000)) == 10


def test_the_order_follows_the_seed_and_not_the_shards(tmp_path, make):
    write_numbered(tmp_path / "whole", some_lengths(200))
    assert take(make(sources=tmp_path / "whole"), 20) == take(make(), 20) != take(make(seed=4), 20)


def test_a_far_step_is_reached_at_once(make):
    loader = make()
    loader.seek(10**12)
    assert take(loader, 1) == ids_of([make()[10**12]])


def test_more_shards_than_descriptors_or_mappings(tmp_path, monkeypatch):
    write_numbered(tmp_path / "source", [8] * 600, num_shards=300)
    monkeypatch.setattr(tokens, "MAX_OPEN", sum(map(len, tokens.PerShard._all.values())) + 400)
    with limited(resource.RLIMIT_NOFILE, 200):
        loader = TokenLoader(tmp_path / "source", 8, 600)
        assert np.array_equal(np.sort(loader[0]["input_ids"], axis=None), np.arange(4800))
    assert sum(map(len, tokens.PerShard._all.values())) <= tokens.MAX_OPEN
