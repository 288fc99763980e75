import hashlib
import itertools
import json
import logging
import shutil
import subprocess
import sys
import time
import traceback
from collections import defaultdict
from contextlib import nullcontext
from pathlib import Path

import datasets
import msgspec
import pytest
from click.testing import CliRunner
from datasets import load_dataset
from kit.command import corpora as command
from kit.hub import fake_hub, front_matter
from kit.inputs import GPT2, make_texts, with_eos, write_texts

import corpora
from corpora.cli.publish import publish as publish_command
from corpora.export.publish import of_build
from corpora.export.upload import upload
from corpora.token_files.manifest import read_manifest

TEXTS = make_texts(60)
IS_3X = datasets.__version__.startswith("3.")


@pytest.fixture
def hub(monkeypatch, tmp_path, builds):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    with fake_hub() as hub, monkeypatch.context() as logged_in:
        logged_in.setenv("HF_TOKEN", hub.token)
        yield hub


@pytest.fixture(scope="module")
def builds(tmp_path_factory, tokenizer):
    root = tmp_path_factory.mktemp("secret-place")
    texts = write_texts(root / "in/a.jsonl", TEXTS)
    tokenizer.save_pretrained(root / "tokenizer")
    for format in ("megatron", "llmc", "parquet"):
        corpora.build(texts, root / format, tokenizer=root / "tokenizer", format=format, shard_size=1500, workers=1)
    corpora.build(texts, root / "pair", tokenizer=root / "tokenizer", validation=0.3, workers=1)
    corpora.build(texts, root / "text", tokenizer=None, workers=1)
    (root / "in/wiki.test.raw").write_text(" = Rivers = \n A river runs . \n")
    corpora.build("wikitext-2-raw-v1", root / "wiki", data_dir=root / "in", split="test", workers=1)
    odd = write_texts(root / "other/a.jsonl", ["odd"])
    sources = [{"source": str(texts)}, {"source": str(odd), "label": "```\n<script>\n---"}, "redpajama_v2:demo"]
    corpora.build(sources, root / "mixed", tokenizer=root / "tokenizer", workers=1)
    return root


@pytest.fixture
def small_limits(hub, monkeypatch):
    """Two files to a commit and to a folder, sent one by one."""
    hub.limits.commit_operations, hub.limits.folder_files, hub.limits.tree_page = 3, 2, 3
    monkeypatch.setattr("corpora.export.upload.MAX_OPERATIONS", 3)
    monkeypatch.setattr("corpora.export.upload.BATCH_BYTES", 1)
    monkeypatch.setattr("corpora.export.publish.FILES_PER_FOLDER", 2)


@pytest.fixture
def no_waiting(hub, monkeypatch):
    """Waits pass on the Hub's clock only. Those of the double's own stalls are left alone."""
    monkeypatch.setattr(
        time, "sleep", lambda seconds, real=time.sleep: (real if seconds == 2 else hub.pass_time)(seconds)
    )


def old_names(count):
    """As the first release named a publication's files."""
    return [f"data/train-{number:05}-of-{count:05}-0123456789ab-corpora.parquet" for number in range(count)]


def publish(*args):
    return CliRunner().invoke(publish_command, list(map(str, args)), catch_exceptions=False).output


def data_files(hub, repo_id="user/data"):
    return [name for name in hub.files(repo_id) if name.endswith(".parquet")]


def card_of(hub):
    return hub.files("user/data")["README.md"].decode()


@pytest.mark.parametrize("format", ["megatron", "llmc", "parquet"])
def test_a_row_is_a_document_in_build_order(hub, builds, tokenizer, format):
    assert f"{hub.url}/datasets/user/data" in publish(builds / format, "user/data")
    expected = [{"doc_id": f"a.jsonl/{row}", "input_ids": ids} for row, ids in enumerate(with_eos(tokenizer, TEXTS))]
    assert len(data_files(hub)) == len(read_manifest(builds / format).shards) > 2
    assert list(load_dataset("user/data", split="train")) == expected
    assert list(load_dataset("user/data", split="train", streaming=True)) == expected


def test_the_command_publishes_what_stock_datasets_loads_without_us(hub, builds):
    command("publish", builds / "pair", "user/data", "--private", env=hub.env)
    code = (
        "import sys; sys.modules['corpora'] = None; from datasets import load_dataset; "
        "print(load_dataset('user/data').num_rows)"
    )
    output = subprocess.check_output([sys.executable, "-c", code], env={**hub.env, "CORPORA_NO_HOOK": "1"}, text=True)
    counts = {
        name: read_manifest(builds / "pair" / name).counts().documents_written for name in ("train", "validation")
    }
    assert output.strip() == str(counts) and hub.repos["user/data"].private


