"""The forms in which records come, each read into a question, a list of steps and an answer."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import Any, NamedTuple

import msgspec

from coconut_data.tokenizer import MARKERS
from corpora.core.errors import DataError, OptionError
from corpora.core.redaction import redact_url
from corpora.io.formats import format_of, read_records
from corpora.io.locations import File
from corpora.io.records import Reader
from corpora.io.rows import Dialect, Position, Request, open_text

Texts = tuple[str, list[str], str]

_decode_as_written = msgspec.json.Decoder(float_hook=str).decode


class RecordColumns(NamedTuple):
    """What a file or a dataset calls the parts of a record."""

    question: str = "question"
    steps: str | None = None
    """None means `steps`, which a record may lack if its answer holds them."""
    answer: str = "answer"


class _RecordRow(msgspec.Struct, gc=False):
    """Coconut's row, or GSM8K's own, whose answer is a line for each step and then `#### ` and the result."""

    question: str
    answer: Any
    steps: list[str] = msgspec.UNSET  # type: ignore[assignment]

    def __post_init__(self) -> None:
        if type(self.answer) not in (str, int, float) or self.answer != self.answer:
            raise ValueError(f"`answer` must be text or a number, but it is {self.answer!r:.60}")
        self.answer = str(self.answer)
        if self.steps is msgspec.UNSET:  # type: ignore[comparison-overlap]
            reasoning, found, result = self.answer.rpartition("####")
            if not found:
                raise ValueError(
                    'the record has no `steps`. Give it a list of texts, or "steps": [] if it has none, or name their '
                    "column with steps_column"
                )
            # The answer ends with its line. MetaMathQA, for one, repeats it on the next as "The answer is: 2".
            self.steps, self.answer = _lines(reasoning), result.strip().partition("\n")[0].strip()
        elif isinstance(self.steps, str):  # which only a column named with steps_column may be
            self.steps = _lines(self.steps)
        _refuse_markers(self.question, self.steps, self.answer)


class _JsonRow(_RecordRow):
    """A row of JSON, which keeps the spelling of a numeric answer: 4.50 stays "4.50"."""

    answer: msgspec.Raw

    def __post_init__(self) -> None:
        self.answer = _decode_as_written(self.answer)
        super().__post_init__()


class _Line(msgspec.Struct, gc=False):
    """A line of GSM8K-Aug. The reader puts the whole line in `question`, and it is split here.

    A line without steps gets one empty step, as it does in the original.
    """

    question: str
    steps: list[str] = []
    answer: str = ""

    def __post_init__(self) -> None:
        rest, _, answer = self.question.rpartition("##")
        question, found, steps = rest.rpartition("||")
        if not found:
            raise ValueError(f"expected `question||steps #### answer`, but the line starts with {self.question[:48]!r}")
        self.question, self.steps, self.answer = question, steps.rstrip("#").strip().split(" "), answer.strip()
        _refuse_markers(self.question, self.steps, self.answer)


class _Proof(msgspec.Struct):
    question: str
    query: str
    chain_of_thought: list[str]
    answer: str


class _Trial(msgspec.Struct):
    test_example: _Proof


_decode_trials = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_decode_trial = msgspec.json.Decoder(_Trial).decode


def read_texts(reader: Reader, file: File, dialect: Dialect, columns: RecordColumns) -> Iterator[tuple[Texts, int]]:
    """Each record of a file, with its approximate size in bytes.

    A file whose name does not tell its format is read as JSON, as the original reads it.
    """
    file_format = dialect.file_format or format_of(file.name) or "json"
    if file_format == "text" and columns != RecordColumns():
        raise OptionError(f"{redact_url(file.url)} is a text file, which has no columns. Leave out their names.")
    kind = _Line if file_format == "text" else _row_type(columns, is_json=file_format == "json")
    dialect = dataclasses.replace(dialect, file_format=file_format, sample_by="line")
    for _, row, size in read_records(reader, file, kind, dialect):
        yield (row.question, row.steps, row.answer), size


def convert_rows(
    reader: Reader, rows: Iterable[Mapping[str, Any]], columns: RecordColumns
) -> Iterator[tuple[Texts, int]]:
    """As `read_texts`, for the rows of a dataset."""
    kind = _row_type(columns, is_json=False)
    for number, values in enumerate(rows):
        try:
            # A dataset fills a column that only some of its rows have with nulls.
            row = msgspec.convert({name: value for name, value in values.items() if value is not None}, kind)
        except msgspec.ValidationError as error:
            reader.bad_row(File("The dataset", "The dataset"), f"row {number}", str(error))
        else:
            yield (row.question, row.steps, row.answer), len(row.question) + sum(map(len, row.steps))


def read_trials(reader: Reader, file: File, dialect: Dialect) -> dict[str, msgspec.Raw]:
    """The output of ProntoQA's generator, which is one JSON object, with its values not yet decoded."""
    with open_text(Request(reader, file, _Trial, dialect, Position())) as text:
        data = text.stream.read()
    try:
        return reader.decode_json(data, _decode_trials)
    except (ValueError, RecursionError) as error:
        raise DataError(
            f"{redact_url(file.url)} is not the output of ProntoQA's generator, one JSON object of examples: "
            f'{error}. It starts with {data[:48]!r}. For records that are already converted, use the config "files".'
        ) from None


def convert_trial(reader: Reader, trial: msgspec.Raw) -> Texts:
    """A step is two sentences of the proof: a fact, and the rule that leads on from it. Raises `ValueError`."""
    proof = reader.decode_json(bytes(trial), _decode_trial).test_example
    sentences = proof.chain_of_thought
    steps = [" ".join(sentences[first : first + 2]) for first in range(0, len(sentences), 2)]
    texts = f"{proof.question} {proof.query}", steps, proof.answer
    _refuse_markers(*texts)
    return texts


@cache
def _row_type(columns: RecordColumns, *, is_json: bool) -> Any:
    """The struct that reads a record from these columns."""
    base = _JsonRow if is_json else _RecordRow
    if columns == RecordColumns():
        return base
    steps = ("steps", list[str], msgspec.UNSET) if columns.steps is None else ("steps", list[str] | str)
    fields: list[Any] = [("question", str), ("answer", msgspec.Raw if is_json else Any), steps]
    names = columns._asdict() | {"steps": columns.steps or "steps"}
    try:
        return msgspec.defstruct("RenamedRow", fields, bases=(base,), rename=names)
    except ValueError:
        raise OptionError(
            f"The question, the steps and the answer need three different columns with plain names, but they are "
            f"{', '.join(map(repr, names.values()))}. Correct question_column, steps_column or answer_column."
        ) from None


def _lines(text: str) -> list[str]:
    return [line.strip() for line in text.split("\n") if line.strip()]


def _refuse_markers(question: str, steps: list[str], answer: str) -> None:
    text = "\n".join([question, *steps, answer])
    if "latent|>" in text and (found := [marker for marker in MARKERS if marker in text]):
        raise ValueError(f"the text holds {found[0]}, which would be taken for that latent token. Remove or reword it")
