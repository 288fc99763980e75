"""From tokenized pieces to the rows of one stage. Both `entry_points.py` and `load_dataset` use this code.

A row is question, start marker, latents, end marker, the steps that are kept, answer. It depends only on its own
pieces, its `idx` and the seed, so batches, workers and streaming cannot change it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from coconut_data.curriculum import Curriculum
from corpora.core.arrays import lists, single, to_arrow, to_numpy
from corpora.core.errors import DataError
from corpora.core.ragged import Array, Tokens, offsets_of
from corpora.core.shuffling import mix, permutation
from corpora.packing.boundaries import IGNORED_LABEL

IDS = pa.list_(pa.int32())
PIECES = pa.schema(
    {"idx": pa.int64(), "question_tokenized": IDS, "steps_tokenized": pa.list_(IDS), "answer_tokenized": IDS}
)
TRAINING_ROWS = pa.schema(
    {"idx": pa.int64(), "input_ids": IDS, "labels": IDS, "attention_mask": pa.list_(pa.int8()), "position_ids": IDS}
)
PROMPTS = pa.schema(column for column in TRAINING_ROWS if column.name != "labels")

# Rows are built this many at a time, so that the temporary arrays stay in the processor's cache.
_BATCH_ROWS = 1024
# These keep the three uses of a seed apart. Changing them would change users' data, so do not.
_IS_MIXED, _MIXED_STAGE, _ORDER = range(3)


class Markers(NamedTuple):
    """The ids of the three latent tokens, in the order in which they are added to a tokenizer."""

    start: int
    end: int
    latent: int


@dataclass(frozen=True, kw_only=True)
class Stage:
    """All that decides the rows of a stage."""

    number: int
    curriculum: Curriculum
    markers: Markers
    no_special_marker: bool = False
    prompts: bool = False
    seed: int = 0

    @property
    def schema(self) -> pa.Schema:
        return PROMPTS if self.prompts else TRAINING_ROWS

    def tables(self, pieces: pa.Table, rows: Array | None = None, *, shuffle: bool = False) -> Iterator[pa.Table]:
        """The stage's rows in batches. If `rows` is given, only those rows of `pieces` are used, in that order."""
        if shuffle:
            order = permutation(len(pieces if rows is None else rows), self.seed, _ORDER)
            rows = order if rows is None else rows[order]
        if rows is None:
            yield from map(self._table, pieces.to_batches(_BATCH_ROWS))
            return
        pieces = pieces.combine_chunks()  # once, since `take` would otherwise combine them for every batch
        for start in range(0, len(rows), _BATCH_ROWS):
            yield self._table(pieces.take(to_arrow(rows[start : start + _BATCH_ROWS])))

    def _numbers(self, idx: Array, num_steps: Array) -> Array:
        """Each row's stage. With the chance `uniform_prob`, a row gets a random one in place of `number`."""
        # All stages after the last give the same rows, so cap the number, which may be too large for numpy.
        numbers = np.full(len(idx), min(self.number, self.curriculum.max_latent_stage + 1))
        if self.prompts or not self.curriculum.uniform_prob:
            return numbers
        chances = (mix(self.seed, _IS_MIXED, idx) >> np.uint64(11)) / 2.0**53
        uniform = mix(self.seed, _MIXED_STAGE, idx) % (num_steps + 1).astype(np.uint64)
        return np.where(chances < self.curriculum.uniform_prob, uniform.astype(np.int64), numbers)

    def _table(self, pieces: pa.Table | pa.RecordBatch) -> pa.Table:
        idx = to_numpy(_complete(pieces["idx"]), np.int64)
        question, answer = _tokens(pieces["question_tokenized"]), _tokens(pieces["answer_tokenized"])
        all_steps, first_step = _unnest(pieces["steps_tokenized"])
        steps, num_steps = _tokens(all_steps), np.diff(first_step)
        num_latents, num_kept = plan(self.curriculum, self._numbers(idx, num_steps), num_steps, prompts=self.prompts)
        kept_end, kept_start = steps.offsets[first_step[1:]], steps.offsets[first_step[1:] - num_kept]
        start, end, latent = ([id_] for id_ in self.markers)
        num_markers = 0 if self.no_special_marker else 1
        head = [
            _Spans(question.ids, question.offsets[:-1], question.lengths),
            _Spans(start, 0, num_markers),
            _Spans(latent * int(num_latents.max(initial=0)), 0, num_latents),
            _Spans(end, 0, num_markers),
        ]
        tail = [
            _Spans(steps.ids, kept_start, kept_end - kept_start),
            _Spans(answer.ids, answer.offsets[:-1], answer.lengths),
        ]
        head_lengths = (question.lengths + num_latents + 2 * num_markers).astype(np.int32)
        return self._rows(idx, _join(head if self.prompts else head + tail, len(idx)), head_lengths)

    def _rows(self, idx: Array, tokens: Tokens, head_lengths: Array) -> pa.Table:
        """Adds the mask, the positions, and labels that leave out the first `head_lengths` tokens."""
        ids, offsets = tokens
        positions = np.arange(len(ids), dtype=np.int32) - np.repeat(offsets[:-1].astype(np.int32), tokens.lengths)
        mask = _ones(len(ids).bit_length())[: len(ids)]
        columns = {"input_ids": ids, "attention_mask": mask, "position_ids": positions}
        if not self.prompts:
            is_head = positions < np.repeat(head_lengths, tokens.lengths)
            columns["labels"] = np.where(is_head, np.int32(IGNORED_LABEL), ids)
        arrays = [lists(columns[name], offsets) for name in self.schema.names[1:]]
        return pa.Table.from_arrays([to_arrow(idx), *arrays], schema=self.schema)


