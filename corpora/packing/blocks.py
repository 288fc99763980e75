"""The packing options, and the Arrow tables of blocks that they make of one unit's documents."""

from collections.abc import Iterable, Iterator
from dataclasses import MISSING, dataclass
from typing import Literal

import numpy as np
import pyarrow as pa

from corpora.core.accounting import Ledger, count
from corpora.core.arrays import to_arrow
from corpora.core.errors import OptionError
from corpora.core.options import option, require_positive
from corpora.core.ragged import Array, Tokens, offsets_of
from corpora.packing.best_fit import best_fit
from corpora.packing.boundaries import boundary_columns
from corpora.packing.concat import concat
from corpora.packing.layout import BlockLayout

MAX_SEQ_LEN = 2**31 - 1


@dataclass(frozen=True)
class Packing:
    """How documents become blocks. The blocks depend on the documents and their order, not on their batches."""

    seq_len: int = option(MISSING, "The number of tokens in each block.")
    packing: Literal["concat", "best_fit"] = option(
        "concat",
        "concat joins the documents and cuts every seq_len tokens. best_fit splits only documents that are longer "
        "than a block, and pads.",
    )
    remainder: Literal["drop", "pad"] = option("drop", "With concat, what to do with each unit's last, partial block.")
    boundaries: bool = option(
        False, "Add position_ids and labels that keep the documents of a block apart. Padding turns this on."
    )
    labels: bool = option(False, "Add a labels column. Without boundaries, it is a copy of input_ids.")

    def __post_init__(self) -> None:
        require_positive(seq_len=self.seq_len)
        if self.seq_len > MAX_SEQ_LEN:
            raise OptionError(f"seq_len can be at most {MAX_SEQ_LEN:,}, but it is {self.seq_len:,}.")

    @property
    def pads(self) -> bool:
        return self.packing == "best_fit" or self.remainder == "pad"

    @property
    def has_boundaries(self) -> bool:
        """Padding implies boundaries, since nothing else would keep it out of the loss."""
        return self.boundaries or self.pads

    @property
    def schema(self) -> pa.Schema:
        names = ["input_ids"]
        if self.has_boundaries:
            names.append("position_ids")
        if self.has_boundaries or self.labels:
            names.append("labels")
        return pa.schema([(name, pa.list_(pa.int32(), self.seq_len)) for name in names])

    def require_padding(self, pad_id: int | None) -> None:
        if self.pads and pad_id is None:
            setting = 'packing="best_fit"' if self.packing == "best_fit" else 'remainder="pad"'
            raise OptionError(
                f"{setting} pads blocks, but the tokenizer has neither a pad token nor an EOS. "
                "Name one of its tokens with eos_token=."
            )

    def tables(
        self, batches: Iterable[Tokens], ledger: Ledger, *, pad_id: int | None, eos_before: bool
    ) -> Iterator[pa.Table]:
        """One unit's blocks, counted in `ledger`. `eos_before` says that every document starts with an EOS."""
        self.require_padding(pad_id)
        method = best_fit if self.packing == "best_fit" else concat
        for layout in method(batches, self.seq_len):
            padding = _padding(layout.filled, self.seq_len)
            if len(padding) and not self.pads:
                count(ledger.tokens_dropped, "remainder", layout.filled.sum())
                continue
            if len(padding):
                layout.ids[padding] = pad_id
            ledger.tokens_padding += len(padding)
            ledger.tokens_written += len(layout.ids)
            columns = self._columns(layout, padding, eos_before)
            arrays = [pa.FixedSizeListArray.from_arrays(to_arrow(column), self.seq_len) for column in columns]
            yield pa.Table.from_arrays(arrays, schema=self.schema)

    def _columns(self, layout: BlockLayout, padding: Array, eos_before: bool) -> list[Array]:
        rows = layout.ids.reshape(-1, self.seq_len)
        if not self.has_boundaries:
            return [rows, rows] if self.labels else [rows]
        # Start each segment after its leading EOS, so that the EOS ends the segment before. As the first token of a
        # segment, the EOS would never be a target.
        starts = layout.starts + eos_before
        starts = np.concatenate([starts[starts < rows.size], layout.continuations, padding])
        return [rows, *boundary_columns(rows, starts)]


def _padding(filled: Array, seq_len: int) -> Array:
    """The index of every place in the flattened blocks that holds no token."""
    rooms = seq_len - filled
    offsets = offsets_of(rooms)
    first_empty = np.arange(len(filled)) * seq_len + filled
    return np.arange(offsets[-1]) + np.repeat(first_empty - offsets[:-1], rooms)