def test_a_build_without_a_tokenizer_keeps_its_columns(hub, builds):
    publish(builds / "text", "user/data")
    assert list(load_dataset("user/data", split="train")["text"]) == TEXTS


def test_a_split_keeps_its_name(hub, builds):
    for path, split in (("wiki", "test"), ("pair/validation", "validation")):
        publish(builds / path, f"user/{split}")
        assert list(load_dataset(f"user/{split}")) == [split]


def test_the_card_has_the_layout_the_credit_the_settings_and_the_ledger(hub, builds):
    publish(builds / "wiki", "user/data")
    card, manifest = card_of(hub), read_manifest(builds / "wiki")
    metadata = front_matter(card)
    assert metadata["license"] == "cc-by-sa-4.0"
    assert [config["config_name"] for config in metadata["configs"]] == ["default"]
    assert [feature["name"] for feature in metadata["dataset_info"]["features"]] == ["doc_id", "input_ids"]
    assert metadata["dataset_info"]["splits"] == [{"name": "test", "num_examples": 2}]
    assert "Pointer Sentinel Mixture Models" in card and str(manifest.counts()) in card
    settings = json.loads(card.partition("```json")[2].partition("```")[0])
    assert (settings["tokenizer"]["name"], settings["sources"][0]["eos"]) == (GPT2, "none")


@pytest.mark.builders
def test_several_sources_are_told_apart_and_users_text_stays_text(hub, builds):
    publish(builds / "mixed", "user/data")
    rows, card = load_dataset("user/data", split="train"), card_of(hub)
    assert len(set(zip(rows["source"], rows["doc_id"], strict=True))) == len(rows) > len(set(rows["doc_id"]))
    assert "Common Crawl" in card and "licence is not stated" in card
    assert "<script>" in card.partition("\n````json\n")[2].partition("\n````\n")[0]


@pytest.mark.parametrize("name", ["megatron", "text", "wiki", "mixed"])
def test_no_local_path_or_token_leaves_the_machine(hub, builds, name):
    publish(builds / name, "user/data")
    sent = [data for files in hub.repos["user/data"].commits.values() for data in files.values()]
    everything = b"".join(sent) + str([rows[:] for rows in load_dataset("user/data").values()]).encode()
    for secret in (builds.name, str(builds.parent), str(Path.home()) + "/", hub.token):
        assert secret.encode() not in everything


@pytest.mark.builders
def test_an_interrupted_upload_does_not_load_and_is_resumed(hub, builds, small_limits):
    hub.fault = lambda path: 400 if path.startswith("lfs/") and len(hub.uploads) == 2 else None
    with pytest.raises(corpora.NetworkError, match="HTTP 400.*run the command again"):
        publish(builds / "megatron", "user/data")
    assert len(data_files(hub)) == 2
    with pytest.raises(FileNotFoundError):
        load_dataset("user/data")

    hub.fault = lambda path: None
    hub.blobs.clear()  # so that the Hub's own check for known content cannot be what saves the work
    publish(builds / "megatron", "user/data")
    assert len(hub.uploads) == len(set(hub.uploads)) == len(data_files(hub))
    assert len(load_dataset("user/data", split="train")) == len(TEXTS)
    num_commits = len(hub.repos["user/data"].commits)
    publish(builds / "megatron", "user/data")
    assert len(hub.repos["user/data"].commits) == num_commits


def test_files_in_several_folders_and_commits_load_in_order(hub, builds, small_limits):
    publish(builds / "megatron", "user/data")
    assert len({name.rpartition("/")[0] for name in data_files(hub)}) > 1
    assert list(load_dataset("user/data", split="train")["doc_id"]) == [f"a.jsonl/{row}" for row in range(len(TEXTS))]


def test_over_ten_thousand_files_replace_a_full_folder_within_every_limit(hub, builds, monkeypatch, tmp_path):
    manifest = read_manifest(builds / "megatron")
    many = msgspec.structs.replace(manifest, shards=manifest.shards[:1] * 10_001)
    monkeypatch.setattr("corpora.export.publish.read_manifest", lambda folder: many)
    monkeypatch.setattr("corpora.export.publish.check_sizes", lambda folder, manifest: None)
    monkeypatch.setattr("corpora.export.publish._as_parquet", lambda *args: tmp_path / "tiny")
    (tmp_path / "tiny").write_bytes(b"tiny")
    hub.blobs[hashlib.sha256(b"tiny").hexdigest()] = b"tiny"  # so that no time goes into sending it
    hub.seed("user/data", {"README.md": b"Old", **dict.fromkeys(old_names(10_000), b"old")})
    publication = of_build(builds / "megatron", "user/data")
    upload(publication)
    assert sorted(data_files(hub)) == list(publication.files) and len(publication.files) == 10_001
    assert hub.counts["api"] < 500


