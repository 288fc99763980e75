"""`corpora show`: the first rows of a source, as a model gets them."""

from collections.abc import Iterator
from itertools import groupby, islice
from typing import TYPE_CHECKING, Any

import click

from corpora.cli import flags
from corpora.cli.sources import reading_flags
from corpora.cli.terminal import print_lines
from corpora.cli.topics import TopicCommand, flags_of
from corpora.core.drawing import PADDING, TRAINED, DrawnRow, draw_legend, draw_tokens
from corpora.core.errors import OptionError, unknown
from corpora.registry import DEFAULT_TOKENIZER

if TYPE_CHECKING:
    from corpora.core.accounting import Ledger
    from corpora.pipeline import Pipeline
    from corpora.tokenization.tokenizer import Tokenizer

NOT_TRAINED = "-"
_LEGEND = {TRAINED: "trained on", NOT_TRAINED: "not trained on", PADDING: "padding"}


def show_flags() -> list[click.Option]:
    from corpora.packing.blocks import Packing
    from corpora.routing import Tokenizing

    reading = reading_flags(without=["columns", "dropped"])
    return [*flags_of(Tokenizing, "Tokenizing"), *flags_of(Packing, "Packing"), *reading]


@click.command(cls=TopicCommand, more_flags=show_flags, short_help="Print a few rows as a model gets them.")
@click.argument("source", nargs=-1, required=True)
@click.option("--rows", "num_rows", type=click.IntRange(1), default=3, show_default=True, help="The first N rows.")
@click.option("--by-token", is_flag=True, help="Give each token a line, with its id, label and position.")
def show(source: tuple[str, ...], num_rows: int, by_token: bool, **options: Any) -> None:
    """Print the first rows of SOURCE as load_dataset gives them, and mark the tokens that are trained on.

    SOURCE is a name, as for `corpora build`, or files, folders, globs and URLs. It may hold text or conversations.
    """
    from corpora.core.accounting import Ledger, empty_result

    given, ledger = {"tokenizer": DEFAULT_TOKENIZER, **flags.given(options)}, Ledger()
    split = given.pop("split", "train")
    pipeline = _pipeline(source, given)
    if split not in pipeline.source.splits():
        raise unknown("split", split, pipeline.source.splits())
    rows = list(islice(_rows(pipeline, split, ledger), num_rows))
    if not rows:
        raise empty_result(" ".join(source), ledger)
    tokenizer = pipeline.tokenizer
    assert tokenizer is not None
    titled = [(row.get("doc_id", f"block {number}"), row) for number, row in enumerate(rows)]
    if by_token:
        print_lines(draw_tokens([_drawn(title, row, tokenizer) for title, row in titled], _LEGEND))
    else:
        print_lines(
            [*(line for title, row in titled for line in _passages(title, row, tokenizer)), draw_legend(_LEGEND)]
        )
    for reason, number in ledger.documents_dropped.items():
        print_lines([f"Dropped {number:,} of the first {ledger.documents_read:,} documents: {reason}"])


def _pipeline(sources: tuple[str, ...], options: dict[str, Any]) -> "Pipeline":
    from corpora.core.options import refuse_unknown
    from corpora.routing import make_pipeline, parse_sources, pipeline_options
    from corpora.sources.catalog import source_class

    entry, *others = parse_sources(sources, options.get("data_dir"))
    kind = source_class(entry.kind)
    if others:
        raise OptionError("corpora show takes one source, which may be several files. Show the others in turn.")
    if kind.text_field is None:
        raise OptionError(f"{entry.kind} holds no text to tokenize. For token files, see `corpora inspect`.")
    refuse_unknown(options, pipeline_options(kind))
    return make_pipeline(kind, {"name": entry.kind, **options, **entry.options})


def _rows(pipeline: "Pipeline", split: str, ledger: "Ledger") -> Iterator[dict[str, Any]]:
    for unit in pipeline.units(split, streaming=True):
        for table in pipeline.tables(unit, ledger):
            yield from (row for batch in table.to_batches(1) for row in batch.to_pylist())


def _symbols(row: dict[str, Any], tokenizer: "Tokenizer") -> str:
    """A character for each token. A row without labels is trained on whole."""
    from corpora.packing.boundaries import IGNORED_LABEL

    ids = row["input_ids"]
    symbols = [NOT_TRAINED if label == IGNORED_LABEL else TRAINED for label in row.get("labels", ids)]
    # Padding comes last, and each of its tokens is a segment of its own.
    for place, position in reversed(list(enumerate(row.get("position_ids", ())))):
        if position or ids[place] != tokenizer.padding_id:
            break
        symbols[place] = PADDING
    return "".join(symbols)


def _passages(title: str, row: dict[str, Any], tokenizer: "Tokenizer") -> Iterator[str]:
    """The row's text, with a symbol before each line. A new line also starts wherever the symbol changes."""
    symbols = _symbols(row, tokenizer)
    yield f"{title}: {len(symbols):,} tokens, {symbols.count(TRAINED):,} trained on"
    for symbol, run in groupby(zip(symbols, row["input_ids"], strict=True), lambda pair: pair[0]):
        ids = [token for _, token in run]
        text = f"({len(ids):,} tokens of padding)" if symbol == PADDING else tokenizer.decode(ids)
        *lines, rest = text.split("\n")
        yield from (f"{symbol} | {line}\n" for line in lines)  # the newline is printed as \n
        if rest or not lines:
            yield f"{symbol} | {rest}"
    yield ""


def _drawn(title: str, row: dict[str, Any], tokenizer: "Tokenizer") -> DrawnRow:
    symbols, headings = _symbols(row, tokenizer), {"input_ids": "id", "labels": "label", "position_ids": "position"}
    cells = [
        "(padding)" if symbol == PADDING else repr(tokenizer.decode([token]))
        for symbol, token in zip(symbols, row["input_ids"], strict=True)
    ]
    return DrawnRow(title, symbols, cells, {heading: row[name] for name, heading in headings.items() if name in row})