def plan(curriculum: Curriculum, stages: Array, num_steps: Array, *, prompts: bool = False) -> tuple[Array, Array]:
    """For rows at these stages and with these step counts: their latents, and how many of their last steps stay."""
    last, none = curriculum.max_latent_stage, np.zeros_like(num_steps)
    cap = np.full_like(num_steps, last) if curriculum.pad_latent_to_max else np.minimum(num_steps, last)
    if prompts:
        return np.minimum(stages, cap) * curriculum.c_thought, none
    if curriculum.no_cot:
        return none, none
    is_final = stages > last
    num_thoughts = np.where(is_final, cap, stages)
    num_kept = np.where(is_final, 0, np.maximum(num_steps - stages, 0))
    return num_thoughts * curriculum.c_thought, num_kept


@cache
def _ones(num_bits: int) -> Array:
    """An array of ones that the attention masks of all batches share, which is safe as Arrow never writes to it."""
    return np.ones(1 << num_bits, np.int8)


class _Spans(NamedTuple):
    """One stretch of `ids` for each row."""

    ids: Array | list[int]
    starts: Array | int
    lengths: Array | int


def _join(parts: list[_Spans], num_rows: int) -> Tokens:
    """Each row's spans, back to back, in one gather."""
    pool = np.concatenate([np.asarray(part.ids, np.int32) for part in parts])
    starts, lengths = np.empty((2, num_rows, len(parts)), np.int64)
    places = offsets_of([len(part.ids) for part in parts])
    for column, part in enumerate(parts):
        starts[:, column], lengths[:, column] = places[column] + part.starts, part.lengths
    offsets = offsets_of(lengths.ravel())
    sources = np.repeat(starts.ravel() - offsets[:-1], lengths.ravel())
    sources += np.arange(len(sources))
    return Tokens(pool.take(sources), offsets[:: len(parts)])


def _unnest(column: pa.Array | pa.ChunkedArray) -> tuple[pa.Array, Array]:
    """The items of a list column, which may be a slice, and where each row starts among them."""
    array = _complete(column)
    offsets = to_numpy(array.offsets, np.int32).astype(np.int64)
    return array.values[offsets[0] : offsets[-1]], offsets - offsets[0]


def _tokens(column: pa.Array | pa.ChunkedArray) -> Tokens:
    ids, offsets = _unnest(column)
    return Tokens(to_numpy(_complete(ids), np.int32), offsets)


def _complete(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if column.null_count:
        raise DataError("The base dataset holds None in place of an idx, a piece or a token. Filter those rows out.")
    return single(column)
