"""A version 1 build finds its inputs by version 1's rules."""

import os
import shutil
import tarfile
from pathlib import Path

import pytest
from kit.builds import documents_of, files_of
from kit.inputs import write_texts

import corpora


def write_mixed_folder():
    """What version 2 would read otherwise: a tar, a work file, config.json, and a split word that is new."""
    for name in ("train.jsonl", "eval.jsonl", "_x/train.jsonl", "config.json"):
        os.utime(write_texts(Path("data", name), [name]), ns=(10**18, 10**18))
    with tarfile.open("data/more.tar", "w") as tar:
        tar.add("data/train.jsonl")


@pytest.mark.parametrize("source", ["data", {"source": "files", "data_dir": "data"}])
@pytest.mark.filterwarnings("ignore:.*also holds more.tar")
def test_a_version_1_build_of_a_mixed_folder_is_kept_and_repaired(source):
    write_mixed_folder()
    stored = Path(__file__).parent / "build-v1/mixed"
    out = shutil.copytree(stored, Path("out"))
    (out / ".corpora-lock").touch()
    before = files_of(out)
    assert corpora.build(source, out).documents_written == 4
    assert files_of(out) == before
    (out / "shard-00000.bin").unlink()
    with pytest.warns(corpora.CorporaWarning, match="is damaged"):
        corpora.build(source, out)
    assert documents_of(out) == documents_of(stored)
