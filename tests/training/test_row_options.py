"""A list of builds, `shift_labels`, `shuffle="rows"` and `eos="before"`."""

import json
import pickle
import random
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from kit.inputs import make_texts, write_texts
from kit.numbered import ids_of, some_lengths, take, write_numbered
from kit.token_files import write_llmc, write_pair

import corpora
from corpora import CorporaWarning, OptionError, TokenLoader
from corpora.cli.trace import trace
from corpora.training import rows as row_order

EOS = 9999


@pytest.fixture
def small_windows(monkeypatch):
    monkeypatch.setattr(row_order, "CHUNK_DOCUMENTS", 5)
    monkeypatch.setattr(row_order, "WINDOW_CHUNKS", 4)


@pytest.mark.parametrize("seed", range(24))
def test_shifted_labels_are_the_next_tokens_of_each_document(seed, small_windows):
    rng, last_ids = random.Random(seed), set()
    for name, first_id in (("a", 0), ("b", 10_000)):
        documents = write_numbered(Path(name), some_lengths(40, seed, 20), first_id, num_shards=2)
        last_ids |= {ids[-1] for ids in documents.values()}
    sources, shuffle = {"a": 2, "b": seed % 2}, [True, False, "rows"][seed % 3]
    options = {"seq_len": rng.choice([1, 2, 7, 16]), "global_batch_size": 30, "shuffle": shuffle, "cu_seqlens": True}
    plain, shifted = TokenLoader(sources, **options), TokenLoader(sources, shift_labels=True, **options)
    unmasked = TokenLoader(sources, shift_labels=True, boundaries=False, **options)
    sliced = TokenLoader(sources, shift_labels=True, rank=1, world_size=30, **options)
    for step in range(0, 30, 2):
        batch, ids = shifted[step], plain[step]["input_ids"]
        is_last = np.isin(ids, list(last_ids))
        assert all(np.array_equal(batch[key], plain[step][key]) for key in ("input_ids", "position_ids", "cu_seqlens"))
        assert np.array_equal(batch["labels"], np.where(is_last, -100, ids + 1))
        assert np.array_equal(sliced[step]["labels"], batch["labels"][1:2])
        labels = unmasked[step]["labels"]
        assert np.array_equal(labels[:, :-1], ids[:, 1:]) and np.array_equal(labels[~is_last], ids[~is_last] + 1)
        assert labels.min() >= 0 and labels.flags.c_contiguous and labels.dtype == np.int64


@pytest.mark.parametrize("size", [96, 100])
@pytest.mark.parametrize("shuffle", [True, "rows"])
def test_a_shuffled_blocks_last_label_is_the_next_stored_token(size, shuffle):
    for number, ids in enumerate(np.split(np.arange(size), [40])):
        write_llmc(Path(f"{number}.bin"), ids)
    batch = TokenLoader("*.bin", 8, 30, shuffle=shuffle, shift_labels=True)[0]
    assert np.array_equal(batch["labels"], np.where(batch["input_ids"] == size - 1, -100, batch["input_ids"] + 1))


@pytest.mark.parametrize("shuffle", [True, False, "rows"])
@pytest.mark.parametrize("eos", [None, "before"])
@pytest.mark.parametrize("seq_len", [1, 5, 6])
def test_a_leading_separator_closes_or_starts_a_document(shuffle, eos, seq_len):
    ids = np.arange(300)
    ids[[0, *np.cumsum(some_lengths(25, longest=9)) + np.arange(1, 26)]] = EOS
    write_llmc(Path("a.bin"), ids)
    options = {"seq_len": seq_len, "global_batch_size": 400, "eos_id": EOS, "eos": eos, "shuffle": shuffle}
    plain, shifted = TokenLoader("a.bin", **options)[0], TokenLoader("a.bin", shift_labels=True, **options)[0]
    is_eos = plain["input_ids"] == EOS
    assert np.array_equal(plain["position_ids"][:, 1:] == 0, is_eos[:, 1:] if eos else is_eos[:, :-1])
    assert np.array_equal(shifted["position_ids"], plain["position_ids"])
    assert np.array_equal(shifted["labels"][:, :-1], plain["labels"][:, 1:])
    following = np.append(ids, EOS)[plain["input_ids"][~is_eos] + 1]
    assert np.array_equal(shifted["labels"][~is_eos], np.where(following == EOS, -100 if eos else EOS, following))
    assert ((shifted["labels"][is_eos] == -100) == (eos is None)).all()


def test_eos_before_cuts_before_the_separator_wherever_the_file_starts():
    write_llmc(Path("a.bin"), np.array([1, 2, EOS, 3, 4, EOS, 5, 6]))
    loader = TokenLoader("a.bin", 8, 1, eos_id=EOS, eos="before", shuffle=False)
    assert loader[0]["position_ids"].tolist() == [[0, 1, 0, 1, 2, 0, 1, 2]]
    assert [(span.doc_id, span.end) for span in loader.trace(0)] == [("a.bin/0", 2), ("a.bin/1", 3), ("a.bin/2", 3)]
    with pytest.raises(OptionError, match="eos before"):
        TokenLoader("a.bin", 8, 1, eos_id=EOS, shuffle=False).load_state_dict(loader.state_dict())
    Path("state.json").write_text(json.dumps(loader.state_dict()))
    flags = ["--seq-len", "8", "--global-batch-size", "1", "--eos-id", str(EOS), "--eos", "before", "--no-shuffle"]
    for settings in (["--state", "state.json"], flags):
        printed = CliRunner().invoke(trace, ["a.bin", "--step", "0", "--text", "none", "--json", *settings]).stdout
        assert [span["end"] for span in json.loads(printed)] == [2, 3, 3]