@pytest.mark.parametrize("overlaps_the_hour", [False, True])
def test_an_earlier_releases_files_go_after_the_card_and_the_users_stay(hub, builds, no_waiting, overlaps_the_hour):
    hub.limits.commits_an_hour = 2 if overlaps_the_hour else 128
    hub.seed("user/data", {"README.md": b"Old", "data/mine.txt": b"", **dict.fromkeys(old_names(250), b"old")})
    with pytest.warns(corpora.CorporaWarning, match="goes on in 60 minutes") if overlaps_the_hour else nullcontext():
        publish(builds / "megatron", "user/data")
    assert set(hub.files("user/data")) == {"README.md", "data/mine.txt", *of_build(builds / "megatron", "u/d").files}
    for files in hub.repos["user/data"].commits.values():
        assert files["README.md"] != b"Old" or files.keys() >= set(old_names(250))


@pytest.mark.parametrize("fault", [503, "drop", "stall"])
def test_each_call_may_fail_once(hub, builds, no_waiting, monkeypatch, fault):
    monkeypatch.setenv("CORPORA_HTTP_TIMEOUT", "0.3" if fault == "stall" else "30")
    hub.seed("user/data", {"README.md": b"Old", **dict.fromkeys(old_names(2), b"old")})
    is_faulty = defaultdict(lambda: itertools.cycle([True, False, False, False]))
    hub.fault = lambda path: fault if (fault != "stall" or "/commit/" in path) and next(is_faulty[path]) else None
    publish(builds / "text", "user/data")
    assert set(data_files(hub)) == set(of_build(builds / "text", "user/data").files)
    assert len(hub.repos["user/data"].commits) == 3


def test_a_stall_ends_in_a_timeout(hub, builds, monkeypatch):
    monkeypatch.setenv("CORPORA_HTTP_TIMEOUT", "0.2")
    monkeypatch.setenv("CORPORA_HTTP_RETRIES", "0")
    hub.fault = lambda path: "stall"
    with pytest.raises(corpora.NetworkError, match="Timeout"):
        publish(builds / "text", "user/data")


def test_the_rate_limit_is_waited_out(hub, builds, no_waiting):
    hub.use_up_quotas(250)
    publish(builds / "text", "user/data")
    assert data_files(hub) and [path for path, _ in hub.requests].count("api/repos/create") == 2


def test_no_card_names_files_that_someone_removed_meanwhile(hub, builds, small_limits):
    def remove_the_first_commits_files(path):
        if path.startswith("lfs/") and len(hub.uploads) == 2:
            hub.seed("user/data", {})

    hub.fault = remove_the_first_commits_files
    with pytest.raises(corpora.NetworkError, match="was removed from user/data during the upload"):
        publish(builds / "megatron", "user/data")
    assert "Ledger" not in hub.files("user/data").get("README.md", b"").decode()


@pytest.mark.parametrize("status", [403, 503])
def test_a_failure_shows_no_signed_address_or_token(hub, builds, no_waiting, monkeypatch, caplog, status):
    monkeypatch.setattr(logging.getLogger("huggingface_hub"), "propagate", True)
    monkeypatch.setenv("CORPORA_HTTP_RETRIES", "0")
    echo = {"X-Error-Message": f"{hub.token} may not use {hub.url}/lfs/a?Signature=SIGNED"}
    hub.fault = lambda path: (status, echo) if path.startswith("lfs/") else None
    with pytest.raises(corpora.NetworkError, match=f"HTTP {status}") as raised:
        publish(builds / "text", "user/data")
    said = "".join(traceback.format_exception(raised.value)) + caplog.text
    assert "SIGNED" not in said and hub.token not in said and raised.value.__context__ is None


def test_offline_nothing_is_asked(hub, builds):
    done = command("publish", builds / "text", "user/data", env={**hub.env, "HF_HUB_OFFLINE": "1"}, ok=False)
    assert "HF_HUB_OFFLINE is set" in done.stderr and not hub.requests


def test_a_new_build_replaces_the_old_one_at_once_and_nothing_else(hub, builds, small_limits):
    hub.seed("user/data", {"README.md": b"Mine", "data/mine.parquet": b"kept"})
    with pytest.warns(corpora.CorporaWarning, match="card of user/data is being replaced"):
        publish(builds / "text", "user/data")
    hub.fault = lambda path: 400 if path.startswith("lfs/") and len(hub.uploads) == 3 else None
    with pytest.raises(corpora.NetworkError):
        publish(builds / "megatron", "user/data")
    assert list(load_dataset("user/data", split="train")["text"]) == TEXTS
    hub.fault = lambda path: None
    publish(builds / "megatron", "user/data")
    assert set(data_files(hub)) == {"data/mine.parquet", *of_build(builds / "megatron", "user/data").files}


