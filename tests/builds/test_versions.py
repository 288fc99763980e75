"""A build holds one version of each input: what counts as a change, and what it costs to find out."""

import gzip
import json
import os
import random
import shutil
from contextlib import nullcontext
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xxhash
from kit.builds import files_of, manifest_of, table_of
from kit.command import corpora as command
from kit.hub import fake_hub
from kit.inputs import make_texts, write_jsonl, write_texts
from kit.server import serve

import corpora
from corpora import BuildError, CorporaWarning
from corpora.builds import versions
from corpora.builds.parts import Parts
from corpora.builds.sealing import Sealing
from corpora.io import cutting
from corpora.sources import data_files

NAMES = ["a.jsonl", "large.jsonl", "large.parquet"]


@pytest.fixture
def data(small_tasks, monkeypatch):
    """A whole file, and two that are read in pieces."""
    monkeypatch.setattr(cutting, "PIECE_BYTES", 4000)
    monkeypatch.setattr(data_files, "UNIT_BYTES", 0)
    write_texts(Path("data/a.jsonl"), make_texts(3))
    write_texts(Path("data/large.jsonl"), make_texts(40, 1))
    table = pa.table({"text": make_texts(40, 2)})
    pq.write_table(table, "data/large.parquet", row_group_size=4, compression="none", write_statistics=False)
    return Path("data")


@pytest.fixture
def hashed(monkeypatch):
    extents, real = [], versions.hash_of
    monkeypatch.setattr(versions, "hash_of", lambda extent: extents.append(extent) or real(extent))
    return extents


def build(sources="data", out="out", **options):
    return corpora.build(sources, out, **{"workers": 1, "shard_size": 3000, **options})


def refuse_to_run(*_):
    raise KeyboardInterrupt


def begin(monkeypatch, is_finished, **options):
    if is_finished:
        return build(**options)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Sealing, "run", refuse_to_run)
        build(**options)
    return None


def edit_unseen(path, seed=0):
    """Change one word, and keep the size, the modification time and the inode."""
    status, content = path.stat(), path.read_bytes()
    place = content.index(b" river", random.Random(seed).randrange(content.rindex(b" river") + 1))
    path.write_bytes(content[:place] + b" liver" + content[place + 6 :])
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def listed(out="out"):
    lines = map(json.loads, gzip.decompress(Path(out, "inputs.jsonl.gz").read_bytes()).splitlines())
    return {name: version for _, name, _, version in lines}


@pytest.mark.parametrize("is_finished", [True, False])
@pytest.mark.parametrize("options", [{}, {"max_tokens": 5000}])
def test_a_copy_of_the_inputs_costs_no_reading_and_gives_the_same_bytes(data, monkeypatch, is_finished, options):
    build(out="whole", **options)
    begin(monkeypatch, is_finished, **options)
    shutil.copytree(data, "copy", copy_function=shutil.copyfile)
    monkeypatch.setattr(Parts, "run", refuse_to_run)
    build("copy", **options)
    assert files_of(Path("out")) == files_of(Path("whole"))


@pytest.mark.parametrize("is_finished", [True, False])
@pytest.mark.parametrize("name", NAMES)
def test_an_edit_that_keeps_size_and_time_is_refused_by_name(data, monkeypatch, is_finished, name):
    begin(monkeypatch, is_finished)
    original = (data / name).read_bytes()
    for seed in range(4):
        edit_unseen(data / name, seed)
        with pytest.raises(BuildError, match=f"input {name}: has changed"):
            build()
        (data / name).write_bytes(original)
    assert build().documents_written == 83


def test_an_older_file_that_takes_an_inputs_place_is_noticed(data):
    shutil.copytree(data, "older")
    edit_unseen(Path("older/a.jsonl"))
    build()
    data.rename("gone")
    Path("older").rename(data)
    with pytest.raises(BuildError, match="input a.jsonl: has changed"):
        build()


