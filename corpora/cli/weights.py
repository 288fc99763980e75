"""The `PATH[=WEIGHT]` arguments and the `--max-epochs` flag of `corpora mix` and `corpora trace`."""

import os
from collections.abc import Collection

import click

max_epochs_flag = click.option(
    "--max-epochs", multiple=True, metavar="[PATH=]N", help="A cap on every source's epochs, or on one's."
)


def parse_weights(sources: tuple[str, ...]) -> dict[str, float]:
    """Each path with its weight, which is 1 where none is given."""
    pairs = [_split(source) if has_weight(source) else (source, 1.0) for source in sources]
    if len(dict(pairs)) < len(pairs):
        raise click.UsageError("A source is named twice. Name it once, as PATH=WEIGHT.")
    return dict(pairs)


def parse_caps(texts: tuple[str, ...], names: Collection[str]) -> dict[str, float]:
    """From `--max-epochs`. A source's own cap overrides the one for all."""
    of_all = {name: click.FLOAT(text) for text in texts if "=" not in text for name in names}
    return of_all | dict(_split(text) for text in texts if "=" in text)


def has_weight(source: str) -> bool:
    """Whether an argument ends in a weight. Folders such as `lang=en` and `year=2024` have an = of their own."""
    is_path = os.path.exists(source) or os.path.exists(f"{source}.idx")
    return "=" in source and not is_path and not set(source.rpartition("=")[2]) & set("/*?")


def _split(pair: str) -> tuple[str, float]:
    name, _, value = pair.rpartition("=")
    return name, click.FLOAT(value)
