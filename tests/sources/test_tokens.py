import os
import random
from pathlib import Path

import numpy as np
import pytest
from datasets import load_dataset
from kit.inputs import EOS, flat, make_texts, with_eos, write_texts
from kit.token_files import index_bytes, patch, write_llmc, write_pair, write_sparse, write_triple

import corpora
from corpora import CorporaWarning, DataError, Ledger, OptionError
from corpora.core.accounting import imbalances
from corpora.pipeline import Pipeline
from corpora.sources import tokens
from corpora.sources.tokens import TokenFiles

SEQUENCES = [[1, 2, 9], [], [3, 9], [4, 5, 6, 9]]


def load(**options):
    return load_dataset("corpora", "tokens", **{"split": "train", **options})


def ids(dataset):
    return [row["input_ids"] for row in dataset]


def read(**options):
    """The rows of each unit, and their ledger."""
    source, ledger = TokenFiles(name="tokens", **options), Ledger()
    units = [
        flat(table.to_pylist() for table in Pipeline.of(source).tables(unit, ledger)) for unit in source.units("train")
    ]
    assert not imbalances(ledger)
    return units, ledger


@pytest.mark.builders
def test_a_row_is_a_document_prepared_or_streamed():
    write_pair("a", SEQUENCES, bounds=[0, 1, 2, 4])
    dataset = load(data_files="a")
    assert ids(dataset) == ids(load(data_files="a.bin", streaming=True)) == [[1, 2, 9], [], [3, 9, 4, 5, 6, 9]]
    ledger = corpora.ledger(dataset)
    assert (dataset.column_names, ledger.documents_written, ledger.tokens_written) == (["input_ids"], 3, 9)
    write_pair("a", SEQUENCES, bounds=[0, 2, 3, 4])  # only the index changes
    assert ids(load(data_files="a")) == [[1, 2, 9], [3, 9], [4, 5, 6, 9]]


@pytest.mark.builders
def test_blocks_run_across_small_files_and_count_their_remainder():
    write_llmc("a.bin", range(5))
    write_llmc("b.bin", range(5, 10), "uint32")
    dataset = load(data_files="*.bin", seq_len=4)
    assert ids(dataset) == [[0, 1, 2, 3], [4, 5, 6, 7]]
    assert corpora.ledger(dataset).tokens_dropped == {"remainder": 2}
    with pytest.raises(DataError, match="fill no block"):
        load(data_files="*.bin", seq_len=11)


@pytest.mark.builders
def test_nanogpts_folder_has_its_splits():
    np.array([1, 9, 2], np.uint16).tofile("train.bin")
    np.array([3, 9], np.uint16).tofile("val.bin")
    Path("meta.pkl").write_bytes(b"never opened")
    splits = load(data_dir=".", dtype="uint16", eos_id=9, split=None)
    assert {name: ids(rows) for name, rows in splits.items()} == {"train": [[1, 9], [2]], "validation": [[3, 9]]}
    with pytest.warns(CorporaWarning, match="no document boundaries"):
        assert ids(load(data_files={"test": "train.bin"}, dtype=np.uint16, split="test")) == [[1, 9, 2]]


@pytest.mark.parametrize("format", ["megatron", "llmc", "parquet"])
def test_a_build_gives_the_rows_and_blocks_of_its_source(format, gpt2):
    texts = make_texts(40)
    source = str(write_texts(Path("texts.jsonl"), texts))
    corpora.build(source, "out", format=format, eos="before", shard_size=1000, workers=1)
    assert ids(load(data_dir="out")) == [[EOS, *row] for row in gpt2(texts).input_ids]
    blocks = {"seq_len": 64, "packing": "best_fit"}
    direct = load_dataset("corpora", "files", data_files=source, tokenizer=gpt2, eos="before", split="train", **blocks)
    assert list(load(data_files="out", **blocks)) == list(direct)


