"""Coconut's data sets as sources: records, their pieces, or the rows of a stage.

A whole split is one unit of work, because `idx` counts through all its files and a shuffle mixes them. The largest
published split has 88 MB.
"""

import dataclasses
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coconut_data.curriculum import Curriculum, resolve_curriculum
from coconut_data.pieces import Record, tokenize
from coconut_data.records import RecordColumns, Texts, read_texts
from coconut_data.stages import PIECES, Markers, Stage
from coconut_data.tokenizer import MARKERS, latent_tokenizer, load_piece_tokenizer
from corpora.chat.masks import HOLDS_SPECIAL_TOKEN
from corpora.chat.templates import ChatTemplate, load_chat_template
from corpora.core.accounting import Ledger, count
from corpora.core.arrays import single, to_numpy
from corpora.core.documents import Documents
from corpora.core.errors import DataError, OptionError
from corpora.core.options import option, option_names, refuse_without, require_positive, whole_number
from corpora.io.locations import File
from corpora.io.records import Reader, batched
from corpora.io.rows import Dialect
from corpora.sources.base import NOT_IN_SETTINGS, Source
from corpora.tokenization.special_tokens import special_token_pattern

RECORDS = pa.schema({"question": pa.string(), "steps": pa.list_(pa.string()), "answer": pa.string(), "idx": pa.int64()})


def records_of(documents: Documents) -> list[Record]:
    return list(map(Record, *(documents.column(name).to_pylist() for name in Record._fields)))


@dataclass(frozen=True, kw_only=True)
class _TokenizerOptions:
    """The options that need `tokenizer`."""

    eos_token: str | None = option(None, "The EOS, for a tokenizer that names none.")
    stage: int | None = option(None, "The stage whose rows to give. It needs a tokenizer.")
    chat_template: bool | str = option(
        False, "True puts each question in the tokenizer's chat template. Or a template's text or file.", private=True
    )


@dataclass(frozen=True, kw_only=True)
class _StageOptions:
    """The options that need `stage`. Those that are None come from the curriculum."""

    prompts: bool = option(False, "Give generation prompts in place of training rows.")
    shuffle: bool = option(False, "Shuffle the stage's rows.")
    seed: int = option(0, "Decides the order, and which rows uniform_prob picks.")
    curriculum: Any = option(None, "A Curriculum, a preset's name or a YAML file.", private=True)
    c_thought: int | None = option(None, "Latent tokens for each step that is replaced.")
    max_latent_stage: int | None = option(None, "The last stage that adds latents.")
    pad_latent_to_max: bool | None = option(None, "Give a record with few steps as many latents as the others.")
    uniform_prob: float | None = option(None, "The chance that a row takes a stage of its own.")
    cot: bool | None = option(None, "Keep every step, without markers.")
    no_cot: bool | None = option(None, "Keep only the question and the answer.")
    no_thoughts: bool | None = option(None, "Remove steps stage by stage, and put no latents in their place.")
    no_special_marker: bool | None = option(None, "Leave out the start and end markers.")


