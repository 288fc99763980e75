"""`corpora trace`: what a step of a `TokenLoader` holds, where a document lands, and what a run will read."""

import dataclasses
import json
from collections.abc import Collection
from typing import IO, TYPE_CHECKING, Any

import click

from corpora.cli import flags
from corpora.cli.terminal import print_lines
from corpora.cli.topics import Count
from corpora.cli.weights import max_epochs_flag, parse_caps, parse_weights

if TYPE_CHECKING:
    from corpora.training.run import TrainingRun

EXCERPT = 60


@click.command(short_help="Show which documents a training run reads, and when.")
@click.argument("sources", nargs=-1, required=True, metavar="PATH[=WEIGHT]...")
@click.option("--step", type=int, help="Show the documents and the text of this step.")
@click.option("--find", "doc_id", metavar="DOC_ID", help="Show the steps that hold this document.")
@click.option("--plan", is_flag=True, help="Show each source's share, tokens and epochs.")
@click.option("--steps", type=Count(), help="With --plan: the length of the run.  [default: one epoch]")
@click.option("--epoch", type=int, help="With --find: the epoch of its source.  [default: 0]")
@click.option("--source", metavar="PATH", help="With --find: its source, where ids collide.")
@click.option("--rank", type=int, help="With --step: only this rank's slice.")
@click.option("--world-size", type=int, help="With --rank: the number of data-parallel ranks.")
@click.option("--tokenizer", metavar="NAME", help="With --step: decodes the text.  [default: a build's own]")
@click.option(
    "--text", type=click.Choice(["short", "full", "none"]), help="With --step: how much text to show.  [default: short]"
)
@click.option(
    "--state", type=click.File("rb"), help="A loader's saved state, or trainer_state.json: the run's settings."
)
@click.option("--seq-len", type=int, help="Tokens in a row.  [default: 1024]")
@click.option("--global-batch-size", type=int, help="Rows in a step.  [default: 512]")
@click.option("--seed", type=int, help="The loader's seed.  [default: 0]")
@click.option("--shuffle/--no-shuffle", default=None, help="Shuffle, or keep the stored order.  [default: shuffle]")
@flags.switch("--shuffle-rows", help='Also shuffle the rows, as shuffle="rows" does.')
@max_epochs_flag
@click.option("--weights-at", multiple=True, metavar="TOKENS=W,W", help="The sources' weights from a token count on.")
@flags.eos_id_flag
@click.option("--eos", type=click.Choice(["after", "before"]), help="With before, the separator starts a document.")
@flags.dtype_flag
@flags.json_flag
def trace(
    sources: tuple[str, ...],
    step: int | None,
    doc_id: str | None,
    plan: bool,
    steps: int | None,
    epoch: int | None,
    source: str | None,
    rank: int | None,
    world_size: int | None,
    tokenizer: str | None,
    text: str | None,
    state: IO[bytes] | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Look into a TokenLoader's run over some builds or token files. Give its settings as flags, or with --state."""
    from corpora.training import tracing
    from corpora.training.description import describe

    if (step is not None) + (doc_id is not None) + plan != 1:
        raise click.UsageError("Give one of --step N, --find DOC_ID and --plan.")
    _only_with("--plan", plan, steps=steps)
    _only_with("--find", doc_id is not None, epoch=epoch, source=source)
    _only_with("--step", step is not None, rank=rank, world_size=world_size, tokenizer=tokenizer, text=text)
    run = _restored(sources, state, flags.given(settings)) if state else _started(sources, flags.given(settings))
    if plan:
        planned = describe(run, steps)
        if as_json:
            flags.print_json({**dataclasses.asdict(planned), "sources": [each._asdict() for each in planned.sources]})
        else:
            print_lines(str(planned).split("\n"))
    elif doc_id is not None:
        epoch = epoch or 0
        found = tracing.find(run, doc_id, epoch, source)
        if as_json:
            flags.print_json({"doc_id": doc_id, "epoch": epoch, "steps": found})
        elif found:
            print_lines(map(str, found))
        else:
            print_lines([f"No step holds it in epoch {epoch}."], err=True)
    elif step is not None:
        _show_step(run, _rows(run, step, rank, world_size), tokenizer, text, as_json)


def _only_with(mode: str, is_chosen: bool, **dependent: Any) -> None:
    if not is_chosen and (name := next(iter(flags.given(dependent)), None)):
        raise click.UsageError(f"--{name.replace('_', '-')} goes with {mode}.")


def _started(sources: tuple[str, ...], settings: dict[str, Any]) -> "TrainingRun":
    from corpora.training.run import TrainingRun
    from corpora.training.settings import make_settings

    weights = parse_weights(sources)
    caps = parse_caps(settings.pop("max_epochs", ()), weights)
    changes = dict(_change(text, weights) for text in settings.pop("weights_at", ()))
    if settings.pop("shuffle_rows", False):
        if settings.get("shuffle") is False:
            raise click.UsageError("--no-shuffle and --shuffle-rows contradict each other. Give one of them.")
        settings["shuffle"] = "rows"
    seq_len, size = settings.pop("seq_len", 1024), settings.pop("global_batch_size", 512)
    made, opened = make_settings(weights, seq_len=seq_len, weight_changes=changes, max_epochs=caps, **settings)
    return TrainingRun.start(made, opened, size)


def _restored(sources: tuple[str, ...], state: IO[bytes], settings: dict[str, Any]) -> "TrainingRun":
    from corpora.training.run import TrainingRun
    from corpora.training.saving import read_state

    dtype = settings.pop("dtype", None)
    if settings or tuple(parse_weights(sources)) != sources:
        raise click.UsageError("--state holds the run's weights and settings. Give only the sources' paths with it.")
    try:
        saved = json.load(state)
    except ValueError as error:
        raise click.UsageError(f"{state.name} is not JSON ({error}). Save json.dumps(loader.state_dict()).") from None
    return TrainingRun.restore(read_state(saved), sources, dtype)


def _change(text: str, names: Collection[str]) -> tuple[int, dict[str, float]]:
    """From one `--weights-at`."""
    tokens, _, listed = text.partition("=")
    weights = listed.split(",")
    if len(weights) != len(names):
        raise click.UsageError(f"--weights-at {text} needs a token count, =, and {len(names)} weights.")
    return Count().convert(tokens, None, None), dict(zip(names, map(click.FLOAT, weights), strict=True))


def _rows(run: "TrainingRun", step: int, rank: int | None, world_size: int | None) -> range:
    from corpora.core.ranks import resolve

    if (rank is None) != (world_size is None):
        raise click.UsageError("--rank and --world-size go together.")
    rank, world_size = resolve(rank, world_size)
    if (size := len(run.rows(step))) % world_size:
        raise click.UsageError(f"Step {step} has {size} rows, which --world-size {world_size} does not divide.")
    return run.rows(step, rank, world_size)


def _show_step(run: "TrainingRun", rows: range, tokenizer: str | None, text: str | None, as_json: bool) -> None:
    from corpora.core.errors import OptionError, warn
    from corpora.training import tracing

    spans = [span._asdict() for span in tracing.trace(run, rows)]
    try:
        texts = [] if text == "none" else tracing.decode(run, rows, tokenizer)
    except OptionError as error:
        if text or tokenizer:
            raise
        warn(f"The text is left out. {error}")
        texts = []
    is_whole = text == "full" or (text is None and as_json)
    for span, decoded in zip(spans, texts, strict=False):
        span["text"] = decoded if is_whole or len(decoded) <= EXCERPT else f"{decoded[:EXCERPT]}..."
    if as_json:
        flags.print_json(spans)
        return
    for span in spans:
        place = "row {row}  {source}  {doc_id}  {start}:{end}".format_map(span)
        print_lines([f"{place}  {span['text']!r}" if "text" in span else place])
