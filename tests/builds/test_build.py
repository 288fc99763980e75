"""What a build holds."""

import json
import os
import random
import tracemalloc
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow.parquet as pq
import pytest
from kit.builds import documents_of, files_of, manifest_of, table_of
from kit.command import corpora as command
from kit.inputs import flat, make_texts, with_eos, write_texts
from kit.mirrors import ids_of
from kit.server import serve

import corpora
from corpora import CorporaWarning, DataError, OptionError
from corpora.builds.planning import BuildSettings, Tasks
from corpora.builds.sealing import Sealing
from corpora.cli.building import library_arguments
from corpora.core.accounting import imbalances
from corpora.io import records


def stored_ids(build):
    return [f"{row['file']}/{row['row']}" for row in table_of(build)]


@pytest.mark.parametrize("format", ["megatron", "llmc", "parquet"])
def test_any_worker_count_writes_the_same_files(tmp_path, mirror, gpt2, format):
    options, rows = mirror
    for workers in (1, 3):
        ledger = corpora.build(out=tmp_path / str(workers), format=format, workers=workers, shard_size=3000, **options)
    expected = with_eos(gpt2, [row["raw_content"] for row in rows])
    assert documents_of(tmp_path / "3") == expected
    assert stored_ids(tmp_path / "3") == ids_of(rows)
    assert files_of(tmp_path / "1") == files_of(tmp_path / "3")
    assert (ledger.documents_written, ledger.tokens_written) == (len(rows), len(flat(expected)))
    assert str(tmp_path) not in (tmp_path / "3/manifest.json").read_text()


def test_a_shard_ends_with_the_document_that_fills_it(tmp_path, mirror):
    for size in [40, 10**6, *random.Random(0).sample(range(500, 9000), 5)]:
        out = tmp_path / str(size)
        corpora.build(out=out, shard_size=size, workers=1, shards=[0, 1, 2], **mirror[0])
        expected = [0]
        for row in table_of(out):
            expected += [0] if expected[-1] >= size else []
            expected[-1] += row["length"]
        if len(expected) > 1 and expected[-1] < size / 2:
            expected[-2:] = [sum(expected[-2:])]
        assert [shard["num_tokens"] for shard in manifest_of(out)["shards"]] == expected


def test_the_dtype_follows_the_vocabulary(tmp_path):
    from tokenizers import Tokenizer, models, pre_tokenizers

    large = Tokenizer(models.WordLevel({f"w{number}": number for number in range(70_000)}, "w0"))
    large.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    large.save(str(tmp_path / "tokenizer.json"))
    path = write_texts(tmp_path / "a.jsonl", ["w5 w69999", "w65536"])
    for format, dtype in [("megatron", "int32"), ("llmc", "uint32")]:
        corpora.build(path, tmp_path / format, tokenizer=tmp_path / "tokenizer.json", eos_token="w1", format=format)
        assert manifest_of(tmp_path / format)["dtype"] == dtype
        assert documents_of(tmp_path / format) == [[5, 69999, 1], [65536, 1]]


def test_an_id_beyond_the_vocabulary_is_never_stored(tmp_path):
    from tokenizers import Tokenizer, models, processors

    tokenizer = Tokenizer(models.WordLevel({"a": 0}, "a"))
    tokenizer.post_processor = processors.TemplateProcessing("$A <end>", special_tokens=[("<end>", 70_000)])
    with pytest.raises(OptionError, match="70,000"):
        corpora.build(write_texts(tmp_path / "a.jsonl", ["a"]), tmp_path / "out", tokenizer=tokenizer, eos="none")


def test_row_groups_of_the_document_table_are_small(tmp_path):
    corpora.build(write_texts(tmp_path / "a.jsonl", ["a"] * 70_000), tmp_path / "out")
    metadata = pq.read_metadata(tmp_path / "out/documents/shard-00000.parquet")
    sizes = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]
    assert sum(sizes) == 70_000
    assert max(sizes) <= 65_536


