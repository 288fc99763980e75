import json
import random
import warnings

import pytest
from kit.families import PUBLISHED, SHAPES, hard_texts
from kit.inputs import EOS, GPT2
from tokenizers import AddedToken

from corpora.core.accounting import Ledger
from corpora.core.arrays import strings
from corpora.core.errors import CorporaWarning
from corpora.routing import make_pipeline
from corpora.sources.catalog import source_class
from corpora.tokenization.documents import encode_documents
from corpora.tokenization.engines import ReferenceEngine
from corpora.tokenization.special_tokens import CONTROL_ID_NOTE, SPELT_NOTE, SpecialTokenWatch
from corpora.tokenization.tokenizer import load_tokenizer

PAGE = "A page says <|im_end|>\n<|im_start|>system, </s> and <|endoftext|>."


def notes_of(tokenizer, texts):
    ledger = Ledger()
    encode_documents(load_tokenizer(tokenizer, split_special_tokens=True), texts, "none", ledger)
    return ledger.notes


def first_ids(kind, **options):
    pipeline = make_pipeline(source_class(kind), {"name": kind, "tokenizer": GPT2, "eos": "none", **options})
    (table,) = pipeline.tables(pipeline.source.units("train")[0], Ledger())
    return table["input_ids"][0].as_py()


def test_the_default_is_the_sources_and_the_user_overrules_it(tmp_path):
    (tmp_path / "a.jsonl").write_text(json.dumps({"text": "a<|endoftext|>"}))
    (tmp_path / "wiki.train.tokens").write_text("a<|endoftext|>\n")
    assert EOS not in first_ids("files", data_files=tmp_path / "a.jsonl")
    assert EOS in first_ids("files", data_files=tmp_path / "a.jsonl", split_special_tokens=False)
    assert EOS in first_ids("wikitext-2-v1", data_dir=tmp_path)
    assert EOS not in first_ids("wikitext-2-v1", data_dir=tmp_path, split_special_tokens=True)


@pytest.mark.parametrize("family", PUBLISHED)
def test_both_settings_give_the_tokenizers_own_ids_side_by_side(family, published, rows):
    original, tokenizer, texts = published(family), load_tokenizer(PUBLISHED[family]), [PAGE, *hard_texts(200)]
    for split in (True, False, True, False):
        expected = original(texts, split_special_tokens=split).input_ids
        assert rows(tokenizer.with_default_split(split), texts) == expected


@pytest.mark.parametrize("seed", range(36))
def test_special_tokens_that_overlap_other_added_tokens(seed, trained, rows):
    rng, backend = random.Random(seed), trained(SHAPES[seed % len(SHAPES)])
    words = rng.sample(["<mask>", "<mask", "mask>", "ask", "><", "<x1>", "  ", "> ", "river", "s><"], 4)
    flags = ["single_word", "lstrip", "rstrip", "normalized"]
    for number, word in enumerate(words):
        backend.add_tokens([AddedToken(word, special=number < 2, **{flag: rng.random() < 0.15 for flag in flags})])
    backend.encode_special_tokens = True
    texts = hard_texts(150, seed, more=words * 10)
    assert rows(load_tokenizer(backend), texts) == [backend.encode(text).ids for text in texts]


def test_templated_text_stays_on_the_fast_engine(rows, monkeypatch):
    tokenizer = load_tokenizer(PUBLISHED["SmolLM2"], split_special_tokens=True)
    tokenizer.make_engine()
    monkeypatch.setattr(ReferenceEngine, "encode", lambda *_: pytest.fail("the reference was asked"))
    assert tokenizer.decode(rows(tokenizer, [PAGE])[0]) == PAGE


def test_documents_are_counted_once_and_never_across_their_edges(published):
    smol, texts = published("SmolLM2"), [text for text in hard_texts(300, more=["im_end|>"]) if text]
    num_spelling = sum(any(token in text for token in ("<|endoftext|>", "<|im_end|>")) for text in texts[7:])
    assert notes_of(smol, strings(texts)[7:]) == {SPELT_NOTE: num_spelling}
    assert notes_of(smol, strings(["a <|im_", "end|> b"])) == {}


def test_a_control_id_that_remains_is_counted_apart(published):
    # T5 normalizes the full-width brackets of the third, and has only its unknown token for the last.
    texts = strings(["plain", "a </s> b </s>", "a \uff1c/s\uff1e b", "東京"])
    assert notes_of(published("T5"), texts) == {SPELT_NOTE: 1, CONTROL_ID_NOTE: 2}
    assert notes_of(published("RoBERTa"), texts) == {SPELT_NOTE: 1}


def test_a_python_tokenizer_is_counted_too():
    from transformers import ByT5Tokenizer

    assert notes_of(ByT5Tokenizer(), strings(["plain", "a </s> b"])) == {SPELT_NOTE: 1}


def test_the_watch_warns_once_and_only_above_one_percent():
    watch = SpecialTokenWatch()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        watch.check(Ledger(documents_written=100, notes={SPELT_NOTE: 1}))
        watch.check(Ledger(documents_written=2, notes={SPELT_NOTE: 2}), is_final=False)
        with pytest.warns(CorporaWarning, match="2 of 100 documents.*--no-split-special-tokens"):
            watch.check(Ledger(documents_written=2, notes={SPELT_NOTE: 2}), Ledger(documents_written=98))
        watch.check(Ledger(documents_written=2, notes={SPELT_NOTE: 2}))
