import gc
import os
import pickle
import random
import resource
import struct
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from kit.inputs import flat
from kit.token_files import (
    CODES,
    contents,
    cut,
    index_bytes,
    limited,
    patch,
    write_legacy_pair,
    write_pair,
    write_sparse,
)

from corpora import DataError, OptionError
from corpora.megatron import IndexedDataset, IndexedDatasetBuilder, make_builder, make_dataset
from corpora.megatron.index import write_index

SEQUENCES, BOUNDS = [[1, 2, 3], [], [4], [5, 6], [7, 8, 9, 10]], [0, 2, 2, 3, 5]


def listed(sequences):
    return [sequence.tolist() for sequence in sequences]


@pytest.mark.parametrize("dtype", CODES)
def test_written_pairs_have_the_formats_bytes_and_read_back(dtype):
    rng = random.Random(dtype)
    sequences = [[rng.randrange(100) for _ in range(rng.randrange(6))] for _ in range(30)]
    bounds = sorted([0, 30, *rng.choices(range(31), k=12)])
    builder = IndexedDatasetBuilder("ours.bin", np.dtype(dtype).type)
    for number, (first, stop) in enumerate(pairwise(bounds)):
        document = sequences[first:stop]
        if number % 2:
            builder.add_document(flat(document), [len(each) for each in document])
        else:
            for sequence in document:
                builder.add_item(np.array(sequence, dtype))
            builder.end_document()
    builder.finalize("ours.idx")
    write_pair("plain", sequences, dtype, bounds)
    files = contents(".")
    assert (len(files), files["ours.bin"], files["ours.idx"]) == (4, files["plain.bin"], files["plain.idx"])
    for dataset in (IndexedDataset("ours"), IndexedDataset(Path("ours.idx"), mmap=False)):
        assert (listed(dataset), dataset.dtype) == (sequences, dtype)
        assert dataset.sequence_lengths.tolist() == dataset.sizes.tolist() == [len(each) for each in sequences]
        assert dataset.document_indices.tolist() == dataset.doc_idx.tolist() == bounds


def test_indexing():
    dataset = IndexedDataset(write_pair("a", SEQUENCES, bounds=BOUNDS))
    assert dataset[np.int64(3)].tolist() == dataset[np.uint8(3)].tolist() == dataset[-2].tolist() == [5, 6]
    assert (listed(dataset[1:4]), listed(dataset[::-2]), dataset[3:3]) == (SEQUENCES[1:4], SEQUENCES[::-2], [])
    assert listed([dataset.get(4, 1), dataset.get(4, np.int32(1), 2), dataset.get(4, 4)]) == [[8, 9, 10], [8, 9], []]
    for index in (5, -6):
        with pytest.raises(IndexError):
            dataset[index]
    for offset, length in [(0, 4), (2, 2), (4, None), (-1, 1), (1, -1)]:
        with pytest.raises(OptionError, match="a.bin has 3 tokens"):
            dataset.get(0, offset, length)


def test_a_sequence_outlives_its_dataset_and_a_pickle_holds_no_tokens():
    dataset = IndexedDataset(write_pair("a", [list(range(50_000))]))
    sequence, pickled = dataset[0], pickle.dumps(dataset)
    del dataset
    gc.collect()
    os.chdir("..")
    assert len(pickled) < 1000
    assert sequence.tolist() == pickle.loads(pickled)[0].tolist() == list(range(50_000))


def test_datasets_hold_no_descriptors():
    write_pair("a", SEQUENCES)
    with limited(resource.RLIMIT_NOFILE, len(os.listdir("/proc/self/fd")) + 8):
        datasets = [IndexedDataset("a") for _ in range(100)]
        assert [dataset[2].item() for dataset in datasets] == [4] * 100


def test_torch_tensors_go_in_and_workers_read():
    import torch

    builder = make_builder("a.bin", "mmap", vocab_size=50257)
    for sequence in SEQUENCES:
        builder.add_item(torch.tensor(sequence))
    builder.finalize("a.idx")
    batches = torch.utils.data.DataLoader(make_dataset("a", "mmap"), 2, num_workers=2, collate_fn=listed)
    assert flat(batches) == SEQUENCES


