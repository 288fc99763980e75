"""Steps on every path, with the documents that they drop and the columns that they add."""

import random
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from datasets import Dataset, load_dataset
from kit.builds import files_of
from kit.command import corpora as command
from kit.inputs import write_texts
from kit.mirrors import ids_of, load, write_mirror

import corpora
from corpora import Filter, Ledger, Map, OptionError, StepError
from corpora.core.accounting import imbalances
from corpora.routing import make_pipeline
from corpora.sources.files import Files

TEXTS = [f"note {n} from a{n}@mail.example" + " and more" * (n % 7) for n in range(60)]
KEPT = [text.replace(f"a{n}@mail.example", "email@example.com").upper() for n, text in enumerate(TEXTS) if n % 7 > 1]


@pytest.fixture
def folder():
    for part in range(3):
        write_texts(Path(f"notes/{part}.jsonl"), TEXTS[20 * part : 20 * part + 20])
    return "notes"


def steps(least=2):
    count = Map(lambda rows: {"n": [text.count("MORE") for text in rows["text"]]}, adds={"n": "int64"}, batched=True)
    return ["mask_pii", Map(lambda row: {"text": row["text"].upper()}), count, f"n >= {least}"]


def rows_of(folder, **options):
    return load_dataset("corpora", "files", data_files=folder, split="train", **options)


@pytest.fixture
def small_units(monkeypatch):
    monkeypatch.setattr("corpora.sources.data_files.UNIT_BYTES", 1)
    monkeypatch.setattr("corpora.builds.planning.MIN_TASK_BYTES", 1)


@pytest.mark.builders
@pytest.mark.parametrize("how", [{}, {"streaming": True}, {"num_proc": 2}])
def test_steps_in_load_dataset(folder, small_units, how):
    rows = rows_of(folder, steps=steps(), **how)
    assert [row["text"] for row in rows] == KEPT
    assert list(next(iter(rows))) == ["text", "doc_id"]
    if not how.get("streaming"):
        assert corpora.ledger(rows).documents_dropped == {"fails n >= 2": 60 - len(KEPT)}
        assert corpora.ledger(rows).notes == {"e-mail addresses masked": 60}


def test_steps_in_builds_whatever_the_workers(folder, small_units, small):
    for workers in (1, 2):
        corpora.build(folder, f"out{workers}", tokenizer=small, steps=steps(), workers=workers)
    assert files_of(Path("out1")) == files_of(Path("out2"))
    corpora.build(folder, "text", tokenizer=None, steps=steps(), columns=["n", "text"], workers=2)
    assert pq.read_table("text/shard-00000.parquet").to_pydict() == {"n": [t.count("MORE") for t in KEPT], "text": KEPT}
    with pytest.raises(corpora.BuildError, match="steps"):
        corpora.build(folder, "out1", tokenizer=small, steps=steps(3))


@pytest.mark.parametrize("streaming", [False, True])
def test_steps_in_pack_and_dataloaders(folder, small, streaming):
    expected = list(corpora.pack(Dataset.from_dict({"text": KEPT}), small, seq_len=16)["input_ids"])
    dataset = Dataset.from_dict({"text": TEXTS})
    packed = corpora.pack(dataset.to_iterable_dataset() if streaming else dataset, small, seq_len=16, steps=steps())
    assert [row["input_ids"] for row in packed] == expected
    options = {"seq_len": 16, "num_workers": 1, "streaming": streaming, "shuffle": False, "steps": steps()}
    batches = corpora.build_dataloader(folder, small, **options)
    assert [row for batch in batches for row in batch["input_ids"].tolist()] == expected


def test_an_edited_value_gets_no_old_result_and_an_unchanged_step_does(folder):
    ending = {"text": "!"}
    step = Map(lambda row: {"text": row["text"] + ending["text"]})
    first = rows_of(folder, steps=step)
    assert rows_of(folder, steps=step).cache_files == first.cache_files
    ending["text"] = "?"
    assert (first[0]["text"][-1], rows_of(folder, steps=step)[0]["text"][-1]) == ("!", "?")


def test_a_step_in_a_file_may_hold_what_cannot_be_pickled(folder, small_units):
    Path("mine.py").write_text(
        "import corpora, threading\nmodel = threading.Lock()\n"
        "long = corpora.Filter(lambda row: model and 'more' in row['text'], name='long', version=1)\n"
    )
    assert len(rows_of(folder, steps="mine.py:long", num_proc=2)) == 51
    assert "about 51" in command("plan", folder, "--step", "mine:long", "--no-tokenizer").stdout
    with pytest.raises(OptionError, match="model in mine.py is a lock, not a step"):
        rows_of(folder, steps="mine.py:model")


