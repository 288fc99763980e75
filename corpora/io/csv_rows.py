"""CSV and TSV. A cell is the text that it holds: `NA`, `null` and `007` stay as they are."""

import csv
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

import msgspec

from corpora.core.errors import DataError
from corpora.core.redaction import redact_url
from corpora.io.csv_header import CsvLayout, cell_text, find_layout, is_blank
from corpora.io.csv_quotes import QUOTING_REMEDY, StrayQuotes
from corpora.io.records import BAD_ROW
from corpora.io.rows import Frame, OpenText, Request, Rows, open_text, present_columns
from corpora.io.text_rows import latin1_lines


@contextmanager
def open_delimited(request: Request, usual_delimiter: str) -> Iterator[Rows]:
    csv.field_size_limit(2**31 - 1)  # process-wide, and 128 KiB by default; `_frames` has its own limit
    with open_text(request) as text:
        layout = find_layout(request, text.head, usual_delimiter)
        delimiter, header = layout.syntax["delimiter"], layout.header
        places = {name: header.index(name) for name in (present_columns(request, header) if header else [])}

        def decode(cells: list[str]) -> Any:
            if len(cells) < len(header) or any(cells[len(header) :]):
                raise ValueError(
                    f"it has {len(cells)} cells between {delimiter!r}, but the columns are {list(header)}. Quote the "
                    f"cells that hold {delimiter!r}, pass delimiter= or quoting=False, or check whether the file is "
                    f"cut. The file starts with {text.head[:48]!r}"
                )
            values = {name: cell_text(request, cells[place]) for name, place in places.items()}
            return msgspec.convert(values, request.record, strict=False)

        def all_columns(cells: list[str]) -> dict[str, str]:
            decode(cells)  # the cells of a bad row may be in the wrong columns
            return {name: cell for name, cell in zip(header, cells, strict=False) if name}

        frames = _frames(request, text, layout)
        if not request.start.offset and request.dialect.header is None:
            next(frames, None)
        yield Rows(frames, decode, all_columns)


def _frames(request: Request, text: OpenText, layout: CsvLayout) -> Iterator[Frame]:
    start = end = text.offset
    reader, where = request.reader, redact_url(request.file.url)
    stray_quotes = StrayQuotes(request, text.head, layout)
    all_lines, row_lines = latin1_lines(request, text), list[str]()
    first_line = request.start.line
    for size, _ in islice(all_lines, 0 if request.start.offset else layout.lines_above):
        end += size
        first_line += 1

    def lines() -> Iterator[str]:
        nonlocal end
        for size, line in all_lines:
            end += size
            if line is None or end - start > reader.max_line_bytes + 1:
                error = reader.too_long("row")
                raise DataError(f"{where}, line {number}: {error}.", error.reason)
            row_lines.append(line)
            yield line

    parser = csv.reader(lines(), **layout.syntax)
    while True:
        start, number = end, first_line + parser.line_num
        row_lines.clear()
        try:
            cells = next(parser, None)
        except csv.Error as error:
            if "end of data" in str(error):  # the csv module has one class for all its errors
                raise DataError(
                    f"{where}, line {number}: a quotation is never closed. Either the file, which starts with "
                    f"{text.head[:48]!r}, is cut, or the mark is a stray one. {QUOTING_REMEDY}."
                ) from None
            cause = f"a quotation mark is out of place ({error}). {QUOTING_REMEDY}"
            if len(row_lines) > 1:  # nobody can tell how many rows it swallowed
                raise DataError(f"{where}, from line {number}: {cause}.") from None
            yield start, number, end - start, DataError(cause, BAD_ROW)
            continue
        if cells is None:
            return
        if len(row_lines) > 1 and request.dialect.quoting is None:
            stray_quotes.check(row_lines, cells, number)
        if not is_blank(cells):
            yield start, number, end - start, cells
