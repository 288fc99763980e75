"""Finding the header and the delimiter of a CSV or TSV file, from its first lines.

The bytes are read as Latin-1 here, so that a character is a byte. `cell_text` decodes a cell.
"""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from corpora.core.errors import DataError, warn
from corpora.core.redaction import redact_url
from corpora.io.rows import Request, fields_of

MAX_LINES_ABOVE = 100
"""How far down a header may lie, below a title or comments."""
NUMBER = re.compile(r"\s*[-+]?\d+([.,]\d+)?\s*")

_DELIMITERS = ",;\t|"
_EXCEL_HINT = re.compile(rb"sep=(.)[\r\n]")
_COMMENT = re.compile(r"(#|//).*\S")  # a bare `#` is the name of a column of row numbers


class CsvLayout(NamedTuple):
    syntax: dict[str, Any]
    """The arguments of `csv.reader`."""
    header: Sequence[str]
    """Empty for a file without rows."""
    lines_above: int
    """The lines before the header, or before the first row if the file has no header."""


class _TopRow(NamedTuple):
    """A row near the top of the file, as it reads with one delimiter."""

    first_line: int
    end_line: int
    cells: list[str]
    syntax: dict[str, Any]

    @property
    def names(self) -> list[str]:
        return [cell.strip(' "').lower() for cell in self.cells]

    @property
    def is_comment(self) -> bool:
        return bool(_COMMENT.match(self.cells[0]))

    @property
    def is_spaced(self) -> bool:
        """Whether a space follows each delimiter, as in prose, or in a header that was typed as `id, text`."""
        return len(self.cells) > 1 and all(cell.startswith(" ") for cell in self.cells[1:])

    @property
    def has_number(self) -> bool:
        return any(map(NUMBER.fullmatch, self.cells))

    @property
    def num_filled(self) -> int:
        return sum(map(bool, self.names))


def find_layout(request: Request, head: bytes, usual_delimiter: str) -> CsvLayout:
    """Find the delimiter and the header.

    The header is the first row that names the required fields, or else the first row.
    """
    hint, given_header = _EXCEL_HINT.match(head), request.dialect.header
    delimiters = request.dialect.delimiter or (hint and hint[1].decode("latin-1")) or usual_delimiter + _DELIMITERS
    quoting = csv.QUOTE_NONE if request.dialect.quoting is False else csv.QUOTE_MINIMAL
    lines, top = head_lines(head), int(bool(hint))
    syntaxes = [{"delimiter": each, "quoting": quoting, "strict": True} for each in dict.fromkeys(delimiters)]
    first_rows = [row for syntax in syntaxes for row in islice(_top_rows(lines, top, syntax), 1)]
    if not first_rows:
        return CsvLayout(syntaxes[0], given_header or (), top)
    if given_header:
        return CsvLayout(max(first_rows, key=lambda row: len(row.cells) == len(given_header)).syntax, given_header, top)

    fields = {name.encode().decode("latin-1").lower(): needed for name, needed in fields_of(request.record).items()}
    required = {name for name, needed in fields.items() if needed}

    def best(rows: list[_TopRow]) -> _TopRow:
        return max(
            rows, key=lambda row: (not row.is_comment, -row.first_line, len(fields.keys() & row.names), len(row.cells))
        )

    row = best(first_rows)
    # Nearly always the first row is plainly the header, and the lines below need no look.
    if not required.issubset(row.names) or row.is_comment or row.is_spaced or row.num_filled == 1:
        readings = [list(_top_rows(lines, top, syntax)) for syntax in syntaxes]
        row = best(_possible_headers(readings, required) or first_rows)
        rows = readings[syntaxes.index(row.syntax)]
        if not request.start.offset and _follows_a_table_row(rows, rows.index(row)):
            warn(
                f"{redact_url(request.file.url)}: line {row.first_line + 1} is taken for the header, and the lines "
                "above it for a title. If they are rows of the table, name a column of its real header instead."
            )
    if row.is_spaced:
        cells = [cell.strip(' "') for cell in row.cells]
        return CsvLayout({**row.syntax, "skipinitialspace": True}, _column_names(request, cells), row.first_line)
    return CsvLayout(row.syntax, _column_names(request, row.cells), row.first_line)


