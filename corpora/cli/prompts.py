"""`corpora prompts`."""

from typing import Any

import click

from corpora.cli import flags
from corpora.cli.topics import TopicCommand, flags_of


def _sample_flags() -> list[click.Option]:
    from corpora.export.prompts import Prompts

    return flags_of(Prompts, "Rows and samples")


@click.command(
    cls=TopicCommand, more_flags=_sample_flags, short_help="Write prompts and code as CodeGeeX's training files."
)
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option("--out", required=True, metavar="PREFIX", help="Writes PREFIX_input_ids, _attention_mask and _labels.")
@click.option("--tokenizer", required=True, metavar="NAME", help="A Hub name, a folder or a tokenizer.json.")
@click.option("--eos-token", metavar="TEXT", help="The token that ends and pads the code.  [default: the EOS]")
@click.option(
    "--add-special-tokens/--no-add-special-tokens",
    default=True,
    help="Open each row with the tokenizer's BOS, if it adds one.  [default: yes]",
)
@click.option("--encoding", default="utf-8", metavar="NAME", help="The encoding of the files.  [default: utf-8]")
@click.option("--field", metavar="KEY", help="JSON: the key under which a file holds its records.")
@click.option("--quoting/--no-quoting", default=None, help="CSV and TSV: whether quotation marks enclose cells.")
def prompts(
    files: tuple[str, ...],
    out: str,
    tokenizer: str,
    eos_token: str | None,
    add_special_tokens: bool,
    encoding: str,
    field: str | None,
    quoting: bool | None,
    **options: Any,
) -> None:
    """Turn rows of prompts and code into CodeGeeX's ids, masks and labels.

    FILE is JSON Lines, JSON, CSV or Parquet, a glob or a folder.
    """
    from corpora.export.prompts import Prompts, write_triple
    from corpora.io.rows import Dialect
    from corpora.tokenization.tokenizer import load_tokenizer

    settings, dialect = Prompts(**flags.given(options)), Dialect(encoding=encoding, field=field, quoting=quoting)
    loaded = load_tokenizer(tokenizer, add_special_tokens=add_special_tokens, eos_token=eos_token)
    click.echo(write_triple(files, out, loaded, settings, dialect))
