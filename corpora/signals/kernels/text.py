"""Kernels for UTF-8 bytes: decoding, trimming, searching and hashing."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from corpora.core.ragged import Array
from corpora.signals.characters import LINE_BREAK, SPACE
from corpora.signals.kernels.compiling import inlined, kernel

Hash = np.uint64


def utf8(text: str) -> Array:
    """A string constant, in the form that kernels take."""
    return np.frombuffer(text.encode(), np.uint8)


NEWLINE, CARRIAGE_RETURN, BLANK, DOT, NUMBER_SIGN = b"\n\r .#"
THREE_DOTS, _ELLIPSIS = utf8("..."), utf8("…")
_ONES, _TOP_BITS = Hash(0x0101010101010101), Hash(0x8080808080808080)
"""Each has the same value in all eight bytes, for testing eight bytes of a text at once."""


def _pointer_to_uint64(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """For an intrinsic whose first arguments are bytes and a position, the address of eight bytes from there."""
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), context.get_value_type(types.uint64).as_pointer())


@intrinsic  # type: ignore[untyped-decorator]
def _load_unaligned(typing_context: Any, text: Any, position: Any) -> Any:
    """Read eight bytes as one little-endian number. numba has no function for this, and checks no bounds here."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_pointer_to_uint64(context, builder, signature, arguments), align=1)

    return types.uint64(text, types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def _store_unaligned(typing_context: Any, text: Any, position: Any, value: Any) -> Any:
    """The reverse of `_load_unaligned`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _pointer_to_uint64(context, builder, signature, arguments), align=1)
        return context.get_dummy_value()

    return types.none(text, types.int64, types.uint64), generate


@inlined
def _load_bytes(text: Array, start: int, end: int) -> Hash:
    """`text[start:end]`, which has one to eight bytes, as one number."""
    if start + 8 <= len(text):
        return _load_unaligned(text, start) & (Hash(2**64 - 1) >> Hash(64 - 8 * (end - start)))
    value = Hash(0)
    while end > start:
        end -= 1
        value = value << Hash(8) | Hash(text[end])
    return value


@inlined
def copy_word(text: Array, start: int, end: int, target: Array, position: int) -> bool:
    """Copy a few bytes to a position, and return whether all are ASCII. Up to 7 bytes after them are overwritten."""
    all_bits = Hash(0)
    while start < end:
        chunk = _load_bytes(text, start, min(start + 8, end))
        _store_unaligned(target, position, chunk)
        all_bits |= chunk
        start, position = start + 8, position + 8
    return not all_bits & _TOP_BITS


@inlined
def scramble(value: Hash) -> Hash:
    """SplitMix64's finaliser: a bijection in which every bit of the result depends on every bit of the value."""
    value = (value ^ (value >> Hash(30))) * Hash(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> Hash(27))) * Hash(0x94D049BB133111EB)
    return value ^ (value >> Hash(31))


@inlined
def hash_bytes(text: Array, start: int, end: int) -> Hash:
    """MinHash signatures are made from this hash, so a change to it needs a new `MINHASH_VERSION`."""
    value = Hash(end - start) * Hash(0x9E3779B97F4A7C15)
    while start + 8 < end:
        value = scramble(value ^ _load_unaligned(text, start))
        start += 8
    return scramble(value ^ _load_bytes(text, start, end)) if start < end else value


@inlined
def is_continuation(byte: int) -> bool:
    """Whether a byte is one of a character's later bytes."""
    return byte & 0xC0 == 0x80


@inlined
def decode(text: Array, position: int) -> tuple[int, int]:
    """The code point at a position, and the position of the next one."""
    code: Any = np.int64(text[np.uint64(position)])
    if code < 0x80:
        return code, position + 1
    size = 2 + (code >= 0xE0) + (code >= 0xF0)
    code &= 0x7F >> size
    for i in range(position + 1, position + size):
        code = code << 6 | text[i] & 0x3F
    return code, position + size