def test_eos_before_with_stored_documents(built):
    batch = TokenLoader(built(eos="before"), 32, 8, eos="before")[0]
    assert np.array_equal(batch["position_ids"][:, 1:] == 0, batch["input_ids"][:, 1:] == 50256)
    write_pair(Path("pair"), [[EOS, 1], [EOS, 2]])
    assert TokenLoader("pair", 4, 1, eos_id=EOS, eos="before")[0]["position_ids"].tolist() == [[0, 1, 0, 1]]
    write_llmc(Path("a.bin"), np.arange(8))
    for source, eos_id in ((built(), 50256), ("a.bin", None)):
        with pytest.raises(OptionError, match="needs a separator that starts"):
            TokenLoader(source, 4, 1, eos_id=eos_id, eos="before")


@pytest.mark.parametrize("seed", range(6))
def test_shuffled_rows_are_the_same_rows_and_can_be_traced(seed, small_windows):
    documents = write_numbered(Path("a"), [*some_lengths(150, seed), 400], num_shards=3)
    usual, loader = (TokenLoader("a", 11 + seed, 1, seed=seed, shuffle=shuffle) for shuffle in (True, "rows"))
    for epoch in range(2):
        steps = range(epoch * usual.steps_per_epoch, (epoch + 1) * usual.steps_per_epoch)
        rows, usual_rows = (ids_of(each[step] for step in steps) for each in (loader, usual))
        assert sorted(rows) == sorted(usual_rows) and rows != usual_rows
        found = {doc_id: [] for doc_id in documents}
        for step, row in zip(steps, rows, strict=True):
            spans = loader.trace(step)
            assert [token for span in spans for token in documents[span.doc_id][span.start : span.end]] == row
            for span in spans:
                found[span.doc_id].append(step)
        assert all(loader.find(doc_id, epoch) == found[doc_id] for doc_id in list(documents)[::-5])


def test_shuffled_rows_resume_on_other_ranks(make, code, web, small_windows):
    options = {"sources": {web: 3, code: 1}, "shuffle": "rows"}
    whole, state = take(make(**options), 40), json.loads(json.dumps(make(**options).state_dict(step=7)))
    resumed = make(**options, global_batch_size=6, rank=1, world_size=2, shift_labels=True)
    resumed.load_state_dict(state)
    expected = [row for first in range(7 * 12 + 3, 40 * 12, 6) for row in whole[first : first + 3]]
    assert take(pickle.loads(pickle.dumps(resumed)), 66) == expected
    assert state["settings"].keys() == make().state_dict()["settings"].keys()
    with pytest.raises(OptionError, match='shuffle: was "rows", is true'):
        make(sources=options["sources"]).load_state_dict(state)


def test_other_shuffled_rows_start_the_next_epoch(make):
    later, fresh = (make(shuffle="rows", seq_len=8, global_batch_size=1) for _ in range(2))
    later.load_state_dict(make(shuffle="rows").state_dict(step=3), new_phase=True)
    assert take(later, 1) == ids_of([fresh[fresh.steps_per_epoch]])


def test_the_order_of_rows_never_changes():
    write_numbered(Path("a"), [3] * 200_000)
    loader = TokenLoader("a", 3, 4, shuffle="rows")
    assert [loader[step]["input_ids"][:, 0].tolist() for step in (0, 49_000, 50_000)] == [
        [218409, 185676, 542397, 71601],
        [234540, 470088, 156465, 265131],
        [475701, 36063, 298551, 23760],
    ]


def test_describe_warns_of_a_long_document_that_shuffled_rows_spread():
    write_numbered(Path("a"), [3200, *[16] * 2000])
    with pytest.warns(CorporaWarning, match=r'0000\.bin/0 of a has 3,200 tokens.*shuffle="rows"'):
        TokenLoader("a", 16, 399).describe()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        TokenLoader("a", 16, 400).describe()
        loader = TokenLoader("a", 16, 50, shuffle="rows")
        loader.describe()
    assert max((loader[step]["input_ids"] < 3200).mean() for step in range(loader.steps_per_epoch)) < 0.3


def test_a_list_of_builds_is_weighted_by_size_and_can_grow(small):
    sizes = {}
    for seed, name in enumerate("abc"):
        path = write_texts(Path(f"{name}.jsonl"), make_texts(30 * (seed + 1), seed, 30))
        sizes[name] = corpora.build(str(path), name, tokenizer=small, workers=1).tokens_written
    first, grown = TokenLoader(["a", "b"], 16, 4), TokenLoader(("c", "a", "b"), 16, 4)
    assert take(first, 20) == take(TokenLoader({name: sizes[name] for name in "ab"}, 16, 4), 20)
    grown.load_state_dict(first.state_dict(), new_phase=True)
    spans = [span for step in range(60) for span in (first if step < 20 else grown).trace(step)]
    assert max(Counter((span.doc_id, span.start) for span in spans).values()) == 1
    for name in sizes:
        alone = [(span.doc_id, span.start) for span in TokenLoader(name, 16, 240).trace(0)]
        own = [(span.doc_id, span.start) for span in spans if span.source == name]
        assert own and own == alone[: len(own)]
