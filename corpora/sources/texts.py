"""Batches of documents that are only text, and may come from many files."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from corpora.core.arrays import strings
from corpora.core.documents import Documents
from corpora.io.records import batched

Located = tuple[str, int, str]
"""A document's file, row and text."""


def text_batches(documents: Iterable[Located]) -> Iterator[Documents]:
    """Group documents into batches. A batch may span several files, so that small files do not make tiny batches."""
    for rows, batch in batched((row, (name, text), len(text)) for name, row, text in documents):
        names, texts = zip(*batch, strict=True)
        yield Documents(pa.table({"text": strings(texts)}), list(names), np.array(rows, np.int64))
