"""Running the same build again: what is kept, what is redone, and what is refused."""

import os
import shutil
from pathlib import Path

import pytest
from filelock import FileLock
from kit.builds import files_of, table_of
from kit.command import corpora as command
from kit.inputs import make_texts, write_texts
from kit.mirrors import edit_lines, path_of
from kit.server import serve

import corpora
import corpora.llmc
from corpora import BuildError, CorporaWarning, DataError, OptionError
from corpora.builds.parts import Parts
from corpora.builds.sealing import Sealing
from corpora.io import cutting
from corpora.io.atomic import temporary_name
from corpora.jobs.workspace import Workspace
from corpora.token_files.manifest import read_manifest


@pytest.fixture
def build(tmp_path, mirror):
    def run(name="out", **options):
        return corpora.build(out=tmp_path / name, **{"workers": 1, "shard_size": 3000, **mirror[0], **options})

    return run


@pytest.fixture
def runs(monkeypatch):
    """The tasks that ran, as (stage, task). Set `runs.stop` to one of those to be interrupted there."""

    class Runs(list):
        stop = None

    seen = Runs()
    for stage in (Parts, Sealing):

        def run(self, task, real=stage.run):
            if seen.stop == (self.name, task):
                seen.stop = None
                seen.clear()
                raise KeyboardInterrupt
            seen.append((self.name, task))
            real(self, task)

        monkeypatch.setattr(stage, "run", run)
    return seen


def interrupt(build, runs, stop, **options):
    runs.stop = stop
    with pytest.raises(KeyboardInterrupt):
        build(**options)


