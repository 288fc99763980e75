"""Whatever has opened token files serves the version that it opened, or names the file that has changed."""

import itertools
import multiprocessing
import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from datasets import load_dataset
from kit.inputs import make_texts, write_texts
from kit.numbered import take
from kit.token_files import write_llmc, write_pair, write_triple
from torch.utils.data import DataLoader

import corpora
from corpora import TokenLoader, llmc, megatron
from corpora.core.errors import InputChanged
from corpora.io import watching


def replace(path):
    Path("new").write_bytes(Path(path).read_bytes()[:-2] + b"\7\0")
    os.replace("new", path)


def rewrite(path):
    """In place, with the same size and modification time, as `cp -p` can."""
    before = os.stat(path)
    Path(path).write_bytes(Path(path).read_bytes()[:-2] + b"\7\0")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def empty(path):
    os.truncate(path, 0)


def token_loader():
    write_llmc("a.bin", range(100))
    return TokenLoader("a.bin", 4, 2), lambda loader: loader[0], "a.bin"


def token_loaders_index():
    write_pair("a", [range(10)] * 10)
    return TokenLoader("a", 4, 2), lambda loader: [loader.trace(0), loader.trace(50)], "a.idx"


def llmc_loader():
    write_llmc("a.bin", range(100))
    return llmc.DataLoader("a.bin", 1, 4), lambda loader: [loader.reset(), next(loader)], "a.bin"


def eval_loader():
    llmc.write_evalfile("a.bin", [{"label": 0, "ctx_tokens": [1], "ending_tokens": [[2]] * 4}])
    return llmc.EvalLoader("a.bin", 4, 4), list, "a.bin"


def unmapped_pair():
    return megatron.IndexedDataset(write_pair("a", [[1, 2]]), mmap=False), lambda pair: pair[0], "a.bin"


def prompt_dataset():
    write_triple("a")
    train, _, _ = megatron.build_train_valid_test_datasets(["a"], "mmap", "1", [1, 0, 0], 1, 0)
    return train, lambda dataset: dataset[0], "a_labels.bin"


@pytest.mark.parametrize("change", [replace, rewrite, empty, os.remove])
@pytest.mark.parametrize(
    "opened", [token_loader, token_loaders_index, llmc_loader, eval_loader, unmapped_pair, prompt_dataset]
)
def test_a_changed_file_is_named_whether_or_not_it_was_mapped(opened, change):
    reader, read, path = opened()
    read(reader)
    pickled = pickle.dumps(reader)
    change(path)
    for each in (reader, pickle.loads(pickled)):
        with pytest.raises(InputChanged, match=path):
            read(each)


def test_an_llmc_loader_gives_only_what_it_read_before_a_rewrite():
    loader, served = llmc.DataLoader(write_llmc("a.bin", range(1000)), 1, 1), []
    with pytest.raises(InputChanged, match="a.bin"):
        for inputs, _ in itertools.islice(loader, 999):
            served.append(inputs.item())
            write_llmc("a.bin", [7] * 1000)
    assert served == list(range(len(served)))


def test_workers_streams_and_copies_of_a_pair_refuse_a_replaced_shard():
    pair = pickle.dumps(megatron.IndexedDataset(write_pair("a", [range(10)] * 10)))
    loader = TokenLoader("a", 4, 2)
    stream = load_dataset("corpora", "tokens", data_files="a.bin", split="train", streaming=True)
    replace("a.bin")
    for batches in (DataLoader(loader, batch_size=None, num_workers=1), stream, pickle.loads(pair)):
        with pytest.raises(InputChanged, match="a.bin"):
            next(iter(batches))


def write_through_a_mapping(path):
    mapped = np.memmap(path, np.uint8, "r+")
    mapped[-2] = 7
    return mapped


def many_shards():
    """A loader whose every step reads all of 300 linked shards, and that has mapped them."""
    os.mkdir("real")
    for number in range(300):
        os.symlink(write_llmc(f"real/{number}.bin", range(4)), f"{number}.bin")
    loader = TokenLoader("*.bin", 4, 300)
    take(loader, 2)
    return loader


@pytest.mark.parametrize("has_inotify", [True, False])
@pytest.mark.parametrize("change", [replace, rewrite, empty, write_through_a_mapping])
def test_a_change_to_one_of_many_shards_is_noticed_by_the_next_batch(monkeypatch, change, has_inotify):
    monkeypatch.setattr(watching, "RECHECK_SECONDS_PER_FILE", 1000)
    if not has_inotify:
        monkeypatch.setattr(watching, "_events_of_process", lambda pid: None)
    loader = many_shards()
    _still_open = change("real/77.bin")
    for _ in range(2):
        with pytest.raises(InputChanged, match="77.bin"):
            loader[2]


def test_a_forked_worker_and_its_parent_both_notice(monkeypatch):
    def work():
        loader[2]
        rewrite("real/77.bin")
        with pytest.raises(InputChanged):
            loader[2]

    monkeypatch.setattr(watching, "RECHECK_SECONDS_PER_FILE", 1000)
    loader = many_shards()
    worker = multiprocessing.get_context("fork").Process(target=work)
    worker.start()
    worker.join()
    assert worker.exitcode == 0
    with pytest.raises(InputChanged, match="77.bin"):
        loader[2]


def test_a_write_that_causes_no_event_is_noticed_in_time(monkeypatch):
    monkeypatch.setattr(watching, "RECHECK_SECONDS_PER_FILE", 0)
    monkeypatch.setattr(watching, "MIN_RECHECK_SECONDS", 0)
    monkeypatch.setattr(watching._FolderEvents, "num_wakings", lambda self: 0)
    loader = many_shards()
    rewrite("real/77.bin")
    with pytest.raises(InputChanged, match="77.bin"):
        loader[2]


@pytest.mark.parametrize("format", ["megatron", "llmc", "parquet"])
def test_a_build_may_be_touched_or_copied_but_not_built_anew(format):
    def build(texts):
        corpora.build(write_texts(Path("a.jsonl"), texts), "out", format=format, workers=1, overwrite=True)

    texts = make_texts(20)
    build(texts)
    loader, expected = TokenLoader("out", 8, 2), take(TokenLoader("out", 8, 2), 4)
    take(loader, 2)
    os.rename("out", "old")
    shutil.copytree("old", "out")
    assert take(loader, 2) == expected[4:] and loader.trace(0)
    build(texts[::-1])
    for read in (loader.__getitem__, loader.trace):
        with pytest.raises(InputChanged, match="out"):
            read(4)
