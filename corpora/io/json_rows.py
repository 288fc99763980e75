"""Reading JSON Lines, JSON arrays, and arrays under a key. All may be named `.json`, so the content decides."""

import codecs
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any

import msgspec

from corpora.io.json_values import JsonValues, field_hint, too_long
from corpora.io.rows import Frame, OpenText, Request, Rows, fields_of, open_text

_ARRAY = re.compile(rb"\s*\[(?![^\n]*\]\s*\n\s*[\[{])")  # but not a line that holds a whole array, before another row
_INDENTED_OBJECT = re.compile(rb"\s*\{\s*\n\s*\"")


@contextmanager
def open_json(request: Request) -> Iterator[Rows]:
    with open_text(request) as text:
        has_field = request.dialect.field is not None
        is_array = has_field or bool(_ARRAY.match(text.head))
        has_cr_line_ends = b"\n" not in text.head and b"}\r{" in text.head
        is_lines = not (is_array or has_cr_line_ends or _INDENTED_OBJECT.match(text.head))
        decode_record = _decoder(request.record)

        def decode(data: bytes) -> Any:
            if is_array and data.startswith(b'"') and len(fields := fields_of(request.record)) == 1:
                data = b"{%s:%s}" % (msgspec.json.encode(*fields), data)  # an array of texts, as `datasets` reads it
            try:
                return request.reader.decode_json(data, decode_record)
            except (ValueError, RecursionError) as error:
                cause = f"{error}{'' if is_array else field_hint(request, text.head, data)}"
                if is_lines and not data.rstrip().endswith(b"}") and not data.endswith(b"\n"):
                    raise ValueError(f"{cause}. The file seems to be cut; it starts with {text.head[:48]!r}") from None
                raise ValueError(f"{cause}. The row starts with {data[:48]!r}") from None

        all_columns = partial(request.reader.decode_json, decode=msgspec.json.decode)
        if is_lines:
            yield Rows(_lines(request, text), decode, all_columns)
        else:
            values = JsonValues(request, text)
            yield Rows(values.frames_under_field() if has_field else values.frames(is_array), decode, all_columns)


@lru_cache(64)
def _decoder(record: type[msgspec.Struct]) -> Callable[[bytes], Any]:
    return msgspec.json.Decoder(record).decode


def _lines(request: Request, text: OpenText) -> Iterator[Frame]:
    offset = text.offset
    for number, (size, line) in enumerate(request.reader.sized_lines(text.stream), request.start.line):
        if line is None or line.removeprefix(codecs.BOM_UTF8).lstrip():
            yield offset, number, size, line or too_long(request, text.head, "line")
        offset += size
