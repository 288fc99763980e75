import json
import random
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from kit.numbered import ids_of, some_lengths, take, write_numbered

from corpora import CorporaWarning, OptionError, TokenLoader, llmc


def saved(loader):
    return json.loads(json.dumps(loader.state_dict(), sort_keys=True))


def resumed(loader, state, **options):
    loader.load_state_dict(state, **options)
    return loader


@pytest.mark.parametrize("offset", [-1, 0, 1])
@pytest.mark.parametrize("seed", range(6))
def test_any_ranks_and_batch_size_go_on_from_the_same_row_around_an_epochs_end(make, web, code, seed, offset):
    rng = random.Random(seed)
    options = {"sources": rng.choice([web, {web: 5, code: 1}]), "seed": seed, "seq_len": rng.choice([8, 16, 17])}
    size, world_size = rng.choice([(1, 1), (12, 2), (12, 4)])
    ranks = [make(**options, global_batch_size=size, rank=r, world_size=world_size) for r in range(world_size)]
    stop = ranks[0].steps_per_epoch + offset
    for loader in ranks:
        take(loader, stop)
        assert saved(loader) == saved(ranks[0]) == make(**options, global_batch_size=size).state_dict(step=stop)
    new_size, world_size = rng.choice([(size, 1), (12, 3), (10, 5), (30, 2)])
    state = saved(ranks[0])
    ranks = [
        resumed(make(**options, global_batch_size=new_size, rank=r, world_size=world_size), state)
        for r in range(world_size)
    ]
    rows = [row for _ in range(4) for loader in ranks for row in take(loader, 1)]
    assert rows == take(make(**options, global_batch_size=stop * size + 4 * new_size), 1)[stop * size :]
    assert ranks[0].step == stop + 4
    assert len(json.dumps(state)) < 700


def test_earlier_steps_keep_their_rows_after_the_batch_size_changes(make):
    first = make()
    second = resumed(make(global_batch_size=5), first.state_dict(step=3))
    third = resumed(make(global_batch_size=7), second.state_dict(step=6))
    assert ids_of(third[step] for step in range(8)) == take(first, 6)[: 36 + 15 + 14]
    assert all(step in third.find(span.doc_id) for step in range(8) for span in third.trace(step))
    third.seek(4)
    assert take(third, 1) == ids_of([make(global_batch_size=48)[0]])[41:]


def test_skipped_steps_stay_skipped(make):
    loader = make(micro_batch_size=6)
    batches = iter(loader)
    take(batches, 3)
    loader.skip(4)
    assert take(resumed(make(), saved(loader)), 1) == take(batches, 2) == ids_of([loader[5]])
    with pytest.raises(OptionError, match="at least 0"):
        loader.skip(-1)


def test_a_state_from_inside_a_step_goes_on_exactly_or_says_that_it_cannot(make):
    loader = make(rank=1, world_size=2, micro_batch_size=2)
    take(loader, 5)
    finer = resumed(make(rank=0, world_size=2, micro_batch_size=1), saved(loader))
    assert take(finer, 2) == ids_of([make()[1]])[4:6]
    for options in ({"micro_batch_size": 2}, {"rank": 0, "world_size": 2, "micro_batch_size": 3}):
        with pytest.warns(CorporaWarning, match="middle of step 1"):
            assert take(resumed(make(**options), saved(loader)), 1)[0] == ids_of([make()[1]])[0]


def test_a_source_is_known_by_its_content(make, web, tmp_path):
    state = make().state_dict(step=2)
    moved = shutil.copytree(web, tmp_path / "moved", copy_function=shutil.copy)
    assert saved(resumed(make(sources=moved), state)) == state
    ids = np.memmap(moved / "0001.bin", np.int32, "r+")
    ids[77] += 1
    ids.flush()
    write_numbered(tmp_path / "recut", some_lengths(200)[::-1])
    for other in (moved, tmp_path / "recut"):
        with pytest.raises(OptionError, match=f"missing or has changed; {other} .* is not among its sources"):
            make(sources=other).load_state_dict(state)


