import gzip
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from corpora.core.errors import CorporaError
from redpajama_v2.demo.mirror import demo_mirror
from redpajama_v2.demo.scores import quality_signals


def test_racing_writers_leave_one_folder_that_is_then_reused(tmp_path, monkeypatch):
    monkeypatch.setenv("CORPORA_CACHE", str(tmp_path / "cache"))
    with ThreadPoolExecutor(3) as pool:
        (folder,) = set(pool.map(lambda _: demo_mirror(), range(3)))
    assert list((tmp_path / "cache").iterdir()) == [Path(folder)]
    times = {path: path.stat().st_mtime_ns for path in Path(folder).rglob("*")}
    assert demo_mirror() == folder
    assert times == {path: path.stat().st_mtime_ns for path in Path(folder).rglob("*")}


def test_a_cache_that_cannot_be_written_is_named(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("CORPORA_CACHE", str(tmp_path / "file"))
    with pytest.raises(CorporaError, match="Set CORPORA_CACHE"):
        demo_mirror()


def test_side_files_describe_the_documents():
    root, texts, copies = Path(demo_mirror()), {}, set()
    for path in root.glob("documents/*/*/*.json.gz"):
        tag = path.relative_to(root / "documents").as_posix().removesuffix(".json.gz")
        if tag.endswith("tail"):
            assert list(root.glob(f"*/{tag}.*")) == [path]
            continue
        documents = [json.loads(line)["raw_content"] for line in gzip.decompress(path.read_bytes()).splitlines()]
        signals = gzip.decompress((root / f"quality_signals/{tag}.signals.json.gz").read_bytes()).splitlines()
        minhash = pq.read_table(root / f"minhash/{tag}.minhash.parquet").to_pylist()
        for row, (text, record, signed) in enumerate(zip(documents, map(json.loads, signals), minhash, strict=True)):
            assert record["id"] == signed["id"] == f"{tag}.json.gz/{row}"
            assert record["id_int"] == signed["id_int"]
            assert len(record["quality_signals"]) == 42
            assert record["quality_signals"]["ccnet_length"] == [[0, len(text), len(text)]]
            is_short = record["quality_signals"]["rps_doc_word_count"][0][2] < 13
            assert [len(band) for band in signed["signature_sim0.8"] or []] == ([] if is_short else 9 * [52])
            texts[record["id"]] = text
        copies.update(pq.read_table(root / f"duplicates/{tag}.duplicates.parquet")["doc_id"].to_pylist())
    assert copies
    assert sorted(text for doc_id, text in texts.items() if doc_id not in copies) == sorted(set(texts.values()))


def test_signals_of_a_text_that_can_be_counted_by_eye():
    signals = quality_signals("One two, one two...\n• JavaScript 42", "middle")
    assert signals["rps_doc_word_count"] == [(0, 35, 7)]
    assert signals["rps_doc_frac_chars_top_2gram"] == [(0, 35, 12 / 25)]
    assert signals["rps_doc_frac_lines_end_with_ellipsis"] == [(0, 35, 0.5)]
    assert signals["rps_lines_start_with_bulletpoint"] == [(0, 20, 0), (20, 35, 1)]
    assert signals["rps_lines_javascript_counts"] == [(0, 20, 0), (20, 35, 1)]
    assert signals["ccnet_perplexity"] == [(0, 35, None)]
