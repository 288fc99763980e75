"""`corpora evalfile`."""

from typing import Any

import click

from corpora.cli.flags import given
from corpora.cli.topics import TopicCommand, flags_of
from corpora.registry import DEFAULT_TOKENIZER


def _reading_flags() -> list[click.Option]:
    from corpora.sources.multiple_choice import Mmlu

    return flags_of(Mmlu, "Reading")  # HellaSwag's options, and `subjects`


@click.command(cls=TopicCommand, more_flags=_reading_flags)
@click.argument("name", type=click.Choice(["hellaswag", "mmlu"]))
@click.option("--out", required=True, type=click.Path(dir_okay=False), help="The eval file to write.")
@click.option("--split", metavar="NAME", help="A split with labels.  [default: hellaswag's validation; mmlu's test]")
@click.option(
    "--tokenizer",
    metavar="NAME",
    default=DEFAULT_TOKENIZER,
    show_default=True,
    help="That of the model to score. Its ids must be below 65,535.",
)
def evalfile(name: str, out: str, split: str | None, tokenizer: str, **options: Any) -> None:
    """Write HellaSwag or MMLU as an llm.c eval file."""
    from corpora.core.options import from_options
    from corpora.export.evalfile import write_questions
    from corpora.llmc.evalfiles import EvalFile
    from corpora.sources.multiple_choice import HellaSwag, Mmlu
    from corpora.tokenization.tokenizer import load_tokenizer

    if options["subjects"] and name != "mmlu":
        raise click.UsageError("--subjects goes with mmlu.")
    kind = HellaSwag if name == "hellaswag" else Mmlu
    source = from_options(kind, {"name": name, **given(options)})
    click.echo(write_questions(source, split, load_tokenizer(tokenizer), out))
    click.echo(f"The longest row of {out} has {EvalFile(out).lengths.max():,} tokens.")
