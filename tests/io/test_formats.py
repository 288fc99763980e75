"""Files as people save them give the clean result; others get a message that names the file and the cause."""

import codecs
import gzip
import json
import random

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from kit.inputs import make_texts
from kit.records import COMPRESSORS, WRITERS, encode, ids_of, read_files, texts_of, write

from corpora.core.accounting import Ledger
from corpora.core.errors import CorporaWarning, DataError, OptionError
from corpora.io import json_values
from corpora.io.formats import read_records
from corpora.io.locations import File
from corpora.io.records import Reader
from corpora.io.rows import Dialect
from corpora.io.storage import Storage

TEXTS = ['a, b; "c"\td', "", "NA", "007", " two\nlines ", "]}\\", "à\u2028\x85\x0c…", *make_texts(20)]
TEXT_FORMATS = [name for name in WRITERS if not name.endswith((".parquet", ".arrow"))]
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"
ERROR_PAGE = b"\n<!DOCTYPE html>\n<html><body>404</body></html>\n"


@pytest.mark.parametrize("compression", ["", *COMPRESSORS])
@pytest.mark.parametrize("name", WRITERS)
def test_every_format_and_compression(tmp_path, name, compression):
    data = encode(name, TEXTS)
    if compression:  # in two members, which end in the middle of a row
        data = COMPRESSORS[compression](data[:301]) + COMPRESSORS[compression](data[301:])
    path = write(tmp_path / (name + compression).upper(), data)
    rows, ledger = read_files(path)
    assert rows == [{"text": text, "doc_id": f"{path.name}/{row}"} for row, text in enumerate(TEXTS)]
    assert (ledger.files_read, ledger.documents_read) == (1, len(TEXTS))


@pytest.mark.parametrize("name", TEXT_FORMATS)
@pytest.mark.parametrize(
    "change",
    [
        lambda data: codecs.BOM_UTF8 + data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.replace(b"\n", b"\r"),
        lambda data: b"\n \n" + data.replace(b"\n", b"\n\n") + b"  \n",
        lambda data: data.rstrip(),
    ],
    ids=["byte-order mark", "CRLF", "CR", "blank lines", "no final newline"],
)
def test_ways_of_saving(tmp_path, name, change):
    texts = ["one, 1", "naïve", "three"]
    rows, _ = read_files(write(tmp_path / name, change(encode(name, texts).replace(b"\r\n", b"\n"))))
    assert rows == [{"text": text, "doc_id": f"{name}/{row}"} for row, text in enumerate(texts)]


