"""What `convert` does about the leftovers of other runs, and about files that arrive while it works."""

import os
from pathlib import Path

import pytest
from kit.builds import files_of
from kit.killing import killed_at

from corpora import BuildError
from corpora.io.scratch import scratch_folder
from corpora.llmc import write_datafile
from corpora.token_files import plain_files
from corpora.token_files.conversion import convert

OUT = Path("out")


def run(out=OUT, format="megatron"):
    for name in "ab":
        if not Path(f"{name}.bin").exists():
            write_datafile(f"{name}.bin", [50256, 1, 2])
    convert(["a.bin", "b.bin"], out, format=format, eos_id=50256)


@pytest.mark.parametrize("format", ["megatron", "parquet"])
@pytest.mark.parametrize(("exists", "step"), [(False, "fsync"), (True, "fsync"), (True, "link")])
def test_a_rerun_removes_what_a_killed_run_left(exists, step, format):
    run(Path("whole"), format)
    if exists:
        OUT.mkdir()
    killed_at(step, 2, lambda: run(format=format))
    run(format=format)
    assert files_of(OUT) == files_of(Path("whole"))
    assert not list(Path().rglob(".*"))


def test_a_moved_file_that_the_user_has_since_changed_stays():
    OUT.mkdir()
    killed_at("link", 1, run)
    (moved,) = OUT.glob("[!.]*")
    moved.write_text("mine")
    with pytest.raises(BuildError, match="is in the way"):
        run()
    assert moved.read_text() == "mine"


def test_a_live_runs_scratch_and_a_users_hidden_folder_stay():
    Path(".out.backup.corpora-tmp").mkdir()
    with scratch_folder(OUT.absolute()) as live:
        run()
        assert live.is_dir()
    assert [path.name for path in Path().glob(".*")] == [".out.backup.corpora-tmp"]


def test_a_file_that_arrives_meanwhile_is_not_replaced(monkeypatch):
    def write(*args, real=plain_files.write):
        OUT.mkdir(exist_ok=True)
        (OUT / "b.idx").write_text("mine")
        real(*args)

    monkeypatch.setattr(plain_files, "write", write)
    with pytest.raises(BuildError, match="b.idx is in the way"):
        run()
    assert os.listdir(OUT) == ["b.idx"] and (OUT / "b.idx").read_text() == "mine"
