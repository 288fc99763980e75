"""FineWeb's four filters and C4's line filter for a batch of texts. `plain_fineweb` defines their rules."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from corpora.core.ragged import Array
from corpora.signals.batches import is_valid, string_column, text_batch
from corpora.signals.characters import character_tables
from corpora.signals.fineweb_rules import Reason


class FilteredTexts(NamedTuple):
    reasons: Array
    """For each document, the value of a `Reason`, which is 0 if it is kept. A null text is judged as an empty one."""
    texts: pa.Array
    """The kept documents without the lines that C4's filter removes, and the dropped ones unchanged."""

    def masks(self) -> dict[str, Array]:
        """For each reason that occurs, under datatrove's name for it, which documents it drops."""
        found = np.flatnonzero(np.bincount(self.reasons)).tolist()
        return {Reason(value).name.lower(): self.reasons == value for value in found if value != Reason.KEPT}


def filter_fineweb(texts: pa.Array | pa.ChunkedArray) -> FilteredTexts:
    """Gopher's two filters, C4's without its rule on end marks, and FineWeb's own on the text that C4's leaves."""
    return _run_filters(texts, only_c4=False)


def filter_c4_lines(texts: pa.Array | pa.ChunkedArray) -> FilteredTexts:
    """C4's filter alone, which here also removes the lines that do not end in a full stop or a like mark."""
    return _run_filters(texts, only_c4=True)


def _run_filters(texts: pa.Array | pa.ChunkedArray, *, only_c4: bool) -> FilteredTexts:
    from corpora.signals.kernels.fineweb import fineweb_filters
    from corpora.signals.kernels.pieces import allocate_pieces
    from corpora.signals.kernels.repeats import allocate_groups

    batch = text_batch(texts)
    pieces = allocate_pieces(0 if only_c4 else batch.longest)
    groups = allocate_groups(len(pieces.starts))
    reasons, offsets = np.empty(len(texts), np.uint8), np.zeros(len(texts) + 1, np.int64)
    output = np.empty(len(batch.data) + 1, np.uint8)
    fineweb_filters(batch, only_c4, character_tables().flags, pieces, groups, reasons, output, offsets)
    kind = pa.string() if texts.type == pa.string() else pa.large_string()
    return FilteredTexts(reasons, string_column(output[: offsets[-1]], offsets, kind, is_valid(texts)))
