"""From a multiple-choice source to an llm.c eval file, tokenized as llm.c does it."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from corpora.core.accounting import Ledger, empty_result
from corpora.core.arrays import strings
from corpora.core.errors import DataError
from corpora.core.redaction import redact_url
from corpora.llmc.evalfiles import write_evalfile
from corpora.pipeline import Pipeline
from corpora.sources.multiple_choice import MultipleChoice
from corpora.tokenization.engines import StretchTooLong
from corpora.tokenization.tokenizer import Tokenizer


def write_questions(source: MultipleChoice, split: str | None, tokenizer: Tokenizer, out: str) -> Ledger:
    """Write a split, by default the one that llm.c scores, whole or not at all.

    The context and each choice, after a space, are tokenized on their own, with neither BOS nor EOS.
    """
    split = split or source.scored_split
    files, plain = source.units(split), tokenizer.without_special_tokens()
    pipeline, ledger = Pipeline.of(source), Ledger(facts=tokenizer.facts())

    def examples() -> Iterator[dict[str, Any]]:
        for file in files:
            for documents in pipeline.documents(file, ledger):
                questions = documents.table.to_pylist()
                for row, question in zip(documents.rows, questions, strict=True):
                    if question["label"] is None:
                        raise DataError(
                            f"{redact_url(file.url)}, row {row}, has no label, so it cannot be scored. "
                            f"Choose a split with labels, such as {source.scored_split}."
                        )
                try:
                    yield from _encoded(questions, plain, ledger)
                except StretchTooLong as error:
                    row = np.repeat(documents.rows, [1 + len(each["choices"]) for each in questions])[error.text_index]
                    raise DataError(f"{redact_url(file.url)}, row {row}: {error}", error.reason) from None
        if not ledger.documents_written:
            raise empty_result(f"The {split} split of {source.name}", ledger)

    Path(out).parent.mkdir(parents=True, exist_ok=True)
    write_evalfile(out, examples())
    return ledger


def _encoded(questions: list[dict[str, Any]], tokenizer: Tokenizer, ledger: Ledger) -> Iterator[dict[str, Any]]:
    texts = []
    for question in questions:
        texts += [question["context"], *(f" {choice}" for choice in question["choices"])]
    ids, offsets = tokenizer.encode(strings(texts))
    ledger.tokens_encoded += len(ids)
    ledger.tokens_written += len(ids)
    pieces = iter(np.split(ids, offsets[1:-1]))
    for question in questions:
        context, *endings = islice(pieces, 1 + len(question["choices"]))
        yield {"label": question["label"], "ctx_tokens": context, "ending_tokens": endings}
