"""CSV and TSV. A cell is the text that it holds: `NA`, `null` and `007` stay as they are."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import msgspec

from corpora.errors import DataError
from corpora.io.locations import shown
from corpora.io.records import BAD_ROW
from corpora.io.rows import Frame, Request, Rows, Text, fields_of, open_text, present_columns
from corpora.io.text_rows import latin1_lines

_DELIMITERS = ",;\t|"
_EXCEL_HINT = re.compile(rb"sep=(.)[\r\n]")
_HEADER_NOTE = " The header must be the first row, so remove any title or comment above it."
_QUOTING_REMEDY = "Correct it, or pass quoting=False if quotation marks are ordinary characters in this file"


@contextmanager
def open_delimited(request: Request, usual_delimiter: str) -> Iterator[Rows]:
    csv.field_size_limit(2**31 - 1)  # process-wide, and 128 KiB by default; `_frames` has its own limit
    with open_text(request) as text:
        hint = _EXCEL_HINT.match(text.head)
        told = request.dialect.delimiter or (hint and hint[1].decode("latin-1"))
        syntax, first_row = _first_row(request, text.head[hint.end() if hint else 0 :], told, usual_delimiter)
        delimiter, header = syntax["delimiter"], request.dialect.header or _header(request, first_row)
        columns = present_columns(request, header, _HEADER_NOTE) if first_row else []
        places = {name: header.index(name) for name in columns}

        def decode(cells: list[str]) -> Any:
            if len(cells) < len(header) or any(cells[len(header) :]):
                raise ValueError(
                    f"it has {len(cells)} cells between {delimiter!r}, but the columns are {list(header)}. Quote the "
                    f"cells that hold {delimiter!r}, pass delimiter=, or check whether the file is cut. "
                    f"The file starts with {text.head[:48]!r}"
                )
            values = {name: _cell(request, cells[place]) for name, place in places.items()}
            return msgspec.convert(values, request.record, strict=False)

        frames = _frames(request, text, syntax)
        for _ in range(0 if request.start.offset else bool(hint) + (request.dialect.header is None)):
            next(frames, None)
        yield Rows(frames, decode)


def _first_row(request: Request, head: bytes, told: str | None, usual: str) -> tuple[dict[str, Any], list[str]]:
    """The arguments of `csv.reader` that make the most sense of the first row, and that row."""
    quoting = csv.QUOTE_MINIMAL if request.dialect.quoting else csv.QUOTE_NONE
    wanted = {name.encode().decode("latin-1").lower() for name in fields_of(request.record)}
    header, readings = request.dialect.header, []
    for delimiter in told or dict.fromkeys(usual + _DELIMITERS):
        syntax: dict[str, Any] = {"delimiter": delimiter, "quoting": quoting, "strict": True}
        with suppress(csv.Error):
            rows = csv.reader(io.StringIO(head.decode("latin-1"), newline=""), **syntax)
            cells = next((cells for cells in rows if not _is_blank(cells)), [])
            num_wanted = len(wanted.intersection(cell.strip(' "').lower() for cell in cells))
            readings.append(((len(cells) == len(header), 0) if header else (num_wanted, len(cells)), syntax, cells))
    if not readings:
        raise DataError(f"{shown(request.file.url)} has a stray quotation mark in {head[:48]!r}. {_QUOTING_REMEDY}.")
    _, syntax, cells = max(readings, key=lambda reading: reading[0])
    if not header and cells[1:] and all(cell.startswith(" ") for cell in cells[1:]):  # typed as `id, text`
        return {**syntax, "skipinitialspace": True}, [cell.strip(' "') for cell in cells]
    return syntax, cells


def _header(request: Request, cells: list[str]) -> list[str]:
    """The columns' names. `TEXT` serves for the field `text`, unless another column has just that name."""
    try:
        names = [_cell(request, cell).strip() for cell in cells]
    except ValueError as error:
        raise DataError(f"{shown(request.file.url)}, in its header: {error}.") from None
    lacking = {name.lower(): name for name in fields_of(request.record) if name not in names}
    return [lacking.get(name.lower(), name) for name in names]


def _frames(request: Request, text: Text, syntax: dict[str, Any]) -> Iterator[Frame]:
    start = end = text.offset
    reader, where = request.reader, shown(request.file.url)

    def lines() -> Iterator[str]:
        nonlocal end
        for size, line in latin1_lines(request, text):
            end += size
            if line is None or end - start > reader.max_line_bytes + 1:
                error = reader.too_long("row")
                raise DataError(f"{where}, line {number}: {error}.", error.reason)
            yield line

    parser = csv.reader(lines(), **syntax)
    while True:
        start, number = end, request.start.line + parser.line_num
        try:
            cells = next(parser, None)
        except csv.Error as error:
            if "end of data" in str(error):
                raise DataError(
                    f"{where}, line {number}: a quotation is never closed. Either the file, which starts with "
                    f"{text.head[:48]!r}, is cut, or the mark is a stray one. {_QUOTING_REMEDY}."
                ) from None
            cause = f"a quotation mark is out of place ({error}). {_QUOTING_REMEDY}"
            if request.start.line + parser.line_num > number + 1:  # nobody can tell how many rows it swallowed
                raise DataError(f"{where}, from line {number}: {cause}.") from None
            yield start, number, end - start, DataError(cause, BAD_ROW)
            continue
        if cells is None:
            return
        if not _is_blank(cells):
            yield start, number, end - start, cells


def _is_blank(cells: list[str]) -> bool:
    """An empty line, or a spreadsheet's empty row. A lone `""` is how a table of one column holds an empty text."""
    return cells != [""] and not any(cell.strip(" \t") for cell in cells)


def _cell(request: Request, cell: str) -> str:
    return cell if cell.isascii() else request.reader.decode_text(cell.encode("latin-1"))
