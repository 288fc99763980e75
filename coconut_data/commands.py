"""`corpora coconut`: what a curriculum trains, and what a batch looks like."""

from typing import Any

import click

from corpora.cli import flags
from corpora.registry import DEFAULT_TOKENIZER

curriculum_flags = flags.together(
    click.option("--c-thought", type=int, help="Latent tokens for each step that is replaced."),
    click.option("--max-latent-stage", type=int, help="The last stage that adds latents."),
    click.option("--pad-latent-to-max/--no-pad-latent-to-max", default=None, help="Give short records every latent."),
    click.option("--uniform-prob", type=float, help="The chance that a row takes a stage of its own."),
)


@click.group()
def coconut() -> None:
    """Show Coconut's curriculum and batches."""


@coconut.command()
@click.argument("curriculum", default="gsm_coconut")
@curriculum_flags
@click.option("--epochs-per-stage", type=int, help="How long a stage lasts.")
@click.option("--resume", type=int, help="The first epoch.")
@click.option("--num-epochs", type=int, help="The epoch before which training ends.")
@click.option("--num-steps", type=click.IntRange(0), help="Give the numbers for a record with this many steps.")
@flags.json_flag
def schedule(curriculum: str, num_steps: int | None, as_json: bool, **changes: Any) -> None:
    """Print each epoch's stage, latents and steps kept.

    CURRICULUM is a preset (default: gsm_coconut) or a YAML config file of the original. Flags override it.
    """
    from coconut_data import views
    from coconut_data.curriculum import resolve_curriculum

    resolved = resolve_curriculum(curriculum, **changes)
    if as_json:
        flags.print_json(views.schedule(resolved, num_steps))
    else:
        click.echo(views.draw_schedule(resolved, num_steps))


@coconut.command()
@click.argument("source")
@click.option("--curriculum", metavar="NAME", help="A preset or a YAML file.  [default: the source's, or gsm_coconut]")
@click.option("--stage", type=int, help="The stage.  [default: that of the curriculum's first epoch]")
@curriculum_flags
@flags.switch("--prompts", help="Generation prompts in place of training rows.")
@click.option("--batch-size", type=click.IntRange(1), default=3, show_default=True, help="The first N records.")
@click.option(
    "--tokenizer",
    default=DEFAULT_TOKENIZER,
    show_default=True,
    metavar="NAME",
    help="A Hub name, folder or file.",
)
@flags.eos_token_flag
@flags.switch("--chat-template", help="Put each question in the tokenizer's chat template.")
@click.option("--question-column", metavar="NAME", help="A file's column of questions.  [default: question]")
@click.option("--steps-column", metavar="NAME", help="A file's column of steps.  [default: steps]")
@click.option("--answer-column", metavar="NAME", help="A file's column of answers.  [default: answer]")
@click.option("--seed", type=int, help="Decides which rows --uniform-prob picks.  [default: 0]")
@click.option("--split", default="train", show_default=True, help="The split of a named source.")
@click.option("--data-dir", metavar="DIR", help="A folder or URL that mirrors the source's layout.")
@flags.on_error_flag
def show(source: str, split: str, batch_size: int, **options: Any) -> None:
    """Draw a collated batch with its padding, labels and positions.

    SOURCE is a file of records, or gsm8k, prosqa or prontoqa.
    """
    from coconut_data.preview import preview

    click.echo(preview(source, split, batch_size, flags.given(options)))
