"""Reading the text of a rule. Python's parser builds the tree, and nothing ever runs it.

rule      = [language ":"] condition
condition = test | "not" condition | condition ("and" | "or") condition | "(" condition ")"
test      = term op limit | limit op term | limit op term op limit | term "is" ["not"] "null"
          | term ["not"] "in" "[" constant, ... "]" | constant ["not"] "in" term | term
limit     = constant | term | "p0" ... "p100"
constant  = number | quoted text | "true" | "false"
term      = measure | measure "/" measure
measure   = column | ("mean" | "sum" | "min" | "max" | "count") "(" column ")"
column    = name {"." name} | "`" any text "`"
"""

import ast
import math
import re
import warnings
from collections.abc import Iterable

from corpora.core.errors import OptionError, unknown
from corpora.steps.conditions import (
    MIRRORED,
    Bound,
    Comparison,
    Condition,
    Constant,
    Containment,
    Flag,
    Junction,
    Membership,
    Negation,
    NullTest,
    Percentile,
)
from corpora.steps.recipes import RECIPES
from corpora.steps.rules import Rule
from corpora.steps.terms import AGGREGATES, RESERVED_WORD, Measure, Term

MAX_RULE_LENGTH = 20_000
MAX_DEPTH = 30
_SYMBOLS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="}
_QUOTED = re.compile(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|`([^`]+)`|(\s+)|(#)""")
_QUOTED_COLUMN = "__column__"


def parse_filters(filters: Iterable[str]) -> tuple[Rule, ...]:
    """The rules of some recipes and rules, in order, each once."""
    texts = (text for name in filters for text in RECIPES.get(name.strip(), [name]))
    return tuple(dict.fromkeys(map(parse_rule, texts)))


def parse_rule(text: str) -> Rule:
    """Anything outside the grammar is an `OptionError` that shows how to write it. Columns are checked later."""
    scoped = re.fullmatch(r"\s*(\w+)\s*:(.*)", text, re.DOTALL)
    language, rest = scoped.groups() if scoped else (None, text)
    if language and rest.strip() in RECIPES:
        raise OptionError(f"Cannot read {text!r}: a language goes before a rule, not before a recipe.")
    if re.fullmatch(r"\s*[a-z]\w*(-\w+)+\s*", rest):
        raise unknown("recipe", text, RECIPES)
    if any(
        not re.fullmatch(r"p(\d\d?|100)", word) for word in re.findall(r"(?<![\w.])p\d[\d.]*\b", _QUOTED.sub(" ", rest))
    ):
        raise OptionError(f"Cannot read the rule {text!r}. A quantile is a whole percentile, from p0 to p100.")
    if len(text) > MAX_RULE_LENGTH:
        raise OptionError(
            f"The rule {text[:40]!r}... has over {MAX_RULE_LENGTH:,} characters. Use a corpora.Filter for a long list."
        )
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Python warns of a backslash that it keeps, as in "C:\data"
            tree = ast.parse(_QUOTED.sub(_as_python, rest).strip(), mode="eval")
        return Rule(_condition(tree.body, depth=0), language)
    except OptionError:
        raise
    except (SyntaxError, ValueError, OverflowError, MemoryError, RecursionError):
        raise OptionError(
            f"Cannot read the rule {text!r}. Write it as 'score >= 3', '50 <= rps_doc_word_count <= 1e5', "
            """'language in ["en", "de"] and not (url is null)' or 'mean(rps_lines_num_words) > 5'. """
            "A column whose name is no plain word goes in backticks."
        ) from None


def _as_python(match: re.Match[str]) -> str:
    """Keep quoted text, turn a `column` into a call that Python can parse, and let a rule run over several lines."""
    column, space, comment = match.groups()
    if comment:  # Python would pass over the rest of the rule
        raise SyntaxError
    return f"{_QUOTED_COLUMN}({column!r})" if column else " " if space else match[0]


def _condition(node: ast.expr, depth: int) -> Condition:
    if depth > MAX_DEPTH:
        raise SyntaxError
    match node:
        case ast.BoolOp(word, members):
            parsed = tuple(_condition(member, depth + 1) for member in members)
            return Junction("and" if isinstance(word, ast.And) else "or", parsed)
        case ast.UnaryOp(ast.Not(), inner):
            return Negation(_condition(inner, depth + 1))
        case ast.Compare(term, [ast.Is() | ast.IsNot() as test], [ast.Name("null") | ast.Constant(None)]):
            return NullTest(_term(term), wants_null=isinstance(test, ast.Is))
        case ast.Compare(term, [ast.In() | ast.NotIn() as test], [ast.List(items) | ast.Tuple(items) | ast.Set(items)]):
            return Membership(_term(term), tuple(map(_constant, items)), isinstance(test, ast.NotIn))
        case ast.Compare(value, [ast.In() | ast.NotIn() as test], [term]):
            return Containment(_constant(value), _term(term), isinstance(test, ast.NotIn))
        case ast.Compare(low, [first, second], [term, high]):
            return Comparison(_term(term), (_bound(first, low, mirrored=True), _bound(second, high)))
        case ast.Compare(left, [comparison], [right]):
            if isinstance(_limit(left), Term):
                return Comparison(_term(left), (_bound(comparison, right),))
            return Comparison(_term(right), (_bound(comparison, left, mirrored=True),))
    return Flag(_term(node))


def _bound(comparison: ast.cmpop, node: ast.expr, *, mirrored: bool = False) -> Bound:
    if (symbol := _SYMBOLS.get(type(comparison))) is None:
        raise SyntaxError
    return Bound(MIRRORED[symbol] if mirrored else symbol, _limit(node))


def _limit(node: ast.expr) -> Constant | Percentile | Term:
    match node:
        case ast.Name("null") | ast.Constant(None):
            raise OptionError("A comparison with null is never true. Write 'is null' or 'is not null'.")
        case ast.Name(word) if re.fullmatch(r"p\d+", word):
            return Percentile(int(word[1:]))
        case ast.Constant() | ast.UnaryOp() | ast.Name("true" | "false"):
            return _constant(node)
    return _term(node)


def _constant(node: ast.expr) -> Constant:
    match node:
        case ast.Name("true" | "false" as word):
            return word == "true"
        case ast.Constant(bool(value)):
            return value
        case ast.Constant(str(text)):
            return text.encode().decode()  # which refuses half of a surrogate pair
        case ast.Constant(int(number) | float(number)) if math.isfinite(number):
            return int(number) if abs(number) < 1e16 and number == int(number) else number
        case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, ast.Constant(int() | float()) as operand):
            number = _constant(operand)  # type: ignore[assignment]
            return -number if isinstance(sign, ast.USub) else number
    raise SyntaxError


def _term(node: ast.expr) -> Term:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div):
        return Term(_measure(node.left), _measure(node.right))
    return Term(_measure(node))


def _measure(node: ast.expr) -> Measure:
    match node:
        case ast.Call(ast.Name(function), [argument], []) if function != _QUOTED_COLUMN:
            column = _column(argument)
            if function not in AGGREGATES:
                raise unknown("function", function, AGGREGATES)
            return Measure(column, function)
    return Measure(_column(node))


def _column(node: ast.expr) -> str:
    match node:
        case ast.Name(name) if not RESERVED_WORD.fullmatch(name):
            return name
        case ast.Call(ast.Name(function), [ast.Constant(str(name))], []) if function == _QUOTED_COLUMN:
            return name
        case ast.Attribute(record, field):
            return f"{_column(record)}.{field}"
    raise SyntaxError
