"""Whatever has opened token files serves the version that it opened, or names the file that has changed."""

import itertools
import os
import pickle
import shutil
from pathlib import Path

import pytest
from datasets import load_dataset
from kit.inputs import make_texts, write_texts
from kit.numbered import take
from kit.token_files import index_bytes, write_llmc, write_pair, write_triple
from torch.utils.data import DataLoader

import corpora
from corpora import TokenLoader, llmc, megatron
from corpora.core.errors import InputChanged
from corpora.training import tokens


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


def test_a_source_of_many_shards_notices_within_the_stated_time(monkeypatch):
    monkeypatch.setattr(tokens, "MAX_ALWAYS_CHECKED", 1)
    write_pair("a", [range(8)])
    write_pair("b", [range(8)])
    loader = TokenLoader("*.bin", 4, 4)
    loader[0]
    Path("b.idx").write_bytes(index_bytes([4, 4]))
    monkeypatch.setattr(tokens, "RECHECK_SECONDS", 0)
    with pytest.raises(InputChanged, match="b.idx"):
        loader[1]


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
