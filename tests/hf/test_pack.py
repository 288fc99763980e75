import pickle
import random

import datasets
import pytest
from datasets import Dataset, DatasetDict, IterableDataset, load_dataset
from datasets.distributed import split_dataset_by_node
from kit.inputs import flat, make_texts, with_eos, write_texts
from torch.utils.data import DataLoader

import corpora
from corpora.core.accounting import imbalances

TEXTS = make_texts(60, longest=40)


def rows(texts=TEXTS):
    return Dataset.from_dict({"number": range(len(texts)), "text": texts})


def ids(blocks):
    return [block["input_ids"] for block in blocks]


def cut(tokenizer, texts, seq_len=16):
    tokens = flat(with_eos(tokenizer, texts))
    return [tokens[start : start + seq_len] for start in range(0, len(tokens) - seq_len + 1, seq_len)]


@pytest.mark.parametrize("seed", range(6))
def test_a_dataset_and_a_stream_give_the_blocks_and_the_ledger_of_the_same_texts_in_a_file(tmp_path, tokenizer, seed):
    rng = random.Random(seed)
    texts = [*make_texts(rng.randrange(20, 600), seed, 30), "", "end"]
    options = {
        "seq_len": rng.randrange(2, 70),
        "eos": rng.choice(["after", "before", "none"]),
        **rng.choice([{}, {"labels": True}, {"boundaries": True}, {"remainder": "pad"}, {"packing": "best_fit"}]),
    }
    path = str(write_texts(tmp_path / "a.jsonl", texts))
    expected = load_dataset("corpora", "files", data_files=path, split="train", tokenizer=tokenizer, **options)
    packed = corpora.pack(rows(texts), tokenizer, **options)
    streamed = corpora.pack(rows(texts).to_iterable_dataset(), tokenizer, **options)
    assert isinstance(packed, Dataset) and isinstance(streamed, IterableDataset)
    assert list(packed) == list(streamed) == list(expected)
    assert packed.features == streamed.features == expected.features
    assert {**corpora.ledger(packed), "files_read": 1} == dict(corpora.ledger(expected))


@pytest.mark.builders
def test_it_packs_the_rows_that_the_dataset_shows(tokenizer):
    shuffled = rows().filter(lambda row: row["number"] % 3).shuffle(seed=1)
    expected = cut(tokenizer, list(shuffled["text"]))
    for view in (shuffled, shuffled.with_format("numpy", columns=["number"])):
        assert ids(corpora.pack(view, tokenizer, seq_len=16)) == expected
    loud = rows().with_transform(lambda batch: {"loud": [text.upper() for text in batch["text"]]})
    assert ids(corpora.pack(loud, tokenizer, seq_len=16, text_column="loud")) == cut(
        tokenizer, [t.upper() for t in TEXTS]
    )


def test_processes_and_the_cache_change_nothing(tmp_path, tokenizer, monkeypatch):
    monkeypatch.setattr("corpora.hf.own_datasets.UNIT_ROWS", 256)
    texts = make_texts(600, longest=5)
    one = corpora.pack(rows(texts), tokenizer, seq_len=16, cache_dir=tmp_path / "one")
    two = corpora.pack(rows(texts), tokenizer, seq_len=16, cache_dir=tmp_path / "two", num_proc=2)
    again = corpora.pack(rows(texts), tokenizer, seq_len=16, cache_dir=tmp_path / "one")
    assert ids(one) == ids(two) == flat(cut(tokenizer, texts[start : start + 256]) for start in (0, 256, 512))
    assert again.cache_files == one.cache_files
    assert corpora.ledger(one) == corpora.ledger(two) == corpora.ledger(again) == corpora.ledger(one.select([0]))
    assert not imbalances(corpora.ledger(one))
    assert ids(corpora.pack(rows(TEXTS), tokenizer, seq_len=16, cache_dir=tmp_path / "one")) == cut(tokenizer, TEXTS)


