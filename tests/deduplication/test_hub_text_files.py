"""A Hub dataset reads a text file by lines, and `files` reads it whole. A drop list must not mix the two up."""

import json

import pytest
from datasets import load_dataset

import corpora


def make_list(tmp_path, files, source):
    (tmp_path / "repo").mkdir()
    for name, content in files.items():
        (tmp_path / "repo" / name).write_text(content)
    corpora.dedup({"source": source, "data_dir": tmp_path / "repo"}, tmp_path / "list", exact=True, workers=1)


def texts(tmp_path, source, **options):
    places = {"data_dir": str(tmp_path / "repo"), "exclude": str(tmp_path / "list")}
    return [row["text"] for row in load_dataset("corpora", source, split="train", streaming=True, **places, **options)]


def test_a_list_of_lines_does_not_drop_whole_files(tmp_path):
    make_list(tmp_path, {"a.txt": "same\none\n", "b.txt": "same\ntwo\n"}, "hub")
    assert texts(tmp_path, "hub") == texts(tmp_path, "files", sample_by="line") == ["same", "one", "two"]
    for source, options in (("files", {}), ("hub", {"sample_by": "document"})):
        with pytest.raises(corpora.OptionError, match="made with sample_by='line'"):
            texts(tmp_path, source, **options)


def test_a_list_of_whole_files_does_not_drop_lines(tmp_path):
    make_list(tmp_path, {"a.txt": "one\ntwo\n", "b.txt": "one\ntwo\n"}, "files")
    with pytest.raises(corpora.OptionError, match="made with sample_by='document'"):
        texts(tmp_path, "hub")


def test_other_formats_are_read_alike_by_both_sources(tmp_path):
    make_list(tmp_path, {"a.jsonl": "".join(json.dumps({"text": text}) + "\n" for text in "xyx")}, "hub")
    assert texts(tmp_path, "files") == texts(tmp_path, "hub") == ["x", "y"]