def flip(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize("options", [{}, {"validation": 0.3}, {"max_tokens": 12_000}])
@pytest.mark.parametrize("stop", [("read", 5), ("seal", 0), ("seal", 2)])
def test_only_unfinished_work_is_redone(tmp_path, build, runs, stop, options):
    build("whole", **options)
    everything = list(runs)
    interrupt(build, runs, stop, **options)
    with pytest.raises(BuildError, match="unfinished"):
        read_manifest(tmp_path / "out" / ("train" if "validation" in options else ""))
    build(**options)
    assert runs == everything[everything.index(stop) :]
    assert files_of(tmp_path / "out") == files_of(tmp_path / "whole")
    runs.clear()
    build(**options)
    assert not runs


@pytest.mark.parametrize("options", [{}, {"validation": 0.1}])
def test_parts_go_as_their_shards_are_sealed(tmp_path, build, runs, options):
    interrupt(build, runs, ("seal", 3), **options)
    assert 0 < len(list((tmp_path / "out").rglob("*.part"))) < 8


def test_a_resume_first_frees_the_disk_of_what_dead_runs_left(tmp_path, build, runs):
    interrupt(build, runs, ("seal", 3))
    work = next((tmp_path / "out").rglob("*.part")).parent
    left = [work / "00000.part", temporary_name(work / "00011.part"), temporary_name(tmp_path / "out/shard-00003.bin")]
    for path in left:
        path.write_bytes(b"left")
    interrupt(build, runs, ("seal", 3))
    assert not any(path.exists() for path in left)


@pytest.mark.parametrize("damage", [flip, os.remove, lambda path: os.truncate(path, 9)])
@pytest.mark.parametrize("name", ["00011.part", "00011.record", "00000.record", "shard-00000.bin"])
def test_damaged_work_in_progress_is_redone(tmp_path, build, runs, name, damage):
    build("whole")
    interrupt(build, runs, ("seal", 2))
    damage(next((tmp_path / "out").rglob(name)))
    build()
    assert files_of(tmp_path / "out") == files_of(tmp_path / "whole")
    assert 0 < len([run for run in runs if run[0] == "read"]) <= 3


@pytest.mark.parametrize("damage", [flip, os.remove, lambda path: os.truncate(path, 9)])
@pytest.mark.parametrize("name", ["shard-00002.bin", "shard-00002.idx", "documents/shard-00002.parquet"])
def test_a_finished_shard_is_repaired_from_its_own_tasks(tmp_path, build, runs, name, damage):
    build()
    before = files_of(tmp_path / "out")
    damage(tmp_path / "out" / name)
    runs.clear()
    with pytest.warns(CorporaWarning, match="shard-00002 is damaged"):
        build()
    assert files_of(tmp_path / "out") == before
    assert len(runs) <= 5


@pytest.mark.parametrize("finished", [True, False])
def test_other_settings_and_inputs_are_refused_with_the_difference(tmp_path, build, runs, finished):
    build() if finished else interrupt(build, runs, ("seal", 1))
    before = files_of(tmp_path / "out")
    for options, message in [
        ({"shard_size": 5}, "shard_size: was 3000, is 5"),
        ({"eos": "before"}, 'eos: was "after", is "before"'),
        ({"tokenizer": "FacebookAI/roberta-base"}, "tokenizer.*roberta"),
        ({"filters": "ccnet_nlines > 1"}, "filters: was"),
        ({"validation": 0.5}, "validation: was null"),
    ]:
        with pytest.raises(BuildError, match=message):
            build(**options)
    edit_lines(path_of(tmp_path / "mirror", "documents", "2023-06/0003/de_head"), lambda lines: lines[1:])
    with pytest.raises(BuildError, match="0003/de_head.json.gz: had"):
        build()
    assert files_of(tmp_path / "out") == before


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("limit", [None, 10**6])
@pytest.mark.filterwarnings("ignore:The sources hold only")
def test_an_input_that_changes_during_the_build_stops_it_and_leaves_no_trace(small_tasks, monkeypatch, workers, limit):
    monkeypatch.setattr(cutting, "PIECE_BYTES", 4000)
    paths = [write_texts(Path(f"{seed}.jsonl"), make_texts(40, seed)) for seed in range(2)]
    options = {"workers": workers, "max_tokens": limit}
    corpora.build(paths, "whole", **options)

    def cut_the_input(parts, tasks):
        if not Path("kept").exists():
            paths[1].rename("kept")
            write_texts(paths[1], ["one line"])

    with monkeypatch.context() as patch:
        patch.setattr(Parts, "prepare", cut_the_input)
        with pytest.raises(BuildError, match=r"(?s)changed while it was being built.*1\.jsonl: had \d+ bytes"):
            corpora.build(paths, "out", **options)
    assert not Path("out/manifest.json").exists()
    Path("kept").replace(paths[1])
    corpora.build(paths, "out", **options)
    assert files_of(Path("out")) == files_of(Path("whole"))


@pytest.mark.parametrize(
    ("change", "message"), [(os.remove, "is gone"), (lambda path: os.truncate(path, 5), r"had \d+ bytes, has 5")]
)
def test_an_input_that_breaks_during_the_build_is_reported_as_changed(monkeypatch, change, message):
    path = write_texts(Path("a.jsonl"), make_texts(40))
    monkeypatch.setattr(Parts, "prepare", lambda parts, tasks: change(path))
    with pytest.raises(BuildError, match=rf"(?s)changed while it was being built.*a\.jsonl: {message}"):
        corpora.build(path, "out", workers=1)


def test_a_build_that_met_a_bad_row_goes_on_when_told_to_skip(tmp_path, build, runs):
    edit_lines(path_of(tmp_path / "mirror", "documents", "2023-06/0005/de_head"), lambda lines: [b"bad\n", *lines[1:]])
    with pytest.raises(DataError, match="row 0"):
        build(workers=2)
    with pytest.warns(CorporaWarning):
        assert build(on_error="skip").documents_dropped == {"bad row": 1}
    assert len([run for run in runs if run[0] == "read"]) < 12


def test_a_build_that_met_a_long_line_goes_on_with_a_higher_limit(tmp_path, build, runs):
    path = path_of(tmp_path / "mirror", "documents", "2023-06/0005/de_head")
    edit_lines(path, lambda lines: [b" " * 60_000 + lines[0], *lines[1:]])
    build("whole")
    with pytest.raises(DataError, match="max.line.bytes"):
        build(max_line_bytes=50_000)
    with pytest.raises(BuildError, match="max_line_bytes: was 50000, is 40000"):
        build(max_line_bytes=40_000)
    runs.clear()
    build()
    assert len([run for run in runs if run[0] == "read"]) < 12
    assert files_of(tmp_path / "out") == files_of(tmp_path / "whole")


def test_another_commands_unfinished_work_is_refused(tmp_path, build):
    with (
        pytest.raises(KeyboardInterrupt),
        Workspace(tmp_path / "out", "x").claim({"a": 1}, lambda: None, overwrite=False),
    ):
        raise KeyboardInterrupt
    with pytest.raises(BuildError, match="another command"):
        build()


def test_a_build_converted_from_other_files_is_refused(tmp_path, build):
    corpora.llmc.write_datafile(tmp_path / "a.bin", [50256, 1, 2])
    command("convert", tmp_path / "a.bin", "--format", "parquet", "--eos-id", 50256, "--out", tmp_path / "out")
    with pytest.raises(BuildError, match="other settings"):
        build(validation=0.5)


def test_overwrite_removes_only_our_own_files(tmp_path, build):
    build("whole", format="llmc")
    build(validation=0.5, shard_size=500)
    mine = {"notes.txt": b"a", "shard-notes.bin": b"b", "train/documents/mine.parquet": b"c"}
    for name, content in mine.items():
        (tmp_path / "out" / name).write_bytes(content)
    build(format="llmc", overwrite=True)
    assert files_of(tmp_path / "out") == {**files_of(tmp_path / "whole"), **mine}


@pytest.mark.parametrize("overwrite", [True, False])
@pytest.mark.parametrize(
    ("finished", "options", "name"),
    [
        (True, {}, "shard-00042.bin"),
        (True, {}, "train/manifest.json"),
        (True, {"validation": 0.3}, "train/documents/shard-00042.parquet"),
        (True, {"validation": 0.3}, "inputs.jsonl.gz"),
        (False, {}, "shard-00000.parquet"),
        (False, {}, "validation/shard-00000.bin"),
        (False, {"validation": 0.3}, "shard-00000.bin"),
    ],
)
def test_a_file_that_joins_a_build_is_never_removed(tmp_path, build, runs, finished, options, name, overwrite):
    build(**options) if finished else interrupt(build, runs, ("seal", 1), **options)
    path = tmp_path / "out" / name
    path.parent.mkdir(exist_ok=True)
    path.write_text("{}")
    before = files_of(tmp_path / "out")
    with pytest.raises(BuildError, match=f"{name} is in the way"):
        build(overwrite=overwrite, **options)
    assert files_of(tmp_path / "out") == before


def test_overwrite_spares_another_builds_split(tmp_path, build):
    build()
    build("other", validation=0.3)
    (tmp_path / "other/validation").rename(tmp_path / "out/validation")
    before = files_of(tmp_path / "out")
    with pytest.raises(BuildError, match="validation/.* is in the way"):
        build(overwrite=True)
    assert files_of(tmp_path / "out") == before


def test_a_folder_that_could_not_be_written_is_free_for_other_settings(tmp_path, build):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/train").touch()
    with pytest.raises(BuildError, match="out/train"):
        build(validation=0.3)
    assert build().documents_written == 144


def test_overwrite_spares_a_build_that_is_only_named_like_a_split(tmp_path, build):
    build("out/train")
    before = files_of(tmp_path / "out")
    with pytest.raises(BuildError, match="a build of its own"):
        build(overwrite=True)
    assert files_of(tmp_path / "out") == before


@pytest.mark.parametrize(
    ("names", "message"), [("a", "b.jsonl: is gone"), ("abc", "c.jsonl: is new"), ("ac", "stands")]
)
def test_a_new_or_missing_input_is_named(names, message):
    paths = {name: write_texts(Path(f"{name}.jsonl"), [name]) for name in "abc"}
    corpora.build([paths["a"], paths["b"]], "out")
    with pytest.raises(BuildError, match=message):
        corpora.build([paths[name] for name in names], "out")


@pytest.mark.parametrize("name", ["manifest.json", "shard-00000.bin"])
def test_another_programs_file_is_never_replaced(tmp_path, build, name):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / name).write_text("{}")
    with pytest.raises(BuildError, match="did not write it"):
        build(overwrite=True)
    assert (tmp_path / "out" / name).read_text() == "{}"


