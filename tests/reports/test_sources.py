"""Reports of users' own files, with computed signals, columns, steps and samples."""

import json
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from kit.command import corpora as command
from kit.reports import write_pages

import corpora
from corpora import DataError, OptionError
from corpora.reports import distribution, measuring
from corpora.reports.distribution import Distribution
from corpora.signals import COMPUTED_SIGNALS, LIST_SIGNALS
from corpora.sources import data_files


def num_words(row):
    return len(row["text"].split())


@pytest.fixture
def rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_pages(tmp_path / "a.jsonl")


def report(sources="a.jsonl", out="page.html", workers=1, **options):
    return corpora.report(sources, out, workers=workers, **options)


def kept_by_build(sources, **options):
    return corpora.build(sources, "build", tokenizer=None, workers=1, overwrite=True, **options).documents_written


def test_signals_columns_and_domains_are_measured(rows):
    group = report(filters="score >= 0.5")["groups"]["files"]
    kept = [row for row in rows if row["score"] >= 0.5]
    assert (group["documents_kept"], group["words_kept"]) == (len(kept), sum(map(num_words, kept)))
    assert group["signals"]["score"]["quantiles"][100] == max(row["score"] for row in rows)
    assert group["signals"]["meta.year"]["quantiles"][0] == 2000
    measured = {term.removeprefix("mean(").removesuffix(")") for term in group["signals"]}
    assert set(COMPUTED_SIGNALS) - measured == set(LIST_SIGNALS)
    assert [(each["domain"], each["documents_read"]) for each in group["domains_before"]] == [
        (f"site{number}.example", 20) for number in range(3)
    ]
    nearest = group["removals"][0]["thresholds"][0]["kept"][0]
    row = min(kept, key=lambda row: row["score"])
    assert (nearest["url"], nearest["score"], nearest["excerpt"][:99]) == (row["url"], row["score"], row["text"][:99])


def test_the_list_signals_are_measured_once_word_lists_are_named(rows, tmp_path):
    (tmp_path / "lists").mkdir()
    for name in ("stop_words.txt", "bad_words.txt"):
        (tmp_path / "lists" / name).write_text("bans\n")
    assert set(LIST_SIGNALS) <= set(report(wordlists="lists")["groups"]["files"]["signals"])


def test_each_step_and_benchmark_has_its_removals_and_examples(rows, tmp_path):
    question = " ".join(max(rows, key=lambda row: (row["score"] > 0.2) * num_words(row))["text"].split()[:20])
    (tmp_path / "quiz.jsonl").write_text(json.dumps({"text": question}))
    cut = corpora.Map(lambda row: {"text": row["text"][:200], "size": len(row["text"])}, adds={"size": "int64"})
    short = corpora.Filter(lambda row: row["size"] > 200, needs=["size"], name="long")
    options = {"filters": "score > 0.2 or meta.year == 2000", "steps": [cut, short], "decontaminate": "quiz.jsonl"}
    numbers = report(**options)
    group, seen = numbers["groups"]["files"], [row for row in rows if row["score"] > 0.2 or row["meta"]["year"] == 2000]
    assert numbers["documents_kept"] == kept_by_build("a.jsonl", **options)
    assert group["words_read"] == sum(map(num_words, rows))  # as they were before the text was cut
    assert group["signals"]["size"]["documents"] == len(seen)
    compound, long, benchmark = group["removals"]
    assert (compound["rule"], compound["documents"]) == (options["filters"], 60 - len(seen))
    assert (long["rule"], long["documents"]) == ("long", sum(len(row["text"]) <= 200 for row in seen))
    assert [len(each["excerpt"]) <= 200 for each in long["examples"]] == [True] * 3
    assert (benchmark["rule"], [each["match"] for each in benchmark["examples"]]) == ("overlaps quiz.jsonl", [question])


def test_each_source_is_a_group_with_its_own_quantiles(rows, tmp_path):
    write_pages(tmp_path / "b.jsonl", seed=5)
    sources = [{"source": "a.jsonl"}, {"source": "b.jsonl", "label": "high"}]
    assert list(report(sources)["groups"]) == ["files", "high"]
    for each in (*sources, sources[::-1]):
        kept = kept_by_build(each, filters="score > p50", report="page.html")
        assert kept == 30 * (len(each) if isinstance(each, list) else 1)
    write_pages(tmp_path / "c.jsonl")
    with pytest.raises(OptionError, match="covers files, high, and none is this source"):
        kept_by_build("c.jsonl", filters="score > p50", report="page.html")
    report("a.jsonl")
    assert kept_by_build("c.jsonl", filters="score > p50", report="page.html") == 30
    with pytest.raises(OptionError, match="covers files, not en"):
        kept_by_build("redpajama_v2:demo", languages="en", filters="ccnet_length > p50", report="page.html")


