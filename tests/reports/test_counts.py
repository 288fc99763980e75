import json
import math
from collections import Counter
from functools import reduce

import numpy as np
import pytest
from kit.command import corpora as command
from kit.mirrors import TAGS, TAIL, edit_lines, load, path_of, write_list, write_mirror
from kit.reports import TWO_LANGUAGES, in_language, make_report, score
from kit.server import serve

import corpora
from corpora import CorporaWarning, DataError, OptionError
from corpora.reports import choosing, scan
from corpora.reports.distribution import Distribution

CHECKS = {
    "40 <= rps_doc_word_count <= 80": lambda row: 40 <= score(row, "rps_doc_word_count") <= 80,
    "ccnet_perplexity < 300": lambda row: (score(row, "ccnet_perplexity") or math.inf) < 300,
    "duplicate": lambda row: not row["quality_signals"]["is_duplicate"],
}
OPTIONS = {"filters": list(CHECKS)[:2], "dedup": True}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    root = tmp_path_factory.mktemp("mirror")
    rows = write_mirror(root, TWO_LANGUAGES, size=30)
    return root, rows, make_report(root, root / "report.html", **OPTIONS)


def size(rows):
    return len(rows), sum(score(row, "rps_doc_word_count") for row in rows)


@pytest.mark.parametrize("code", ["en", "de"])
def test_counts_equal_a_plain_loop(made, code):
    rows, language = in_language(made[1], code), made[2]["groups"][code]
    failed = [(row, {name for name, holds in CHECKS.items() if not holds(row)}) for row in rows]
    kept = [row for row, names in failed if not names]
    assert (language["documents_read"], language["words_read"]) == size(rows)
    assert (language["documents_kept"], language["words_kept"]) == size(kept)
    assert language["duplicates"] == sum("duplicate" in names for _, names in failed) > 0
    assert [each["rule"] for each in language["removals"]] == ["no signals", *CHECKS]
    for each, overlaps in zip(language["removals"], language["overlap"], strict=True):
        name = each["rule"]
        assert (each["documents"], each["words"]) == size([row for row, names in failed if name in names])
        assert (each["documents_alone"], each["words_alone"]) == size([row for row, names in failed if names == {name}])
        assert overlaps == [sum({name, other} <= names for _, names in failed) for other in ["no signals", *CHECKS]]
    read, left = (Counter(row["meta"]["source_domain"] for row in some) for some in (rows, kept))
    for key, counts in (("domains_before", read), ("domains_after", left)):
        top = sorted(counts, key=lambda domain: (-counts[domain], domain))[:15]
        assert language[key] == [{"domain": d, "documents_read": read[d], "documents_kept": left[d]} for d in top]


def test_the_loader_keeps_and_drops_the_same(made):
    root, _, report = made
    ledger = corpora.ledger(load(root, snapshots=None, languages=None, **OPTIONS))
    assert (report["documents_read"], report["documents_kept"]) == (ledger.documents_read, ledger.documents_written)
    assert report["ledger"]["documents_dropped"] == ledger.documents_dropped


def test_examples_are_the_first_shards_nearest_on_each_side(made):
    rows = {row["doc_id"]: row for row in in_language(made[1], "en") if "/0000/" in row["doc_id"]}
    scores = sorted(filter(None, (score(row, "ccnet_perplexity") for row in rows.values())))
    (threshold,) = made[2]["groups"]["en"]["removals"][2]["thresholds"]
    assert [each["score"] for each in threshold["kept"]] == [s for s in scores if s < 300][:-4:-1]
    assert [each["score"] for each in threshold["removed"]] == [s for s in scores if s >= 300][:3]
    for each in threshold["kept"] + threshold["removed"]:
        assert rows[each["doc_id"]]["raw_content"].startswith(each["excerpt"].removesuffix("…"))
    low, high = made[2]["groups"]["en"]["removals"][1]["thresholds"]
    assert max(each["score"] for each in low["removed"]) < 40 < 80 < min(each["score"] for each in high["removed"])


def test_the_page_is_the_same_for_any_workers(made, tmp_path, monkeypatch):
    monkeypatch.setattr(choosing, "SAMPLE_SIZE", 40)
    make_report(made[0], tmp_path / "one.html", **OPTIONS)
    monkeypatch.setattr(scan, "_TASKS_AT_ONCE", 5)
    make_report(made[0], tmp_path / "three.html", workers=3, **OPTIONS)
    assert (tmp_path / "one.html").read_bytes() == (tmp_path / "three.html").read_bytes()


def test_only_the_documents_files_of_the_first_shard_are_fetched(made, tmp_path):
    with serve(made[0]) as server:
        make_report(server.url, tmp_path / "page.html", snapshots="2023-06", languages="en", num_shards=3, **OPTIONS)
    fetched = sorted(name for name, _ in server.requests if name.startswith("documents/"))
    assert fetched == [f"documents/{tag}.json.gz" for tag in TAGS[:2]]


