"""Kernels for C4's filter, which removes lines as well as documents. `plain_fineweb.c4_lines` defines it."""

import numpy as np

from corpora.core.ragged import Array
from corpora.signals.characters import C4_LINE_END, CLOSER, DIGIT, SENTENCE_END, SPACE
from corpora.signals.fineweb_rules import POLICY_PHRASES, Reason
from corpora.signals.kernels.compiling import kernel
from corpora.signals.kernels.text import (
    NEWLINE,
    THREE_DOTS,
    copy_bytes,
    count_byte,
    find_line_break,
    flags_at,
    holds_at,
    skip,
    trim,
    utf8,
)

_OPEN_BRACE, _OPEN_BRACKET, _CLOSE_BRACKET, _LOWER_K = b"{[]k"
_EDIT, _CITATION_NEEDED = utf8("[edit]"), utf8("[citation needed]")
_KELVIN_SIGN = utf8("\N{KELVIN SIGN}")
_ASCII_LOWER = np.frombuffer(bytes(range(256)).lower(), np.uint8)

_PHRASES = tuple(map(utf8, ("lorem ipsum", "javascript", *POLICY_PHRASES)))
_LOREM_IPSUM_BIT, _JAVASCRIPT_BIT = 1, 2
_OPENINGS = np.zeros((3, 256), np.uint8)
"""Bit `k` of `_OPENINGS[i, byte]` is set if phrase `k` has that byte at position `i`, in either case."""
for _number, _phrase in enumerate(_PHRASES):
    _OPENINGS[_phrase[:3, None] == _ASCII_LOWER] |= 1 << _number


@kernel
def c4_filter(text: Array, needs_end_mark: bool, flags: Array, output: Array) -> tuple[Reason, int]:
    """Write what is left of a text to `output`, and return the verdict and the bytes written.

    `output` must be one byte longer than the text.
    """
    position = size = num_sentences = 0
    while position < len(text):
        line_end, next_line = find_line_break(text, position, flags)
        start, end = trim(text[position:line_end], flags)
        raw_line, position = text[position + start : position + end], next_line
        if not _has_ordinary_pieces(raw_line, flags):
            continue
        # The line is written to its place at once, and is kept only if `size` moves past it.
        line = output[size : size + _copy_without_citations(raw_line, flags, output[size:])]
        if needs_end_mark and not _has_end_mark(line, flags):
            continue
        phrases = _find_phrases(line)
        if phrases & _LOREM_IPSUM_BIT:
            return Reason.LOREM_IPSUM, 0
        if not phrases & _JAVASCRIPT_BIT and count_byte(line, _OPEN_BRACE):
            return Reason.CURLY_BRACKET, 0
        if not phrases:
            num_sentences += _count_sentences(line, flags) if num_sentences < 5 else 0
            output[size + len(line)] = NEWLINE
            size += len(line) + 1
    if num_sentences < 5:
        return Reason.TOO_FEW_SENTENCES, 0
    start, end = trim(output[:size], flags)
    return Reason.KEPT, copy_bytes(output[start:end], output) if start else end


@kernel
def _has_ordinary_pieces(line: Array, flags: Array) -> bool:
    """Whether spaces cut the line into three or more pieces, with none over 1,000 characters."""
    position = num_pieces = length = 0
    # A line of up to 1,000 bytes cannot have a long piece, so three pieces settle it.
    while position < len(line) and (num_pieces < 3 or len(line) > 1000):
        found, position = flags_at(line, position, flags)
        length = (length + 1) * (found & SPACE == 0)
        num_pieces += length == 1
        if length > 1000:
            return False
    return num_pieces >= 3


@kernel
def _copy_without_citations(line: Array, flags: Array, output: Array) -> int:
    if count_byte(line, _OPEN_BRACKET) == 0:
        return copy_bytes(line, output)
    position = size = 0
    while position < len(line):
        after = _end_of_citation(line, position, flags) if line[position] == _OPEN_BRACKET else position
        if after == position:
            output[size] = line[position]
            size += 1
            after += 1
        position = after
    return size


@kernel
def _end_of_citation(line: Array, bracket: int, flags: Array) -> int:
    """The end of the citation that a bracket opens, or the bracket's own position if it opens none."""
    if holds_at(line, bracket, _EDIT):
        return bracket + len(_EDIT)
    if holds_at(line, bracket, _CITATION_NEEDED):
        return bracket + len(_CITATION_NEEDED)
    end = skip(line, bracket + 1, flags, DIGIT)
    return end + 1 if end < len(line) and line[end] == _CLOSE_BRACKET else bracket


@kernel
def _has_end_mark(line: Array, flags: Array) -> bool:
    """The marks are ASCII, so the last byte decides. A line of citations alone is empty by now."""
    return len(line) > 0 and flags[line[-1]] & C4_LINE_END != 0 and not holds_at(line, len(line) - 3, THREE_DOTS)


@kernel
def _find_phrases(line: Array) -> int:
    """A bit for each of `_PHRASES` that the line holds in lower case."""
    found = 0
    for position in range(len(line) - 2):
        candidates = _OPENINGS[0, line[position]] & _OPENINGS[1, line[position + 1]] & _OPENINGS[2, line[position + 2]]
        if candidates:
            for number in range(len(_PHRASES)):
                if candidates >> number & 1 and _starts_with_lowered(line[position:], _PHRASES[number]):
                    found |= 1 << number
    return found


@kernel
def _starts_with_lowered(text: Array, phrase: Array) -> bool:
    """The Kelvin sign is the one character outside ASCII whose lower case is in ASCII. No phrase opens with a k."""
    position = 0
    for byte in phrase:
        if position < len(text) and _ASCII_LOWER[text[position]] == byte:
            position += 1
        elif byte == _LOWER_K and holds_at(text, position, _KELVIN_SIGN):
            position += len(_KELVIN_SIGN)
        else:
            return False
    return True


@kernel
def _count_sentences(line: Array, flags: Array) -> int:
    """One more than the matches of `plain_fineweb.SENTENCE_BREAK`."""
    count, position = 1, 0
    while position < len(line):
        found, position = flags_at(line, position, flags)
        if found & SENTENCE_END:
            gap = skip(line, position, flags, CLOSER)
            position = skip(line, gap, flags, SPACE)
            count += gap < position < len(line)
    return count
