"""The kernel for RedPajama-V2's quality signals. `plain_quality` defines each of them."""

import math
from typing import Any, NamedTuple

import numpy as np

from corpora.core.ragged import Array
from corpora.signals.batches import TextBatch
from corpora.signals.characters import (
    ASCII_LETTER,
    BULLET,
    LINE_END_MARK,
    LOWER_OR_TITLE,
    NUMERIC,
    SENTENCE_END,
    SPACE,
    SYMBOL,
    UPPER,
    WORD,
    CharacterTables,
)
from corpora.signals.kernels.compiling import EntryPoint, inlined, kernel
from corpora.signals.kernels.repeats import Groups, commonest_ngram, group_longer_ngrams, group_words, is_repeated
from corpora.signals.kernels.text import (
    NEWLINE,
    NUMBER_SIGN,
    Hash,
    count_byte,
    count_chars,
    count_ellipses,
    ends_with_ellipsis,
    find_newline,
    flags_at,
    flags_before,
    hash_bytes,
    holds_at,
    trim,
    utf8,
)
from corpora.signals.kernels.words import Words, append_words, hash_words, measure_words
from corpora.signals.stages import Stages

Record = Any
"""One row of a structured array, with a field for each signal. NaN stands for null."""

_OPEN_BRACE, _CLOSE_BRACE = b"{}"
_ASCII_UPPER, _ASCII_NUMERIC = (ord("A"), ord("Z")), (ord("0"), ord("9"))
_JAVASCRIPT, _LOREM = utf8("javascript "), utf8("lorem ")
_IPSUM_SPELLINGS = tuple(map(utf8, ("ipsum", "ıpsum", "ipſum", "ıpſum")))


class TokenRuns(NamedTuple):
    """Work arrays for a document's runs of word characters, and its runs of other characters that are not spaces."""

    starts: Array
    ends: Array
    flags: Array
    """The union of the flags of each token's characters."""


class HashedLists(NamedTuple):
    """Word lists as sets of hashes: tables with linear probing, in which 0 marks an empty slot."""

    stop_words: Array
    bad_words: Array
    bad_prefixes: Array
    """The first words of those blocklist entries that have more."""


def allocate_tokens(num_bytes: int) -> TokenRuns:
    return TokenRuns(*(np.empty(num_bytes + 1, np.int32) for _ in TokenRuns._fields))


@EntryPoint
def quality_signals(
    batch: TextBatch,
    stages: Stages,
    tables: CharacterTables,
    lists: HashedLists,
    words: Words,
    tokens: TokenRuns,
    groups: Groups,
    documents: Array,
    lines: Array,
    line_offsets: Array,
) -> None:
    """Fill in the signals of `stages`: a record of `documents` for each text, and one of `lines` for each line."""
    for document in range(len(documents)):
        text, scores = batch.data[batch.starts[document] : batch.ends[document]], documents[document]
        first_line = line_offsets[document]
        num_lines = num_words = 0
        if stages.line_edges or stages.line_case or stages.line_words:
            num_lines, num_words = _score_lines(text, stages, tables, words, scores, lines[first_line:])
        line_offsets[document + 1] = first_line + num_lines
        if stages.words and not stages.line_words:
            num_words = append_words(text, tables, words, 0)
        if stages.characters:
            _score_characters(text, scores)
        if stages.words:
            _score_words(stages, lists, words, num_words, groups, scores)
        if stages.tokens:
            num_tokens = _split_tokens(text, tables.flags, tokens)
            _score_tokens(text, tokens, num_tokens, scores)
            if stages.stop_words:
                num_stop_words = _count_listed(text, tokens, num_tokens, lists.stop_words)
                scores.rps_doc_stop_word_fraction = num_stop_words / num_tokens if num_words else 0.0


@inlined
def _ratio(part: int, whole: int) -> float:
    return part / whole if whole else math.nan


@kernel
def _score_characters(text: Array, scores: Record) -> None:
    length = count_chars(text)
    scores.ccnet_length = length
    scores.ccnet_nlines = count_byte(text, NEWLINE) + 1
    scores.rps_doc_curly_bracket = (count_byte(text, _OPEN_BRACE) + count_byte(text, _CLOSE_BRACE)) / max(length, 1)


