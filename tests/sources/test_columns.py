"""The columns of users' files: their types, their nulls and their bad values, in every format."""

import datetime
import json
import random
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from datasets import load_dataset
from kit.records import arrow, delimited, json_lines, parquet, tar, write
from kit.server import serve

from corpora.core.accounting import Ledger
from corpora.core.errors import CorporaWarning, DataError, OptionError
from corpora.io import cutting
from corpora.routing import make_pipeline
from corpora.sources import sampling
from corpora.sources.files import Files

WRITERS = {
    "a.jsonl": json_lines,
    "a.json": lambda rows: json.dumps(rows).encode(),
    "a.parquet": parquet,
    "a.arrow": arrow,
    "a.csv": delimited,
    "a.tar": lambda rows: tar({"b.jsonl": json_lines(rows[:3]), "c.parquet": parquet(rows[3:])}),
}
NESTED = [name for name in WRITERS if name != "a.csv"]


def read(data_files, **options):
    pipeline, ledger = make_pipeline(Files, {"name": "files", "data_files": data_files, **options}), Ledger()
    tables = [table for unit in pipeline.source.units("train") for table in pipeline.tables(unit, ledger)]
    return pa.concat_tables([pipeline.schema.empty_table(), *tables]), ledger


def saved(name, rows):
    return write(Path(name), WRITERS[f"a{Path(name).suffix}"](rows))


def column_of(name, values, **options):
    """What a column of these values reads as."""
    path = saved(name, [{"text": "t", "x": value} for value in values])
    return read(path, columns="x", **options)[0]["x"]


def stored(table, name="a.parquet"):
    if name.endswith(".parquet"):
        pq.write_table(table, name)
    else:
        with pa.ipc.new_file(name, table.schema) as writer:
            writer.write_table(table)
    return name


@pytest.fixture
def short_sample(monkeypatch):
    monkeypatch.setattr(sampling, "SAMPLE_ROWS", 3)


@pytest.mark.parametrize("name", WRITERS)
def test_random_rows_come_back_whole_or_in_pieces(name, monkeypatch):
    rng = random.Random(name)
    rows = [
        {
            "n": rng.choice([None, rng.randrange(-5, 5), 2**60 + 1]),
            "text": f"text {number} é",
            "score": rng.choice([None, 3.0, rng.random()]),
            "ok": rng.choice([None, True, False]),
            "url": rng.choice([None, "007", "a,b 東京"]),
        }
        for number in range(200)
    ]
    path = saved(name, rows)
    assert read(path, columns=list(rows[0]))[0].to_pylist() == rows
    monkeypatch.setattr(cutting, "PIECE_BYTES", 900)
    kept, ledger = read(path, columns=list(rows[0]), filters="score < 1 and url is not null")
    assert kept.to_pylist() == [row for row in rows if (row["score"] or 1) < 1 and row["url"]]
    assert ledger.documents_read == 200


@pytest.mark.parametrize("name", NESTED)
def test_a_dot_reaches_into_a_record(name):
    rows = [{"page": {"body": f"t{n}", "meta": {"n": n} if n % 2 else None}} for n in range(6)]
    table, _ = read(saved(name, rows), text_column="page.body", columns=["page.body", "page.meta.n", "page"])
    assert table.to_pylist() == [
        {"page.body": f"t{n}", "page.meta.n": n if n % 2 else None} | rows[n] for n in range(6)
    ]


@pytest.mark.parametrize("name", WRITERS)
def test_a_name_may_itself_hold_a_dot(name):
    rows = [{"a.b": f"t{n}", "a.n": n} for n in range(6)]
    assert read(saved(name, rows), text_column="a.b", columns=["a.b", "a.n"])[0].to_pylist() == rows


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
def test_a_row_without_its_nested_text_is_bad(name):
    with pytest.raises(DataError, match=r"row 1.*page\.body"):
        read(saved(name, [{"page": {"body": "t"}}, {"page": None}]), text_column="page.body")


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv"])
def test_numbers_after_the_sample(name, short_sample):
    assert column_of(name, [1, 2, 3, 3.5]).to_pylist() == [1, 2, 3, 3.5]
    assert column_of(name, [1, 2]).type == pa.int64()  # the sample was all of the file
    assert column_of(name, [1, 2**64 - 1, 3, 4]).to_pylist() == [1, 2**64 - 1, 3, 4]
    assert column_of(name, [1, 2**70]).to_pylist() == ["1", str(2**70)]
    for misfit in (2**60 + 1, "007", True):
        with pytest.raises(DataError, match=f"{name}, row 3.*'x' holds '?{misfit}"):
            column_of(name, [1, 2, 3, misfit, 5])
        with pytest.warns(CorporaWarning):
            assert column_of(name, [1, 2, 3, misfit, 5], on_error="skip").to_pylist() == [1, 2, 3, 5]


