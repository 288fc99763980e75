"""The option `decontaminate` on every path. tests/signals/test_overlap.py tests what counts as a match."""

import json
from pathlib import Path

import pytest
from datasets import Dataset, load_dataset
from kit.command import corpora as command
from kit.inputs import write_jsonl, write_texts
from kit.questions import STORIES, hellaswag_original, mmlu_original
from kit.server import serve

import corpora
from corpora import CorporaError, CorporaWarning, Map, OptionError
from corpora.routing import make_inputs, parse_sources

FIRST, SECOND, THIRD = (" ".join(f"{letter}{number}" for number in range(20)) for letter in "abc")
CLEAN = "Nothing of any benchmark is in this one."
TEXTS = [CLEAN, f"See {FIRST}.", SECOND.upper(), THIRD]


@pytest.fixture(autouse=True)
def files():
    write_texts(Path("pages.jsonl"), TEXTS)
    write_texts(Path("tests/quiz.jsonl"), [FIRST])


def rows_of(*benchmarks, **options):
    return load_dataset(
        "corpora", "files", data_files="pages.jsonl", split="train", decontaminate=benchmarks, **options
    )


def found(*benchmarks, **options):
    return [(row["reason"], row["match"]) for row in rows_of(*benchmarks, dropped=True, **options)]


@pytest.mark.builders
@pytest.mark.parametrize("streaming", [False, True])
def test_the_first_benchmark_that_matches_gives_the_reason(streaming):
    write_jsonl(Path("more.jsonl"), [{"q": FIRST}, {"q": SECOND}])
    benchmarks = [Path("tests/quiz.jsonl"), {"source": "more.jsonl", "text_column": "q", "label": "more"}]
    assert [row["text"] for row in rows_of(*benchmarks, streaming=streaming)] == [CLEAN, THIRD]
    assert found(*benchmarks, streaming=streaming) == [("overlaps quiz.jsonl", FIRST), ("overlaps more", SECOND)]


def test_it_runs_last_on_the_changed_text():
    reveal = Map(lambda row: {"text": row["text"].replace("c", "a")})
    rows = rows_of("tests/quiz.jsonl", steps=['"See" not in text', reveal], dropped=True, columns=["text"])
    assert rows.column_names == ["text", "reason", "match"]
    assert list(rows["match"]) == [None, FIRST]


def test_named_benchmarks_are_the_bare_questions_of_the_held_out_splits():
    story, bone = (
        f"{STORIES[0]['ctx']} {' '.join(STORIES[0]['endings'])}",
        'Which is a "bone", if any? None NA 007 1.50',
    )
    write_texts(Path("pages.jsonl"), [story, bone, FIRST, SECOND, THIRD])
    Path("sums/data").mkdir(parents=True)
    for split, question in {"train": FIRST, "valid": SECOND, "test": THIRD}.items():
        Path(f"sums/data/prosqa_{split}.json").write_text(
            json.dumps([{"question": question, "steps": [], "answer": "1"}])
        )
    mirrors = {"hellaswag": hellaswag_original(Path("h")), "mmlu": mmlu_original(Path("m")), "prosqa": "sums"}
    benchmarks = [{"source": name, "data_dir": str(folder)} for name, folder in mirrors.items()]
    with pytest.warns(CorporaWarning, match="items of the benchmark mmlu cannot be found"):
        reasons, matches = zip(*found(*benchmarks), strict=True)
    assert [reason.split()[1] for reason in reasons] == ["hellaswag", "mmlu", "prosqa", "prosqa"]
    assert matches[1].startswith("Which") and matches[2:] == (SECOND, THIRD)
    assert found(benchmarks[2] | {"split": "train"}) == [("overlaps prosqa", FIRST)]


def test_a_changed_benchmark_gives_no_stale_rows_and_no_stale_build():
    assert len(rows_of("tests/quiz.jsonl")) == 3
    command("build", "pages.jsonl", "--no-tokenizer", "--decontaminate", "tests/quiz.jsonl", "--out", "out")
    options = {"tokenizer": None, "decontaminate": str(Path("tests/quiz.jsonl").absolute())}
    assert corpora.build("pages.jsonl", "out", **options).documents_dropped == {"overlaps quiz.jsonl": 1}
    write_texts(Path("tests/quiz.jsonl"), [SECOND, THIRD])
    assert len(rows_of("tests/quiz.jsonl")) == 2
    with pytest.raises(CorporaError, match="decontaminate"):
        corpora.build("pages.jsonl", "out", **options)


def test_a_remote_benchmark_is_followed_and_also_serves_offline():
    with serve(Path("tests").absolute()) as server:
        url = f"{server.url}/quiz.jsonl"
        assert found(url) == [("overlaps quiz.jsonl", FIRST)]
        write_texts(Path("tests/quiz.jsonl"), [SECOND.upper()])
        assert found(url) == [("overlaps quiz.jsonl", SECOND.upper())]
    with pytest.warns(CorporaWarning, match="quiz.jsonl is loaded from the cache"):
        assert found(url) == [("overlaps quiz.jsonl", SECOND.upper())]


def test_pack_and_the_dataloader(small):
    options = {"seq_len": 8, "remainder": "pad", "decontaminate": ["tests/quiz.jsonl"]}
    blocks = corpora.pack(Dataset.from_dict({"text": TEXTS}), small, **options)
    assert corpora.ledger(blocks).documents_dropped == {"overlaps quiz.jsonl": 1}
    loader = corpora.build_dataloader(
        "files", data_files="pages.jsonl", tokenizer=small, batch_size=1, streaming=True, num_workers=1, **options
    )
    assert sorted(batch["input_ids"][0].tolist() for batch in loader) == sorted(blocks["input_ids"])


def test_several_sources_share_one_index(monkeypatch):
    built = []
    monkeypatch.setattr("corpora.steps.decontamination.build_index", lambda benchmarks: built.append(1) or "index")
    entries = parse_sources([{"source": "pages.jsonl"}] * 2)
    for each in make_inputs(entries, {"decontaminate": "tests/quiz.jsonl"}):
        each.pipeline.prepare()
    assert built == [1]


@pytest.mark.parametrize(
    ("benchmark", "message"),
    [
        ("gsm", "takes hellaswag, mmlu, gsm8k, prosqa"),
        ("short.jsonl", "short.jsonl has no item that a document could match"),
        ({"source": "short.jsonl", "split": "test"}, "split of short.jsonl"),
        ({"source": "short.jsonl", "text_colum": "q"}, "text_column"),
    ],
)
@pytest.mark.parametrize("streaming", [False, True])
def test_a_benchmark_that_cannot_be_used_is_refused(benchmark, message, streaming):
    write_texts(Path("short.jsonl"), ["Too short."])
    with pytest.raises(OptionError, match=message):
        rows_of(benchmark, streaming=streaming)
