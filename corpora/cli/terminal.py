"""Printing texts and file names safely. They may hold control characters, which a terminal would obey."""

from collections.abc import Iterable

import click


def print_lines(lines: Iterable[str], *, err: bool = False) -> None:
    """Print each string as one line, with its control characters escaped."""
    for line in lines:
        click.echo("".join(each if each.isprintable() else repr(each)[1:-1] for each in line), err=err)
