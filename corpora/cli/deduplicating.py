"""`corpora dedup`, and `corpora redpajama dedup`, which is the same with the source preset."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

import corpora
from corpora.cli import flags
from corpora.cli.sources import pop_sources, reading_flags, source_arguments
from corpora.cli.terminal import print_lines
from corpora.cli.topics import TopicCommand, flags_of
from corpora.registry import SOURCES, resolve

if TYPE_CHECKING:
    from corpora.steps.drop_list import Summary


_NOT_FOR_DEDUP = ("columns", "dropped", "typed")


def _source_flags() -> list[click.Option]:
    return reading_flags(without=_NOT_FOR_DEDUP)


def _redpajama_flags() -> list[click.Option]:
    from corpora.steps.cleaning import Cleaning

    own = flags_of(resolve(SOURCES["redpajama_v2"]), "Reading", without=_NOT_FOR_DEDUP)
    return [*flags_of(Cleaning, "Cleaning", without=_NOT_FOR_DEDUP), *own]


dedup_flags = flags.together(
    click.option("--out", required=True, metavar="DIR", help="The drop list's folder."),
    click.option("--similarity", type=float, help="0.7, 0.8, 0.9 or 1.0.  [default: 0.8]"),
    click.option("--exact", is_flag=True, help="Compare the bytes of the texts, in place of MinHash signatures."),
    click.option(
        "--ngram", type=int, help="The words in a shingle. Computes signatures, also for RedPajama-V2.  [default: 5]"
    ),
    click.option("--memory", metavar="SIZE", help="For all workers of this machine, or of each job.  [default: 2GB]"),
    flags.overwrite_flag,
    flags.allow_large_flag,
    flags.json_flag,
    flags.executor_flags,
)


@click.command(cls=TopicCommand, more_flags=_source_flags, short_help="Find duplicates, and write a drop list.")
@source_arguments
@dedup_flags
def dedup(**options: Any) -> None:
    """Find the duplicates among every SOURCE, and write a drop list for --exclude.

    Only the documents that pass the filters and steps take part, and the first of each cluster survives. Run the same
    command again to resume.
    """
    _run(pop_sources(options), options)


@click.command(
    "dedup", cls=TopicCommand, more_flags=_redpajama_flags, short_help="Find near duplicates, and write a drop list."
)
@flags.name_flag
@dedup_flags
def redpajama_dedup(name: str, **options: Any) -> None:
    """Find near duplicates, and write a drop list for --exclude. It is `corpora dedup redpajama_v2:NAME`."""
    _run(["redpajama_v2" if name == "default" else f"redpajama_v2:{name}"], options)


def _run(sources: list[Any], options: dict[str, Any]) -> None:
    """Run `corpora.dedup` with the values of the flags, and print what it found."""
    import msgspec

    from corpora.jobs.workspace import output_folder
    from corpora.steps.drop_list_versions import open_drop_list

    out, as_json, execution = options.pop("out"), options.pop("as_json"), flags.pop_executor(options)
    ledger = corpora.dedup(sources, out, **execution, **flags.given(options))
    summary = open_drop_list(output_folder(out)).summary
    if as_json:
        found = {name: getattr(summary, name) for name in ("num_clusters", "losses", "largest_clusters")}
        flags.print_json({**ledger, **msgspec.to_builtins(found)})
    else:
        print_lines([f"{out}: {summary.num_clusters:,} cluster(s)", *str(ledger).split("\n"), *_findings(summary)])
        if summary.losses and len(sources) > len(summary.settings.sources):
            print_lines(["", "The paths were one source. To see what each lost to each, list them in --sources."])


def _findings(summary: "Summary") -> Iterator[str]:
    has_several = len(summary.settings.sources) > 1
    if summary.losses:
        yield from ("", "Documents that each source lost:")
        width = max(len(f"{loss.num_documents:,}") for loss in summary.losses)
        for loss in summary.losses:
            winner = "itself" if loss.to == loss.source else loss.to
            yield f"  {loss.num_documents:>{width},}  {loss.source} to {winner}"
    if summary.largest_clusters:
        yield from ("", "The largest clusters, and their survivors:")
        width = len(f"{summary.largest_clusters[0].num_documents:,}")
        for cluster in summary.largest_clusters:
            survivor = f"{cluster.source}: {cluster.doc_id}" if has_several else cluster.doc_id
            yield f"  {cluster.num_documents:>{width},}  {survivor}  {cluster.text or ''}".rstrip()
