"""Recognising the files of an unfinished run whose work plan has version 1, and so came with no receipts."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq


def has_columns(path: Path, names: list[str]) -> bool:
    """Whether `path` is a Parquet file with exactly these columns."""
    try:
        return bool(pq.read_schema(path).names == names)
    except (OSError, ValueError, pa.ArrowException):
        return False
