"""Kernels for the first two of FineWeb's filters, which are Gopher's. `plain_fineweb` defines them."""

import numpy as np

from corpora.core.ragged import Array
from corpora.signals.characters import LETTER, REAL_WORD
from corpora.signals.fineweb_rules import DUPLICATE_NGRAM_LIMITS, STOP_WORDS, TOP_NGRAM_LIMITS, Reason
from corpora.signals.kernels.compiling import kernel
from corpora.signals.kernels.pieces import TextPieces, count_repeats, describe_words, split_words
from corpora.signals.kernels.repeats import (
    Groups,
    clear_table,
    commonest_ngram,
    first_equal,
    group_longer_ngrams,
    group_words,
    is_repeated,
)
from corpora.signals.kernels.text import (
    NEWLINE,
    NUMBER_SIGN,
    count_byte,
    count_chars,
    count_ellipses,
    ends_with_ellipsis,
    find_line_break,
    find_newline,
    hash_bytes,
    holds_at,
    trim,
    utf8,
)

_STOP_WORDS = tuple(map(utf8, STOP_WORDS))
_BULLET, _DASH = utf8("•"), utf8("-")
_OPENING_BYTES = 12


@kernel
def gopher_filters(text: Array, flags: Array, pieces: TextPieces, groups: Groups) -> Reason:
    """The first rule of the repetition filter or of the quality filter that a text fails."""
    if len(text) == 0:
        return Reason.EMPTY
    length = count_chars(text)
    reason = _check_repeated_lines(text, length, flags, pieces, groups)
    if reason != Reason.KEPT:
        return reason
    num_words = split_words(text, flags, pieces)
    describe_words(text, flags, pieces, num_words)
    reason = _check_repeated_ngrams(pieces, num_words, length, groups)
    if reason != Reason.KEPT:
        return reason
    return _check_quality(text, flags, pieces, num_words)


@kernel
def _check_repeated_lines(text: Array, length: int, flags: Array, pieces: TextPieces, groups: Groups) -> Reason:
    start, end = trim(text, flags)
    num_paragraphs = _split_at_newlines(text[start:end], 2, pieces)
    num_repeats, num_chars = count_repeats(text[start:end], pieces, num_paragraphs, groups)
    if num_repeats / num_paragraphs > 0.3:
        return Reason.DUP_PARA_FRAC
    if num_chars / length > 0.2:
        return Reason.DUP_PARA_CHAR_FRAC
    num_lines = _split_at_newlines(text, 1, pieces)
    num_repeats, num_chars = count_repeats(text, pieces, num_lines, groups)
    if num_repeats / num_lines > 0.3:
        return Reason.DUP_LINE_FRAC
    return Reason.DUP_LINE_CHAR_FRAC if num_chars / length > 0.2 else Reason.KEPT


@kernel
def _split_at_newlines(text: Array, shortest_run: int, pieces: TextPieces) -> int:
    """Cut at each run of at least `shortest_run` newlines, keeping empty pieces at the ends. Returns their number."""
    count = position = pieces.starts[0] = 0
    while position < len(text):
        position = run_start = find_newline(text, position)
        while position < len(text) and text[position] == NEWLINE:
            position += 1
        if position - run_start >= shortest_run:
            pieces.ends[count], pieces.starts[count + 1] = run_start, position
            count += 1
    pieces.ends[count] = len(text)
    return count + 1


@kernel
def _check_repeated_ngrams(words: TextPieces, count: int, length: int, groups: Groups) -> Reason:
    for i in range(count):
        groups.keys[i] = hash_bytes(words.joined, words.bytes_before[i], words.bytes_before[i + 1])
    size = group_words(groups, groups.keys[:count])
    for n, limit, reason in TOP_NGRAM_LIMITS:
        if count < n:
            return Reason.KEPT
        size = group_longer_ngrams(groups, size)
        position, occurrences = commonest_ngram(groups, size)
        with_spaces = words.chars_before[position + n] - words.chars_before[position] + n - 1
        if with_spaces * occurrences / length > limit:
            return reason
    size = _group_openings(words, count, groups)
    for n, limit, reason in DUPLICATE_NGRAM_LIMITS:
        size = _keep_possible_repeats(words, count, n, groups, size)
        if _chars_in_repeated_ngrams(words, n, groups, size) / length > limit:
            return reason
    return Reason.KEPT


