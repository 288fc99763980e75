"""A drop list applies to the files that it was made from, wherever they are, and to no others."""

import json
import shutil
from pathlib import Path

import datasets
import pytest
from kit.inputs import write_jsonl, write_texts
from kit.server import serve
from kit.texts import texts_left

import corpora
from corpora import CorporaWarning, OptionError
from corpora.io import fingerprints

VERSION_2 = Path(__file__).parent / "version_2"
pytestmark = pytest.mark.filterwarnings("ignore:.*of which .* are selected")


def dedup(sources, out="list", **options):
    return corpora.dedup(sources, out, **{"exact": True, "workers": 1, **options})


def apart(*folders):
    return [{"source": folder, "label": folder} for folder in folders]


def test_version_2_stays_readable():
    """`version_2/list` was made of the two folders beside it. It must never be made again."""
    sources = [{"source": VERSION_2 / name} for name in ("web", "books")]
    left = texts_left(sources, VERSION_2 / "list", filters="score > 0")
    assert left == ["The cat sat on the mat.", "A dog barked.", "Birds sing at dawn.", "Fish swim."]


def test_files_of_one_name_keep_their_own_rows_in_any_selection():
    write_texts(Path("all/x/a.jsonl"), ["one", "one", "two"])
    write_texts(Path("all/y/a.jsonl"), ["two", "six", "ten"])
    dedup(apart("all/x", "all/y"))
    assert texts_left("all", "list") == ["one", "two", "six", "ten"]
    assert texts_left(shutil.move("all/y/a.jsonl", "renamed.jsonl"), "list") == ["six", "ten"]


def test_some_of_a_sources_files_give_a_warning():
    write_texts(Path("data/a.jsonl"), ["one"])
    write_texts(Path("data/b.jsonl"), ["one", "two"])
    dedup("data")
    with pytest.warns(CorporaWarning, match="covers 2 files, of which 1 are selected"):
        assert texts_left("data/b.jsonl", "list") == ["two"]


@pytest.mark.parametrize("remembered_bytes", [0, 10**6])
def test_a_changed_or_further_file_is_refused(monkeypatch, remembered_bytes):
    monkeypatch.setattr(fingerprints, "REMEMBERED_BYTES", remembered_bytes)
    write_texts(Path("data/a.jsonl"), ["one", "one"])
    dedup("data")
    assert texts_left("data", "list") == ["one"]
    write_texts(Path("data/b.jsonl"), ["two"])
    with pytest.raises(OptionError, match="does not cover 1 of the 2 files .*b.jsonl"):
        texts_left("data", "list", on_error="skip")
    write_texts(Path("data/a.jsonl"), ["one", "ten"])
    with pytest.raises(OptionError, match="a.jsonl: .* has changed"):
        texts_left("data/a.jsonl", "list")


def test_identical_files_are_told_apart_by_place_and_then_by_name():
    for name in ("data/a", "data/b", "data/sub/a"):
        write_texts(Path(f"{name}.jsonl"), ["one", "two"])
    dedup("data")
    assert (texts_left("data/a.jsonl", "list"), texts_left("data/sub", "list")) == (["one", "two"], [])
    shutil.move("data", "moved")
    assert (texts_left("moved", "list"), texts_left("moved/b.jsonl", "list")) == (["one", "two"], [])
    with pytest.raises(OptionError, match="cannot tell which"):
        texts_left("moved/sub", "list")


def test_identical_files_of_one_name_are_refused_once_moved():
    for folder in "xy":
        write_texts(Path(folder, "a.jsonl"), ["one"])
    dedup(apart("x", "y"))
    assert (texts_left("x", "list"), texts_left("y", "list")) == (["one"], [])
    with pytest.raises(OptionError, match="cannot tell which"):
        texts_left(shutil.move("y", "z"), "list")


@pytest.mark.parametrize("copy", ["data/copy.jsonl", "other/a.jsonl"])
def test_a_copy_that_was_added_later_is_refused(copy):
    write_texts(Path("data/a.jsonl"), ["one"])
    dedup("data")
    write_texts(Path(copy), ["one"])
    with pytest.raises(OptionError, match="cannot tell which"):
        texts_left(["data", Path(copy).parent], "list")


