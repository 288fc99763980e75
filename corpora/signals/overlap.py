"""Finding the documents that hold a benchmark's questions.

An item is a question. A question of under 13 words says too little alone, so with choices it gives two items: it is
followed by its choices as they are, and by its choices lettered. An item's n-grams are its distinct runs of 8 words,
without the templates, which more than 10 questions of its benchmark share. A document matches an item when it holds
half of those n-grams, or all of them if the item has under 13 words.
"""

import itertools
import string
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from corpora.core.errors import OptionError, warn
from corpora.core.ragged import Array, offsets_of
from corpora.signals.batches import large_strings, read_only, text_batch
from corpora.signals.characters import character_tables
from corpora.signals.ngram_tables import BLOOM_WORDS_PER_BUCKET, NGRAM_WORDS, NGRAMS_PER_BLOOM_WORD, NgramTables

SHORT_ITEM_WORDS = 13
MAX_SHARING_QUESTIONS = 10


class Benchmark(NamedTuple):
    name: str
    questions: Sequence[str] | pa.Array
    """The bare questions, without a prompt around them, or the texts of any rows. An array is of `large_string`."""
    choices: Sequence[Sequence[str]] | None = None
    """For multiple choice, each question's choices."""


@dataclass(frozen=True, eq=False)
class OverlapIndex:
    """Benchmarks' items, ready for lookups. It holds a few flat arrays, so forked workers share one copy."""

    names: tuple[str, ...]
    """The benchmarks' names. `benchmark_of` gives positions in this."""
    item_texts: pa.Array
    tables: NgramTables

    def find(self, texts: pa.Array | pa.ChunkedArray) -> Array:
        """For each text, the number of the item that it matches, or -1.

        The first benchmark with a match wins. Within it, the item with the largest share of its n-grams in the text
        wins, and then the first.
        """
        return _find(self.tables, texts)

    def benchmark_of(self, items: Array) -> Array:
        """For each result of `find`, the number of the item's benchmark, or -1."""
        return np.where(items < 0, -1, self.tables.benchmarks[items])

    def texts_of(self, items: Array) -> list[str | None]:
        """For each result of `find`, the item's text, or None."""
        return [None if item < 0 else self.item_texts[item].as_py() for item in items.tolist()]


def build_index(benchmarks: Sequence[Benchmark]) -> OverlapIndex:
    """Index the benchmarks. This warns of items that can never match, and refuses a benchmark that has only those."""
    if not benchmarks:
        raise OptionError("Decontamination needs at least one benchmark.")
    parts = [_index_benchmark(benchmark) for benchmark in benchmarks]
    first_items = offsets_of([len(part.texts) for part in parts])
    hashes, items = parts[0].hashes, parts[0].items
    if len(parts) > 1:
        renumbered = [part.items + np.int32(first) for part, first in zip(parts, first_items, strict=False)]
        hashes, items = _merge_sorted_runs(np.concatenate([part.hashes for part in parts]), np.concatenate(renumbered))
    tables = NgramTables(
        hashes,
        items,
        *_bloom_and_buckets(hashes),
        benchmarks=np.arange(len(parts), dtype=np.int32).repeat(np.diff(first_items)),
        ngram_counts=np.concatenate([part.ngram_counts for part in parts], dtype=np.int32),
        needed_hits=np.concatenate([part.needed_hits for part in parts], dtype=np.int32),
    )
    item_texts = pa.concat_arrays([part.texts for part in parts])
    return OverlapIndex(tuple(benchmark.name for benchmark in benchmarks), item_texts, tables)


def load_lookup_kernel() -> None:
    """Load or compile what `OverlapIndex.find` runs, by a lookup of no texts in no items."""
    hashes, none = np.zeros(0, np.uint64), np.zeros(0, np.int32)
    _find(NgramTables(hashes, none, hashes, np.zeros(0, np.uint32), none, none, none), large_strings([]))


class _IndexedBenchmark(NamedTuple):
    """One benchmark's share of `NgramTables`, with the texts of its items, which are numbered from 0."""

    texts: pa.Array
    hashes: Array
    items: Array
    ngram_counts: Array
    needed_hits: Array


