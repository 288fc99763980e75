"""A report's saved form, which `--json` prints and the page holds. docs/choosing-filters.md specifies it."""

import json
import re
from pathlib import Path
from typing import Annotated, Any

import msgspec

from corpora.core.errors import OptionError
from corpora.core.redaction import redact_url
from corpora.core.versioned import decode_versioned
from corpora.io.locations import absolute

FORMAT_VERSION = 1
_IN_PAGE = re.compile(rb'<script id="report" type="application/json">([^<]*)</script>')
_REMAKE = "Name a local page that `corpora redpajama report` wrote, or a file of what it printed with --json."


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


class Threshold(msgspec.Struct, frozen=True):
    number: float | None
    kept: list[Example]
    removed: list[Example]


class Removal(msgspec.Struct, frozen=True):
    rule: str
    """A rule, or `no signals`, `duplicate` or `near duplicate`."""
    documents: int
    words: int
    documents_alone: int
    words_alone: int
    thresholds: list[Threshold]


class Domain(msgspec.Struct, frozen=True):
    domain: str
    documents_read: int
    documents_kept: int


class Language(msgspec.Struct, frozen=True, kw_only=True):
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


class Report(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    documents_read: int
    documents_kept: int
    words_read: int
    words_kept: int
    num_shards: int
    selection: dict[str, Any]
    ledger: dict[str, Any]
    languages: dict[str, Language]


def read_report(location: str) -> Report:
    """From a page or from its JSON. Anything else is an `OptionError` that says what is wrong with the file."""
    name = redact_url(location)
    try:
        data = Path(absolute(location)).read_bytes()
    except OSError as error:
        raise OptionError(f"Cannot read the report {name}: {error.strerror}. {_REMAKE}") from None
    embedded = _IN_PAGE.search(data)
    text = embedded[1] if embedded else data.decode(json.detect_encoding(data), "replace")  # PowerShell saves UTF-16
    return decode_versioned(text, Report, FORMAT_VERSION, file=name, what="a report", remedy=_REMAKE, error=OptionError)