def test_an_empty_pair_opens():
    IndexedDatasetBuilder("a.bin").finalize("a.idx")
    assert (listed(IndexedDataset("a")), IndexedDataset("a").document_indices.tolist()) == ([], [0])


@pytest.mark.parametrize(("vocab_size", "dtype"), [(65499, "uint16"), (65500, "int32"), (None, "int32")])
def test_the_dtype_follows_the_vocabulary(vocab_size, dtype):
    assert make_builder("a.bin", "lazy", vocab_size).dtype == dtype


def test_unknown_names_list_the_valid_ones():
    for call in (make_builder, make_dataset):
        with pytest.raises(OptionError, match="mmap, lazy, cached, infer"):
            call("a", "memmap")
    for dtype in (np.uint32, ">u2", "unit16"):
        with pytest.raises(OptionError, match="Valid: .*uint16"):
            IndexedDatasetBuilder("a.bin", dtype)


@pytest.mark.parametrize("impl", ["lazy", "cached", "infer"])
def test_legacy_pairs_read_without_prefetching(impl):
    items = [[[1, 2, 3], [4, 5, 6]], [], [7, 8], [[9], [10]]]
    dataset = pickle.loads(pickle.dumps(make_dataset(write_legacy_pair("a", items, doc_idx=[0, 3, 6]), impl)))
    assert (listed(dataset), dataset[-1].tolist(), dataset.get(0, 2, 2).tolist()) == (items, items[-1], [3, 4])
    assert (dataset.sizes.tolist(), dataset.doc_idx.tolist()) == ([2, 3, 0, 2, 2, 1], [0, 3, 6])
    assert (dataset.sequence_lengths.tolist(), dataset.document_indices.tolist()) == ([6, 0, 2, 2], [0, 2, 4])


def test_the_size_of_the_data_decides_the_width_of_floats():
    items = [[0.5, -1.25], [3.0], []]
    pairs = {
        write_pair("codegeex", items, "float64", code=7): "float64",
        write_pair("core", items, "float32", code=7): "float32",
        write_legacy_pair("legacy", items, "float64", element_size=4): "float64",
    }
    for prefix, dtype in pairs.items():
        assert (listed(IndexedDataset(prefix)), IndexedDataset(prefix).dtype) == (items, dtype)


def test_modes_are_written_merged_and_read():
    first = IndexedDatasetBuilder("a.bin", multimodal=True)
    first.add_document([1, 2, 3], [1, 2], [2, 1])
    first.finalize("a.idx")
    second = IndexedDatasetBuilder("b.bin", multimodal=True)
    second.add_item([9], mode=3)
    second.add_index("a")
    second.finalize("b.idx")
    assert Path("b.idx").read_bytes() == index_bytes([1, 1, 2], "int32", [0, 1, 3]) + bytes([3, 2, 1])
    modal = [(tokens.tolist(), mode) for tokens, mode in IndexedDataset("b", multimodal=True)]
    assert (modal, listed(IndexedDataset("b"))) == ([([9], 3), ([1], 2), ([2, 3], 1)], [[9], [1], [2, 3]])
    with pytest.raises(DataError, match="only one of them has modes"):
        IndexedDatasetBuilder("c.bin").add_index("a")
    with pytest.raises(DataError, match="no modes"):
        IndexedDataset(write_pair("plain", SEQUENCES), multimodal=True)


def test_merging_keeps_every_boundary_and_closes_open_documents():
    write_pair("closed", SEQUENCES, "int32", BOUNDS)
    write_pair("open", [[11], [12, 13]], "int32", [0])
    write_pair("half", [[14], [15], [16]], "int32", [0, 1])
    write_legacy_pair("legacy", [[[17], [18]], [19]], doc_idx=[0, 3])
    assert IndexedDataset("open").doc_idx.tolist() == [0]
    builder = make_builder("all.bin", "mmap")
    builder.add_item([0])
    for prefix in ("closed", "open", "half", "legacy"):
        builder.merge_file_(prefix)
    with pytest.raises(DataError, match="narrow.bin holds uint16"):
        builder.add_index(write_pair("narrow", SEQUENCES))
    builder.add_item([20])
    builder.finalize("all.idx")
    merged = IndexedDataset("all")
    assert flat(listed(merged)) == list(range(21))
    assert merged.document_indices.tolist() == [0, 1, 3, 3, 4, 6, 7, 8, 9, 11, 13, 14]


