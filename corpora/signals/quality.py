"""RedPajama-V2's quality signals for a batch of texts, as Arrow columns."""

from collections.abc import Iterable
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from corpora.core.arrays import strings
from corpora.core.errors import OptionError
from corpora.core.ragged import Array, offsets_of
from corpora.signals.batches import TextBatch, is_valid, text_batch, validity_buffer
from corpora.signals.catalog import COMPUTED_SIGNALS, LINE_SIGNALS, LIST_SIGNALS, SIGNAL_TYPES, check_computable
from corpora.signals.characters import character_tables
from corpora.signals.stages import NGRAM_SIZES, Stages, stages_for
from corpora.signals.wordlists import WordLists

if TYPE_CHECKING:
    from corpora.signals.kernels.quality import HashedLists

_DOCUMENT_SCORES = np.dtype(
    [(name, float) for name in COMPUTED_SIGNALS if name not in LINE_SIGNALS and name not in NGRAM_SIZES]
    + [("ngram_fractions", float, max(NGRAM_SIZES.values()) + 1)],
    align=True,
)
_LINE_SCORES = np.dtype([(name, float) for name in LINE_SIGNALS], align=True)


def compute(
    texts: pa.Array | pa.ChunkedArray, names: Iterable[str], wordlists: WordLists | None = None
) -> dict[str, pa.Array]:
    """A column for each named signal, equal to RedPajama's to the eighth decimal. A null text gets nulls.

    The signals share one scan of the text, and passes that none of them needs are left out. Only `LIST_SIGNALS` need
    `wordlists`.

    >>> compute(pa.array(["One two, one two."]), ["rps_doc_word_count"])["rps_doc_word_count"].to_pylist()
    [4.0]
    """
    names = list(names)
    check_computable(names)
    if not names:
        return {}
    needs_lists = [name for name in names if name in LIST_SIGNALS]
    if needs_lists and wordlists is None:
        raise OptionError(f"The signal {needs_lists[0]} needs word lists. Pass those of `load_wordlists`.")
    documents, lines, offsets = _scores(text_batch(texts), stages_for(names), wordlists if needs_lists else None)
    valid = is_valid(texts)

    def column(name: str) -> pa.Array:
        if name in LINE_SIGNALS:
            return _line_column(name, lines[name], offsets, valid)
        scores = documents["ngram_fractions"][:, NGRAM_SIZES[name]] if name in NGRAM_SIZES else documents[name]
        return _float_column(np.where(valid, scores, np.nan))

    return {name: column(name) for name in names}


def _scores(batch: TextBatch, stages: Stages, wordlists: WordLists | None) -> tuple[Array, Array, Array]:
    """A record for each document, a record for each line, and where each document's lines start."""
    from corpora.signals.kernels.quality import allocate_tokens, quality_signals
    from corpora.signals.kernels.repeats import allocate_groups
    from corpora.signals.kernels.words import allocate_words

    words = allocate_words(batch.longest if stages.words or stages.line_words else 0)
    tokens = allocate_tokens(batch.longest if stages.tokens else 0)
    groups = allocate_groups(len(words.hashes) if stages.longest_ngram else 0)
    documents = np.zeros(len(batch.starts), _DOCUMENT_SCORES)
    by_line = stages.line_edges or stages.line_case or stages.line_words
    lines = np.empty(np.count_nonzero(batch.data == ord("\n")) + len(documents) if by_line else 0, _LINE_SCORES)
    offsets = np.zeros(len(documents) + 1, np.int64)
    lists = _hashed_lists(wordlists)
    quality_signals(batch, stages, character_tables(), lists, words, tokens, groups, documents, lines, offsets)
    return documents, lines[: offsets[-1]], offsets


@lru_cache(maxsize=8)
def _hashed_lists(wordlists: WordLists | None) -> "HashedLists":
    from corpora.signals.kernels.quality import HashedLists, hash_word_list

    def hashed(entries: frozenset[str]) -> Array:
        table = np.zeros(8 << len(entries).bit_length(), np.uint64)  # mostly empty, so that lookups seldom probe twice
        if entries:
            hash_word_list(text_batch(strings(entries)), table)
        return table

    lists = wordlists or WordLists()
    prefixes = frozenset(entry[:i] for entry in lists.bad_words for i, char in enumerate(entry) if char == " ")
    return HashedLists(hashed(lists.stop_words), hashed(lists.bad_words), hashed(prefixes))


def _line_column(name: str, scores: Array, offsets: Array, valid: Array) -> pa.Array:
    if name == "rps_lines_start_with_bulletpoint":  # RedPajama gives this one signal a null for an empty text
        is_empty = (np.diff(offsets) == 0) & valid
        scores, offsets = np.insert(scores, offsets[:-1][is_empty], np.nan), offsets + offsets_of(is_empty)
    buffers = [validity_buffer(valid), pa.py_buffer(offsets.astype(np.int32))]
    return pa.Array.from_buffers(SIGNAL_TYPES[name], len(valid), buffers, children=[_float_column(scores)])


def _float_column(scores: Array) -> pa.Array:
    buffers = [validity_buffer(~np.isnan(scores)), pa.py_buffer(round_as_python(scores))]
    return pa.Array.from_buffers(pa.float64(), len(scores), buffers)


def round_as_python(scores: Array) -> Array:
    """`round(score, 8)` of each score, which `np.round` does not always give.

    Multiplying by 1e8 is inexact. That can change the result only where the product is exactly halfway between two
    integers, or too large to have a fraction. Python rounds those few scores.
    """
    scaled = scores * 1e8
    nearest = np.rint(scaled)
    unsure = np.flatnonzero((np.abs(scaled - nearest) == 0.5) | (scaled >= 2**52))
    rounded = nearest / 1e8
    rounded[unsure] = [round(score, 8) for score in scores[unsure].tolist()]
    return rounded
