"""`corpora plan`."""

import dataclasses
from typing import Any

import click

import corpora
from corpora.cli import flags
from corpora.cli.building import build_arguments, build_flags, library_arguments
from corpora.cli.topics import TopicCommand


@click.command(cls=TopicCommand, more_flags=build_flags, short_help="Estimate a build from a small sample.")
@click.option("--out", metavar="DIR", help="Compare the disk that is needed with what is free there.")
@build_arguments
@click.option("--allow-large", "--overwrite", is_flag=True, expose_value=False, help="Accepted from a build's command.")
@flags.executor_flags
@flags.json_flag
def plan(out: str | None, as_json: bool, **options: Any) -> None:
    """Show the files, bytes, tokens, disk and time of a build, from a few MB of each SOURCE. It writes nothing.

    It takes the flags of `corpora build`.
    """
    from corpora.builds.estimate import free_bytes

    executor = flags.pop_executor(options)
    sources, arguments = library_arguments(options)
    total = corpora.plan(sources, out, **executor, **arguments)
    if as_json:
        flags.print_json(dataclasses.asdict(total))
        return
    is_text = "tokenizer" in arguments and arguments["tokenizer"] is None
    for one in total.sources if len(total.sources) > 1 else []:
        amount = f"{one.documents:,} documents" if is_text else f"{one.tokens:,} tokens"
        click.echo(f"{one.source}: {one.files:,} files, {_bytes(one.input_bytes)}, about {amount}")
    about = "" if total.is_exact else "about "
    rows = {
        "units": f"{total.units:,}",
        "files": f"{about}{total.files:,}",
        "input bytes": about + _bytes(total.input_bytes),
        "sampled": _bytes(total.sampled_bytes),
        "documents": f"about {total.documents:,}",
        "tokens": f"about {total.tokens:,}",
        "disk": f"about {_bytes(total.disk_bytes)}" + (f", of {_bytes(free_bytes(out))} free" if out else ""),
        "time": f"about {_duration(total.seconds)} with {total.workers:,} worker(s)",
    }
    if is_text:
        del rows["tokens"]
    click.echo("\n".join(f"{name:<13}{value}" for name, value in rows.items()))


def _bytes(count: int) -> str:
    power = min((len(str(count)) - 1) // 3, 5)
    return f"{count / 1000**power:.1f} {' kMGTP'[power]}B" if power else f"{count} B"


def _duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.1f} {unit}"
    return f"{seconds:.1f} seconds"
