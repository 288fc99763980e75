"""`max_tokens` among several sources, and the download guard under it."""

import gzip
import lzma
import os
import random
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from kit.builds import documents_of, files_of, manifest_of, table_of
from kit.inputs import make_texts, with_eos, write_texts
from kit.server import serve

import corpora
from corpora import CorporaWarning, OptionError
from corpora.builds import downloads
from corpora.builds.parts import Parts
from corpora.core.accounting import imbalances
from corpora.io import cutting
from corpora.sources import data_files

pytestmark = pytest.mark.usefixtures("small_tasks")


@pytest.fixture(autouse=True)
def a_unit_for_each_file(monkeypatch):
    monkeypatch.setattr(data_files, "UNIT_BYTES", 0)


def write_source(label, texts, extensions, num_files=1):
    Path(label).mkdir()
    for number in range(num_files):
        own, extension = texts[number::num_files], extensions[number % len(extensions)]
        path = Path(label, f"{number:02}{extension}")
        if extension == ".parquet":
            pq.write_table(pa.table({"text": own, "image": [os.urandom(500) for _ in own]}), path)
            continue
        data = write_texts(Path("plain.jsonl"), own).read_bytes()
        path.write_bytes({".gz": gzip.compress, ".xz": lzma.compress}.get(path.suffix, bytes)(data))
    return {"source": label, "label": label}


def shares_of(build):
    return {share["source"]: share["num_tokens"] for share in manifest_of(Path(build))["shares"]}


@pytest.fixture
def sources():
    return [
        write_source("a", make_texts(300, 1), [".jsonl"], 12),
        write_source("b", make_texts(600, 2), [".jsonl.xz"]),
        write_source("c", make_texts(300, 3), [".parquet"], 3),
        write_source("d", make_texts(450, 4), [".jsonl", ".jsonl.gz", ".parquet"], 3),
    ]


def test_each_source_gets_its_share_whatever_its_files(sources):
    whole = corpora.build(sources, "all", workers=1).tokens_written
    limit = whole // 4
    ledger = corpora.build(sources, "out", max_tokens=limit, workers=1)
    assert shares_of("out") == pytest.approx({name: size / 4 for name, size in shares_of("all").items()}, rel=0.08)
    assert limit - 400 < ledger.tokens_written <= limit
    assert not imbalances(ledger)


def test_workers_resumes_and_repairs_give_the_same_bytes(sources, monkeypatch):
    options = {"max_tokens": 60_000, "shard_size": 9000, "validation": 0.1}
    corpora.build(sources, "whole", workers=2, **options)
    real = Parts.run

    def stop_at_task_5(parts, task):
        if task == 5:
            raise KeyboardInterrupt
        real(parts, task)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Parts, "run", stop_at_task_5)
        corpora.build(sources, "out", workers=1, **options)
    corpora.build(sources, "out", workers=1, **options)
    assert files_of(Path("out")) == files_of(Path("whole"))
    for path in Path("out").rglob("*.bin"):
        path.unlink()
    with pytest.warns(CorporaWarning, match="is damaged"):
        corpora.build(sources, "out", workers=1, **options)
    assert files_of(Path("out")) == files_of(Path("whole"))


@pytest.mark.filterwarnings("ignore:The sources hold only")
@pytest.mark.parametrize("seed", range(6))
def test_the_limit_is_filled_with_true_documents_however_wrong_the_estimates(gpt2, seed):
    """Blank lines make some files far emptier than the sampled one, or fuller."""
    rng, texts = random.Random(seed), {}
    for label in "abc":
        for number in range(rng.randint(1, 4)):
            own = texts[label, f"{number}.jsonl"] = make_texts(rng.randint(1, 20), rng.random(), longest=30)
            path = write_texts(Path(label, f"{number}.jsonl"), own)
            path.write_bytes(path.read_bytes() + b"\n" * rng.choice([0, 5000]))
    ids = {key: with_eos(gpt2, own) for key, own in texts.items()}
    lengths = [len(document) for own in ids.values() for document in own]
    limit = int(sum(lengths) * [0.1, 0.4, 0.7, 0.9, 1, 2][seed])
    sources = [{"source": label, "label": label} for label in "abc"]
    ledger = corpora.build(sources, "out", max_tokens=limit, seed=seed, workers=1)
    origins = [(row["source"], row["file"], row["row"]) for row in table_of(Path("out"))]
    assert len(set(origins)) == len(origins)
    assert documents_of(Path("out")) == [ids[source, file][row] for source, file, row in origins]
    assert limit - max(lengths) < ledger.tokens_written <= limit or ledger.tokens_written == sum(lengths) <= limit
    assert not imbalances(ledger)


def test_the_guard_counts_what_the_limit_will_read(monkeypatch):
    write_source("a", make_texts(400), [".jsonl"], 8)
    monkeypatch.setattr(downloads, "LARGE_BYTES", sum(path.stat().st_size for path in Path("a").iterdir()) / 2)
    with serve(Path.cwd()) as server:
        urls = [f"{server.url}/{path}" for path in sorted(Path("a").iterdir())]
        with pytest.raises(OptionError, match="would download.*lower --max-tokens.*--allow-large"):
            corpora.build(urls, "out", max_tokens=10**12)
        assert not Path("out").exists()
        with pytest.warns(CorporaWarning, match="hold only"):
            whole = corpora.build(urls, "all", max_tokens=10**12, allow_large=True, workers=1).tokens_written
        with pytest.raises(OptionError, match="would download"):
            corpora.build(urls, "out", max_tokens=whole * 7 // 10)
        assert corpora.build(urls, "out", max_tokens=whole * 3 // 10, workers=1).tokens_written > whole // 4


def test_the_guard_counts_that_each_source_may_be_read_up_to_the_whole_limit(monkeypatch):
    paths = [write_texts(Path(f"{name}.jsonl"), make_texts(400)) for name in "abcd"]
    limit = corpora.build(paths[0], "one", workers=1).tokens_written
    monkeypatch.setattr(downloads, "LARGE_BYTES", 2 * paths[0].stat().st_size)
    with serve(Path.cwd()) as server, pytest.raises(OptionError, match="would download"):
        corpora.build([{"source": f"{server.url}/{path}"} for path in paths], "out", max_tokens=limit)


def test_the_guard_counts_the_way_to_a_piece_of_a_large_file(monkeypatch):
    monkeypatch.setattr(cutting, "PIECE_BYTES", 4000)
    monkeypatch.setattr(downloads, "LARGE_BYTES", write_texts(Path("a.jsonl"), make_texts(400)).stat().st_size / 2)
    with serve(Path.cwd()) as server, pytest.raises(OptionError, match="would download"):
        corpora.build(f"{server.url}/a.jsonl", "out", max_tokens=8000)
