"""From a step to its documents and their text, and from a document to its steps."""

from typing import Any, NamedTuple

import numpy as np

from corpora.core.errors import OptionError, unknown
from corpora.core.options import whole_number
from corpora.core.weights import same_name
from corpora.token_files.decoding import TOKENIZER_HINT, can_decode, recorded_tokenizer, require_vocabulary
from corpora.training.run import TrainingRun


class TracedSpan(NamedTuple):
    """Tokens `start` to `end` of a stored document, in one row of a rank's slice. `source` is as the user named it."""

    row: int
    source: Any
    doc_id: str
    start: int
    end: int


def trace(run: TrainingRun, rows: range) -> list[TracedSpan]:
    """The spans that fill `rows`, in order."""
    seq_len, spans = run.settings.seq_len, []
    for number, (first_row, places) in run.mixture.locate(rows).items():
        source = run.sources[number]
        pieces = source.epochs.pieces(first_row, len(places))
        origins = source.documents.origins(pieces.documents)
        filled = 0
        for origin, start, length in zip(origins, pieces.offsets.tolist(), pieces.lengths.tolist(), strict=True):
            stop = start + length
            while start < stop:
                end = min(stop, start + seq_len - filled % seq_len)
                spans.append(TracedSpan(places[filled // seq_len], source.name, origin.doc_id, start, end))
                filled, start = filled + end - start, end
    return sorted(spans, key=lambda span: span.row)


def decode(run: TrainingRun, rows: range, tokenizer: Any = None) -> list[str]:
    """The text of each span of `trace`."""
    from corpora.tokenization.tokenizer import load_tokenizer

    record = next((source.tokenizer for source in run.sources if source.tokenizer), None)
    if tokenizer is not None:
        decoder = load_tokenizer(tokenizer)
        require_vocabulary(record, decoder)
    elif record is not None:
        decoder = recorded_tokenizer(record)
    else:
        raise OptionError(f"{run.sources[0].name} records no tokenizer. {TOKENIZER_HINT}")
    texts, rest = [], run.read(rows).ids.reshape(-1)
    for span in trace(run, rows):
        ids, rest = np.split(rest, [span.end - span.start])
        if not can_decode(decoder, ids):
            raise OptionError(
                f"{span.doc_id} of {span.source} holds ids that {decoder.name} does not have. {TOKENIZER_HINT}"
            )
        texts.append(decoder.decode(ids))
    return texts


def find(run: TrainingRun, doc_id: str, epoch: int = 0, source: Any = None) -> list[int]:
    """The steps that hold a document in an epoch of its source."""
    epoch, found, labels = whole_number("epoch", epoch, least=0), [], []
    for number, candidate in enumerate(run.sources):
        for document, inner in candidate.documents.with_doc_id(str(doc_id)):
            label = f"{candidate.name}:{inner}" if inner else str(candidate.name)
            labels.append(label)
            if source is None or any(same_name(source, name) for name in (candidate.name, inner, label)):
                found.append((number, document, label))
    if not labels:
        example = run.sources[0].documents.origins(np.zeros(1, np.int64))[0].doc_id
        raise OptionError(f"No source has a document {doc_id!r}. Give a doc_id as trace shows it, such as {example!r}.")
    if not found:
        raise unknown(f"source of {doc_id!r}:", str(source), labels)
    if len({(number, label) for number, _, label in found}) > 1:
        raise OptionError(
            f"Several sources have a document {doc_id!r}. Choose one with source= or --source: "
            f"{', '.join(label for *_, label in found)}."
        )
    rows = (
        run.mixture.row_of(number, row)
        for number, document, _ in found
        for row in run.sources[number].epochs.rows_of(document, epoch)
    )
    steps = {run.step_of(row) for row in rows if row is not None}
    return sorted(step for step in steps if run.num_steps is None or step < run.num_steps)