def test_a_refused_item_changes_nothing():
    builder = IndexedDatasetBuilder("a.bin", np.uint16)
    builder.add_item([1])
    for refused in ([5, -100], np.array([65536])):
        with pytest.raises(DataError, match="a.bin cannot hold"):
            builder.add_item(refused)
    for lengths in ([1], [3, -1]):
        with pytest.raises(DataError, match="lengths"):
            builder.add_document([1, 2], lengths)
    builder.add_item([2])
    builder.finalize("a.idx")
    assert listed(IndexedDataset("a")) == [[1], [2]]
    with pytest.raises(OptionError, match="finalized"):
        builder.add_item([3])


def test_a_dropped_or_failed_builder_leaves_the_old_pair_and_nothing_else():
    before = contents(write_pair("a", SEQUENCES).parent)
    IndexedDatasetBuilder("a.bin").add_item(np.zeros(500_000, np.int32))
    for item, count in [(np.zeros(500_000, np.int32), 1), ([], 1000)]:  # the data fails; the index fails
        builder = IndexedDatasetBuilder("a.bin")
        with limited(resource.RLIMIT_FSIZE, 2000), pytest.raises(OSError, match="a.(bin|idx)'"):
            for _ in range(count):
                builder.add_item(item)
            builder.finalize("a.idx")
        assert contents(".") == before


def test_offsets_pass_2_to_the_31():
    lengths = np.array([2**30, 2**30, 2**30, 3], np.int32)
    write_index("a.idx", np.int32, lengths)
    assert Path("a.idx").read_bytes() == index_bytes(lengths.tolist(), "int32")
    write_sparse("a.bin", 4 * (3 * 2**30 + 3), end=struct.pack("<3i", 7, 8, 9))
    for mmap in (True, False):
        dataset = IndexedDataset("a", mmap=mmap)
        assert listed([dataset[3], dataset.get(2, np.int32(2**30 - 1))]) == [[7, 8, 9], [0]]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda: patch("a.idx", 0, b"X"), "magic number"),
        (lambda: patch("a.idx", 9, b"\2"), "version 2"),
        (lambda: patch("a.idx", 17, b"\x09"), "dtype code"),
        (lambda: patch("a.idx", 17, b"\4"), "describes"),
        (lambda: patch("a.idx", 18, struct.pack("<Q", 2**60)), "counts in its header"),
        (lambda: patch("a.idx", 34, struct.pack("<i", -3)), "sequence 0"),
        (lambda: patch("a.idx", 70, struct.pack("<q", 2**40)), "sequence 2"),
        (lambda: patch("a.idx", 94, b"\1"), "start with 0"),
        (lambda: patch("a.idx", 102, b"\4"), "out of order"),
        (lambda: patch("a.idx", 126, b"\6"), "outside"),
        (lambda: cut("a.idx", 8), "counts in its header"),
        (lambda: cut("a.idx", 120), "less than a header"),
        (lambda: cut("a.bin", 2), "18 bytes"),
        (lambda: patch("a.bin", 20, b"\0\0"), "22 bytes"),
        (lambda: os.remove("a.bin"), "does not exist"),
        (lambda: os.remove("a.idx"), "does not exist"),
    ],
)
def test_a_damaged_pair_is_refused_at_open_by_name(damage, message):
    write_pair("a", SEQUENCES, bounds=BOUNDS)
    damage()
    with pytest.raises(DataError, match=rf"a\.(bin|idx).*{message}"):
        IndexedDataset("a")


@pytest.mark.parametrize("write", [write_pair, write_legacy_pair])
def test_no_damage_to_an_index_gives_other_tokens_or_another_error(write):
    intact, rng = Path(f"{write('a', SEQUENCES, 'int32', BOUNDS)}.idx").read_bytes(), random.Random(0)
    for position in range(len(intact)):
        Path("a.idx").write_bytes(intact)
        patch("a.idx", position, bytes([rng.choice([1, 2, 128, 255]) ^ intact[position]]))
        try:
            assert listed(IndexedDataset("a")) == SEQUENCES
        except DataError as error:
            assert "a.idx" in str(error)
