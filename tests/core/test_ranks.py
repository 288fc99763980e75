import pytest

from corpora import OptionError
from corpora.core import ranks


def test_a_process_without_a_group_is_alone():
    assert ranks.resolve(None, None) == (0, 1)
    assert ranks.resolve(2, 3) == (2, 3)


def test_the_defaults_are_the_groups(monkeypatch):
    monkeypatch.setattr(ranks, "process_group", lambda: (3, 4))
    assert ranks.resolve(None, None) == ranks.resolve(None, 4) == (3, 4)
    assert ranks.resolve(None, 1) == (0, 1)
    with pytest.raises(OptionError, match="has 4 processes. Pass rank"):
        ranks.resolve(None, 2)


@pytest.mark.parametrize(("rank", "world_size"), [(2, 2), (-1, 2), (0, 0), (1, None), (None, 2), ("1", 2), (0, 1.5)])
def test_a_rank_outside_the_world_is_refused(rank, world_size):
    with pytest.raises(OptionError, match="world_size"):
        ranks.resolve(rank, world_size)
