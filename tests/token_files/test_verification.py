import json
import os
import re
import shutil
from pathlib import Path

import msgspec
import numpy as np
import pytest
from kit.inputs import EOS, GPT2, make_texts, write_texts
from kit.token_files import contents, cut, patch, write_llmc, write_pair, write_triple

import corpora
from corpora import BuildError, llmc
from corpora.token_files.manifest import read_manifest
from corpora.token_files.verification import verify
from corpora.token_files.writing import stored_file
from corpora.tokenization.tokenizer import load_tokenizer


@pytest.fixture(scope="module")
def tokenizer():
    return load_tokenizer(GPT2)


def edit_manifest(folder, change):
    path = Path(folder, "manifest.json")
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def rehash(folder):
    """Make the manifest vouch for the files as they now are."""

    def change(content):
        for shard in content["shards"]:
            for file in (*shard["files"], shard["table"]):
                file.update(msgspec.to_builtins(stored_file(Path(folder), file["path"])))

    edit_manifest(folder, change)


@pytest.mark.parametrize("folder", ["megatron", "llmc", "parquet", "split", "text"])
def test_a_flipped_bit_in_any_file_of_a_build_is_found(builds, folder):
    assert verify(folder).problems == []
    files = {name: data for name, data in contents(folder).items() if not name.endswith("manifest.json")}
    for name, data in files.items():
        patch(f"{folder}/{name}", len(data) // 2, bytes([data[len(data) // 2] ^ 1]))
    named = [problem.partition(" has changed")[0] for problem in verify(folder).problems]
    assert sorted(named) == sorted(os.path.abspath(f"{folder}/{name}") for name in files)


def test_missing_cut_and_stray_files_are_all_reported(builds):
    shutil.copy("llmc/shard-00000.bin", "llmc/shard-00099.bin")
    os.remove("llmc/shard-00000.bin")
    cut("llmc/shard-00001.bin", 2)
    stray, missing, short = verify("llmc").problems
    assert "00099.bin is not part" in stray and "00000.bin is missing" in missing and "00001.bin has" in short
    os.remove("split/validation/manifest.json")
    with pytest.raises(BuildError, match="unfinished"):
        verify("split")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m: m["ledger"].update(documents_dropped={}), "does not balance: 61 documents went in"),
        (lambda m: m["ledger"].update(tokens_encoded=0, tokens_written=60), "says that 60 tokens were written"),
        (lambda m: m["ledger"].update(documents_read=8, documents_written=7), "says that 7 documents"),
        (lambda m: m["shares"][0].update(num_tokens=1), "shares add up to 1 tokens"),
        (lambda m: m["shards"][0].update(num_documents=1), "rows, but the manifest says 1"),
        (lambda m: m.update(inputs_digest="0" * 64), "does not have the manifest's inputs_digest"),
        (lambda m: m.update(dtype="int32"), "the manifest says .* int32"),
        (lambda m: m["tokenizer"].update(vocab_size=50000), "outside the vocabulary"),
        (lambda m: m["sources"][0].update(eos="before"), "no EOS before document 0"),
    ],
)
def test_the_manifest_must_agree_with_itself_and_the_files(builds, change, message):
    edit_manifest("megatron", change)
    assert any(re.search(message, problem) for problem in verify("megatron").problems)


def test_contents_are_checked_even_under_the_right_hashes(builds):
    size = read_manifest("llmc").shards[0].files[0].size
    patch("llmc/shard-00000.bin", size - 2, b"\0\0")
    shutil.copy("parquet/documents/shard-00000.parquet", "parquet/documents/shard-00001.parquet")
    for folder, message in [("llmc", "no EOS after document"), ("parquet", "documents/shard-00001.parquet")]:
        rehash(folder)
        [problem] = verify(folder).problems
        assert message in problem


def test_each_source_of_a_build_has_its_own_separator():
    sources = [
        {"source": str(write_texts(Path(f"{eos}.jsonl"), make_texts(5, seed))), "eos": eos}
        for seed, eos in enumerate(["before", "none", "after"])
    ]
    corpora.build(sources, "out", workers=1)
    assert verify("out").problems == []


def test_other_programs_files_are_checked_one_by_one():
    for name in "abc":
        write_pair(name, [[1, 2], [3], [4]])
    patch("a.idx", 54, b"\6")
    cut("c.bin", 1)
    cut(write_llmc("d.bin", [1, 2]), 2)
    llmc.write_evalfile("e.bin", [{"label": 0, "ctx_tokens": [1], "ending_tokens": [[2]] * 4}])
    assert not verify(["b", "e.bin"]).problems
    cut("e.bin", 2)
    assert [Path(problem.split()[0]).name for problem in verify(".").problems] == ["a.idx", "c.bin", "d.bin", "e.bin"]


@pytest.mark.parametrize(
    ("sequences", "eos", "message"),
    [
        ([[1, EOS], [], [EOS]], None, None),
        ([[EOS, 1], [EOS, 2]], None, None),
        ([[1], [2]], "none", None),
        ([[EOS, 1], [EOS, 2]], "after", "no EOS (50256) after 2 of"),
        ([[1, EOS], [2], [3, EOS]], None, "such as document 1"),
        ([[1, EOS + 1]], "none", "id 50257 at token 1"),
        ([[-1, EOS]], None, "id -1 at token 0"),
        ([[0] * (2**20 - 1) + [EOS], [0] * 2**21 + [EOS], [EOS]], None, None),
        ([[0] * (2**20 - 1) + [EOS], [0] * 2**21, [EOS]], None, "after 1 of its documents, such as document 1"),
    ],
)
def test_a_tokenizer_adds_id_range_and_separators(tokenizer, sequences, eos, message):
    problems = verify(write_pair("a", sequences, "int32"), tokenizer=tokenizer, eos=eos).problems
    assert not verify("a").problems
    assert [message in problem and "a.bin" in problem for problem in problems] == ([True] if message else [])


def test_files_without_boundaries_need_a_separator_somewhere(tokenizer):
    np.array([1, 2], np.uint16).tofile("a.bin")
    write_llmc("b.bin", [EOS, 1])
    assert not verify("*.bin", tokenizer=tokenizer, dtype="uint16").problems
    assert "holds no EOS" in verify("a.bin", tokenizer=tokenizer, dtype="uint16").problems[0]


def test_a_prompt_triple_is_checked_as_one(tokenizer):
    write_triple("p")
    assert (verify("p", tokenizer=tokenizer).problems, verify("p").num_files) == ([], 6)
    write_pair("p_labels", [[-100], [6]], "int32")
    assert "p_labels.bin do not line up" in verify("p").problems[0]
