"""`corpora prompts`."""

from typing import Any

import click

from corpora.cli import flags


@click.command(short_help="Write prompts and code as CodeGeeX's training files.")
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option("--out", required=True, metavar="PREFIX", help="Writes PREFIX_input_ids, _attention_mask and _labels.")
@click.option("--tokenizer", required=True, metavar="NAME", help="A Hub name, a folder or a tokenizer.json.")
@click.option("--seq-len", type=int, help="A sample holds this many tokens and one more.  [default: 2048]")
@click.option(
    "--mode", metavar="MODE", help="pretrain leaves the prompts out; finetune keeps them.  [default: pretrain]"
)
@click.option("--language", metavar="KEY", help="Put CodeGeeX's tag before the code: python, cpp, go and so on.")
@click.option("--sliding-stride", type=int, help="Tokens between the windows of a long row.  [default: up to 200]")
@flags.switch("--discard-overlong", help="Drop and count the rows that do not fit one sample.")
@click.option("--prompt-field", metavar="NAME", help="The field that holds the prompt.  [default: prompt]")
@click.option("--code-field", metavar="NAME", help="The field that holds the code.  [default: code]")
@click.option("--eos-token", metavar="TEXT", help="The token that ends and pads the code.  [default: the EOS]")
@click.option(
    "--add-special-tokens/--no-add-special-tokens",
    default=True,
    help="Open each row with the tokenizer's BOS, if it adds one.  [default: yes]",
)
@click.option("--encoding", default="utf-8", metavar="NAME", help="The encoding of the files.  [default: utf-8]")
@click.option("--field", metavar="KEY", help="JSON: the key under which a file holds its records.")
@click.option("--quoting/--no-quoting", default=None, help="CSV and TSV: whether quotation marks enclose cells.")
@flags.on_error_flag
@flags.max_line_bytes_flag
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
