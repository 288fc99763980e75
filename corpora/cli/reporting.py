"""`corpora report`, and `corpora redpajama report`, which is the same with the source preset."""

from typing import Any

import click

import corpora
from corpora.cli import flags
from corpora.cli.sources import pop_sources, reading_flags, source_arguments
from corpora.cli.topics import Count, TopicCommand, flags_of
from corpora.registry import SOURCES, resolve

_NOT_FOR_REPORTS = ("dropped",)

report_flags = flags.together(
    click.option("--out", required=True, metavar="PAGE", help="The HTML page to write."),
    click.option("--max-documents", type=Count(), help="Read only this many, from units that are chosen at random."),
    click.option("--seed", type=int, help="Decides which units those are.  [default: 0]"),
    click.option("--workers", type=int, help="Processes on this machine.  [default: every core]"),
    flags.allow_large_flag,
    flags.json_flag,
)


def _redpajama_flags() -> list[click.Option]:
    from corpora.steps.cleaning import Cleaning

    own = flags_of(resolve(SOURCES["redpajama_v2"]), "Reading", without=["typed"])
    return [*flags_of(Cleaning, "Cleaning", without=[*_NOT_FOR_REPORTS, "columns"]), *own]


@click.command(
    cls=TopicCommand,
    more_flags=lambda: reading_flags(without=[*_NOT_FOR_REPORTS, "typed"]),
    short_help="Write a page for choosing filters.",
)
@source_arguments
@report_flags
def report(**options: Any) -> None:
    """Show how each SOURCE's signals and columns are distributed, and what each filter and step removes.

    The page works offline. On it, drag thresholds and copy the command that applies them. The page, or what --json
    prints, serves as the --report for rules such as 'score >= p30'.
    """
    _run(pop_sources(options), **flags.given(options))


@click.command("report", cls=TopicCommand, more_flags=_redpajama_flags, short_help="Write a page for choosing filters.")
@flags.name_flag
@report_flags
def redpajama_report(name: str, **options: Any) -> None:
    """Show how each signal is distributed, and what each filter removes. It is `corpora report redpajama_v2:NAME`."""
    _run(["redpajama_v2" if name == "default" else f"redpajama_v2:{name}"], **flags.given(options))


def _run(sources: list[Any], out: str, as_json: bool, **options: Any) -> None:
    from corpora.reports.terminal import summary

    numbers = corpora.report(sources, out, **options)
    if as_json:
        flags.print_json(numbers)
    else:
        click.echo(f"{summary(numbers)}\npage: {out}")
