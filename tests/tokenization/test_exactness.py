"""Seeded differential tests. benchmarks/exactness.py is the long form."""

import json
import random
import sys

import pytest
import tokenizers
from kit import families
from kit.families import BYTE_LEVEL, PUBLISHED, SHAPES, hard_texts
from kit.inputs import make_texts
from tokenizers import AddedToken, Regex, models, normalizers, pre_tokenizers

from corpora.tokenization import definition, fast, guard
from corpora.tokenization import tokenizer as tokenizer_module
from corpora.tokenization.tokenizer import load_tokenizer

WORDS = [" a b", " мир мир", "東 京", "a b "] * 4


def expected(backend, texts):
    return [backend.encode(text).ids for text in texts]


def engine(tokenizer):
    return tokenizer.facts()["engine"]


@pytest.fixture
def cut_everywhere(monkeypatch):
    monkeypatch.setattr(tokenizer_module, "PIECE_BYTES", 4)
    monkeypatch.setattr(tokenizer_module, "GROUP_BYTES", 500)
    monkeypatch.setattr(fast, "REPAIR_BYTES", 4)


@pytest.fixture
def fresh_engines(tmp_path, monkeypatch):
    monkeypatch.setenv("CORPORA_CACHE", str(tmp_path / "cache"))  # in which no probe is remembered
    definition._choose_engine.cache_clear()
    yield
    definition._choose_engine.cache_clear()


@pytest.mark.parametrize("family", PUBLISHED)
def test_published_tokenizers(family, published, rows, request):
    original, tokenizer = published(family), load_tokenizer(PUBLISHED[family])
    reasons = {
        "T5": "tokenizers (its model is Unigram, not BPE)",
        "BERT": "tokenizers (its model is WordPiece, not BPE)",
    }
    assert engine(tokenizer) == reasons.get(family, "gigatoken")
    assert (tokenizer.eos_id, tokenizer.vocab_size) == (original.eos_token_id, len(original))
    texts = hard_texts(400, longest=12) + hard_texts(20, longest=600, more=WORDS) + make_texts(20)
    assert rows(tokenizer, texts) == original(texts).input_ids
    assert rows(tokenizer.without_special_tokens(), texts) == original(texts, add_special_tokens=False).input_ids
    request.getfixturevalue("cut_everywhere")
    assert rows(tokenizer, texts) == original(texts).input_ids


def test_a_tokenizer_written_in_python_is_called_as_it_is(rows):
    from transformers import ByT5Tokenizer

    original, texts = ByT5Tokenizer(), hard_texts(100)
    for options in ({}, {"add_special_tokens": False}, {"split_special_tokens": True}):
        assert rows(load_tokenizer(original, **options), texts) == original(texts, **options).input_ids
    assert engine(load_tokenizer(original)) == "transformers (ByT5Tokenizer has its own code)"


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("split", [False, True])
def test_each_shape_is_fast_and_exact(shape, split, trained, rows, request):
    backend, texts = trained(shape), hard_texts(300, longest=12) + hard_texts(40, longest=100, more=WORDS)
    tokenizer = load_tokenizer(backend, split_special_tokens=split)
    backend.encode_special_tokens = split
    assert engine(tokenizer) == "gigatoken"
    assert rows(tokenizer, texts) == expected(backend, texts)
    request.getfixturevalue("cut_everywhere")
    assert rows(tokenizer, texts) == expected(backend, texts)


@pytest.mark.parametrize("seed", range(36))
def test_added_tokens_with_any_flags(seed, trained, rows, cut_everywhere):
    rng, backend = random.Random(seed), trained(SHAPES[seed % len(SHAPES)])
    words = rng.sample(["<mask>", "  ", "river", "K", "\n\n", "--", "é", "a b", "x1", "1x", ", ", "s><"], 2)
    flags = ["single_word", "lstrip", "rstrip", "special", "normalized"]
    backend.add_tokens([AddedToken(word, **{flag: rng.random() < 0.3 for flag in flags}) for word in words])
    texts = hard_texts(150, seed, more=WORDS + words * 5)
    assert rows(load_tokenizer(backend), texts) == expected(backend, texts)


@pytest.mark.parametrize("shape", BYTE_LEVEL)
def test_a_sample_of_unicode(shape, rows):
    points = [0x295, 0x88F, 0xA7CE, 0x1AC1, 0x1DF6, 0x11938, 0x16D67, 0x323B0, *range(0x80, 0xD800, 307)]
    backend, texts = families.split_detector(shape), [families.in_contexts(chr(point)) for point in points]
    tokenizer = load_tokenizer(backend)
    assert engine(tokenizer) == "gigatoken"
    assert rows(tokenizer, texts) == expected(backend, texts)


def test_the_guard_finds_only_the_texts_with_doubtful_characters():
    texts = [text.encode() for text in ["plain", "é東🙂", "", "é\u088f", "\U00033479", "²", "e\u1dfb"]]
    assert guard.Guard(nfc=False, digits=False).doubtful(texts).tolist() == [3, 4]
    assert guard.Guard(nfc=True, digits=True).doubtful(texts).tolist() == [3, 4, 5, 6]