@pytest.mark.parametrize("seed", range(10))
def test_kept_and_dropped_documents_are_those_of_a_plain_loop(folder, seed):
    draw = random.Random(seed)
    chosen, expected = [], [{"text": text, "size": None, "reason": None} for text in TEXTS]
    for position in range(1, 7):
        number, kind = draw.randrange(2, 9), "size" if position == 2 else draw.choice(["grow", "filter", "rule"])
        functions = {
            "size": lambda row: {"size": len(row["text"])},
            "grow": lambda row, n=number: {"text": row["text"] + "+" * n},
            "filter": lambda row, n=number: len(row["text"]) % n,
        }
        rule = f'"{number}" not in text'
        adds = {"size": int} if kind == "size" else None
        chosen.append(
            rule if kind == "rule" else Filter(functions[kind]) if kind == "filter" else Map(functions[kind], adds=adds)
        )
        for row in (row for row in expected if row["reason"] is None):
            if kind == "rule":
                row["reason"] = f"fails {rule}" if str(number) in row["text"] else None
            elif kind == "filter":
                row["reason"] = None if functions[kind](row) else f"fails step {position}"
            else:
                row.update(functions[kind](row))

    for dropped in (False, True):
        options = {
            "name": "files",
            "data_files": folder,
            "steps": chosen,
            "columns": ["text", "size"],
            "dropped": dropped,
        }
        pipeline, ledger = make_pipeline(Files, options), Ledger()
        (unit,) = pipeline.source.units("train")
        rows = [{"reason": None} | row for table in pipeline.tables(unit, ledger) for row in table.to_pylist()]
        assert rows == [row for row in expected if bool(row["reason"]) == dropped]
        assert ledger.documents_written == len(rows) and not imbalances(ledger)


def test_skipping_does_not_hide_a_fault_in_a_step(folder):
    def fussy(row):
        raise corpora.DataError("no")

    with pytest.raises(StepError, match="'fussy' failed on the document 0.jsonl/0"):
        rows_of(folder, steps=[Filter(fussy)], on_error="skip")


def test_every_name_of_redpajamas_text_follows_a_step(tmp_path):
    rows = write_mirror(tmp_path)
    found = load(tmp_path, steps=[Map(lambda row: {"text": row["text"][:3]})], columns=["raw_content", "text", "url"])
    assert found.column_names == ["raw_content", "text", "url"]
    assert list(found["raw_content"]) == list(found["text"]) == [row["raw_content"][:3] for row in rows]


def test_a_rule_on_a_documents_field_needs_no_signals(tmp_path):
    rows = write_mirror(tmp_path, ["2023-06/0000/en_head", "2023-06/0000/en_tail"])
    found = load(tmp_path, partition="all", filters=f'url != "{rows[0]["meta"]["url"]}"')
    assert ids_of(found) == ids_of([row for row in rows if row["meta"]["url"] != rows[0]["meta"]["url"]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"filters": "n > 1", "steps": steps()}, "'step 3' adds it later"),
        ({"steps": ["mask_pi"]}, "Did you mean 'mask_pii'"),
        ({"steps": [len]}, "Wrap it in corpora.Map or corpora.Filter"),
        ({"steps": ["mine.py"]}, "mine.py:my_step"),
        ({"filters": "en: text != ''"}, "not divided by language"),
        ({"columns": ["txt"]}, "Did you mean 'text'"),
        ({"dropped": True}, "there are none"),
        ({"dropped": True, "steps": "mask_pii", "tokenizer": "openai-community/gpt2"}, "Leave out the tokenizer"),
    ],
)
def test_a_mistake_is_refused_before_the_work(folder, options, message):
    with pytest.raises(OptionError, match=message):
        rows_of(folder, **options)


def test_a_source_that_loses_a_document_is_caught(folder):
    class Lossy(Files):
        def read(self, unit, columns, reader):
            reader.ledger.documents_read += 1
            return super().read(unit, columns, reader)

    pipeline = make_pipeline(Lossy, {"name": "files", "data_files": folder})
    with pytest.raises(AssertionError, match="61 documents went in, but 60"):
        list(pipeline.documents(pipeline.source.units("train")[0], Ledger()))
