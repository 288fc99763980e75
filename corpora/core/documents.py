"""The record that passes from a source, through the steps, to a tokenizer or a file."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from corpora.core.arrays import single, strings, to_arrow
from corpora.core.ragged import Array

TEXT = "text"
DOC_ID = "doc_id"


class Documents(NamedTuple):
    """A batch of documents: a row of `table` for each, and the file and row where each came from."""

    table: pa.Table
    files: list[str]
    rows: Array
    language: str | None = None
    """The language of all of them, where the source's layout tells it, as RedPajama-V2's does."""
    source: str | None = None
    """The name of the source that all of them first came from, where a text build is read again."""
    shard: str | None = None
    """Where a text build is read again, the name of the build's file that all of them were read from."""
    shard_rows: Array | None = None
    """Their rows in `shard`. Drop lists use these, since `files` and `rows` tell where they first came from."""
    urls: Mapping[str, str] = {}
    """The address of each file of their unit, by its name. The pipeline fills it in."""

    @classmethod
    def of_file(cls, table: pa.Table, name: str, rows: Sequence[int] | Array) -> "Documents":
        return cls(table, [name] * len(rows), np.asarray(rows, np.int64))

    @property
    def size(self) -> int:
        return len(self.rows)

    def column(self, name: str) -> pa.Array:
        return single(self.table[name])

    def doc_id(self, index: int) -> str:
        return doc_id(self.files[index], int(self.rows[index]))

    def doc_ids(self) -> pa.Array:
        return strings(map(doc_id, self.files, self.rows.tolist()))

    def with_columns(self, columns: dict[str, pa.Array]) -> "Documents":
        """The same documents, with these columns in place of their table."""
        return self._replace(table=pa.Table.from_arrays(list(columns.values()), list(columns)))

    def where(self, keep: Array) -> "Documents":
        """The documents for which a boolean array is true."""
        if keep.all():
            return self
        files = [self.files[index] for index in np.flatnonzero(keep).tolist()]
        table = self.table.filter(to_arrow(keep)) if self.table.num_columns else self.table
        shard_rows = None if self.shard_rows is None else self.shard_rows[keep]
        return self._replace(table=table, files=files, rows=self.rows[keep], shard_rows=shard_rows)


def doc_id(file: str, row: int) -> str:
    return f"{file}/{row}"
