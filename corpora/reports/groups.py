"""Scanning a source into its groups, which are its languages or else the source as a whole, and summing each up."""

import math
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from corpora.core.accounting import Ledger, total
from corpora.jobs.executors import LocalExecutor
from corpora.reports.choosing import Side
from corpora.reports.domains import DomainCounts
from corpora.reports.inputs import SurveyedInput
from corpora.reports.saved import Example, Removal, ReportedGroup, Threshold
from corpora.reports.scan import DomainChunk, Sampling, scan
from corpora.reports.tally import Tally
from corpora.reports.texts import Texts, fetch_texts
from corpora.steps.quantiles import source_digest


class ScannedGroup(NamedTuple):
    source: SurveyedInput
    saved: ReportedGroup
    tally: Tally
    texts: Texts


class ScannedSource(NamedTuple):
    groups: list[ScannedGroup]
    ledger: Ledger
    units_read: int

    @property
    def size(self) -> int:
        """How many documents were measured, which leaves out the bad rows."""
        return sum(group.saved.documents_read for group in self.groups)


def scan_groups(
    source: SurveyedInput, executor: LocalExecutor, folder: Path, sampling: Sampling | None
) -> ScannedSource:
    """`folder` is empty, and private to this process."""
    tallies: dict[str | None, Tally] = {}
    units_read = 0

    def add_results() -> Iterator[Ledger]:
        nonlocal units_read
        for result in scan(source, executor, folder, sampling):
            if isinstance(result, DomainChunk):
                domains.add(result.language or "", result.counts)
                continue
            if result.tally and result.language in tallies:
                tallies[result.language].add(result.tally)
            elif result.tally:
                tallies[result.language] = result.tally
            units_read += 1
            yield result.ledger

    with closing(DomainCounts(folder / "domains.sqlite")) as domains:
        ledger = total(add_results())
        texts = fetch_texts(source, (pick for tally in tallies.values() for pick in tally.picks.documents()))
        groups = [
            ScannedGroup(source, _saved(source, language, tallies[language], domains, texts), tallies[language], texts)
            for language in (*source.input.source.known_languages, None)
            if language in tallies
        ]
    return ScannedSource(groups, ledger, units_read)


def _saved(
    source: SurveyedInput, language: str | None, tally: Tally, domains: DomainCounts, texts: Texts
) -> ReportedGroup:
    layout = source.layout
    rules = {str(rule): rule for rule in layout.rules if rule.applies_to(language)}

    def examples(side: Side) -> list[Example]:
        term = layout.term_of(rules[side.name]) if side.name in rules else None
        found = []
        for pick in tally.picks.examples[side]:
            score = float(pick.values[layout.terms.index(term)]) if term else math.nan
            if text := texts.get(pick.doc_id):
                found.append(Example(pick.doc_id, score if math.isfinite(score) else None, *text, pick.match))
        return found

    def removal(name: str, documents: int, words: int, documents_alone: int, words_alone: int) -> Removal:
        thresholds = [
            Threshold(limit, examples(Side(name, limit, True)), examples(Side(name, limit, False)))
            for limit in (layout.limits(rules[name]) if name in rules else [])
        ]
        return Removal(
            name, documents, words, documents_alone, words_alone, examples(Side(name, None, False)), thresholds
        )

    signals = {}
    for term, distribution in zip(layout.terms, tally.distributions, strict=True):
        limits = [limit for rule in rules.values() if layout.term_of(rule) == term for limit in layout.limits(rule)]
        signals[str(term)] = distribution.summary(limits)
    return ReportedGroup(
        source=source.name,
        source_name=source.input.source.name,
        source_digest=source_digest(source.survey.source),
        language=language,
        **tally.totals,
        removals=[removal(name, *counts.tolist()) for name, counts in tally.removals.items()],
        overlap=[[tally.overlap[one, other] for other in tally.removals] for one in tally.removals],
        domains_before=domains.top(language or "", "read"),
        domains_after=domains.top(language or "", "kept"),
        signals=signals,
    )
