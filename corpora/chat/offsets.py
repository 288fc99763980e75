"""From stretches of a text to the tokens that overlap them.

The fast engine gives no offsets. But most vocabularies spell each token's bytes, so the tokens of a text can be spelt
out and compared with it. If they are equal, the tokens' lengths are their offsets. If not, as after a normalizer or an
added space, `tokenizers` encodes that text again and reports them.
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from corpora.chat.templates import Span
from corpora.core.arrays import string_offsets, strings, to_arrow, utf8_strings
from corpora.core.ragged import Array, Tokens
from corpora.tokenization.definition import JsonDefinition
from corpora.tokenization.structure import load_backend, read_structure
from corpora.tokenization.tokenizer import Tokenizer

_BYTE_TOKEN = re.compile("<0x([0-9A-F]{2})>")
# A byte-level vocabulary writes each of these bytes as itself, and the others as the characters from U+0100 on.
_VISIBLE_BYTES = {*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)}
_HIDDEN_BYTES = dict(enumerate(sorted(set(range(0x100)) - _VISIBLE_BYTES), 0x100))


def overlapping(tokenizer: Tokenizer, texts: Sequence[str], spans: Sequence[list[Span]], tokens: Tokens) -> Array:
    """For each of `tokens`, which encode `texts`, whether it overlaps one of its text's `spans` of characters."""
    byte_offsets, spelt = _spelt_out(tokenizer, tokens.ids)
    text_starts, first_tokens = byte_offsets[tokens.offsets].tolist(), tokens.offsets.tolist()
    byte_spans: list[int] = []
    token_spans: list[Span] = []
    for number, (text, own_spans) in enumerate(zip(texts, spans, strict=True)):
        base, data = text_starts[number], text.encode()
        if spelt[base : text_starts[number + 1]] == data:
            for start, stop in own_spans if len(data) == len(text) else _in_bytes(text, own_spans):
                byte_spans += (base + start, base + stop)
        else:
            first, ids = first_tokens[number], tokens.ids[first_tokens[number] : first_tokens[number + 1]]
            token_spans += ((first + a, first + b) for a, b in _encode_again(tokenizer, text, own_spans, ids))
    firsts = byte_offsets.searchsorted(byte_spans[::2], "right") - 1
    token_spans += zip(firsts.tolist(), byte_offsets.searchsorted(byte_spans[1::2]).tolist(), strict=True)
    mask = np.zeros(len(tokens.ids), bool)
    for first, stop in token_spans:
        mask[first:stop] = True
    return mask


def _spelt_out(tokenizer: Tokenizer, ids: Array) -> tuple[Array, bytes]:
    """Where each token starts when all are spelt back to back, and those bytes."""
    if not isinstance(tokenizer.definition, JsonDefinition):
        return np.zeros(len(ids) + 1, np.int64), b""
    spelt = _spellings(tokenizer.definition).take(to_arrow(ids))
    return string_offsets(spelt), spelt.buffers()[2].to_pybytes()


@lru_cache(maxsize=2)
def _spellings(definition: JsonDefinition) -> pa.Array:
    """The bytes that each id probably stands for. A wrong entry costs only time, since every text is compared."""
    structure = read_structure(definition.source)
    is_byte_level = any(step["type"] == "ByteLevel" for step in structure.pre_tokenizers)
    spellings = [b""] * definition.vocab_size
    for token, number in structure.vocab.items():
        if is_byte_level:
            spellings[number] = token.translate(_HIDDEN_BYTES).encode("latin-1", "replace")
        else:
            byte = _BYTE_TOKEN.fullmatch(token)
            spellings[number] = bytes.fromhex(byte[1]) if byte else token.replace("▁", " ").encode()
    for added in structure.added:
        spellings[added.id] = added.content.encode()
    return utf8_strings(spellings).view(pa.binary())


def _in_bytes(text: str, spans: list[Span]) -> Iterator[Span]:
    """Spans of characters as spans of UTF-8 bytes. Each is counted on from the one before, to keep this linear."""
    place = num_bytes = 0
    for start, stop in sorted(spans):
        num_bytes += len(text[place:start].encode())
        place = start
        yield num_bytes, num_bytes + len(text[start:stop].encode())


def _encode_again(tokenizer: Tokenizer, text: str, spans: list[Span], ids: Array) -> list[Span]:
    """The spans as ranges of `ids`, which are the tokens of `text`."""
    if not isinstance(tokenizer.definition, JsonDefinition):  # a tokenizer with its own code reports no offsets
        return [(_token_at(tokenizer, text[:a], ids)[0], sum(_token_at(tokenizer, text[:b], ids))) for a, b in spans]
    offsets = _backend(tokenizer.definition).encode(text, add_special_tokens=False).offsets
    starts, stops = np.array(offsets, np.int64).reshape(-1, 2).T
    # Some tokenizers trim white space from offsets, which leaves a token of spaces with no width at its own end.
    starts = np.where(starts == stops, starts - 1, starts)
    return [(int(stops.searchsorted(start, "right")), int(starts.searchsorted(stop))) for start, stop in spans]


@lru_cache(maxsize=2)
def _backend(definition: JsonDefinition) -> Any:
    """A backend that is not the shared one, since the engines switch that between splitting special tokens and not."""
    return load_backend.__wrapped__(definition.source)


def _token_at(tokenizer: Tokenizer, prefix: str, ids: Array) -> tuple[int, bool]:
    """How many of `ids` lie wholly in `prefix`, the start of their text, and whether the next one begins in it too."""
    own = tokenizer.encode(strings([prefix])).ids
    size = min(len(own), len(ids))
    num_shared = int(np.append(own[:size] != ids[:size], True).argmax())
    return num_shared, num_shared < size