def test_languages_and_sources_are_groups_side_by_side(rows):
    numbers = report(["a.jsonl", "redpajama_v2:demo"], partition="head_middle", filters="gopher")
    assert list(numbers["groups"]) == ["files", "en", "de", "fr"]
    assert numbers["documents_read"] == sum(group["documents_read"] for group in numbers["groups"].values())


@pytest.mark.parametrize("size", [1, 25, 40, 1000])
def test_a_sample_has_its_size_and_is_the_same_for_any_workers(rows, tmp_path, monkeypatch, size):
    monkeypatch.setattr(data_files, "UNIT_BYTES", 1)
    for number in range(12):
        write_pages(tmp_path / f"many/{number}.jsonl", size=10, seed=number)
    one = report("many", "one.html", max_documents=size, filters="rps_doc_word_count > 50")
    report("many", "three.html", workers=3, max_documents=size, filters="rps_doc_word_count > 50")
    assert (tmp_path / "one.html").read_bytes() == (tmp_path / "three.html").read_bytes()
    assert one["documents_read"] == one["groups"]["files"]["documents_read"] == min(size, 120)
    assert (one["sources"][0]["units"], one["sources"][0]["units_read"]) == (12, min(-(-size // 10), 12))
    other = report("many", max_documents=size, seed=1, filters="rps_doc_word_count > 50")
    assert (other["groups"]["files"]["signals"] == one["groups"]["files"]["signals"]) == (size > 120)


@pytest.mark.parametrize(
    ("sizes", "shares"),
    [([5, 60], [5, 35]), ([60, 5], [35, 5]), ([60, 12, 60, 2], [13, 12, 13, 2]), ([21, 3], [21, 3])],
)
def test_a_small_source_leaves_its_share_of_a_sample_to_the_others(rows, tmp_path, sizes, shares):
    for number, size in enumerate(sizes):
        write_pages(tmp_path / f"{number}.jsonl", size=size)
    groups = report([{"source": f"{number}.jsonl"} for number in range(len(sizes))], max_documents=40)["groups"]
    assert [group["documents_read"] for group in groups.values()] == shares


def test_a_unit_that_is_tallied_in_chunks_gives_the_same_counts(rows, tmp_path, monkeypatch):
    for number in range(3):
        write_pages(tmp_path / f"many/{number}.jsonl", size=3000, seed=number)
    (tmp_path / "all.jsonl").write_text("".join(path.read_text() for path in sorted(tmp_path.glob("many/*"))))
    whole = report("all.jsonl", filters="score > 1.5")["groups"]["files"]
    monkeypatch.setattr(measuring, "CHUNK_SIZE", 1)
    chunked = report("all.jsonl", filters="score > 1.5")["groups"]["files"]
    assert whole | {"removals": None} == chunked | {"removals": None}


def test_secrets_stay_out_of_the_page(rows, tmp_path):
    report(token="hf_SECRET", storage_options={"headers": {"key": "SECRET"}})
    assert "SECRET" not in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"dropped": True, "filters": "gopher"}, OptionError, "Leave out dropped"),
        ({"filters": "scor > 1"}, OptionError, "Did you mean 'score'"),
        ({"filters": "ccnet_perplexity > 1"}, OptionError, "needs a model"),
        ({"columns": "scor"}, OptionError, "Did you mean 'score'"),
        ({"max_documents": 0}, OptionError, "at least 1"),
        ({"seed": 3}, OptionError, "Add max_documents"),
        ({"max_document": 3}, OptionError, "Did you mean 'max_documents'"),
        ({"sources": "empty.jsonl"}, DataError, "is empty"),
    ],
)
def test_mistakes_are_refused_and_leave_no_page(rows, tmp_path, options, error, message):
    (tmp_path / "empty.jsonl").touch()
    with pytest.raises(error, match=message):
        report(**options)
    assert not list(tmp_path.glob("*page*"))


