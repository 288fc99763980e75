import copy
import pickle
import sys

import numpy as np
import pytest
from kit.command import run
from kit.numbered import ids_of, some_lengths, take, write_numbered

from corpora import CorporaError, OptionError, TokenLoader
from corpora.core import ranks


def test_a_batch_keeps_its_documents_apart(tmp_path):
    write_numbered(tmp_path / "source", [3, 1, 4, 2])
    batch = TokenLoader(tmp_path / "source", 5, 2, shuffle=False, cu_seqlens=True)[0]
    assert {name: (values.tolist(), str(values.dtype)) for name, values in batch.items()} == {
        "input_ids": ([[0, 1, 2, 3, 4], [5, 6, 7, 8, 9]], "int64"),
        "labels": ([[-100, 1, 2, -100, -100], [-100, 6, 7, -100, 9]], "int64"),
        "position_ids": ([[0, 1, 2, 0, 0], [0, 1, 2, 0, 1]], "int64"),
        "cu_seqlens": ([0, 3, 4, 5, 8, 10], "int32"),
    }


def test_without_boundaries_positions_run_through_the_row(make):
    batch = make(boundaries=False, cu_seqlens=True)[2]
    assert np.array_equal(batch["input_ids"], make()[2]["input_ids"])
    assert np.array_equal(batch["labels"], batch["input_ids"])
    assert not np.shares_memory(batch["labels"], batch["input_ids"])
    assert batch["position_ids"].tolist() == [list(range(16))] * 12
    assert batch["cu_seqlens"].tolist() == list(range(0, 193, 16))


@pytest.mark.parametrize(("world_size", "micro_batch_size"), [(2, None), (3, 2), (12, 1), (1, 4)])
def test_ranks_and_micro_batches_are_slices_of_the_global_batch(make, web, code, world_size, micro_batch_size):
    options = {"sources": {web: 2, code: 1}}
    whole = make(**options)
    parts = [
        make(**options, rank=r, world_size=world_size, micro_batch_size=micro_batch_size) for r in range(world_size)
    ]
    count = 12 // world_size // (micro_batch_size or 12 // world_size)
    for step in range(25):
        pieces = [next(iter(part)) for part in parts for _ in range(count)]
        for name, values in whole[step].items():
            assert np.array_equal(np.concatenate([piece[name] for piece in pieces]), values)
            assert np.array_equal(np.concatenate([part[step][name] for part in parts]), values)


def test_a_mixture_holds_its_weights_and_each_sources_own_order(make, web, code):
    rows = np.array(take(make(sources={web: 0.7, code: 0.3}), 60))
    is_code = rows[:, 0] >= 100_000
    assert np.abs(np.cumsum(is_code) - 0.3 * np.arange(1, 721)).max() <= 0.5 + 1e-9
    assert rows[is_code].tolist() == take(make(sources=code, global_batch_size=216), 1)
    assert rows.tolist() == take(make(sources={code: 3, web: 7}), 60)


def test_weights_change_at_the_first_row_after_a_token_count(make, web, code):
    changes = {1e3: {web: 0, code: 1}, 1600: {web: 3, code: 1}}
    is_code = np.array(take(make(sources={web: 1, code: 0}, weight_changes=changes), 15))[:, 0] >= 100_000
    assert is_code[:100].tolist() == [False] * 63 + [True] * 37
    assert is_code[100:].sum() == 20


