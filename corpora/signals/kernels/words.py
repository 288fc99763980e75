"""Kernels that normalise a text and split it into words, as `plain_quality.normalize` does, and hash the words."""

import string
from typing import NamedTuple

import numpy as np

from corpora.core.ragged import Array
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
    is_continuation,
    scramble,
    skip,
    skip_back,
)

_ASCII_FOLDS = np.array([BLANK if chr(code).isspace() else ord(chr(code).lower()) for code in range(128)], np.uint8)
_ASCII_KEPT = np.array([not chr(code).isspace() and chr(code) not in string.punctuation for code in range(128)])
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
    """For each word and for the end, how many characters the earlier words have. `measure_words` fills it."""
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
    output, starts = words.text, words.starts
    first_byte = end = starts[count]
    position = seen_flags = 0
    in_word = False
    while position < len(text):
        if text[position] < 0x80:
            position, count, end, in_word = _append_ascii(text, position, words, count, end, in_word)
            continue
        code, after = decode(text, position)
        seen_flags |= tables.flags[code]
        if not tables.flags[code] & SPACE:
            end += _fold_character(text, position, tables, output[end:])
            in_word = True
        elif in_word:
            output[end], starts[count + 1] = BLANK, end + 1
            count, end, in_word = count + 1, end + 1, False
        position = after
    if in_word:
        output[end], starts[count + 1] = BLANK, end + 1
        count, end = count + 1, end + 1
    if seen_flags & FOLDS_TO_MARK:
        _order_marks(output[first_byte:end], tables.flags, output[end:])
    return count


@inlined
def _append_ascii(
    text: Array, position: int, words: Words, count: int, end: int, in_word: bool
) -> tuple[int, int, int, bool]:
    """Carry `append_words` on to the next character that is not ASCII, and return its new state."""
    while position < len(text) and text[np.uint64(position)] < 0x80:
        byte = text[np.uint64(position)]
        folded, is_kept = _ASCII_FOLDS[byte], _ASCII_KEPT[byte]
        # Write the byte, and the next word's start. They take effect only if `end` and `count` move past them.
        words.text[np.uint64(end)], words.starts[np.uint64(count + 1)] = folded, end + 1
        ends_word = in_word & (folded == BLANK)
        in_word = (in_word ^ ends_word) | is_kept
        count += ends_word
        end += is_kept | ends_word
        position += 1
    return position, count, end, in_word


@inlined
def _fold_character(text: Array, position: int, tables: CharacterTables, output: Array) -> int:
    """Write a character in lower case and NFD, and return how many bytes that takes."""
    code, after = decode(text, position)
    row = tables.fold_rows[code]
    if row == 0:
        return copy_bytes(text[position:after], output)
    size = 0
    while tables.folds[row, size]:
        output[size] = tables.folds[row, size]
        size += 1
    if code == _CAPITAL_SIGMA and _is_final_sigma(text, position, after, tables.flags):
        output[1] = _FINAL_SIGMA_LAST_BYTE
    return size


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
def measure_words(words: Words, count: int) -> None:
    """Fill `chars_before`. In ASCII, it follows from the words' starts."""
    text = words.text[: words.starts[count]]
    if count_chars(text) == len(text):
        for i in range(count + 1):
            words.chars_before[i] = words.starts[i] - i
        return
    word = num_chars = 0
    for i in range(len(text)):
        words.chars_before[np.uint64(word + 1)] = num_chars - word
        num_chars += not is_continuation(text[i])
        word += text[i] == BLANK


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
