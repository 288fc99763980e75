import os
import pickle
from pathlib import Path

import numpy as np
import pytest
from kit.inputs import flat, with_eos
from kit.token_files import cut, index_bytes, llmc_header, patch, write_llmc, write_pair, write_sparse

from corpora import BuildError, CorporaWarning, DataError, OptionError, llmc
from corpora.token_files.opening import open_tokens


def documents(stored):
    return [tokens.tolist() for shard in stored.shards for tokens in shard.between(shard.offsets().tolist())]


@pytest.mark.parametrize("format", ["megatron", "llmc", "parquet"])
def test_a_build_gives_its_documents_and_their_origins(builds, format, texts, gpt2):
    stored, expected = open_tokens(format), with_eos(gpt2, texts)
    assert len(stored.shards) > 1 and stored.manifest.format == format
    assert (stored.num_documents, stored.num_tokens) == (len(expected), len(flat(expected)))
    assert documents(stored) == documents(pickle.loads(pickle.dumps(stored))) == expected
    first, second = stored.shards[:2]
    assert second.read(3, 9).tolist() == flat(expected)[first.num_tokens :][3:9]
    assert [origin.doc_id for origin in second.origins([2, 0])] == [
        f"texts.jsonl/{first.num_documents + number}" for number in (2, 0)
    ]


@pytest.mark.parametrize("name", ["d[1]/a.v2", "d[1]/a.v2.bin", "d[1]/a.v2.idx", "d[1]", "d*/a*", "d*/*.idx"])
def test_every_way_to_name_a_pair(name):
    os.mkdir("d[1]")
    Path("d[1]/a.txt").write_text("notes")
    write_pair("d[1]/a.v2", [[1, 2], [3], [4]], bounds=[0, 2, 2, 3])
    stored = open_tokens(name)
    assert (documents(stored), stored.manifest) == ([[1, 2, 3], [], [4]], None)
    assert stored.shards[0].origins([2]) == [(None, "a.v2.bin/2")]


def test_a_pattern_below_a_folder_with_brackets():
    os.mkdir("d[1]")
    write_llmc("d[1]/a.bin", [1, 2])
    assert open_tokens("d[1]/*.bin").num_tokens == llmc.DataLoader("d[1]/*.bin", 1, 1).num_tokens == 2


@pytest.mark.parametrize(("bounds", "expected"), [([0], [[1], [2], [3]]), ([0, 1], [[1], [2, 3]])])
def test_sequences_that_no_document_holds_are_not_lost(bounds, expected):
    assert documents(open_tokens(write_pair("a", [[1], [2], [3]], bounds=bounds))) == expected


def test_a_folder_is_sorted_a_list_is_not_and_eval_files_are_passed_over():
    write_llmc("b.bin", [3], "uint32")
    write_llmc("a.bin", [1, 2])
    llmc.write_evalfile("eval.bin", [{"label": 0, "ctx_tokens": [1], "ending_tokens": [[2]] * 4}])
    with pytest.warns(CorporaWarning, match="eval.bin"):
        assert [shard.map().tolist() for shard in open_tokens(".").shards] == [[1, 2], [3]]
    assert [shard.name for shard in open_tokens(["b.bin", "a.bin", "b.bin"]).shards] == ["b.bin", "a.bin"]
    with pytest.raises(DataError, match="EvalLoader"):
        open_tokens("eval.bin")


def test_a_headerless_file_needs_its_dtype():
    np.arange(3, dtype=np.uint16).tofile("a.bin")
    stored = open_tokens("a.bin", dtype=np.uint16)
    assert (stored.shards[0].read(0, 3).tolist(), stored.num_documents) == ([0, 1, 2], None)
    for dtype, error, message in [
        (None, DataError, "a.bin.*give its dtype"),
        ("uint32", DataError, "a.bin has 6 bytes"),
        ("uint61", OptionError, "uint16"),
        ("float32", OptionError, "uint16"),
    ]:
        with pytest.raises(error, match=message):
            open_tokens("a.bin", dtype=dtype)
    with pytest.raises(OptionError, match="b.bin says that it holds uint16"):
        open_tokens(write_llmc("b.bin", [1, 2]), dtype="int32")


def test_what_cannot_be_opened_says_what_it_is(builds):
    write_pair("wiki_text_document", [[1]])
    for paths, error, message in [
        ("wiki", DataError, "Did you mean wiki_text_document"),
        ("https://example.invalid/a.bin", OptionError, "Download it"),
        ([], OptionError, "No token files"),
        ("split", BuildError, "two builds"),
        ("text", BuildError, "holds text"),
        (["llmc", "megatron"], OptionError, "opened on its own"),
        ("parquet/*.parquet", DataError, "name the build's folder"),
        (".", OptionError, "llmc is a build"),
    ]:
        with pytest.raises(error, match=message):
            open_tokens(paths)


def test_a_cut_altered_or_unfinished_build_is_refused(builds):
    cut("parquet/shard-00001.parquet", 1)
    patch("llmc/shard-00001.bin", 8, b"\0\0")
    os.remove("megatron/manifest.json")
    os.mkdir("megatron/.corpora-work")
    for paths, message in [
        ("parquet", "shard-00001.parquet has"),
        ("llmc", "shard-00001.bin has"),
        ("megatron", "unfinished"),
        ("megatron/*.bin", "unfinished"),
    ]:
        with pytest.raises((BuildError, DataError), match=message):
            open_tokens(paths)


def test_opening_reads_no_tokens_of_large_files():
    def bytes_read():
        return int(Path("/proc/self/io").read_text().split()[1])

    write_sparse("a.bin", 1024 + 2**31, llmc_header(2**30))
    write_sparse("b.bin", 2**33 + 2, end=b"\7\0")
    Path("b.idx").write_bytes(index_bytes([2**30] * 4 + [1]))
    before, descriptors = bytes_read(), os.listdir("/proc/self/fd")
    stored = open_tokens("*.bin")
    assert bytes_read() - before < 2 * 1024  # an llm.c header has 1,024
    assert stored.shards[1].starts(np.array([4, 2, 5])).tolist() == [2**32, 2**31, 2**32 + 1]
    assert stored.shards[1].read(2**32, 2**32 + 1).tolist() == stored.shards[1].map()[-1:].tolist() == [7]
    assert os.listdir("/proc/self/fd") == descriptors
