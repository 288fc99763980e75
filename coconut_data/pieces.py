"""Tokenizing the question, each step and the answer apart, so that a stage can swap steps for latents."""

from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from coconut_data.stages import PIECES
from corpora.core.arrays import lists, strings, to_arrow
from corpora.core.ragged import Tokens, offsets_of
from corpora.tokenization.template import Template
from corpora.tokenization.tokenizer import Tokenizer

ANSWER_PREFIX = "### "


class Record(NamedTuple):
    question: str
    steps: list[str]
    answer: str
    idx: int


def tokenize(tokenizer: Tokenizer, records: Sequence[Record]) -> tuple[pa.Table, int]:
    """The records' pieces, and how many tokens they hold. Only questions get the tokenizer's special tokens."""
    plain = tokenizer.without_special_tokens()
    questions = tokenizer.encode(strings([record.question + "\n" for record in records]))
    steps = plain.encode(strings([step + "\n" for record in records for step in record.steps]))
    answers = _with_eos(tokenizer, plain.encode(strings([ANSWER_PREFIX + record.answer for record in records])))
    first_steps = offsets_of([len(record.steps) for record in records]).astype(np.int32)
    columns = [
        to_arrow(np.array([record.idx for record in records], np.int64)),
        _column(questions),
        pa.ListArray.from_arrays(to_arrow(first_steps), _column(steps)),
        _column(answers),
    ]
    return pa.Table.from_arrays(columns, schema=PIECES), len(questions.ids) + len(steps.ids) + len(answers.ids)


def mismatches(tokenizer: Tokenizer, records: Sequence[Record]) -> list[int]:
    """The `idx` of the records whose pieces, put together, are not the tokens of their whole text."""
    table, _ = tokenize(tokenizer, records)
    texts = ["\n".join([record.question, *record.steps, ANSWER_PREFIX + record.answer]) for record in records]
    wholes = _column(_with_eos(tokenizer, tokenizer.encode(strings(texts)))).to_pylist()
    return [row["idx"] for row, whole in zip(table.to_pylist(), wholes, strict=True) if _joined(row) != whole]


def _joined(row: dict[str, Any]) -> list[int]:
    return list(chain(row["question_tokenized"], *row["steps_tokenized"], row["answer_tokenized"]))


def _with_eos(tokenizer: Tokenizer, tokens: Tokens) -> Tokens:
    return Template(after=(tokenizer.eos_id,)).around(tokens)  # type: ignore[arg-type]


def _column(tokens: Tokens) -> pa.Array:
    return lists(tokens.ids.astype(np.int32, copy=False), tokens.offsets)
