"""Resuming through `torch.distributed.checkpoint`, which fills only the keys that a fresh state has."""

import itertools
import multiprocessing
import os
import random
import tarfile
from pathlib import Path

import msgspec
import numpy as np
import pytest
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from kit.numbered import take
from torchdata.stateful_dataloader import StatefulDataLoader

from corpora import CorporaWarning, OptionError, TokenLoader, llmc
from corpora.training.saving import read_state

pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is")


@pytest.fixture(autouse=True)
def shards():
    os.mkdir("splits")
    llmc.write_datafile("a.bin", np.arange(1000))
    llmc.write_datafile("b.bin", np.arange(2000, 2600))
    llmc.write_datafile("splits/train.bin", np.arange(200))
    llmc.write_datafile("splits/val.bin", np.arange(500, 600))


def make(sources=None, **options):
    return TokenLoader(sources or {"a.bin": 3, "b.bin": 1}, seq_len=4, global_batch_size=4, seed=5, **options)


def in_second_phase(**options):
    loader = make(**options)
    loader.load_state_dict(make({"a.bin": 1, "b.bin": 1}).state_dict(step=20), new_phase=True)
    return loader


def with_workers(loader, num_workers=2):
    return StatefulDataLoader(loader, batch_size=None, num_workers=num_workers)


def through_checkpoint(saved, fresh):
    dcp.save({"data": saved}, checkpoint_id="checkpoint")
    dcp.load({"data": fresh}, checkpoint_id="checkpoint")
    return fresh


def first_ids(loader):
    """The first id of each row of the next two batches."""
    batches = itertools.islice(loader, 2)
    return [row[0] for each in batches for row in (each[0] if isinstance(each, tuple) else each["input_ids"]).tolist()]


@pytest.mark.parametrize("seed", range(12))
def test_a_loader_anywhere_resumes_from_a_checkpoint_of_anywhere(seed):
    rng = random.Random(seed)
    saved, other = (rng.choice([make, in_second_phase])(micro_batch_size=1) for _ in range(2))
    take(saved, rng.randrange(12))
    take(other, rng.randrange(3))
    assert take(through_checkpoint(saved, other), 9) == take(saved, 9)


@pytest.mark.parametrize(("num_workers", "stop"), [(0, 3), (2, 3), (2, 4), (3, 1)])
def test_a_stateful_dataloader_resumes_inside_a_step_of_a_later_phase(num_workers, stop):
    saved = with_workers(in_second_phase(micro_batch_size=2), num_workers)
    batches = iter(saved)
    take(batches, stop)
    resumed = through_checkpoint(saved, with_workers(make(micro_batch_size=2), num_workers))
    assert take(resumed, 5) == take(batches, 5)


def test_other_settings_are_refused_unless_a_new_phase_is_asked_for():
    saved = in_second_phase()
    saved.skip(3)
    with pytest.raises(OptionError, match="missing or has changed"):
        through_checkpoint(saved, make("a.bin"))
    for sources in ("a.bin", {"a.bin": 1, "b.bin": 1, "splits/val.bin": 1}):
        expected, loaded = make(sources), make(sources)
        expected.load_state_dict(saved.state_dict(), new_phase=True)
        loaded.load_checkpoint("checkpoint", "data", new_phase=True)
        assert take(loaded, 3) == take(expected, 3)
    with pytest.raises(OptionError, match="Did you mean 'data'"):
        saved.load_checkpoint("checkpoint", "dta")
    with pytest.raises(OptionError, match="splits has no .metadata"):
        saved.load_checkpoint("splits", "data")


def test_an_llmc_loader_resumes_and_another_ranks_state_names_the_remedy():
    def loader(rank):
        return llmc.DataLoader("[ab].bin", 2, 8, rank, 2, should_shuffle=True)

    saved = loader(1)
    list(itertools.islice(saved, 70))
    assert first_ids(through_checkpoint(saved, loader(1))) == first_ids(saved)
    with pytest.raises(OptionError, match="a key for each rank"):
        through_checkpoint(saved, loader(0))


NEXT_IDS = {
    "plain": [944, 2192, 372, 68, 544, 2492, 540, 352],
    "inside": [716, 324, 736, 2368],
    "phase": [424, 2404, 972, 260, 56, 2132, 680, 932],
    "folder": [32, 168, 84, 532, 40, 576, 564, 516],
    "workers": [28, 2124, 716, 324],
    "llmc": [2272, 2372],
    "llmc_folder": [532, 528],
}
"""What each loader in checkpoint-v1.tar.xz gave next, in the release that saved it. The file is never written again."""


