"""The commands under `corpora redpajama`."""

from typing import Any

import click

from corpora.cli import flags
from corpora.cli.groups import Commands
from corpora.cli.topics import TopicCommand, flags_of

redpajama = Commands(
    "redpajama",
    {
        "download": "redpajama_v2.commands:download",
        "report": "corpora.cli.reporting:redpajama_report",
        "dedup": "corpora.cli.deduplicating:redpajama_dedup",
    },
    help="Mirror, examine and deduplicate RedPajama-V2.",
)


def _selection_flags() -> list[click.Option]:
    from corpora.sources.base import Source
    from redpajama_v2.selection import Selection

    return [*flags_of(Selection, "Selection"), *flags_of(Source, "Fetching", without=["max_line_bytes"])]


@click.command(cls=TopicCommand, more_flags=_selection_flags, short_help="Make a local mirror of a selection.")
@click.option("--out", required=True, metavar="DIR", help="The mirror's folder.")
@flags.name_flag
@flags.several(
    "--components", help="Of documents, quality_signals, duplicates and minhash.  [default: the first three]"
)
@click.option("--workers", type=int, default=4, show_default=True, help="Files at a time.")
@flags.allow_large_flag
def download(out: str, components: list[str] | None, workers: int, allow_large: bool, **options: Any) -> None:
    """Copy a selection of RedPajama-V2 to a local mirror for --data-dir. Run the same command again to resume."""
    from corpora.core.options import from_options
    from redpajama_v2.download import download
    from redpajama_v2.source import RedPajama

    source = from_options(RedPajama, flags.given(options))
    ledger = download(source, out, workers=workers, components=components or (), allow_large=allow_large)
    click.echo(f"{out}: {ledger.files_read:,} files, all checked")
    for name, number in ledger.notes.items():
        click.echo(f"{name}: {number:,}")
    for reason, number in ledger.files_skipped.items():
        click.echo(f"files skipped, {reason}: {number:,}")
