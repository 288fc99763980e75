"""What the result holds after steps have changed a document's columns."""

from pathlib import Path

import pytest
from datasets import load_dataset
from kit.inputs import write_jsonl

from corpora import Filter, Map, OptionError

ROWS = [
    {"text": "a", "url": "old", "post": {"body": "Ask me@site.org", "by": {"name": "Kim", "age": 3}}},
    {"text": "b", "url": "older", "post": {"body": "Hello", "by": None}},
]


def rows_of(**options):
    write_jsonl(Path("posts.jsonl"), ROWS)
    return list(load_dataset("corpora", "files", data_files="posts.jsonl", split="train", streaming=True, **options))


def test_a_changed_field_also_changes_in_the_record_around_it():
    forget = Map(lambda row: {"post.by.name": "nobody"}, needs=["post.by.name"])
    rows = rows_of(text_column="post.body", steps=["mask_pii", forget], columns=["post"])
    assert [row["post"] for row in rows] == [
        {"body": "Ask email@example.com", "by": {"name": "nobody", "age": 3}},
        {"body": "Hello", "by": None},
    ]


def test_a_document_that_is_dropped_before_its_column_is_replaced_shows_the_old_value():
    steps = ['text == "a"', Map(lambda row: {"url": "new"}, adds={"url": "string"}), Filter(lambda row: False)]
    assert [row["url"] for row in rows_of(steps=steps, columns=["url"], dropped=True)] == ["new", "older"]


def test_a_built_in_step_with_a_hyphen_gets_its_spelling():
    with pytest.raises(OptionError, match="mask_pii"):
        rows_of(steps=["mask-pii"])