@pytest.mark.parametrize("is_finished", [True, False])
def test_each_byte_is_hashed_once_and_again_only_after_a_touch(data, monkeypatch, hashed, is_finished):
    begin(monkeypatch, is_finished)
    assert len(hashed) == len(set(hashed))
    hashed.clear()
    build()
    assert not hashed
    os.utime(data / "large.jsonl", (1e9, 1e9))
    build(), build()
    assert [Path(extent.path).name for extent in hashed] == ["large.jsonl"]
    assert listed()["large.jsonl"] == xxhash.xxh3_64_hexdigest((data / "large.jsonl").read_bytes())


def test_a_limit_hashes_only_the_files_that_it_takes(data):
    build(max_tokens=500)
    assert {name for name, version in listed().items() if version} == {row["file"] for row in table_of(Path("out"))}


def test_a_limit_hashes_only_the_row_groups_that_it_takes(data, hashed):
    build(data / "large.parquet", max_tokens=500)
    assert [extent.parquet_piece is not None for extent in hashed] == [True]
    texts, (first, *_) = make_texts(40, 2), table_of(Path("out"))
    for row, is_taken in [((first["row"] + 20) % 40, False), (first["row"], True)]:
        content = (data / "large.parquet").read_bytes()
        (data / "large.parquet").write_bytes(content.replace(texts[row].encode(), b"9" + texts[row].encode()[1:]))
        with pytest.raises(BuildError, match="large.parquet: has changed") if is_taken else nullcontext():
            build(data / "large.parquet", max_tokens=500)


def test_a_repair_never_takes_from_a_changed_input(data):
    build(format="parquet")
    Path("out/shard-00000.parquet").unlink()
    edit_unseen(data / "a.jsonl")
    with pytest.raises(BuildError, match="input a.jsonl"):
        build(format="parquet")
    assert not Path("out/shard-00000.parquet").exists()


def before_each_task(monkeypatch, action):
    """Returns the list of the tasks that were started, which is also what `action` is given."""
    real, ran = Parts.run, []

    def run(parts, task):
        ran.append(task)
        action(ran)
        real(parts, task)

    monkeypatch.setattr(Parts, "run", run)
    return ran


@pytest.mark.parametrize(
    "touch",
    [
        lambda path: os.utime(path, (1e9, 1e9)),
        lambda path: path.chmod(0o400),
        lambda path: os.link(path, "backup"),
        lambda path: os.replace(shutil.copyfile(path, "copy"), path),
    ],
)
def test_a_touch_during_a_run_neither_stops_it_nor_loses_work(data, monkeypatch, touch):
    build(out="whole")
    ran = before_each_task(monkeypatch, lambda ran: ran == [0, 1, 2] and touch(data / "large.jsonl"))
    build(iter(["data"]))
    assert ran[:5] == [0, 1, 2, 2, 3]
    assert files_of(Path("out")) == files_of(Path("whole"))


def test_an_edit_during_a_run_of_what_was_read_is_refused_by_name(data, monkeypatch):
    before_each_task(monkeypatch, lambda ran: ran == [0, 1, 2] and edit_unseen(data / "large.jsonl"))
    with pytest.raises(BuildError, match="input large.jsonl: has changed"):
        build()


def test_a_file_that_keeps_being_written_stops_the_run(data, monkeypatch):
    before_each_task(monkeypatch, lambda ran: os.utime(data / "a.jsonl", (len(ran), len(ran))))
    with pytest.raises(BuildError, match="a.jsonl was changed, moved or touched"):
        build()


def test_a_sealed_shard_is_not_kept_if_its_lost_task_reads_another_version(data, monkeypatch):
    def seal_only_the_first(sealing, task, real=Sealing.run):
        return refuse_to_run() if task else real(sealing, task)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Sealing, "run", seal_only_the_first)
        build(tokenizer=None)
    next(Path("out").rglob("00000.record")).write_bytes(b"damaged")
    edit_unseen(data / "a.jsonl")
    build(tokenizer=None), build(out="whole", tokenizer=None)
    assert files_of(Path("out")) == files_of(Path("whole"))


