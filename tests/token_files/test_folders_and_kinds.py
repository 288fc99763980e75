"""Folders that hold splits or side files, `.npy` headers, and files that only pass for ids."""

import bz2
import gzip
import io
import json
import lzma
import pickle
import re
import zipfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from datasets import load_dataset
from kit.inputs import make_texts, write_texts
from kit.numbered import take
from kit.token_files import cut, write_llmc, write_pair

import corpora
from corpora import CorporaWarning, DataError, OptionError, TokenLoader, llmc, megatron
from corpora.token_files.conversion import convert
from corpora.token_files.inspection import inspect
from corpora.token_files.opening import open_tokens
from corpora.token_files.verification import verify

LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 123456789\n".encode()


def put(path, data):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(data if isinstance(data, bytes) else np.array(data, np.uint16).tobytes())


def stored_ids(paths, **options):
    return [each for shard in open_tokens(paths, **options).shards for each in shard.map().tolist()]


def trained_ids(sources):
    return set(np.ravel(take(TokenLoader(sources, 2, 1, dtype="uint16"), 8)).tolist())


def splits(**options):
    loaded = load_dataset("corpora", "tokens", dtype="uint16", seq_len=2, **options)
    return {split: np.ravel(rows[:]["input_ids"]).tolist() for split, rows in loaded.items()}


@pytest.mark.parametrize(
    ("train", "held_out"), [("train.bin", "val.bin"), ("train/0.npy", "dev/0.npy"), ("x_train_1.ds", "x_valid_0.ds")]
)
def test_a_folder_gives_its_splits_and_a_glob_or_a_list_its_files(train, held_out):
    put(f"test-data/{train}", [1, 2])
    put(f"test-data/{held_out}", [3, 4])
    put(f"test-data/_temporary/{train}", [1, 2])
    for options in ({"data_dir": "test-data"}, {"data_files": "test-data"}, {"data_files": [Path("test-data")]}):
        assert splits(**options) == {"train": [1, 2], "validation": [3, 4]}
    assert sorted(splits(data_files={"train": "test-data"})["train"]) == [1, 2, 3, 4]
    with pytest.warns(CorporaWarning, match="Left out: validation") as caught:
        assert trained_ids("test-data") == {1, 2}
    offered = re.search("'(.*)'", str(caught[0].message))[1]
    assert trained_ids(offered) == trained_ids([f"test-data/{train}", f"test-data/{held_out}"]) == {1, 2, 3, 4}
    options = {"dtype": "uint16", "eos_id": 2}
    assert inspect("test-data", **options)["num_tokens"] == verify("test-data", dtype="uint16").num_tokens == 4
    assert convert("test-data", "out", format="llmc", **options) == 4


def test_a_folder_without_train_is_loaded_but_not_trained_on():
    write_llmc("x_val_0.bin", [1, 2])
    write_llmc("x_test_0.bin", [3, 4])
    assert splits(data_dir=".") == {"validation": [1, 2], "test": [3, 4]}
    for loader in (TokenLoader, llmc.DataLoader):
        with pytest.raises(OptionError, match=r"no train split.*\*\.bin"):
            loader(".", 1, 1)


def test_an_llmc_loader_and_a_validation_build_train_on_train():
    write_llmc("x_train_1.bin", [1, 2, 3])
    write_llmc("x_val_0.bin", [4, 5, 6])
    with pytest.warns(CorporaWarning, match="Left out: validation"):
        assert (llmc.DataLoader(".", 1, 1).num_tokens, llmc.DataLoader("*.bin", 1, 1).num_tokens) == (3, 6)
    corpora.build(write_texts(Path("a.jsonl"), make_texts(20)), "out", validation=0.3, workers=1)
    with pytest.warns(CorporaWarning, match="Left out: validation"):
        assert take(TokenLoader("out", 8, 2), 3) == take(TokenLoader("out/train", 8, 2), 3)