@pytest.mark.parametrize(
    ("sample_by", "expected"),
    [("document", ["a\n b\n \n\nà\n"]), ("paragraph", ["a\n b", "à"]), ("line", ["a", " b", "à"])],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_text(tmp_path, sample_by, expected, newline):
    path = write(tmp_path / "a.txt", "\ufeffa\n b\n \n\nà\n".replace("\n", newline))
    assert texts_of(path, sample_by=sample_by) == expected


@pytest.mark.parametrize(
    "content",
    [
        "sep=;\nid;text\n1;a,b\n",
        'id, text\n1, "a,b"\n',
        'ID,TEXT\r1,"a,b"\r',
        "id|text\n1|a,b\n",
        '"id";"text"\n;\n"1";"a,b";\n',
        'Text,text\nx,"a,b"\n',
    ],
)
def test_csv_as_spreadsheets_and_people_write_it(tmp_path, content):
    assert texts_of(write(tmp_path / "a.csv", content)) == ["a,b"]


@pytest.mark.parametrize(
    ("name", "content", "cause", "options", "expected"),
    [
        ("a.csv", "text\na, b\n", "2 cells.*delimiter=", {"delimiter": ";"}, ["a, b"]),
        ("a.tsv", 'id\ttext\n1\t"Hi" she said\n', "line 2.*quoting=False", {"quoting": False}, ['"Hi" she said']),
        ("a.tsv", 'text\n"Hi\nthere\n', "never closed.*quoting=False", {"quoting": False}, ['"Hi', "there"]),
        ("a.jsonl", '{"id": 1, "body": "a"}\n', r"columns are \['id', 'body'\]", {"text_column": "body"}, ["a"]),
        ("a.csv", "id;the body\n1;a\n", r"columns are \['id', 'the body'\]", {"text_column": "the body"}, ["a"]),
        ("a.txt", "<html>a", "web page", {"file_format": "text"}, ["<html>a"]),
    ],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(tmp_path, name, content, cause, options, expected):
    path = write(tmp_path / name, content)
    with pytest.raises(DataError, match=f"{name}.*{cause}"):
        texts_of(path)
    assert texts_of(path, **options) == expected


@pytest.mark.parametrize("name", WRITERS)
def test_a_missing_column_lists_those_found(tmp_path, name):
    with pytest.raises(DataError, match=rf"{name}.*no column 'body'.*columns are \[.*'text'\].*--text-column"):
        texts_of(write(tmp_path / name, encode(name, ["a"])), text_column="body")


@pytest.mark.parametrize("name", ["lines.jsonl", "indented.json", "commas.csv", "groups.parquet"])
def test_a_text_column_need_not_be_an_identifier(tmp_path, name):
    column = "l'été, 本文"
    assert texts_of(write(tmp_path / name, WRITERS[name]([{"id": 0, column: "a"}])), text_column=column) == ["a"]


@pytest.mark.parametrize("column", ['"text"', "a\\b", "text\r", "a\udcff"])
def test_a_text_column_that_cannot_be_read_is_refused_at_once(column):
    with pytest.raises(OptionError, match="text_column cannot hold"):
        texts_of("not-yet-looked-for.csv", text_column=column)


def test_joined_files_may_each_have_a_byte_order_mark(tmp_path):
    parts = [b'{"text": "a"}\n', b"\r\n", b'{"text": "b"}\n', b""]
    assert texts_of(write(tmp_path / "a.jsonl", b"".join(codecs.BOM_UTF8 + part for part in parts))) == ["a", "b"]


def test_two_columns_of_one_name(tmp_path):
    with pytest.raises(DataError, match="several columns named 'text'"):
        texts_of(write(tmp_path / "a.csv", "text,text\na,b\n"))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-be"])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", '{"text": "déjà vu"}\n'),
        ("a.json", '["déjà vu"]'),
        ("a.csv", "text\ndéjà vu\n"),
        ("a.txt", "déjà vu"),
    ],
)
def test_other_encodings_must_be_named(tmp_path, name, content, encoding):
    path = write(tmp_path / name, content.encode(encoding))
    with pytest.raises(DataError, match=f"{name}.*not UTF-8.*encoding="):
        texts_of(path)
    assert texts_of(path, encoding=encoding) == ["déjà vu"]
    with pytest.raises(DataError, match=f"{name} is not ascii.*encoding="):
        texts_of(path, encoding="ascii")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", rb'{"score": NaN, "text": "a\ud83d b \ud83d\ude42", "top": -Infinity}'),
        ("a.json", rb'[{"score": NaN, "text": "a\ud83d b \ud83d\ude42"}]'),
        ("a.csv", "score,text\nNaN,a\ud83d b 🙂".encode(errors="surrogatepass")),
        ("a.txt", "a\ud83d b 🙂".encode(errors="surrogatepass")),
    ],
)
def test_nan_and_a_lone_surrogate(tmp_path, name, content):
    rows, ledger = read_files(write(tmp_path / name, content))
    assert [row["text"] for row in rows] == ["a\ufffd b 🙂"]
    assert ledger.notes == {"lone surrogates replaced": 1}


@pytest.mark.parametrize("content", [LFS_POINTER, ERROR_PAGE], ids=["pointer", "page"])
@pytest.mark.parametrize("extension", ["jsonl", "json.gz", "csv.zst", "txt.xz", "csv", "txt", "parquet", "arrow"])
def test_a_file_that_is_not_what_its_name_says(tmp_path, extension, content):
    path = write(tmp_path / f"a.{extension}", content)
    with pytest.raises(DataError) as raised:
        texts_of(path)
    assert str(path) in str(raised.value)
    assert repr(content[:20])[2:-1] in str(raised.value)
    with pytest.warns(CorporaWarning, match="Skipped"):
        rows, ledger = read_files([path, write(tmp_path / "b.txt", "good")], on_error="skip")
    assert len(rows) == ledger.files_read == 1
    assert ledger.skipped == {path.name: {"unreadable file": 1}}


def test_a_compressed_file_without_the_extension(tmp_path):
    with pytest.raises(DataError, match="a.txt.* is compressed"):
        texts_of(write(tmp_path / "a.txt", gzip.compress(b"words")))


def test_a_text_column_of_impossible_dates_is_named(tmp_path):
    pq.write_table(pa.table({"text": pa.array([2**60], pa.timestamp("ms"))}), tmp_path / "a.parquet")
    with pytest.raises(DataError, match="a.parquet.*timestamp"):
        texts_of(tmp_path / "a.parquet")


def test_parquet_that_is_named_after_its_inner_compression(tmp_path):
    assert texts_of(write(tmp_path / "a.parquet.gzip", encode("groups.parquet", TEXTS))) == TEXTS