def test_other_settings_are_refused_with_the_difference(make, web, code):
    sources = {web: 1, code: 1}
    state = make(sources=sources).state_dict(step=2)
    for options, difference in [
        ({"seed": 4}, "seed: was 3, is 4"),
        ({"seq_len": 8}, "seq_len: was 16, is 8"),
        ({"shuffle": False}, "shuffle: was true, is false"),
        ({"boundaries": False}, "boundaries: was true, is false"),
        ({"max_epochs": {code: 4}}, 'code.max_epochs: was null, is "4"'),
        ({"sources": {web: 3, code: 1}}, r'web.weights: was \["1/2"\], is \["3/4"\]'),
        ({"weight_changes": {500: sources}}, r"weight_changes: was \[\], is \[500\]"),
    ]:
        loader = make(**{"sources": sources, **options})
        with pytest.raises(OptionError, match=f"{difference}.*new_phase=True.*changed then starts from its beginning"):
            loader.load_state_dict(state)
        assert loader.step == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state: {"shard": 1, "sample": 2}, "not the state of a TokenLoader: it is a dict with the keys shard"),
        (lambda state: None, "not the state of a TokenLoader"),
        (lambda state: {"train": state, "validation": state}, "it is a dict with the keys train, validation"),
        (lambda state: {**state, "step": 5, "batch_sizes": [[0, 0, 12], [2, 23, 6]]}, "damaged"),
        (json.dumps, "it is a str"),
        (lambda state: {**state, "version": 3}, "version 3, and this release reads versions 1 to 2"),
        (lambda state: {**state, "step": -1}, "damaged"),
        (lambda state: {**state, "batch_sizes": [[9, 0, 12]]}, "damaged"),
        (lambda state: {key: value for key, value in state.items() if key != "settings"}, "damaged"),
    ],
)
def test_a_foreign_state_is_refused(make, change, message):
    with pytest.raises(OptionError, match=message):
        make().load_state_dict(change(make().state_dict()), new_phase=True)


def test_a_new_phase_takes_each_source_up_where_it_stopped(make, web, code):
    first = make()
    before = take(first, 5)
    options = {"sources": {web: 1, code: 1}, "seq_len": 8, "weight_changes": {5 * 12 * 16 + 96: {web: 1, code: 0}}}
    second = resumed(make(**options), saved(first), new_phase=True)
    rows = np.array(take(second, 2))
    is_code = rows[:, 0] >= 100_000
    assert (is_code[:12].sum(), is_code[12:].sum(), second.step) == (6, 0, 7)
    assert [*np.ravel(before), *rows[~is_code].ravel()] == np.ravel(take(make(), 6))[: 960 + 18 * 8].tolist()
    assert rows[is_code].tolist() == take(make(sources=code, seq_len=8, global_batch_size=6), 1)
    # A job that is started again with the same script loads the phase's own state.
    for new_phase in (False, True):
        assert take(resumed(make(**options), saved(second), new_phase=new_phase), 1) == ids_of([second[7]])
    with pytest.raises(OptionError, match="the steps start at 5"):
        second.trace(4)


def test_a_source_keeps_its_place_through_a_phase_without_it(make, code):
    with pytest.warns(CorporaWarning, match=f"reads {code} from the beginning"):
        second = resumed(make(sources=code), make().state_dict(step=2), new_phase=True)
    third = resumed(make(), second.state_dict(step=9), new_phase=True)
    assert take(third, 1) == ids_of([make()[2]])


def test_a_new_seed_starts_a_new_epoch(make):
    loader = resumed(make(seed=4), make().state_dict(step=2), new_phase=True)
    rows_per_epoch = sum(some_lengths(200)) // 16
    assert take(loader, 1) == take(make(seed=4, global_batch_size=rows_per_epoch + 12), 1)[rows_per_epoch:]


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_state_loads_and_gives_the_same_rows(tmp_path, monkeypatch, version):
    """The files are never written again: every release must go on from them with these rows."""
    write_numbered(tmp_path / "documents", [1 + number % 9 for number in range(2000)], num_shards=2)
    llmc.write_datafile(tmp_path / "blocks.bin", np.arange(20_000, 20_500))
    documents, blocks = tmp_path / "documents", tmp_path / "blocks.bin"
    loader = TokenLoader(
        {documents: 3, blocks: 1},
        seq_len=4,
        global_batch_size=4,
        seed=11,
        micro_batch_size=2,
        weight_changes={400: {documents: 1, blocks: 1}},
        max_epochs={blocks: 2.5},
    )
    state = json.loads(Path(__file__).with_name(f"state-v{version}.json").read_text())
    loader.load_state_dict(state)
    assert loader.state_dict() == json.loads(Path(__file__).with_name("state-v2.json").read_text())
    rows = [
        [20292, 20293, 20294, 20295],
        [2906, 2907, 7155, 6975],
        [20268, 20269, 20270, 20271],
        [7881, 7882, 7883, 7884],
    ]
    assert take(loader, 2) == rows
    # So must the form in which a StatefulDataLoader's worker saves it.
    monkeypatch.setattr("corpora.training.loader.worker_info", lambda: SimpleNamespace(id=0, num_workers=1))
    worker = iter(loader)
    worker.load_state_dict({"turns": [1, 4, 2, 1], "next": state})
    assert take(worker, 2) == rows
