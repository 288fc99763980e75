"""`corpora redpajama dedup`."""

import re
from typing import Any

import click

from corpora.cli import flags


class Size(click.ParamType):  # type: ignore[type-arg]
    """Bytes: 500MB and 4G count in thousands, and 512MiB in 1,024s."""

    name = "size"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        match = re.fullmatch(r"(\d+(?:\.\d+)?) *([KMGT]?)(I?)B?", str(value).strip().upper())
        if not match:
            self.fail(f"{value!r} is not a size such as 500MB, 4GB or 1.5GiB.", param, ctx)
        return round(float(match[1]) * (1024 if match[3] else 1000) ** ["", "K", "M", "G", "T"].index(match[2]))


@click.command(short_help="Find near duplicates, and write a drop list.")
@click.option("--out", required=True, metavar="DIR", help="The drop list's folder.")
@click.option("--similarity", required=True, type=float, help="0.7, 0.8, 0.9 or 1.0. The paper used 0.8.")
@flags.name_flag
@flags.selection_flags
@flags.filter_flags
@flags.reading_flags
@click.option(
    "--memory", type=Size(), default="2GB", show_default=True, help="For all workers of this machine, or of each job."
)
@flags.executor_flags
@flags.overwrite_flag
@flags.allow_large_flag
@flags.json_flag
def dedup(
    out: str, similarity: float, memory: int, overwrite: bool, allow_large: bool, as_json: bool, **options: Any
) -> None:
    """Find near duplicates from the MinHash signatures, and write a drop list for --exclude.

    With --filter or --dedup, only the documents that pass take part. Run it again to resume.
    """
    from corpora.core.accounting import Ledger
    from corpora.core.options import from_options
    from corpora.deduplication.inputs import Inputs
    from corpora.deduplication.run import deduplicate

    execution = flags.pop_executor(options)
    inputs = from_options(Inputs, flags.given(options))
    summary = deduplicate(
        inputs, out, similarity=similarity, memory=memory, overwrite=overwrite, allow_large=allow_large, **execution
    )
    if as_json:
        flags.print_json({**summary.ledger, "num_clusters": summary.num_clusters})
    else:
        click.echo(f"{out}: {summary.num_clusters:,} cluster(s)\n{Ledger(**summary.ledger)}")
