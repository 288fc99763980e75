"""The page: one file that holds its style, its scripts and its data, and may load nothing else."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from importlib.resources import files
from string import Template
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from corpora.core.ragged import Array
from corpora.reports.groups import ScannedGroup
from corpora.reports.inputs import SurveyedInput
from corpora.reports.invocation import Invocation
from corpora.reports.measuring import Layout
from corpora.reports.saved import Report
from corpora.routing import SourceEntry
from corpora.signals.catalog import SIGNAL_TYPES
from corpora.steps.conditions import Comparison, NullTest
from corpora.steps.exclude import Exclude
from corpora.steps.recipes import RECIPES
from corpora.steps.rule_parser import parse_filters
from corpora.steps.rules import Rule
from corpora.steps.terms import Term

_STYLES = ("page.css", "explorer.css", "narrow.css")
_SCRIPTS = (
    *("elements.js", "meanings.js", "rules.js", "choices.js", "outcome.js", "commands.js"),
    *("examples.js", "overview.js", "chart.js", "fields.js", "explorer.js", "page.js"),
)


def explorer_data(
    entries: Sequence[SourceEntry],
    options: Mapping[str, Any],
    inputs: Sequence[SurveyedInput],
    groups: Mapping[str, ScannedGroup],
) -> Any:
    """What the page needs to try other filters. Only its own scripts read this, so it has no version."""
    is_mixed = len({entry.kind for entry in entries}) > 1
    invocations = [
        Invocation.of(entry, options, source, is_mixed=is_mixed) for entry, source in zip(entries, inputs, strict=True)
    ]
    # A recipe applies to every source, so the page offers those whose terms were measured in all of them.
    recipes = {
        name: rules
        for name in RECIPES
        if (rules := parse_filters([name]))
        and all(
            rule_term in each.layout.source_terms for each in inputs for rule_term in map(each.layout.term_of, rules)
        )
    }
    chosen = [name for name in recipes if all(name in each.listed("filters") for each in invocations)]
    return {
        "recipes": {name: [_rule(rule, inputs[0].layout) for rule in rules] for name, rules in recipes.items()},
        "chosenRecipes": chosen,
        "sources": {each.source.name: _source(each, chosen) for each in invocations},
        "groups": {name: _group(group) for name, group in groups.items()},
    }


def render(report: Report, explorer: Any) -> bytes:
    """The page of a report and its `explorer_data`."""
    script = '"use strict";\n' + "\n".join(map(_asset, _SCRIPTS))
    page = Template(_asset("page.html")).substitute(
        style="\n".join(map(_asset, _STYLES)),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        report=_embedded(report),
        explorer=_embedded(explorer),
    )
    return page.encode()


def _source(invocation: Invocation, recipes: Sequence[str]) -> dict[str, Any]:
    layout, pipeline = invocation.source.layout, invocation.source.input.pipeline
    written = parse_filters(each for each in invocation.listed("filters") if each not in recipes)
    only_in_recipes = set(parse_filters(recipes)) - set(written)
    filters = parse_filters(pipeline.selection().get("filters", ()))  # in which quantiles have become numbers
    _, last_rules = invocation.split_steps()
    described = {rule: _rule(rule, layout) for rule in (*filters, *last_rules)}
    # A filter sees a column before a step replaces it, and the sample holds only what came of it.
    described |= {rule: _fixed_rule(rule) for rule in filters if layout.term_of(rule) in layout.added_terms}
    return {
        "names": invocation.names,
        "mapping": invocation.mapping(),
        "words": invocation.words(),
        "call": invocation.call(),
        "columns": layout.names,
        "marks": layout.marks,
        "addedTerms": [str(term) for term in layout.added_terms],
        "float32Terms": [str(term) for term in layout.terms if _is_float32(term, layout)],
        "rules": [each for rule, each in described.items() if rule not in only_in_recipes],
        "stepsReadSignals": any(_reads_signals(rule) for rule in layout.rules if rule not in filters),
        "dedup": bool(invocation.given.get("dedup")),
        "dropList": _drop_list(invocation, described),
    }


def _is_float32(term: Term, layout: Layout) -> bool:
    """A rule rounds its limit to the precision of such a term, so the page must too."""
    return term.divisor is None and layout.types[term.measure.column] == pa.float32()


def _drop_list(invocation: Invocation, rules: Mapping[Rule, Any]) -> dict[str, Any] | None:
    """The folders of `exclude`, and those of the report's choices without which a build would refuse them."""
    lists = [step.drop_list for step in invocation.source.input.pipeline.chain.steps if isinstance(step, Exclude)]
    made_with = [source.options for each in lists for source in each.summary.settings.sources]
    needed = [item for options in made_with for name in ("filters", "steps") for item in options.get(name, ())]
    if not lists:
        return None
    return {
        "folders": invocation.listed("exclude"),
        "rules": [described for rule, described in rules.items() if str(rule) in needed],
        "dedup": bool(invocation.given.get("dedup")) and any(options.get("dedup") for options in made_with),
    }


def _group(group: ScannedGroup) -> dict[str, Any]:
    sample = group.tally.sample
    return {
        "sample": _finite(sample.values.T),
        "removedRows": {name: np.flatnonzero(removes).tolist() for name, removes in sample.removals.items()},
        "documents": [
            {"doc_id": pick.doc_id, "values": _finite(pick.values), **text._asdict()}
            for pick in group.tally.picks.documents()
            if (text := group.texts.get(pick.doc_id))
        ],
    }


def _finite(values: Array) -> Any:
    """JSON has no infinity, so the greatest float stands for it. It passes and fails the same thresholds."""
    return np.nan_to_num(values, nan=np.nan).tolist()


def _rule(rule: Rule, layout: Layout) -> dict[str, Any]:
    """A rule as rules.js describes it."""
    if (term := layout.term_of(rule)) is None:
        return _fixed_rule(rule)
    described: dict[str, Any] = {"name": str(rule), "language": rule.language, "term": str(term), "bounds": []}
    match rule.condition:
        case NullTest(wants_null=wants_null):
            described["wantsNull"] = wants_null
        case Comparison(bounds=bounds):
            described["bounds"] = [{"symbol": bound.symbol, "number": bound.limit} for bound in bounds]
    return described


def _fixed_rule(rule: Rule) -> dict[str, Any]:
    """A rule that the page can remove but not edit."""
    return {"name": str(rule), "language": rule.language, "readsSignals": _reads_signals(rule)}


def _reads_signals(rule: Rule) -> bool:
    return any(name in SIGNAL_TYPES for name in rule.columns)


def _embedded(value: Any) -> str:
    """JSON, with NaN as null, that no text from the web can break out of."""
    return msgspec.json.encode(value).decode().replace("<", "\\u003c")


def _asset(name: str) -> str:
    return files("corpora.reports").joinpath(name).read_text(encoding="utf-8")
