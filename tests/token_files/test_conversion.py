import functools
import os
import resource
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from kit.families import train, wrap
from kit.inputs import flat
from kit.token_files import (
    contents,
    index_bytes,
    limited,
    patch,
    write_legacy_pair,
    write_llmc,
    write_pair,
    write_triple,
)

from corpora import BuildError, CorporaError, CorporaWarning, DataError, OptionError, llmc
from corpora.megatron import IndexedDataset
from corpora.token_files import plain_files, rebuilding
from corpora.token_files.conversion import convert
from corpora.token_files.inspection import inspect
from corpora.token_files.manifest import read_manifest
from corpora.token_files.opening import open_tokens
from corpora.token_files.verification import verify
from corpora.tokenization.tokenizer import load_tokenizer

SEQUENCES = [[1, 2, 9], [], [3, 9], [4, 5, 6, 9]]


@pytest.mark.parametrize("source", ["megatron", "llmc", "parquet"])
@pytest.mark.parametrize("target", ["megatron", "llmc", "parquet"])
def test_a_converted_build_is_the_build_in_that_format(builds, source, target):
    convert(source, "out", format=target)
    assert contents("out") == contents(target)


def test_both_builds_of_a_validation_folder_survive_a_round_trip(builds):
    os.mkdir("back")
    convert("split", "a/b", format="llmc")
    convert("a/b", "back", format="megatron")
    assert contents("back") == contents("split")


def test_damage_does_not_get_a_new_hash(builds):
    patch("megatron/shard-00001.bin", 10, b"\1\0")
    before = contents(".")
    with pytest.raises(BuildError, match="shard-00001.bin has changed"):
        convert("megatron", "out", format="llmc")
    assert contents(".") == before and not os.path.exists("out")


@pytest.mark.parametrize(("top", "dtype"), [(65535, "uint16"), (65536, "uint32")])
def test_llmc_gets_16_bits_if_every_file_fits(top, dtype):
    write_pair("a", SEQUENCES, "int32")
    write_pair("b", [[top]], "int64")
    assert convert("*.idx", "out", format="llmc") == 10
    expected = {"a.bin": flat(SEQUENCES), "b.bin": [top]}
    assert contents("out") == {name: write_llmc("x", ids, dtype).read_bytes() for name, ids in expected.items()}


@pytest.mark.parametrize(
    ("tokens", "eos", "expected"),
    [
        ([1, 9, 9, 2, 9], None, [[1, 9], [9], [2, 9]]),
        ([9, 1, 9, 2, 9], None, [[9, 1], [9, 2], [9]]),
        ([9, 1, 9, 2], "after", [[9], [1, 9], [2]]),
        ([1, 9, 2], "before", [[1], [9, 2]]),
    ],
)
def test_separators_become_boundaries(tokens, eos, expected):
    convert(write_llmc("a.bin", tokens, "uint32"), "out", format="megatron", eos_id=9, eos=eos)
    write_pair("b", expected, "int32")
    assert contents("out") == {f"a.{suffix}": Path(f"b.{suffix}").read_bytes() for suffix in ("bin", "idx")}


def test_a_separator_that_is_nowhere_gets_a_warning():
    with pytest.warns(CorporaWarning, match="separator 70000 is nowhere in .*a.bin"):
        convert(write_llmc("a.bin", [1, 9, 2]), "out", format="megatron", eos_id=70_000)
    assert contents("out")["a.idx"] == index_bytes([3])


@pytest.mark.parametrize("flag", [{"dtype": "uint16"}, {"eos_id": 9}, {"eos": "before"}])
def test_a_build_refuses_the_flags_that_describe_other_files(builds, flag):
    calls = [inspect, functools.partial(convert, out="out", format="llmc")] + [verify] * ("eos_id" not in flag)
    for call in calls:
        with pytest.raises(OptionError, match="megatron is a build.*Leave --(dtype|eos-id|eos) out"):
            call("megatron", **flag)


def test_a_tokenizer_is_recorded_in_a_build_without_one_and_must_agree_with_any_other(builds, texts, gpt2):
    convert(write_pair("a", SEQUENCES), "table", format="parquet")
    convert("table", "named", format="megatron", tokenizer=load_tokenizer(gpt2))
    assert read_manifest("named").tokenizer.vocabulary == read_manifest("megatron").tokenizer.vocabulary
    with pytest.raises(OptionError, match="has another vocabulary"):
        convert("named", "out", format="llmc", tokenizer=load_tokenizer(wrap(train("gpt2", texts, 300))))


def test_without_boundaries_every_token_is_kept_and_the_user_is_told():
    tokens = np.arange(2**20 + 5).astype(np.uint16)
    tokens.tofile("train.bin")
    with pytest.warns(CorporaWarning, match="--eos-id"):
        convert("train.bin", "out", format="megatron", dtype="uint16")
    assert contents("out") == {"train.bin": tokens.tobytes(), "train.idx": index_bytes([2**20, 5])}


