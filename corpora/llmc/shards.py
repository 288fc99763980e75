"""llm.c's token shards: a header of 256 int32 words (magic, version, token count, zeros), and then the tokens."""

import struct
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from corpora.core.errors import DataError, unknown
from corpora.core.ragged import Array
from corpora.io.atomic import atomic_path
from corpora.io.binary import Location, cast_checked, file_start, read_array, refuse_other_kind

HEADER_BYTES = 1024
MAX_TOKENS = 2**31 - 1
EVAL_MAGIC = 20240522
MODELS = {"gpt-2": "uint16", "llama-3": "uint32"}
SIGNATURES = {"uint16": (20240520, 1), "uint32": (20240801, 7)}
"""The magic number and version of each dtype."""


def dtype_for(vocab_size: int) -> np.dtype[Any]:
    return np.dtype(np.uint16 if vocab_size <= 2**16 else np.uint32)


def header(dtype: DTypeLike, num_tokens: int) -> bytes:
    """The header of a shard that holds `num_tokens` tokens of uint16 or uint32."""
    name = np.dtype(dtype).name
    if name not in SIGNATURES:
        raise unknown("dtype of an llm.c shard", name, SIGNATURES)
    if num_tokens > MAX_TOKENS:
        raise DataError(f"An llm.c shard holds up to {MAX_TOKENS:,} tokens, not {num_tokens:,}. Write smaller shards.")
    return struct.pack("<3i", *SIGNATURES[name], num_tokens).ljust(HEADER_BYTES, b"\0")


def magic_of(path: Location) -> int:
    """The first word of a file, which tells a shard from an eval file and from anything else."""
    return int.from_bytes(file_start(path, 4)[0], "little")


def is_shard(path: Location) -> bool:
    return magic_of(path) in (magic for magic, _ in SIGNATURES.values())


def read_header(path: Location) -> tuple[np.dtype[Any], int]:
    """The dtype and token count of a shard. Raises `DataError` if they disagree with the file's size."""
    start, size = file_start(path, HEADER_BYTES)
    if size < HEADER_BYTES:
        refuse_other_kind(path)
        raise DataError(f"{path} has {size:,} bytes, fewer than an llm.c header's 1,024. It is cut: fetch it again.")
    magic, version, num_tokens = struct.unpack_from("<3i", start)
    if magic == EVAL_MAGIC:
        raise DataError(f"{path} is an llm.c eval file, not a token shard. Read it with corpora.llmc.EvalLoader.")
    name = next((name for name, signature in SIGNATURES.items() if signature == (magic, version)), None)
    if name is None:
        refuse_other_kind(path)
        raise DataError(
            f"{path} is not an llm.c shard: its magic number and version are {magic} and {version}, not 20240520 and 1 "
            "(uint16) or 20240801 and 7 (uint32). `corpora convert` makes shards from other token files."
        )
    dtype = np.dtype(name)
    expected = HEADER_BYTES + num_tokens * dtype.itemsize
    if size != expected:
        raise DataError(
            f"{path} has {size:,} bytes, but its header counts {num_tokens:,} {name} tokens, which makes {expected:,}. "
            "It is cut or damaged: fetch or write it again."
        )
    return dtype, num_tokens


def write_datafile(filename: Location, toks: Any, model_desc: str = "gpt-2") -> None:
    """Write an llm.c token shard. The file appears whole or not at all.

    Args:
        filename: The file to write.
        toks: The token ids, as a list, an array or a CPU tensor. An id that the dtype cannot hold is refused.
        model_desc: `"gpt-2"` stores uint16, and `"llama-3"` stores uint32.

    >>> write_datafile("tiny_train.bin", [50256, 15496, 995])  # doctest: +SKIP
    """
    if model_desc not in MODELS:
        raise unknown("model_desc", model_desc, MODELS)
    if isinstance(toks, np.ndarray) and toks.size > MAX_TOKENS:  # check the size before `cast_checked` copies the array
        raise DataError(f"{filename} can hold {MAX_TOKENS:,} tokens, not {toks.size:,}. Write several shards.")
    tokens = cast_checked(toks, MODELS[model_desc], filename)
    with atomic_path(filename) as temporary, open(temporary, "wb") as file:
        file.write(header(tokens.dtype, len(tokens)))
        file.write(tokens.data)


def read_datafile(filename: Location) -> Array:
    """All the tokens of a shard, as a fresh array of the stored dtype.

    Args:
        filename: An llm.c token shard.

    >>> read_datafile("tiny_train.bin")  # doctest: +SKIP
    array([50256, 15496,   995], dtype=uint16)
    """
    dtype, num_tokens = read_header(filename)
    return read_array(filename, dtype, HEADER_BYTES, num_tokens)