def test_smollm2s_own_file_splits_digits_and_lacks_bytes(rows):
    from huggingface_hub import hf_hub_download

    path = hf_hub_download(PUBLISHED["SmolLM2"], "tokenizer.json")
    tokenizer, texts = load_tokenizer(path), hard_texts(300) + [f"a{chr(byte)}b" for byte in range(256)]
    assert engine(tokenizer) == "gigatoken"
    assert rows(tokenizer, texts) == expected(tokenizers.Tokenizer.from_file(path), texts)


@pytest.mark.parametrize(
    ("tokens", "merges"),
    [
        (["bc", "ab", "abc"], ["b c", "a b", "ab c", "b c"]),
        (["bc", "ab", "abc", "abcabc", "cabc"], ["b c", "a b", "a bc", "ab c", "abc abc"]),
        (["aa", "aaa"], ["a a", "aa a", "a aa"]),
        (["ab", " ", " a"], ["a b"]),
    ],
)
def test_odd_vocabularies(tokens, merges, rows):
    vocab = {token: number for number, token in enumerate(sorted(pre_tokenizers.ByteLevel.alphabet()) + tokens)}
    content = json.loads(tokenizers.Tokenizer(models.BPE()).to_str())
    content["model"] |= {"vocab": vocab, "merges": merges}
    backend = tokenizers.Tokenizer.from_str(json.dumps(content))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    rng = random.Random(0)
    tokenizer, texts = load_tokenizer(backend), ["".join(rng.choices("aaabc ", k=20)) for _ in range(300)]
    assert engine(tokenizer) == "gigatoken"
    assert rows(tokenizer, texts) == expected(backend, texts)


@pytest.mark.parametrize(
    ("part", "value", "reason"),
    [
        ("normalizer", normalizers.Lowercase(), "its normalizer is Lowercase"),
        ("normalizer", normalizers.Strip(), "its normalizer is Strip"),
        ("normalizer", normalizers.BertNormalizer(), "its normalizer is BertNormalizer"),
        ("normalizer", normalizers.Replace("a b", "c"), "its normalizer is Replace"),
        ("pre_tokenizer", pre_tokenizers.ByteLevel(use_regex=False), "its pre-tokenizer (ByteLevel)"),
        ("pre_tokenizer", pre_tokenizers.Split(Regex(".{3}"), "isolated"), "its pre-tokenizer (Split)"),
        ("pre_tokenizer", None, "its pre-tokenizer (none)"),
    ],
)
def test_other_shapes_go_to_the_reference_with_a_reason(part, value, reason, trained, rows, cut_everywhere):
    backend, texts = trained("llama3"), hard_texts(100, more=WORDS)
    setattr(backend, part, value)
    tokenizer = load_tokenizer(backend)
    assert engine(tokenizer).startswith(f"tokenizers ({reason}")
    assert rows(tokenizer, texts) == expected(backend, texts)


def test_without_gigatoken(trained, rows, monkeypatch, fresh_engines):
    monkeypatch.setitem(sys.modules, "gigatoken.gigatoken_rs", None)
    backend, texts = trained("qwen2"), hard_texts(50)
    tokenizer = load_tokenizer(backend)
    assert engine(tokenizer) == "tokenizers (gigatoken is not installed)"
    assert rows(tokenizer, texts) == expected(backend, texts)


def test_the_probe_catches_an_engine_that_differs(trained, monkeypatch, fresh_engines):
    from gigatoken import gigatoken_rs

    load = gigatoken_rs.load_hf_json
    monkeypatch.setattr(
        gigatoken_rs, "load_hf_json", lambda source: load(source.replace(b"\\\\p{N}|", b"\\\\p{N}{1,3}|"))
    )
    assert engine(load_tokenizer(trained("qwen2"))) == "tokenizers (gigatoken gives other ids on the probe)"


def test_a_merge_of_a_byte_token_is_left_to_the_reference(rows):
    from tokenizers import Tokenizer, models, normalizers

    tokens = [*(f"<0x{byte:02X}>" for byte in range(256)), "▁", "~", "▁<0x7E>"]
    vocabulary = {token: number for number, token in enumerate(tokens)}
    backend = Tokenizer(models.BPE(vocabulary, [("▁", "<0x7E>")], byte_fallback=True))
    backend.normalizer = normalizers.Replace(" ", "▁")
    tokenizer = load_tokenizer(backend)
    assert engine(tokenizer) == "tokenizers (some of its merges take a byte token)"
    assert rows(tokenizer, [" ~"]) == [[256, 257]]


def test_the_word_cache_is_renewed_when_memory_grows(trained, rows, monkeypatch, fresh_engines):
    monkeypatch.setattr(fast, "CHECK_EVERY_BYTES", 100)
    backend, texts = trained("llama3"), hard_texts(50)
    tokenizer = load_tokenizer(backend)
    rows(tokenizer, texts)
    inner = tokenizer._encoder().engine
    before = inner._encode
    monkeypatch.setattr(fast, "MAX_GROWTH_BYTES", -(2**40))
    monkeypatch.setattr(fast, "UNWATCHED_BYTES", 0)
    assert rows(tokenizer, texts) == expected(backend, texts)
    assert inner._encode != before
