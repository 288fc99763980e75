"""Every way to tokenize keeps a spelt special token as text, and says so once."""

import json
import warnings
from pathlib import Path

import datasets
import numpy as np
import pytest
from kit.inputs import EOS
from torch.utils.data import DataLoader

import corpora
from corpora.tokenization.special_tokens import SPELT_NOTE

TEXTS = ["A page says <|endoftext|> and goes on."] * 20


@pytest.fixture
def files():
    for name in ("a", "b"):
        Path(f"{name}.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in TEXTS))
    return ["a.jsonl", "b.jsonl"]


def loaded(files, **options):
    rows = datasets.load_dataset("corpora", "files", data_files=files, split="train", **options)
    return [token for row in rows for token in row["input_ids"]]


def streamed(files, **options):
    return loaded(files, streaming=True, **options)


def packed(files, **options):
    blocks = corpora.pack(datasets.Dataset.from_dict({"text": TEXTS}), seq_len=4, cache_dir="cache", **options)
    return np.ravel(blocks["input_ids"][:]).tolist()


def batched(files, **options):
    loader = corpora.build_dataloader(files, seq_len=4, num_workers=0, streaming=True, **options)
    return [token for batch in loader for token in batch["input_ids"].ravel().tolist()]


def built(files, **options):
    corpora.build(files, "out", workers=1, overwrite=True, **options)
    return np.fromfile("out/shard-00000.bin", np.uint16).tolist()


@pytest.mark.parametrize("tokenize", [loaded, streamed, packed, batched, built])
def test_only_the_default_warns_and_only_false_gives_the_id(tokenize, files, gpt2):
    for choice in (None, True, False):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            ids = tokenize(files, tokenizer=gpt2, eos="none", split_special_tokens=choice)
        assert (EOS in ids) == (choice is False)
        assert sum("--no-split-special-tokens" in str(each.message) for each in caught) == (choice is None)


def test_each_source_of_a_build_takes_its_own_default(files, gpt2):
    Path("wiki").mkdir()
    Path("wiki/wiki.train.tokens").write_text("a<|endoftext|>\n")
    with pytest.warns(corpora.CorporaWarning, match="40 of 41 documents"):
        ids = built([{"source": "wikitext-2-v1", "data_dir": "wiki"}, *files], tokenizer=gpt2, eos="none")
    assert ids.count(EOS) == 1 and ids[1] == EOS
    assert json.loads(Path("out/manifest.json").read_text())["ledger"]["notes"] == {SPELT_NOTE: 40}


@pytest.mark.parametrize("num_workers", [0, 1])
@pytest.mark.parametrize("is_ours", [True, False])
def test_a_stream_warns_in_its_first_epoch_only(files, gpt2, is_ours, num_workers):
    options = {"tokenizer": gpt2, "streaming": True, "seq_len": 4}
    if is_ours:
        loader = corpora.build_dataloader(files, num_workers=num_workers, **options)
    else:
        stream = datasets.load_dataset("corpora", "files", data_files=files, split="train", **options)
        loader = DataLoader(stream.shuffle(buffer_size=2), num_workers=num_workers)
    with warnings.catch_warnings(), open("warnings.txt", "a", buffering=1) as log:  # which forked workers inherit
        warnings.simplefilter("always")
        warnings.showwarning = lambda message, *where: print(message, file=log)
        for _ in range(3):
            list(loader)
    assert Path("warnings.txt").read_text().count("--no-split-special-tokens") == 1
