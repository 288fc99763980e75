"""The one path from a source's units to rows: read, run the steps, count, tokenize, pack. Every job goes through it."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from corpora.chat.labelling import LABELLED_SCHEMA, Labelling
from corpora.chat.steps import keeping_text
from corpora.core.accounting import Ledger, count, imbalances
from corpora.core.arrays import column_at, lists, string_offsets, strings, to_arrow
from corpora.core.documents import DOC_ID, TEXT, Documents
from corpora.core.errors import OptionError, warn
from corpora.core.ragged import Array, Eos, Tokens
from corpora.core.step import Step
from corpora.io.locations import File
from corpora.io.records import Reader
from corpora.io.storage import Storage
from corpora.packing.blocks import Packing
from corpora.sources.base import Source
from corpora.sources.conversations import CONVERSATION, conversations_of
from corpora.steps.chain import Chain
from corpora.steps.cleaning import Cleaning
from corpora.steps.decontamination import MATCH
from corpora.steps.drop_watch import DropWatch
from corpora.tokenization.documents import drop_too_long, encode_documents, require_eos
from corpora.tokenization.engines import StretchTooLong
from corpora.tokenization.special_tokens import SpecialTokenWatch
from corpora.tokenization.tokenizer import Tokenizer

DOCUMENT_SCHEMA = pa.schema([("input_ids", pa.list_(pa.int32())), (DOC_ID, pa.string())])
REASON = "reason"
NOT_DROPPED = "kept, and so left out by dropped=True"
TOO_LONG = "document too long"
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
    eos: Eos = "none"
    packing: Packing | None = None
    labelling: Labelling | None = None
    """How conversations get their labels. None for plain text."""
    storage: Storage | None = None
    """Opens the units' files in place of the source's own storage, for a job that measures what is read."""
    before_batch: Callable[[Documents], None] | None = None
    """Called with each batch that was read, after all earlier batches are counted and before this one is."""

    @classmethod
    def of(
        cls,
        source: Source[Any],
        cleaning: Cleaning = NOTHING_TO_CLEAN,
        tokenizer: Tokenizer | None = None,
        eos: Eos = "none",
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
            require_eos(tokenizer, eos)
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
        chain = Chain.of(source, steps, columns, cleaning.signal_wordlists)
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
        """What warns of this pipeline's ledgers. Special tokens pass in silence once the user has chosen for them."""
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
            kept = (self._kept(read, ledger) for read in self._read(unit, reader))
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
            verdicts = self._judge(read, ledger)
            ledger.documents_written += int(verdicts.kept.sum())
            yield verdicts
        self._check_balance(unit, ledger)

    def _reader(self, ledger: Ledger) -> Reader:
        reader = self.source.reader(ledger)
        return reader if self.storage is None else dataclasses.replace(reader, storage=self.storage)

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
            documents = self._dropped(read, ledger) if self.gives_dropped else self._kept(read, ledger)
            ledger.documents_written += documents.size
            yield documents

    def _encoded(self, unit: Any, ledger: Ledger) -> Iterator[tuple[Documents, Tokens]]:
        tokenizer, reader = self.document_tokenizer, self._reader(ledger)
        assert tokenizer is not None
        for read in self._read(unit, reader):
            kept = self._kept(read, ledger)
            documents = kept.where(np.diff(string_offsets(kept.column(TEXT))) > 0) if kept.size else kept
            count(ledger.documents_dropped, "empty text", kept.size - documents.size)
            while documents.size:
                try:
                    tokens = encode_documents(tokenizer, documents.column(TEXT), self.eos, ledger)
                except StretchTooLong as error:
                    index = error.text_index
                    drop_too_long(reader, documents.files[index], documents.rows[index], error)
                    documents = documents.where(np.arange(documents.size) != index)
                else:
                    ledger.documents_written += documents.size
                    yield documents, tokens
                    break

    def _kept(self, read: Documents, ledger: Ledger) -> Documents:
        documents, keep, _ = self._run_steps(read, ledger)
        # Columns that only the steps needed go first, so that removing documents does not copy them.
        needed = [name for name in documents.table.column_names if self._is_in_result(name)]
        return self._result(documents._replace(table=documents.table.select(needed)).where(keep))

    def _judge(self, read: Documents, ledger: Ledger) -> Verdicts:
        removed: list[tuple[Array, pa.Table]] = []
        documents, _, marks = self._run_steps(read, ledger, removed)
        documents = self._result(documents)
        if removed:  # put the documents that were removed on the way back in their places
            places, tables = zip(*removed, strict=True)
            remaining = np.setdiff1d(np.arange(read.size), np.concatenate(places))
            table = pa.concat_tables([*tables, documents.table] if documents.size else tables)
            order = to_arrow(np.argsort(np.concatenate([*places, remaining])))
            documents = read._replace(table=table.take(order) if table.num_columns else table)
        return Verdicts(documents, marks)

    def _dropped(self, read: Documents, ledger: Ledger) -> Documents:
        """The dropped documents are the result here, so the ledger counts the kept ones as left out."""
        of_steps = Ledger()
        verdicts = self._judge(read, of_steps)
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

    def _run_steps(
        self, read: Documents, ledger: Ledger, removed: list[tuple[Array, pa.Table]] | None = None
    ) -> tuple[Documents, Array, dict[str, Array]]:
        """Run the steps on a batch, and count what they drop.

        Returns the batch as it is now, which of its documents are kept, and the `Verdicts.marks` of all that were read.
        Dropped documents are removed only before a step that must not see them. If `removed` is given, it receives the
        places of those, and their columns of the result.
        """
        documents, keep, places = read, np.ones(read.size, bool), np.arange(read.size)
        marks: dict[str, Array] = {}

        def drop(reason: str, drops: Array) -> Array:
            count(ledger.documents_dropped, reason, int(np.count_nonzero(drops & keep)))
            marks.setdefault(reason, np.zeros(read.size, bool))[places[drops]] = True
            return keep & ~drops

        for step in self.chain.steps:
            if (too_long := self._too_long(step, documents, keep, ledger)).any():
                keep = drop(TOO_LONG, too_long)
            if not (step.only_marks or keep.all()):
                if removed is not None:
                    removed.append((places[~keep], self._result_so_far(documents.where(~keep)).table))
                documents, places, keep = documents.where(keep), places[keep], keep[keep]
            if not documents.size:
                break
            outcome = step(self._view(documents, step.needs))
            documents = self._updated(documents, outcome.columns)
            for reason, drops in outcome.drops.items():
                keep = drop(reason, drops)
            for note, numbers in outcome.notes.items():
                count(ledger.notes, note, int(numbers[keep].sum()))
            for message, concerned in outcome.warnings.items():
                if concerned[keep].any():
                    warn(message)
        return documents, keep, marks

    def _too_long(self, step: Step, documents: Documents, keep: Array, ledger: Ledger) -> Array:
        """Which of the kept documents are over the step's limit. Unless bad rows are skipped, the first is refused."""
        if step.max_text_bytes is None or not documents.size:
            return np.zeros(documents.size, bool)
        sizes = np.diff(string_offsets(documents.column(TEXT)))
        too_long, reader = keep & (sizes > step.max_text_bytes), self._reader(ledger)
        for index in np.flatnonzero(too_long).tolist():
            cause = (
                f"the text has {sizes[index]:,} bytes, and the step {step.name!r} takes at most "
                f"{step.max_text_bytes:,}. Split the document"
                + ("" if reader.skip else ', or pass on_error="skip" (--on-error skip) to count it and go on')
            )
            file = File(documents.files[index], documents.files[index])
            reader.bad_row(file, f"row {documents.rows[index]}", cause, reason=TOO_LONG, is_document=False)
        return too_long

    def _view(self, documents: Documents, names: Iterable[str]) -> Documents:
        """The documents with just these columns, under these names. Nothing is copied."""
        text_names = self.source.text_names

        def column(name: str) -> pa.Array:
            return (
                documents.doc_ids()
                if name == DOC_ID
                else column_at(documents.table, TEXT if name in text_names else name)
            )

        return documents.with_columns({name: column(name) for name in names})

    def _updated(self, documents: Documents, columns: Any) -> Documents:
        if not columns:
            return documents
        changed = {TEXT if name in self.source.text_names else name: column for name, column in columns.items()}
        # A field that was read on its own, such as `meta.score`, is out of date once `meta` has changed.
        stale = tuple(f"{name}." for name in changed)
        rest = (name for name in documents.table.column_names if not name.startswith(stale))
        return documents.with_columns({name: documents.column(name) for name in rest} | changed)

    def _result(self, documents: Documents) -> Documents:
        """The documents with the columns of the result. What a step adds is null where that step was never reached."""
        table = documents.table
        for field in self.chain.added:
            if field.name not in table.column_names:
                table = table.append_column(field, pa.nulls(documents.size, field.type))
        return self._view(documents._replace(table=table), self.chain.schema.names)

    def _result_so_far(self, dropped: Documents) -> Documents:
        """As `_result`, for documents that leave early. Their signals are those of their text as it is now."""
        if step := self.chain.result_signals:
            dropped = self._updated(dropped, step(self._view(dropped, step.needs)).columns)
        return self._result(dropped)

    def _is_in_result(self, column: str) -> bool:
        names = (TEXT if name in self.source.text_names else name for name in self.chain.schema.names)
        return any(name == column or name.startswith(f"{column}.") for name in names)

    def _check_balance(self, unit: Any, ledger: Ledger) -> None:
        if problems := imbalances(ledger):
            raise AssertionError(
                f"The ledger of {self.source.name} does not balance after {unit!r:.200}: {'; '.join(problems)}. "
                "This is a fault in llm-corpora. Please report it."
            )


def common_tokenizer(tokenizer: Tokenizer, pipelines: Sequence[Pipeline]) -> Tokenizer:
    """`tokenizer` with the `split_special_tokens` that all its pipelines take, or as it is if they differ."""
    defaults = {pipeline.source.splits_special_tokens for pipeline in pipelines}
    return tokenizer.with_default_split(defaults.pop()) if len(defaults) == 1 else tokenizer
