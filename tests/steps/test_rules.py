import datetime
import decimal
import math
import random
import sqlite3
import statistics
from pathlib import Path

import pyarrow as pa
import pytest
from kit.batches import batch

from corpora import OptionError
from corpora.steps.recipes import RECIPES
from corpora.steps.rule_parser import parse_filters, parse_rule
from corpora.steps.rules import Rules

COLUMNS = {
    "n": [5, 300, None, 2**53 + 1],
    "x": [0.5, 0.0, math.nan, None],
    "single": pa.array([0.65, 0.6, 0.7, None], pa.float32()),
    "price": [decimal.Decimal("0.30"), decimal.Decimal("1.10"), None, None],
    "word": ["en", "de", None, "a: p1.5 # é"],
    "kind": pa.array(["a", "b", "a", None]).dictionary_encode(),
    "ok": [True, False, None, True],
    "tags": [["a", "b"], [], None, [None, "c"]],
    "sizes": pa.array([[1, 2], [3, 4], None, [5, None]], pa.list_(pa.int8(), 2)),
    "day": [datetime.date(2020, 1, 1), datetime.date(2024, 5, 1), None, None],
    "seen": pa.array([0, 10**9, None, None], pa.timestamp("s", "Asia/Tokyo")),
    "nothing": [None] * 4,
    "word count": [1, 2, 3, 4],
    "meta.class": [1, 0, 1, 0],
}


def kept(rule, columns=COLUMNS):
    documents, parsed = batch(columns), parse_rule(rule)
    Rules((parsed,)).check_types(dict(zip(documents.table.column_names, documents.table.schema.types, strict=True)))
    assert parse_rule(str(parsed)) == parsed
    return parsed.holds(documents).nonzero()[0].tolist()


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("n < 300", [0]),
        ("300>=n", [0, 1]),
        ("-1e3 < n <= 3e2", [0, 1]),
        ("n != 300", [0, 3]),
        ("n == 9007199254740992", []),
        ("n in [9007199254740993, 5.0]", [0, 3]),
        ("x is null", [2, 3]),
        ("n / x > 0", [0]),
        ("x < n", [0, 1]),
        ("single >= 0.65", [0, 2]),
        ("price == 0.3", [0]),
        ("word != 'en'", [1, 3]),
        ('word == "a: p1.5 # é"', [3]),
        ('word not in ("en", "fr")', [1, 3]),
        ("word not in []", [0, 1, 3]),
        ('"e" in word', [0, 1]),
        ('kind in ["a"] and kind < "b"', [0, 2]),
        ("ok", [0, 3]),
        ("not ok", [1]),
        ("ok == False", [1]),
        ('"a" not in tags', [1, 3]),
        ("count(tags) >= 1", [0, 3]),
        ("4 in sizes or max(sizes) == 5", [1, 3]),
        ('day >= "2024-01-01"', [1]),
        ('seen == "1970-01-01T09:00:00+09:00" or seen < day', [0, 1]),
        ('nothing == "a" or not (nothing < 1) or mean(nothing) > 0', []),
        ("`word count` > 2 and\n `meta.class` == 1", [2]),
        ("not (n < 10 or word is null)", [1, 3]),
    ],
)
def test_what_a_rule_keeps(rule, expected):
    assert kept(rule) == expected


@pytest.mark.parametrize("seed", range(5))
def test_rules_agree_with_sql(seed):
    draw = random.Random(seed)
    values = {"a": [0, 1, 2, 3], "b": [0.5, 1.0, 2.5], "s": ["x", "y", "é"]}
    columns = {name: pa.array([draw.choice([*each, None]) for _ in range(63)])[3:] for name, each in values.items()}
    database = sqlite3.connect(":memory:")
    database.execute("create table t (a, b, s)")
    database.executemany("insert into t values (?, ?, ?)", zip(*(c.to_pylist() for c in columns.values()), strict=True))

    def condition(depth):
        name = draw.choice("abs")
        one, two = (repr(draw.choice(values[name])) for _ in range(2))
        tests = [f"{name} {symbol} {one}" for symbol in ("<", ">=", "==", "!=")]
        tests += [f"{name} is null", f"{name} is not null", f"{name} not in ({one}, {two})", "a <= b"]
        if not depth:
            return draw.choice(tests)
        return draw.choice(["not ({})", "{} and {}", "{} or {}", "({}) and ({})"]).format(
            *map(condition, [depth - 1] * 2)
        )

    for rule in (condition(draw.randrange(4)) for _ in range(60)):
        assert kept(rule, columns) == [row for (row,) in database.execute(f"select rowid - 1 from t where {rule}")], (
            rule
        )


@pytest.mark.parametrize("function", [statistics.mean, sum, min, max, len])
def test_aggregates_equal_a_plain_loop(function):
    draw = random.Random(1)
    documents = [[draw.choice([None, *range(9)]) for _ in range(draw.randrange(5))] for _ in range(200)]
    term = parse_rule(f"{'count' if function is len else function.__name__}(lines) > 0").condition.term
    known = [[score for score in lines if score is not None] for lines in documents[7:]]
    expected = [function(lines) if lines else math.nan for lines in known]
    assert term.floats(pa.table({"lines": documents})[7:]).tolist() == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize(
    ("rule", "text"),
    [
        ("3e2>n", "n < 300"),
        ("en:1.50<=x<2", "en: 1.5 <= x < 2"),
        ("not(a in('x',1)or b)and c==True", 'not (a in ["x", 1] or b) and c == true'),
    ],
)
def test_a_rule_has_one_spelling(rule, text):
    assert parse_rule(rule).reason == f"fails {text}"


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("gopher-card", "Did you mean 'gopher_card'"),
        ("sizes > 3", r"Write mean\(sizes\)"),
        ("mean(n) > 3", "without mean"),
        ("mean(tags) > 3", "needs numbers"),
        ("median(sizes) > 3", "mean, sum"),
        ("word < 3", "word is text, but 3 is a number"),
        ("n in [1, '2']", 'n is a number, but "2" is text'),
        ("ok or n", "n is a number, not true or false"),
        ("word / n > 1", "divides numbers"),
        ("day > 'May'", "not a date"),
        ("n != null", "is not null"),
        ("n < p30.5", "whole percentile"),
        *((text, "Cannot read") for text in ["", "1 < 2", "n < 1e999", "n = 3", "n > 1 # or", "n + 1 > 2", "(" * 999]),
        ("n < open('ran', 'w')", "Cannot read"),
        ("not " * 900 + "ok", "Cannot read"),
    ],
)
def test_a_bad_rule_is_explained_and_never_run(rule, message):
    with pytest.raises(OptionError, match=message):
        kept(rule)
    assert not list(Path().iterdir())


def test_a_rule_for_one_language_lets_the_others_pass():
    step = Rules(parse_filters(["en: n > 5", "n > 1"]))
    assert list(step(batch({"n": [3]}, "de")).drops) == ["fails n > 1"]
    assert step(batch({"n": [3]}, "en")).drops["fails en: n > 5"].tolist() == [True]


def test_recipes():
    sizes = {name: len(parse_filters([name])) for name in RECIPES}
    assert sizes == {"gopher": 15, "gopher_card": 5, "gopher_repetition": 9, "c4": 3, "rpv1": 1}
    assert parse_filters(["gopher", "gopher_card", "gopher_repetition"]) == parse_filters(["gopher"])