@kernel
def _score_lines(
    text: Array, stages: Stages, tables: CharacterTables, words: Words, scores: Record, lines: Array
) -> tuple[int, int]:
    """Returns the numbers of lines and of words. No word spans two lines, so the lines' words are the document's."""
    start = num_lines = num_words = num_ellipses = 0
    while start < len(text):
        line = text[start : find_newline(text, start) + 1]
        if stages.line_edges:
            num_ellipses += _score_line_edges(line, tables.flags, lines[num_lines])
        if stages.line_case:
            lines[num_lines].rps_lines_uppercase_letter_fraction = _share_of(line, tables.flags, UPPER, _ASCII_UPPER)
        if stages.line_words:
            first_word, num_words = num_words, append_words(line, tables, words, num_words)
            _score_line_words(words, first_word, num_words, tables.flags, lines[num_lines])
        start += len(line)
        num_lines += 1
    scores.rps_doc_frac_lines_end_with_ellipsis = _ratio(num_ellipses, num_lines)
    return num_lines, num_words


@kernel
def _score_line_edges(line: Array, flags: Array, scores: Record) -> bool:
    """Returns whether the line ends in an ellipsis."""
    start, end = trim(line, flags)
    first = last = 0
    if start < end:
        first, last = flags_at(line, start, flags)[0], flags_before(line, end, flags)[0]
    scores.rps_lines_start_with_bulletpoint = first & BULLET != 0
    scores.rps_lines_ending_with_terminal_punctution_mark = last & LINE_END_MARK != 0
    return ends_with_ellipsis(line[start:end])


@kernel
def _score_line_words(words: Words, first: int, end: int, flags: Array, scores: Record) -> None:
    num_javascripts = 0
    for start in words.starts[first:end]:
        num_javascripts += holds_at(words.text, start, _JAVASCRIPT)
    normalized = words.text[words.starts[first] : words.starts[end]][:-1]  # without the space after the last word
    scores.rps_lines_num_words = end - first
    scores.rps_lines_javascript_counts = num_javascripts
    scores.rps_lines_numerical_chars_fraction = _share_of(normalized, flags, NUMERIC, _ASCII_NUMERIC)


@kernel
def _share_of(text: Array, flags: Array, flag: int, ascii_range: tuple[int, int]) -> float:
    """The share of characters with a flag. Within ASCII those are one range, which vector instructions can count."""
    count = position = 0
    length = count_chars(text)
    if length == len(text):
        for i in range(len(text)):
            count += (text[i] >= ascii_range[0]) & (text[i] <= ascii_range[1])
    else:
        while position < len(text):
            found, position = flags_at(text, position, flags)
            count += found & flag != 0
    return count / max(length, 1)


@kernel
def _score_words(stages: Stages, lists: HashedLists, words: Words, count: int, groups: Groups, scores: Record) -> None:
    measure_words(words, count)
    num_chars = words.chars_before[count]
    scores.rps_doc_word_count = count
    scores.rps_doc_mean_word_length = _ratio(num_chars, count)
    if stages.lorem_ipsum:
        scores.rps_doc_lorem_ipsum = _count_lorem_ipsum(words, count) / max(num_chars + count - 1, 1)
    if stages.bad_words or stages.longest_ngram:
        hash_words(words, count)
    if stages.bad_words:
        scores.rps_doc_ldnoobw_words = _count_bad_words(words, count, lists)
    if stages.longest_ngram:
        size = group_words(groups, words.hashes[:count])
        if stages.vocabulary:
            _score_vocabulary(groups.counts[:count], scores)
        for n in range(2, stages.longest_ngram + 1):
            size = group_longer_ngrams(groups, size)
            covered = _in_commonest(groups, size, n, words) if n <= 4 else _in_repeats(groups, size, n, words)
            scores.ngram_fractions[n] = covered / max(num_chars, 1)


@kernel
def _count_lorem_ipsum(words: Words, count: int) -> int:
    """The other spellings count only beside the plain one."""
    text = words.text[: words.starts[count]]
    num_plain = num_any = 0
    for start in words.starts[1:count]:
        if holds_at(text, start - len(_LOREM), _LOREM):
            num_plain += holds_at(text, start, _IPSUM_SPELLINGS[0])
            for spelling in _IPSUM_SPELLINGS:
                num_any += holds_at(text, start, spelling)
    return num_any if num_plain else 0


@kernel
def _count_bad_words(words: Words, count: int, lists: HashedLists) -> int:
    matches = 0
    for first in range(count):
        key, end = words.hashes[first], first + 1
        matches += _is_listed(lists.bad_words, key)
        while end < count and _is_listed(lists.bad_prefixes, key):
            end += 1
            key = hash_bytes(words.text, words.starts[first], words.starts[end] - 1)
            matches += _is_listed(lists.bad_words, key)
    return matches