@inlined
def flags_at(text: Array, position: int, flags: Array) -> tuple[int, int]:
    """The flags of the character at a position, and the position of the next one."""
    code, after = decode(text, position)
    return flags[np.uint64(code)], after


@inlined
def flags_before(text: Array, position: int, flags: Array) -> tuple[int, int]:
    """The flags of the character that ends at a position, and the position where it starts."""
    position -= 1
    while is_continuation(text[position]):
        position -= 1
    return flags_at(text, position, flags)[0], position


@inlined
def skip(text: Array, position: int, flags: Array, wanted: int) -> int:
    """The end of the run of characters from `position` on that each have one of the `wanted` flags."""
    while position < len(text):
        found, after = flags_at(text, position, flags)
        if not found & wanted:
            break
        position = after
    return position


@inlined
def skip_back(text: Array, position: int, flags: Array, wanted: int) -> int:
    """The start of the run of characters up to `position` that each have one of the `wanted` flags."""
    while position > 0:
        found, before = flags_before(text, position, flags)
        if not found & wanted:
            break
        position = before
    return position


@kernel
def trim(text: Array, flags: Array) -> tuple[int, int]:
    """The start and end of the text without the spaces around it."""
    start = skip(text, 0, flags, SPACE)
    return start, start if start == len(text) else skip_back(text, len(text), flags, SPACE)


@inlined
def holds_at(text: Array, position: int, needle: Array) -> bool:
    if position < 0 or position + len(needle) > len(text):
        return False
    size = 0
    while size < len(needle) and text[position + size] == needle[size]:
        size += 1
    return size == len(needle)


@kernel
def find_newline(text: Array, position: int) -> int:
    """The first newline from `position` on, or the end of the text."""
    while position + 8 <= len(text):
        # The xor turns newlines into zero bytes, and only a zero byte gains its top bit by the subtraction.
        chunk = _load_unaligned(text, position) ^ (_ONES * Hash(NEWLINE))
        if (chunk - _ONES) & ~chunk & _TOP_BITS:
            break
        position += 8
    while position < len(text) and text[position] != NEWLINE:
        position += 1
    return position


@inlined
def _are_printable_ascii(chunk: Hash) -> bool:
    """A byte outside ASCII has its top bit set, and one below a space gains it by the subtraction."""
    return not (chunk | (chunk - _ONES * Hash(BLANK))) & _TOP_BITS


@kernel
def find_line_break(text: Array, position: int, flags: Array) -> tuple[int, int]:
    """Where the line at `position` ends and where the next one starts, by the rules of `str.splitlines`."""
    while position < len(text):
        if position + 8 <= len(text) and _are_printable_ascii(_load_unaligned(text, position)):
            position += 8
            continue
        found, after = flags_at(text, position, flags)
        if found & LINE_BREAK:
            is_pair = text[position] == CARRIAGE_RETURN and after < len(text) and text[after] == NEWLINE
            return position, after + is_pair
        position = after
    return position, position


@kernel
def count_chars(text: Array) -> int:
    count = 0
    for i in range(len(text)):
        count += not is_continuation(text[i])
    return count


@kernel
def count_byte(text: Array, byte: int) -> int:
    count = 0
    for i in range(len(text)):
        count += text[i] == byte
    return count


@inlined
def _ellipsis_at(text: Array, position: int) -> bool:
    """Both spellings take three bytes."""
    return holds_at(text, position, THREE_DOTS) or holds_at(text, position, _ELLIPSIS)


@kernel
def count_ellipses(text: Array) -> int:
    count = position = 0
    while position < len(text):
        byte = text[np.uint64(position)]
        if (byte == DOT or byte == _ELLIPSIS[0]) and _ellipsis_at(text, position):
            count += 1
            position += 3
        else:
            position += 1
    return count


@kernel
def ends_with_ellipsis(text: Array) -> bool:
    return _ellipsis_at(text, len(text) - 3)


@kernel
def copy_bytes(text: Array, target: Array) -> int:
    """Copy a text to the start of `target`, and return its length."""
    for i in range(len(text)):
        target[i] = text[i]
    return len(text)
