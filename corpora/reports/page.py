"""The page: one file that holds its style, its scripts and its data, and may load nothing else."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from importlib.resources import files
from string import Template
from typing import Any

import msgspec

from corpora.steps.recipes import RECIPES
from corpora.steps.rule_parser import parse_filters
from corpora.steps.rules import Rule
from corpora.reports.measuring import MARKS
from corpora.reports.saved import Report
from corpora.reports.subject import Subject
from corpora.reports.tally import Tally
from corpora.reports.texts import Texts

_STYLES = ("page.css", "explorer.css", "narrow.css")
_SCRIPTS = ("elements.js", "meanings.js", "filters.js", "overview.js", "chart.js", "explorer.js", "page.js")


def explorer_data(subject: Subject, tallies: Mapping[str, Tally], texts: Texts) -> Any:
    """What the page needs to try other thresholds. Only its own scripts read this, so it has no version."""
    return {
        "columns": [*map(str, subject.terms), *MARKS],
        "rules": _rules(subject.rules),
        "recipes": {name: _rules(parse_filters([name])) for name in RECIPES},
        "languages": {
            code: {
                "sample": tally.sample.values.T.tolist(),
                "documents": [
                    {"id": pick.doc_id, "values": pick.values.tolist(), **text._asdict()}
                    for pick in tally.picks.documents()
                    if (text := texts.get((pick.tag, pick.row)))
                ],
            }
            for code, tally in tallies.items()
        },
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


def _rules(rules: Sequence[Rule]) -> list[dict[str, Any]]:
    return [
        {
            "text": str(rule),
            "term": str(rule.term),
            "language": rule.language,
            "wantsNull": rule.wants_null,
            "bounds": [{"symbol": bound.symbol, "number": bound.number} for bound in rule.bounds],
        }
        for rule in rules
    ]


def _embedded(value: Any) -> str:
    """JSON, with NaN as null, that no text from the web can break out of."""
    return msgspec.json.encode(value).decode().replace("<", "\\u003c")


def _asset(name: str) -> str:
    return files("corpora.reports").joinpath(name).read_text(encoding="utf-8")
