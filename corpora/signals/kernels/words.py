"""Kernels that normalise a text and split it into words, as `plain_quality.normalize` does, and hash the words."""

from typing import NamedTuple

import numpy as np

from corpora.ragged import Array
from corpora.signals.characters import (
    ASCII_PUNCTUATION,
    CASE_IGNORABLE,
    CASED,
    COMBINING_CLASS_SHIFT,
    FOLDS_TO_MARK,
    MAX_GROWTH,
    SPACE,
    CharacterTables,
)
from corpora.signals.kernels.compiling import inlined, kernel
from corpora.signals.kernels.text import (
    BLANK,
    Hash,
    copy_bytes,
    count_chars,
    decode,
    flags_at,
    flags_before,
    hash_bytes,
    scramble,
    skip,
    skip_back,
)

_ASCII_FOLDS = np.array([BLANK if chr(code).isspace() else ord(chr(code).lower()) for code in range(128)], np.uint8)
_CAPITAL_SIGMA = ord("Σ")
_FINAL_SIGMA_LAST_BYTE = "ς".encode()[-1]
_COMBINING_CLASS = 0xFF << COMBINING_CLASS_SHIFT
_NGRAM_BASE = Hash(0xD6E8FEB86659FD93)


class Words(NamedTuple):
    """Work arrays for the words of one document. `starts[0]` and `chars_before[0]` are always 0."""

    text: Array
    """The normalised text, with one space after every word."""
    starts: Array
    """Word `i` is `text[starts[i]:starts[i + 1] - 1]`."""
    chars_before: Array
    """For each word and for the end, how many characters the earlier words have."""
    hashes: Array


def allocate_words(num_bytes: int) -> Words:
    """Room for any document of up to `num_bytes`. The text has room twice over, for `_sort_marks`."""
    size = num_bytes // 2 + 3
    words = Words(
        np.empty(2 * MAX_GROWTH * num_bytes + 8, np.uint8),
        np.empty(size, np.int32),
        np.empty(size, np.int32),
        np.empty(size, np.uint64),
    )
    words.starts[0] = words.chars_before[0] = 0
    return words


@kernel
def append_words(text: Array, tables: CharacterTables, words: Words, count: int) -> int:
    """Add the words of a text after the first `count` words, and return the new count."""
    output, starts, chars_before, _ = words
    first_byte = end = starts[count]
    num_chars = chars_before[count]
    position = seen_flags = 0
    in_word = False
    while position < len(text):
        byte = text[np.uint64(position)]
        if byte < 0x80:
            flags, position = tables.flags[byte], position + 1
            output[np.uint64(end)] = _ASCII_FOLDS[byte]
            size = length = 0 if flags & (SPACE | ASCII_PUNCTUATION) else 1
        else:
            flags, position, size, length = _fold_character(text, position, tables, output[end:])
            seen_flags |= flags
        # Write this word's entries as if it ended here. They only take effect if `count` moves past them.
        starts[np.uint64(count + 1)] = end + 1
        chars_before[np.uint64(count + 1)] = num_chars
        ends_word = in_word & (flags & SPACE != 0)
        in_word = (in_word ^ ends_word) | (size > 0)
        count += ends_word
        end += size + ends_word
        num_chars += length
    if in_word:
        output[end] = BLANK
        end += 1
        count += 1
        starts[count], chars_before[count] = end, num_chars
    if seen_flags & FOLDS_TO_MARK:
        _order_marks(output[first_byte:end], tables.flags, output[end:])
    return count


@inlined
def _fold_character(text: Array, position: int, tables: CharacterTables, output: Array) -> tuple[int, int, int, int]:
    """Write a character that is not ASCII in lower case and NFD.

    Returns its flags, the next position, and the bytes and characters that it adds to a word.
    """
    code, after = decode(text, position)
    flags, row = tables.flags[code], tables.fold_rows[code]
    if flags & SPACE:
        output[0] = BLANK
        return flags, after, 0, 0
    if row == 0:
        return flags, after, copy_bytes(text[position:after], output), 1
    size = 0
    while tables.folds[row, size]:
        output[size] = tables.folds[row, size]
        size += 1
    if code == _CAPITAL_SIGMA and _is_final_sigma(text, position, after, tables.flags):
        output[1] = _FINAL_SIGMA_LAST_BYTE
    return flags, after, size, count_chars(output[:size])


@kernel
def _is_final_sigma(text: Array, start: int, end: int, flags: Array) -> bool:
    """Whether a cased letter comes before the sigma and none after it. Deleted punctuation does not separate them."""
    before = skip_back(text, start, flags, CASE_IGNORABLE | ASCII_PUNCTUATION)
    after = skip(text, end, flags, CASE_IGNORABLE | ASCII_PUNCTUATION)
    if before == 0 or not flags_before(text, before, flags)[0] & CASED:
        return False
    return after == len(text) or not flags_at(text, after, flags)[0] & CASED


@kernel
def _order_marks(text: Array, flags: Array, spare: Array) -> None:
    """NFD's last step: put each run of combining marks in the order of their classes."""
    position = previous_class = 0
    while position < len(text):
        found, after = flags_at(text, position, flags)
        if 0 < found & _COMBINING_CLASS < previous_class:
            start = skip_back(text, position, flags, _COMBINING_CLASS)
            after = skip(text, position, flags, _COMBINING_CLASS)
            _sort_marks(text[start:after], flags, spare)
        position, previous_class = after, found & _COMBINING_CLASS


@kernel
def _sort_marks(marks: Array, flags: Array, spare: Array) -> None:
    """A stable sort that makes one pass for each class present. There are few classes, so its time is linear."""
    size = current_class = 0
    while size < len(marks):
        position, next_class = 0, _COMBINING_CLASS
        while position < len(marks):
            found, after = flags_at(marks, position, flags)
            if found & _COMBINING_CLASS == current_class:
                size += copy_bytes(marks[position:after], spare[size:])
            elif found & _COMBINING_CLASS > current_class:
                next_class = min(next_class, found & _COMBINING_CLASS)
            position = after
        current_class = next_class
    copy_bytes(spare[:size], marks)


@kernel
def hash_words(words: Words, count: int) -> None:
    for i in range(count):
        words.hashes[i] = hash_bytes(words.text, words.starts[i], words.starts[i + 1] - 1)


@kernel
def hash_ngrams(hashes: Array, n: int) -> int:
    """Overwrite the hashes of words with those of their runs of `n`, and return how many runs there are.

    A run's hash is a polynomial in its words' hashes, so each follows from the one before in constant time.
    """
    if len(hashes) < n:
        return 0
    polynomial, leading_power = Hash(0), Hash(1)
    for i in range(n - 1):
        polynomial = polynomial * _NGRAM_BASE + hashes[i]
        leading_power *= _NGRAM_BASE
    incoming = hashes[n - 1 :]
    for i in range(len(incoming)):
        whole = polynomial * _NGRAM_BASE + incoming[i]
        polynomial = whole - hashes[i] * leading_power
        hashes[i] = scramble(whole)
    return len(incoming)
