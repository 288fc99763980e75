"""Reading parts of a build's Parquet files: its document tables, and its shards if they are Parquet too."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from corpora.core.arrays import single, to_arrow, to_numpy
from corpora.core.errors import BuildError
from corpora.core.ragged import Array, offsets_of
from corpora.token_files.manifest import REPAIR


@contextmanager
def parquet_file(path: str) -> Iterator[pq.ParquetFile]:
    """One of a build's Parquet files. Whatever is wrong with it is a `BuildError`."""
    try:
        with pq.ParquetFile(path) as file:
            yield file
    except (pa.ArrowException, OSError, IndexError, KeyError) as error:
        raise BuildError(f"{path} is damaged ({error}). {REPAIR}.") from None


def group_starts(file: pq.ParquetFile) -> Array:
    """The row at which each row group begins, and where the last one ends."""
    return offsets_of([file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)])


def read_rows(path: str, numbers: Array, columns: list[str] | None = None) -> list[dict[str, Any]]:
    """Some rows, in the order asked for. Only the row groups that hold them are read."""
    found: dict[int, dict[str, Any]] = {}
    with parquet_file(path) as file:
        firsts = group_starts(file)
        groups = np.searchsorted(firsts, numbers, side="right") - 1
        for group in np.unique(groups).tolist():
            inside = numbers[groups == group]
            table = file.read_row_group(group, columns, use_threads=False)
            found.update(zip(inside.tolist(), table.take(to_arrow(inside - firsts[group])).to_pylist(), strict=True))
    return [found[number] for number in numbers.tolist()]


def read_lengths(table: str) -> Array:
    with parquet_file(table) as file:
        return to_numpy(file.read(["length"], use_threads=False).column("length").cast(pa.int64()), np.int64)


def read_ids(file: pq.ParquetFile, group: int, dtype: np.dtype[Any]) -> Array:
    """The tokens of a row group, back to back."""
    column = file.read_row_group(group, ["input_ids"], use_threads=False).column("input_ids")
    return to_numpy(single(column).flatten().cast(pa.from_numpy_dtype(dtype)), dtype)
