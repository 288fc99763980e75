"""The one path from a source's units to rows: read, tokenize, pack. Builders and builds both drive it."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from corpora.core.accounting import Ledger, count
from corpora.core.arrays import lists, single, string_offsets
from corpora.core.documents import Documents
from corpora.core.options import from_options, option_names, refuse_without
from corpora.core.ragged import Eos, Tokens
from corpora.io.locations import File
from corpora.packing.blocks import Packing
from corpora.sources.base import Source
from corpora.tokenization.documents import drop_too_long, encode_documents, require_eos
from corpora.tokenization.engines import StretchTooLong
from corpora.tokenization.special_tokens import SpecialTokenWatch
from corpora.tokenization.tokenizer import Tokenizer, load_tokenizer

DOCUMENT_SCHEMA = pa.schema([("input_ids", pa.list_(pa.int32())), ("doc_id", pa.string())])


@dataclass(frozen=True, kw_only=True)
class Tokenizing:
    """The options that turn text into ids."""

    tokenizer: Any = None
    add_special_tokens: bool = True
    split_special_tokens: bool | None = None
    eos: Eos | None = None
    eos_token: str | None = None

    def load(self, token: str | bool | None = None) -> Tokenizer:
        return load_tokenizer(
            self.tokenizer,
            add_special_tokens=self.add_special_tokens,
            split_special_tokens=self.split_special_tokens,
            eos_token=self.eos_token,
            token=token,
        )


@dataclass(frozen=True)
class Pipeline:
    """A source, and what becomes of its documents: they stay as they are, become ids, or become blocks."""

    source: Source[Any]
    tokenizer: Tokenizer | None = None
    eos: Eos = "none"
    packing: Packing | None = None

    def __post_init__(self) -> None:
        if self.tokenizer is not None:
            require_eos(self.tokenizer, self.eos)
            if self.packing is not None:
                self.packing.require_padding(self.tokenizer.padding_id)
        self.source.review(text_only=self.tokenizer is not None)

    @staticmethod
    def option_names(kind: type[Source[Any]]) -> list[str]:
        """What `create` takes. Its callers have options of their own, so they refuse unknown ones and list all."""
        groups = [kind] if kind.text_field is None else [kind, Tokenizing, Packing]
        return [name for group in groups for name in option_names(group)]

    @classmethod
    def create(cls, kind: type[Source[Any]], options: Mapping[str, Any]) -> "Pipeline":
        """From the flat options of `load_dataset`, which hold the source's `name`."""
        groups = [] if kind.text_field is None else [Tokenizing, Packing]
        rest = {name: value for name, value in options.items() if value is not None}
        taken = [{name: rest.pop(name) for name in option_names(group) if name in rest} for group in groups]
        source = from_options(kind, rest)
        return cls.of(source, *taken) if taken else cls(source)

    @classmethod
    def of(cls, source: Source[Any], tokenizing: Mapping[str, Any], packing: Mapping[str, Any]) -> "Pipeline":
        """From a source, and the options of `Tokenizing` and of `Packing` that the user gave."""
        if "tokenizer" not in tokenizing:
            # Without a tokenizer nothing is split, so split_special_tokens=False is no mistake.
            asked = {**tokenizing, "split_special_tokens": tokenizing.get("split_special_tokens") or None}
            refuse_without("tokenizer", 'tokenizer="openai-community/gpt2"', Tokenizing, asked)
            refuse_without("tokenizer", 'tokenizer="openai-community/gpt2"', Packing, packing)
            return cls(source)
        if "seq_len" not in packing:
            refuse_without("seq_len", "seq_len=1024", Packing, packing)
        blocks = from_options(Packing, packing) if "seq_len" in packing else None
        settings = from_options(Tokenizing, tokenizing)
        return cls(source, settings.load(source.token), settings.eos or source.default_eos, blocks)

    @property
    def schema(self) -> pa.Schema:
        if self.tokenizer is None:
            return self.source.schema
        return DOCUMENT_SCHEMA if self.packing is None else self.packing.schema

    @property
    def document_tokenizer(self) -> Tokenizer | None:
        """The tokenizer as it encodes this source, which decides `split_special_tokens` unless the user has."""
        if self.tokenizer is None:
            return None
        tokenizer = self.tokenizer.with_default_split(self.source.splits_special_tokens)
        return tokenizer.for_lines_of(self.source.max_line_bytes)

    def make_engine(self) -> None:
        """Make the tokenizer's engine now, so that processes which fork later inherit it."""
        if tokenizer := self.document_tokenizer:
            tokenizer.make_engine()

    def special_token_watch(self) -> SpecialTokenWatch:
        """A watch for this pipeline's ledgers. It is silent if the user has chosen `split_special_tokens`."""
        return SpecialTokenWatch(is_on=self.tokenizer is not None and self.tokenizer.split_special_tokens is None)

    def settings(self) -> dict[str, Any]:
        """Everything but the inputs that decides the rows, as a JSON value."""
        tokenizer = self.document_tokenizer
        return {
            "source": self.source.settings(),
            "tokenizer": tokenizer and [tokenizer.fingerprint, tokenizer.eos_id, tokenizer.pad_id],
            "eos": self.eos,
            "packing": self.packing and dataclasses.asdict(self.packing),
        }

    def files(self, unit: Any) -> Sequence[File]:
        return self.source.files(unit, text_only=self.tokenizer is not None)

    def encoded(self, unit: Any, ledger: Ledger) -> Iterator[tuple[Documents, Tokens]]:
        """A unit's documents with their tokens. The caller counts the tokens that it writes."""
        tokenizer, column = self.document_tokenizer, self.source.text_field
        assert tokenizer is not None
        for read in self.source.read(unit, ledger, text_only=True):
            documents = read.where(np.diff(string_offsets(single(read.table[column]))) > 0) if read.files else read
            count(ledger.documents_dropped, "empty text", len(read.rows) - len(documents.rows))
            while documents.files:
                try:
                    tokens = encode_documents(tokenizer, single(documents.table[column]), self.eos, ledger)
                except StretchTooLong as error:
                    index = error.text_index
                    drop_too_long(self.source.reader(ledger), documents.files[index], documents.rows[index], error)
                    documents = documents.where(np.arange(len(documents.rows)) != index)
                else:
                    ledger.documents_written += len(documents.rows)
                    yield documents, tokens
                    break

    def tables(self, unit: Any, ledger: Ledger) -> Iterator[pa.Table]:
        """A unit's rows. They depend on nothing but the unit, since packing starts afresh with each."""
        if self.tokenizer is None:
            yield from self.source.tables(unit, ledger)
        elif self.packing is None:
            for documents, tokens in self.encoded(unit, ledger):
                ledger.tokens_written += len(tokens.ids)
                ids = lists(tokens.ids.astype(np.int32, copy=False), tokens.offsets)
                yield pa.Table.from_arrays([ids, documents.doc_ids()], schema=DOCUMENT_SCHEMA)
        else:
            pad_id = self.tokenizer.padding_id
            batches = (tokens for _, tokens in self.encoded(unit, ledger))
            yield from self.packing.tables(batches, ledger, pad_id=pad_id, eos_before=self.eos == "before")


def common_tokenizer(tokenizer: Tokenizer, pipelines: Sequence[Pipeline]) -> Tokenizer:
    """`tokenizer` with the `split_special_tokens` that all its pipelines take, or as it is if they differ."""
    defaults = {pipeline.source.splits_special_tokens for pipeline in pipelines}
    return tokenizer.with_default_split(defaults.pop()) if len(defaults) == 1 else tokenizer
