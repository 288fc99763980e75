"""Tokenizers of each family's shape, trained on the spot, and text that is hard to tokenize."""

import json
import random
from itertools import product

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

from corpora.tokenization.patterns import SPLITS

PUBLISHED = {
    "GPT-2": "openai-community/gpt2",
    "RoBERTa": "FacebookAI/roberta-base",
    "Pythia": "EleutherAI/pythia-70m",
    "SmolLM2": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "T5": "google-t5/t5-small",
    "BERT": "google-bert/bert-base-uncased",
}
BYTE_LEVEL = [*SPLITS, "digits", "prefix space", "olmo"]
SENTENCEPIECE = ["llama2", "mistral", "gemma"]
SHAPES = BYTE_LEVEL + SENTENCEPIECE

FRAGMENTS = [
    *[
        "the",
        "The",
        "river",
        "HTTPServer",
        "camelCase",
        "a",
        "b",
        "aaaa",
        "abab",
        "x",
        "I",
        "'s",
        "'S",
        "'ll",
        "'ſ",
        "'",
    ],
    *[" ", " ", " ", " ", " ", " ", "  ", "   ", " " * 30, "\n", "\n\n", "\r\n", "\r", "\t", "\xa0", "\u3000", "\x85"],
    *[
        "1",
        "22",
        "333",
        "4444",
        "½",
        "²",
        "٣",
        ".",
        ",",
        "!?",
        "--",
        "/",
        "://",
        "(",
        ")",
        "<",
        ">",
        "|",
        "_",
        "▁",
        "▁▁",
    ],
    *[
        "é",
        "e\u0301",
        "\u0301",
        "\u0323",
        "\u0338",
        "\u212a",
        "ß",
        "İ",
        "мир",
        "λόγος",
        "東京",
        "カナ",
        "한",
        "\u1112\u1161",
    ],
    *["हिन्दी", "🙂", "\u200d", "\ufeff", "\x00", "\x04", "\x1f", "\x7f", "\u088f", "\u0295", "\u1ac1", "\U0003347a"],
    *["<|endoftext|>", "<s>", "</s>", "<unk>", "<mask>", "<|im_end|>", "[SEP]", "<extra_id_0>", "<0x41>", "<|"],
]


def hard_texts(count, seed=0, longest=40, more=()):
    rng, fragments = random.Random(seed), [*FRAGMENTS, *more]
    return ["".join(rng.choices(fragments, k=rng.randrange(longest))) for _ in range(count)]


def train(shape, texts, vocab_size=1500):
    """A `tokenizers.Tokenizer` of one of `SHAPES`. Its EOS is `</s>`."""
    backend = _byte_level(shape, texts, vocab_size) if shape in BYTE_LEVEL else _sentencepiece(shape, texts, vocab_size)
    backend.add_special_tokens([AddedToken(text, normalized=False) for text in ("<s>", "</s>")])
    if shape in ("llama3", *SENTENCEPIECE):
        backend.post_processor = processors.TemplateProcessing(
            "<s> $A", special_tokens=[("<s>", backend.token_to_id("<s>"))]
        )
    return backend


def split_detector(shape):
    """A byte-level tokenizer that merges across each edge of every non-ASCII character, so that each split shows."""
    spell = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False).pre_tokenize_str
    narrow = [spell(chr(point))[0][0] for point in range(128)]
    wide = [spell(chr(point))[0][0] for point in (*range(0x80, 0x801), *range(0x1000, 0x110000, 0x1000))]
    firsts, lasts = sorted({text[0] for text in wide}), sorted({text[-1] for text in wide})
    merges = [*product(lasts, firsts), *product(narrow, firsts), *product(lasts, narrow), *product(narrow, narrow)]
    tokens = sorted(pre_tokenizers.ByteLevel.alphabet()) + [a + b for a, b in merges]
    backend = Tokenizer(models.BPE({token: number for number, token in enumerate(tokens)}, merges))
    return _shaped(backend, shape)


def in_contexts(character):
    """Between letters of each case, after a space, among digits, beside itself, and where accents are reordered."""
    return "xa_bc _12_'s AB__.!_\n e\u0301_\u0323".replace("_", character)


def wrap(backend, **settings):
    from transformers import PreTrainedTokenizerFast

    return PreTrainedTokenizerFast(tokenizer_object=backend, **{"eos_token": "</s>", **settings})


def pre_tokenizer(shape):
    if shape == "prefix space":
        return pre_tokenizers.ByteLevel(add_prefix_space=True)
    if shape == "digits":
        steps = [pre_tokenizers.Digits(individual_digits=True)]
    elif shape == "olmo":
        steps = [pre_tokenizers.Split(Regex(SPLITS["llama3"][0]["pattern"]["Regex"]), "removed", invert=True)]
    else:
        steps = [pre_tokenizers.Split(Regex(step["pattern"]["Regex"]), "isolated") for step in SPLITS[shape]]
    return pre_tokenizers.Sequence(
        [*steps, pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=shape == "digits")]
    )


def _byte_level(shape, texts, vocab_size):
    backend = Tokenizer(models.BPE(ignore_merges=shape in ("llama3", "o200k", "tekken")))
    # Merges learnt without the family's splits reach across them, so a split in the wrong place changes the ids.
    backend.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Split(Regex("(?m).{1,12}"), "isolated"), pre_tokenizers.ByteLevel(False, use_regex=False)]
    )
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    backend.train_from_iterator(
        texts, trainers.BpeTrainer(vocab_size=vocab_size, initial_alphabet=alphabet, show_progress=False)
    )
    return _shaped(backend, shape)


def _shaped(backend, shape):
    backend.pre_tokenizer, backend.decoder = pre_tokenizer(shape), decoders.ByteLevel()
    if shape.startswith("qwen"):
        backend.normalizer = normalizers.NFC()
    return backend


def _sentencepiece(shape, texts, vocab_size):
    backend = Tokenizer(models.BPE())
    backend.normalizer = normalizers.Replace(" ", "▁")
    backend.pre_tokenizer = pre_tokenizers.Split(Regex("▁*[^▁]+"), "isolated")
    fallback = ["<unk>", *(f"<0x{byte:02X}>" for byte in range(256))]
    backend.train_from_iterator(
        texts,
        trainers.BpeTrainer(vocab_size=vocab_size, special_tokens=fallback, limit_alphabet=70, show_progress=False),
    )
    trained = json.loads(backend.to_str())["model"]
    # No published vocabulary merges a byte token, but the trainer learns to from texts that spell one out.
    merges = [tuple(merge) for merge in trained["merges"] if not {*merge} & {*fallback}]
    backend = Tokenizer(models.BPE(trained["vocab"], merges, unk_token="<unk>", fuse_unk=True, byte_fallback=True))
    if shape == "mistral":
        backend.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    elif shape == "llama2":
        backend.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    else:
        backend.normalizer = normalizers.Replace(" ", "▁")
        backend.pre_tokenizer = pre_tokenizers.Split(" ", "merged_with_previous")
        backend.add_tokens([AddedToken(text, normalized=False) for text in ("\n", "\n\n", "▁▁", "▁▁▁")])
    return backend
