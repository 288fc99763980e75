"""Builds as the release of each format version wrote them. Every later one must open them, so they are never rewritten.

The drop list, the saved report and the loader states lie beside the tests of their own modules.
"""

import os
import shutil
from pathlib import Path

import pytest
from datasets import load_dataset
from kit.builds import documents_of, files_of, manifest_of
from kit.command import corpora as command
from kit.inputs import flat, with_eos, write_texts

import corpora

TEXTS = ["The first document.", "A second, somewhat longer one, with naïve 東京.", "Third.", "And the fourth is last."]
LIMITED = {"max_tokens": 60, "shard_size": 20, "workers": 1}
"""The options of the builds `limited`, and of `unfinished`, which was interrupted after its first shard."""


def write_sources():
    """Their sources, with the modification time that version 1 recorded."""
    for label in "ab":
        os.utime(write_texts(Path(f"{label}.jsonl"), [f"{label} says <|endoftext|>", *TEXTS]), ns=(10**18, 10**18))
    return [{"source": f"{label}.jsonl", "label": label} for label in "ab"]


def copy_of(name):
    out = Path(name.replace("/", "-"))
    shutil.copytree(Path(__file__).parent / name, out)
    (out / ".corpora-lock").touch()
    return out


def without_parquet(build):
    """The bytes of Parquet, and so its hashes in the manifest, follow pyarrow's version."""
    manifest = manifest_of(build)
    for shard in manifest["shards"]:
        del shard["table"]
    return manifest, {name: data for name, data in files_of(build).items() if name.startswith("shard-")}


@pytest.mark.parametrize("format", ["megatron", "llmc", "parquet"])
def test_a_version_1_build_opens_whole(format, gpt2):
    build, expected = Path(__file__).parent / "build-v1" / format, with_eos(gpt2, TEXTS)
    command("verify", build)
    assert list(load_dataset("corpora", "tokens", data_dir=str(build), split="train")["input_ids"]) == expected
    if format != "parquet":
        loader = corpora.TokenLoader(build, seq_len=len(flat(expected)), global_batch_size=1, shuffle=False)
        assert loader[0]["input_ids"].tolist() == [flat(expected)]
        assert [span.doc_id for span in loader.trace(0)] == [f"texts.jsonl/{row}" for row in range(4)]


@pytest.mark.parametrize("name", ["build-v1/limited", "build-v2/limited"])
def test_running_a_stored_builds_command_again_keeps_it_and_repairs_it(name):
    out, sources = copy_of(name), write_sources()
    before, described = files_of(out), without_parquet(out)
    corpora.build(sources, out, **LIMITED)
    assert files_of(out) == before
    (out / "shard-00001.bin").unlink()
    (out / "inputs.jsonl.gz").write_bytes(b"damaged")
    with pytest.warns(corpora.CorporaWarning, match="shard-00001 is damaged"):
        corpora.build(sources, out, **LIMITED)
    assert without_parquet(out) == described
    command("verify", out)


@pytest.mark.parametrize("name", ["build-v1/limited", "build-v2/limited"])
def test_a_converted_build_keeps_its_version_and_can_be_repaired(name):
    build, out = copy_of(name), Path("converted")
    command("convert", build, "--format", "llmc", "--out", out)
    assert manifest_of(out).keys() == manifest_of(build).keys()
    assert manifest_of(out)["format_version"] == manifest_of(build)["format_version"]
    (out / "shard-00001.bin").unlink()
    with pytest.warns(corpora.CorporaWarning, match="shard-00001 is damaged"):
        corpora.build(write_sources(), out, format="llmc", **LIMITED)
    assert documents_of(out) == documents_of(build)


def test_an_unfinished_version_1_build_ends_as_it_would_have():
    out = copy_of("build-v1/unfinished")
    for path in out.rglob("*.part"):  # so that its documents are tokenized again
        path.unlink()
    corpora.build(write_sources(), out, **LIMITED)
    assert without_parquet(out) == without_parquet(copy_of("build-v1/limited"))


def test_a_version_1_build_knows_its_inputs_by_their_time_until_it_is_overwritten():
    out, sources = copy_of("build-v1/limited"), write_sources()
    os.utime("b.jsonl")
    with pytest.raises(corpora.BuildError, match="b.jsonl: has another modification time"):
        corpora.build(sources, out, **LIMITED)
    corpora.build(sources, out, overwrite=True, split_special_tokens=True, **LIMITED)
    assert documents_of(out) == documents_of(copy_of("build-v2/limited"))


def test_a_version_1_build_of_a_folder_keeps_the_files_of_every_split():
    for name in ("train", "test"):
        os.utime(write_texts(Path(f"data/{name}.jsonl"), [name]), ns=(10**18, 10**18))
    out = copy_of("build-v1/folder")
    before = files_of(out)
    assert corpora.build("data", out).documents_written == 2
    assert files_of(out) == before
