"""The one path from a source's units to rows: read, run the steps, count, tokenize, pack. Every job goes through it."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from corpora.chat.labelling import LABELLED_SCHEMA, Labelling
from corpora.chat.steps import keeping_text
from corpora.core.accounting import Ledger, count, imbalances
from corpora.core.arrays import lists, string_offsets, strings
from corpora.core.documents import DOC_ID, TEXT, Documents
from corpora.core.errors import OptionError
from corpora.core.ragged import Array, Eos, Tokens
from corpora.core.step import Step
from corpora.io.records import Reader
from corpora.io.storage import Storage
from corpora.packing.blocks import Packing
from corpora.sources.base import Source
from corpora.sources.conversations import CONVERSATION, conversations_of
from corpora.sources.text_builds import tokenizing_defaults
from corpora.steps.chain import Chain
from corpora.steps.cleaning import Cleaning
from corpora.steps.decontamination import MATCH
from corpora.steps.drop_watch import DropWatch
from corpora.steps.running import StepRunner
from corpora.tokenization.documents import drop_too_long, encode_documents, require_eos
from corpora.tokenization.engines import StretchTooLong
from corpora.tokenization.special_tokens import SpecialTokenWatch
from corpora.tokenization.tokenizer import Tokenizer

DOCUMENT_SCHEMA = pa.schema([("input_ids", pa.list_(pa.int32())), (DOC_ID, pa.string())])
REASON = "reason"
NOT_DROPPED = "kept, and so left out by dropped=True"
NOTHING_TO_CLEAN = Cleaning()

Rearrange = Callable[[Source[Any], Cleaning, list[Step]], tuple[list[Step], list[str]]]
"""Lets a job add steps of its own to the user's. It returns all the steps, and the columns of the result."""


class Verdicts(NamedTuple):
    """A batch of all the documents that were read, each as it was when it was dropped, or else after the last step."""

    documents: Documents
    marks: dict[str, Array]
    """For each reason, in the order of the steps, the documents that it applies to. A document may have several, since
    rules also judge the documents that earlier rules have dropped. The ledger counts the first."""

    @property
    def kept(self) -> Array:
        return ~np.any([np.zeros(self.documents.size, bool), *self.marks.values()], axis=0)

    def reasons(self) -> list[str | None]:
        """The reason that each document is counted under, or None for one that is kept."""
        first = np.argmax([*self.marks.values(), np.ones(self.documents.size, bool)], axis=0)
        names = [*self.marks, None]
        return [names[index] for index in first.tolist()]


class Encoding(NamedTuple):
    """How one source's documents become ids."""

    tokenizer: Tokenizer
    eos: Eos


class Watches(NamedTuple):
    """Each gives one warning about what a pipeline has counted."""

    special_tokens: SpecialTokenWatch
    drops: DropWatch

    def check(self, *ledgers: Ledger, is_final: bool = True) -> None:
        """Judge the sum of `ledgers`. Pass `is_final=False` while more documents may follow."""
        self.special_tokens.check(*ledgers, is_final=is_final)
        self.drops.check(*ledgers, is_final=is_final)


