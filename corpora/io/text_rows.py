"""Plain text: a row is the file, a paragraph or a line. Every kind of line end becomes a newline."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec

from corpora.io.rows import Frame, OpenText, Request, Rows, fields_of, open_text
from corpora.io.storage import BUFFER_BYTES


@contextmanager
def open_plain_text(request: Request) -> Iterator[Rows]:
    name = next(iter(fields_of(request.record)))

    def decode(data: bytes) -> Any:
        content = request.reader.decode_text(data.replace(b"\r\n", b"\n").replace(b"\r", b"\n"))
        return msgspec.convert({name: content}, request.record)

    with open_text(request) as text:
        find = {"document": _document, "paragraph": _paragraphs, "line": _lines}[request.dialect.sample_by]
        yield Rows(find(request, text), decode)


def latin1_lines(request: Request, text: OpenText) -> Iterator[tuple[int, str | None]]:
    """Yield the size and text of each line, whether it ends with LF, CRLF or CR.

    The bytes are read as Latin-1, so that a character is one byte, and so that invalid UTF-8 spoils only its own row.
    """
    lines = io.TextIOWrapper(text.stream, "latin-1", newline="")
    with lines:
        yield from request.reader.sized_lines(lines)


def _document(request: Request, text: OpenText) -> Iterator[Frame]:
    data = bytearray()
    while len(data) <= request.reader.max_line_bytes and (chunk := text.stream.read(BUFFER_BYTES)):
        data += chunk
    if len(data) > request.reader.max_line_bytes:
        yield 0, 0, len(data), request.reader.too_long("file, which is one document (see sample_by),")
    else:
        yield 0, 0, len(data), data


def _lines(request: Request, text: OpenText) -> Iterator[Frame]:
    offset = text.offset
    for number, (size, line) in enumerate(latin1_lines(request, text), request.start.line):
        if line is None:
            yield offset, number, size, request.reader.too_long()
        elif not (data := line.encode("latin-1")).isspace():
            yield offset, number, size, data.rstrip(b"\r\n")
        offset += size


def _paragraphs(request: Request, text: OpenText) -> Iterator[Frame]:
    lines: list[Any] = []
    offset = first = last = total = 0

    def paragraph() -> Frame:
        is_too_long = total > request.reader.max_line_bytes
        return offset, first, total, request.reader.too_long("paragraph") if is_too_long else b"\n".join(lines)

    for line_offset, number, size, line in _lines(request, text):
        if total and number > last + 1:
            yield paragraph()
            lines, total = [], 0
        if not total:
            offset, first = line_offset, number
        last, total = number, total + size
        if total <= request.reader.max_line_bytes:
            lines.append(line)
    if total:
        yield paragraph()
