"""Work files: numpy arrays back to back, then a JSON footer that says where they are, then the footer's length."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BufferedReader
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import msgspec
import numpy as np

from corpora.core.errors import BuildError
from corpora.core.ragged import Array
from corpora.io.atomic import atomic_path

SUFFIX = ".spill2"
"""The number goes up with any change to a work file or to the keys, so that a resumed run never mixes two kinds."""

T = TypeVar("T")


@contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    """A file that exists only once it is whole, so that it also marks its task as done.

    If the file appears meanwhile, keep that one. A job left over from a run with another `memory` writes its arrays
    at other offsets, and later stages may already have read the first file's footer.
    """
    with suppress(FileExistsError), atomic_path(path) as temporary, open(temporary, "wb") as file:
        yield file
        if path.exists():
            raise FileExistsError(path)


def append(file: BinaryIO, array: Array) -> None:
    file.write(np.ascontiguousarray(array).data)


def append_footer(file: BinaryIO, footer: msgspec.Struct) -> None:
    encoded = msgspec.json.encode(footer)
    file.write(encoded + len(encoded).to_bytes(8, "little"))


def read(file: BufferedReader, start: int, dtype: Any, count: int) -> Array:
    # Read the array and do not map it, since mapped pages would count against a job's memory limit.
    array = np.empty(count, dtype)
    file.seek(start)
    if file.readinto(array.reshape(-1).view(np.uint8).data) != array.nbytes:
        raise _damaged(file.name)
    return array


def read_footer(path: Path, kind: type[T]) -> T:
    with open(path, "rb") as file:
        end = max(file.seek(0, os.SEEK_END) - 8, 0)
        length = int(read(file, end, "<u8", 1)[0])
        if length > end:
            raise _damaged(path)
        try:
            return msgspec.json.decode(read(file, end - length, np.uint8, length).data, type=kind)
        except msgspec.DecodeError:
            raise _damaged(path) from None


def _damaged(path: str | Path) -> BuildError:
    return BuildError(f"The work file {path} is damaged. Delete it, and run the same command again.")
