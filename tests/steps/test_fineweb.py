"""The steps `fineweb` and `c4_lines`, and the warning about filters that drop nearly everything."""

import random
import warnings
from pathlib import Path

import pytest
from datasets import load_dataset
from kit.inputs import write_texts

import corpora
from corpora import CorporaWarning, OptionError

_draw = random.Random(0)


def _words(count):
    return " ".join("".join(_draw.choices("abcdefghij", k=5)) for _ in range(count))


PROSE = "\n".join(f"{_words(3)} the {_words(3)} and {_words(3)}." for _ in range(10))


def rows_of(texts, **options):
    path = str(write_texts(Path("a.jsonl"), texts))
    return load_dataset("corpora", "files", data_files=path, split="train", **options)


@pytest.mark.parametrize(("step", "reason"), [("fineweb", "top_2_gram"), ("c4_lines", "too_few_sentences")])
def test_lines_are_removed_and_documents_dropped(step, reason):
    texts = [f"{PROSE}\nPlease enable JavaScript now.", "Far too short."]
    assert list(rows_of(texts, steps=[step], columns=["text", "ccnet_nlines"])) == [{"text": PROSE, "ccnet_nlines": 10}]
    dropped = rows_of(texts, steps=[step], dropped=True, columns=["text"])
    assert list(dropped) == [{"text": texts[1], "reason": f"fails {step}: {reason}"}]


def test_the_steps_take_no_argument():
    with pytest.raises(OptionError, match="fineweb takes no argument"):
        rows_of([PROSE], steps=["fineweb:de"])


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("step", ["fineweb", "gopher"])
def test_dropping_over_nine_tenths_warns_once(step, streaming):
    with pytest.warns(CorporaWarning, match=f"{step} dropped 10 of the 11 documents") as caught:
        rows = rows_of([PROSE, *["短い文です。"] * 10], steps=[step], streaming=streaming)
        assert len(list(rows)) == len(list(rows)) == 1
    assert len([each for each in caught if each.category is CorporaWarning]) == 1


def test_nine_tenths_and_the_users_own_rules_give_no_warning():
    with warnings.catch_warnings():
        warnings.simplefilter("error", CorporaWarning)
        assert len(rows_of([PROSE, *["短"] * 9], steps=["fineweb"])) == 1
        assert len(rows_of([PROSE, *["短"] * 20], steps=["ccnet_length > 1", "fineweb"])) == 1


def test_a_build_warns_of_each_source_alone():
    write_texts(Path("en.jsonl"), [PROSE] * 30)
    write_texts(Path("ja.jsonl"), ["短い文です。"] * 10)
    sources = [{"source": f"{name}.jsonl", "label": name} for name in ("en", "ja")]
    with pytest.warns(CorporaWarning, match="c4_lines dropped 10 of the 10 documents of ja"):
        corpora.build(sources, "out", tokenizer=None, steps=["c4_lines"], workers=2)