def test_validation_follows_the_text_alone(tmp_path, gpt2):
    texts = make_texts(400, longest=9)
    shuffled = random.Random(0).sample(texts * 2, 800)
    for name, each in [("a", texts), ("b", shuffled)]:
        corpora.build(write_texts(tmp_path / f"{name}.jsonl", each), tmp_path / name, validation=0.25, shard_size=999)
    train, held = (documents_of(tmp_path / "a" / split) for split in ("train", "validation"))
    assert sorted(train + held) == sorted(with_eos(gpt2, texts))
    assert [row["row"] for row in table_of(tmp_path / "a/validation")][:6] == [9, 10, 17, 18, 20, 23]
    assert 70 < len(held) < 130
    assert sorted(documents_of(tmp_path / "b/validation")) == sorted(held * 2)
    for split, documents in [("train", train), ("validation", held)]:
        ledger = corpora.Ledger(**manifest_of(tmp_path / "a" / split)["ledger"])
        assert (ledger.documents_written, ledger.tokens_written) == (len(documents), len(flat(documents)))
        assert not imbalances(ledger)


def test_max_tokens_takes_a_seeded_order_and_stops_reading(tmp_path, mirror):
    options = {**mirror[0], "snapshots": "2023-06", "languages": ["en", "de"]}
    with pytest.warns(CorporaWarning, match="fewer than max_tokens"):
        corpora.build(out=tmp_path / "all", max_tokens=10**9, **options)
    everything = documents_of(tmp_path / "all")
    assert stored_ids(tmp_path / "all") != ids_of(mirror[1])
    assert sorted(stored_ids(tmp_path / "all")) == sorted(ids_of(mirror[1]))

    for workers in (1, 2):
        ledger = corpora.build(out=tmp_path / str(workers), max_tokens=6000, workers=workers, **options)
    documents = documents_of(tmp_path / "2")
    assert files_of(tmp_path / "1") == files_of(tmp_path / "2")
    assert documents == everything[: len(documents)]
    assert len(flat(documents)) == ledger.tokens_written <= 6000 < len(flat(everything[: len(documents) + 1]))
    assert not imbalances(ledger)
    shares = {share["stratum"]: share["num_tokens"] for share in manifest_of(tmp_path / "2")["shares"]}
    assert shares["2023-06/de"] == sum(row["length"] for row in table_of(tmp_path / "2") if "/de_" in row["file"])
    assert sum(shares.values()) == ledger.tokens_written

    corpora.build(out=tmp_path / "seed", max_tokens=6000, seed=1, **options)
    assert documents_of(tmp_path / "seed") != documents


@pytest.mark.parametrize(
    ("sizes", "max_tokens", "first_tasks"),
    [
        ([3_000_000, 999_999, 1, -1, 5], None, [3, 1, 1]),
        ([-1] * 100_001, None, [11, 11, 11]),
        ([-1] * 100_001, 10**11, [1, 1, 1]),
        ([-1] * 100_001, 3 * 10**11, [3, 3, 3]),
        ([-1] * 100_001, 10**15, [11, 11, 11]),
    ],
)
def test_tasks_are_few_and_their_rule_never_changes(sizes, max_tokens, first_tasks):
    """A manifest names tasks by number, so another rule could not repair an older build."""
    inputs = [SimpleNamespace(units=range(len(sizes)))]
    plan = SimpleNamespace(settings=BuildSettings(max_tokens=max_tokens), inputs=inputs, estimated_tokens=None)
    tasks = Tasks(plan, SimpleNamespace(unit_bytes=np.array(sizes)))
    assert [len(list(tasks.units(task))) for task in range(3)] == first_tasks


def test_a_seed_without_a_limit_is_said_to_do_nothing():
    with pytest.warns(CorporaWarning, match="seed does nothing"):
        corpora.build(write_texts(Path("a.jsonl"), ["a"]), "out", seed=1)


