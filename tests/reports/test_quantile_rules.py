import json
import math
import shutil
from pathlib import Path

import msgspec
import pytest
from kit.command import corpora as command
from kit.mirrors import ids_of, load, write_mirror
from kit.reports import TWO_LANGUAGES, in_language, make_report, score

import corpora
from corpora import OptionError
from corpora.reports.saved import Report
from corpora.sources.files import Files
from corpora.steps.cleaning import Cleaning
from corpora.steps.rule_parser import parse_rule
from corpora.token_files.manifest import read_manifest
from redpajama_v2.source import RedPajama

RULE = "ccnet_perplexity < p30"
VERSION_1 = Path(__file__).with_name("report-v1.json")
VERSION_2 = Path(__file__).with_name("report-v2.json")


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    root = tmp_path_factory.mktemp("mirror")
    rows = write_mirror(root, TWO_LANGUAGES)
    (root / "report.json").write_text(json.dumps(make_report(root, root / "report.html")))
    return root, rows


def resolved(filters, report, source=None):
    """The rules with their numbers."""
    _, settings = Cleaning(filters=tuple(filters), report=str(report)).steps_for(source or RedPajama(name="default"))
    return settings["filters"]


def p30(rows, language):
    scores = sorted(filter(None, (score(row, "ccnet_perplexity") for row in in_language(rows, language))))
    return scores[math.ceil(len(scores) * 30 / 100) - 1]


@pytest.mark.parametrize("how", [{}, {"streaming": True}, {"num_proc": 2}])
def test_each_language_has_its_own_number(made, how):
    root, rows = made
    limits = {language: p30(rows, language) for language in ("en", "de")}
    assert limits["en"] != limits["de"]
    expected = [row for row in rows if (score(row, "ccnet_perplexity") or math.inf) < limits[row["meta"]["language"]]]
    found = load(root, languages=None, filters=RULE, report=root / "report.html", **how)
    assert sorted(ids_of(found)) == sorted(ids_of(expected))


def test_the_numbers_and_not_the_path_make_the_cache_key(made, tmp_path):
    root, rows = made
    saved = json.loads((root / "report.json").read_text())
    copy = tmp_path / "copy.json"
    copy.write_text(json.dumps(saved), "utf-16")  # as PowerShell redirects it
    first = load(root, filters=RULE, report=root / "report.html")
    assert load(root, filters=RULE, report=copy).cache_files == first.cache_files
    assert load(root, filters=f"en: ccnet_perplexity < {p30(rows, 'en')}").cache_files == first.cache_files
    saved["groups"]["en"]["signals"]["ccnet_perplexity"]["quantiles"][30] = 400
    copy.write_text(json.dumps(saved))
    assert len(load(root, filters=RULE, report=copy)) > len(first)


def test_a_manifest_records_the_numbers(made, tmp_path):
    root, rows = made
    options = {"data_dir": root, "partition": "head_middle", "filters": RULE, "report": root / "report.json"}
    corpora.build("redpajama_v2", tmp_path / "out", tokenizer=None, workers=1, **options)
    expected = [f"{code}: ccnet_perplexity < {p30(rows, code):g}" for code in ("de", "en")]
    assert read_manifest(tmp_path / "out").sources[0].selection["filters"] == expected
    assert "report.json" not in (tmp_path / "out/manifest.json").read_text()


def test_a_drop_list_compares_the_numbers(tmp_path):
    rule, page, near = "rps_doc_word_count >= p20", tmp_path / "page.html", tmp_path / "near"
    make_report(None, page, name="demo")
    flags = ["--name", "demo", "--partition", "head_middle", "--filter", rule, "--report", page]
    done = command("redpajama", "dedup", *flags, "--similarity", "0.8", "--out", near, "--json")
    options = {"name": "demo", "filters": rule, "exclude": near, "report": shutil.move(page, tmp_path / "moved.html")}
    report = make_report(None, page, **options)
    assert report["documents_kept"] == json.loads(done.stdout)["documents_written"] < report["documents_read"]
    assert report["groups"]["en"]["removals"][-1]["rule"] == "near duplicate"
    with pytest.warns(corpora.CorporaWarning, match="covers 9 shards"):
        assert list(make_report(None, page, languages="de", **options)["groups"]) == ["de"]
    make_report(None, page, name="demo", shards=1)
    with pytest.raises(OptionError, match=r"made with the filter 'en: rps_doc_word_count >= \d+'"):
        make_report(None, tmp_path / "other.html", **{**options, "report": page, "languages": "en"})


@pytest.mark.parametrize("path", [VERSION_1, VERSION_2])
def test_a_report_of_each_version_is_still_read(path):
    rules = resolved(["p10 <= ccnet_perplexity < p90", "p5 < ccnet_perplexity"], path)
    assert rules == ["en: 110 <= ccnet_perplexity < 190", "en: ccnet_perplexity > 105"]


def test_version_2_is_what_is_written_and_finds_each_source():
    assert msgspec.to_builtins(msgspec.json.decode(VERSION_2.read_bytes(), type=Report)) == json.loads(
        VERSION_2.read_bytes()
    )
    for name, median in {"a": 50, "b": 1050}.items():
        source = Files(name="files", data_files=f"https://example.com/{name}.jsonl")
        assert resolved(["score > p50"], VERSION_2, source) == [f"score > {median}"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"report": None}, "needs a saved report"),
        ({"filters": "c4"}, "copy its --filter flags"),
        ({"report": "nowhere.html"}, "Cannot read the report nowhere.html"),
        ({"report": __file__}, "is not a report"),
        ({"report": VERSION_1, "languages": None}, "covers en, not de"),
        ({"filters": "rps_doc_ml_palm_score > p50"}, "none of its en documents has that score"),
        ({"filters": "max(rps_lines_num_words) > p50"}, r"--filter 'max\(rps_lines_num_words\) is not null'"),
        ({"filters": "ccnet_perplexity < p101"}, "p0 to p100"),
        ({"filters": "ccnet_perplexity < p99.5"}, "whole percentile"),
        ({"filters": "nl: ccnet_perplexity < 3"}, "Unknown language 'nl'"),
        ({"filters": "en: gopher"}, "not before a recipe"),
    ],
)
def test_a_rule_without_its_numbers_is_refused(made, options, message):
    with pytest.raises(OptionError, match=message):
        load(made[0], **{"filters": RULE, "report": made[0] / "report.html", **options})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:500], "is damaged"),
        (lambda text: text.replace("102, ", ""), "length"),
        (lambda text: text.replace("130", "NaN"), "is damaged"),
        (lambda text: text.replace('"format_version": 1', '"format_version": 3'), "Upgrade"),
    ],
)
def test_a_damaged_or_newer_report_is_refused(tmp_path, change, message):
    (tmp_path / "report.json").write_text(change(VERSION_1.read_text()))
    with pytest.raises(OptionError, match=message):
        resolved([RULE], tmp_path / "report.json")


@pytest.mark.parametrize(
    "text", ["de:p10<ccnet_nlines<=9", "p3 > mean(rps_lines_num_words)", "it: ccnet_nlines is null"]
)
def test_a_rule_reads_back_as_itself(text):
    assert parse_rule(str(parse_rule(text))) == parse_rule(text)