def test_converting_between_llmc_and_megatron_imports_nothing_slow():
    write_pair("a", SEQUENCES, "int32")
    script = """if True:
        import sys
        from corpora.cli.main import cli
        cli("convert a --format llmc --out there".split(), standalone_mode=False)
        cli("convert there --format megatron --out back --eos-id 9".split(), standalone_mode=False)
        sys.exit(" ".join({"pyarrow", "tqdm"} & set(sys.modules)) or 0)
    """
    subprocess.run([sys.executable, "-c", script], check=True)
    assert len(IndexedDataset("back/a")) == 3


def test_a_long_conversion_shows_its_progress(monkeypatch, capsys):
    monkeypatch.setattr("corpora.token_files.conversion.QUIET_TOKENS", 1)
    write_pair("a", SEQUENCES, "int32")
    convert("a", "out", format="llmc")
    assert "convert: " in capsys.readouterr().err


def test_a_prompt_triple_stays_one_where_it_can_and_else_gives_its_ids():
    write_triple("p")
    convert("p", "pairs", format="megatron")
    assert IndexedDataset("pairs/p_labels")[0].tolist() == [-100, 6]
    with pytest.warns(CorporaWarning, match="masks and labels"):
        convert("p", "shards", format="llmc")
    assert contents("shards") == {"p_input_ids.bin": write_llmc("x", [5, 6], "uint16").read_bytes()}


def test_a_legacy_pair_becomes_current_with_its_sequences_and_documents():
    convert(write_legacy_pair("a", SEQUENCES, doc_idx=[0, 3, 4]), "out", format="megatron")
    assert contents("out")["a.idx"] == index_bytes([3, 0, 2, 4], "int32", [0, 3, 4])


def test_a_file_too_large_for_llmc_is_cut_evenly(monkeypatch):
    monkeypatch.setattr(plain_files, "MAX_LLMC_BYTES", 8)
    convert(write_pair("a", SEQUENCES), "out", format="llmc")
    parts = [llmc.read_datafile(path).tolist() for path in sorted(Path("out").iterdir())]
    assert parts == [[1, 2, 9], [3, 9, 4], [5, 6, 9]]


def test_other_files_become_a_parquet_build_and_come_back(monkeypatch):
    monkeypatch.setattr(rebuilding, "SHARD_TOKENS", 2)
    sequences = [[], *SEQUENCES, []]
    convert(write_pair("a", sequences), "table", format="parquet")
    convert("table", "back", format="megatron")
    assert not verify("table").problems and not verify("back").problems
    shards = open_tokens("back").shards
    assert [each.tolist() for shard in shards for each in IndexedDataset(shard.path)] == sequences
    origins = flat(shard.origins(range(shard.num_documents)) for shard in shards)
    assert [origin.doc_id for origin in origins] == [f"a.bin/{number}" for number in range(6)]


@pytest.mark.parametrize("out", ["new", "old"])
def test_a_failure_leaves_no_file(out):
    os.mkdir("old")
    write_pair("a", SEQUENCES)
    write_pair("b", [[1] * 5000])
    write_pair("labels", [[5, -100]], "int32")
    write_pair("floats", [[0.5]], "float32")
    write_llmc("wide.bin", [2**31, 9], "uint32")
    before = sorted(Path().rglob("*"))
    for paths, format, message in [
        (["a", "labels"], "llmc", "labels.bin cannot hold -100"),
        (["a", "wide.bin"], "megatron", "wide.bin cannot hold 2147483648"),
        (["a", "wide.bin"], "parquet", "wide.bin cannot hold 2147483648"),
        (["a", "floats"], "llmc", "floats.bin holds float32"),
    ]:
        with pytest.raises(DataError, match=message):
            convert(paths, out, format=format, eos_id=9)
    with limited(resource.RLIMIT_FSIZE, 2000), pytest.raises(OSError, match=f"/{out}/b.bin"):
        convert(["a", "b"], out, format="llmc")
    assert sorted(Path().rglob("*")) == before


def test_nothing_is_overwritten(builds):
    write_pair("a", SEQUENCES)
    convert("a", "shared", format="llmc")
    convert(write_pair("b", SEQUENCES), "shared", format="llmc")
    Path("stale").mkdir()
    Path("stale/a.idx").write_text("would make a.bin look like half of a pair")
    before = contents(".")
    assert {"shared/a.bin", "shared/b.bin"} <= set(before)
    for source, out in [("a", "."), ("a", "shared"), ("a", "stale"), ("a", "llmc"), ("a", "a.bin"), ("llmc", "shared")]:
        with pytest.raises(CorporaError, match="--out"):
            convert(source, out, format="llmc")
    assert contents(".") == before