@pytest.mark.parametrize("seed", range(14))
def test_a_distribution_agrees_with_numpy_in_any_order(seed):
    random = np.random.default_rng(seed)
    values = [
        random.lognormal(6, 2, 5000).round(),
        -random.lognormal(3, 2, 5000),
        random.random(5000).round(5) * (random.random(5000) < 0.3),
        random.integers(0, 3, 7).astype(float),
        np.full(9, 0.57),
        random.integers(10000, 10040, 500).astype(float),
        random.lognormal(35, 2, 5000).round(),
    ][seed % 7]
    parts = [Distribution.of(part) for part in np.array_split(np.append(values, np.nan), 11)]
    signal = reduce(Distribution.plus, parts).summary([0.2, 1e5])
    assert signal == reduce(Distribution.plus, reversed(parts)).summary([0.2, 1e5])
    expected = np.sort(values)[[max(math.ceil(len(values) * percent / 100) - 1, 0) for percent in range(101)]]
    assert signal.quantiles == pytest.approx(expected, rel=1e-3)
    assert (signal.quantiles[0], signal.quantiles[100]) == (values.min(), values.max())
    bars = np.histogram(values, [-np.inf, *signal.histogram.edges, np.inf])[0].tolist()
    assert [signal.histogram.below, *signal.histogram.counts, signal.histogram.above] == bars
    assert len(bars) < 80


def test_a_distribution_stops_growing():
    random = np.random.default_rng(0)
    parts = (Distribution.of(1 + 9 * random.random(20_000)) for _ in range(9))
    assert len(reduce(Distribution.plus, parts).least) <= 9000


def test_documents_without_signals_are_counted_once(tmp_path):
    write_mirror(tmp_path)
    write_list(tmp_path, "urls/missing-signals.txt", [TAGS[0]])
    write_list(tmp_path, "urls/missing-documents.txt", [TAGS[3]])
    report = make_report(tmp_path, tmp_path / "page.html", filters="rps_doc_word_count >= 0")
    assert (report["documents_read"], report["documents_kept"]) == (36, 24)
    assert [each["documents"] for each in report["groups"]["en"]["removals"]] == [12, 0]
    assert report["ledger"]["files_skipped"] == {"listed as missing": 1}


def test_a_cut_signals_file_is_named_or_counted(tmp_path):
    write_mirror(tmp_path)
    page, path = tmp_path / "page.html", path_of(tmp_path, "signals")
    path.write_bytes(path.read_bytes()[:-9])
    page.write_text("the last good one")
    with pytest.raises(DataError, match="en_middle.signals.json.gz"):
        make_report(tmp_path, page, workers=2)
    assert page.read_text() == "the last good one"
    with pytest.warns(CorporaWarning, match="Skipped"):
        assert make_report(tmp_path, page, on_error="skip")["ledger"]["files_skipped"] == {"unreadable file": 1}


@pytest.mark.parametrize("change", [lambda lines: lines[:2], lambda lines: [b"{\n"] * 12])
def test_a_bad_documents_file_costs_only_its_examples(tmp_path, change):
    write_mirror(tmp_path)
    edit_lines(path_of(tmp_path, "documents"), change)
    with pytest.warns(CorporaWarning, match="cannot show .* examples, such as 2023-06/0000/en_middle"):
        assert make_report(tmp_path, tmp_path / "page.html")["documents_read"] == 48


def test_a_blank_line_does_not_give_an_example_another_documents_text(tmp_path):
    texts = {row["doc_id"]: row["raw_content"] for row in write_mirror(tmp_path, TAGS[1:2])}
    edit_lines(path_of(tmp_path, "documents"), lambda lines: [b"\n", *lines[1:]])
    with pytest.warns(CorporaWarning, match="cannot show 1 of its examples"):
        report = make_report(tmp_path, tmp_path / "page.html", filters="ccnet_perplexity < 300")
    (threshold,) = report["groups"]["en"]["removals"][1]["thresholds"]
    assert threshold["kept"]
    for each in threshold["kept"] + threshold["removed"]:
        assert texts[each["doc_id"]].startswith(each["excerpt"].removesuffix("…"))


def test_what_cannot_be_reported_is_refused(tmp_path):
    write_mirror(tmp_path, TAIL)
    with pytest.raises(OptionError, match="The tail has no signals"):
        make_report(tmp_path, tmp_path / "page.html", partition="tail")
    write_mirror(tmp_path)
    with pytest.raises(OptionError, match="must be a local file"):
        make_report(tmp_path, "memory://bucket/page.html")
    with pytest.raises(OptionError, match="is a folder"):
        make_report(tmp_path, tmp_path)
    (tmp_path / "quality_signals").rename(tmp_path / "elsewhere")
    with pytest.raises(OptionError, match="no quality_signals/"):
        make_report(tmp_path, tmp_path / "page.html")
    with serve(tmp_path) as server, pytest.raises(OptionError, match="about 246 GB.*--max-documents.*--allow-large"):
        make_report(server.url, tmp_path / "page.html", snapshots="2023-06", languages="en")


def test_the_command_prints_json_or_a_summary_without_control_codes(tmp_path):
    write_mirror(tmp_path, TAGS[1:2])
    edit_lines(path_of(tmp_path, "signals"), lambda lines: [line.replace(b"site", b"\\u001b[2J") for line in lines])
    flags = ["redpajama", "report", "--data-dir", tmp_path, "--dedup", "--out", f"file://{tmp_path}/new/page.html"]
    assert json.loads(command(*flags, "--json").stdout)["documents_kept"] == 10
    assert (tmp_path / "new/page.html").exists()
    printed = command(*flags).stdout
    assert "en: keeps 10 of 12 documents (83.3%)" in printed
    assert "\\x1b[2J0.example" in printed
    assert "\x1b" not in printed