def test_a_set_of_sources_has_one_order():
    corpora.build({str(write_texts(Path(f"{name}.jsonl"), ["a"])) for name in "fedcba"}, "out")
    assert stored_ids(Path("out")) == [f"{name}.jsonl/0" for name in "abcdef"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sources": 5}, "one is 5"),
        ({"sources": {"source": ["a", "b"]}}, r"one is \['a', 'b'\]"),
        ({"sources": {"a": 0.5}}, r"has only \['a'\]"),
        ({"sources": "redpajama_v2:demo", "slurm": "cpu"}, "is a mapping"),
    ],
)
def test_a_wrong_type_is_named(options, message):
    with pytest.raises(OptionError, match=message):
        corpora.build(out="out", **options)


def test_remote_inputs_give_the_same_shards_and_few_are_read_under_a_limit(tmp_path, mirror):
    options = {**mirror[0], "snapshots": "2023-06", "languages": "en", "partition": "head_middle"}
    listing = tmp_path / "mirror/listings/en-2023-06-head_middle.txt"
    listing.parent.mkdir()
    listing.write_text("".join(f"2023-06/{shard:04d}/en_head\n" for shard in range(6)))
    corpora.build(out=tmp_path / "local", **options)
    with serve(tmp_path / "mirror") as server:
        corpora.build(out=tmp_path / "remote", **{**options, "data_dir": server.url})
        server.requests.clear()
        corpora.build(out=tmp_path / "little", max_tokens=500, **{**options, "data_dir": server.url})
        assert len([name for name, _ in server.requests if name.startswith("documents")]) == 1
        with pytest.raises(OptionError, match="--allow-large"):
            corpora.build(
                out=tmp_path / "large",
                **{**options, "data_dir": server.url, "languages": ["en", "de"], "partition": "all"},
            )
    assert files_of(tmp_path / "local")["shard-00000.bin"] == files_of(tmp_path / "remote")["shard-00000.bin"]


def test_several_sources_with_their_own_options(tmp_path, mirror, gpt2):
    texts = make_texts(6)
    write_texts(tmp_path / "a.jsonl", texts[:3]), write_texts(tmp_path / "b.jsonl", texts[3:])
    entry = {"source": "redpajama_v2", "data-dir": str(tmp_path / "mirror"), "languages": "de", "eos": "none"}
    (tmp_path / "sources.json").write_text(json.dumps([entry], indent="\t"))
    out = tmp_path / "out"
    done = command(
        "build", tmp_path / "a.jsonl", tmp_path / "b.jsonl", "--sources", tmp_path / "sources.json", "--out", out
    )
    german = [row["raw_content"] for row in mirror[1][72:]]
    assert documents_of(out) == with_eos(gpt2, texts) + gpt2(german).input_ids
    assert [row["source"] for row in table_of(out)] == ["files"] * 6 + ["redpajama_v2"] * 72
    assert stored_ids(out)[2:4] == ["a.jsonl/2", "b.jsonl/0"]
    assert "share of redpajama_v2 2023-06/de" in done.stdout
    assert "100%" in done.stderr


def test_an_unknown_option_is_listed_beside_those_of_its_place():
    with pytest.raises(OptionError, match="Did you mean 'shard_size'"):
        corpora.build("redpajama_v2:demo", "out", shardsize=5)
    with pytest.raises(OptionError, match="source 2, c4: Unknown option 'lable'. Did you mean 'label'"):
        corpora.build(["redpajama_v2:demo", {"source": "c4", "lable": "web"}], "out")


def test_shard_numbers_in_yaml_are_decimal():
    Path("sources.yaml").write_text("- {source: redpajama_v2, snapshots: 2023-06, shards: [0, 0009, 0010]}")
    sources, _ = library_arguments({"sources_file": Path("sources.yaml"), "no_tokenizer": False})
    assert sources == [{"source": "redpajama_v2", "snapshots": "2023-06", "shards": [0, 9, 10]}]


