"""The rule language. Python's parser reads a rule; nothing ever runs it.

rule    = [language ":"] test
test    = term op limit | limit op term | limit op term op limit | term "is null" | term "is not null"
limit   = number | "p0" ... "p100"
term    = measure | measure "/" measure
measure = document_signal | ("mean" | "sum" | "min" | "max" | "count") "(" line_signal ")"
"""

import ast
import math
import operator
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from corpora.core.errors import OptionError, unknown
from corpora.core.ragged import Array
from corpora.steps.recipes import RECIPES
from redpajama_v2.catalog import LANGUAGES
from redpajama_v2.signals import LINE_SIGNALS, SIGNALS, Scores

AGGREGATES = ("mean", "sum", "min", "max", "count")
MAX_RULE_LENGTH = 300
_SYMBOLS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}
_COMPARE = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}


class Measure(NamedTuple):
    """One number for each document: a document signal, or an aggregate of a line signal over its lines."""

    signal: str
    aggregate: str | None = None

    def __str__(self) -> str:
        return f"{self.aggregate}({self.signal})" if self.aggregate else self.signal

    def values(self, scores: Scores) -> Array:
        """NaN stands for null. An aggregate passes over null lines, and is null where no others are left."""
        if self.aggregate is None:
            return scores.numbers(self.signal)
        lines, offsets = scores.lines(self.signal)
        size, known = len(offsets) - 1, ~np.isnan(lines)
        owners = np.repeat(np.arange(size), np.diff(offsets))[known]  # the document of each line
        lines = lines[known]
        counts = np.bincount(owners, minlength=size)
        if self.aggregate in ("min", "max"):
            result = np.full(size, np.nan)
            (np.fmin if self.aggregate == "min" else np.fmax).at(result, owners, lines)
            return result
        result = counts if self.aggregate == "count" else np.bincount(owners, lines, size)
        if self.aggregate == "mean":
            result = result / np.maximum(counts, 1)
        return np.where(counts > 0, result, np.nan)


class Term(NamedTuple):
    """What a rule compares: a measure, or the ratio of two, which is null where the divisor is 0."""

    measure: Measure
    divisor: Measure | None = None

    def __str__(self) -> str:
        return " / ".join(str(measure) for measure in self if measure)

    def values(self, scores: Scores) -> Array:
        values = self.measure.values(scores)
        if self.divisor is None:
            return values
        divisors = self.divisor.values(scores)
        return values / np.where(divisors == 0, np.nan, divisors)


class Bound(NamedTuple):
    """What is asked of a term: `term symbol number`."""

    symbol: str
    number: float
    is_quantile: bool = False
    """The number is a percentile, which a report must turn into a score before the rule is applied."""

    @property
    def limit(self) -> str:
        number = repr(self.number).removesuffix(".0")
        return f"p{number}" if self.is_quantile else number

    def holds(self, values: Array) -> Array:
        return _COMPARE[self.symbol](values, self.number)


@dataclass(frozen=True)
class Rule:
    """A condition for keeping a document. Its `str` is the same however the user spaced it or wrote its numbers."""

    term: Term
    bounds: tuple[Bound, ...] = ()
    """Without any, the rule asks only whether the term is null."""
    wants_null: bool = False
    language: str | None = None
    """With one, the documents of other languages pass."""

    def __str__(self) -> str:
        scope = f"{self.language}: " if self.language else ""
        if not self.bounds:
            return f"{scope}{self.term} is {'null' if self.wants_null else 'not null'}"
        *left, right = self.bounds
        before = "".join(f"{bound.limit} {_MIRRORED[bound.symbol]} " for bound in left)
        return f"{scope}{before}{self.term} {right.symbol} {right.limit}"

    @property
    def has_quantiles(self) -> bool:
        return any(bound.is_quantile for bound in self.bounds)

    def applies_to(self, *languages: str) -> bool:
        return self.language is None or self.language in languages

    @property
    def signals(self) -> tuple[str, ...]:
        return tuple(measure.signal for measure in self.term if measure)

    def holds(self, scores: Scores) -> Array:
        return self.holds_for(self.term.values(scores))

    def holds_for(self, values: Array) -> Array:
        """A null score fails every comparison, `!=` too."""
        holds = np.isnan(values) == self.wants_null
        for bound in self.bounds:
            holds &= bound.holds(values)
        return holds


