"""`corpora inspect`, `verify` and `convert`."""

import dataclasses
import math
from collections.abc import Iterator, Mapping
from typing import Any

import click

from corpora.cli import flags
from corpora.cli.terminal import print_lines

BAR_WIDTH = 40

file_flags = flags.together(
    click.argument("paths", metavar="PATH...", nargs=-1, required=True),
    click.option("--tokenizer", metavar="NAME", help="The files' tokenizer. Other programs' files have no default."),
    flags.dtype_flag,
)
separator_flags = flags.together(
    flags.eos_id_flag,
    click.option(
        "--eos",
        type=click.Choice(["after", "before"]),
        help="Where that id stands.  [default: before, if it is the very first token]",
    ),
)


@click.command()
@file_flags
@separator_flags
@click.option("--samples", "num_samples", type=click.IntRange(0), default=3, show_default=True, help="Samples to show.")
@flags.json_flag
def inspect(paths: tuple[str, ...], tokenizer: str | None, as_json: bool, **options: Any) -> None:
    """Show what a build or token files hold.

    PATH is a build, a Megatron prefix, llm.c shards or an eval file; or a glob or a folder of such files.
    """
    from corpora.token_files import inspection

    report = inspection.inspect(paths, tokenizer=_loaded(tokenizer), **options)
    if as_json:
        flags.print_json(report)
    elif "splits" in report:
        train, validation = report["splits"].values()
        print_lines(["train:", *_lines(train), "", "validation:", *_lines(validation)])
    else:
        print_lines(_lines(report))


@click.command()
@file_flags
@click.option(
    "--eos",
    type=click.Choice(["after", "before", "none"]),
    help="Where each document must have the tokenizer's EOS.  [default: all after, or all before]",
)
@flags.json_flag
def verify(paths: tuple[str, ...], tokenizer: str | None, as_json: bool, **options: Any) -> None:
    """Check a build or token files for damage.

    It checks headers, sizes and offsets, and with a tokenizer, id range and separators. Of a build, it checks all of
    those, every hash, and the ledger. The exit status is 1 if anything is wrong.
    """
    from corpora.token_files import verification

    verdict = verification.verify(paths, tokenizer=_loaded(tokenizer), **options)
    if as_json:
        flags.print_json(dataclasses.asdict(verdict))
    elif verdict.problems:
        print_lines(verdict.problems)
    else:
        checks = ", ".join(verdict.checks)
        print_lines([f"OK: {_counted(verdict.num_files, 'file')}, {verdict.num_tokens:,} tokens. Checked {checks}."])
    if verdict.problems:
        raise click.ClickException(f"Found {_counted(len(verdict.problems), 'problem')}.")


@click.command()
@click.option(
    "--format", type=click.Choice(["megatron", "llmc", "parquet", "nanogpt"]), required=True, help="The new format."
)
@click.option("--out", metavar="DIR", required=True, help="The folder to write to. Nothing in it is overwritten.")
@file_flags
@separator_flags
def convert(paths: tuple[str, ...], out: str, tokenizer: str | None, **options: Any) -> None:
    """Write a build or token files in another format.

    Every token is kept, and every boundary that the new format can hold. A build stays a build, except as
    nanogpt, which is a train.bin and a val.bin of bare ids.
    """
    from corpora.token_files import conversion

    num_tokens = conversion.convert(paths, out, tokenizer=_loaded(tokenizer), **options)
    print_lines([f"Wrote {num_tokens:,} tokens to {out}, as {options['format']}."])


def _loaded(name: str | None) -> Any:
    if name is None:
        return None
    from corpora.tokenization.tokenizer import load_tokenizer

    return load_tokenizer(name)


def _lines(report: dict[str, Any]) -> Iterator[str]:
    from corpora.core.accounting import Ledger

    yield from (f"{name:<11}{value}" for name, value in _summary(report).items() if value)
    if "format_version" in report:  # a build
        ledger = Ledger(**{name: report[name] for name in Ledger()})
        yield from ["", *str(ledger).split("\n")]
        yield from source_ledger_lines(report["source_ledgers"])
    if len(report.get("shares", ())) > 1:
        yield ""
        for share in report["shares"]:
            name = f"{share['source']} {share['stratum']}".strip()
            tokens = f", {share['num_tokens']:,} tokens" if report["dtype"] else ""
            yield f"{name}: {_counted(share['num_documents'], 'document')}{tokens}"
    if lengths := report["lengths"]:
        yield from ["", f"lengths: {lengths['min']:,} to {lengths['max']:,} tokens, {lengths['mean']:,} on average"]
        yield from _histogram(lengths["histogram"])
    for sample in report["samples"]:
        yield from ["", sample["where"], f"  {sample['ids'] if sample['text'] is None else repr(sample['text'])}"]


def source_ledger_lines(ledgers: Mapping[str, Mapping[str, Any]]) -> Iterator[str]:
    """The ledger of each source below its name, where there are several. The facts stand once, in the build's."""
    from corpora.core.accounting import Ledger

    for name, counts in ledgers.items() if len(ledgers) > 1 else ():
        yield f"source {name}:"
        yield from (f"  {line}" for line in str(Ledger(**{**counts, "facts": {}})).split("\n"))


def _summary(report: dict[str, Any]) -> dict[str, str | None]:
    tokenizer = report.get("tokenizer")
    summary = {"format": report["format"], "dtype": report["dtype"], "tokenizer": tokenizer and tokenizer["name"]}
    for name in ("shards", "examples", "documents", "tokens"):
        if f"num_{name}" in report:
            count = report[f"num_{name}"]
            summary[name] = "not recorded; --eos-id or --tokenizer finds them" if count is None else f"{count:,}"
    if report["dtype"] is None:  # a build of text
        del summary["tokens"]
    return summary


def _histogram(buckets: list[dict[str, int]]) -> Iterator[str]:
    most = max(bucket["count"] for bucket in buckets)
    width, count_width = len(f"{buckets[-1]['to']:,}"), len(f"{most:,}")
    for bucket in buckets:
        bar = "#" * math.ceil(BAR_WIDTH * bucket["count"] / most)
        span = f"{bucket['from']:>{width},} - {bucket['to']:>{width},}"
        yield f"  {span}  {bucket['count']:>{count_width},}  {bar}".rstrip()


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
