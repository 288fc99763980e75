"""The part of a pipeline that turns conversations into rows of `input_ids` and `labels`, packed or not."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from corpora.chat.masks import ChatMasker, PairMasker
from corpora.chat.templates import load_chat_template
from corpora.core.accounting import Ledger, count
from corpora.core.arrays import lists, single, to_arrow, to_numpy
from corpora.core.documents import DOC_ID, Documents
from corpora.core.errors import OptionError
from corpora.core.options import from_options
from corpora.core.ragged import Array, Eos, Tokens, offsets_of
from corpora.io.locations import File
from corpora.io.records import Reader
from corpora.packing.blocks import Packing
from corpora.packing.boundaries import IGNORED_LABEL
from corpora.sources.conversations import CONVERSATION, ConversationOptions
from corpora.tokenization.tokenizer import Tokenizer

LABELLED_SCHEMA = pa.schema({"input_ids": pa.list_(pa.int32()), "labels": pa.list_(pa.int32()), DOC_ID: pa.string()})
TRAINED_NOTE = "tokens trained on"
TRUNCATED_NOTE = "conversations truncated"
TOO_LONG = "longer than seq_len"
TRUNCATED = "truncated"
NOTHING_TRAINED = "no token to train on"


@dataclass(frozen=True)
class Labelling:
    """Tokenizes conversations, fits them to a block, and counts what is trained on.

    The packer moves one array of ids. So until the labels are made, a token that is not trained on is held as `~id`,
    which is negative, and the mask needs no packing of its own.
    """

    masker: ChatMasker | PairMasker
    truncates: bool

    @classmethod
    def of(
        cls, options: ConversationOptions, spec: Any, tokenizer: Tokenizer, eos: Eos, token: str | bool | None
    ) -> tuple["Labelling", Tokenizer]:
        """Return the labelling, and a copy of `tokenizer` with the options that the labelling needs.

        `spec` and the Hub's `token` are what `tokenizer` was loaded from. The chat template is read from there too.
        """
        truncates = options.overlong == "truncate"
        if options.messages_column is None:
            if eos == "before":
                raise OptionError('A completion ends with its EOS, so eos cannot be "before". Leave eos out.')
            return cls(PairMasker(adds_eos=eos == "after"), truncates), tokenizer
        if eos != "none":
            raise OptionError("With messages_column, the chat template ends each turn. Leave eos out.")
        if tokenizer.split_special_tokens:
            raise OptionError(
                "split_special_tokens=True would turn the chat template's own tokens into text. Leave it out: a "
                "conversation whose messages hold a special token is dropped and counted."
            )
        masker = ChatMasker.of(load_chat_template(spec, tokenizer, options.chat_template, token), tokenizer)
        # The template writes every special token itself, the BOS included.
        return cls(masker, truncates), dataclasses.replace(
            tokenizer, add_special_tokens=False, split_special_tokens=False
        )

    def settings(self) -> dict[str, Any]:
        return {"chat_template": self.masker.template.fingerprint} if isinstance(self.masker, ChatMasker) else {}

    def tables(
        self, batches: Iterable[Documents], tokenizer: Tokenizer, packing: Packing | None, reader: Reader
    ) -> Iterator[pa.Table]:
        """One unit's rows, from its batches of documents, which hold the column `CONVERSATION`."""
        ledger, seq_len = reader.ledger, packing.seq_len if packing else None
        encoded = (self._encode(documents, tokenizer, seq_len, reader) for documents in batches if documents.size)
        if packing is None:
            for documents, tokens in encoded:
                ledger.tokens_written += len(tokens.ids)
                columns = [lists(ids, tokens.offsets) for ids in (_ids(tokens.ids), _labels(tokens.ids, ledger))]
                yield pa.Table.from_arrays([*columns, documents.doc_ids()], schema=LABELLED_SCHEMA)
            return
        signed = (tokens for _, tokens in encoded)
        for blocks in packing.tables(signed, ledger, pad_id=tokenizer.padding_id, eos_before=False):
            ids, labels = (to_numpy(single(blocks[name]).values, np.int32) for name in ("input_ids", "labels"))
            ids, labels = (
                pa.FixedSizeListArray.from_arrays(to_arrow(column), seq_len)
                for column in (_ids(ids), _labels(labels, ledger))
            )
            yield pa.Table.from_arrays([ids, blocks["position_ids"], labels], schema=packing.schema)

    def _encode(
        self, documents: Documents, tokenizer: Tokenizer, seq_len: int | None, reader: Reader
    ) -> tuple[Documents, Tokens]:
        """The documents that are kept, and their ids, with `~id` for each token that is not trained on."""
        ledger = reader.ledger
        rows = list(map(msgspec.json.decode, documents.column(CONVERSATION).to_pylist()))
        tokens, is_trained, kept, bad = self.masker(tokenizer, rows, ledger)
        for index, error in sorted(bad.items()):
            file = File(documents.files[index], documents.files[index])
            reader.bad_row(file, f"row {documents.rows[index]}", str(error), reason=error.reason, is_document=False)
            count(ledger.documents_dropped, error.reason)
        lengths = self._fitted_lengths(tokens, is_trained, seq_len, ledger)
        ids = np.where(is_trained, tokens.ids, ~tokens.ids)
        if (lengths < tokens.lengths).any():
            ids = ids[np.arange(len(ids)) < np.repeat(tokens.offsets[:-1] + lengths, tokens.lengths)]
        keep = np.zeros(documents.size, bool)
        keep[kept] = lengths > 0
        ledger.documents_written += int(keep.sum())
        return documents.with_columns({}).where(keep), Tokens(ids, offsets_of(lengths[lengths > 0]))

    def _fitted_lengths(self, tokens: Tokens, is_trained: Array, seq_len: int | None, ledger: Ledger) -> Array:
        """How many tokens of each conversation are kept, which is 0 for one that is dropped. The rest are counted."""
        starts, lengths = tokens.offsets[:-1], tokens.lengths
        fitted = lengths if seq_len is None else np.minimum(lengths, seq_len)
        too_long = (fitted < lengths) & (not self.truncates)
        # Nothing predicts a conversation's first token, so a label there does not count.
        trained = np.flatnonzero(is_trained)
        is_useless = ~too_long & (trained.searchsorted(starts + fitted) <= trained.searchsorted(starts + 1))
        for reason, drops in ((TOO_LONG, too_long), (NOTHING_TRAINED, is_useless)):
            count(ledger.documents_dropped, reason, int(drops.sum()))
            count(ledger.tokens_dropped, reason, int(lengths[drops].sum()))
        is_kept = ~(too_long | is_useless)
        count(ledger.notes, TRUNCATED_NOTE, int((fitted < lengths)[is_kept].sum()))
        count(ledger.tokens_dropped, TRUNCATED, int((lengths - fitted)[is_kept].sum()))
        return fitted * is_kept


def conversation_packing(options: ConversationOptions, packing: Mapping[str, Any]) -> Packing | None:
    """The packing that the user's options mean for conversations: best fit, which splits none that fits a block."""
    if "seq_len" not in packing:
        if options.overlong is not None:
            raise OptionError("The option overlong needs seq_len. Add seq_len=2048, or leave overlong out.")
        return None
    blocks = from_options(Packing, {"packing": "best_fit", **packing})
    if blocks.packing != "best_fit":
        raise OptionError('packing="concat" would split conversations. Leave it out: they are packed by best fit.')
    return blocks


def _ids(signed: Array) -> Array:
    return np.maximum(signed, ~signed)


def _labels(signed: Array, ledger: Ledger) -> Array:
    is_trained = signed >= 0
    count(ledger.notes, TRAINED_NOTE, int(np.count_nonzero(is_trained)))
    return np.where(is_trained, signed, np.int32(IGNORED_LABEL))