def test_a_capped_source_leaves_the_mixture(make, web, code):
    loader = make(sources={web: 1, code: 1}, max_epochs={code: 2})
    ids = np.array(take(loader, 40)).reshape(-1)
    assert (ids >= 100_000).sum() == 2 * (sum(some_lengths(40, seed=1)) // 16) * 16
    assert np.bincount(ids[ids >= 100_000]).max() == 2
    assert loader.num_steps is None


def test_caps_on_every_source_end_the_run_on_every_rank_alike(make):
    num_steps = int(1.5 * (sum(some_lengths(200)) // 16)) // 12
    for rank in range(2):
        loader = make(max_epochs=1.5, rank=rank, world_size=2)
        assert len(list(loader)) == loader.num_steps == loader.step == num_steps
        with pytest.raises(IndexError, match=f"max_epochs ends the run after {num_steps} steps"):
            loader[num_steps]
        loader.load_state_dict(loader.state_dict())
        assert list(loader) == []


def test_a_mixtures_epoch_ends_before_any_source_repeats(make, web, code):
    loader = make(sources={web: 1, code: 1}, global_batch_size=2)
    assert loader.steps_per_epoch == sum(some_lengths(40, seed=1)) // 16


def test_two_copies_of_a_source_have_their_own_orders(make, web):
    rows = take(make(sources={web: 1, f"{web}/*.bin": 1}), 2)
    assert rows[0::2] != rows[1::2]


def test_copies_go_on_alone(make):
    loader = make()
    take(loader, 3)
    for other in (pickle.loads(pickle.dumps(loader)), copy.deepcopy(loader)):
        assert take(other, 1) == ids_of([loader[3]])
    assert loader.step == 3


def test_numpy_batches_need_nothing_heavy_and_torch_may_come_later(web):
    script = f"""if True:
        import corpora, sys
        loader = corpora.TokenLoader({web!r}, 16, 4)
        next(iter(loader)), loader.state_dict()
        print([name for name in ("torch", "datasets", "transformers", "pandas") if name in sys.modules])
        from torch.utils.data import DataLoader
        print(next(iter(DataLoader(loader, batch_size=None)))["input_ids"].tolist())
    """
    assert run(sys.executable, "-c", script).stdout == f"[]\n{ids_of([TokenLoader(web, 16, 4)[1]])}\n"


def test_a_training_loop_may_set_the_epoch_and_nothing_changes(make):
    loader = make(rank=1, world_size=2)
    loader.set_epoch(3)
    assert take(loader, 1) == ids_of([loader[0]])


def test_a_loader_made_before_the_process_group_is_refused(make, monkeypatch):
    early, whole = make(), make(world_size=1)
    monkeypatch.setattr(ranks, "process_group", lambda: (1, 2))
    with pytest.raises(OptionError, match="before torch.distributed"):
        iter(early)
    assert ids_of([make()[0]]) == ids_of([whole[0]])[6:]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rank": 0, "world_size": 5}, "global_batch_size is 12, which a world_size of 5 does not divide"),
        ({"micro_batch_size": 5}, "micro_batch_size is 5"),
        ({"micro_batch_size": 0}, "micro_batch_size must be"),
        ({"seq_len": 10**6}, "less than one row"),
        ({"seq_len": 0}, "seq_len must be"),
        ({"seq_len": "long"}, "seq_len must be"),
        ({"global_batch_size": 1.5}, "global_batch_size must be"),
        ({"shufle": False}, "Did you mean 'shuffle'.*dtype.$"),
        ({"shuffle": "false"}, "Unknown shuffle 'false'"),
        ({"seq_len": np.arange(2)}, "seq_len must be"),
        ({"sources": "web", "dtype": {"wbe": "uint16"}}, "Unknown source in dtype 'wbe'"),
        ({"seed": None}, "seed must be"),
        ({"return_tensors": "tf"}, "Valid: np, pt"),
        ({"sources": {}}, "no source with a weight above 0"),
        ({"sources": None}, "sources must be a path"),
        ({"sources": "nowhere"}, "matches no token file"),
        ({"sources": {"a": 1, "b": -1}}, "the weight of b is -1"),
        ({"sources": {"a": float("nan")}}, "the weight of a is nan"),
        ({"sources": {"a": "1"}}, "the weight of a is '1'"),
        ({"sources": {"a": 1, "b": 1}, "weight_changes": {10: {"a": 1}}}, "gives b no weight"),
        ({"sources": {"a": 1}, "weight_changes": {10: {"a": 0}}}, r"weight_changes\[10\] has no source"),
        ({"sources": {"a": 1}, "weight_changes": {-1: {"a": 1}}}, "A token count of weight_changes"),
        ({"sources": {"web": 1}, "max_epochs": {"wbe": 1}}, "Did you mean 'web'"),
        ({"max_epochs": 0}, "greater than 0"),
        ({"max_epochs": 0.01}, "less than one step"),
    ],
)
def test_a_mistake_is_refused_at_construction(make, options, message):
    with pytest.raises(CorporaError, match=message):
        make(**options)
