"""Kernels that cut a text into the words of FineWeb's filters, and that count repeats among such pieces."""

from typing import NamedTuple

import numpy as np

from corpora.core.ragged import Array
from corpora.signals.characters import APOSTROPHE, JOINS_WORDS, LETTER, SPACE, WORD
from corpora.signals.kernels.compiling import inlined, kernel
from corpora.signals.kernels.repeats import Groups, clear_table, first_equal
from corpora.signals.kernels.text import DOT, copy_word, count_chars, flags_at, hash_bytes, skip

HYPHEN = ord("-")


class TextPieces(NamedTuple):
    """Work arrays for the words, lines or paragraphs of one document. Piece `i` is `text[starts[i]:ends[i]]`.

    `describe_words` fills the other arrays.
    """

    starts: Array
    ends: Array
    flags: Array
    """The union of the flags of each word's characters, up to its first letter. Every letter has REAL_WORD."""
    chars_before: Array
    """For each word and for the end, how many characters the earlier words have."""
    joined: Array
    """The words with nothing between them."""
    bytes_before: Array
    """For each word and for the end, its position in `joined`."""


def allocate_pieces(num_bytes: int) -> TextPieces:
    return TextPieces(
        *(np.empty(num_bytes + 8, np.uint8 if name == "joined" else np.int32) for name in TextPieces._fields)
    )


@kernel
def split_words(text: Array, flags: Array, words: TextPieces) -> int:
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
def describe_words(text: Array, flags: Array, words: TextPieces, count: int) -> None:
    num_bytes = num_chars = words.bytes_before[0] = words.chars_before[0] = 0
    for i in range(count):
        start, end = words.starts[i], words.ends[i]
        is_ascii = copy_word(text, start, end, words.joined, num_bytes)
        num_bytes += end - start
        num_chars += end - start if is_ascii else count_chars(text[start:end])
        word_flags, position = flags_at(text, start, flags)
        while (position < end) & (word_flags & LETTER == 0):
            found, position = flags_at(text, position, flags)
            word_flags |= found
        words.flags[i], words.chars_before[i + 1], words.bytes_before[i + 1] = word_flags, num_chars, num_bytes


@kernel
def count_repeats(text: Array, pieces: TextPieces, count: int, groups: Groups) -> tuple[int, int]:
    """How many pieces equal an earlier one, and how many characters those have."""
    if count < 2:
        return 0, 0
    mask = clear_table(groups.slots, count)
    num_repeats = num_chars = 0
    for i in range(count):
        groups.keys[i] = hash_bytes(text, pieces.starts[i], pieces.ends[i])
        if first_equal(groups.keys, i, groups.slots, mask) != i:
            num_repeats += 1
            num_chars += count_chars(text[pieces.starts[i] : pieces.ends[i]])
    return num_repeats, num_chars