@pytest.fixture
def version_1():
    os.mkdir("checkpoint-v1")
    with tarfile.open(Path(__file__).with_name("checkpoint-v1.tar.xz")) as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            Path(member.name).write_bytes(archive.extractfile(member).read())
    return "checkpoint-v1"


def test_checkpoints_of_version_1_load(version_1):
    loaders = {
        "plain": make(),
        "phase": in_second_phase(),
        "workers": with_workers(make(micro_batch_size=2)),
        "llmc": llmc.DataLoader("[ab].bin", 1, 4, should_shuffle=True),
    }
    dcp.load(dict(loaders), checkpoint_id=version_1)
    assert {key: first_ids(loader) for key, loader in loaders.items()} == {key: NEXT_IDS[key] for key in loaders}
    with pytest.raises(OptionError, match="weights"):
        dcp.load({"plain": make({"a.bin": 1, "b.bin": 1})}, checkpoint_id=version_1)


@pytest.mark.filterwarnings("ignore:Only the train split")
@pytest.mark.parametrize("key", ["folder", "llmc_folder"])
def test_a_checkpoint_of_version_1_goes_on_with_the_whole_folder_also_when_saved_again(version_1, key):
    def fresh():
        return make("splits") if key == "folder" else llmc.DataLoader("splits", 1, 4, should_shuffle=True)

    loader = fresh()
    with pytest.warns(CorporaWarning, match="held-out"):
        dcp.load({key: loader}, checkpoint_id=version_1)
    with pytest.warns(CorporaWarning, match="held-out"):
        again = through_checkpoint(loader, fresh())
    assert first_ids(loader) == first_ids(again) == NEXT_IDS[key]
    loader.load_state_dict(fresh().state_dict())
    assert first_ids(loader) == first_ids(fresh())


def test_version_1_loads_from_inside_a_step_and_from_a_later_phase(version_1):
    loaders = {"phase": make(), "inside": make(micro_batch_size=2)}
    dcp.load(dict(loaders), checkpoint_id=version_1)
    assert {key: first_ids(loader) for key, loader in loaders.items()} == {key: NEXT_IDS[key] for key in loaders}
    with pytest.raises(OptionError, match="missing or has changed"):
        dcp.load({"plain": make("a.bin")}, checkpoint_id=version_1)


def test_a_version_1_state_that_has_lost_its_positions_is_refused():
    state = read_state(in_second_phase().state_dict())
    value = {"format": "corpora.TokenLoader", "version": 1, **msgspec.to_builtins(state)}
    del value["phase"]["positions"]
    with pytest.raises(OptionError, match="load_checkpoint"):
        make().load_state_dict(value)


def test_two_processes_resume_inside_a_step_of_a_later_phase():
    def run(rank):
        dist.init_process_group("gloo", init_method=Path("group").absolute().as_uri(), rank=rank, world_size=2)
        saved, fresh = in_second_phase(micro_batch_size=1), make(micro_batch_size=1)
        take(saved, 3)
        dcp.save({"app": {"data": saved.state_dict()}}, checkpoint_id="checkpoint")
        state = {"app": {"data": fresh.state_dict()}}
        dcp.load(state, checkpoint_id="checkpoint")
        fresh.load_state_dict(state["app"]["data"])
        assert (fresh.rank, fresh.step) == (rank, 21) and take(fresh, 4) == take(saved, 4)
        assert take(through_checkpoint(saved, make(micro_batch_size=1)), 5) == take(saved, 5)
        dist.destroy_process_group()

    ranks = [multiprocessing.get_context("fork").Process(target=run, args=[rank], daemon=True) for rank in range(2)]
    for rank in ranks:
        rank.start()
    for rank in ranks:
        rank.join(60)
    assert [rank.exitcode for rank in ranks] == [0, 0]


def test_load_checkpoint_reads_version_1(version_1):
    for key, micro_batch_size in {"plain": None, "phase": None, "inside": 2, "workers": 2}.items():
        loader = make(micro_batch_size=micro_batch_size)
        loader.load_checkpoint(version_1, key)
        assert first_ids(loader) == NEXT_IDS[key]
