"""A report's saved form, which `--json` prints and the page holds. See docs/reference/formats/report.md."""

from typing import Annotated, Any

import msgspec

from corpora.steps.quantiles import REPORT_VERSION


class Histogram(msgspec.Struct, frozen=True):
    edges: list[float]
    counts: list[int]
    """Of the scores from one edge up to, and not including, the next."""
    below: int
    above: int


class Signal(msgspec.Struct, frozen=True):
    documents: int
    """Those that have a score. Without any, there are no quantiles and no histogram."""
    is_whole: bool
    quantiles: Annotated[list[float], msgspec.Meta(min_length=101, max_length=101)] | None
    histogram: Histogram | None


class Example(msgspec.Struct, frozen=True):
    doc_id: str
    score: float | None
    url: str
    title: str
    excerpt: str
    match: str | None
    """The benchmark's item that it holds."""


class Threshold(msgspec.Struct, frozen=True):
    number: float
    kept: list[Example]
    removed: list[Example]


class Removal(msgspec.Struct, frozen=True):
    rule: str
    """A rule, or another of the ledger's reasons, without the word "fails"."""
    documents: int
    words: int
    documents_alone: int
    words_alone: int
    examples: list[Example]
    thresholds: list[Threshold]


class Domain(msgspec.Struct, frozen=True):
    domain: str
    documents_read: int
    documents_kept: int


class ReportedGroup(msgspec.Struct, frozen=True, kw_only=True):
    """The documents of one language of RedPajama-V2, or all those of another source."""

    source: str
    source_name: str
    source_digest: str
    language: str | None
    documents_read: int
    documents_kept: int
    words_read: int
    words_kept: int
    duplicates: int
    documents_without_duplicate_marks: int
    removals: list[Removal]
    overlap: list[list[int]]
    domains_before: list[Domain]
    domains_after: list[Domain]
    signals: dict[str, Signal]


class ReportedSource(msgspec.Struct, frozen=True):
    name: str
    selection: dict[str, Any]
    units: int
    units_read: int


class Report(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = REPORT_VERSION
    documents_read: int
    documents_kept: int
    words_read: int
    words_kept: int
    max_documents: int | None
    seed: int | None
    sources: list[ReportedSource]
    ledger: dict[str, Any]
    groups: dict[str, ReportedGroup]
