"""Rows of tokens as plain text, for `corpora show` and `corpora coconut show`."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from corpora.core.tables import table_lines

TRAINED, PADDING = "T", "."


class DrawnRow(NamedTuple):
    """One row of a batch. Each sequence has an entry for each token."""

    title: str
    symbols: str
    """A character that says what the token is, such as `TRAINED`."""
    cells: Sequence[str]
    """How the table writes the token."""
    numbers: Mapping[str, Sequence[int]]
    """Further columns of the table, such as labels, by their headings."""


def draw_tokens(rows: Sequence[DrawnRow], legend: Mapping[str, str]) -> list[str]:
    """First an outline with a character for each token, then `legend`, then a table with a line for each token."""
    width = max(len(row.symbols) for row in rows)
    columns = [["column", *map(str, range(width))]]
    for row in rows:
        blanks = [""] * (width - len(row.symbols))
        columns.append([f"| {cell}" for cell in (row.title, *row.cells, *blanks)])
        columns += [[heading, *map(str, values), *blanks] for heading, values in row.numbers.items()]
    outline = table_lines([[row.title, row.symbols] for row in rows])
    return [*outline, "", draw_legend(legend), "", *table_lines(list(zip(*columns, strict=True)))]


def draw_legend(legend: Mapping[str, str]) -> str:
    return "   ".join(f"{symbol} {meaning}" for symbol, meaning in legend.items())
