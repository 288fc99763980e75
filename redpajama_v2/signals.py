"""Decoding the published quality signals, and turning a batch of their scores into columns."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from corpora.core.arrays import to_arrow
from corpora.core.ragged import Array, offsets_of
from corpora.signals import DOCUMENT_SIGNALS, LINE_SIGNALS

_NO_LINES = np.empty(0)


class ScoredSpan(msgspec.Struct, array_like=True, gc=False):
    start: float
    end: float
    score: float | None


@cache
def scores_type(names: tuple[str, ...]) -> Any:
    """The record that holds these signals of a `quality_signals` object. Decoding it passes over the others.

    A line signal becomes an array of its scores at once: a batch of spans would be a million small objects.
    """
    line_signals = [name for name in names if name in LINE_SIGNALS]

    def keep_scores(record: Any) -> None:
        for name in line_signals:
            if (spans := getattr(record, name)) is not None:
                setattr(record, name, np.array([span.score for span in spans], np.float64))

    fields: list[Any] = [(name, list[ScoredSpan] | None, None) for name in names]
    return msgspec.defstruct("Scores", fields, namespace={"__post_init__": keep_scores}, gc=False)


class Scores:
    """The signals of a batch of documents, from records of `scores_type`. A document without signals has None."""

    def __init__(self, records: Sequence[Any]) -> None:
        self._records = records

    def column(self, name: str) -> pa.Array:
        """A document signal as numbers, and a line signal as lists of them."""
        found = self._signal(name)
        if name in DOCUMENT_SIGNALS:
            return _with_nulls(np.array([spans[0].score if spans else None for spans in found], np.float64))
        documents = [_NO_LINES if scores is None else scores for scores in found]
        offsets = to_arrow(offsets_of([len(scores) for scores in documents]).astype(np.int32))
        absent = to_arrow(np.array([scores is None for scores in found], bool))
        return pa.ListArray.from_arrays(offsets, _with_nulls(np.concatenate([_NO_LINES, *documents])), mask=absent)

    def _signal(self, name: str) -> list[Any]:
        return [getattr(record, name, None) for record in self._records]


def _with_nulls(scores: Array) -> pa.Array:
    return to_arrow(scores, ~np.isnan(scores))
