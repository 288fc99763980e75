"""One source as an endless run of rows: its documents in each epoch's order, packed end to end."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from corpora.core.order import Order, Pieces, ShuffledOrder, StoredOrder
from corpora.core.ragged import Array, offsets_of
from corpora.packing.boundaries import IGNORED_LABEL
from corpora.training.documents import Blocks, DocumentIndex
from corpora.training.rows import RowOrder
from corpora.training.state import Shuffle
from corpora.training.tokens import ShardedTokens

_ROW_SHUFFLE = -1
"""Enters the seed of the rows' order, so that it is independent of the documents' order."""


class PackedRows(NamedTuple):
    ids: Array
    starts: Array
    """The indices, into the flattened rows, at which a document's positions start."""
    shifted_labels: Array | None
    """The token that follows each one. None unless it was asked for."""


class Epochs:
    """Row `r` is row `r % rows_per_epoch` of epoch `r // rows_per_epoch`. An epoch leaves out less than a row.

    Where documents are stored with an EOS at their start, `closing_eos` is its id. That token is counted as the end of
    the document before it, since the first token of a document is never a target.
    """

    def __init__(self, tokens: ShardedTokens, documents: DocumentIndex, seq_len: int, closing_eos: int | None) -> None:
        self._tokens, self._documents, self._seq_len, self._closing_eos = tokens, documents, seq_len, closing_eos
        self._num_tokens, self._rows_per_epoch = len(tokens), len(tokens) // seq_len
        self._has_blocks = isinstance(documents, Blocks)
        self._seed: tuple[int, ...] = ()
        self._shuffles_rows = False
        # These two keep the orders of the latest epoch only.
        self._orders: dict[int, Order] = {}
        self._row_orders: dict[int, RowOrder] = {}

    def shuffle(self, how: Shuffle, *seed: int) -> None:
        """Give each epoch an order of its own in place of the stored one, unless `how` is False."""
        # The seed takes the source's size and not its identity, so that the order is the same in any format.
        self._seed = (*seed, self._num_tokens) if how else ()
        self._shuffles_rows = how == "rows" and not self._has_blocks  # each block is a row, and is shuffled already

    def pieces(self, first_row: int, num_rows: int) -> Pieces:
        """The parts of documents that fill some consecutive rows. A part may go on from one row into the next."""
        return Pieces.joined(pieces for pieces, _ in self._stretches(first_row, num_rows, lookahead=0))

    def read(self, first_row: int, num_rows: int, *, shift: bool, boundaries: bool) -> PackedRows:
        """Some consecutive rows. `shift` adds labels, which `boundaries` sets to -100 at a document's last token."""
        parts, done = [], 0
        for pieces, width in self._stretches(first_row, num_rows, lookahead=int(shift)):
            tokens = self._tokens.gather(pieces.addresses, pieces.lengths)
            starts = offsets_of(pieces.lengths)[:-1][pieces.offsets == 0]
            if self._closing_eos is not None:
                starts += tokens[starts] == self._closing_eos
            ids = tokens.reshape(-1, width + shift)[:, :width].astype(np.int64).reshape(-1, self._seq_len)
            labels: Array | None = None
            if shift:
                labels = np.empty(len(tokens) + 1, np.int64)  # a closing EOS can move a start past the last token
                labels[:-1] = tokens
                if boundaries:
                    labels[starts] = IGNORED_LABEL
                labels = np.ascontiguousarray(labels[:-1].reshape(-1, width + 1)[:, 1:]).reshape(ids.shape)
                starts -= starts // (width + 1)  # leave the extra tokens out of the count
            parts.append(PackedRows(ids, done + starts[starts < ids.size], labels))
            done += ids.size
        if len(parts) == 1:
            return parts[0]
        each_ids, each_starts, each_labels = zip(*parts, strict=True)
        labels = np.concatenate(each_labels) if shift else None
        return PackedRows(np.concatenate(each_ids), np.concatenate(each_starts), labels)

    def rows_of(self, document: int, epoch: int) -> Sequence[int]:
        """The rows that hold a document in an epoch."""
        tokens = self._order(epoch).tokens_of(document)
        rows = range(tokens.start // self._seq_len, min(math.ceil(tokens.stop / self._seq_len), self._rows_per_epoch))
        places = self._row_order(epoch).places_of(rows) if self._shuffles_rows else rows
        return [epoch * self._rows_per_epoch + place for place in places]

    def _stretches(self, row: int, num_rows: int, lookahead: int) -> Iterator[tuple[Pieces, int]]:
        """Some rows, an epoch at a time, as stretches of unbroken text and the number of tokens in each stretch.

        A stretch is one row if rows are shuffled or are blocks, and else all the rows. With a `lookahead` of 1, each
        is followed by the token that comes next in its text.
        """
        stop, seq_len = row + num_rows, self._seq_len
        while row < stop:
            epoch, first = divmod(row, self._rows_per_epoch)
            last = min(first + stop - row, self._rows_per_epoch)
            if self._shuffles_rows:
                tokens = partial(self._epoch_tokens, epoch)
                yield Pieces.joined(self._row_order(epoch).pieces(tokens, first, last, seq_len + lookahead)), seq_len
            elif self._has_blocks and lookahead:
                blocks = Pieces.joined(self._epoch_tokens(epoch, first * seq_len, last * seq_len))
                yield self._with_next_stored_token(blocks), seq_len
            else:
                parts = self._epoch_tokens(epoch, first * seq_len, last * seq_len + lookahead)
                yield Pieces.joined(parts), (last - first) * seq_len
            row += last - first

    def _epoch_tokens(self, epoch: int, start: int, stop: int) -> Iterator[Pieces]:
        """An epoch's tokens from `start` to `stop`. The token after its very last is the first of the next epoch."""
        yield from self._order(epoch).pieces(start, min(stop, self._num_tokens))
        if stop > self._num_tokens:
            yield from self._order(epoch + 1).pieces(0, stop - self._num_tokens)

    def _with_next_stored_token(self, blocks: Pieces) -> Pieces:
        """Each block with the token that follows it in the files. The source's first token follows its very last."""
        is_at_end = blocks.addresses + blocks.lengths == self._num_tokens
        longer = blocks._replace(lengths=blocks.lengths + ~is_at_end)
        if not is_at_end.any():
            return longer
        after, first_token = is_at_end.argmax() + 1, (0, 0, 0, 1)
        return Pieces(*(np.insert(column, after, value) for column, value in zip(longer, first_token, strict=True)))

    def _order(self, epoch: int) -> Order:
        key = epoch if self._seed else 0
        order = self._orders.get(key)
        if order is None:
            order = ShuffledOrder(self._documents, *self._seed, epoch) if self._seed else StoredOrder(self._documents)
            self._orders = {key: order}
        return order

    def _row_order(self, epoch: int) -> RowOrder:
        order = self._row_orders.get(epoch)
        if order is None:
            seed = (*self._seed, epoch, _ROW_SHUFFLE)
            order = RowOrder(self._rows_per_epoch, len(self._documents), self._seq_len, seed)
            self._row_orders = {epoch: order}
        return order