def test_a_dry_run_shows_the_upload_and_contacts_nobody(hub, builds):
    output = publish(builds / "megatron", "user/data", "--dry-run")
    assert hub.requests == []
    publish(builds / "megatron", "user/data")
    assert card_of(hub) in output and all(name in output for name in data_files(hub))


def test_private_data_never_goes_to_a_public_repository(hub, builds):
    hub.seed("user/data", {"notes.txt": b""})
    with pytest.raises(corpora.OptionError, match="exists and is public"):
        publish(builds / "megatron", "user/data", "--private")
    assert hub.uploads == []


def test_a_changed_shard_is_not_published(hub, builds, tmp_path):
    shard = next(Path(shutil.copytree(builds / "megatron", tmp_path / "build")).glob("*0.bin"))
    shard.write_bytes(shard.read_bytes()[::-1])
    with pytest.raises(corpora.BuildError, match="shard-00000.bin has changed"):
        publish(tmp_path / "build", "user/data")
    assert hub.uploads == []


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["in", "user/data"], "is not a build"),
        (["megatron", "a/b/c"], "not the id of a repository"),
        (["redpajama_v2", "user/data"], "add --script"),
        (["megatron", "user/data", "--script"], "Unknown builder"),
        (["megatron", "user/scripted"], "holds scripted.py"),
        (["corpora", "user/filled", "--script"], "holds Parquet"),
    ],
)
def test_mistakes_are_named(hub, builds, monkeypatch, args, message):
    monkeypatch.chdir(builds)
    hub.seed("user/scripted", {"scripted.py": b""})
    hub.seed("user/filled", {"a.parquet": b""})
    with pytest.raises(corpora.CorporaError, match=message):
        publish(*args)


def test_a_missing_or_wrong_token_is_one_message(hub, builds, tmp_path):
    with pytest.MonkeyPatch.context() as logged_out:
        logged_out.setattr("huggingface_hub.constants.HF_TOKEN_PATH", str(tmp_path / "none"))
        for token, message in (("", "hf auth login"), ("hf_wrong", "HTTP 401")):
            logged_out.setenv("HF_TOKEN", token)
            with pytest.raises(corpora.CorporaError, match=message) as raised:
                publish(builds / "megatron", "user/data")
            assert "hf_wrong" not in str(raised.value)


@pytest.mark.builders
def test_a_script_loads_on_3x_and_says_so(hub):
    assert "Only datasets 3.x" in publish("redpajama_v2", "user/script", "--script")
    card = hub.files("user/script")["README.md"].decode()
    assert "only `datasets` 3.x" in card and front_matter(card)["pretty_name"] == "RedPajama-V2"
    assert not any(b"pip install llm-corpora" in data for data in hub.files("user/script").values())
    if IS_3X:
        options = {"split": "train", "partition": "head_middle", "filters": "gopher"}
        loaded = load_dataset("user/script", "demo", trust_remote_code=True, **options)
        assert list(loaded) == list(load_dataset("redpajama_v2", "demo", **options))
    else:
        with pytest.raises(RuntimeError, match="scripts are no longer supported"):
            load_dataset("user/script", "demo")


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize(
    "what",
    [
        *("rows", "documents", "tokens", "packed"),
        *(pytest.param(what, marks=pytest.mark.builders) for what in ("typed", "blocks", "dict")),
    ],
)
def test_push_to_hub_works_on_what_we_return(hub, builds, what, streaming):
    tokenizer = str(builds / "tokenizer")
    files = {"path": "corpora", "name": "files", "data_files": str(builds / "in/a.jsonl"), "split": "train"}
    demo = {"path": "redpajama_v2", "name": "demo", "split": "train"}
    options = {
        "rows": demo,
        "typed": {**demo, "typed": True},
        "documents": {**files, "tokenizer": tokenizer},
        "blocks": {**files, "tokenizer": tokenizer, "seq_len": 64, "packing": "best_fit"},
        "tokens": {**files, "name": "tokens", "data_files": str(builds / "llmc"), "seq_len": 64},
        "packed": files,
        "dict": {**files, "split": None},
    }
    ours = load_dataset(**options[what], streaming=streaming)
    ours = corpora.pack(ours, tokenizer, seq_len=64) if what == "packed" else ours
    ours.push_to_hub("user/data")
    assert list(load_dataset("user/data", split="train")) == list(ours["train"] if what == "dict" else ours) != []
    assert builds.name not in card_of(hub)
