"""A stream holds one version of each file: within a pass, in its next epoch, and when it is resumed."""

import json
import pickle
import shutil
from itertools import islice
from pathlib import Path

import pytest
from datasets import load_dataset
from kit.inputs import make_texts, write_texts
from kit.mirrors import TAGS, edit_lines, load, path_of, write_mirror
from kit.server import serve

import corpora
from corpora.core.errors import InputChanged

pytestmark = pytest.mark.builders

STEPS = {
    "plain": lambda rows: rows,
    "filtered": lambda rows: rows.filter(lambda row: True),
    "in batches": lambda rows: rows.map(lambda batch: batch, batched=True, batch_size=5),
}


def stream(data_files):
    return load_dataset("corpora", "files", data_files=str(data_files), split="train", streaming=True)


def state_after(rows, count):
    list(islice(rows, count))
    assert b"corpora" not in pickle.dumps(rows.state_dict())  # which torch.load would refuse
    return json.loads(json.dumps(rows.state_dict()))


def resumed(rows, state):
    rows.load_state_dict(state)
    return list(rows)


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize(("count", "tag"), [(1, TAGS[0]), (13, TAGS[1]), (23, TAGS[1])])
def test_a_stream_resumes_in_a_copy_and_refuses_a_changed_file(tmp_path, step, count, tag):
    write_mirror(tmp_path / "first")
    expected = list(load(tmp_path / "first", streaming=True))
    state = state_after(STEPS[step](load(tmp_path / "first", streaming=True)), count)
    copy = shutil.copytree(tmp_path / "first", tmp_path / "copy", copy_function=shutil.copyfile)
    assert resumed(STEPS[step](load(copy, streaming=True)), state) == expected[count:]

    edit_lines(path_of(copy, "documents", tag), lambda lines: lines[::-1])
    with pytest.raises(InputChanged, match=f"cannot resume in .*{tag}"):
        resumed(STEPS[step](load(copy, streaming=True)), state)


def test_a_remote_file_may_be_signed_anew_but_not_changed(tmp_path):
    write_texts(tmp_path / "a.jsonl", ["a1", "a2", "a3"])
    with serve(tmp_path) as server:
        state = state_after(stream(f"{server.url}/a.jsonl?sig=SECRET"), 2)
        assert "SECRET" not in str(state)
        assert [row["text"] for row in resumed(stream(f"{server.url}/a.jsonl?sig=2"), state)] == ["a3"]
        write_texts(tmp_path / "a.jsonl", ["b1", "b2", "b3"])
        with pytest.raises(InputChanged, match=r"a\.jsonl"):
            resumed(stream(f"{server.url}/a.jsonl"), state)


def test_a_stream_does_not_end_quietly_when_the_files_that_it_was_in_are_gone(tmp_path):
    write_mirror(tmp_path)
    state = state_after(load(tmp_path, streaming=True), 47)
    for tag in TAGS[1:]:
        path_of(tmp_path, "documents", tag).unlink()
    with pytest.raises(InputChanged, match="fewer or shorter"):
        resumed(load(tmp_path, streaming=True), state)


def test_a_state_that_records_no_versions_still_resumes():
    def without_marks(state):
        is_nested = isinstance(state, dict)
        return {key: without_marks(each) for key, each in state.items() if key != "inputs"} if is_nested else state

    write_texts(Path("a.jsonl"), ["a1", "a2", "a3"])
    state = without_marks(state_after(stream("a.jsonl"), 1))
    assert [row["text"] for row in resumed(stream("a.jsonl"), state)] == ["a2", "a3"]


def test_the_next_epoch_refuses_a_changed_file():
    write_texts(Path("a.jsonl"), ["old"])
    rows = stream("a.jsonl")
    assert len(list(rows)) == 1
    write_texts(Path("a.jsonl"), ["new"])
    rows.set_epoch(1)
    with pytest.raises(InputChanged, match=r"a\.jsonl"):
        list(rows)


@pytest.mark.parametrize("num_workers", [0, 1])
def test_so_does_a_streamed_dataloader(small, num_workers):
    write_texts(Path("a.jsonl"), make_texts(5))
    loader = corpora.build_dataloader("a.jsonl", small, seq_len=8, num_workers=num_workers, streaming=True)
    assert list(loader)
    write_texts(Path("a.jsonl"), make_texts(6))
    with pytest.raises(InputChanged, match=r"a\.jsonl"):
        list(loader)


def test_a_stream_refuses_a_file_of_the_same_size_from_a_server_without_validators(tmp_path):
    write_texts(tmp_path / "a.jsonl", ["a1", "a2", "a3"])
    with serve(tmp_path, etags=False) as server:
        state = state_after(stream(f"{server.url}/a.jsonl"), 2)
        assert [row["text"] for row in resumed(stream(f"{server.url}/a.jsonl"), state)] == ["a3"]
        write_texts(tmp_path / "a.jsonl", ["b1", "b2", "b3"])
        with pytest.raises(InputChanged, match=r"a\.jsonl"):
            resumed(stream(f"{server.url}/a.jsonl"), state)
