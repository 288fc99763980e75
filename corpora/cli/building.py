"""`corpora build`."""

from pathlib import Path
from typing import Any

import click

import corpora
from corpora.cli import flags
from corpora.cli.sources import pop_sources, reading_flags, source_arguments
from corpora.cli.terminal import print_lines
from corpora.cli.token_files import source_ledger_lines
from corpora.cli.topics import TopicCommand, flags_of


def build_flags() -> list[click.Option]:
    from corpora.builds.planning import BuildSettings
    from corpora.routing import Tokenizing

    return [*flags_of(BuildSettings, "Shards"), *flags_of(Tokenizing, "Tokenizing"), *reading_flags()]


build_arguments = flags.together(
    source_arguments,
    click.option("--no-tokenizer", is_flag=True, help="Write the documents themselves, as Parquet."),
)


@click.command(cls=TopicCommand, more_flags=build_flags, short_help="Write sources as token files.")
@click.option("--out", required=True, metavar="DIR", help="The build's folder.")
@build_arguments
@flags.allow_large_flag
@flags.overwrite_flag
@flags.executor_flags
def build(out: str, **options: Any) -> None:
    """Write each SOURCE as token files, and print the ledger. Run the same command again to resume.

    SOURCE is a name (redpajama_v2, redpajama_v2:demo, c4, c4:realnewslike, pile, wikitext-2-raw-v1, fineweb-edu), a
    Hub dataset (hf:org/name), or files, folders, globs and URLs.
    """
    from corpora.io.unfinished import VALIDATION_SPLITS
    from corpora.jobs.workspace import output_folder
    from corpora.token_files.manifest import read_manifest

    executor = flags.pop_executor(options)
    sources, arguments = library_arguments(options)
    corpora.build(sources, out, **executor, **arguments)
    for split in VALIDATION_SPLITS if "validation" in arguments else [""]:
        manifest = read_manifest(output_folder(out) / split)
        click.echo(f"{Path(out, split)}: {len(manifest.shards):,} {manifest.format} shard(s)\n{manifest.counts()}")
        print_lines(source_ledger_lines(manifest.counts_by_source()))
        num_tokens = sum(share.num_tokens for share in manifest.shares)
        for share in manifest.shares if num_tokens and ("max_tokens" in arguments or len(manifest.sources) > 1) else []:
            name = f"{share.source} {share.stratum}".strip()
            click.echo(f"share of {name}: {share.num_tokens / num_tokens:.1%} ({share.num_tokens:,} tokens)")
    if (tokenizer := manifest.tokenizer) and any(source.eos != "none" for source in manifest.sources):
        spelling = f"{tokenizer.eos_token} " if tokenizer.eos_token else ""  # version 1 does not record it
        click.echo(f"EOS token: {spelling}(id {tokenizer.eos_id})")


def library_arguments(options: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    """The values of `build_arguments` and `build_flags` as the `sources` and the keywords of `corpora.build`."""
    arguments = flags.given(options)
    sources = pop_sources(arguments)
    if arguments.pop("no_tokenizer") and arguments.setdefault("tokenizer", None):
        raise corpora.OptionError("--tokenizer and --no-tokenizer contradict each other. Give one of them.")
    return sources, arguments
