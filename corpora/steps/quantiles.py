"""Turning a rule such as `ccnet_perplexity < p30` into a rule with a number, from the quantiles of a saved report."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec

from corpora.core.errors import OptionError
from corpora.core.redaction import redact_url
from corpora.core.versioned import decode_versioned
from corpora.io.locations import absolute
from corpora.sources.base import Source
from corpora.steps.conditions import Bound, Comparison, Condition, Junction, Negation, Percentile
from corpora.steps.rules import Rule, Rules

T = TypeVar("T")

REPORT_VERSION = 1
_IN_PAGE = re.compile(rb'<script id="report" type="application/json">([^<]*)</script>')
_REMAKE = "Name a local page that `corpora redpajama report` wrote, or a file of what it printed with --json."


class _SavedTerm(msgspec.Struct):
    quantiles: Annotated[list[float], msgspec.Meta(min_length=101, max_length=101)] | None


class _SavedGroup(msgspec.Struct):
    signals: dict[str, _SavedTerm]


class _SavedQuantiles(msgspec.Struct):
    """The part of a report that rules need."""

    languages: dict[str, _SavedGroup]


def read_report(location: str, kind: type[T]) -> T:
    """A report's numbers, from its page or its JSON. Anything else is an `OptionError` that says what is wrong."""
    name = redact_url(location)
    try:
        data = Path(absolute(location)).read_bytes()
    except OSError as error:
        raise OptionError(f"Cannot read the report {name}: {error.strerror}. {_REMAKE}") from None
    embedded = _IN_PAGE.search(data)
    text = embedded[1] if embedded else data.decode(json.detect_encoding(data), "replace")  # PowerShell saves UTF-16
    return decode_versioned(text, kind, REPORT_VERSION, file=name, what="a report", remedy=_REMAKE, error=OptionError)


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
                "`corpora redpajama report --out report.html`, and name it in report= (--report)."
            )
        if location is not None and waiting is None:
            raise OptionError(
                "report= (--report) only gives numbers to rules such as 'ccnet_perplexity < p30', and there is none. "
                "To apply a page's thresholds, copy its --filter flags; or leave the report out."
            )
        return cls(location, {} if location is None else read_report(location, _SavedQuantiles).languages)

    def resolve(self, step: Rules, source: Source[Any]) -> Rules:
        """Each quantile rule becomes one for each selected language that the report has numbers for.

        A selection may name more languages than its mirror holds, so the others are refused only if they turn up.
        """
        rules, unresolved = [], dict[str, str]()
        for rule in step.rules:
            if not rule.has_percentiles:
                rules.append(rule)
                continue
            if not source.known_languages:
                raise OptionError(
                    f"The report {self.location} is of RedPajama-V2, and has no numbers for {source.name}."
                )
            for language in filter(rule.applies_to, sorted(source.selected_languages)):
                try:
                    rules.append(Rule(self._with_numbers(rule.condition, language), language))
                except _Unresolved as problem:
                    unresolved.setdefault(
                        language, f"The report {self.location} cannot resolve {str(rule)!r}: {problem}."
                    )
        return Rules(tuple(dict.fromkeys(rules)), unresolved)

    def _with_numbers(self, condition: Condition, group: str) -> Condition:
        match condition:
            case Negation(inner):
                return Negation(self._with_numbers(inner, group))
            case Junction(word, members):
                return Junction(word, tuple(self._with_numbers(member, group) for member in members))
            case Comparison(term, bounds):
                return replace(condition, bounds=tuple(self._bound(bound, str(term), group) for bound in bounds))
        return condition

    def _bound(self, bound: Bound, term: str, group: str) -> Bound:
        if not isinstance(bound.limit, Percentile):
            return bound
        if group not in self.groups:
            covered = ", ".join(self.groups)
            raise _Unresolved(
                f"it covers {covered}, not {group}. Narrow languages, or make a report that includes {group}"
            )
        if (saved := self.groups[group].signals.get(term)) is None:
            raise _Unresolved(f"it did not measure {term}. Make it again with --filter '{term} is not null'")
        if saved.quantiles is None:
            raise _Unresolved(
                f"none of its {group} documents has that score. Use another signal, narrow languages, "
                "or give the rule for one language, as in 'en: ccnet_perplexity < p30'"
            )
        return Bound(bound.symbol, saved.quantiles[bound.limit.rank])
