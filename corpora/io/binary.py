"""Arrays of numbers in local files: reading, mapping and narrowing them. Nothing here keeps a descriptor open."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from corpora.core.errors import DataError, unknown
from corpora.core.ragged import Array
from corpora.io import file_kinds

Location = str | os.PathLike[str]

CHUNK_ITEMS = 1 << 20
"""How many numbers a pass over a whole file holds at once."""


def file_start(path: Location, num_bytes: int) -> tuple[bytes, int]:
    """Up to `num_bytes` from the start of a file, and the file's size."""
    with reading(path), open(path, "rb", buffering=0) as file:
        return file.read(num_bytes), os.fstat(file.fileno()).st_size


def refuse_other_kind(path: Location) -> None:
    """Refuse a file whose first bytes show that it is no token file, and say what it is."""
    kind = file_kinds.kind_of(file_start(path, file_kinds.SIGNATURE_BYTES)[0])
    if kind is file_kinds.PARQUET:
        raise DataError(f"{path} is a Parquet file. If it is part of a build, name the build's folder.")
    if kind is file_kinds.NPY:
        raise DataError(f"{path} is a NumPy array. `corpora convert` writes its ids in this format.")
    if kind is not None:
        remedy = "Write its ids to a .npy file" if kind is file_kinds.ARROW else kind.remedy
        raise DataError(f"{path} is {kind.description}, not a token file. {remedy}.")


def read_array(path: Location, dtype: DTypeLike, first_byte: int, count: int) -> Array:
    """A fresh array of `count` numbers."""
    values = np.empty(count, dtype)
    with reading(path), open(path, "rb") as file:
        file.seek(first_byte)
        if file.readinto(values.data) != values.nbytes:
            raise _shrunk(path)
    return values


def map_array(path: Location, dtype: DTypeLike, first_byte: int, count: int) -> Array:
    """A read-only view of `count` numbers, which are read as they are touched. It is valid for as long as it lives."""
    num_bytes = count * np.dtype(dtype).itemsize
    if not num_bytes:
        return np.frombuffer(b"", dtype)
    import pyarrow as pa

    # Python's mmap holds a descriptor for as long as the mapping, so a thousand shards would use them all up.
    with reading(path), pa.memory_map(os.fspath(path)) as file:
        if file.size() < first_byte + num_bytes:
            raise _shrunk(path)
        file.seek(first_byte)
        return np.frombuffer(file.read_buffer(num_bytes), dtype)


def chunks(count: int, size: int = CHUNK_ITEMS) -> Iterator[tuple[int, int]]:
    """The starts and stops that cut `count` things into runs of `size`."""
    return ((start, min(start + size, count)) for start in range(0, count, size))


def dtype_among(dtype: DTypeLike, names: Collection[str], what: str = "dtype") -> np.dtype[Any]:
    """A user's dtype, which must be one of `names`."""
    try:
        name = str(np.dtype(dtype))
    except TypeError:
        name = str(dtype)
    if name not in names:
        raise unknown(what, name, names)
    return np.dtype(name)


def cast_checked(values: Any, dtype: DTypeLike, path: Location) -> Array:
    """`values` as a flat array of `dtype`, for the file at `path`. A value that it would change is refused."""
    try:
        given = np.asarray(values).reshape(-1)
    except (TypeError, ValueError) as error:
        raise DataError(f"{path} cannot take these values: {error} Give one array or list of numbers.") from None
    if given.dtype == dtype:
        return np.ascontiguousarray(given)
    if given.dtype.kind not in "biuf":
        raise DataError(f"{path} holds {np.dtype(dtype)} numbers, but was given {given[:3].tolist()}. Give token ids.")
    if np.dtype(dtype).kind != "f" and given.size and not np.can_cast(given.dtype, dtype):
        limits = np.iinfo(np.dtype(dtype).name)
        suspects = [given.min().item(), given.max().item()]
        suspects += given[given != np.floor(given)][:1].tolist() if given.dtype.kind == "f" else []
        for value in suspects:
            if not limits.min <= value <= limits.max or value != int(value):
                raise DataError(
                    f"{path} cannot hold {value}: its dtype, {limits.dtype}, holds whole numbers from {limits.min:,} "
                    f"to {limits.max:,}. Check the ids, or choose a dtype or format that holds them."
                )
    return given.astype(dtype)


@contextmanager
def reading(path: Location) -> Iterator[None]:
    """Turn the system's errors within the block into a `DataError` that names the file."""
    try:
        yield
    except FileNotFoundError:
        raise DataError(f"{path} does not exist. Check the path, or fetch the file again.", "missing file") from None
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror or error}. Check the path and its rights.") from None


def _shrunk(path: Location) -> DataError:
    return DataError(f"{path} has become shorter since it was opened. Let its writer finish, and open it again.")
