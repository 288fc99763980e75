"""`corpora build`."""

import json
import re
from pathlib import Path
from typing import Any

import click

import corpora
from corpora.cli import flags


def _unescaped(text: str) -> str:
    """A shell passes a backslash and a letter where its user means a newline or a tab."""
    return text.replace("\\n", "\n").replace("\\t", "\t")


build_flags = flags.together(
    click.argument("source", nargs=-1),
    click.option(
        "--sources",
        "sources_file",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="A YAML or JSON list of sources, each a mapping of `source` and its own options.",
    ),
    click.option("--split", help="The split of each source.  [default: train]"),
    click.option("--tokenizer", metavar="NAME", help="A Hub name, folder or file.  [default: openai-community/gpt2]"),
    click.option("--no-tokenizer", is_flag=True, help="Write the documents themselves, as Parquet."),
    click.option(
        "--format", type=click.Choice(["megatron", "llmc", "parquet"]), help="Of the shards.  [default: megatron]"
    ),
    click.option(
        "--eos", type=click.Choice(["after", "before", "none"]), help="Where a document's EOS goes.  [default: after]"
    ),
    flags.eos_token_flag,
    click.option(
        "--add-special-tokens/--no-add-special-tokens", default=None, help="The tokenizer's template.  [default: on]"
    ),
    click.option(
        "--split-special-tokens/--no-split-special-tokens",
        default=None,
        help="Read a literal <|endoftext|> as ordinary text.  [default: on, except for WikiText]",
    ),
    click.option("--shard-size", type=flags.Count(), help="Tokens in a shard.  [default: 100M]"),
    click.option("--validation", type=float, metavar="FRACTION", help="Hold out this share of the documents."),
    click.option(
        "--max-tokens", type=flags.Count(), help="At most this many tokens, shared among the sources by size."
    ),
    click.option("--seed", type=int, help="The seed of the order in which it takes units.  [default: 0]"),
    flags.reading_flags,
    flags.selection_flags,
    flags.filter_flags,
    click.option(
        "--step", "steps", multiple=True, metavar="STEP", help="A rule, recipe, built-in step or FILE.py:NAME."
    ),
    flags.switch("--dropped", help="With --no-tokenizer: the dropped documents, each with its reason."),
    click.option("--exclude", metavar="DIR", help="Drop the near-duplicates that `corpora redpajama dedup` found."),
    flags.switch("--typed", help="With --no-tokenizer: RedPajama-V2's fields and signals as real columns."),
    flags.several("--columns", help="With --no-tokenizer: only these columns of RedPajama-V2."),
    flags.switch("--articles", help="WikiText: an article is a document."),
    click.option("--join", type=_unescaped, metavar="TEXT", help="WikiText: one document, of rows joined by TEXT."),
    click.option("--subset", help="C4: en, realnewslike, a language of mC4, and so on."),
    flags.several("--pile-sets", help="The Pile: only these of its sets."),
    click.option("--text-column", metavar="NAME", help="Files: the column that holds the text.  [default: text]"),
    click.option("--field", metavar="NAME", help="JSON files: the key under which the list of rows lies."),
    click.option("--encoding", help="Files: their text encoding.  [default: utf-8]"),
    click.option("--file-format", metavar="NAME", help="Files: json, parquet, arrow, csv, tsv or text."),
    click.option("--sample-by", metavar="UNIT", help="Text files: document, paragraph or line.  [default: document]"),
    click.option("--delimiter", type=_unescaped, metavar="CHAR", help="CSV and TSV: what separates cells."),
    click.option("--quoting/--no-quoting", default=None, help="CSV and TSV: whether quotation marks enclose cells."),
)


@click.command(short_help="Write sources as token files.")
@click.option("--out", required=True, metavar="DIR", help="The build's folder.")
@build_flags
@flags.allow_large_flag
@flags.overwrite_flag
@flags.executor_flags
def build(out: str, **options: Any) -> None:
    """Write each SOURCE as token files, and print the ledger. Run the same command again to resume.

    SOURCE is a name (redpajama_v2, redpajama_v2:demo, c4, c4:realnewslike, pile, wikitext-2-raw-v1), or files,
    folders, globs and URLs.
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
        num_tokens = sum(share.num_tokens for share in manifest.shares)
        for share in manifest.shares if num_tokens and ("max_tokens" in arguments or len(manifest.sources) > 1) else []:
            name = f"{share.source} {share.stratum}".strip()
            click.echo(f"share of {name}: {share.num_tokens / num_tokens:.1%} ({share.num_tokens:,} tokens)")
    if (tokenizer := manifest.tokenizer) and any(source.eos != "none" for source in manifest.sources):
        spelling = f"{tokenizer.eos_token} " if tokenizer.eos_token else ""  # version 1 does not record it
        click.echo(f"EOS token: {spelling}(id {tokenizer.eos_id})")


def library_arguments(options: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    """The values of `build_flags` as the `sources` and the keywords of `corpora.build`."""
    arguments = flags.given(options)
    sources = list(arguments.pop("source", ()))
    if "sources_file" in arguments:
        sources += _read_sources(arguments.pop("sources_file"))
    if arguments.pop("no_tokenizer") and arguments.setdefault("tokenizer", None):
        raise corpora.OptionError("--tokenizer and --no-tokenizer contradict each other. Give one of them.")
    return sources, arguments


def _read_sources(path: Path) -> list[Any]:
    import yaml

    class Loader(yaml.SafeLoader):
        """Shards are written as 0010, which YAML would take for an octal 8."""

    Loader.add_implicit_resolver("tag:yaml.org,2002:int", re.compile(r"0\d+$"), "0")
    Loader.add_constructor("tag:yaml.org,2002:int", lambda _, node: int(node.value))
    is_json = path.suffix.lower() == ".json"
    try:
        entries = json.loads(path.read_bytes()) if is_json else yaml.load(path.read_bytes(), Loader)
    except (yaml.YAMLError, ValueError) as error:
        cause = " ".join(str(error).split())
        raise corpora.OptionError(f"{path} is not valid {'JSON' if is_json else 'YAML'}: {cause}") from None
    if not isinstance(entries, list) or not all(isinstance(entry, dict | str) for entry in entries):
        raise corpora.OptionError(f"{path} must hold a list of mappings, such as `- {{source: c4, num_shards: 2}}`.")
    # A key may be spelt as its flag is.
    return [
        {{"filter": "filters"}.get(key, str(key).replace("-", "_")): value for key, value in entry.items()}
        if isinstance(entry, dict)
        else entry
        for entry in entries
    ]
