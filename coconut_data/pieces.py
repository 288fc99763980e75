"""Tokenizing the question, each step and the answer apart, so that a stage can swap steps for latents."""

from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from coconut_data.stages import PIECES
from corpora.chat.templates import ChatTemplate
from corpora.core.arrays import lists, strings, to_arrow
from corpora.core.errors import DataError
from corpora.core.ragged import Tokens, offsets_of
from corpora.tokenization.engines import StretchTooLong
from corpora.tokenization.template import Template
from corpora.tokenization.tokenizer import Tokenizer

ANSWER_PREFIX = "### "


class Record(NamedTuple):
    question: str
    steps: list[str]
    answer: str
    idx: int


def tokenize(tokenizer: Tokenizer, records: Sequence[Record], chat: ChatTemplate | None = None) -> tuple[pa.Table, int]:
    """The records' pieces, and how many tokens they hold.

    Only questions get the tokenizer's special tokens, such as a BOS. A chat template writes those itself.
    """
    plain = tokenizer.without_special_tokens()
    indices = [record.idx for record in records]
    step_indices = [record.idx for record in records for _ in record.steps]
    questions = _encode(plain if chat else tokenizer, [_prompt(record, chat) for record in records], indices)
    steps = _encode(plain, [step + "\n" for record in records for step in record.steps], step_indices)
    answers = _with_eos(tokenizer, _encode(plain, [ANSWER_PREFIX + record.answer for record in records], indices))
    first_steps = offsets_of([len(record.steps) for record in records]).astype(np.int32)
    columns = [
        to_arrow(np.array(indices, np.int64)),
        _column(questions),
        pa.ListArray.from_arrays(to_arrow(first_steps), _column(steps)),
        _column(answers),
    ]
    return pa.Table.from_arrays(columns, schema=PIECES), len(questions.ids) + len(steps.ids) + len(answers.ids)


def mismatches(tokenizer: Tokenizer, records: Sequence[Record], chat: ChatTemplate | None = None) -> list[int]:
    """The `idx` of the records whose pieces, put together, are not the tokens of their whole text."""
    table, _ = tokenize(tokenizer, records, chat)
    tokenizer = tokenizer.without_special_tokens() if chat else tokenizer
    texts = [_prompt(record, chat) + "\n".join([*record.steps, ANSWER_PREFIX + record.answer]) for record in records]
    wholes = _column(_with_eos(tokenizer, _encode(tokenizer, texts, [record.idx for record in records]))).to_pylist()
    return [row["idx"] for row, whole in zip(table.to_pylist(), wholes, strict=True) if _joined(row) != whole]


def _prompt(record: Record, chat: ChatTemplate | None) -> str:
    """The text before the first step: the question's line, or the user's turn and the header of the assistant's."""
    if chat is None:
        return record.question + "\n"
    try:
        return chat.render([{"role": "user", "content": record.question}], add_generation_prompt=True)
    except DataError as error:
        raise DataError(f"Record {record.idx}, counted from 0: {error}.", error.reason) from None


def _encode(tokenizer: Tokenizer, texts: list[str], indices: list[int]) -> Tokens:
    """`indices` has the `idx` of each text's record, by which an error names it."""
    try:
        return tokenizer.encode(strings(texts))
    except StretchTooLong as error:
        raise StretchTooLong(f"Record {indices[error.text_index]}, counted from 0: {error}", error.reason) from None


def _joined(row: dict[str, Any]) -> list[int]:
    return list(chain(row["question_tokenized"], *row["steps_tokenized"], row["answer_tokenized"]))


def _with_eos(tokenizer: Tokenizer, tokens: Tokens) -> Tokens:
    return Template(after=(tokenizer.eos_id,)).around(tokens)  # type: ignore[arg-type]


def _column(tokens: Tokens) -> pa.Array:
    return lists(tokens.ids.astype(np.int32, copy=False), tokens.offsets)