def test_the_command_says_that_it_took_a_sample(rows):
    printed = command("report", "a.jsonl", "--max-documents", "20", "--out", "page.html").stdout
    assert "files: keeps 20 of 20 documents" in printed
    assert "sample: at most 20 documents, from 1 of 1 units" in printed


def write_with_misfits(folder, extension):
    """Two files. The second has values of the wrong type, in JSON and CSV after the rows that decide the types."""
    good, bad = {"score": 1.5, "url": "https://a.example/", "title": "A"}, {"score": "high", "url": 7, "title": 7}
    folder.mkdir()
    for name, rows in {"a": [good] * 1001, "b": [bad] * 2}.items():
        rows = [{"text": f"{name} words"} | row for row in rows]
        if extension == "parquet":
            pq.write_table(pa.Table.from_pylist(rows), folder / f"{name}.parquet")
            continue
        lines = [json.dumps(row) if extension == "jsonl" else ",".join(map(str, row.values())) for row in rows]
        header = ["text,score,url,title"] if extension == "csv" and name == "a" else []
        with (folder / f"all.{extension}").open("a") as file:
            file.write("\n".join([*header, *lines, ""]))


@pytest.mark.parametrize("extension", ["jsonl", "csv", "parquet"])
def test_a_wrong_type_costs_a_document_only_where_a_build_reads_it(rows, tmp_path, extension):
    write_with_misfits(tmp_path / "data", extension)
    numbers = report("data", filters="text != 'b words'")
    group = numbers["groups"]["files"]
    assert (numbers["documents_read"], group["signals"]["score"]["documents"]) == (1003, 1001)
    assert numbers["ledger"]["notes"]["values of the wrong type in score, taken as null"] == 2
    assert [each["excerpt"] for each in group["removals"][0]["examples"]] == ["b words"] * 2
    with pytest.raises(DataError, match="its column 'score' holds 'high'"):
        report("data", filters="score > 1")


def test_odd_columns_do_not_stop_a_report(rows, tmp_path):
    odd = ["doc_id", "", 'size "in"', "a\\b", "a`b"]
    columns = {"text": ["a", "b"], "word count": [1, 2], "extreme": [-1.7e308, 1.7e308], "huge": [0, 1e308]}
    pq.write_table(pa.table(columns | {name: [1, 2] for name in odd}), "odd.parquet")
    numbers = report("odd.parquet", filters="doc_id != 'odd.parquet/0'")
    measured = [term for term in numbers["groups"]["files"]["signals"] if "rps_" not in term and "ccnet_" not in term]
    assert (numbers["documents_kept"], measured) == (1, ["`word count`", "extreme", "huge"])
    pq.write_table(pa.table({"text": ["a"], "rps_doc_word_count": ["one"]}), "odd.parquet")
    with pytest.raises(OptionError, match="holds no numbers"):
        report("odd.parquet")


@pytest.mark.parametrize("values", [range(20240100, 20240160), [1 - 1e-7 * n for n in range(60)]], ids=["day", "odds"])
def test_a_quantile_tells_apart_values_that_agree_in_their_first_digits(rows, values):
    pq.write_table(pa.table({"text": ["a"] * 60, "value": list(values)}), "close.parquet")
    report("close.parquet")
    assert kept_by_build("close.parquet", filters="value > p25", report="page.html") == 45


@pytest.mark.parametrize("seed", range(5))
def test_split_buckets_are_bounded_and_the_same_in_any_order(monkeypatch, seed):
    monkeypatch.setattr(distribution, "_MAX_SPLITS", 400)
    draw = np.random.default_rng(seed)
    values = draw.choice([-1, 1], 5000) * (1.7e12 + draw.integers(0, 10**7, 5000))
    whole = Distribution.of(values, splits_buckets=True)
    parts = [Distribution.of(part, splits_buckets=True) for part in np.split(np.sort(values), [0, 3, 200, 3000])]
    merged = reduce(Distribution.plus, (parts[index] for index in draw.permutation(len(parts))))
    assert 100 < len(whole.least) <= 402
    assert (merged.least.tolist(), merged.counts.tolist()) == (whole.least.tolist(), whole.counts.tolist())
    assert np.mean(values < merged.summary([]).quantiles[30]) == pytest.approx(0.3, abs=0.01)
