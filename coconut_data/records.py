"""The forms in which records come, each read into a question, a list of steps and an answer."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import msgspec

from coconut_data.tokenizer import MARKERS
from corpora.core.errors import DataError
from corpora.core.redaction import redact_url
from corpora.io.formats import format_of, read_records
from corpora.io.locations import File
from corpora.io.records import Reader
from corpora.io.rows import Dialect, Position, Request, open_text

Texts = tuple[str, list[str], str]

_decode_as_written = msgspec.json.Decoder(float_hook=str).decode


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
                raise ValueError('the record has no `steps`. Give it a list of texts, or "steps": [] if it has none')
            self.steps, self.answer = [line.strip() for line in reasoning.split("\n") if line.strip()], result.strip()
        _refuse_markers(self.question, self.steps, self.answer)


class _JsonRow(_RecordRow):
    """Keeps a numeric answer's spelling: 4.50 stays "4.50"."""

    answer: msgspec.Raw

    def __post_init__(self) -> None:
        self.answer = _decode_as_written(self.answer)
        super().__post_init__()


class _Line(msgspec.Struct, gc=False):
    """A line of GSM8K-Aug, which arrives whole in `question`. As in the original, no steps are one empty step."""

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


def read_texts(reader: Reader, file: File, dialect: Dialect) -> Iterator[tuple[Texts, int]]:
    """Each record of a file, and about its bytes. A name that tells no format means JSON, as in the original."""
    file_format = dialect.file_format or format_of(file.name) or "json"
    kind: Any = {"json": _JsonRow, "text": _Line}.get(file_format, _RecordRow)
    dialect = dataclasses.replace(dialect, file_format=file_format, sample_by="line")
    for _, row, size in read_records(reader, file, kind, dialect):
        yield (row.question, row.steps, row.answer), size


def read_trials(reader: Reader, file: File, dialect: Dialect) -> dict[str, msgspec.Raw]:
    """The output of ProntoQA's generator, which is one JSON object, with its values not yet decoded."""
    with open_text(Request(reader, file, _Trial, dialect, Position())) as text:
        data = text.stream.read()
    try:
        return reader.decode_json(data, _decode_trials)
    except (ValueError, RecursionError) as error:
        raise DataError(
            f"{redact_url(file.url)} is not the output of ProntoQA's generator, one JSON object of examples: "
            f"{error}. It "
            f'starts with {data[:48]!r}. For records that are already converted, use the config "files".'
        ) from None


def convert_trial(reader: Reader, trial: msgspec.Raw) -> Texts:
    """A step is two sentences of the proof: a fact, and the rule that leads on from it. Raises `ValueError`."""
    proof = reader.decode_json(bytes(trial), _decode_trial).test_example
    sentences = proof.chain_of_thought
    steps = [" ".join(sentences[first : first + 2]) for first in range(0, len(sentences), 2)]
    texts = f"{proof.question} {proof.query}", steps, proof.answer
    _refuse_markers(*texts)
    return texts


def _refuse_markers(question: str, steps: list[str], answer: str) -> None:
    text = "\n".join([question, *steps, answer])
    if "latent|>" in text and (found := [marker for marker in MARKERS if marker in text]):
        raise ValueError(f"the text holds {found[0]}, which would be taken for that latent token. Remove or reword it")
