"""A report's summary, for the terminal."""

from collections.abc import Sequence

from corpora.core.accounting import Ledger
from corpora.core.tables import table_lines
from corpora.reports.saved import Domain, Language, Report

_HEADLINE_SIGNALS = ("rps_doc_word_count", "ccnet_perplexity", "rps_doc_frac_no_alph_words")


def summary(report: Report) -> str:
    parts = [_language(code, language) for code, language in report.languages.items()]
    trouble = Ledger(**report.ledger)
    lines = [f"all: {_kept(report)}"]
    lines += [f"files skipped, {reason}: {number:,}" for reason, number in trouble.files_skipped.items()]
    lines += [f"files with something skipped: {len(trouble.skipped):,}"] if trouble.skipped else []
    lines += [f"{note}: {number:,}" for note, number in trouble.notes.items()]
    return "\n\n".join([*parts, "\n".join(lines)])


def _language(code: str, language: Language) -> str:
    marked = language.documents_read - language.documents_without_duplicate_marks
    removals = [
        [each.rule, *(f"{n:,}" for n in (each.documents, each.words, each.documents_alone, each.words_alone))]
        for each in language.removals
        if each.documents
    ]
    idle = sum(bool(each.thresholds) and not each.documents for each in language.removals)
    quantiles = [
        [name, *(f"{scores[percent]:.6g}" for percent in (10, 50, 90))]
        for name in _HEADLINE_SIGNALS
        if (scores := language.signals[name].quantiles)
    ]
    lines = [
        *_table(["removed by", "documents", "words", "alone", "words alone"], removals),
        *([f"rules that remove nothing: {idle}"] if idle else []),
        *([] if language.removals else _table(["signal", "p10", "p50", "p90"], quantiles)),
        "duplicates: " + (f"{language.duplicates:,} ({language.duplicates / marked:.1%})" if marked else "unknown"),
        f"top domains: {_domains(language.domains_after)}",
    ]
    return "\n  ".join([f"{code}: {_kept(language)}", *lines])


def _kept(counts: Report | Language) -> str:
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