@dataclass(frozen=True)
class Pipeline:
    """A source, its steps, and what becomes of the documents: they stay as they are, become ids, or become blocks."""

    source: Source[Any]
    chain: Chain
    cleaning_settings: dict[str, Any]
    gives_dropped: bool = False
    tokenizer: Tokenizer | None = None
    chosen_eos: Eos | None = "none"
    """None leaves it to each document's source."""
    packing: Packing | None = None
    labelling: Labelling | None = None
    """How conversations get their labels. None for plain text."""
    storage: Storage | None = None
    """Opens the units' files in place of the source's own storage, for a job that measures what is read."""
    optional_columns: frozenset[str] = frozenset()
    """Columns that a job only looks at, so a value of the wrong type there becomes a null and spoils no row."""
    before_batch: Callable[[Documents], None] | None = None
    """Called with each batch that was read, after all earlier batches are counted and before this one is."""

    @classmethod
    def of(
        cls,
        source: Source[Any],
        cleaning: Cleaning = NOTHING_TO_CLEAN,
        tokenizer: Tokenizer | None = None,
        eos: Eos | None = "none",
        packing: Packing | None = None,
        rearrange: Rearrange | None = None,
        labelling: Labelling | None = None,
    ) -> "Pipeline":
        """Check all that can be checked before the work starts. Call it once, in the user's process, since it warns."""
        columns = list(dict.fromkeys(cleaning.columns or source.default_columns))
        if tokenizer is not None:
            if cleaning.dropped:
                raise OptionError("dropped=True shows documents as text. Leave out the tokenizer (--no-tokenizer).")
            if not set(cleaning.columns or ()) <= {*source.text_names, DOC_ID}:
                raise OptionError("A tokenizer replaces the documents' columns with input_ids. Leave out columns.")
            require_eos(tokenizer, eos or source.default_eos)
            if packing is not None:
                packing.require_padding(tokenizer.padding_id)
            columns = [TEXT if labelling is None else CONVERSATION]
        if cleaning.dropped:
            last = [MATCH] if cleaning.decontaminate else []
            columns = [name for name in columns if name not in (REASON, *last)] + last
        steps, settings = cleaning.steps_for(source)
        if conversations := conversations_of(source):
            steps = keeping_text(steps, {*source.text_names, *conversations.conversation_columns})
        if rearrange is not None:
            steps, columns = rearrange(source, cleaning, steps)
        chain = Chain.of(source, steps, columns, cleaning.signal_wordlists, shows_dropped=cleaning.dropped)
        source = source.narrowed(chain.source_columns, chain.step_columns, chain.steps)
        source.validate()
        return cls(source, chain, settings, cleaning.dropped, tokenizer, eos, packing, labelling)

    @property
    def schema(self) -> pa.Schema:
        """The columns of what `tables` yields."""
        if self.tokenizer is not None:
            unpacked = DOCUMENT_SCHEMA if self.labelling is None else LABELLED_SCHEMA
            return unpacked if self.packing is None else self.packing.schema
        if self.gives_dropped:
            return self.chain.schema.insert(self._reason_place, pa.field(REASON, pa.string()))
        return self.source.row_schema or self.chain.schema

    @cached_property
    def eos(self) -> Eos:
        return self.chosen_eos or self.source.default_eos

    @cached_property
    def earlier_encodings(self) -> dict[str, Encoding]:
        """How the sources of text builds are tokenized, by `Documents.source`: as they would be if read directly.

        It holds only those that differ from `document_tokenizer` and `eos`, as WikiText does. It lists the files.
        """
        if self.tokenizer is None or self.labelling is not None:
            return {}
        usual = self.tokenizer.with_default_split(self.source.splits_special_tokens).split_special_tokens, self.eos
        encodings = {}
        for earlier in self.source.all_earlier_sources():
            default_eos, splits_special_tokens = tokenizing_defaults(earlier)
            tokenizer, eos = self.tokenizer.with_default_split(splits_special_tokens), self.chosen_eos or default_eos
            if (tokenizer.split_special_tokens, eos) != usual:
                encodings[earlier.name] = Encoding(tokenizer.for_lines_of(self.source.max_line_bytes), eos)
        return encodings

    def encoding_of(self, earlier_source: str | None) -> Encoding:
        """How the documents with this `Documents.source` become ids."""
        if earlier_source is not None and earlier_source in self.earlier_encodings:
            return self.earlier_encodings[earlier_source]
        tokenizer = self.document_tokenizer
        assert tokenizer is not None
        return Encoding(tokenizer, self.eos)

    @property
    def document_tokenizer(self) -> Tokenizer | None:
        """The tokenizer as it encodes this source, which decides `split_special_tokens` unless the user has."""
        if self.tokenizer is None:
            return None
        tokenizer = self.tokenizer.with_default_split(self.source.splits_special_tokens)
        return tokenizer.for_lines_of(self.source.max_line_bytes)

    def prepare(self) -> None:
        """Make the tokenizer's engine and whatever the steps need now, so that workers which fork later inherit it."""
        self.chain.prepare()
        if tokenizer := self.document_tokenizer:
            tokenizer.make_engine()

    def watches(self) -> Watches:
        """Make the warnings' checks. The one on special tokens is off if the user has set `split_special_tokens`."""
        is_unchosen = self.tokenizer is not None and self.tokenizer.split_special_tokens is None
        return Watches(SpecialTokenWatch(is_on=is_unchosen), DropWatch(self.source.name, self.chain.steps))

    def selection(self) -> dict[str, Any]:
        """The options that decide which documents there are, as JSON values without local paths or secrets."""
        return self.source.settings() | self.cleaning_settings

    def settings(self) -> dict[str, Any]:
        """Everything but the inputs that decides the rows, as a JSON value."""
        tokenizer = self.document_tokenizer
        return {
            "source": self.selection(),
            "tokenizer": tokenizer and [tokenizer.fingerprint, tokenizer.eos_id, tokenizer.pad_id],
            "eos": self.eos,
            "packing": self.packing and dataclasses.asdict(self.packing),
            **(self.labelling.settings() if self.labelling else {}),
        }

    def units(self, split: str, *, streaming: bool = False) -> Sequence[Any]:
        """The units of a split, once the steps have accepted its files."""
        for step in self.chain.steps:
            step.check_inputs(self.source, split)
        return self.source.stream_units(split) if streaming else self.source.units(split)

    def tables(self, unit: Any, ledger: Ledger) -> Iterator[pa.Table]:
        """A unit's rows. They depend on nothing but the unit, since packing starts afresh with each."""
        if self.tokenizer is None:
            yield from self.source.rows(self._documents(unit, ledger), unit, ledger)
        elif self.labelling is not None and (tokenizer := self.document_tokenizer):
            reader = self._reader(ledger)
            kept = (self._runner(ledger).kept(read) for read in self._read(unit, reader))
            yield from self.labelling.tables(kept, tokenizer, self.packing, reader)
        elif self.packing is None:
            for documents, tokens in self.encoded(unit, ledger):
                ids = lists(tokens.ids.astype(np.int32, copy=False), tokens.offsets)
                yield pa.Table.from_arrays([ids, documents.doc_ids()], schema=DOCUMENT_SCHEMA)
        else:
            batches = (tokens for _, tokens in self._encoded(unit, ledger))
            pad_id = self.tokenizer.padding_id
            yield from self.packing.tables(batches, ledger, pad_id=pad_id, eos_before=self.eos == "before")
        self._check_balance(unit, ledger)

    def documents(self, unit: Any, ledger: Ledger) -> Iterator[Documents]:
        """A unit's documents, not tokenized, in batches that are never empty."""
        yield from (documents for documents in self._documents(unit, ledger) if documents.size)
        self._check_balance(unit, ledger)

    def encoded(self, unit: Any, ledger: Ledger) -> Iterator[tuple[Documents, Tokens]]:
        """A unit's documents with their tokens, not packed, in batches that are never empty."""
        for documents, tokens in self._encoded(unit, ledger):
            ledger.tokens_written += len(tokens.ids)
            yield documents, tokens
        self._check_balance(unit, ledger)

    def verdicts(self, unit: Any, ledger: Ledger, limit: int | None = None) -> Iterator[Verdicts]:
        """Every document of a unit, or the first `limit`, with what the steps said of it."""
        for read in self._read(unit, self._reader(ledger), limit):
            verdicts = Verdicts(*self._runner(ledger).judged(read))
            ledger.documents_written += int(verdicts.kept.sum())
            yield verdicts
        self._check_balance(unit, ledger)

    def _reader(self, ledger: Ledger) -> Reader:
        reader = self.source.reader(ledger)
        storage = self.storage or reader.storage
        return dataclasses.replace(reader, storage=storage, optional_columns=self.optional_columns)

    def _runner(self, ledger: Ledger) -> StepRunner:
        return StepRunner(self.chain, self.source.text_names, self._reader(ledger))

    def _read(self, unit: Any, reader: Reader, limit: int | None = None) -> Iterator[Documents]:
        urls = {file.name: file.url for file in self.source.files(unit)}
        for batch in self.source.read(unit, self.chain.source_columns, reader):
            documents = batch._replace(urls=urls)
            if limit is not None:
                documents = documents.where(np.arange(documents.size) < limit)
                limit -= documents.size
            if self.before_batch:
                self.before_batch(documents)
            reader.ledger.documents_read += documents.size
            yield documents
            if limit == 0:
                return

    def _documents(self, unit: Any, ledger: Ledger) -> Iterator[Documents]:
        for read in self._read(unit, self._reader(ledger)):
            documents = self._dropped(read, ledger) if self.gives_dropped else self._runner(ledger).kept(read)
            ledger.documents_written += documents.size
            yield documents

    def _encoded(self, unit: Any, ledger: Ledger) -> Iterator[tuple[Documents, Tokens]]:
        reader = self._reader(ledger)
        for read in self._read(unit, reader):
            tokenizer, eos = self.encoding_of(read.source)
            kept = self._runner(ledger).kept(read)
            documents = kept.where(np.diff(string_offsets(kept.column(TEXT))) > 0) if kept.size else kept
            count(ledger.documents_dropped, "empty text", kept.size - documents.size)
            while documents.size:
                try:
                    tokens = encode_documents(tokenizer, documents.column(TEXT), eos, ledger)
                except StretchTooLong as error:
                    index = error.text_index
                    drop_too_long(reader, documents.files[index], documents.rows[index], error)
                    documents = documents.where(np.arange(documents.size) != index)
                else:
                    ledger.documents_written += documents.size
                    yield documents, tokens
                    break

    def _dropped(self, read: Documents, ledger: Ledger) -> Documents:
        """The dropped documents are the result here, so the ledger counts the kept ones as left out."""
        of_steps = Ledger()
        verdicts = Verdicts(*self._runner(of_steps).judged(read))
        for note, number in (of_steps.notes | of_steps.documents_dropped).items():
            count(ledger.notes, note, number)
        documents = verdicts.documents.where(~verdicts.kept)
        count(ledger.documents_dropped, NOT_DROPPED, read.size - documents.size)
        reasons = strings(filter(None, verdicts.reasons()))
        return documents._replace(table=documents.table.add_column(self._reason_place, REASON, reasons))

    @property
    def _reason_place(self) -> int:
        """The column `reason` follows the documents' own, and stands before decontamination's `match`."""
        return len(self.chain.schema) - ("decontaminate" in self.cleaning_settings)

    def _check_balance(self, unit: Any, ledger: Ledger) -> None:
        if problems := imbalances(ledger):
            raise AssertionError(
                f"The ledger of {self.source.name} does not balance after {unit!r:.200}: {'; '.join(problems)}. "
                "This is a fault in llm-corpora. Please report it."
            )
