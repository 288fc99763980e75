"""The `datasets` cache serves only the current version of its inputs, at little cost, and also offline."""

import errno
import gzip
import json
import os
import subprocess
import sys
import warnings
from pathlib import Path

import pytest
from datasets import load_dataset, load_dataset_builder
from huggingface_hub import constants
from kit.hub import fake_hub
from kit.inputs import write_texts
from kit.server import serve

from corpora import BuildError, CorporaWarning, NetworkError

pytestmark = pytest.mark.builders

SHARD = "en/c4-train.00000-of-01024.json.gz"
C4 = {"num_shards": 1, "splits": "train"}


def c4_shard(*texts):
    pages = (json.dumps({"text": text, "timestamp": "", "url": ""}) + "\n" for text in texts)
    return gzip.compress("".join(pages).encode(), mtime=0)


def put(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content)


def texts(name, **options):
    return list(load_dataset("corpora", name, split="train", cache_dir="cache", **options)["text"])


def test_a_local_file_that_is_replaced_at_the_same_size_and_time_is_read_again():
    for text in ("old", "new"):
        write_texts(Path("a.jsonl"), [text])
        os.utime("a.jsonl", (1e9, 1e9))
        assert texts("files", data_files="a.jsonl") == [text]


@pytest.mark.parametrize("etags", [True, False])
def test_a_changed_mirror_is_read_again(tmp_path, etags):
    with serve(tmp_path, etags=etags) as server:
        for version in (["old"], ["new"], ["more", "rows"], ["old"]):
            put(tmp_path / SHARD, c4_shard(*version))
            assert texts("c4", data_dir=server.url, **C4) == version
        server.requests.clear()
        assert texts("c4", data_dir=server.url, **C4) == ["old"]
    assert [name for name, _ in server.requests].count(SHARD) == (1 if etags else 2)
    assert len(list(Path("cache").rglob("*.arrow"))) == 3


@pytest.mark.parametrize(
    ("name", "options"), [("c4", C4), ("files", {"data_files": "hf://datasets/allenai/c4/en/*.json.gz"})]
)
def test_a_moved_branch_is_read_again_and_a_hit_costs_one_request(name, options, monkeypatch):
    with fake_hub() as hub:
        for text in ("old", "new"):
            hub.seed("allenai/c4", {SHARD: c4_shard(text)})
            assert texts(name, **options) == [text]
        hub.requests.clear()
        assert texts(name, **options) == ["new"]
        assert len(hub.requests) == 1

        hub.seed("allenai/c4", {SHARD: c4_shard("new"), "README.md": b"Only the card has changed."})
        assert texts(name, **options) == ["new"]
        assert len(list(Path("cache").rglob("*.arrow"))) == 2

        hub.requests.clear()
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
        with warnings.catch_warnings():
            warnings.simplefilter("error", CorporaWarning)
            assert texts(name, **options) == ["new"]
        with pytest.raises(NetworkError, match="HF_HUB_OFFLINE"):
            texts(name, on_error="skip", **options)
        assert not hub.requests


def test_a_hit_on_a_pinned_commit_costs_no_request():
    with fake_hub() as hub:
        commit = hub.seed("allenai/c4", {SHARD: c4_shard("pinned")})
        texts("c4", revision=commit, **C4)
        hub.requests.clear()
        assert texts("c4", revision=commit, **C4) == ["pinned"]
        assert not hub.requests


def test_a_host_that_is_down_gets_one_try_if_there_is_a_finished_entry(tmp_path):
    write_texts(tmp_path / "a.jsonl", ["kept"])
    with serve(tmp_path) as server:
        options = {"data_files": f"{server.url}/a.jsonl"}
        texts("files", **options)
        server.fault = lambda name: 503
        server.requests.clear()
        with pytest.warns(CorporaWarning, match="loaded from the cache.*cannot be reached"):
            assert texts("files", **options) == ["kept"]
        assert len(server.requests) == 1
        with pytest.raises(NetworkError, match="gave up"):
            texts("files", download_mode="force_redownload", **options)
        server.fault = lambda name: 403  # a refusal is an answer
        with pytest.raises(NetworkError, match="403"):
            texts("files", **options)


