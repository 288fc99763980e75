"""Kernels that cut a text into the words of FineWeb's filters, and that count repeats among such pieces."""

from typing import NamedTuple

import numpy as np

from corpora.ragged import Array
from corpora.signals.characters import APOSTROPHE, JOINS_WORDS, SPACE, WORD
from corpora.signals.kernels.compiling import inlined, kernel
from corpora.signals.kernels.repeats import Groups, clear_table, first_equal
from corpora.signals.kernels.text import DOT, Hash, count_chars, flags_at, hash_bytes, scramble, skip

HYPHEN = ord("-")
_BASE = Hash(0x9E3779B97F4A7C15)
_BASE_INVERSE = Hash(pow(int(_BASE), -1, 2**64))


class Pieces(NamedTuple):
    """Work arrays for the words, lines or paragraphs of one document. Piece `i` is `text[starts[i]:ends[i]]`.

    `describe_words` fills the other arrays. Imagine the words joined without spaces: the last three arrays have an
    entry for each place in that string where a word starts, and one for its end.
    """

    starts: Array
    ends: Array
    flags: Array
    """The union of the flags of each word's characters."""
    chars_before: Array
    sums: Array
    """The sum, over the earlier bytes, of (byte + 1) * _BASE ** (its position), modulo 2 ** 64."""
    inverse_powers: Array
    """_BASE ** -(the position)."""


def allocate_pieces(num_bytes: int) -> Pieces:
    dtypes = [np.int32] * 4 + [np.uint64] * 2
    return Pieces(*(np.empty(num_bytes + 2, dtype) for dtype in dtypes))


@kernel
def split_words(text: Array, flags: Array, words: Pieces) -> int:
    """Find the matches of `plain_fineweb.WORD`, and return their number."""
    count, start = 0, skip(text, 0, flags, SPACE)
    while start < len(text):
        found, end = flags_at(text, start, flags)
        if found & WORD:
            end = _end_of_joined_word(text, end, flags)
        elif found & APOSTROPHE:
            end = skip(text, end, flags, WORD)
        elif text[start] == DOT or text[start] == HYPHEN:
            while end < len(text) and text[end] == text[start]:
                end += 1
        words.starts[count], words.ends[count] = start, end
        count += 1
        start = skip(text, end, flags, SPACE)
    return count


@inlined
def _end_of_joined_word(text: Array, position: int, flags: Array) -> int:
    """Punctuation belongs to a word only if more word characters follow it, as in 3.50 or example.com."""
    end = position
    while position < len(text):
        found, position = flags_at(text, position, flags)
        if not found & (WORD | JOINS_WORDS):
            break
        end = position if found & WORD else end
    return end


@kernel
def describe_words(text: Array, flags: Array, words: Pieces, count: int) -> None:
    num_chars, total, power, inverse_power = 0, Hash(0), Hash(1), Hash(1)
    words.chars_before[0], words.sums[0], words.inverse_powers[0] = num_chars, total, inverse_power
    for i in range(count):
        word, word_flags = text[words.starts[i] : words.ends[i]], 0
        for position in range(len(word)):
            byte = word[position]
            if byte < 0x80 or byte >= 0xC0:
                word_flags |= flags_at(word, position, flags)[0]
                num_chars += 1
            total += (Hash(byte) + Hash(1)) * power
            power *= _BASE
            inverse_power *= _BASE_INVERSE
        words.flags[i] = word_flags
        words.chars_before[i + 1], words.sums[i + 1], words.inverse_powers[i + 1] = num_chars, total, inverse_power


@inlined
def hash_joined(words: Pieces, first: int, end: int) -> Hash:
    """A hash of some words joined without spaces, in constant time. It does not depend on where they were cut."""
    start, stop = np.uint64(first), np.uint64(end)
    return scramble((words.sums[stop] - words.sums[start]) * words.inverse_powers[start])


@kernel
def count_repeats(text: Array, pieces: Pieces, count: int, groups: Groups) -> tuple[int, int]:
    """How many pieces equal an earlier one, and how many characters those have."""
    mask = clear_table(groups.slots, count)
    num_repeats = num_chars = 0
    for i in range(count):
        groups.keys[i] = hash_bytes(text, pieces.starts[i], pieces.ends[i])
        if first_equal(groups.keys, i, groups.slots, mask) != i:
            num_repeats += 1
            num_chars += count_chars(text[pieces.starts[i] : pieces.ends[i]])
    return num_repeats, num_chars
