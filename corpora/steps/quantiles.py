"""Turning a rule such as `ccnet_perplexity < p30` into a rule with a number, from the quantiles of a saved report."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import msgspec

from corpora.core.errors import OptionError
from corpora.core.options import digest
from corpora.core.redaction import redact, redact_url
from corpora.core.versioned import decode_versioned
from corpora.io.locations import absolute
from corpora.sources.base import Source
from corpora.steps.conditions import Bound, Comparison, Condition, Junction, Negation, Percentile
from corpora.steps.rules import Rule, Rules

REPORT_VERSION = 2
_IN_PAGE = re.compile(rb'<script id="report" type="application/json">([^<]*)</script>')
_REMAKE = "Name a local page that `corpora report` wrote, or a file of what it printed with --json."


class _SavedTerm(msgspec.Struct):
    quantiles: Annotated[list[float], msgspec.Meta(min_length=101, max_length=101)] | None


class _SavedGroup(msgspec.Struct):
    signals: dict[str, _SavedTerm]
    language: str | None = None
    source_name: str | None = None
    source_digest: str | None = None


class _SavedQuantiles(msgspec.Struct):
    """The part of a report that rules need. Version 1 has `languages`, and version 2 has `groups`."""

    format_version: int
    languages: dict[str, _SavedGroup] | None = None
    groups: dict[str, _SavedGroup] | None = None

    def __post_init__(self) -> None:
        if self.format_version == 1 and self.languages is not None:
            self.groups = {code: _SavedGroup(group.signals, code) for code, group in self.languages.items()}
        if not self.groups:
            raise ValueError("it has no groups of documents")


def source_digest(source: Source[Any]) -> str:
    """Tells apart the sources of one report, by where their data is and which part of it they select."""
    settings = {name: value for name, value in source.settings().items() if name not in ("on_error", "max_line_bytes")}
    return digest([redact(json.dumps(source.locations())), settings])


def _read_groups(location: str) -> dict[str, _SavedGroup]:
    """From a report's page or its JSON. Anything else is an `OptionError` that says what is wrong."""
    name = redact_url(location)
    try:
        data = Path(absolute(location)).read_bytes()
    except OSError as error:
        raise OptionError(f"Cannot read the report {name}: {error.strerror}. {_REMAKE}") from None
    embedded = _IN_PAGE.search(data)
    text = embedded[1] if embedded else data.decode(json.detect_encoding(data), "replace")  # PowerShell saves UTF-16
    saved = decode_versioned(
        text, _SavedQuantiles, REPORT_VERSION, file=name, what="a report", remedy=_REMAKE, oldest=1, error=OptionError
    )
    return saved.groups or {}


class _Unresolved(Exception):
    """The report has no number for a quantile. The message says why, and what to do."""


@dataclass(frozen=True)
class Quantiles:
    location: str | None
    groups: dict[str, _SavedGroup]

    @classmethod
    def open(cls, location: str | None, rules: Sequence[Rule]) -> "Quantiles":
        """The report that `rules` need. It is an error to have one without the other."""
        waiting = next((rule for rule in rules if rule.has_percentiles), None)
        if location is None and waiting is not None:
            raise OptionError(
                f"The rule {str(waiting)!r} has a quantile, which needs a saved report. Make one with "
                "`corpora report SOURCE --out report.html`, and name it in report= (--report)."
            )
        if location is not None and waiting is None:
            raise OptionError(
                "report= (--report) only gives numbers to rules such as 'ccnet_perplexity < p30', and there is none. "
                "To apply a page's thresholds, copy its --filter flags; or leave the report out."
            )
        return cls(location, {} if location is None else _read_groups(location))

    def resolve(self, step: Rules, source: Source[Any]) -> Rules:
        """The step with numbers in place of its quantiles.

        For a source that is divided by language, a quantile rule becomes one rule for each selected language. A
        selection may name more languages than its mirror holds, so one without numbers is refused only if it turns up.
        """
        rules, unresolved = [], dict[str, str]()
        languages: Sequence[str | None] = sorted(source.selected_languages) or [None]
        for rule in step.rules:
            if not rule.has_percentiles:
                rules.append(rule)
                continue
            for language in filter(rule.applies_to, languages):
                try:
                    rules.append(Rule(_with_numbers(rule.condition, self._group(source, language)), language))
                except _Unresolved as problem:
                    message = f"The report {self.location} cannot resolve {str(rule)!r}: {problem}."
                    if language is None:
                        raise OptionError(message) from None
                    unresolved.setdefault(language, message)
        return Rules(tuple(dict.fromkeys(rules)), unresolved)

    def _group(self, source: Source[Any], language: str | None) -> _SavedGroup:
        """The group of this very source, or else the only one with its name, or else the only one in its language.

        So a report of a few files serves for the whole corpus, and a report of several sources gives each its own.
        """
        groups = [group for group in self.groups.values() if group.language == language]
        same = [group for group in groups if group.source_digest == source_digest(source)]
        for candidates in (same[:1], [group for group in groups if group.source_name == source.name], groups):
            if len(candidates) == 1:
                return candidates[0]
        covered = ", ".join(self.groups)
        if groups:
            raise _Unresolved(f"it covers {covered}, and none is this source. Make a report of this source alone")
        remedy = "Narrow languages, or make" if language else "Make"
        wanted = language or source.name
        raise _Unresolved(f"it covers {covered}, not {wanted}. {remedy} a report that includes {wanted}")


def _with_numbers(condition: Condition, group: _SavedGroup) -> Condition:
    match condition:
        case Negation(inner):
            return Negation(_with_numbers(inner, group))
        case Junction(word, members):
            return Junction(word, tuple(_with_numbers(member, group) for member in members))
        case Comparison(term, bounds):
            return replace(condition, bounds=tuple(_with_number(bound, str(term), group) for bound in bounds))
    return condition


def _with_number(bound: Bound, term: str, group: _SavedGroup) -> Bound:
    if not isinstance(bound.limit, Percentile):
        return bound
    if (saved := group.signals.get(term)) is None:
        raise _Unresolved(f"it did not measure {term}. Make it again with --filter '{term} is not null'")
    if saved.quantiles is None and group.language is None:
        raise _Unresolved(f"none of its documents has a value of {term}. Use another column, or report on more data")
    if saved.quantiles is None:
        raise _Unresolved(
            f"none of its {group.language} documents has that score. Use another signal, narrow languages, "
            "or give the rule for one language, as in 'en: ccnet_perplexity < p30'"
        )
    return Bound(bound.symbol, saved.quantiles[bound.limit.rank])
