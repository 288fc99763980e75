"""Token files that are one plain array: a NumPy `.npy` file, or bare ids with no header at all."""

import math
import tokenize
from typing import Any, NamedTuple

import numpy as np

from corpora.core.errors import DataError
from corpora.io import file_kinds
from corpora.io.binary import file_start, refuse_other_kind

SIDE_FILES = {".ds.index": ".ds", ".ds.loss": ".ds", ".ds.metadata": ".ds", ".csv.gz": ".npy"}
"""The endings of the files that datatrove and Dolma write beside a shard, each with the ending of that shard."""

_PRINTABLE = bytes(range(32, 127)) + b"\t\r\n"


class ArrayLayout(NamedTuple):
    dtype: np.dtype[Any]
    first_byte: int
    num_tokens: int


def array_layout(path: str, dtype: np.dtype[Any] | None) -> ArrayLayout:
    """Find the dtype and position of a file's ids from its content. Names mislead: Dolma's `.npy` files are bare ids.

    Bare ids need `dtype`. Any bytes could pass for bare ids, so a file that is plainly something else is refused.
    """
    head, size = file_start(path, file_kinds.SIGNATURE_BYTES)
    if file_kinds.kind_of(head) is file_kinds.NPY:
        return _npy_layout(path, size)
    refuse_other_kind(path)
    if path.endswith(tuple(SIDE_FILES)):
        raise DataError(f"{path} describes a shard, and holds no tokens. Name the .ds or .npy file beside it.")
    if _is_text(head, dtype):
        raise DataError(f"{path} is text, not token ids: it starts with {head[:40]!r}. `corpora build` tokenizes text.")
    if dtype is None:
        raise DataError(
            f"{path} has neither llm.c's magic number nor a Megatron .idx beside it. If it is a bare array of ids, as "
            'nanoGPT writes, give its dtype (dtype="uint16", or --dtype uint16). Else it is damaged: fetch it again.'
        )
    if size % dtype.itemsize:
        raise DataError(f"{path} has {size:,} bytes, which is no whole number of {dtype}. It is cut, or another dtype.")
    return ArrayLayout(dtype, 0, size // dtype.itemsize)


def _is_text(head: bytes, dtype: np.dtype[Any] | None) -> bool:
    """Whether `head` is ASCII text, such as JSON or a server's message. The ids of a byte-level model are exempt."""
    if dtype is None or dtype.itemsize == 1 or len(head) < 16 or head.translate(None, _PRINTABLE):
        return False
    # A short run of nearby ids can be printable too, but its high bytes hardly vary.
    return len(set(head[1::2])) > 4


def _npy_layout(path: str, size: int) -> ArrayLayout:
    """Read a `.npy` header. An array of several dimensions counts as its rows end to end. Nothing is unpickled."""
    try:
        with open(path, "rb") as file:
            is_first_version = np.lib.format.read_magic(file) == (1, 0)
            read = np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
            shape, is_column_major, dtype = read(file)
            first_byte = file.tell()
    except (ValueError, TypeError, SyntaxError, tokenize.TokenError) as error:
        raise DataError(f"{path} has a cut or damaged .npy header ({error}). Fetch or write it again.") from None
    if dtype.kind not in "iu" or not dtype.isnative:
        raise DataError(
            f"{path} holds {dtype} values, and token ids are little-endian integers. "
            "Save the ids as one flat array of uint16 or int32."
        )
    if is_column_major and sum(length > 1 for length in shape) > 1:
        raise DataError(f"{path} is stored column by column. Save np.ascontiguousarray of it, which keeps rows whole.")
    num_tokens = math.prod(shape)
    expected = first_byte + num_tokens * dtype.itemsize
    if size != expected:
        raise DataError(
            f"{path} has {size:,} bytes, but its header gives the shape {shape} of {dtype}, which makes {expected:,}. "
            "It is cut, or holds several arrays: fetch or write it again."
        )
    # Read uint64 as int64, which the other formats have. No id is large enough for the two to differ.
    return ArrayLayout(np.dtype(np.int64) if dtype == np.uint64 else dtype, first_byte, num_tokens)
