"""The flags in docs/reference/token-files.md give the tokens of llm.c's own data scripts."""

import json
from pathlib import Path

import tiktoken
from kit.command import corpora
from kit.inputs import EOS, flat, make_texts, write_texts
from tiktoken_ext.openai_public import r50k_pat_str

from corpora import llmc


def gpt2_encoding(gpt2):
    """tiktoken's `gpt2`, from the vocabulary of the Hugging Face tokenizer, where bytes are spelt as characters."""
    visible = [*range(33, 127), *range(161, 173), *range(174, 256)]
    hidden = [byte for byte in range(256) if byte not in visible]
    byte_of = {chr(byte): byte for byte in visible} | {chr(256 + n): byte for n, byte in enumerate(hidden)}
    vocabulary = json.loads(gpt2.backend_tokenizer.to_str())["model"]["vocab"]
    ranks = {bytes(map(byte_of.get, token)): rank for token, rank in vocabulary.items() if rank != EOS}
    return tiktoken.Encoding("gpt2", pat_str=r50k_pat_str, mergeable_ranks=ranks, special_tokens={"<|endoftext|>": EOS})


def test_a_build_has_the_tokens_of_encode_ordinary(gpt2):
    texts = [*make_texts(200), "a<|endoftext|>b", "<|endoftext|>", "  two\n\n\n spaces \t ", "I'LL\r\né\u0301 ١٢٣"]
    write_texts(Path("texts.jsonl"), texts)
    flags = ["--format", "llmc", "--eos", "before", "--split-special-tokens", "--shard-size", 5000]
    corpora("build", "texts.jsonl", "--out", "out", *flags)
    encoding = gpt2_encoding(gpt2)
    stored = flat(llmc.read_datafile(path).tolist() for path in sorted(Path("out").glob("*.bin")))
    assert stored == flat([encoding.eot_token, *encoding.encode_ordinary(text)] for text in texts)
    assert stored.count(EOS) == len(texts)