@pytest.mark.parametrize("split", ["train", "validation"])
def test_a_lost_split_is_told_and_made_again(tmp_path, build, split):
    build(validation=0.3)
    before = files_of(tmp_path / "out")
    shutil.rmtree(tmp_path / "out" / split)
    assert "out is an unfinished build" in command("verify", tmp_path / "out", ok=False).stderr
    build(validation=0.3)
    assert files_of(tmp_path / "out") == before


@pytest.mark.filterwarnings("ignore::corpora.CorporaWarning")
def test_a_build_that_is_made_again_with_fewer_shards_keeps_no_old_one(tmp_path, build):
    with serve(tmp_path / "mirror") as server:
        options = {"data_dir": server.url, "snapshots": "2023-06", "languages": ["en", "de"], "num_shards": 6}
        options |= {"validation": 0.3, "on_error": "skip"}
        build(**options)
        before = files_of(tmp_path / "out")
        shutil.rmtree(tmp_path / "out/validation")
        server.fault = lambda name: 404 if "en_head" in name else None
        build(**options)
        build("whole", **options)
    assert files_of(tmp_path / "out") == files_of(tmp_path / "whole")
    assert files_of(tmp_path / "out").keys() < before.keys()


def test_a_live_folder_is_refused(tmp_path, build):
    (tmp_path / "out").mkdir()
    with FileLock(tmp_path / "out/.corpora-lock"), pytest.raises(BuildError, match="in use"):
        build(overwrite=True)


