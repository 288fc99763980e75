import json
import os
import pickle
import random
import socket
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pytest
import torch
from datasets import load_dataset
from kit.inputs import GPT2, flat, make_texts, write_jsonl, write_texts
from kit.server import serve

import corpora

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")
both_ways = pytest.mark.parametrize("streaming", [False, True])


@pytest.fixture(scope="module")
def c4(tmp_path_factory):
    """A mirror with four training and three validation shards, of unequal sizes, and WikiText's files."""
    root = tmp_path_factory.mktemp("c4")
    for split, count, sizes in (("train", 1024, [9, 30, 14, 50]), ("validation", 8, [7, 25, 12])):
        for index, size in enumerate(sizes):
            texts = make_texts(size, count + index)
            rows = [{"text": text, "timestamp": "2019-04-25T12:57:54Z", "url": "u"} for text in texts]
            write_jsonl(root / f"en/c4-{split}.{index:05}-of-{count:05}.json.gz", rows)
    for seed, split in enumerate(("train", "valid")):
        (root / f"wiki.{split}.tokens").write_text("\n".join(make_texts(40, seed)), encoding="utf-8")
    return str(root)


@pytest.fixture(scope="module")
def expected(c4, small):
    loaded = load_dataset("corpora", "c4", data_dir=c4, tokenizer=small, seq_len=32)
    blocks = {split: list(rows["input_ids"]) for split, rows in loaded.items()}
    assert all(len(set(map(tuple, each))) == len(each) > 50 for each in blocks.values())
    return blocks


@pytest.fixture(scope="module")
def wiki(c4, small):
    loaded = load_dataset("corpora", "wikitext-103-v1", data_dir=c4, tokenizer=small, seq_len=32)
    return {split: list(rows["input_ids"]) for split, rows in loaded.items()}


@pytest.fixture
def make(c4, small):
    def make(split="train", num_workers=0, batch_size=4, **options):
        return corpora.build_c4_dataloader(small, split, 32, batch_size, num_workers, **{"data_dir": c4, **options})

    return make


def blocks(loader):
    return flat(batch["input_ids"].tolist() for batch in loader)


@pytest.mark.builders
@both_ways
@pytest.mark.parametrize(
    ("options", "columns"),
    [
        ({}, {"input_ids", "attention_mask"}),
        ({"labels": True}, {"input_ids", "attention_mask", "labels"}),
        ({"boundaries": True}, {"input_ids", "position_ids", "labels"}),
        ({"packing": "best_fit"}, {"input_ids", "position_ids", "labels"}),
    ],
)
def test_a_batch_holds_the_datasets_columns_as_int64(make, c4, streaming, options, columns, small):
    loader = make("validation", streaming=streaming, **options)
    rows = load_dataset("corpora", "c4", data_dir=c4, split="validation", tokenizer=small, seq_len=32, **options)
    batch = next(iter(loader))
    assert isinstance(loader, torch.utils.data.DataLoader) and loader.batch_size == 4
    assert {name: column.dtype for name, column in batch.items()} == dict.fromkeys(columns, torch.int64)
    wanted = {"attention_mask": [[1] * 32] * 4, **rows[:4]}
    assert all(column.tolist() == wanted[name] for name, column in batch.items())


@both_ways
@pytest.mark.parametrize("num_workers", [0, 2])
def test_each_pass_is_a_new_order_of_every_block(make, expected, streaming, num_workers):
    loader, twin = (make("train", num_workers, streaming=streaming) for _ in range(2))
    batches = list(loader)
    first, second = blocks(batches), blocks(loader)
    assert sorted(first) == sorted(second) == sorted(expected["train"])
    assert expected["train"] != first != second
    assert {len(batch["input_ids"]) for batch in batches[:-1]} == {4}
    twin.set_epoch(1)
    assert blocks(twin) == second


@both_ways
def test_the_seed_decides_the_order(make, expected, streaming):
    assert blocks(make(streaming=streaming, seed=5)) == blocks(make(streaming=streaming, seed=5))
    assert blocks(make(streaming=streaming, seed=5)) != blocks(make(streaming=streaming))
    assert blocks(make(streaming=streaming, shuffle=False)) == expected["train"]
    assert blocks(make("validation", streaming=streaming)) == expected["validation"]


@pytest.mark.builders
def test_workers_do_not_change_a_prepared_order(make):
    assert blocks(make(num_workers=2)) == blocks(make())


def test_a_stream_mixes_the_blocks_of_one_unit(make, expected):
    places = [expected["train"].index(block) for block in blocks(make(streaming=True, num_shards=1, buffer_size=8))]
    assert sorted(places) == list(range(len(places))) != places