@pytest.mark.builders
def test_a_stream_keeps_its_shards_for_workers_and_resumes(tokenizer):
    source = rows().to_iterable_dataset(num_shards=4).map(lambda row: {"text": row["text"].upper()})
    stream = corpora.pack(source, tokenizer, seq_len=16)
    expected = flat(cut(tokenizer, [text.upper() for text in TEXTS[start : start + 15]]) for start in range(0, 60, 15))
    assert ids(stream) == expected
    assert sorted(ids(DataLoader(stream, batch_size=None, num_workers=2))) == sorted(expected)
    blocks = iter(stream)
    seen = [next(blocks) for _ in range(len(expected) // 2)]
    resumed = corpora.pack(source, tokenizer, seq_len=16)
    resumed.load_state_dict(stream.state_dict())
    assert ids([*seen, *resumed]) == expected


@pytest.mark.builders
@pytest.mark.parametrize(
    "step",
    [
        lambda stream: stream.take(25),
        lambda stream: stream.skip(25),
        lambda stream: stream.filter(lambda row, index: index < 20, with_indices=True),
        lambda stream: stream.map(lambda batch: batch, batched=True, batch_size=10, drop_last_batch=True),
        lambda stream: stream.shuffle(seed=1, buffer_size=8),
        lambda stream: split_dataset_by_node(stream, 1, 2),
        lambda stream: datasets.interleave_datasets([stream, stream]),
    ],
)
def test_a_stream_whose_shards_depend_on_each_other_is_read_whole(tokenizer, step):
    stream = step(rows().to_iterable_dataset(num_shards=4))
    expected = cut(tokenizer, [row["text"] for row in stream])
    packed = corpora.pack(stream, tokenizer, seq_len=16)
    assert ids(packed) == ids(DataLoader(packed, batch_size=None, num_workers=1)) == expected


def test_dicts_keep_their_splits_and_results_can_be_pickled(tokenizer):
    packed = corpora.pack(DatasetDict(train=rows(), test=rows(TEXTS[:9])), tokenizer, seq_len=16)
    assert {split: ids(blocks) for split, blocks in packed.items()} == {
        "train": cut(tokenizer, TEXTS),
        "test": cut(tokenizer, TEXTS[:9]),
    }
    assert corpora.ledger(packed).documents_read == 69
    stream = corpora.pack(rows().to_iterable_dataset(), tokenizer, seq_len=16)
    assert ids(pickle.loads(pickle.dumps(stream))) == cut(tokenizer, TEXTS)


@pytest.mark.builders
def test_a_row_without_text_is_named_or_counted(tokenizer):
    holed = rows(["one", None, "two"])
    with pytest.raises(corpora.DataError, match="row 1: text is None"):
        corpora.pack(holed, tokenizer, seq_len=2)
    with pytest.warns(corpora.CorporaWarning, match="row 1"):
        counts = corpora.ledger(corpora.pack(holed, tokenizer, seq_len=2, on_error="skip"))
    assert (counts.documents_read, counts.documents_dropped) == (3, {"bad row": 1})
    stream = IterableDataset.from_generator(lambda: iter(holed), features=holed.features)
    with pytest.raises(corpora.DataError, match="Shard 0 of the stream, row 1: text is None"):
        list(corpora.pack(stream, tokenizer, seq_len=2))


def test_a_generator_may_yield_a_lone_surrogate(tokenizer):
    stream = IterableDataset.from_generator(lambda: iter([{"text": "a\ud800"}]))
    assert flat(ids(corpora.pack(stream, tokenizer, seq_len=1))) == [
        *tokenizer("a\ufffd").input_ids,
        tokenizer.eos_token_id,
    ]
    with pytest.raises(corpora.OptionError, match=r"columns are \['text'\]"):
        list(corpora.pack(stream, tokenizer, seq_len=1, text_column="body"))


@pytest.mark.parametrize(
    ("dataset", "options", "message"),
    [
        (rows(), {"text_column": "body"}, r"no column 'body'. Its columns are \['number', 'text'\]"),
        (rows(), {"text_column": "number"}, "number is 0, which is not text"),
        (rows(), {"pakcing": "concat"}, "Did you mean 'packing'"),
        (rows(), {"seq_len": 10**6}, "fill no block"),
        (rows().select([]), {}, "is empty"),
        (TEXTS, {}, "not a list"),
    ],
)
def test_mistakes_are_named(tokenizer, dataset, options, message):
    with pytest.raises(corpora.CorporaError, match=message):
        corpora.pack(dataset, tokenizer, **{"seq_len": 16, **options})