def head_lines(head: bytes) -> list[str]:
    return list(io.StringIO(head.decode("latin-1"), newline=""))


def is_blank(cells: list[str]) -> bool:
    """Whether a row is an empty line or a spreadsheet's empty row.

    A lone `""` is not blank: it is how a table of one column stores an empty text.
    """
    return cells != [""] and not any(cell.strip(" \t") for cell in cells)


def cell_text(request: Request, cell: str) -> str:
    return cell if cell.isascii() else request.reader.decode_text(cell.encode("latin-1"))


def _top_rows(lines: list[str], first: int, syntax: dict[str, Any]) -> Iterator[_TopRow]:
    """Parse the first rows that are not blank. A line that is not valid CSV, such as a title, is simply split."""
    while first < min(len(lines), MAX_LINES_ABOVE + 1):
        parser = csv.reader(map(lines.__getitem__, range(first, len(lines))), **syntax)
        try:
            cells, end = next(parser), first + parser.line_num
        except csv.Error:
            cells, end = lines[first].rstrip("\r\n").split(syntax["delimiter"]), first + 1
        if not is_blank(cells):
            yield _TopRow(first, end, cells, syntax)
        first = end


def _possible_headers(readings: list[list[_TopRow]], required: set[str]) -> list[_TopRow]:
    """The header that each delimiter gives, if it gives one."""
    headers = [row for rows in readings if (row := _header_among(rows, required))]
    # Under the wrong delimiter, a line within a quoted cell looks like the header of a table of one column.
    spans = [range(row.first_line + 1, row.end_line) for rows in readings for row in rows if len(row.cells) > 1]
    return [row for row in headers if len(row.cells) > 1 or not any(row.first_line in span for span in spans)]


def _header_among(rows: list[_TopRow], required: set[str]) -> _TopRow | None:
    """The first row that names the required columns, and is neither a title that mentions them nor a row of data."""
    matches = [index for index, row in enumerate(rows) if required.issubset(row.names)]
    while len(matches) > 1 and _is_title(rows[matches[0] : matches[1]], rows[matches[1]]):
        del matches[0]
    if not matches:
        return None
    # In `id,kind` above `1,text`, the word is a value. To take that row for the header would read the wrong column.
    row = rows[matches[0]]
    fits = [_is_table_row(each, row) for each in rows[: matches[0]]]
    if any(fits) and NUMBER.fullmatch(row.cells[0]):
        return None
    is_in_wide_table = all(fits) and rows[0].num_filled == len(row.cells) > 2 and not rows[0].has_number
    looks_like_data = len(matches) > 1 or row.has_number or is_in_wide_table
    return None if looks_like_data and _follows_a_table_row(rows, matches[0]) else row


def _is_title(rows: list[_TopRow], header: _TopRow) -> bool:
    """Whether `rows`, of which the first mentions the columns, are a title or comments above the real `header`."""
    if header.has_number:
        return False
    title = rows[0]
    is_prose = title.num_filled == 1 < header.num_filled or (title.is_spaced and not header.is_spaced)
    return all(row.is_comment for row in rows) or (len(rows) == 1 and is_prose)


def _follows_a_table_row(rows: list[_TopRow], index: int) -> bool:
    """Whether the line directly above a row could be a row of the same table."""
    above, row = rows[index - 1], rows[index]
    return index > 0 and above.end_line == row.first_line and _is_table_row(above, row)


def _is_table_row(row: _TopRow, header: _TopRow) -> bool:
    """Whether a row is as wide as `header`, and is not a comment, prose with commas, or a title padded with commas."""
    is_full = len(row.cells) == len(header.cells) and 2 * row.num_filled > len(row.cells)
    return is_full and not row.is_comment and (header.is_spaced or not row.is_spaced)


def _column_names(request: Request, cells: list[str]) -> list[str]:
    """Return the names of the columns. A header such as `TEXT` counts as `text`, unless `text` is also there."""
    try:
        names = [cell_text(request, cell).strip() for cell in cells]
    except ValueError as error:
        raise DataError(f"{redact_url(request.file.url)}, in its header: {error}.") from None
    lacking = {name.lower(): name for name in fields_of(request.record) if name not in names}
    return [lacking.get(name.lower(), name) for name in names]
