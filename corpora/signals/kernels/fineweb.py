"""The kernel that chains FineWeb's four filters, and the last of them. `plain_fineweb` defines them."""

from corpora.core.ragged import Array
from corpora.signals.batches import TextBatch
from corpora.signals.characters import SPACE, TERMINAL
from corpora.signals.fineweb_rules import Reason
from corpora.signals.kernels.c4 import c4_filter
from corpora.signals.kernels.compiling import EntryPoint, kernel
from corpora.signals.kernels.gopher import gopher_filters
from corpora.signals.kernels.pieces import TextPieces, count_repeats, split_words
from corpora.signals.kernels.repeats import Groups
from corpora.signals.kernels.text import NEWLINE, copy_bytes, count_byte, count_chars, find_newline, flags_before, skip


@EntryPoint
def fineweb_filters(
    batch: TextBatch,
    only_c4: bool,
    flags: Array,
    pieces: TextPieces,
    groups: Groups,
    reasons: Array,
    output: Array,
    offsets: Array,
) -> None:
    """Write each document's reason, and its text: rewritten if it is kept, and unchanged if it is dropped.

    `output` must be one byte longer than the batch's data.
    """
    for document in range(len(reasons)):
        text, target = batch.data[batch.starts[document] : batch.ends[document]], output[offsets[document] :]
        reason, size = Reason.KEPT if only_c4 else gopher_filters(text, flags, pieces, groups), 0
        if reason == Reason.KEPT:
            reason, size = c4_filter(text, only_c4, flags, target)
        if reason == Reason.KEPT and not only_c4:
            reason = _check_lines(target[:size], flags, pieces, groups)
        reasons[document] = reason.value
        offsets[document + 1] = offsets[document] + (size if reason == Reason.KEPT else copy_bytes(text, target))


@kernel
def _check_lines(text: Array, flags: Array, pieces: TextPieces, groups: Groups) -> Reason:
    """FineWeb's own filter."""
    start = num_lines = num_terminal = num_short = 0
    while start < len(text):
        line = text[start : find_newline(text, start)]
        if skip(line, 0, flags, SPACE) < len(line):
            pieces.starts[num_lines], pieces.ends[num_lines] = start, start + len(line)
            num_lines += 1
            num_terminal += flags_before(line, len(line), flags)[0] & TERMINAL != 0
            num_short += count_chars(line) <= 30
        start += len(line) + 1
    if num_lines == 0:
        return Reason.EMPTY
    if num_terminal / num_lines < 0.12:
        return Reason.LINE_PUNCT_RATIO
    if num_short / num_lines > 0.67:
        return Reason.SHORT_LINE_RATIO
    num_newlines = count_byte(text, NEWLINE)
    if count_repeats(text, pieces, num_lines, groups)[1] / (count_chars(text) - num_newlines) > 0.01:
        return Reason.CHAR_DUP_RATIO
    return Reason.LIST_RATIO if _is_list(text, num_newlines, flags, pieces) else Reason.KEPT


@kernel
def _is_list(text: Array, num_newlines: int, flags: Array, pieces: TextPieces) -> bool:
    """Whether there are over 0.3 newlines a word. In prose the first lines have enough words to say no."""
    start = num_words = 0
    while start < len(text) and (num_words == 0 or num_newlines / num_words > 0.3):
        end = find_newline(text, start)
        num_words += split_words(text[start:end], flags, pieces)
        start = end + 1
    return num_newlines / num_words > 0.3
