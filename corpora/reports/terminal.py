"""A report's summary, for the terminal."""

from collections.abc import Sequence
from typing import Any

import msgspec

from corpora.core.accounting import Ledger
from corpora.core.tables import table_lines
from corpora.reports.saved import Domain, Report, ReportedGroup

_HEADLINE_SIGNALS = ("rps_doc_word_count", "ccnet_perplexity", "rps_doc_frac_no_alph_words")


def summary(numbers: dict[str, Any]) -> str:
    """Of what `corpora.report` returns."""
    report = msgspec.convert(numbers, Report)
    parts = [_group(name, group) for name, group in report.groups.items()]
    trouble = Ledger(**report.ledger)
    lines = [f"all: {_kept(report)}"]
    if report.max_documents is not None:
        read, units = sum(each.units_read for each in report.sources), sum(each.units for each in report.sources)
        lines += [f"sample: at most {report.max_documents:,} documents, from {read:,} of {units:,} units"]
    lines += [f"files skipped, {reason}: {number:,}" for reason, number in trouble.files_skipped.items()]
    lines += [f"files with something skipped: {len(trouble.skipped):,}"] if trouble.skipped else []
    lines += [f"{note}: {number:,}" for note, number in trouble.notes.items()]
    return "\n\n".join([*parts, "\n".join(lines)])


def _group(name: str, group: ReportedGroup) -> str:
    marked = group.documents_read - group.documents_without_duplicate_marks
    removals = [
        [each.rule, *(f"{n:,}" for n in (each.documents, each.words, each.documents_alone, each.words_alone))]
        for each in group.removals
        if each.documents
    ]
    idle = sum(bool(each.thresholds) and not each.documents for each in group.removals)
    quantiles = [
        [term, *(f"{scores[percent]:.6g}" for percent in (10, 50, 90))]
        for term in _HEADLINE_SIGNALS
        if term in group.signals and (scores := group.signals[term].quantiles)
    ]
    lines = [
        *_table(["removed by", "documents", "words", "alone", "words alone"], removals),
        *([f"rules that remove nothing: {idle}"] if idle else []),
        *([] if group.removals else _table(["signal", "p10", "p50", "p90"], quantiles)),
        *([f"duplicates: {group.duplicates:,} ({group.duplicates / marked:.1%})"] if marked else []),
        *([f"top domains: {_domains(group.domains_after)}"] if group.domains_before else []),
    ]
    return "\n  ".join([f"{name}: {_kept(group)}", *lines])


def _kept(counts: Report | ReportedGroup) -> str:
    pairs = {
        "documents": (counts.documents_kept, counts.documents_read),
        "words": (counts.words_kept, counts.words_read),
    }
    return "keeps " + " and ".join(f"{a:,} of {b:,} {what} ({a / max(b, 1):.1%})" for what, (a, b) in pairs.items())


def _table(header: list[str], rows: list[list[str]]) -> list[str]:
    """Without rows, there is no header either."""
    return table_lines([header, *rows], numeric=True) if rows else []


def _domains(domains: Sequence[Domain]) -> str:
    # A name from the web may hold a terminal's control codes.
    entries = []
    for each in domains[:3]:
        name = each.domain if each.domain.isprintable() else ascii(each.domain)
        entries.append(f"{name} ({each.documents_kept:,})")
    return ", ".join(entries) or "none"
