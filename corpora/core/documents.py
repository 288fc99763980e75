"""The record that passes from a source to a tokenizer or a file."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from corpora.core.arrays import strings, to_arrow
from corpora.core.ragged import Array


class Documents(NamedTuple):
    """A batch of documents, and where each came from."""

    table: pa.Table
    files: list[str]
    rows: Array

    @classmethod
    def of_file(cls, table: pa.Table, name: str, rows: Sequence[int] | Array) -> "Documents":
        return cls(table, [name] * len(rows), np.asarray(rows, np.int64))

    def doc_ids(self) -> pa.Array:
        return strings(map(doc_id, self.files, self.rows.tolist()))

    def where(self, keep: Array) -> "Documents":
        if keep.all():
            return self
        files = [self.files[index] for index in np.flatnonzero(keep).tolist()]
        return Documents(self.table.filter(to_arrow(keep)), files, self.rows[keep])


def doc_id(file: str, row: int) -> str:
    return f"{file}/{row}"
