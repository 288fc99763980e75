"""Tables as plain text, for a terminal."""

import unicodedata
from collections.abc import Sequence


def table_lines(rows: Sequence[Sequence[str]], *, numeric: bool = False) -> list[str]:
    """A line for each row, in columns that line up on the left. With `numeric`, all but the first do on the right."""
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        cells = []
        for column, (cell, width) in enumerate(zip(row, widths, strict=True)):
            padding = " " * (width - _width(cell))
            cells.append(padding + cell if numeric and column else cell + padding)
        lines.append("  ".join(cells).rstrip())
    return lines


def _width(text: str) -> int:
    """A terminal gives two columns to a Chinese or Japanese character."""
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)
