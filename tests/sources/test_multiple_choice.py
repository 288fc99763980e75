import pytest
from datasets import load_dataset
from kit import questions
from kit.hub import fake_hub
from kit.inputs import write_jsonl
from kit.questions import QUESTION_ROWS, STORIES, STORY_ROWS
from kit.records import make_source
from kit.server import serve

import corpora
from corpora import CorporaWarning, DataError, Ledger, OptionError
from corpora.pipeline import Pipeline
from corpora.sources.multiple_choice import MMLU_SUBJECTS


def rows_of(name, split, **options):
    source = make_source(name, options)
    return [
        row
        for unit in source.units(split)
        for table in Pipeline.of(source).tables(unit, Ledger())
        for row in table.to_pylist()
    ]


@pytest.mark.parametrize("mirror", [questions.hellaswag_original, questions.hellaswag_parquet])
@pytest.mark.builders
def test_hellaswag_is_the_same_in_both_layouts(tmp_path, mirror):
    splits = load_dataset("corpora", "hellaswag", data_dir=str(mirror(tmp_path)))
    assert {split: rows.to_list() for split, rows in splits.items()} == {
        "validation": STORY_ROWS,
        "test": [{**row, "label": None} for row in STORY_ROWS],
    }
    assert corpora.ledger(splits["test"]).documents_written == 2


@pytest.mark.parametrize(
    "mirror",
    [
        questions.mmlu_original,
        lambda root: questions.mmlu_original(root / "data"),
        questions.mmlu_parquet,
        lambda root: questions.mmlu_parquet(root, ["virology", "anatomy"]),
    ],
)
def test_mmlu_is_the_same_in_every_layout_and_keeps_its_cells_as_text(tmp_path, mirror):
    mirror(tmp_path)
    splits = load_dataset("corpora", "mmlu", data_dir=str(tmp_path))
    assert {split: rows.to_list() for split, rows in splits.items()} == dict.fromkeys(
        ("test", "validation"), QUESTION_ROWS
    )
    assert rows_of("mmlu", "test", data_dir=tmp_path, subjects="virology") == QUESTION_ROWS[1:]


def test_both_come_from_the_hub(tmp_path):
    with fake_hub() as hub:
        hub.seed("Rowan/hellaswag", questions.hellaswag_parquet(tmp_path / "a"))
        hub.seed("cais/mmlu", questions.mmlu_parquet(tmp_path / "b"))
        assert list(load_dataset("corpora", "hellaswag", split="validation", streaming=True)) == STORY_ROWS
        assert load_dataset("corpora", "mmlu", split="test", subjects=["anatomy"]).to_list() == QUESTION_ROWS[:1]


def test_a_mirror_without_listings(tmp_path):
    with serve(questions.hellaswag_original(tmp_path)) as server:
        assert rows_of("hellaswag", "validation", data_dir=server.url) == STORY_ROWS


def test_subjects(tmp_path):
    assert len(MMLU_SUBJECTS) == 57
    questions.mmlu_original(tmp_path)
    (tmp_path / "test/whittling_test.csv").write_text("q,1,2,3,4,d\n")
    assert [row["label"] for row in rows_of("mmlu", "test", data_dir=tmp_path)] == [0, 2, 3]
    with pytest.raises(OptionError, match="Did you mean 'anatomy'"):
        make_source("mmlu", {"subjects": "anatomie"})
    with pytest.raises(DataError, match="no test file of astronomy"):
        rows_of("mmlu", "test", data_dir=tmp_path, subjects=["anatomy", "astronomy"])


@pytest.mark.parametrize("label", [4, -1, "x"])
def test_a_label_that_names_no_choice_is_a_bad_row(tmp_path, label):
    write_jsonl(tmp_path / "hellaswag_val.jsonl", [{**STORIES[0], "label": label}, STORIES[1]])
    with pytest.raises(DataError, match="hellaswag_val.jsonl, row 0"):
        rows_of("hellaswag", "validation", data_dir=tmp_path)
    with pytest.warns(CorporaWarning, match="row 0"):
        assert rows_of("hellaswag", "validation", data_dir=tmp_path, on_error="skip") == STORY_ROWS[1:]


@pytest.mark.parametrize(("line", "message"), [("q,1,2,3,4,E", "not A, B, C or D"), ("q,1,2,3,A", "5 cells")])
def test_a_bad_line_of_mmlu_is_named(tmp_path, line, message):
    (questions.mmlu_original(tmp_path) / "test/anatomy_test.csv").write_text(f"q,1,2,3,4,A\n{line}\n")
    with pytest.raises(DataError, match=f"anatomy_test.csv, row 1.*{message}"):
        rows_of("mmlu", "test", data_dir=tmp_path)


def test_an_empty_file_is_not_passed_over_in_silence(tmp_path):
    (questions.mmlu_original(tmp_path) / "test/anatomy_test.csv").write_text("")
    with pytest.warns(CorporaWarning, match="anatomy_test.csv holds no questions"):
        assert rows_of("mmlu", "test", data_dir=tmp_path) == QUESTION_ROWS[1:]


def test_what_a_mirror_lacks_is_named(tmp_path):
    with pytest.raises(DataError, match="hellaswag_val.jsonl"):
        rows_of("hellaswag", "validation", data_dir=tmp_path)
    folder = questions.hellaswag_parquet(tmp_path) / "data"
    with pytest.raises(OptionError, match="no 'train' split.*validation, test"):
        rows_of("hellaswag", "train", data_dir=tmp_path)
    (folder / "test-00000-of-00001.parquet").rename(folder / "test-00001-of-00002.parquet")
    with pytest.raises(DataError, match="not all the shards"):
        rows_of("hellaswag", "test", data_dir=tmp_path)