def test_cells():
    assert column_of("a.csv", ["12", "007", "NA"]).to_pylist() == ["12", "007", "NA"]
    assert column_of("a.csv", ["1e3", " .5", "NA", ""]).to_pylist() == [1000, 0.5, None, None]
    assert column_of("a.csv", ["TRUE", "false", ""]).to_pylist() == [True, False, None]
    assert column_of("a.csv", ["NA", "None"]).to_pylist() == ["NA", "None"]
    assert column_of("a.csv", ["1", "true"]).to_pylist() == ["1", "true"]
    assert column_of("a.csv", ["1", "1e999"]).to_pylist() == ["1", "1e999"]


def test_a_file_or_a_row_that_lacks_a_column_has_nulls():
    rows = [{"text": "t"}]
    paths = [saved(name, rows) for name in ("a.jsonl", "a.csv", "a.parquet")] + [write(Path("a.txt"), b"t")]
    paths.append(saved("b.jsonl", [{"text": "t"}, {"text": "t", "meta": {"n": 1}}]))
    assert read(paths, columns="meta.n")[0]["meta.n"].to_pylist() == [None] * 5 + [1]
    with pytest.raises(OptionError, match="Did you mean 'meta.n'"):
        read(paths, columns="meta.m")


def test_a_field_that_the_sample_lacks_is_never_dropped_silently(short_sample):
    values = [{"a": 1}] * 3 + [{"a": 1, "b": 2}]
    with pytest.raises(DataError, match="row 3.*'x:json'"):
        column_of("a.jsonl", values)
    assert list(map(json.loads, read("a.jsonl", columns="x:json")[0]["x:json"].to_pylist())) == values


def test_messages_with_tool_calls_of_differing_shapes():
    calls = [{"name": "add", "arguments": {"a": 1, "b": [2]}}, {"name": "find", "arguments": {"a": "one"}}]
    values = [[{"role": "user", "content": "hi"}, {"role": "assistant", "tool_calls": [call]}] for call in calls]
    for (question, answer), call in zip(column_of("a.jsonl", values).to_pylist(), calls, strict=True):
        assert question == {"role": "user", "content": "hi", "tool_calls": None}
        assert json.loads(answer["tool_calls"][0]["arguments"]) == call["arguments"]


@pytest.mark.parametrize("name", ["a.parquet", "a.arrow"])
def test_declared_types_are_kept(name):
    columns = {
        "small": pa.array([1, None], pa.int8()),
        "when": pa.array([datetime.datetime(2020, 1, 2), None], pa.timestamp("ms")),
        "long": pa.array(["a", None], pa.large_string()),
        "pair": pa.array([[1, 2], [3, 4]], pa.list_(pa.float32(), 2)),
        "turns": pa.array([[{"role": "user"}], None]),
        "raw": pa.array([b"\xff", None]),
    }
    encoded = {
        "kind": pa.array(["a", None]).dictionary_encode(),
        "view": pa.array(["a" * 20, None], pa.string_view()),
        "counts": pa.array([[("a", 1)], None], pa.map_(pa.string(), pa.int64())),
        "json": pa.array(['{"a": 1}', None], pa.json_()),
    }
    path = stored(pa.table({"text": ["t", "u"], **columns, **encoded}), name)
    assert read(path, columns=list(columns))[0].equals(pa.table(columns))
    first = {"kind": "a", "view": "a" * 20, "counts": [{"key": "a", "value": 1}], "json": '{"a": 1}'}
    assert read(path, columns=list(encoded))[0].to_pylist() == [first, dict.fromkeys(encoded)]
    assert read(path, columns=["json:json", "turns:json"])[0].to_pylist()[0] == {
        "json:json": '{"a":1}',
        "turns:json": '[{"role":"user"}]',
    }


