"""`corpora redpajama report`: scan the signals, fetch the examples, and write the page."""

import math
import sqlite3
import tempfile
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

import msgspec

from corpora.core.accounting import Ledger, empty_result, total
from corpora.core.errors import BuildError, OptionError
from corpora.core.redaction import redact_url
from corpora.io.atomic import atomic_path
from corpora.io.locations import absolute, is_local
from corpora.jobs.executors import Executor, make_executor
from corpora.sources.base import refuse_large
from corpora.steps.rules import Rule
from corpora.steps.terms import Term
from redpajama_v2.catalog import LANGUAGES
from corpora.reports.choosing import Side
from corpora.reports.domains import DomainCounts
from corpora.reports.measuring import reasons
from corpora.reports.page import explorer_data, render
from corpora.reports.saved import Example, Language, Removal, Report, Threshold
from corpora.reports.scan import TalliedUnit, scan
from corpora.reports.subject import Subject
from corpora.reports.tally import Tally
from corpora.reports.texts import Texts, fetch_texts
from redpajama_v2.source import TOO_LARGE_HINT


def write_report(subject: Subject, out: str | Path, *, workers: int | None = None, allow_large: bool = False) -> Report:
    """Write the page, whole or not at all, and return its numbers. The bytes are the same for any number of workers."""
    out = _page_path(out)
    executor = make_executor("local", workers, None)
    subject.review(text_only=False)
    if not allow_large:
        refuse_large([(subject, "train")], f"A few shards are enough to choose thresholds by. {TOO_LARGE_HINT}")
    subject.hold_versions()
    out.parent.mkdir(parents=True, exist_ok=True)
    with atomic_path(out) as page, tempfile.TemporaryDirectory(prefix="corpora-report-") as folder:
        page.touch()  # so that a folder without permission shows before the scan
        try:
            report, html = _make(subject, executor, Path(folder))
        except sqlite3.Error as error:
            raise BuildError(f"Cannot count domains in {folder}: {error}. Set TMPDIR to a folder with room.") from None
        page.write_bytes(html)
    return report


def _page_path(out: str | Path) -> Path:
    location = absolute(str(out))
    if not is_local(location):
        raise OptionError(f"--out must be a local file, not {redact_url(location)}. Write there, and then copy it.")
    if Path(location).is_dir():
        raise OptionError(f"{out} is a folder. Give --out a file, such as {Path(location, 'report.html')}.")
    return Path(location)


def _make(subject: Subject, executor: Executor, folder: Path) -> tuple[Report, bytes]:
    tallies: dict[str, Tally] = {}

    def add(shard: TalliedUnit) -> Ledger:
        if shard.language in tallies:
            tallies[shard.language].add(shard.tally)
        else:
            tallies[shard.language] = shard.tally
        domains.add(shard.language, shard.domains)
        return shard.ledger

    with closing(DomainCounts(folder / "domains.sqlite")) as domains:
        ledger = total(add(shard) for shard in scan(subject, executor, folder))
        tallies = {code: tallies[code] for code in LANGUAGES if code in tallies and tallies[code].counts.read[0]}
        if not tallies:
            raise empty_result(f"The selection from {redact_url(subject.mirror.root)}", ledger)
        texts = fetch_texts(subject, (pick for tally in tallies.values() for pick in tally.picks.documents()))
        languages = {code: _language(subject, code, tally, domains, texts) for code, tally in tallies.items()}
    report = Report(
        documents_read=ledger.documents_read,
        documents_kept=ledger.documents_written,
        words_read=sum(each.words_read for each in languages.values()),
        words_kept=sum(each.words_kept for each in languages.values()),
        num_shards=len(subject.units("train")),
        selection=subject.settings(),
        ledger=msgspec.to_builtins(dict(ledger), order="sorted"),  # shards end in any order
        languages=languages,
    )
    return report, render(report, explorer_data(subject, tallies, texts))


def _language(subject: Subject, code: str, tally: Tally, domains: DomainCounts, texts: Texts) -> Language:
    counts, rules = tally.counts, {str(rule): rule for rule in subject.rules_of(code)}
    removals = [
        Removal(
            rule=reason,
            documents=documents,
            words=words,
            documents_alone=documents_alone,
            words_alone=words_alone,
            thresholds=_thresholds(subject, rules[reason], tally, texts) if reason in rules else [],
        )
        for reason, (documents, words), (documents_alone, words_alone) in zip(
            reasons(subject, code), counts.removed.tolist(), counts.removed_alone.tolist(), strict=True
        )
    ]
    signals = {
        str(term): distribution.summary(_limits(term, rules.values()))
        for term, distribution in zip(subject.terms, tally.distributions, strict=True)
    }
    return Language(
        documents_read=int(counts.read[0]),
        documents_kept=int(counts.kept[0]),
        words_read=int(counts.read[1]),
        words_kept=int(counts.kept[1]),
        duplicates=int(counts.duplicates),
        documents_without_duplicate_marks=int(counts.unmarked),
        removals=removals,
        overlap=counts.overlap.tolist(),
        domains_before=domains.top(code, "read"),
        domains_after=domains.top(code, "kept"),
        signals=signals,
    )


def _limits(term: Term, rules: Iterable[Rule]) -> list[float]:
    return [bound.number for rule in rules if rule.term == term for bound in rule.bounds]


def _thresholds(subject: Subject, rule: Rule, tally: Tally, texts: Texts) -> list[Threshold]:
    column = subject.terms.index(rule.term)

    def examples(threshold: int, *, is_kept: bool) -> list[Example]:
        found = []
        for pick in tally.picks.examples[Side(str(rule), threshold, is_kept)]:
            score = float(pick.values[column])
            if text := texts.get((pick.tag, pick.row)):
                found.append(Example(pick.doc_id, score if math.isfinite(score) else None, *text))
        return found

    numbers: list[float | None] = [bound.number for bound in rule.bounds]
    return [
        Threshold(number, examples(index, is_kept=True), examples(index, is_kept=False))
        for index, number in enumerate(numbers or [None])
    ]
