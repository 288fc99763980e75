"""Texts and file names come from anywhere, and must not steer the terminal."""

from collections.abc import Iterable

import click


def print_lines(lines: Iterable[str], *, err: bool = False) -> None:
    """Each as one line, with its control characters spelt out."""
    for line in lines:
        click.echo("".join(each if each.isprintable() else repr(each)[1:-1] for each in line), err=err)
