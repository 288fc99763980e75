import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from kit.command import corpora as command
from kit.inputs import GPT2, make_texts, write_texts
from kit.mirrors import write_mirror
from kit.server import serve

import corpora
from corpora.builds import estimate
from corpora.builds.planning import BuildPlan
from corpora.sources import data_files


def test_the_command_counts_the_files_and_writes_nothing(tmp_path):
    paths = [write_texts(tmp_path / f"{seed}.jsonl.gz", make_texts(200, seed)) for seed in range(3)]
    plan = json.loads(command("plan", *paths, "--out", tmp_path / "out", "--json").stdout)
    assert (plan["files"], plan["input_bytes"]) == (3, sum(path.stat().st_size for path in paths))
    assert "about 1,000" in command("plan", *paths, "--max-tokens", "1K").stdout
    assert not (tmp_path / "out").exists()
    assert plan["tokens"] == corpora.build(paths, tmp_path / "out").tokens_written


def test_the_function_takes_the_arguments_of_a_build(tmp_path, small):
    sources = [write_texts(tmp_path / "a.jsonl", make_texts(50)), {"source": "redpajama_v2:demo", "languages": "de"}]
    options = {"tokenizer": small, "steps": [corpora.Filter(lambda row: len(row["text"]) % 2)], "overwrite": True}
    planned = corpora.plan(sources, tmp_path / "out", workers=1, **options)
    assert not (tmp_path / "out").exists()
    corpora.build(sources, tmp_path / "out", workers=1, **options)
    own = corpora.ledger(tmp_path / "out", source="files")
    assert (planned.sources[0].documents, planned.sources[0].tokens) == (own.documents_written, own.tokens_written)
    assert planned.tokens == sum(each.tokens for each in planned.sources) and planned.workers == 1


def test_a_large_file_is_estimated_from_its_start(tmp_path, monkeypatch):
    monkeypatch.setattr(estimate, "SAMPLED_BYTES", 1 << 20)
    path = write_texts(tmp_path / "a.jsonl", make_texts(1000) * 50)
    *_, total = estimate.estimate(BuildPlan.create(path, GPT2, {}))
    ledger = corpora.build(path, tmp_path / "out")
    assert total.sampled_bytes < path.stat().st_size / 4
    assert total.tokens == pytest.approx(ledger.tokens_written, rel=0.1)
    assert total.disk_bytes == pytest.approx(sum(p.stat().st_size for p in (tmp_path / "out").rglob("*")), rel=0.15)


@pytest.mark.parametrize("name", ["a", "z"])
@pytest.mark.parametrize("texts", [[], ["a"]])
def test_a_stray_small_file_does_not_stand_for_the_rest(tmp_path, monkeypatch, name, texts):
    monkeypatch.setattr(data_files, "UNIT_BYTES", 0)
    write_texts(tmp_path / "data/m.jsonl", make_texts(500))
    write_texts(tmp_path / f"data/{name}.jsonl", texts)
    *_, total = estimate.estimate(BuildPlan.create(tmp_path / "data", GPT2, {}))
    assert total.documents == pytest.approx(500, abs=1)


@pytest.mark.parametrize("sampled_bytes", [1000, 1 << 30])
def test_parquet_columns_that_are_not_read_do_not_count_as_text(tmp_path, monkeypatch, sampled_bytes):
    monkeypatch.setattr(estimate, "SAMPLED_BYTES", sampled_bytes)
    texts, rng = make_texts(1000) * 10, random.Random(0)
    pq.write_table(pa.table({"text": texts, "image": [rng.randbytes(1000) for _ in texts]}), tmp_path / "a.parquet")
    *_, total = estimate.estimate(BuildPlan.create(tmp_path / "a.parquet", GPT2, {}))
    ledger = corpora.build(tmp_path / "a.parquet", tmp_path / "out")
    assert total.documents == ledger.documents_written
    assert total.tokens == pytest.approx(ledger.tokens_written, rel=0.1)


def test_all_of_redpajama_is_planned_with_a_few_requests(tmp_path):
    write_mirror(tmp_path, ["2023-06/0000/en_head"])

    class EveryTag(type(tmp_path)):
        def __truediv__(self, name):
            return tmp_path / ("documents/2023-06/0000/en_head.json.gz" if name.startswith("documents") else name)

    with serve(EveryTag(tmp_path)) as server:
        options = {"data_dir": server.url, "partition": "head_middle"}
        *_, total = estimate.estimate(BuildPlan.create("redpajama_v2", GPT2, options))
    assert (total.units, total.files, total.documents, total.is_exact) == (4_200_000, 4_200_000, 12 * 4_200_000, False)
    assert len([name for name, _ in server.requests if name.startswith("documents")]) < 100


def test_workers_are_counted_and_refused_as_a_build_would():
    assert estimate.num_workers("slurm", 2, {"jobs": 5000}) == 2000
    for mistake in [("local", 0, {}), ("local", 1, {"jobs": 2}), ("slurm", -1, {}), ("slurm", 1, {"jobs": 0})]:
        with pytest.raises(corpora.OptionError):
            estimate.num_workers(*mistake)


def test_without_a_tokenizer_no_tokens_are_promised(tmp_path):
    path = write_texts(tmp_path / "a.jsonl", ["a"])
    assert "tokens" not in command("plan", path, "redpajama_v2:demo", "--no-tokenizer").stdout


def test_bytes_that_are_read_twice_count_once(tmp_path):
    rng = random.Random(0)
    texts = [rng.randbytes(200).hex() for _ in range(1000)]
    (tmp_path / "wikitext-2-raw-v1").mkdir()
    pq.write_table(pa.table({"text": texts}), tmp_path / "wikitext-2-raw-v1/train-00000-of-00001.parquet")
    *_, total = estimate.estimate(BuildPlan.create("wikitext-2-raw-v1", GPT2, {"data_dir": tmp_path}))
    assert total.documents == 1000
