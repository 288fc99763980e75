"""Titles above a header, and quotation marks that may or may not enclose cells."""

import random

import pytest
from kit.inputs import make_texts
from kit.records import delimited, read_files, texts_of, write

from corpora.core.errors import CorporaWarning, DataError
from corpora.sources.files import Files

TITLES = [
    "Notes of March\n",
    "Notes of March,\n\n",
    "Notes, March 2024\n",
    "Text,\n",
    "Exported by,Alice\nRows,2\n,\n",
    "# columns: id, text\n# made in March\n",
    '"Big" notes\n',
    '"Never closed\n',
    '"A title\nof two lines",\n',
    "Données; première partie\r\n\r\n",
    "# comment\n" * 100,
]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("title", TITLES)
def test_a_title_above_the_header_is_passed_over(tmp_path, title, delimiter):
    table = delimited([{"id": 1, "text": "a,b"}, {"id": 2, "text": "text"}], delimiter)
    rows, _ = read_files(write(tmp_path / "a.csv", title.replace(",\n", f"{delimiter}\n").encode() + table))
    assert rows == [{"text": "a,b", "doc_id": "a.csv/0"}, {"text": "text", "doc_id": "a.csv/1"}]


@pytest.mark.filterwarnings("ignore::corpora.CorporaWarning")
@pytest.mark.parametrize("above", ["Details,,Values", "Exported,2024,Alice", "Export, text, March"])
def test_a_row_as_wide_as_the_table_may_lie_above_the_header(tmp_path, above):
    assert texts_of(write(tmp_path / "a.csv", f"{above}\nid,text,score\n1,a,2\n")) == ["a"]


def test_lines_keep_their_numbers_below_a_title(tmp_path):
    with pytest.raises(DataError, match=r"row 1 \(line 5\)"):
        texts_of(write(tmp_path / "a.csv", "Notes\n\nid,text\n1,a\n2\n"))


@pytest.mark.parametrize(
    "content",
    [
        "id,kind\n1,text\n2,image\n",
        "id,kind\n\n1,text\n",
        "name,kind\na,text\nb,text\n",
        "name,kind,body\na,image,one\nb,text,two\n",
        'id,body\n1,"a\ntext\nb"\n',
    ],
)
def test_a_value_is_not_taken_for_the_header(tmp_path, content):
    with pytest.raises(DataError, match="no column 'text'.*text_column"):
        texts_of(write(tmp_path / "a.csv", content))


def test_a_title_that_could_be_a_row_is_pointed_out(tmp_path):
    with pytest.warns(CorporaWarning, match="line 2 is taken for the header"):
        assert texts_of(write(tmp_path / "a.csv", "Author,Alice\nid,text\n1,a\n")) == ["a"]


@pytest.mark.parametrize("delimiter", ",\t")
@pytest.mark.parametrize(
    "content",
    [
        'id|text\n1|"open\n2|second\n3|a screen of 27"\n4|last\n',
        'id|text\nx|"open\n\ny|27"\n',
        'text|label\n"open|1\nsecond|0\n27"|1\n',
        'id|text|by\n7|"open|a\n3|second|b"\n',
        'id|text\n1|she said "no"\n5|"open\n9|27"\n',
        'text\nshe said "no"\n"open\n27"\n',
        'text\nfirst\n"open\nsecond\na screen of 27"\nlast\n',
    ],
)
def test_stray_marks_never_merge_rows(tmp_path, content, delimiter):
    path = write(tmp_path / "a.csv", content.replace("|", delimiter))
    with pytest.raises(DataError, match="a.csv, lines .*quoting=False.*quoting=True"):
        texts_of(path)
    assert len(texts_of(path, quoting=False)) == len(list(filter(None, content.splitlines()))) - 1


def test_stray_marks_are_noticed_among_quoted_cells(tmp_path):
    path = write(tmp_path / "a.csv", 'id,text\n1,"a, b"\n2,"open\n3,27"\n')
    with pytest.raises(DataError, match="lines 3 to 4"):
        texts_of(path)
    assert texts_of(path, quoting=True) == ["a, b", "open\n3,27"]


@pytest.mark.parametrize("rows", ['bob,"open\ncy,second\ndi,shut"', 'bob,"open\ncy,a screen of 27"'])
def test_stray_marks_are_noticed_among_quoted_cells_without_numbers(tmp_path, rows):
    with pytest.raises(DataError, match="lines 3 to .*quoting="):
        texts_of(write(tmp_path / "a.csv", f'name,text\nann,"a, b"\n{rows}\n'))


@pytest.mark.parametrize("content", ['name,text\nann,"a, b"\nbob,"open\ncy,shut"\n', 'text\n"a, b"\n"open\n27"\n'])
def test_weak_signs_of_stray_marks_among_quoted_cells_are_pointed_out(tmp_path, content):
    with pytest.warns(CorporaWarning, match="lines 3 to 4.*quoting="):
        assert len(texts_of(write(tmp_path / "a.csv", content))) == 2


@pytest.mark.filterwarnings("ignore::corpora.CorporaWarning")
@pytest.mark.parametrize("others", [[], ["a, b"]])
@pytest.mark.parametrize("text", ["Hello\nThanks, Bob", "Roses\nare red,\nviolets, blue", "It cost\nabout 1,000"])
def test_punctuation_in_each_line_is_no_reason_to_refuse(tmp_path, text, others):
    texts = [*others, text]
    assert texts_of(write(tmp_path / "a.csv", delimited([{"name": "ann", "text": each} for each in texts]))) == texts


def test_stray_marks_around_a_row_with_a_delimiter_are_pointed_out(tmp_path):
    with pytest.warns(CorporaWarning, match="lines 2 to 4.*quoting="):
        texts_of(write(tmp_path / "a.csv", 'id,text\na1,"open\nb7,second, third\nc3,shut"\n'))


def test_a_lone_column_that_reads_in_two_ways_is_pointed_out(tmp_path):
    with pytest.warns(CorporaWarning, match="lines 2 to 3.*quoting=False"):
        assert texts_of(write(tmp_path / "a.csv", 'text\n"two\nlines"\n')) == ["two\nlines"]


@pytest.mark.filterwarnings("ignore::corpora.CorporaWarning")
@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("columns", ["id text", "text id", "name text", "id text name", "text"])
def test_what_a_csv_writer_wrote_is_not_refused(tmp_path, columns, delimiter):
    rng = random.Random(0)
    words = ["red", "river", "12", f"{delimiter} ", "\n", '"', " "]
    texts = make_texts(5) + ["x" + "".join(rng.choices(words, k=rng.randrange(12))) for _ in range(500)]
    rows = [{"id": 1000 + number, "name": f"n{number}", "text": text} for number, text in enumerate(texts)]
    table = delimited([{name: row[name] for name in columns.split()} for row in rows], delimiter)
    assert texts_of(write(tmp_path / "a.csv", table), delimiter=delimiter) == texts


def test_a_label_and_a_number_in_the_text_are_no_row_numbers(tmp_path):
    texts = ["a, b", "c", "It cost\n1,000 dollars"]
    with pytest.warns(CorporaWarning, match="could be several rows"):
        assert texts_of(write(tmp_path / "a.csv", delimited([{"label": 0, "text": text} for text in texts]))) == texts


def test_options_that_are_not_set_are_recorded_as_in_stored_builds():
    settings = Files(name="files", data_files="a.csv").settings()
    assert settings["quoting"] is True
    assert "field" not in settings
    assert Files(name="files", data_files="a.csv", field="data").settings() == {**settings, "field": "data"}
