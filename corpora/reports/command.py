"""`corpora redpajama report`."""

from typing import Any

import click

from corpora.cli import flags


@click.command(short_help="Write a page for choosing filters.")
@click.option("--out", required=True, metavar="PAGE", help="The HTML page to write.")
@flags.name_flag
@flags.selection_flags
@flags.filter_flags
@click.option("--exclude", metavar="DIR", help="Count what a drop list of `corpora redpajama dedup` removes, too.")
@flags.reading_flags
@click.option("--workers", type=int, help="Processes on this machine.  [default: every core]")
@flags.allow_large_flag
@flags.json_flag
def report(out: str, workers: int | None, allow_large: bool, as_json: bool, **options: Any) -> None:
    """Show each signal's distribution and what each filter removes, on a page that works offline.

    On the page, drag thresholds and copy their flags. The page, or what --json prints, serves as the --report for
    rules such as 'ccnet_perplexity < p30'.
    """
    import msgspec

    from corpora.core.options import from_options
    from corpora.reports.run import write_report
    from corpora.reports.subject import Subject
    from corpora.reports.terminal import summary

    result = write_report(from_options(Subject, flags.given(options)), out, workers=workers, allow_large=allow_large)
    if as_json:
        flags.print_json(msgspec.to_builtins(result))
    else:
        click.echo(f"{summary(result)}\npage: {out}")