@kernel
def _score_vocabulary(counts: Array, scores: Record) -> None:
    """`counts` holds each word's count at its first position, so the terms are added in RedPajama's order."""
    total = len(counts)
    single_term = 1 / total * math.log(1 / total)  # most words occur once, and a logarithm is slow
    num_distinct, entropy = 0, 0.0
    for count in counts:
        num_distinct += count > 0
        entropy -= count / total * math.log(count / total) if count > 1 else count * single_term
    scores.rps_doc_frac_unique_words = _ratio(num_distinct, total)
    scores.rps_doc_unigram_entropy = entropy if total else math.nan


@kernel
def _in_commonest(groups: Groups, size: int, n: int, words: Words) -> int:
    position, count = commonest_ngram(groups, size)
    return count * (words.chars_before[position + n] - words.chars_before[position]) if count > 1 else 0


@kernel
def _in_repeats(groups: Groups, size: int, n: int, words: Words) -> int:
    """The characters of the words that some repeated n-gram covers. Words before `counted` are already counted."""
    num_chars = counted = 0
    for entry in range(size):
        if is_repeated(groups, entry):
            position = groups.positions[entry]
            num_chars += words.chars_before[position + n] - words.chars_before[max(position, counted)]
            counted = position + n
    return num_chars


@kernel
def _split_tokens(text: Array, flags: Array, tokens: TokenRuns) -> int:
    """Returns the number of tokens. A run ends wherever the flags SPACE and WORD change."""
    count = position = start = 0
    run_flags = SPACE
    while position < len(text):
        found, after = flags_at(text, position, flags)
        # Write the run as if it ended here. That only takes effect if `count` moves past it.
        entry = np.uint64(count)
        tokens.starts[entry], tokens.ends[entry], tokens.flags[entry] = start, position, run_flags
        ends_run = (found ^ run_flags) & (SPACE | WORD) != 0
        count += ends_run & (run_flags & SPACE == 0)
        start = position if ends_run else start
        run_flags = found if ends_run else run_flags | found
        position = after
    tokens.starts[count], tokens.ends[count], tokens.flags[count] = start, position, run_flags
    return count + (run_flags & SPACE == 0)


@kernel
def _score_tokens(text: Array, tokens: TokenRuns, count: int, scores: Record) -> None:
    num_with_letter = num_upper = num_sentences = num_symbols = 0
    in_sentence = False
    for i in range(count):
        flags = tokens.flags[i]
        num_with_letter += flags & ASCII_LETTER != 0
        num_upper += flags & (UPPER | LOWER_OR_TITLE) == UPPER
        is_word = flags & WORD != 0
        num_sentences += is_word & (not in_sentence)
        in_sentence = is_word | (in_sentence & (flags & SENTENCE_END == 0))
        if (flags & SYMBOL != 0) & (tokens.ends[i] - tokens.starts[i] >= 3):
            num_symbols += count_ellipses(text[tokens.starts[i] : tokens.ends[i]])
    scores.rps_doc_num_sentences = num_sentences
    scores.rps_doc_symbol_to_word_ratio = _ratio(num_symbols + count_byte(text, NUMBER_SIGN), count)
    scores.rps_doc_frac_no_alph_words = 1 - _ratio(num_with_letter, count)
    scores.rps_doc_frac_all_caps_words = _ratio(num_upper, count)


@kernel
def _count_listed(text: Array, tokens: TokenRuns, count: int, table: Array) -> int:
    matches = 0
    for i in range(count):
        matches += _is_listed(table, hash_bytes(text, tokens.starts[i], tokens.ends[i]))
    return matches


@inlined
def _slot_of(table: Array, key: Hash) -> Hash:
    """The slot that holds a key, or the empty slot where it would go."""
    mask = Hash(len(table) - 1)
    slot = key & mask
    while min(table[slot], table[slot] ^ key) != 0:  # neither empty nor the key, in one comparison
        slot = (slot + Hash(1)) & mask
    return slot


@inlined
def _is_listed(table: Array, key: Hash) -> bool:
    return table[_slot_of(table, key)] != 0


@EntryPoint
def hash_word_list(entries: TextBatch, table: Array) -> None:
    """Fill a table of `HashedLists`. It starts as zeros, and its size is a power of two above the entries'."""
    for i in range(len(entries.starts)):
        key = hash_bytes(entries.data, entries.starts[i], entries.ends[i])
        table[_slot_of(table, key)] = key
