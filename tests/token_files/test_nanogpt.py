import json
from pathlib import Path

import numpy as np
import pytest
from kit.builds import documents_of, manifest_of
from kit.inputs import flat, make_texts, write_texts
from kit.token_files import patch, write_llmc

import corpora
from corpora import BuildError, CorporaWarning, DataError, OptionError
from corpora.token_files.conversion import convert


def ids_in(folder, dtype="<u2"):
    return {path.name: np.fromfile(path, dtype).tolist() for path in Path(folder).iterdir()}


@pytest.fixture
def build(small):
    def build(**options):
        source = str(write_texts(Path("a.jsonl"), make_texts(40, longest=20)))
        corpora.build(source, "build", tokenizer=small, shard_size=500, workers=1, **options)
        return Path("build")

    return build


@pytest.mark.parametrize("format", ["megatron", "llmc", "parquet"])
def test_each_split_becomes_one_file(format, build):
    folder = build(format=format, validation=0.3)
    convert(folder, "out", format="nanogpt")
    expected = {"train.bin": flat(documents_of(folder / "train")), "val.bin": flat(documents_of(folder / "validation"))}
    assert ids_in("out") == expected
    with pytest.raises(BuildError, match="overwrites nothing"):
        convert(folder, "out", format="nanogpt")
    with pytest.warns(CorporaWarning, match=r"also needs .*val\.bin"):
        convert(folder / "train", "apart", format="nanogpt")
    convert(folder / "validation", "apart", format="nanogpt")
    assert ids_in("apart") == expected


def test_a_large_vocabulary_needs_uint32(build):
    folder = build(format="parquet")
    manifest = manifest_of(folder)
    manifest["tokenizer"]["vocab_size"] = 100_000
    (folder / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(OptionError, match="--dtype uint32"):
        convert(folder, "out", format="nanogpt")
    with pytest.warns(CorporaWarning):
        convert(folder, "out", format="nanogpt", dtype="uint32")
    assert ids_in("out", "<u4") == {"train.bin": flat(documents_of(folder))}


def test_a_damaged_build_leaves_no_file(build):
    patch(build() / "shard-00001.bin", 4, b"\xff")
    with pytest.raises(BuildError, match="has changed"):
        convert("build", "out", format="nanogpt")
    assert not Path("out").exists()


def test_other_programs_files_keep_their_splits():
    Path("shards").mkdir()
    for name, ids in {"web_train_0": [1, 2], "web_train_1": [3], "web_val_0": [4]}.items():
        write_llmc(Path(f"shards/{name}.bin"), ids)
    convert("shards", "out", format="nanogpt")
    assert ids_in("out") == {"train.bin": [1, 2, 3], "val.bin": [4]}
    write_llmc(Path("wide.bin"), [70_000], "uint32")
    with pytest.raises(DataError, match="cannot hold 70000"):
        convert("wide.bin", "wide", format="nanogpt")
