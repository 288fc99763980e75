"""Telling a quoted cell of several lines from two stray quotation marks that swallow the rows between them.

Both are valid CSV. A program that quotes nothing writes `1<tab>"Hello` and, some rows later, `4<tab>a screen of 27"`,
and `csv` reads all of that as one row. So each row of several lines is also split as if nothing were quoted. If every
line then looks like a row of the table, the file reads in two ways, and the user has to choose. Where the rest of the
file speaks for the quoted reading, but does not prove it, a warning takes the place of the error.
"""

import csv
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from itertools import pairwise
from typing import Literal

from corpora.core.errors import DataError, warn
from corpora.core.redaction import redact_url
from corpora.io.csv_header import NUMBER, CsvLayout, head_lines
from corpora.io.rows import Request

QUOTING_REMEDY = "Correct it, or pass quoting=False if quotation marks are ordinary characters in this file"
_CHOICE = (
    "Pass quoting=False (--no-quoting) if quotation marks are ordinary characters in this file, or quoting=True "
    "(--quoting) if they enclose cells"
)
_INCHES = re.compile(r"\d$")
"""The end of a cell whose closing mark may be the one in `a screen of 27"`."""


class StrayQuotes:
    """Checks the rows of one file. It relies only on the row and the file's head, so every piece decides alike."""

    def __init__(self, request: Request, head: bytes, layout: CsvLayout) -> None:
        self._where = redact_url(request.file.url)
        self._head, self._layout = head, layout
        self._delimiter: str = layout.syntax["delimiter"]
        self._has_warned = False

    def check(self, lines: list[str], cells: list[str], line_number: int) -> None:
        """Raise or warn if the `lines` that gave the one row `cells` may well be a row each."""
        rows = self._as_plain_rows(lines)
        verdict = rows and self._verdict(rows, cells)
        if not verdict or (verdict == "possible" and self._has_warned):
            return
        span = f"{self._where}, lines {line_number} to {line_number + len(lines) - 1}"
        if verdict == "likely":
            raise DataError(f"{span} are one row with a quoted cell, or several with stray quotation marks. {_CHOICE}.")
        warn(f"{span} are read as one row with a quoted cell, but could be several rows. {_CHOICE}.")
        self._has_warned = True

    def _as_plain_rows(self, lines: list[str]) -> list[list[str]] | None:
        """The lines split at every delimiter, or None if one of them is too short for a row."""
        num_delimiters, rows = len(self._layout.header) - 1, []
        if lines[-1].count(self._delimiter) < num_delimiters:  # this settles most rows at once
            return None
        for line in filter(str.strip, lines):
            if line.count(self._delimiter) < num_delimiters:
                return None
            rows.append(line.rstrip("\r\n").split(self._delimiter))
        return rows if len(rows) > 1 else None

    def _verdict(self, rows: list[list[str]], cells: list[str]) -> Literal["likely", "possible", None]:
        """How likely it is that stray marks merged `rows` into `cells`."""
        width = len(self._layout.header)
        # Compare only the columns outside the quoted cell. The texts themselves may be anything.
        columns = {
            place: [row[place] for row in rows]
            for place, cell in enumerate(cells[:width])
            if "\n" not in cell and "\r" not in cell
        }
        counting = {place for place, column in columns.items() if _counts_up(column)}
        if counting and (not self._head_quotes_cells or counting & self._head_id_columns):
            return "likely"
        if any(any(row[width:]) for row in rows):  # as plain rows they are no table, but ids still suggest a merge
            return "possible" if any(map(_look_like_ids, columns.values())) else None
        merged = [cell for place, cell in enumerate(cells) if place not in columns]
        if width == 1:
            return self._verdict_for_one_column(cells)
        numbers = [{bool(NUMBER.fullmatch(cell)) for cell in column if cell} for column in columns.values()]
        is_uniform, is_prose = {True, False} not in numbers, all(map(self._is_prose, merged))
        if not self._head_quotes_cells:
            if not is_uniform and len(rows) == 2:
                return None
            return "possible" if is_prose and not self._head_has_bare_quote else "likely"
        # Among many quoted texts, some have a delimiter in each line by chance. So it takes more to refuse the file.
        if not is_uniform or (is_prose and {True} not in numbers):
            return None
        if is_prose or self._head_has_cell_of_several_lines:
            return "possible"
        is_telling = len(rows) > 2 or any(map(_INCHES.search, merged))
        return "likely" if is_telling and self._resemble_the_head(columns, cells) else "possible"

    def _verdict_for_one_column(self, cells: list[str]) -> Literal["likely", "possible", None]:
        """Any line at all is a row of such a table, so only the marks themselves can tell."""
        is_only_such_row = all(len(lines) == 1 or other == cells for lines, other in self._head_rows)
        is_inch_mark = is_only_such_row and _INCHES.search(cells[0])
        if self._head_quotes_cells:
            return "possible" if is_inch_mark else None
        return "likely" if is_inch_mark or self._head_has_bare_quote else "possible"

    def _is_prose(self, text: str) -> bool:
        """Whether each delimiter in a text is punctuation: it has a space after it, or separates thousands."""
        if self._delimiter not in ",;" or self._layout.syntax.get("skipinitialspace"):
            return False
        return not re.search(rf"{self._delimiter}(?!\s|(?<=\d,)\d{{3}}\b)", text)

    def _resemble_the_head(self, columns: dict[int, list[str]], cells: list[str]) -> bool:
        """Whether every value in `columns` has the form of a value that another row of the head has in that column."""
        others = [other for _, other in self._head_rows[1:] if len(other) == len(cells) and other != cells]
        return bool(columns) and all(
            set(map(_form_of, column)) <= {_form_of(other[place]) for other in others}
            for place, column in columns.items()
        )

    @cached_property
    def _head_rows(self) -> list[tuple[list[str], list[str]]]:
        """The lines and the cells of each row in the file's head, from the header on."""
        lines = head_lines(self._head)[self._layout.lines_above :]
        parser, rows, first = csv.reader(lines, **self._layout.syntax), [], 0
        with suppress(csv.Error):  # the head may end within a quoted cell
            for cells in parser:
                rows.append((lines[first : parser.line_num], cells))
                first = parser.line_num
        return rows

    @cached_property
    def _head_id_columns(self) -> set[int]:
        """The columns whose values in the head all differ, as row numbers do and labels do not."""
        columns = zip(*(cells for _, cells in self._head_rows if cells), strict=False)
        return {place for place, column in enumerate(columns) if len(set(column)) == len(column)}

    @cached_property
    def _head_has_cell_of_several_lines(self) -> bool:
        """Whether the head has a row of several lines that cannot be read as several rows."""
        return any(len(lines) > 1 and not self._as_plain_rows(lines) for lines, _ in self._head_rows)

    @cached_property
    def _head_has_bare_quote(self) -> bool:
        """Whether a cell holds a quotation mark that is not doubled, which no program that quotes would write."""
        return any(
            '"' in cell and '"{}"'.format(cell.replace('"', '""')) not in "".join(lines)
            for lines, cells in self._head_rows
            for cell in cells
        )

    @cached_property
    def _head_quotes_cells(self) -> bool:
        """Whether the head was written by a program that quotes: some row makes sense only if marks enclose cells."""
        width = len(self._layout.header)
        return not self._head_has_bare_quote and any(
            len(cells) == width
            and (
                any('"' in cell for cell in cells)
                or any(line.count(self._delimiter) != width - 1 for line in filter(str.strip, lines))
            )
            for lines, cells in self._head_rows
        )


def _form_of(cell: str) -> str:
    """`doc-17` and `page-3` both have the form `a-0`."""
    return re.sub(r"\d+", "0", re.sub(r"[^\W\d]+", "a", cell))


def _look_like_ids(column: Sequence[str]) -> bool:
    """Whether the cells all have one form, which includes a number."""
    return len(set(map(_form_of, column))) == 1 and "0" in _form_of(column[0])


def _counts_up(column: Sequence[str]) -> bool:
    """Whether the cells are consecutive whole numbers, as row numbers are."""
    if not all(cell.isdecimal() and len(cell) < 20 for cell in column):
        return False
    return all(int(after) == int(before) + 1 for before, after in pairwise(column))