@pytest.mark.parametrize("is_finished", [True, False])
def test_an_address_that_is_signed_anew_is_the_same_input_while_its_stamp_is(data, monkeypatch, is_finished):
    with serve(data.absolute()) as server:
        begin(monkeypatch, is_finished, sources=f"{server.url}/large.jsonl?X-Amz-Signature=SECRET1")
        monkeypatch.setattr(Parts, "run", refuse_to_run)
        build(f"{server.url}/large.jsonl?X-Amz-Signature=SECRET2")
        assert b"SECRET" not in b"".join(files_of(Path("out")).values()) + str(listed()).encode()
        write_texts(data / "large.jsonl", [text.replace("river", "liver") for text in make_texts(40, 1)])
        with pytest.raises(BuildError, match="input large.jsonl: has changed"):
            build(f"{server.url}/large.jsonl?X-Amz-Signature=SECRET2")


def test_a_mirror_that_is_updated_between_two_tasks_is_not_mixed(tmp_path, monkeypatch):
    def write_mirror(text):
        for number in range(2):
            rows = [{"text": text, "timestamp": "2019-04-25T12:57:54Z", "url": "a"}]
            write_jsonl(tmp_path / f"en/c4-train.{number:05}-of-01024.json.gz", rows)

    def update_afterwards(parts, task, real=Parts.run):
        real(parts, task)
        if task == 0:
            write_mirror("the second version")

    write_mirror("first")
    monkeypatch.setattr(Parts, "run", update_afterwards)
    with serve(tmp_path) as server, pytest.raises(BuildError, match="c4-train.00000-of-01024.json.gz"):
        build("c4", data_dir=server.url, num_shards=2)


@pytest.mark.parametrize("is_finished", [True, False])
@pytest.mark.parametrize("sources", ["c4", "hf://datasets/allenai/c4/en/*.json.gz"])
def test_a_new_commit_on_the_hub_is_a_change_only_if_a_files_hash_is(monkeypatch, is_finished, sources):
    def commit(text, readme):
        row = json.dumps({"text": text, "timestamp": "2019-04-25T12:57:54Z", "url": "a"}).encode()
        shard = gzip.compress(row, 0, mtime=0)
        hub.seed("allenai/c4", {"en/c4-train.00000-of-01024.json.gz": shard, "README.md": readme})

    options = {"sources": sources, "tokenizer": None, "allow_large": True}
    with fake_hub() as hub:
        commit("old", b"1")
        begin(monkeypatch, is_finished, **options)
        commit("new", b"1")
        with pytest.raises(BuildError, match="00000-of-01024.json.gz: has changed"):
            build(**options)
        commit("old", b"2")
        build(out="whole", **options)
        monkeypatch.setattr(Parts, "run", refuse_to_run)
        build(**options)
    assert is_finished or files_of(Path("out")) == files_of(Path("whole"))


@pytest.mark.parametrize("is_finished", [True, False])
def test_a_build_keeps_the_split_special_tokens_that_it_recorded(monkeypatch, is_finished):
    write_texts(Path("data/a.jsonl"), ["a <|endoftext|> b"])
    begin(monkeypatch, is_finished, split_special_tokens=False)
    assert build().tokens_written == 5
    with pytest.raises(BuildError, match="split_special_tokens: was false, is true"):
        build(split_special_tokens=True)
    with pytest.warns(CorporaWarning, match="--no-split-special-tokens") as caught:
        assert build(overwrite=True).tokens_written > 5
    assert len(caught) == 1


def test_the_command_takes_the_choice_and_prints_the_eos():
    done = command("build", write_texts(Path("a.jsonl"), ["a"]), "--no-split-special-tokens", "--out", "out")
    assert "EOS token: <|endoftext|> (id 50256)" in done.stdout
    assert manifest_of(Path("out"))["settings"]["split_special_tokens"] is False
