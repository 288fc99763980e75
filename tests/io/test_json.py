"""Records under a key, and the numbers that only Python's JSON takes."""

import itertools
import json

import pytest
from kit.records import texts_of, write

from corpora.core.errors import DataError
from corpora.io import cutting, json_values

TEXTS = ["one", "à ]}"]
RECORDS = [{"text": text} for text in TEXTS]


@pytest.mark.parametrize("window", [1, 7, 1000])
@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    ("field", "content"),
    [
        ("data", {"version": 1.5, "meta": {"data": [{"text": "no"}]}, "data": RECORDS, "after": [[], "]"]}),
        ("données", {"données": TEXTS}),
        ("data", {"data": {"id": [1, 2], "text": TEXTS}}),
        ("result.rows", {"result": {"count": 2, "rows": RECORDS}}),
        ("a.b", {"a": 1, "a.b": RECORDS}),
    ],
)
def test_field_names_the_key_of_the_records(tmp_path, monkeypatch, field, content, indent, window):
    monkeypatch.setattr(json_values, "BUFFER_BYTES", window)
    monkeypatch.setattr(cutting, "PIECE_BYTES", 20)
    assert texts_of(write(tmp_path / "a.json", json.dumps(content, indent=indent)), field=field) == TEXTS


def test_each_line_may_be_a_page_of_records(tmp_path):
    assert texts_of(write(tmp_path / "a.jsonl", (json.dumps({"data": RECORDS}) + "\n") * 2), field="data") == TEXTS * 2


def test_only_one_record_is_held_at_a_time(tmp_path):
    path = write(tmp_path / "a.json", json.dumps({"train": RECORDS * 20_000, "test": RECORDS}))
    assert texts_of(path, field="test", max_line_bytes=100) == TEXTS


@pytest.mark.parametrize("max_line_bytes", [1000, 1 << 20])
@pytest.mark.parametrize(
    "write_json",
    [json.dumps, lambda value: json.dumps(value, indent=1), lambda value: json.dumps(value).replace("}, ", "},\n")],
)
def test_without_field_the_error_suggests_it(tmp_path, write_json, max_line_bytes):
    path = write(tmp_path / "a.json", write_json({"version": 1, "rows": RECORDS * 10_000}))
    with pytest.raises(DataError, match='a.json.*field="rows"'):
        texts_of(path, max_line_bytes=max_line_bytes)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"version": 1, "rows": []}', r"no such key. Its keys are \['version', 'rows'\]"),
        ('{"data": 5}', "no array of records"),
        ('{"data": {"rows": []}}', r"holds the keys \['rows'\]"),
        ('[{"text": "a"}]', "Leave field out"),
        ('{"data": [{"text": "a"}]', "cut"),
    ],
)
def test_a_field_that_holds_no_records(tmp_path, content, cause):
    with pytest.raises(DataError, match=f"a.json.*{cause}"):
        texts_of(write(tmp_path / "a.json", content), field="data")


@pytest.mark.parametrize("form", ["{}", "[{}]", '{{"data": [{}], "best": NaN}}'])
def test_no_number_costs_a_row(tmp_path, form):
    values = ["NaN", "Infinity", "-Infinity", "1e999", "-1E400", "1e-999", "9" * 30, "9" * 5000, '"\\ud83d"']
    rows = [f'{{"a": {a}, "text": "kept", "b": [{b}]}}' for a, b in itertools.product(values, repeat=2)]
    path = write(tmp_path / "a.json", form.format(("\n" if form == "{}" else ",").join(rows)))
    assert texts_of(path, field="data" if "data" in form else None) == ["kept"] * len(rows)