def test_a_validation_folder_has_both_splits(gpt2):
    texts = make_texts(40)
    corpora.build(write_texts(Path("texts.jsonl"), texts), "out", validation=0.3, workers=1)
    splits = load(data_dir="out", split=None)
    assert sorted(ids(splits["train"]) + ids(splits["validation"])) == sorted(with_eos(gpt2, texts))


@pytest.mark.parametrize("seed", range(12))
def test_cutting_a_large_file_into_units_changes_no_row(seed, monkeypatch):
    rng = random.Random(seed)
    eos = rng.choice(["before", "after"])
    bodies = [[rng.randrange(9)] * rng.choice([0, 1, 3, 40]) for _ in range(30)]
    documents = [[9, *body] if eos == "before" else [*body, 9] for body in bodies]
    if seed % 2:
        write_llmc("a.bin", flat(documents))
    else:
        write_pair("a", documents := [[], *documents[:9], [], *documents[9:], []])
    options, blocks = {"data_files": "a.bin", "eos_id": 9, "eos": eos}, {"seq_len": 7, "boundaries": True}
    [whole], counts = read(**options, **blocks)
    monkeypatch.setattr(tokens, "CUT_UNIT_BYTES", 2 * rng.randrange(1, 30))
    units, ledger = read(**options)
    assert len(units) > 3 and ids(flat(units)) == documents and ledger.documents_read == len(documents)
    units, ledger = read(**options, **blocks)
    assert (flat(units), ledger) == (whole, counts)


@pytest.mark.builders
def test_workers_give_the_same_blocks():
    values = np.arange(2**22 + 1000, dtype=np.uint32)
    dataset = load(data_files=str(write_llmc("a.bin", values, "uint32")), seq_len=100, num_proc=2)
    assert np.array_equal(dataset.data["input_ids"].combine_chunks().flatten(), values[: len(values) // 100 * 100])


def test_a_prompt_triple_gives_its_ids_and_not_its_masks_and_labels():
    write_triple("p")
    for where in ({"data_files": "p"}, {"data_dir": "."}):
        with pytest.warns(CorporaWarning, match="masks and labels"):
            assert read(**where)[0] == [[{"input_ids": [5, 6]}]]
    assert read(data_files="p_labels")[0] == [[{"input_ids": [-100, 6]}]]


def test_the_last_document_of_a_large_file():
    write_sparse("a.bin", 2**33 + 4, end=b"\7\0\x08\0")
    Path("a.idx").write_bytes(index_bytes([2**30] * 4 + [2]))
    source = TokenFiles(name="tokens", data_files="a")
    [table] = Pipeline.of(source).tables(source.units("train")[-1], Ledger())
    assert table.to_pylist() == [{"input_ids": [7, 8]}]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({}, OptionError, "Say which"),
        ({"data_files": "a", "tokenizer": "gpt2"}, OptionError, "option '?tokenizer"),
        ({"data_files": "a", "boundaries": True}, OptionError, "need seq_len"),
        ({"data_files": "a", "seq_len": 0}, OptionError, "greater than 0"),
        ({"data_files": "a", "seq_len": 4, "remainder": "pad"}, OptionError, "Padding needs an id"),
        ({"data_files": "a", "eos": "before"}, OptionError, "Give eos_id"),
        ({"data_files": "wide.bin", "seq_len": 1, "boundaries": True}, OptionError, "no document boundaries"),
        ({"data_files": "wide.bin", "seq_len": 1}, DataError, "wide.bin cannot hold 2147483648"),
        ({"data_files": "floats"}, DataError, "floats.bin holds float32"),
        ({"data_files": "bent"}, DataError, "bent.idx is cut or damaged"),
        ({"data_dir": "empty"}, DataError, "matches no token file"),
    ],
)
def test_mistakes_get_one_clear_error(options, error, message):
    os.mkdir("empty")
    write_pair("a", SEQUENCES)
    write_pair("floats", [[0.5]], "float32")
    write_llmc("wide.bin", [2**31], "uint32")
    patch(f"{write_pair('bent', SEQUENCES)}.idx", 58, b"\2")
    with pytest.raises(error, match=message):
        load(**options)