def test_a_local_change_is_noticed_while_the_remote_files_beside_it_cannot_be_reached(tmp_path):
    write_texts(tmp_path / "far.jsonl", ["far"])
    write_texts(Path("near/a.jsonl"), ["near"])
    with serve(tmp_path) as server:
        options = {"data_files": ["near", f"{server.url}/far.jsonl"]}
        assert texts("files", **options) == ["near", "far"]
        server.fault = lambda name: 503
        write_texts(Path("near/b.jsonl"), ["added"])
        with pytest.raises(NetworkError):
            texts("files", **options)


def test_a_new_signature_is_the_same_input_and_no_secret_is_stored(tmp_path):
    write_texts(tmp_path / "a.jsonl", ["one"])
    with serve(tmp_path) as server:
        url = server.url.replace("//", "//user:SECRET@") + "/a.jsonl"
        for query in ("lang=SECRET&sig=SECRET1", "lang=SECRET&sig=SECRET2", "lang=other&sig=SECRET2"):
            texts("files", data_files=f"{url}?{query}", storage_options={"headers": {"X-Key": "SECRET"}})
    assert len(list(Path("cache").rglob("*.arrow"))) == 2
    for path in Path("cache").rglob("*"):
        assert "SECRET" not in path.name and (path.is_dir() or b"SECRET" not in path.read_bytes())


def test_a_builder_asks_nothing_until_its_cache_is_used(tmp_path):
    with serve(tmp_path) as server:
        for version in (["old"], ["new", "rows"], ["old"]):
            put(tmp_path / SHARD, c4_shard(*version))
            texts("c4", data_dir=server.url, **C4)
        put(tmp_path / SHARD, c4_shard("new", "rows"))
        server.requests.clear()
        builder = load_dataset_builder("corpora", "c4", data_dir=server.url, cache_dir="cache", **C4)
        assert not server.requests
        assert list(builder.as_dataset("train")["text"]) == ["new", "rows"]
        assert builder.info.splits["train"].num_examples == 2


@pytest.mark.skipif(sys.platform != "linux", reason="it forks")
def test_processes_that_start_together_share_the_check(tmp_path):
    put(tmp_path / SHARD, c4_shard("one"))
    code = f"""
import multiprocessing, sys, datasets

def load(barrier):
    builder = datasets.load_dataset_builder("corpora", "c4", data_dir=sys.argv[1], cache_dir="cache", **{C4})
    barrier.wait()
    builder.download_and_prepare()

context = multiprocessing.get_context("fork")
barrier = context.Barrier(3)
ranks = [context.Process(target=load, args=[barrier]) for _ in range(3)]
[rank.start() for rank in ranks], [rank.join() for rank in ranks]
sys.exit(any(rank.exitcode for rank in ranks))
"""
    with serve(tmp_path) as server:
        texts("c4", data_dir=server.url, **C4)
        server.requests.clear()
        subprocess.run([sys.executable, "-c", code, server.url], check=True)
    assert [name for name, _ in server.requests].count(SHARD) == 1


@pytest.mark.parametrize("num_proc", [None, 2])
def test_a_disk_that_takes_no_more_is_named(tmp_path, num_proc):
    resource = pytest.importorskip("resource")
    for index in range(2):
        put(tmp_path / SHARD.replace("00000", f"{index:05}"), c4_shard(*["word " * 1000] * 1000))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2_000_000, limits[1]))
    try:
        with pytest.raises(BuildError, match=f"in cache: {os.strerror(errno.EFBIG)}.*cache_dir"):
            texts("c4", data_dir=str(tmp_path), num_proc=num_proc)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
