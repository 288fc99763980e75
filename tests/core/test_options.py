import pytest
from datasets import load_dataset
from kit.command import run
from kit.records import write

import corpora
from corpora import OptionError
from corpora.core.options import from_options, parse_count, whole_number
from corpora.packing.blocks import Packing
from corpora.token_files.manifest import read_manifest


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("7", 7),
        ("1e9", 10**9),
        ("100m", 10**8),
        (" 2.5B", 25 * 10**8),
        ("1_000", 1000),
        ("9007199254740993", 2**53 + 1),
    ],
)
def test_counts(text, number):
    assert parse_count(text) == whole_number("n", text) == number


@pytest.mark.parametrize("text", ["", "M", "1.5", "1MB", "inf", "nan", "1e999999999", "1,5M"])
def test_what_is_no_count(text):
    assert parse_count(text) is None
    with pytest.raises(OptionError, match="seq_len cannot be .* such as 50000"):
        from_options(Packing, {"seq_len": text})


def test_counts_work_in_python_and_in_a_sources_file(tmp_path):
    path = write(tmp_path / "a.txt", "one two")
    assert corpora.build(path, "python", max_tokens="1M", shard_size="50K", workers="1").documents_written == 1
    assert read_manifest("python").settings["shard_size"] == 50_000
    listed = write(tmp_path / "sources.yaml", f"- {{source: {path}, max_line_bytes: 100M}}")
    run("corpora", "build", "--sources", listed, "--no-tokenizer", "--out", "flags")
    assert read_manifest("flags").sources[0].selection["max_line_bytes"] == 10**8


@pytest.mark.parametrize(
    ("option", "owner"), [("languages", "redpajama_v2"), ("articles", "wikitext"), ("quoting", "files, hub")]
)
def test_another_sources_option_names_that_source(option, owner):
    calls = [
        lambda: load_dataset("corpora", "c4", **{option: True}),
        lambda: corpora.build("c4", "out", tokenizer=None, **{option: True}),
        lambda: corpora.build({"source": "c4", option: True}, "out", tokenizer=None),
    ]
    for call in calls:
        with pytest.raises(OptionError, match=f"{option} belongs to {owner}, and does not apply here. Leave it out.$"):
            call()


@pytest.mark.parametrize("validation", [None, 0.3])
def test_the_ledger_of_a_builds_folder(validation):
    made = corpora.build("redpajama_v2:demo", "out", tokenizer=None, validation=validation, workers=1)
    assert corpora.ledger("out") == made
    with pytest.raises(corpora.BuildError, match="nowhere is not a build"):
        corpora.ledger("nowhere")
