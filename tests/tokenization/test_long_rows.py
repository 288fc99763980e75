"""Commands with their own way to tokenize name the row that is too long to encode."""

from pathlib import Path

import pytest
from datasets import load_dataset
from kit import questions
from kit.inputs import write_jsonl
from kit.records import make_source

from corpora import DataError
from corpora.export.evalfile import write_questions
from corpora.tokenization.tokenizer import load_tokenizer


def test_coconut_names_the_file_and_the_record(gpt2):
    rows = [{"question": "q", "steps": ["a", "b", step], "answer": "1"} for step in ("c", "x" * (33 << 20))]
    write_jsonl(Path("long.jsonl"), rows)
    with pytest.raises(DataError, match="long.jsonl: Record 1,.*stretch"):
        load_dataset("coconut_data", "files", data_files="long.jsonl", tokenizer=gpt2)


def test_evalfile_names_the_file_and_the_row(tmp_path, gpt2):
    write_jsonl(
        tmp_path / "hellaswag_val.jsonl", [*questions.STORIES, {**questions.STORIES[0], "ctx": "x" * (33 << 20)}]
    )
    source = make_source("hellaswag", {"data_dir": tmp_path})
    with pytest.raises(DataError, match="hellaswag_val.jsonl, row 2: .*stretch"):
        write_questions(source, None, load_tokenizer(gpt2), "eval.bin")