@pytest.mark.filterwarnings("ignore:.*do not divide among")
@pytest.mark.parametrize("seed", range(8))
def test_ranks_are_disjoint_and_lose_only_what_keeps_them_in_step(make, expected, seed):
    rng = random.Random(seed)
    split, streaming = ("train", "validation")[seed % 2], seed % 4 > 1
    options = {"world_size": rng.randint(2, 7), "batch_size": rng.randint(1, 9), "buffer_size": rng.randint(1, 40)}
    loaders = [make(split, streaming=streaming, rank=rank, **options) for rank in range(options["world_size"])]
    seen = flat(map(blocks, loaders))
    if split == "train" and not streaming:
        assert len({len(list(loader)) for loader in loaders} | {len(loader) for loader in loaders}) == 1
        assert len(set(map(tuple, seen))) == len(seen) > len(expected[split]) - len(loaders)
    else:
        assert sorted(seen) == sorted(expected[split])


@pytest.mark.parametrize(
    ("split", "world_size", "num_workers"), [("train", 1, 2), ("train", 5, 0), ("validation", 2, 2)]
)
def test_more_ranks_and_workers_than_units_share_the_blocks_evenly(c4, wiki, small, split, world_size, num_workers):
    options = {"data_dir": c4, "streaming": True, "world_size": world_size}
    shares = [
        blocks(corpora.build_wikitext_dataloader(small, split, 32, 4, num_workers, rank=rank, **options))
        for rank in range(world_size)
    ]
    assert sorted(flat(shares)) == sorted(wiki[split])
    assert max(map(len, shares)) - min(map(len, shares)) <= 1


def test_each_rank_and_worker_downloads_its_own_units(make, c4):
    with serve(Path(c4)) as server:
        read = []
        for rank in range(2):
            loader = make("train", 2, streaming=True, data_dir=server.url, num_shards=4, rank=rank, world_size=2)
            server.requests.clear()
            list(loader)
            read.append([name for name, _ in server.requests])
    assert [len(names) for names in read] == [2, 2] and len(set(flat(read))) == 4


def test_units_that_do_not_divide_among_the_ranks_are_reported(make):
    with pytest.warns(corpora.CorporaWarning, match="4 units do not divide among 3 ranks.*about 75%"):
        iter(make(streaming=True, rank=0, world_size=3))


@pytest.mark.builders
def test_only_the_requested_split_is_read(tmp_path):
    for name in ("val", "test"):
        (tmp_path / f"{name}.jsonl").write_text("not JSON\n" if name == "val" else '{"text": "one two three"}\n')
    files = {"validation": str(tmp_path / "val.jsonl"), "test": str(tmp_path / "test.jsonl")}
    loader = corpora.build_dataloader("files", GPT2, "test", 2, 4, 0, data_files=files)
    assert (len(blocks(loader)), corpora.ledger(loader).files_read) == (2, 1)


def test_without_torch_the_message_installs_torch(monkeypatch, small):
    monkeypatch.delitem(sys.modules, "corpora.training.block_loader", raising=False)
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(corpora.OptionError, match="Run pip install torch"):
        corpora.build_dataloader("redpajama_v2:demo", small)


def test_any_source_of_the_command(tmp_path, make, c4, small):
    def of(source, **options):
        return blocks(corpora.build_dataloader(source, small, seq_len=32, num_workers=0, **options))

    (tmp_path / "wiki.train.tokens").write_text(" = Rivers = \n \n" + " A river runs . \n" * 40)
    wiki = corpora.build_wikitext_dataloader(small, "train", 32, 8, 0, tmp_path / "cache", data_dir=tmp_path)
    assert of("wikitext103", data_dir=tmp_path) == blocks(wiki) != []
    assert of("wikitext103", name="wikitext-2-v1", data_dir=tmp_path) == of("wikitext2", data_dir=tmp_path)
    assert any((tmp_path / "cache").rglob("wikitext-103-v1*"))
    assert of("c4:en", data_dir=c4) == blocks(make())
    demo = load_dataset("redpajama_v2", "demo", split="train", tokenizer=small, seq_len=32)
    assert of("redpajama_v2", name="demo", shuffle=False) == list(demo["input_ids"])
    assert of("redpajama_v2:demo", shuffle=False) == list(demo["input_ids"])
    paths = [write_texts(tmp_path / f"{number}.jsonl", make_texts(5, number)) for number in range(2)]
    assert of(paths) == of(str(tmp_path / "*.jsonl")) != of(paths[0])


def test_the_pile_is_streamed_unless_told_otherwise():
    row = {"text": "one two three", "meta": {"pile_set_name": "ArXiv"}}
    with pa.output_stream("val.jsonl.zst") as file:
        file.write(json.dumps(row).encode())
    streamed = corpora.build_pile_dataloader(GPT2, "validation", 2, 4, 0, data_dir=".")
    prepared = corpora.build_pile_dataloader(GPT2, "validation", 2, 4, 0, None, False, data_dir=".")
    assert isinstance(streamed.dataset, torch.utils.data.IterableDataset)
    assert len(prepared) == 1 and blocks(streamed) == blocks(prepared)


@pytest.mark.builders
@both_ways
def test_a_spawned_worker_gets_no_data_in_its_pickle(make, streaming):
    loader = make("validation", streaming=streaming)
    expected = blocks(loader)
    copy = pickle.loads(pickle.dumps(loader.dataset))
    assert [block["input_ids"].tolist() for block in copy] == expected
    assert bytes(torch.tensor(expected[0], dtype=torch.int32).numpy()) not in pickle.dumps(loader.dataset)