@dataclass(frozen=True, kw_only=True)
class CoconutSource(_StageOptions, _TokenizerOptions, Source[str]):
    """The base of Coconut's sources.

    Making one replaces `tokenizer` with a loaded copy, so that later changes to the user's object have no effect.
    """

    text_field: ClassVar[str | None] = None
    default_preset: ClassVar[str] = "gsm_coconut"

    max_size: int | None = option(None, "Only the first so many records of each split.")
    encoding: str = option("utf-8", "The encoding of the files.")
    tokenizer: Any = option(
        None, "A Hub name, a folder, a file or an object. With it, rows are pieces or a stage.", private=True
    )
    _stage: Stage | None = field(default=None, init=False, metadata=NOT_IN_SETTINGS, repr=False)
    _chat: ChatTemplate | None = field(default=None, init=False, metadata=NOT_IN_SETTINGS, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(max_size=self.max_size)
        if self.tokenizer is None:
            refuse_without("tokenizer", 'tokenizer="openai-community/gpt2"', _TokenizerOptions, vars(self))
        if self.stage is None:
            refuse_without("stage", "stage=1", _StageOptions, vars(self))
        self._dialect()  # refuses an unknown encoding
        if self.tokenizer is None:
            return
        # The stage's markers and the chat template come from the user's tokenizer, so it is replaced last.
        object.__setattr__(self, "_stage", self._make_stage())
        loaded = load_piece_tokenizer(self.tokenizer, eos_token=self.eos_token, token=self.token)
        if self.chat_template:
            given = self.chat_template if isinstance(self.chat_template, str) else None
            object.__setattr__(self, "_chat", load_chat_template(self.tokenizer, loaded, given, self.token))
        object.__setattr__(self, "tokenizer", loaded)

    @property
    def chat(self) -> ChatTemplate | None:
        """The template that questions are put in, if there is one."""
        return self._chat

    @property
    def record_columns(self) -> RecordColumns:
        return RecordColumns()

    @property
    @abstractmethod
    def _files(self) -> Mapping[str, Sequence[File]]:
        """The files of each split."""

    @property
    def schema(self) -> pa.Schema:
        return RECORDS

    @property
    def row_schema(self) -> pa.Schema:
        if self.tokenizer is None:
            return RECORDS
        return self._stage.schema if self._stage else PIECES

    def splits(self) -> Sequence[str]:
        return list(self._files)

    def units(self, split: str) -> Sequence[str]:
        return [split]

    def files(self, unit: str) -> Sequence[File]:
        return self._files[unit]

    def settings(self) -> dict[str, Any]:
        return {
            **super().settings(),
            "tokenizer": self.tokenizer and [self.tokenizer.fingerprint, self.tokenizer.eos_id],
            "stage": self._stage and dataclasses.asdict(self._stage),
            **({"chat_template": self._chat.fingerprint} if self._chat else {}),
            **({"columns": list(self.record_columns)} if self.record_columns != RecordColumns() else {}),
        }

    def read(self, unit: str, columns: Set[str], reader: Reader) -> Iterator[Documents]:
        for rows, records in batched(self._numbered(unit, reader)):
            yield Documents.of_file(pa.Table.from_pylist([record._asdict() for record in records], RECORDS), unit, rows)

    def rows(self, batches: Iterator[Documents], unit: str, ledger: Ledger) -> Iterator[pa.Table]:
        if self.tokenizer is None:
            yield from super().rows(batches, unit, ledger)
            return
        tables = self._pieces(batches, unit, ledger)
        if self.shuffle:
            tables = iter([pa.concat_tables([PIECES.empty_table(), *tables])])
        for pieces in tables:
            yield from self._staged(self._stage, pieces, ledger) if self._stage else [pieces]

    def _texts(self, split: str, reader: Reader) -> Iterator[tuple[Texts, int]]:
        for file in self._files[split]:
            yield from read_texts(reader, file, self._dialect(), self.record_columns)

    def _numbered(self, split: str, reader: Reader) -> Iterator[tuple[int, Record, int]]:
        """A split's records. `idx` is the position in its files, so a record that the reader skips leaves a gap."""
        skipped, limit = reader.ledger.documents_dropped, self.max_size or float("inf")
        skipped_before = sum(skipped.values())
        special_token = self._chat and special_token_pattern(self.tokenizer)
        for number, (texts, size) in enumerate(self._texts(split, reader)):
            idx = number + sum(skipped.values()) - skipped_before
            if (
                idx < limit
                and special_token
                and (found := special_token.search("\n".join([texts[0], *texts[1], texts[2]])))
            ):
                cause = f"it holds {found[0]}, which would be taken for part of the chat template. Remove or reword it"
                name = self._name_of(split)
                reader.bad_row(File(name, name), f"record {idx}", cause, reason=HOLDS_SPECIAL_TOKEN)
                skipped_before += 1  # this record is among those that `number` counts
            elif idx < limit:
                yield idx, Record(*texts, idx), size
            if idx + 1 >= limit:  # stop before reading the next record, which may be a bad one
                return

    def _name_of(self, split: str) -> str:
        return ", ".join(file.name for file in self._files[split]) or "The dataset"

    def _pieces(self, batches: Iterator[Documents], split: str, ledger: Ledger) -> Iterator[pa.Table]:
        for records in map(records_of, batches):
            try:
                pieces, num_tokens = tokenize(self.tokenizer, records, self._chat)
            except DataError as error:
                raise DataError(f"{self._name_of(split)}: {error}", error.reason) from None
            ledger.tokens_encoded += num_tokens - len(records)
            ledger.tokens_eos += len(records)
            ledger.tokens_written += num_tokens
            ledger.facts.update(self.tokenizer.facts())
            yield pieces

    def _staged(self, stage: Stage, pieces: pa.Table, ledger: Ledger) -> Iterator[pa.Table]:
        """The stage's rows. The ledger counts latents and markers as encoded, and what a row leaves out as dropped."""
        questions, steps, answers = (pc.list_flatten(column, recursive=True) for column in pieces.columns[1:])
        num_dropped = len(questions) + len(steps) + len(answers)
        for table in stage.tables(pieces, shuffle=self.shuffle):
            ids = to_numpy(single(table["input_ids"]).values, np.int32)
            num_added = int(sum(np.count_nonzero(ids == marker) for marker in stage.markers))
            count(ledger.notes, "latents and markers", num_added)
            ledger.tokens_encoded += num_added
            ledger.tokens_written += num_added
            num_dropped -= len(ids) - num_added
            yield table
        ledger.tokens_written -= num_dropped
        count(ledger.tokens_dropped, "after the prompt" if stage.prompts else "steps removed", num_dropped)

    def _dialect(self) -> Dialect:
        return Dialect(encoding=self.encoding)

    def _make_stage(self) -> Stage | None:
        if self.stage is None:
            return None
        whole_number("stage", self.stage, least=0)
        shared = {*option_names(_StageOptions)} & {*option_names(Curriculum)}
        changes = {name: getattr(self, name) for name in shared}
        curriculum = resolve_curriculum(self.curriculum or self.default_preset, **changes)
        if curriculum.cot and self.stage:
            raise OptionError(f"A cot curriculum keeps every step, so it has no stage {self.stage}. Pass stage=0.")
        tokenizer = latent_tokenizer(self.tokenizer, eos_token=self.eos_token, token=self.token)
        is_bare = curriculum.no_special_marker if self.no_special_marker is None else self.no_special_marker
        return Stage(
            number=self.stage,
            curriculum=curriculum,
            markers=Markers(*tokenizer.convert_tokens_to_ids(list(MARKERS))),
            no_special_marker=is_bare,
            prompts=self.prompts,
            seed=self.seed,
        )