def test_files_of_other_types_are_widened_but_never_reinterpreted():
    values = {"a": pa.array([1], pa.int8()), "b": pa.array([2.5]), "c": pa.array(["007", None]), "d": [2**60 + 1, 4]}
    paths = [stored(pa.table({"text": ["t"] * len(x), "x": x}), f"{name}.parquet") for name, x in values.items()]
    with pytest.warns(CorporaWarning):
        table, ledger = read(paths, columns="x", on_error="skip")
    assert table["x"].to_pylist() == [1, 2.5, None, 4]
    assert ledger.skipped == {"c.parquet": {"bad row": 1}, "d.parquet": {"bad row": 1}}


@pytest.mark.parametrize("name", ["a.parquet", "a.arrow"])
def test_a_value_that_is_not_utf8_spoils_only_its_row(name):
    urls = pa.array([b"a", b"\xff", b"c", b"d"]).view(pa.string())
    meta = pa.StructArray.from_arrays([urls], ["url"])
    path = stored(pa.table({"text": ["0", "1", "2", None], "meta": meta}), name)
    with pytest.warns(CorporaWarning, match="row 1"):
        table, ledger = read(path, columns=["doc_id", "meta"], on_error="skip")
    assert table["doc_id"].to_pylist() == [f"{name}/0", f"{name}/2"]
    assert ledger.documents_dropped == {"bad row": 2}


def test_a_long_value_that_a_dictionary_repeats_makes_no_large_batch():
    repeated = pa.DictionaryArray.from_arrays(pa.array([0] * 200, pa.int8()), ["x" * 500_000])
    lists = pa.ListArray.from_arrays(range(201), repeated)
    path = stored(pa.table({"text": ["t"] * 200, "x": lists}), "a.arrow")
    pipeline = make_pipeline(Files, {"name": "files", "data_files": path, "columns": "x"})
    sizes = [(len(table), table.nbytes) for table in pipeline.tables(pipeline.source.units("train")[0], Ledger())]
    assert sum(rows for rows, _ in sizes) == 200 and max(size for _, size in sizes) < 5e6


def test_damage_is_reported_by_the_reading_and_not_as_an_unknown_column():
    with pytest.raises(DataError, match="a.parquet"):
        read(write(Path("a.parquet"), b"PAR1 and no more"), filters="score > 1")
    with pytest.raises(DataError, match="a.jsonl, row 0"):
        read(write(Path("a.jsonl"), b'{"text": \n{"text": "t", "score": 2}\n'), filters="score > 1")


def test_remote_files_are_sampled_only_for_a_column_and_load_from_the_cache_when_their_host_is_gone(tmp_path):
    write(tmp_path / "a.jsonl", json_lines([{"text": "low", "score": 1}, {"text": "high", "score": 4}]))
    with serve(tmp_path) as server:
        options = {"data_files": f"{server.url}/a.jsonl", "split": "train", "cache_dir": "cache"}
        make_pipeline(Files, {"name": "files", "data_files": options["data_files"]})
        assert not server.requests
        assert list(load_dataset("corpora", "files", filters="score > 2", **options)["text"]) == ["high"]
    with pytest.warns(CorporaWarning, match="from the cache"):
        assert list(load_dataset("corpora", "files", filters="score > 2", **options)["text"]) == ["high"]


def test_a_header_in_another_case():
    path = write(Path("a.csv"), b"TEXT,Score\nlow,1\nhigh,4\n")
    assert read(path, filters="score > 2", columns=["text", "score"])[0].to_pylist() == [{"text": "high", "score": 4}]


def test_a_rule_on_a_column_of_numbers_names_the_cell_that_is_none():
    with pytest.raises(OptionError, match="score is text because of cells such as '#DIV/0!'"):
        read(write(Path("a.csv"), b"text,score\nlow,1\nhigh,#DIV/0!\n"), filters="score > 2")
