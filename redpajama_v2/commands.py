"""The commands under `corpora redpajama`."""

from typing import Any

import click

from corpora.cli import flags
from corpora.cli.groups import Commands

redpajama = Commands(
    "redpajama",
    {
        "download": "redpajama_v2.commands:download",
        "report": "corpora.cli.reporting:redpajama_report",
        "dedup": "redpajama_v2.dedup.command:dedup",
    },
    help="Mirror, examine and deduplicate RedPajama-V2.",
)


@click.command(short_help="Make a local mirror of a selection.")
@click.option("--out", required=True, metavar="DIR", help="The mirror's folder.")
@flags.name_flag
@flags.selection_flags
@flags.several(
    "--components", help="Of documents, quality_signals, duplicates and minhash.  [default: the first three]"
)
@flags.fetching_flags
@click.option("--workers", type=int, default=4, show_default=True, help="Files at a time.")
@flags.allow_large_flag
def download(out: str, workers: int, allow_large: bool, **options: Any) -> None:
    """Copy a selection of RedPajama-V2 to a local mirror for --data-dir. Run the same command again to resume."""
    from corpora.core.options import from_options
    from redpajama_v2.download import Original, download

    ledger = download(from_options(Original, flags.given(options)), out, workers=workers, allow_large=allow_large)
    click.echo(f"{out}: {ledger.files_read:,} files, all checked")
    for name, number in ledger.notes.items():
        click.echo(f"{name}: {number:,}")
    for reason, number in ledger.files_skipped.items():
        click.echo(f"files skipped, {reason}: {number:,}")
