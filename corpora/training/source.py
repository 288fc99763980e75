"""One source as an endless run of rows: its documents in each epoch's order, packed end to end."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import xxhash
from numpy.typing import DTypeLike

from corpora.core.errors import CorporaError, OptionError
from corpora.core.options import digest
from corpora.core.order import Order, Pieces, ShuffledOrder, StoredOrder
from corpora.core.ragged import Array, offsets_of
from corpora.io.binary import chunks
from corpora.token_files.manifest import Manifest
from corpora.token_files.opening import StoredTokens, open_split, open_tokens
from corpora.token_files.paths import absolute_places, split_files, training_files
from corpora.training.documents import Blocks, CutDocuments, DocumentIndex, StoredDocuments
from corpora.training.tokens import ShardedTokens

MAX_PARQUET_TOKENS = 200_000_000
SAMPLES, SAMPLE_TOKENS = 256, 4096


class TokenSource:
    """Row `r` is row `r % rows_per_epoch` of epoch `r // rows_per_epoch`, which leaves out less than a row."""

    def __init__(
        self, name: Any, *, seq_len: int, eos_id: int | None, dtype: DTypeLike | None, all_splits: bool = False
    ) -> None:
        """Of a folder whose files tell their split, only train is opened, unless `all_splits`."""
        self._eos_id, self._dtype = eos_id, dtype
        self._places_with_held_out = None
        if all_splits:
            stored = open_tokens(name, dtype=dtype)
        else:
            places = absolute_places(name)
            splits = split_files(places)
            stored = open_split(training_files(places, splits), dtype)
            self._places_with_held_out = places if len(splits) > 1 else None
        stored.require_ids()
        self.name, self.seq_len, self.num_tokens = name, seq_len, stored.num_tokens
        self.rows_per_epoch = self.num_tokens // seq_len
        if not self.rows_per_epoch:
            raise OptionError(
                f"{name} has {self.num_tokens:,} tokens, which is less than one row of seq_len={seq_len}. "
                "Use a shorter seq_len, or leave this source out."
            )
        manifest = stored.manifest
        if manifest and manifest.format == "parquet" and self.num_tokens > MAX_PARQUET_TOKENS:
            raise OptionError(
                f"{name} is Parquet, which has to be held in memory, and it has over {MAX_PARQUET_TOKENS:,} tokens. "
                "Train on the result of `corpora convert --format megatron`."
            )
        self.tokenizer = manifest.tokenizer if manifest else None
        self._tokens = ShardedTokens([shard for shard in stored.shards if shard.num_tokens])
        self.documents = _documents_of(stored, self._tokens, seq_len, eos_id)
        self.identity = self._identity(manifest)
        self._leading_eos = _leading_eos(self.documents, manifest, eos_id)
        self._seed: tuple[int, ...] | None = None
        self._orders: dict[int, Order] = {}
        """Only the latest epoch's."""

    @cached_property
    def whole_identity(self) -> str | None:
        """The identity that it has with its held-out files, as in states of version 1. None if it has no such files."""
        whole = self._whole(eos_id=None)  # the identity does not depend on it, and cutting would read every token
        return whole.identity if whole else None

    def with_held_out_files(self) -> "TokenSource":
        """This source with all the splits of its folder."""
        return self._whole(self._eos_id) or self

    def shuffle(self, *seed: int) -> None:
        """Give each epoch an order of its own, in place of the stored one."""
        # Not the identity: the same documents come in the same order, whatever their format and shards.
        self._seed = (*seed, self.num_tokens)

    def pieces(self, first_row: int, num_rows: int) -> Pieces:
        """The parts of documents that fill some consecutive rows. One that goes on in the next row is not cut there."""
        found = list(self._pieces(first_row, first_row + num_rows))
        return found[0] if len(found) == 1 else Pieces(*map(np.concatenate, zip(*found, strict=True)))

    def read(self, first_row: int, out: Array) -> Array:
        """Fill the rows of `out`, and return the places in it, flattened, at which a document's positions start."""
        pieces, flat = self.pieces(first_row, len(out)), out.reshape(-1)
        flat[:] = self._tokens.gather(pieces.addresses, pieces.lengths)
        starts = offsets_of(pieces.lengths)[:-1][pieces.offsets == 0]
        if self._leading_eos is not None:
            # It closes the document before. As the first token of its own, it would never be a target.
            starts += flat[starts] == self._leading_eos
        return starts[starts < len(flat)]

    def rows_of(self, document: int, epoch: int) -> range:
        """The rows that hold a document in an epoch."""
        tokens, first = self._order(epoch).tokens_of(document), epoch * self.rows_per_epoch
        stop = min(math.ceil(tokens.stop / self.seq_len), self.rows_per_epoch)
        return range(first + tokens.start // self.seq_len, first + stop)

    def _whole(self, eos_id: int | None) -> "TokenSource | None":
        if self._places_with_held_out is None:
            return None
        try:
            whole = TokenSource(
                self._places_with_held_out, seq_len=self.seq_len, eos_id=eos_id, dtype=self._dtype, all_splits=True
            )
        except CorporaError:  # no run can have read these files together
            return None
        whole.name = self.name
        return whole

    def _pieces(self, row: int, stop: int) -> Iterator[Pieces]:
        while row < stop:
            epoch, first = divmod(row, self.rows_per_epoch)
            last = min(first + stop - row, self.rows_per_epoch)
            yield from self._order(epoch).pieces(first * self.seq_len, last * self.seq_len)
            row += last - first

    def _order(self, epoch: int) -> Order:
        key = epoch if self._seed else 0
        order = self._orders.get(key)
        if order is None:
            order = ShuffledOrder(self.documents, *self._seed, epoch) if self._seed else StoredOrder(self.documents)
            self._orders = {key: order}
        return order

    def _sampled_content(self) -> str:
        """Other programs record no hash, so this stands for one. It covers up to a million tokens in full."""
        starts = np.unique(np.arange(SAMPLES) * self.num_tokens // SAMPLES)
        lengths = np.minimum(np.diff(starts, append=self.num_tokens), SAMPLE_TOKENS)
        return xxhash.xxh3_128_hexdigest(self._tokens.gather(starts, lengths).astype("<i8").data)

    def _identity(self, manifest: Manifest | None) -> str:
        """A hash of the tokens and the stored boundaries, by which states know a source. It never changes."""
        if manifest:
            content = digest([file.sha256 for shard in manifest.shards for file in shard.files])
        else:
            content = self._sampled_content()
        hashed = xxhash.xxh3_64(f"{content} {self.num_tokens}".encode())
        if isinstance(self.documents, StoredDocuments):
            for start, stop in chunks(len(self.documents)):
                hashed.update(self.documents.lengths(start, stop).astype("<i4", copy=False).view(np.uint8).data)
        return hashed.hexdigest()


def _documents_of(stored: StoredTokens, tokens: ShardedTokens, seq_len: int, eos_id: int | None) -> DocumentIndex:
    if stored.num_documents is not None:
        return StoredDocuments(tokens)
    return Blocks(tokens, seq_len) if eos_id is None else CutDocuments(tokens, eos_id)


def _leading_eos(documents: DocumentIndex, manifest: Manifest | None, eos_id: int | None) -> int | None:
    """The EOS id, if documents may start with it."""
    if isinstance(documents, CutDocuments):
        return eos_id if documents.eos_leads else None
    if manifest and manifest.tokenizer and any(source.eos == "before" for source in manifest.sources):
        return manifest.tokenizer.eos_id
    return None