@pytest.mark.filterwarnings("error::corpora.CorporaWarning")
@pytest.mark.parametrize("out", ["data/out", "data", "link/out"])
@pytest.mark.parametrize("sources", [lambda: "data", lambda: "data/**", lambda: sorted(Path("data").glob("[!.]*"))])
def test_a_builds_own_files_are_not_its_inputs(runs, sources, out):
    write_texts(Path("data/a.jsonl"), make_texts(30))
    Path("link").symlink_to("data")
    options = {"format": "parquet", "shard_size": 500, "validation": 0.3, "workers": 1}
    corpora.build(sources(), "whole", **options)
    interrupt(lambda: corpora.build(sources(), out, **options), runs, ("seal", 2))
    for _ in range(2):
        corpora.build(sources(), out, **options)
        assert files_of(Path(out)).items() >= files_of(Path("whole")).items()


def test_a_build_is_never_overwritten_from_itself(tmp_path, build):
    build(tokenizer=None)
    before = files_of(tmp_path / "out")
    with pytest.raises(OptionError, match="another --out"):
        corpora.build(tmp_path / "out", tmp_path / "out", text_column="raw_content", overwrite=True)
    assert files_of(tmp_path / "out") == before


def test_large_files_are_gone_through_only_for_tasks_that_run(tmp_path, small_tasks, monkeypatch):
    monkeypatch.setattr(cutting, "PIECE_BYTES", 4000)
    paths = [write_texts(tmp_path / f"{seed}.jsonl", make_texts(40, seed)) for seed in range(4)]
    with serve(tmp_path) as server:

        def files_opened(out, **options):
            server.requests.clear()
            corpora.build([f"{server.url}/{path.name}" for path in paths], tmp_path / out, workers=2, **options)
            return len({name for name, _ in server.requests[len(paths) :]})  # after asking their sizes

        assert files_opened("all") == 4
        assert files_opened("all") == 0
        assert files_opened("little", max_tokens=300) == 1
    assert [row["row"] for row in table_of(tmp_path / "all")] == [*range(40)] * 4