def test_the_side_files_of_dolma_and_datatrove_are_no_tokens():
    put("dolma/part-0-00000.npy", [1, 2])
    put("dolma/part-0-00000.csv.gz", gzip.compress(b"0,2,a,b,0\n"))
    put("trove/00000_unshuffled.ds", [1, 2])
    for ending in ("index", "loss", "metadata"):
        put(f"trove/00000_unshuffled.ds.{ending}", [2, 0, 0, 0])
    for folder in ("dolma", "trove"):
        for paths in (folder, f"{folder}/*", sorted(Path(folder).iterdir())):
            assert stored_ids(paths, dtype="uint16") == [1, 2]
    with pytest.raises(DataError, match="describes a shard"):
        open_tokens("trove/*.index", dtype="uint16")


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int32", "uint32", "int64", "uint64"])
@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_a_npy_file_is_read_by_its_header_under_any_name(dtype, version):
    with open("a.bin", "wb") as file:
        np.lib.format.write_array(file, np.arange(6, dtype=dtype).reshape(2, 3), version)
    assert take(TokenLoader("a.bin", 3, 2, shuffle=False), 1) == [[0, 1, 2], [3, 4, 5]]
    convert("a.bin", "out", format="megatron", eos_id=2)
    assert stored_ids("out") == list(range(6))


def test_a_npy_file_that_holds_no_ids_or_not_all_of_them_is_refused():
    for array, message in [
        (np.zeros(3), "holds float64"),
        (np.array([[1], [2, 3]], object), "holds object"),
        (np.zeros(3, ">u2"), "little-endian"),
        (np.zeros((2, 3), np.uint16).T, "column by column"),
    ]:
        np.save("a.npy", array)
        with pytest.raises(DataError, match=message):
            open_tokens("a.npy", dtype="uint16")
    np.save("a.npy", np.zeros(8, np.uint16))
    with pytest.raises(OptionError, match="says that it holds uint16"):
        open_tokens("a.npy", dtype="int32")
    for num_bytes, message in [(2, "makes 144"), (100, "damaged .npy header")]:
        cut("a.npy", num_bytes)
        with pytest.raises(DataError, match=message):
            open_tokens("a.npy")


def zipped(data):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("ids.npy", data)
    return buffer.getvalue()


IDS = np.arange(50, dtype=np.uint16).tobytes()
OTHER_KINDS = {
    "LFS": LFS_POINTER,
    "web page": b"\n<!DOCTYPE html><title>404</title>",
    "gzip": gzip.compress(IDS),
    "bzip2": bz2.compress(IDS),
    "xz": lzma.compress(IDS),
    "zstd": pa.compress(IDS, "zstd", asbytes=True),
    "zip": zipped(IDS),
    "pickle": pickle.dumps(np.arange(50)),
    "is text": json.dumps({"error": "Entry not found"}).encode(),
}


@pytest.mark.parametrize("kind", OTHER_KINDS)
def test_another_kind_of_file_is_named(kind):
    put("a.bin", OTHER_KINDS[kind])
    with pytest.raises(DataError, match=f"a.bin.*{kind}"):
        TokenLoader("a.bin", 1, 1, dtype="uint16")
    assert kind in verify("a.bin", dtype="uint16").problems[0]


def test_a_pointer_is_named_in_place_of_any_token_file():
    for pointer, read in [
        ("a.idx", lambda: megatron.IndexedDataset("a")),
        ("a.bin", lambda: megatron.IndexedDataset("a")),
        ("a.bin", lambda: llmc.DataLoader("a.bin", 1, 1)),
        ("a.bin", lambda: llmc.EvalLoader("a.bin", 4, 1)),
    ]:
        write_pair("a", [[1, 2]])
        put(pointer, LFS_POINTER)
        with pytest.raises(DataError, match=f"{pointer} is a Git LFS pointer"):
            read()


@pytest.mark.parametrize(
    "start", [b"\x1f\x8b", b"\x1f\x8b\x08\0", b"PK", b"PK\3\4", b"BZh9", b"PAR1", b'{"', b"\x80\4"]
)
def test_ids_that_begin_like_a_signature_are_ids(start):
    ids = [*np.frombuffer(start, np.uint16).tolist(), *range(20_000, 20_040)]
    put("a.bin", ids)
    assert stored_ids("a.bin", dtype="uint16") == ids


def test_counts_may_be_written_as_text():
    write_llmc("a.bin", range(3000))
    changes = {"2K": {"a.bin": 1}}
    loader = TokenLoader("a.bin", seq_len="1K", global_batch_size="2", weight_changes=changes)
    assert (loader.describe("1M").num_tokens, llmc.DataLoader("a.bin", "1", "1K").T) == (2 * 10**9, 1000)
