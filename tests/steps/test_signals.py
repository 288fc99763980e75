"""Signals that the chain computes from the text."""

import hashlib
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from datasets import load_dataset
from kit.inputs import make_texts, write_jsonl, write_texts
from kit.mirrors import TAGS, TAIL, load, write_mirror
from kit.server import serve

import corpora
from corpora import DataError, Filter, Map, OptionError
from corpora.routing import make_pipeline
from corpora.signals import wordlists
from corpora.sources.files import Files
from corpora.steps.signals import ComputeSignals

WORDS, LENGTH, STOP = "rps_doc_word_count", "ccnet_length", "rps_doc_stop_word_fraction"
DOUBLE = Map(lambda row: {"text": f"{row['text']} {row['text']}"})


def rows_of(texts, **options):
    path = Path("a.jsonl")
    write_jsonl(path, [text if isinstance(text, dict) else {"text": text} for text in texts])
    return load_dataset("corpora", "files", data_files=str(path), split="train", **options)


def write_lists(stop_words):
    Path("lists").mkdir(exist_ok=True)
    Path("lists/stop_words.txt").write_text(stop_words)
    Path("lists/bad_words.txt").write_text("")
    return "lists"


@pytest.mark.parametrize("streaming", [False, True])
def test_rules_steps_and_columns_name_signals(streaming):
    is_short = Filter(lambda row: row[LENGTH] < 9, needs=LENGTH)
    options = {"filters": f"{WORDS} >= 2", "steps": [is_short], "columns": ["text", "rps_lines_num_words"]}
    rows = rows_of(["a", "a b\nc", "a b c d e f"], streaming=streaming, **options)
    assert list(rows) == [{"text": "a b\nc", "rps_lines_num_words": [2, 1]}]


def test_each_version_of_the_text_is_scanned_once():
    steps = ['text != ""', f"{LENGTH} > 1", DOUBLE, DOUBLE, f"{WORDS} > 2"]
    options = {"data_files": str(write_texts(Path("a.jsonl"), ["a"])), "steps": steps, "columns": [LENGTH]}
    chain = make_pipeline(Files, {"name": "files", "filters": f"{WORDS} > 0", **options}).chain
    scans = {place: step.adds.names for place, step in enumerate(chain.steps) if isinstance(step, ComputeSignals)}
    assert scans == {0: [WORDS, LENGTH], 5: [WORDS, LENGTH]}


def test_a_column_of_the_source_wins_until_the_text_changes():
    rows = [{"text": "a b", WORDS: 99}]
    assert rows_of(rows, filters=f"{WORDS} == 99", columns=[WORDS])[WORDS] == [99]
    assert rows_of(rows, steps=[f"{WORDS} == 99", DOUBLE, f"{WORDS} == 4"], columns=[WORDS])[WORDS] == [4]


def test_dropped_documents_have_the_signals_of_their_text_as_it_was():
    steps = ['text != "a"', DOUBLE, f"{WORDS} > 4", DOUBLE, f"{WORDS} > 12"]
    rows = rows_of(["a b c", "a", "a b c d", "a b"], steps=steps, columns=["text", WORDS], dropped=True)
    assert [(len(row["text"].split()), row[WORDS]) for row in rows] == [(12, 12), (1, 1), (4, 4)]


@pytest.mark.parametrize(
    ("rule", "message"),
    [("rpv1", "rps_doc_ml_wikiref_score needs a model"), ("rps_doc_wordcount > 1", f"Did you mean '{WORDS}'")],
)
def test_a_signal_that_cannot_be_computed_is_refused(rule, message):
    with pytest.raises(OptionError, match=message):
        rows_of(["a"], filters=rule)


def test_edited_word_lists_give_no_stale_rows():
    assert rows_of(["a b"], columns=[STOP], wordlists=write_lists("a"))[STOP] == [0.5]
    assert rows_of(["a b"], columns=[STOP], wordlists=write_lists("a\nb"))[STOP] == [1]
    with pytest.raises(OptionError, match="neither a folder nor a language"):
        rows_of(["a b"], wordlists="xx")


def test_redpajama_takes_the_lists_of_each_documents_language(tmp_path, monkeypatch):
    for language, stop_words in {"en": b"[]", "de": b'["0"]'}.items():
        for path, data in {wordlists.STOP_WORDS_PATH: stop_words, wordlists.BAD_WORDS_PATH: b""}.items():
            (file := tmp_path / "host" / path.format(language)).parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(data)
        hashes = [hashlib.sha256(data).hexdigest()[:16] for data in (stop_words, b"")]
        monkeypatch.setitem(wordlists.PUBLISHED, language, hashes)
    write_mirror(tmp_path / "mirror", ["2023-06/0000/en_head", "2023-06/0000/de_head"], size=1)
    monkeypatch.setenv("CORPORA_CACHE", str(tmp_path / "cache"))
    with serve(tmp_path / "host") as server:
        monkeypatch.setattr(wordlists, "HOST", server.url)
        options = {"languages": None, "signals": "computed", "columns": ["language", STOP]}
        rows = load(tmp_path / "mirror", streaming=True, **options)
    assert len(server.requests) == 3  # all before the first row, and the two empty blocklists are one file
    assert {row["language"]: row[STOP] > 0 for row in rows} == {"en": False, "de": True}


def test_computed_signals_serve_the_tail_and_a_mirror_without_signals(tmp_path):
    written = write_mirror(tmp_path, TAGS + TAIL)
    shutil.rmtree(tmp_path / "quality_signals")
    options = {"partition": "all", "filters": f"{LENGTH} > 300", "columns": ["doc_id"]}
    expected = [row["doc_id"] for row in written if len(row["raw_content"]) > 300]
    assert list(load(tmp_path, signals="computed", **options)["doc_id"]) == expected
    with pytest.raises(OptionError, match='signals="computed"'):
        load(tmp_path, **options | {"partition": "tail"})
    with pytest.raises(OptionError, match="ccnet_perplexity cannot be computed"):
        load(tmp_path, signals="computed", filters="ccnet_perplexity < 300")


def test_a_document_over_the_limit_is_refused_by_name_or_skipped(monkeypatch):
    monkeypatch.setattr(ComputeSignals, "max_text_bytes", 5)
    monkeypatch.setattr("corpora.signals.batches.MAX_DOCUMENT_BYTES", 5)
    texts, options = ["a", "far too long", "b"], {"filters": f"{WORDS} > 0", "columns": [WORDS]}
    with pytest.raises(DataError, match="a.jsonl, row 1: the text has 12 bytes.*on_error"):
        rows_of(texts, **options)
    with pytest.warns(corpora.CorporaWarning, match="Skipped: a.jsonl, row 1"):
        kept, dropped = (rows_of(texts, on_error="skip", dropped=which, **options) for which in (False, True))
    assert corpora.ledger(kept).documents_dropped == {"document too long": 1}
    assert list(dropped) == [{WORDS: None, "reason": "document too long"}]


def test_workers_do_not_change_a_build():
    for part in range(3):
        write_texts(Path(f"texts/{part}.jsonl"), make_texts(40, part))
    options = {"tokenizer": None, "filters": f"{WORDS} > 50", "columns": ["text", WORDS]}
    one, two = (corpora.build("texts", f"out{workers}", workers=workers, **options) for workers in (1, 2))
    assert one == two and 0 < one.documents_written < one.documents_read


def test_published_signals_need_no_numba():
    code = (
        "import sys, datasets; "
        "datasets.load_dataset('redpajama_v2', 'demo', filters=['gopher', 'c4'], partition='head_middle'); "
        "assert 'numba' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
