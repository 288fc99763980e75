"""One source of a loader: its token files, its documents, and the identity by which a state knows it."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import xxhash
from numpy.typing import DTypeLike

from corpora.core.errors import CorporaError, OptionError
from corpora.core.options import digest
from corpora.io.binary import chunks
from corpora.token_files.manifest import Manifest
from corpora.token_files.opening import StoredTokens, open_split, open_tokens
from corpora.token_files.paths import absolute_places, split_files, training_files
from corpora.training.documents import Blocks, CutDocuments, DocumentIndex, StoredDocuments
from corpora.training.epochs import Epochs
from corpora.training.state import EOS_BEFORE
from corpora.training.tokens import ShardedTokens

MAX_PARQUET_TOKENS = 200_000_000
SAMPLES, SAMPLE_TOKENS = 256, 4096


class Separating(NamedTuple):
    """The loader's `eos_id`, and whether its `eos` is "before"."""

    eos_id: int | None = None
    starts_documents: bool = False


class TokenSource:
    """An open source. `epochs` reads its rows."""

    def __init__(
        self, name: Any, *, seq_len: int, separating: Separating, dtype: DTypeLike | None, all_splits: bool = False
    ) -> None:
        """Of a folder whose files tell their split, only train is opened, unless `all_splits`."""
        self._separating, self._dtype = separating, dtype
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
        self.documents = _documents_of(stored, self._tokens, seq_len, separating)
        self.identity = self._identity(manifest)
        leading_eos = self._leading_eos(manifest)
        if separating.starts_documents and leading_eos is None:
            raise OptionError(
                f'eos="before" needs a separator that starts the documents of {name}. For token files, give its '
                "eos_id. Documents that are stored with their boundaries must begin with it: build with --eos before."
            )
        self.description = self.documents.description + EOS_BEFORE * separating.starts_documents
        """How its documents are found, as a state records it."""
        closing_eos = None if separating.starts_documents else leading_eos
        self.epochs = Epochs(self._tokens, self.documents, seq_len, closing_eos)

    @cached_property
    def whole_identity(self) -> str | None:
        """The identity that it has with its held-out files, as in states of version 1. None if it has no such files."""
        # The identity does not depend on the separator, and cutting at it would read every token.
        whole = self._whole(Separating())
        return whole.identity if whole else None

    def with_held_out_files(self) -> "TokenSource":
        """This source with all the splits of its folder."""
        return self._whole(self._separating) or self

    def _whole(self, separating: Separating) -> "TokenSource | None":
        if self._places_with_held_out is None:
            return None
        try:
            whole = TokenSource(
                self._places_with_held_out,
                seq_len=self.seq_len,
                separating=separating,
                dtype=self._dtype,
                all_splits=True,
            )
        except CorporaError:  # no run can have read these files together
            return None
        whole.name = self.name
        return whole

    def _leading_eos(self, manifest: Manifest | None) -> int | None:
        """The separator's id, if the documents start with it."""
        eos_id, starts_documents = self._separating
        if isinstance(self.documents, CutDocuments):
            return eos_id if self.documents.eos_leads else None
        if manifest and manifest.tokenizer and any(source.eos == "before" for source in manifest.sources):
            return manifest.tokenizer.eos_id
        # Other programs' indexes do not say where the separator is, so look at the first token.
        return eos_id if starts_documents and self._tokens.shards[0].read(0, 1).item() == eos_id else None

    def _sampled_content(self) -> str:
        """A hash of samples of the tokens, for files that record no hash. It covers up to a million tokens in full."""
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


def _documents_of(stored: StoredTokens, tokens: ShardedTokens, seq_len: int, separating: Separating) -> DocumentIndex:
    if stored.num_documents is not None:
        return StoredDocuments(tokens)
    if separating.eos_id is None:
        return Blocks(tokens, seq_len)
    return CutDocuments(tokens, separating.eos_id, cut_before=separating.starts_documents)
