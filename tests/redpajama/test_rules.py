import math
import random
import statistics
from pathlib import Path

import msgspec
import pytest
from kit.mirrors import ids_of, load, write_mirror

import corpora
from corpora import DataError, OptionError
from corpora.steps.recipes import RECIPES
from redpajama_v2.rules import parse_filters, parse_rule
from redpajama_v2.signals import SIGNALS, Scores, scores_type

LINES = "rps_lines_num_words"


def scores_of(documents):
    spans = [{name: [[0, 1, score] for score in scores] for name, scores in each.items()} for each in documents]
    return Scores([msgspec.convert(each, scores_type(SIGNALS)) for each in spans])


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("ccnet_perplexity < 300", [True, False, False, False]),
        ("300>=ccnet_perplexity", [True, True, False, False]),
        ("-1e3 < ccnet_perplexity <= 3e2", [True, True, False, False]),
        ("ccnet_perplexity != 300", [True, False, False, False]),
        ("ccnet_perplexity is null", [False, False, True, True]),
        ("ccnet_perplexity is not null", [True, True, False, False]),
        ("ccnet_perplexity / ccnet_nlines > 0", [True, False, False, False]),
    ],
)
def test_a_null_score_fails_every_comparison(rule, expected):
    documents = [{"ccnet_perplexity": [p], "ccnet_nlines": [n]} for p, n in [(5, 1), (300, 0), (None, 1)]]
    assert parse_rule(rule).holds(scores_of([*documents, {}])).tolist() == expected
    assert parse_rule(str(parse_rule(rule))) == parse_rule(rule)


@pytest.mark.parametrize("function", [statistics.mean, sum, min, max, len])
def test_aggregates_equal_a_plain_loop(function):
    rng = random.Random(1)
    documents = [[rng.choice([None, *range(9)]) for _ in range(rng.randrange(5))] for _ in range(200)]
    name = "count" if function is len else function.__name__
    values = parse_rule(f"{name}({LINES}) > 0").term.values(scores_of([{LINES: lines} for lines in documents]))
    known = [[score for score in lines if score is not None] for lines in documents]
    assert values.tolist() == pytest.approx([function(lines) if lines else math.nan for lines in known], nan_ok=True)


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("ccnet_perplexty < 3", "Did you mean 'ccnet_perplexity'"),
        ("mean(rps_lines_ending_with_terminal_punctuation_mark) > 0", "Did you mean '.*punctution_mark'"),
        ("gofer", "Did you mean 'gopher'"),
        (f"{LINES} > 3", "mean"),
        ("mean(ccnet_nlines) > 3", "without mean"),
        (f"median({LINES}) > 3", "mean, sum"),
        *((text, "Cannot read") for text in ["", "ccnet_nlines", "ccnet_nlines < 'a'", "1 < 2", "ccnet_nlines < nan"]),
        ("ccnet_nlines < 3 and ccnet_length > 1", "as a list"),
        ("ccnet_nlines < open('ran', 'w')", "Cannot read"),
        ("(" * 999, "Cannot read"),
    ],
)
def test_a_bad_rule_is_explained_and_never_run(rule, message):
    with pytest.raises(OptionError, match=message):
        parse_rule(rule)
    assert not list(Path().iterdir())


def test_recipes():
    sizes = {name: len(parse_filters([name])) for name in RECIPES}
    assert sizes == {"gopher": 15, "gopher_card": 5, "gopher_repetition": 9, "c4": 3, "rpv1": 1}
    assert parse_filters(["gopher", "gopher_card", "gopher_repetition"]) == parse_filters(["gopher"])


def test_each_dropped_document_is_counted_under_the_first_rule_that_it_fails(tmp_path):
    rows = write_mirror(tmp_path)
    long = [row for row in rows if row["quality_signals"]["rps_doc_word_count"][0][2] >= 40]
    kept = [row for row in long if (row["quality_signals"]["ccnet_perplexity"][0][2] or 999) < 300]
    found = load(tmp_path, filters=["rps_doc_word_count>=4e1", "ccnet_perplexity < 300"])
    assert ids_of(found) == ids_of(kept)
    assert corpora.ledger(found).documents_dropped == {
        "fails rps_doc_word_count >= 40": len(rows) - len(long),
        "fails ccnet_perplexity < 300": len(long) - len(kept),
    }


@pytest.mark.parametrize("how", [{}, {"streaming": True}, {"num_proc": 2}])
def test_an_empty_result_names_its_rule(tmp_path, how):
    write_mirror(tmp_path)
    with pytest.raises(DataError, match=r"rps_doc_ml_wikiref_score >= 0.25 \(48\)"):
        list(load(tmp_path, filters="rpv1", **how))