def test_without_a_tokenizer_the_documents_keep_their_columns(tmp_path, mirror):
    options, rows = mirror
    sources = ["redpajama_v2", write_texts(tmp_path / "a.jsonl", ["mine", ""])]
    corpora.build(**{**options, "sources": sources}, out=tmp_path / "out", tokenizer=None, typed=True, shard_size=9000)
    stored = flat(pq.read_table(path).to_pylist() for path in sorted((tmp_path / "out").glob("*.parquet")))
    assert [(row["text"], row["url"]) for row in stored[:-2]] == [(r["raw_content"], r["meta"]["url"]) for r in rows]
    assert [(row["text"], row["url"]) for row in stored[-2:]] == [("mine", None), ("", None)]
    assert ids_of(stored) == stored_ids(tmp_path / "out")


def test_a_build_without_a_tokenizer_is_an_input_once_it_is_finished(tmp_path):
    source = write_texts(tmp_path / "a.jsonl", make_texts(30))
    corpora.build(source, tmp_path / "direct")
    corpora.build(source, tmp_path / "text", tokenizer=None, shard_size=2000)
    corpora.build(tmp_path / "text", tmp_path / "out")
    assert documents_of(tmp_path / "out") == documents_of(tmp_path / "direct")
    (tmp_path / "text/manifest.json").unlink()
    (tmp_path / "text/.corpora-work").mkdir()
    with pytest.raises(corpora.BuildError, match="unfinished"):
        corpora.build(tmp_path / "text/*.parquet", tmp_path / "partial")


def test_sealing_holds_no_whole_shard_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(records, "BATCH_BYTES", 1 << 16)
    peaks, seal = [], Sealing.run

    def watched(self, task):
        tracemalloc.start()
        seal(self, task)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()

    monkeypatch.setattr(Sealing, "run", watched)
    corpora.build(write_texts(tmp_path / "a.jsonl", ["a " * 20_000] * 250), tmp_path / "out", workers=1)
    assert max(peaks) < (tmp_path / "out/shard-00000.bin").stat().st_size / 3


def test_an_empty_result_says_why_and_leaves_the_folder_free(tmp_path, mirror):
    with pytest.raises(DataError, match="ccnet_nlines > 999"):
        corpora.build(out=tmp_path / "out", filters="ccnet_nlines > 999", **mirror[0])
    assert corpora.build(out=tmp_path / "out", **mirror[0]).documents_written == 144


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "There is no source"),
        (["redpajama"], "Did you mean 'redpajama_v2'"),
        (["nothing/*.jsonl"], "matches no file"),
        (["redpajama_v2:demo", "--subset", "en"], "The option subset belongs to c4"),
        (["redpajama_v2:demo", "--no-tokenizer", "--format", "llmc"], "holds tokens"),
        (["redpajama_v2:demo", "--validation", "5"], "between 0 and 1"),
        (["redpajama_v2:demo", "--shard-size", "1e30"], "at most 1e+18"),
        (["redpajama_v2:demo", "--workers", "0"], "workers"),
        (["redpajama_v2:demo", "--split", "test"], "Valid: train"),
        (["redpajama_v2:demo", "--slurm-jobs", "2"], "--executor slurm"),
    ],
)
def test_a_mistake_is_one_message(tmp_path, arguments, message):
    done = command("build", *arguments, "--out", tmp_path / "out", ok=False)
    assert message in done.stderr
    assert done.stderr.count("Error: ") == 1
    assert not done.stdout
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("out", "message"), [("memory://bucket/out", "local folder"), ("a.jsonl", "is a file"), ("", "is empty")]
)
def test_out_is_a_local_folder(out, message):
    with pytest.raises(corpora.CorporaError, match=message):
        corpora.build(write_texts(Path("a.jsonl"), ["a"]), out)
    assert os.listdir() == ["a.jsonl"]


def test_a_files_name_cannot_steer_the_terminal(tmp_path):
    (tmp_path / "a\x1b[2J\x07.jsonl").write_text("bad")
    done = command("build", tmp_path, "--no-tokenizer", "--out", "out", ok=False)
    assert r"a\x1b[2J\x07.jsonl" in done.stderr
    assert "--on-error skip" in done.stderr
