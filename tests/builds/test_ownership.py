"""A build removes or replaces only the files that a record proves to be its own."""

import errno
import json
import os
import shutil
from pathlib import Path

import pytest
from kit.builds import files_of
from kit.inputs import make_texts, write_texts
from kit.killing import killed_at

import corpora
from corpora import BuildError
from corpora.builds.parts import Parts
from corpora.io.atomic import temporary_name

OUT = Path("out")
NAMES = ["manifest.json", "inputs.jsonl.gz", "shard-00002.parquet", "documents/shard-00002.parquet"]


def build(out=OUT, **options):
    if not Path("a.jsonl").exists():
        write_texts(Path("a.jsonl"), make_texts(30))
    return corpora.build("a.jsonl", out, **{"tokenizer": None, "workers": 1, "shard_size": 2000, **options})


@pytest.fixture
def whole():
    build("whole")
    assert Path("whole/shard-00002.parquet").exists()
    return files_of(Path("whole"))


def put(name, text="mine"):
    (OUT / name).parent.mkdir(parents=True, exist_ok=True)
    (OUT / name).write_text(text)


def assert_refused(name, **options):
    before = files_of(OUT)
    for overwrite in (False, True):
        with pytest.raises(BuildError, match=name):
            build(overwrite=overwrite, **options)
    assert files_of(OUT).items() >= before.items()


def drop_receipts():
    """Turn the unfinished build into one whose work plan has version 1."""
    path = OUT / ".corpora-work/plan.json"
    shutil.rmtree(path.with_name("receipts"))
    path.write_text(json.dumps({key: json.loads(path.read_text())[key] for key in ("folder", "plan")}))


@pytest.mark.parametrize("name", [*NAMES, "shard-00099.bin", ".corpora-work/plan.json", ".corpora-lock"])
def test_no_layout_of_the_users_files_passes_for_a_build(name):
    for each in ("documents/thesis.txt", ".corpora-work/notes.txt", name):
        put(each)
    assert_refused(name)


@pytest.mark.parametrize("damage", [os.remove, lambda path: os.truncate(path, 50)])
def test_without_a_valid_manifest_nothing_is_removed(damage):
    build()
    damage(OUT / "manifest.json")
    assert_refused("is damaged|is in the way")


def test_files_and_folders_that_only_resemble_ours_stay(whole):
    mine = [".corpora-work/0123abcd/a", ".notes.corpora-tmp", temporary_name(Path("report.html")).name, "documents/a"]
    for name in mine:
        put(name)
    (OUT / "train").mkdir()
    build(shard_size=500)
    build(overwrite=True)
    assert files_of(OUT) == {**whole, **dict.fromkeys(mine, b"mine")}
    assert (OUT / "train").is_dir()


@pytest.mark.parametrize("has_hard_links", [True, False])
@pytest.mark.parametrize("name", ["manifest.json", "shard-00002.parquet", "documents/shard-00002.parquet"])
def test_a_file_that_arrives_during_the_run_is_not_replaced(whole, monkeypatch, name, has_hard_links):
    def refuse(*args):
        raise OSError(errno.EPERM, "Operation not permitted")

    if not has_hard_links:
        monkeypatch.setattr(os, "link", refuse)
    with monkeypatch.context() as patch:
        patch.setattr(Parts, "prepare", lambda parts, tasks: put(name))
        with pytest.raises(BuildError, match=f"{name} is in the way"):
            build()
    assert_refused(name)
    assert (OUT / name).read_text() == "mine"
    (OUT / name).unlink()
    build()
    assert files_of(OUT) == whole


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("name", ["manifest.json", "shard-00002.parquet", "documents/shard-00002.parquet"])
def test_a_file_beside_an_unfinished_build_is_not_taken_for_its_own(name, version):
    killed_at("link", 4, build)
    if version == 1:
        drop_receipts()
    put(name)
    assert_refused(name)


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize(("version", "number"), [*((2, n) for n in range(1, 7)), (1, 2), (1, 4), (1, 6)])
def test_a_build_that_is_killed_as_a_file_gets_its_name_resumes_and_overwrites(whole, number, version, overwrite):
    killed_at("link", number, lambda: build(shard_size=700 if overwrite else 2000))
    if version == 1:
        drop_receipts()
    build(overwrite=overwrite)
    assert files_of(OUT) == whole and not (OUT / ".corpora-work").exists()


@pytest.mark.parametrize("number", range(1, 9))
def test_an_overwrite_that_is_killed_can_be_run_again(whole, number):
    build(shard_size=700)
    killed_at("unlink", number, lambda: build(overwrite=True))
    build(overwrite=True)
    assert files_of(OUT) == whole


def test_a_damaged_work_plan_of_ours_starts_the_build_again(whole):
    killed_at("link", 5, build)
    os.truncate(OUT / ".corpora-work/plan.json", 9)
    build()
    assert files_of(OUT) == whole


@pytest.mark.parametrize("make", [Path.mkdir, lambda path: path.symlink_to("nowhere")])
@pytest.mark.parametrize("name", ["manifest.json", "shard-00000.parquet"])
def test_a_folder_or_a_broken_link_with_one_of_our_names_stays(name, make):
    OUT.mkdir()
    make(OUT / name)
    assert_refused(name)
    assert (OUT / name).is_symlink() or (OUT / name).is_dir()


@pytest.mark.parametrize("name", ["shard-00001.parquet", "documents"])
def test_a_build_with_links_is_checked_but_never_overwritten(whole, name):
    build()
    (OUT / name).symlink_to((OUT / name).rename("moved").absolute())
    build()
    with pytest.raises(BuildError, match=f"{name} is a link"):
        build(overwrite=True, shard_size=500)
    assert (OUT / name).is_symlink()
    assert all((OUT / path).read_bytes() == content for path, content in whole.items())