@both_ways
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"split": "test"}, "Unknown split 'test'"),
        ({"sead": 1}, "Did you mean 'seed'"),
        ({"name": "realnewslike"}, "not a config of c4. Pass subset="),
        ({"batch_size": 0}, "batch_size must be greater than 0"),
        ({"num_workers": -1}, "num_workers must be a whole number of at least 0"),
        ({"rank": 2, "world_size": 2}, "rank is 2"),
        ({"world_size": 2}, "Pass rank as well"),
    ],
)
def test_mistakes_are_named(make, streaming, options, message):
    with pytest.raises(corpora.OptionError, match=message):
        make(streaming=streaming, **options)


@both_ways
def test_an_empty_result_says_why(c4, streaming, small):
    with pytest.raises(corpora.DataError, match="fill no block"):
        list(corpora.build_c4_dataloader(small, "train", 10**6, 4, 0, None, streaming, data_dir=c4))


def test_an_empty_stream_is_an_error_although_no_worker_sees_all_of_it(c4, small):
    with pytest.raises(corpora.DataError, match="The split train is empty.*Lower seq_len"):
        list(corpora.build_c4_dataloader(small, "train", 10**6, 4, 2, streaming=True, data_dir=c4))


@pytest.fixture(scope="module")
def two_ranks(c4, small, tmp_path_factory):
    """What kit/two_ranks.py saw in two gloo processes: for each case, each rank's epochs of batches."""
    out = tmp_path_factory.mktemp("ranks")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    group = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "WORLD_SIZE": "2", "OMP_NUM_THREADS": "1"}
    script = Path(__file__).parents[1] / "kit/two_ranks.py"
    ranks = [
        subprocess.Popen(
            [sys.executable, script, c4, small, out / rank],
            env={**os.environ, **group, "RANK": rank, "LOCAL_RANK": rank},
        )
        for rank in "01"
    ]
    try:
        assert [rank.wait(timeout=400) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    first, second = (json.loads((out / rank).read_text()) for rank in "01")
    return {case: (first[case], second[case]) for case in first}


@pytest.mark.parametrize("how", ["prepared", "streamed"])
class TestTwoRanks:
    @pytest.mark.parametrize("case", ["train", "train with workers"])
    def test_training_is_disjoint_and_in_step(self, two_ranks, expected, how, case):
        first, second = two_ranks[f"{how} {case}"]
        for ours, theirs in zip(first, second, strict=True):
            seen = flat(ours + theirs)
            assert len(ours) == len(theirs) > 10
            assert len(set(map(tuple, seen))) == len(seen) and all(block in expected["train"] for block in seen)
        assert first[0] != first[1]

    def test_validation_yields_every_block_once(self, two_ranks, expected, how):
        first, second = two_ranks[f"{how} validation"]
        assert first[0] and second[0] and sorted(flat(first[0] + second[0])) == sorted(expected["validation"])

    def test_a_world_size_of_one_turns_splitting_off(self, two_ranks, expected, how):
        assert [flat(epochs[0]) for epochs in two_ranks[f"{how} whole"]] == [expected["validation"]] * 2

    def test_accelerate_does_not_split_again(self, two_ranks, how):
        assert two_ranks[f"{how} accelerated train"] == two_ranks[f"{how} train"]
        assert two_ranks[f"{how} accelerated validation"] == two_ranks[f"{how} validation"]
        assert two_ranks[f"{how} made before the group"] == two_ranks[f"{how} train"]

    def test_accelerate_knows_the_last_batch(self, two_ranks, how):
        assert all(ends[-1] and not any(ends[:-1]) for ends in two_ranks[f"{how} ends"])

    def test_accelerate_splits_a_loader_that_does_not(self, two_ranks, expected, how):
        shares = [flat(epochs[0]) for epochs in two_ranks[f"{how} accelerated whole"]]
        assert set(map(tuple, flat(shares))) == set(map(tuple, expected["validation"]))
        assert max(map(len, shares)) <= len(expected["validation"]) // 2 + 4


def test_two_ranks_share_a_stream_of_one_unit(two_ranks, wiki):
    first, second = two_ranks["wikitext train"]
    for ours, theirs in zip(first, second, strict=True):
        seen = flat(ours + theirs)
        assert len(ours) == len(theirs) and all(block in wiki["train"] for block in seen)
        assert len(set(map(tuple, seen))) == len(seen) >= len(wiki["train"]) - 1
    assert first[0] != first[1]
    assert sorted(flat(flat(epochs[0] for epochs in two_ranks["wikitext validation"]))) == sorted(wiki["validation"])


def test_a_rank_without_blocks_is_an_error_on_every_rank(two_ranks):
    assert all("no step can be taken" in message for message in two_ranks["starved"])


def test_accelerate_in_one_process_keeps_the_epochs(make):
    from accelerate.data_loader import prepare_data_loader

    for streaming in (False, True):
        plain, prepared = make(streaming=streaming), prepare_data_loader(make(streaming=streaming))
        assert [blocks(prepared), blocks(prepared)] == [blocks(plain), blocks(plain)]
