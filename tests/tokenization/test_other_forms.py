import base64
import json
import pickle
import re
import shutil

import pytest
import tiktoken
import tiktoken.load
import transformers
from huggingface_hub import hf_hub_download
from kit.families import hard_texts
from kit.inputs import EOS, GPT2

from corpora.core.errors import OptionError
from corpora.tokenization.documents import require_eos
from corpora.tokenization.tokenizer import load_tokenizer

RANKS = {token: rank for rank, token in enumerate([*(bytes([byte]) for byte in range(256)), b"33", b"333", b"44"])}
# `tokenizers` would read this `{1,3}+` as a repeat, where tiktoken reads it as possessive.
PATTERN = r"\p{N}{1,3}+|\P{N}+"


def message_for(spec):
    with pytest.raises(OptionError) as caught:
        load_tokenizer(spec)
    assert "download it again" not in str(caught.value).lower()
    return str(caught.value)


def test_a_tiktoken_encoding_gives_its_own_ids(rows):
    encoding = tiktoken.Encoding("tiny", pat_str=PATTERN, mergeable_ranks=RANKS, special_tokens={"<|endoftext|>": 300})
    tokenizer, texts = pickle.loads(pickle.dumps(load_tokenizer(encoding))), hard_texts(100)
    assert rows(tokenizer, texts) == [encoding.encode(text, allowed_special="all") for text in texts]
    assert rows(tokenizer.with_default_split(True), texts) == list(map(encoding.encode_ordinary, texts))
    assert (tokenizer.eos_id, tokenizer.eos_token, tokenizer.vocab_size) == (300, "<|endoftext|>", 301)
    other = tiktoken.Encoding("tiny", pat_str=".", mergeable_ranks=RANKS, special_tokens={"<|endoftext|>": 300})
    assert load_tokenizer(other).fingerprint != tokenizer.fingerprint == load_tokenizer(encoding).fingerprint


def test_tiktokens_file_is_named_and_the_advice_works(tmp_path, rows, monkeypatch):
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", "")
    path = tmp_path / "tokenizer.model"
    path.write_bytes(b"".join(b"%s %d\n" % (base64.b64encode(token), rank) for token, rank in RANKS.items()))
    advice = re.search(r"It is a tiktoken vocabulary.*tokenizer=(.*)\.$", message_for(path))[1]
    encoding = eval(advice.replace("...", "PATTERN", 1).replace("...", "{}", 1))
    assert rows(load_tokenizer(encoding), ["3333"]) == [[257, 51]]


def test_a_sentencepiece_model_is_named(tmp_path):
    shutil.copy(hf_hub_download("google-t5/t5-small", "spiece.model"), tmp_path / "tokenizer.model")
    assert "It is a SentencePiece model" in message_for(tmp_path / "tokenizer.model")


def test_a_bare_vocabulary_with_merges_is_named_and_the_advice_works(tmp_path, rows):
    for name in ("vocab.json", "merges.txt"):
        shutil.copy(hf_hub_download(GPT2, name), tmp_path / name)
    specs = (tmp_path, tmp_path / "vocab.json", tmp_path / "merges.txt")
    (advice,) = {re.search("Convert it with `(.*?)`", message_for(spec))[1] for spec in specs}
    eval(advice, {"transformers": transformers})
    tokenizer = load_tokenizer("converted")
    assert (rows(tokenizer, ["Hello world"]), tokenizer.eos_id) == ([[15496, 995]], EOS)


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("tokenizer.json", b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("tokenizer.json", b"<!DOCTYPE html><html>", "a web page"),
        ("tokenizer_config.json", b'{"eos_token": "</s>"}', "only settings"),
        ("vocab.txt", b"[PAD]\n[UNK]\n", "WordPiece"),
    ],
)
def test_other_files_are_named(name, content, said, tmp_path):
    (tmp_path / name).write_bytes(content)
    assert said in message_for(tmp_path / name)


def test_a_list_of_eos_ids_is_shown_as_tokens_to_choose_from(trained, tmp_path):
    backend = trained("llama3")
    backend.save(str(tmp_path / "tokenizer.json"))
    ids = [backend.token_to_id("</s>"), backend.token_to_id("<s>")]
    (tmp_path / "config.json").write_text(json.dumps({"eos_token_id": ids}))
    for spec in (tmp_path / "tokenizer.json", tmp_path):
        with pytest.raises(OptionError, match="a list of ids as its eos_token_id: </s>, <s>.*eos_token='</s>'"):
            require_eos(load_tokenizer(spec), "after")
    assert load_tokenizer(tmp_path / "tokenizer.json", eos_token="</s>").eos_id == ids[0]