@kernel
def _group_openings(words: TextPieces, count: int, groups: Groups) -> int:
    """Group the words by their opening: the next few bytes of `words.joined` from the word's start."""
    offsets = words.bytes_before
    for i in range(count):
        groups.keys[i] = hash_bytes(words.joined, offsets[i], min(offsets[i] + _OPENING_BYTES, offsets[count]))
    return group_words(groups, groups.keys[:count])


@kernel
def _keep_possible_repeats(words: TextPieces, count: int, n: int, groups: Groups, size: int) -> int:
    """Of `size` positions, keep those whose n-gram may equal another, and return their number.

    datatrove joins these n-grams without spaces, so "a bc" repeats "ab c", and equal words tell nothing. But equal
    n-grams have equal openings, unless they are shorter than an opening. That rules out most positions, for good.
    """
    kept = 0
    for start in groups.positions[:size]:
        if start + n <= count:
            is_short = words.bytes_before[start + n] - words.bytes_before[start] < _OPENING_BYTES
            groups.positions[np.uint64(kept)] = start
            kept += is_short | is_repeated(groups, start)
    return kept


@kernel
def _chars_in_repeated_ngrams(words: TextPieces, n: int, groups: Groups, size: int) -> int:
    """Walk over `size` possible repeats. After a repeat, the walk resumes at its end."""
    mask = clear_table(groups.slots, size)
    num_chars = resume = 0
    for entry in range(size):
        start = groups.positions[entry]
        if start >= resume:
            groups.keys[entry] = hash_bytes(words.joined, words.bytes_before[start], words.bytes_before[start + n])
            if first_equal(groups.keys, entry, groups.slots, mask) != entry:
                num_chars += words.chars_before[start + n] - words.chars_before[start]
                resume = start + n
    return num_chars


@kernel
def _check_quality(text: Array, flags: Array, words: TextPieces, count: int) -> Reason:
    num_real = num_real_chars = num_with_letter = 0
    for i in range(count):
        is_real = words.flags[i] & REAL_WORD != 0
        num_real += is_real
        num_real_chars += is_real * (words.chars_before[i + 1] - words.chars_before[i])
        num_with_letter += words.flags[i] & LETTER != 0
    if num_real < 50:
        return Reason.GOPHER_SHORT_DOC
    if num_real > 100_000:
        return Reason.GOPHER_LONG_DOC
    if num_real_chars / num_real < 3:
        return Reason.GOPHER_BELOW_AVG_THRESHOLD
    if num_real_chars / num_real > 10:
        return Reason.GOPHER_ABOVE_AVG_THRESHOLD
    if count_byte(text, NUMBER_SIGN) / count > 0.1:
        return Reason.GOPHER_TOO_MANY_HASHES
    if count_ellipses(text) / count > 0.1:
        return Reason.GOPHER_TOO_MANY_ELLIPSIS
    bullet_share, ellipsis_share = _line_shares(text, flags)
    if bullet_share > 0.9:
        return Reason.GOPHER_TOO_MANY_BULLETS
    if ellipsis_share > 0.3:
        return Reason.GOPHER_TOO_MANY_END_ELLIPSIS
    if num_with_letter / count < 0.8:
        return Reason.GOPHER_BELOW_ALPHA_THRESHOLD
    return Reason.KEPT if _has_two_stop_words(text, words, count) else Reason.GOPHER_ENOUGH_STOP_WORDS


@kernel
def _line_shares(text: Array, flags: Array) -> tuple[float, float]:
    """The share of lines that start with a bullet, and the share that end in an ellipsis."""
    position = num_lines = num_bullets = num_ellipses = 0
    while position < len(text):
        line_end, next_line = find_line_break(text, position, flags)
        start, end = trim(text[position:line_end], flags)
        line = text[position + start : position + end]
        num_lines += 1
        num_bullets += holds_at(line, 0, _BULLET) or holds_at(line, 0, _DASH)
        num_ellipses += ends_with_ellipsis(line)
        position = next_line
    return num_bullets / num_lines, num_ellipses / num_lines


@kernel
def _has_two_stop_words(text: Array, words: TextPieces, count: int) -> bool:
    """Whether two different ones occur."""
    first_found = -1
    for i in range(count):
        word = text[words.starts[i] : words.ends[i]]
        for number in range(len(_STOP_WORDS)):
            if (
                number != first_found
                and len(word) == len(_STOP_WORDS[number])
                and holds_at(word, 0, _STOP_WORDS[number])
            ):
                if first_found >= 0:
                    return True
                first_found = number
    return False