@pytest.mark.parametrize("compression", ["", *COMPRESSORS])
@pytest.mark.parametrize("name", WRITERS)
def test_a_cut_file_is_named_with_its_first_bytes(tmp_path, name, compression):
    data = COMPRESSORS.get(compression, bytes)(encode(name, ['"quoted", ' + text for text in make_texts(3, 1, 400)]))
    path = write(tmp_path / (name + compression), data[: len(data) * 3 // 5])
    with pytest.raises(DataError, match=f"{name}.* cut") as raised:
        texts_of(path)
    assert repr(data[:48]) in str(raised.value)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", b'{"text": "a"}\n{"text": oops}\n\n{"text": null}\n[1]\n{"text": "b"}\n'),
        ("a.json", b'[{"text": "a"}, {"text": 5}, {"text": "\xe9"}, 7, {"text": "b"}]'),
        ("a.csv", b'id,text\n0,a\n1\n2,"x"y\n3,\xe9\n4,b\n'),
        ("a.txt", b"a\n\xe9\n" + b"x" * 99 + b"\n\xff\nb"),
        ("a.parquet", None),
    ],
)
def test_skipping_counts_bad_rows_and_keeps_the_numbers_of_the_others(tmp_path, name, content):
    path, options = write(tmp_path / name, content or b""), {"sample_by": "line", "max_line_bytes": 80}
    if content is None:
        pq.write_table(pa.table({"text": pa.array([b"a", None, b"\xe9", None, b"b"]).view(pa.string())}), path)
    with pytest.raises(DataError, match=f"{name}, row 1.*on_error"):
        texts_of(path, **options)
    with pytest.warns(CorporaWarning):
        rows, ledger = read_files(path, on_error="skip", **options)
    assert rows == [{"text": "a", "doc_id": f"{name}/0"}, {"text": "b", "doc_id": f"{name}/4"}]
    assert sum(ledger.skipped[name].values()) == sum(ledger.documents_dropped.values()) == 3


@pytest.mark.parametrize("name", ["lines.jsonl", "array.json", "commas.csv", "document", "paragraph"])
def test_the_limit_of_a_row(tmp_path, name):
    text = "many words\n" * 100_000
    path = write(tmp_path / name, encode(name, [text])) if "." in name else write(tmp_path / "a.txt", text)
    options = {} if "." in name else {"sample_by": name}
    with pytest.raises(DataError, match="limit of 1,000 bytes.*max_line_bytes"):
        texts_of(path, max_line_bytes=1000, **options)
    assert texts_of(path, **options)[0].strip() == text.strip()


@pytest.mark.parametrize("content", ['[{"text": "a"}, {"text": oops}' + " " * 99 + "]", '[{"text": "a"}] and more'])
def test_a_broken_array(tmp_path, content):
    with pytest.raises(DataError, match="a.json, from line 1: this is not JSON"):
        texts_of(write(tmp_path / "a.json", content))


@pytest.mark.parametrize("window", [1, 2, 7, 50])
def test_an_array_reads_the_same_wherever_its_window_ends(tmp_path, monkeypatch, window):
    monkeypatch.setattr(json_values, "BUFFER_BYTES", window)
    rng = random.Random(window)
    extras = [None, True, -1.5e-7, float("-inf"), [[], {"text": "]"}], "🙂\\"]
    rows = [{"a": rng.choice(extras), "text": text, "z": rng.choice(extras)} for text in TEXTS]
    assert texts_of(write(tmp_path / "a.json", json.dumps(rows, ensure_ascii=window % 2, indent=window % 3))) == TEXTS


@pytest.mark.parametrize(("name", "content"), [("a.jsonl", ""), ("a.json", " [ ]\n"), ("a.csv", ""), ("a.csv", "text")])
def test_a_file_without_rows(tmp_path, name, content):
    assert ids_of([write(tmp_path / name, content), write(tmp_path / "b.txt", "b")]) == ["b.txt/0"]


@pytest.mark.parametrize(
    "options", [{"encoding": "utf-9"}, {"encoding": "undefined"}, {"delimiter": "||"}, {"sample_by": "page"}]
)
def test_bad_options(options):
    with pytest.raises(OptionError, match=next(iter(options))):
        texts_of("a.csv", **options)


class Question(msgspec.Struct):
    text: str
    id: int
    note: str = "none"


@pytest.mark.parametrize("name", [name for name in WRITERS if name != "dictionaries.arrow"] + ["bare.csv"])
def test_any_record_can_be_read(tmp_path, name):
    path = write(tmp_path / name, encode(name, ["a", "b"]) if name in WRITERS else "0,a\n1,b\n")
    dialect = Dialect(header=None if name in WRITERS else ("id", "text"))
    records = read_records(Reader(Storage(), Ledger(), False, 1000), File(name, str(path)), Question, dialect)
    assert [(row, record) for row, record, _ in records] == [(0, Question("a", 0)), (1, Question("b", 1))]