def _index_benchmark(benchmark: Benchmark) -> _IndexedBenchmark:
    texts, questions = _items_of(benchmark)
    hashes, offsets, word_counts = _distinct_ngrams(texts)
    hashes, items = _sort_entries(hashes, np.arange(len(texts), dtype=np.int32).repeat(np.diff(offsets)))
    templates = _template_entries(hashes, items, questions)
    ngram_counts = np.diff(offsets) - np.bincount(items[templates], minlength=len(texts))
    _report_unusable(benchmark.name, texts, ngram_counts)
    needed_hits = np.where(word_counts < SHORT_ITEM_WORDS, ngram_counts, (ngram_counts + 1) // 2)
    return _IndexedBenchmark(
        texts, np.delete(hashes, templates), np.delete(items, templates), ngram_counts, needed_hits
    )


def _items_of(benchmark: Benchmark) -> tuple[pa.Array, Array]:
    """The texts of the items, and for each the number of its question."""
    given = benchmark.questions
    questions = given if isinstance(given, pa.Array) else large_strings(given)
    if benchmark.choices is None:
        return questions, np.arange(len(questions))
    is_short = _distinct_ngrams(questions)[2] < SHORT_ITEM_WORDS
    by_question = [
        _with_choices(question, choices) if short and choices else [question]
        for question, choices, short in zip(questions.to_pylist(), benchmark.choices, is_short, strict=True)
    ]
    numbers = np.arange(len(questions)).repeat([len(items) for items in by_question])
    return large_strings(itertools.chain.from_iterable(by_question)), numbers


def _with_choices(question: str, choices: Sequence[str]) -> list[str]:
    lettered = [f"{letter}. {choice}" for letter, choice in zip(_letters(), choices, strict=False)]
    return ["\n".join([question, *choices]), "\n".join([question, *lettered])]


def _letters() -> Iterator[str]:
    """A to Z, and then AA, AB and so on."""
    for length in itertools.count(1):
        yield from map("".join, itertools.product(string.ascii_uppercase, repeat=length))


def _sort_entries(hashes: Array, items: Array) -> tuple[Array, Array]:
    """Sort by hash. `np.sort` is five times as fast as `np.argsort`, so each entry's number rides in its hash."""
    number_bits = np.uint64(2 ** len(hashes).bit_length() - 1)
    order = hashes & ~number_bits
    order |= np.arange(len(hashes), dtype=np.uint32)
    order.sort()
    order &= number_bits
    # Only the few hashes that differ in nothing but those low bits can still be out of order.
    return _merge_sorted_runs(hashes[order.view(np.int64)], items[order.view(np.int64)])


def _merge_sorted_runs(hashes: Array, items: Array) -> tuple[Array, Array]:
    """Sort entries that are in order for long stretches, which numpy's stable sort does in linear time."""
    order = np.argsort(hashes, kind="stable")
    return hashes[order], items[order]


def _template_entries(hashes: Array, items: Array, questions: Array) -> Array:
    """The entries whose n-gram too many questions share. `hashes` is sorted, and `questions` maps items to theirs."""
    # Only a hash with more entries than the limit can have more questions, and such hashes are few.
    limit = MAX_SHARING_QUESTIONS
    window_starts = np.flatnonzero(hashes[limit:] == hashes[:-limit])
    is_frequent = np.zeros(len(hashes), bool)
    for step in range(limit + 1):
        is_frequent[window_starts + step] = True
    entries = np.flatnonzero(is_frequent)
    ngrams = np.unique(hashes[entries], return_inverse=True)[1]
    # Two items of one question may share an n-gram, so count the distinct pairs of an n-gram and a question.
    pairs = np.sort(ngrams * len(questions) + questions[items[entries]])
    num_questions = np.bincount(pairs[np.diff(pairs, prepend=-1) != 0] // max(len(questions), 1))
    return entries[num_questions[ngrams] > limit]


def _report_unusable(name: str, texts: pa.Array, ngram_counts: Array) -> None:
    unusable = np.flatnonzero(ngram_counts == 0)
    cause = f"under {NGRAM_WORDS} words, or only wording that more than {MAX_SHARING_QUESTIONS} questions share"
    if len(unusable) == len(texts):
        found = f"each of its {len(texts):,} items has {cause}" if len(texts) else "it has no rows"
        raise OptionError(
            f"The benchmark {name} has no item that a document could match: {found}. "
            "Check its source and its text column, or leave it out."
        )
    if len(unusable):
        example = texts[int(unusable[0])].as_py()[:80]
        warn(
            f"{len(unusable):,} of the {len(texts):,} items of the benchmark {name} cannot be found in any document, "
            f"because they have {cause}. The first is {example!r}."
        )


def _distinct_ngrams(texts: pa.Array) -> tuple[Array, Array, Array]:
    """The hashes of each text's distinct n-grams, where each text's hashes start, and each text's number of words."""
    from corpora.signals.kernels.overlap import distinct_ngrams
    from corpora.signals.kernels.repeats import allocate_groups
    from corpora.signals.kernels.words import allocate_words

    batch = text_batch(texts)
    words = allocate_words(batch.longest)
    hashes = np.empty(len(batch.data) // 2, np.uint64)  # a word and its space take at least two bytes
    offsets, word_counts = np.zeros(len(texts) + 1, np.int64), np.zeros(len(texts), np.int64)
    distinct_ngrams(batch, character_tables(), words, allocate_groups(len(words.hashes)), hashes, offsets, word_counts)
    return hashes[: offsets[-1]], offsets, word_counts


def _bloom_and_buckets(hashes: Array) -> tuple[Array, Array]:
    from corpora.signals.kernels.overlap import fill_bloom_filter

    num_buckets = len(hashes) // (NGRAMS_PER_BLOOM_WORD * BLOOM_WORDS_PER_BUCKET) + 1
    bloom, bucket_starts = (
        np.zeros(num_buckets * BLOOM_WORDS_PER_BUCKET, np.uint64),
        np.zeros(num_buckets + 1, np.uint32),
    )
    fill_bloom_filter(hashes, bloom, bucket_starts)
    return bloom, bucket_starts


def _find(tables: NgramTables, texts: pa.Array | pa.ChunkedArray) -> Array:
    from corpora.signals.kernels.overlap import Candidates, find_overlaps
    from corpora.signals.kernels.repeats import allocate_groups
    from corpora.signals.kernels.words import allocate_words

    batch, num_items = text_batch(texts), len(tables.benchmarks)
    words = allocate_words(batch.longest)
    candidates = Candidates(np.empty(num_items, np.int32), np.zeros(num_items, np.int32))
    matches = np.empty(len(texts), np.int64)
    index = NgramTables(*map(read_only, tables))  # an unpickled array may be read-only, so make them all alike
    find_overlaps(batch, character_tables(), index, words, allocate_groups(len(words.hashes)), candidates, matches)
    return matches
