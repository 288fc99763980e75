import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from datasets import load_dataset
from kit.coconut import numbered, write_json
from kit.inputs import write_jsonl

import corpora
from coconut_data import get_dataset
from corpora import CorporaWarning, DataError

GOOD = {"question": "q", "steps": ["s"], "answer": "a"}


def load(files, **options):
    return load_dataset("coconut_data", "files", data_files=files, split="train", **options)


def test_every_format_gives_the_same_records_and_idx_runs_through_the_files(records, tmp_path):
    write_json(tmp_path / "a.json", [{**records[0], "edges": [[1, 2]]}, *records[1:10]])
    (tmp_path / "b.json").write_text(json.dumps(records[10:20], indent=2, ensure_ascii=False), "utf-8-sig")
    write_jsonl(tmp_path / "c.jsonl.gz", records[20:40])
    pq.write_table(pa.Table.from_pylist(records[40:]), tmp_path / "d.parquet")
    assert load(str(tmp_path)).to_list() == numbered(records)
    assert load(str(tmp_path), max_size=25).to_list() == numbered(records[:25])


@pytest.mark.parametrize(("max_size", "num_files"), [(1, 1), (2, 1), (3, 2), (9, 2)])
def test_a_file_that_max_size_cuts_short_counts_once(tmp_path, max_size, num_files):
    files = [write_json(tmp_path / name, [GOOD, GOOD]) for name in ("a.json", "b.json")]
    ledger = corpora.ledger(load(files, max_size=max_size))
    assert (ledger.files_read, ledger.documents_read) == (num_files, min(max_size, 4))


def test_the_text_form(tmp_path):
    (tmp_path / "a.txt").write_bytes(b"Room #2? ||<<1+1=2>> <<2*600=1200>> #### 1,200\r\n\r\nHalf of 9?|| #### 4.5")
    assert load(str(tmp_path / "a.txt")).to_list() == [
        {"question": "Room #2? ", "steps": ["<<1+1=2>>", "<<2*600=1200>>"], "answer": "1,200", "idx": 0},
        {"question": "Half of 9?", "steps": [""], "answer": "4.5", "idx": 1},
    ]


def test_gsm8ks_own_rows(tmp_path):
    rows = [{"question": "q", "answer": "Twice 3 is <<2*3=6>>6.\n\nOne more is 7.\n#### 7"}]
    write_jsonl(tmp_path / "a.jsonl", rows)
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "b.parquet")
    record = {"question": "q", "steps": ["Twice 3 is <<2*3=6>>6.", "One more is 7."], "answer": "7"}
    assert load(str(tmp_path)).to_list() == numbered([record, record])


def test_a_numeric_answer_keeps_its_spelling(tmp_path):
    numbers = ["18", "-4", "4.50", "1e3", "12345678901234567890123"]
    (tmp_path / "data").write_text("".join(f'{{"question": "q", "steps": [], "answer": {n}}}\n' for n in numbers))
    assert list(load(str(tmp_path / "data"))["answer"]) == numbers


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"steps": [], "answer": "a"}, "has no column 'question'"),
        ({"question": "q", "answer": "a"}, "has no `steps`"),
        ({"question": "q", "steps": []}, "has no column 'answer'"),
        ({**GOOD, "steps": "s"}, "Expected `array`, got `str` - at `..steps`"),
        ({**GOOD, "steps": None}, "Expected `array`, got `null`"),
        ({**GOOD, "steps": [1]}, "Expected `str`, got `int`"),
        ({**GOOD, "answer": None}, "`answer` must be text or a number"),
        ({**GOOD, "answer": True}, "`answer` must be text or a number"),
        ({**GOOD, "answer": float("nan")}, "`answer` must be text or a number"),
        ({**GOOD, "question": "a <|latent|>"}, "holds <.latent.>"),
        ({**GOOD, "steps": ["s", "<|start-latent|>"]}, "holds <.start-latent.>"),
        ({**GOOD, "answer": "<|end-latent|>"}, "holds <.end-latent.>"),
        (7, "Expected `object`"),
    ],
)
def test_a_bad_record_is_named_by_file_and_index(tmp_path, small, record, message):
    path = write_json(tmp_path / "bad.json", [GOOD, GOOD, record, GOOD])
    with pytest.raises(DataError, match=f"bad.json, row 2 .*{message}"):
        get_dataset(path, small)
    assert len(get_dataset(path, small, max_size=2)) == 2


def test_a_skipped_record_is_counted_and_leaves_a_gap(tmp_path):
    (tmp_path / "a.txt").write_text("q||s #### a\nno bars #### 1\nq||no answer\nq||s #### a\n")
    with pytest.raises(DataError, match=r"a.txt, row 1 \(line 2\): expected `question"):
        load(str(tmp_path / "a.txt"))
    with pytest.warns(CorporaWarning, match="row 1"):
        rows = load(str(tmp_path / "a.txt"), on_error="skip")
    assert list(rows["idx"]) == [0, 3] and corpora.ledger(rows).documents_dropped == {"bad row": 2}


@pytest.mark.parametrize("content", ["", "[]"])
def test_an_empty_file_is_named(tmp_path, small, content):
    (tmp_path / "none.json").write_text(content)
    with pytest.raises(DataError, match="none.json is empty"):
        get_dataset(tmp_path / "none.json", small)


def test_a_folder_keeps_its_held_out_records_out_of_train(tmp_path, small):
    for name, size in {"gsm_train.json": 3, "gsm_valid.json": 2, "gsm_test.json": 1}.items():
        write_json(tmp_path / name, [GOOD] * size)
    splits = load_dataset("coconut_data", "files", data_files=str(tmp_path))
    assert splits.num_rows == {"train": 3, "validation": 2, "test": 1}
    with pytest.warns(CorporaWarning, match="Left out: validation"):
        assert len(get_dataset(tmp_path, small)) == 3
