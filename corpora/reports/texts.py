"""Fetching the documents that a report shows. No other documents file is opened, and none is read past the last."""

from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from corpora.core.accounting import Ledger
from corpora.core.errors import DataError, NetworkError, warn
from corpora.core.progress import progress_bar
from corpora.core.redaction import redact_url
from corpora.io.compression import open_decompressed
from redpajama_v2.catalog import Tag
from corpora.reports.choosing import Pick
from corpora.reports.subject import Subject

EXCERPT_LENGTH = 700
_LABEL_LENGTH = 200


class Text(NamedTuple):
    url: str
    title: str
    excerpt: str


Texts = dict[tuple[Tag, int], Text]


class _Document(msgspec.Struct):
    raw_content: str
    url: str | None = None
    title: str | None = None


def fetch_texts(subject: Subject, picks: Iterable[Pick]) -> Texts:
    """A file that cannot be read costs only its examples: no count depends on it, and the scan may have taken hours."""
    if subject.mirror.lacks("documents"):
        warn(f"{redact_url(subject.mirror.root)} has no documents/, so the report shows no examples.")
        return {}
    wanted: dict[Tag, set[int]] = {}
    for pick in picks:
        wanted.setdefault(pick.tag, set()).add(pick.row)
    texts = {}
    with progress_bar("examples", "file", len(wanted)) as bar:
        for tag, rows in wanted.items():
            try:
                texts.update({(tag, row): text for row, text in _read(subject, tag, rows).items()})
            except (DataError, NetworkError) as error:
                warn(f"The report shows no examples from {tag}. {error}")
            bar.update()
    return texts


def _read(subject: Subject, tag: Tag, rows: set[int]) -> dict[int, Text]:
    file, reader = subject.mirror.file("documents", tag), subject.reader(Ledger())
    decode, last, texts = msgspec.json.Decoder(_Document).decode, max(rows), {}
    with open_decompressed(subject.storage, file) as stream:
        for row, line in enumerate(reader.lines(stream)):  # ids count lines, and only those that are shown are parsed
            if row in rows:
                for _, document, _ in reader.json_records(file, [line], decode, first_row=row, first_line=row + 1):
                    url, title = (_cut(label or "", _LABEL_LENGTH) for label in (document.url, document.title))
                    texts[row] = Text(url, title, _cut(document.raw_content, EXCERPT_LENGTH))
            if row >= last:
                return texts
    raise DataError(f"{redact_url(file.url)} has no row {last}, although its signals do. Fetch it again.")


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else text[:length] + "…"
