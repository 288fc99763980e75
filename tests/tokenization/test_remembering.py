import json
from pathlib import Path

import pyarrow as pa
import pytest

from corpora.tokenization import definition, fast, remembering, structure
from corpora.tokenization.tokenizer import load_tokenizer

ORDINARY, DOUBTFUL = "One café, two <|endoftext|>.", "A letter \u0295 that changed its class."


@pytest.fixture
def start(gpt2, monkeypatch):
    """Loads GPT-2 as a new process would, and gives its ids and whether `tokenizers` had to read the file."""
    monkeypatch.setenv("CORPORA_CACHE", str(Path("cache").absolute()))
    gpt2.save_pretrained("gpt2")
    caches = (definition._choose_engine, structure.load_backend, structure.read_structure)

    def run(text):
        for cache in caches:
            cache.cache_clear()
        tokenizer = load_tokenizer("gpt2", split_special_tokens=False)
        ids = tokenizer.encode(pa.array([text])).ids.tolist()
        return ids, tokenizer.record(), bool(structure.load_backend.cache_info().misses)

    yield run
    definition._choose_engine.cache_clear()


def test_a_second_start_loads_the_reference_only_for_a_text_that_needs_it(start, gpt2):
    ids, record, is_loaded = start(ORDINARY)
    assert (ids, is_loaded) == (gpt2(ORDINARY).input_ids, True)
    assert start(ORDINARY) == (ids, record, False)
    assert start(DOUBTFUL) == (gpt2(DOUBTFUL).input_ids, record, True)


def test_other_content_other_libraries_or_a_damaged_file_are_checked_again(start, monkeypatch):
    expected = start(ORDINARY)
    for path in Path("cache/tokenizers").iterdir():
        path.write_bytes(path.read_bytes()[:-1] + b"?")
    assert start(ORDINARY) == expected
    monkeypatch.setattr(remembering, "_environment", lambda: ["a later tokenizers"])
    assert start(ORDINARY) == expected
    content = json.loads(Path("gpt2/tokenizer.json").read_bytes())
    vocab = content["model"]["vocab"]
    vocab["One"], vocab["The"] = vocab["The"], vocab["One"]
    Path("gpt2/tokenizer.json").write_text(json.dumps(content))
    assert start(ORDINARY)[0] == [vocab["One"], *expected[0][1:]]


def test_a_failed_probe_is_never_remembered_as_passed(start, monkeypatch):
    def fail(self, added):
        raise fast.Unsuited("it differs")

    monkeypatch.setattr(fast.FastEngine, "probe", fail)
    for _ in range(2):
        start(ORDINARY)
        assert load_tokenizer("gpt2", split_special_tokens=False).facts() == {"engine": "tokenizers (it differs)"}


def test_a_cache_that_cannot_be_written_costs_only_time(start):
    Path("cache").touch()
    assert start(ORDINARY) == start(ORDINARY)