def parse_filters(filters: Iterable[str]) -> tuple[Rule, ...]:
    """The rules of some recipes and rules, in order, each once."""
    texts = (text for name in filters for text in RECIPES.get(name.strip(), [name]))
    return tuple(dict.fromkeys(map(parse_rule, texts)))


def parse_rule(text: str) -> Rule:
    """Anything outside the grammar is an `OptionError` that shows how to write it."""
    if scoped := re.fullmatch(r"\s*(\w+)\s*:([^:]*)", text):
        if scoped[1] not in LANGUAGES:
            raise unknown("language", scoped[1], LANGUAGES)
        if scoped[2].strip() in RECIPES:
            raise OptionError(f"Cannot read {text!r}: a language goes before a rule, not before a recipe.")
        return replace(parse_rule(scoped[2]), language=scoped[1])
    if any(not re.fullmatch(r"p(\d\d?|100)", word) for word in re.findall(r"\bp\d[\d.]*", text)):
        raise OptionError(f"Cannot read the rule {text!r}. A quantile is a whole percentile, from p0 to p100.")
    if text.strip().replace("-", "_").isidentifier() and text.strip() not in SIGNALS:
        raise OptionError(
            f"{unknown('recipe', text, RECIPES)} A rule has a comparison, as in 'ccnet_perplexity < 300'."
        )
    try:
        if len(text) > MAX_RULE_LENGTH:
            raise SyntaxError(text)
        return _rule(ast.parse(text.strip(), mode="eval").body)
    except OptionError:
        raise
    except (SyntaxError, ValueError, OverflowError, MemoryError):
        raise OptionError(
            f"Cannot read the rule {text!r}. Write it as 'ccnet_perplexity < 300', '50 <= rps_doc_word_count <= 1e5', "
            "'mean(rps_lines_num_words) > 5' or 'rps_doc_ut1_blacklist is null', and give several rules as a list."
        ) from None


def _rule(node: ast.expr) -> Rule:
    match node:
        case ast.Compare(term, [ast.Is() | ast.IsNot() as test], [ast.Name("null")]):
            return Rule(_term(term), wants_null=isinstance(test, ast.Is))
        case ast.Compare(low, [first, second], [term, high]):
            return Rule(_term(term), (_bound(first, low, mirrored=True), _bound(second, high)))
        case ast.Compare(ast.Constant() | ast.UnaryOp() as number, [comparison], [term]):
            return Rule(_term(term), (_bound(comparison, number, mirrored=True),))
        case ast.Compare(number, [comparison], [term]) if _is_quantile(number):
            return Rule(_term(term), (_bound(comparison, number, mirrored=True),))
        case ast.Compare(term, [comparison], [number]):
            return Rule(_term(term), (_bound(comparison, number),))
    raise SyntaxError


def _term(node: ast.expr) -> Term:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div):
        return Term(_measure(node.left), _measure(node.right))
    return Term(_measure(node))


def _measure(node: ast.expr) -> Measure:
    match node:
        case ast.Name(signal):
            measure = Measure(signal)
        case ast.Call(ast.Name(aggregate), [ast.Name(signal)], []):
            if aggregate not in AGGREGATES:
                raise unknown("function", aggregate, AGGREGATES)
            measure = Measure(signal, aggregate)
        case _:
            raise SyntaxError
    if signal not in SIGNALS:
        raise unknown("signal", signal, SIGNALS)
    if signal in LINE_SIGNALS and not measure.aggregate:
        raise OptionError(f"{signal} has a score for each line. Write mean({signal}), or sum, min, max or count.")
    if signal not in LINE_SIGNALS and measure.aggregate:
        raise OptionError(f"{signal} is one number for each document. Write it without {measure.aggregate}().")
    return measure


def _bound(comparison: ast.cmpop, node: ast.expr, *, mirrored: bool = False) -> Bound:
    symbol, limit, is_quantile = _SYMBOLS.get(type(comparison)), ast.unparse(node), _is_quantile(node)
    number = float(limit.removeprefix("p") if is_quantile else limit)
    if symbol is None or not math.isfinite(number):
        raise SyntaxError
    return Bound(_MIRRORED[symbol] if mirrored else symbol, number, is_quantile)


def _is_quantile(node: ast.expr) -> bool:
    return isinstance(node, ast.Name) and re.fullmatch(r"p\d+", node.id) is not None