def test_a_list_of_remote_files_applies_to_them_and_to_their_downloads():
    write_texts(Path("site/a.jsonl"), ["one", "one", "two"])
    with serve(Path("site").absolute()) as server:
        dedup(f"{server.url}/a.jsonl")
        assert texts_left(f"{server.url}/a.jsonl", "list") == ["one", "two"]
        dedup("site", "local")
        assert texts_left(f"{server.url}/a.jsonl", "local") == ["one", "two"]
        assert server.url not in Path("list/files.json").read_text() + Path("list/dedup.json").read_text()
    assert texts_left("site", "list") == ["one", "two"]


def is_short(row):
    return len(row["text"]) < 9


@pytest.mark.parametrize(
    ("made", "used", "message"),
    [
        ({"text_column": "title"}, {}, "made with text_column='title'"),
        ({}, {"text_column": "title"}, "made with text_column='text'"),
        ({"filters": "score > 1"}, {}, "made with the filter 'score > 1'"),
        ({"steps": "mask_pii"}, {}, "made with the steps 'mask_pii'"),
        ({"steps": ["mask_pii", "score > 1"]}, {"steps": ["score > 1", "mask_pii"]}, "in that order"),
        ({"steps": corpora.Filter(is_short)}, {"steps": corpora.Filter(bool, name="is_short", version=1)}, "is_short"),
    ],
)
def test_it_needs_the_options_that_it_was_made_with(made, used, message):
    write_jsonl(Path("a.jsonl"), [{"text": "one", "title": "t", "score": 2}] * 2)
    dedup("a.jsonl", **made)
    assert len(texts_left("a.jsonl", "list", **made)) == 1
    with pytest.raises(OptionError, match=message):
        texts_left("a.jsonl", "list", **used)


@pytest.mark.filterwarnings("error::corpora.CorporaWarning")
def test_further_steps_warn_only_if_they_may_drop_a_survivor():
    write_jsonl(Path("a.jsonl"), [{"text": "one", "score": 2}] * 2)
    dedup("a.jsonl", filters="score > 1")
    assert texts_left("a.jsonl", "list", steps=["1 < score", "mask_pii"]) == ["one"]
    with pytest.warns(CorporaWarning, match="fewer filters"):
        texts_left("a.jsonl", "list", filters="score > 1", steps=corpora.Filter(is_short))


def test_a_list_that_was_made_after_another_needs_both():
    write_texts(Path("a.jsonl"), ["one", "one", "One", "two"])
    dedup("a.jsonl", "exact")
    ledger = dedup("a.jsonl", "near", exact=False, exclude="exact")
    assert ledger.documents_dropped == {"duplicate": 1, "near duplicate": 1}
    assert texts_left("a.jsonl", ["exact", "near"]) == ["one", "two"]
    with pytest.raises(OptionError, match="made with exclude"):
        texts_left("a.jsonl", "near")


@pytest.mark.builders
def test_loading_streaming_and_building_apply_it_in_their_workers():
    for name in "ab":
        write_texts(Path(f"data/{name}.jsonl"), [name, "same"])
    dedup("data")
    options = {"path": "corpora", "name": "files", "data_files": "data", "split": "train", "exclude": "list"}
    for more in ({"num_proc": 2}, {"streaming": True}):
        assert [row["text"] for row in datasets.load_dataset(**options, **more)] == ["a", "same", "b"]
    ledger = corpora.build("data", "out", tokenizer=None, exclude="list", workers=2)
    assert ledger.documents_dropped == {"duplicate": 1}
    assert json.loads(Path("list/dedup.json").read_text())["content_digest"] in Path("out/manifest.json").read_text()


def test_pack_refuses_it(small):
    with pytest.raises(OptionError, match="exclude"):
        corpora.pack(datasets.Dataset.from_dict({"text": ["a"]}), small, seq_len=2, exclude="list")
