import json
import os
from collections import Counter
from pathlib import Path

import pytest
from kit.command import corpora
from kit.inputs import EOS, GPT2, flat, with_eos
from kit.token_files import cut, write_llmc, write_pair, write_triple

from corpora import CorporaWarning, llmc
from corpora.token_files.inspection import inspect

COUNTS = ("documents_read", "documents_written", "documents_dropped", "tokens_written")


@pytest.mark.parametrize("format", ["megatron", "llmc", "parquet"])
def test_a_build_shows_its_ledger_lengths_and_decoded_samples(builds, format, texts, gpt2):
    report, expected = inspect(format), with_eos(gpt2, texts)
    assert [report[name] for name in COUNTS] == [61, 60, {"empty text": 1}, len(flat(expected))]
    assert (report["format"], report["tokenizer"]["name"]) == (format, GPT2)
    buckets = {bucket["to"].bit_length(): bucket["count"] for bucket in report["lengths"]["histogram"]}
    assert Counter(buckets) == Counter(len(ids).bit_length() for ids in expected)
    assert report["samples"] == [
        {"where": f"texts.jsonl/{row}", "ids": expected[row][:32], "text": gpt2.decode(expected[row][:32])}
        for row in (0, 20, 40)
    ]


def test_a_validation_folder_counts_each_document_once(builds):
    report, whole = inspect("split", num_samples=0), inspect("megatron", num_samples=0)
    assert [report[name] for name in COUNTS] == [whole[name] for name in COUNTS]
    assert sum(split["num_documents"] for split in report["splits"].values()) == 60


def test_a_build_of_text_shows_text(builds, texts):
    report = inspect("text", num_samples=61)
    assert [sample["text"] for sample in report["samples"]] == [text[:160] for text in [*texts, ""]]


def test_a_tokenizer_of_the_same_name_but_another_vocabulary_decodes_nothing(builds):
    manifest = json.loads(Path("llmc/manifest.json").read_text())
    manifest["tokenizer"]["vocabulary"] = "another"
    Path("llmc/manifest.json").write_text(json.dumps(manifest))
    with pytest.warns(CorporaWarning, match="--tokenizer"):
        assert inspect("llmc")["samples"][0]["text"] is None


def test_other_programs_files_have_no_default_tokenizer():
    report = inspect(write_pair("a", [[], [1], [2, 3], [4, 5, 6]]), num_samples=9)
    assert [(each["ids"], each["text"]) for each in report["samples"][1:3]] == [([1], None), ([2, 3], None)]
    histogram = [{"from": 0, "to": 0, "count": 1}, {"from": 1, "to": 1, "count": 1}, {"from": 2, "to": 3, "count": 2}]
    assert report["lengths"] == {"min": 0, "mean": 1.5, "max": 3, "histogram": histogram}
    assert (inspect(write_pair("empty", []))["num_documents"], inspect("empty")["samples"]) == (0, [])


def test_a_separator_gives_documents_to_a_shard():
    write_llmc("a.bin", [9, 1, 9, *[0] * 2**20, 9])
    assert (inspect("a.bin")["num_documents"], inspect("a.bin")["num_tokens"]) == (None, 2**20 + 4)
    report = inspect("a.bin", eos_id=9)
    assert (report["num_documents"], report["lengths"]["min"], report["lengths"]["max"]) == (3, 1, 2**20 + 1)


def test_a_prompt_triple_counts_its_ids_once():
    write_triple("p")
    for path in ("p", "."):
        with pytest.warns(CorporaWarning, match="p_attention_mask.bin, .*p_labels.bin"):
            report = inspect(path)
        assert (report["num_tokens"], report["samples"][0]["ids"]) == (2, [5, 6])


def test_an_eval_file():
    llmc.write_evalfile("a.bin", [{"label": 2, "ctx_tokens": [1], "ending_tokens": [[2], [3], [4], [5, 6]]}] * 5)
    report = inspect("a.bin")
    assert (report["num_examples"], report["labels"], report["samples"][0]["ids"]) == (5, {2: 5}, [1, 4])


def test_the_commands_print_results_and_keep_text_from_steering_the_terminal(builds, gpt2):
    write_pair("a\x1b[2J", [[*gpt2("\x1b[31mred\x07").input_ids, EOS]])
    printed = corpora("inspect", "a\x1b[2J", "--tokenizer", GPT2).stdout
    assert r"'\x1b[31mred\x07<|endoftext|>'" in printed and r"a\x1b[2J.bin/0" in printed and "\x1b" not in printed
    assert "validation:\nformat     megatron" in corpora("inspect", "split").stdout
    assert "documents  61\n\nfiles read" in corpora("inspect", "text").stdout
    assert "to out, as llmc" in corpora("convert", "parquet", "--format", "llmc", "--out", "out").stdout
    assert json.loads(corpora("inspect", "out", "--json").stdout)["documents_written"] == 60
    assert corpora("verify", "out").stdout.startswith("OK")
    cut("out/shard-00000.bin", 2)
    failed = corpora("verify", "out", ok=False)
    assert os.path.abspath("out/shard-00000.bin") in failed.stdout and "1 problem" in failed.stderr
