"""HellaSwag and MMLU as rows of `context`, `choices` and `label`, from the Hub's Parquet or the original files."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import msgspec
import pyarrow as pa

from corpora.core.documents import Documents
from corpora.core.errors import DataError, OptionError, unknown, warn
from corpora.core.options import option
from corpora.core.redaction import redact_url
from corpora.io.formats import format_of, read_records
from corpora.io.locations import File
from corpora.io.records import Reader, batched
from corpora.io.rows import Dialect
from corpora.io.storage import MISSING_FILE
from corpora.sources.base import Credit
from corpora.sources.hub import REPOSITORIES, HubSource

SCHEMA = pa.schema([("context", pa.string()), ("choices", pa.list_(pa.string())), ("label", pa.int64())])
MMLU_SUBJECTS = """
    abstract_algebra anatomy astronomy business_ethics clinical_knowledge college_biology college_chemistry
    college_computer_science college_mathematics college_medicine college_physics computer_security conceptual_physics
    econometrics electrical_engineering elementary_mathematics formal_logic global_facts high_school_biology
    high_school_chemistry high_school_computer_science high_school_european_history high_school_geography
    high_school_government_and_politics high_school_macroeconomics high_school_mathematics high_school_microeconomics
    high_school_physics high_school_psychology high_school_statistics high_school_us_history high_school_world_history
    human_aging human_sexuality international_law jurisprudence logical_fallacies machine_learning management marketing
    medical_genetics miscellaneous moral_disputes moral_scenarios nutrition philosophy prehistory
    professional_accounting professional_law professional_medicine professional_psychology public_relations
    security_studies sociology us_foreign_policy virology world_religions
""".split()  # noqa: SIM905
_ORIGINAL_SPLITS = {"validation": "val"}
_ORIGINAL_FOLDERS = ("", "data/")  # both originals unpack into `data`
_LETTERS = ("A", "B", "C", "D")


class _Question(msgspec.Struct):
    """A question as one of the four file layouts stores it. If its label names no choice, it is a bad row."""

    def parts(self) -> tuple[str, list[str], int | None]:
        raise NotImplementedError

    def __post_init__(self) -> None:
        _, choices, label = self.parts()
        if label is not None and not 0 <= label < len(choices):
            raise ValueError(f"its label is {label}, but it has {len(choices)} choices, counted from 0. Correct it")


class _HellaSwagRow(_Question):
    ctx: str
    endings: list[str]
    label: int | str | None = None
    """A number in the original files and a string on the Hub. The test split has none, or an empty one."""

    def parts(self) -> tuple[str, list[str], int | None]:
        return self.ctx, self.endings, None if self.label is None or self.label == "" else int(self.label)


class _MmluRow(_Question):
    question: str
    choices: list[str]
    answer: int

    def parts(self) -> tuple[str, list[str], int | None]:
        return _mmlu_context(self.question), self.choices, self.answer


class _MmluCells(_Question):
    question: str
    a: str
    b: str
    c: str
    d: str
    answer: str

    def parts(self) -> tuple[str, list[str], int | None]:
        if (letter := self.answer.strip().upper()) not in _LETTERS:
            raise ValueError(f"its answer is {self.answer!r}, not A, B, C or D. Correct it, or remove it if a header")
        return _mmlu_context(self.question), [self.a, self.b, self.c, self.d], _LETTERS.index(letter)


def _mmlu_context(question: str) -> str:
    return f"Question: {question}\n\nAnswer:"


@dataclass(frozen=True, kw_only=True)
class MultipleChoice(HubSource[File]):
    """Questions with their choices. A unit is a file. Where a mirror holds both layouts, the Hub's is read."""

    text_field = None
    known_splits: ClassVar[tuple[str, ...]]
    scored_split: ClassVar[str]
    """The split that llm.c scores."""

    @property
    def schema(self) -> pa.Schema:
        return SCHEMA

    def splits(self) -> Sequence[str]:
        return list(self._files)

    def units(self, split: str) -> Sequence[File]:
        if split not in self._files:
            raise OptionError(f"{self.place} has no {split!r} split of {self.name}. It has {', '.join(self._files)}.")
        return self._files[split]

    def files(self, unit: File) -> Sequence[File]:
        return [unit]

    def read(self, unit: File, columns: Set[str], reader: Reader) -> Iterator[Documents]:
        is_empty = True
        for rows, records in batched(read_records(reader, unit, *self._layout_of(unit))):
            parts = zip(*(record.parts() for record in records), strict=True)
            yield Documents.of_file(pa.table(list(map(list, parts)), schema=SCHEMA), unit.name, rows)
            is_empty = False
        if is_empty and unit.name not in reader.ledger.skipped:
            warn(f"{redact_url(unit.url)} holds no questions. Fetch it again, or scores will leave its questions out.")

    @cached_property
    def _files(self) -> dict[str, list[File]]:
        found = {split: files for split in self.known_splits if (files := self._find_split(split))}
        if not found:
            raise self.nothing_found(*self._usual_files())
        return found

    def _parquet(self, split: str, **fields: Any) -> list[File]:
        shards = self.find(self.repository.layouts["hub"], split=split, **fields)
        for file in shards.values():
            if not file.name.endswith(f"-of-{len(shards):05}.parquet"):
                cause = f"{self.place} holds {file.name}, but not all the shards of that split. Fetch the others."
                raise DataError(cause, MISSING_FILE)
        return list(shards.values())

    def _original(self, split: str, **fields: Any) -> list[File]:
        for folder in _ORIGINAL_FOLDERS if self.data_dir is not None else ():
            layout = folder + self.repository.layouts["original"]
            if found := self.find(layout, split=_ORIGINAL_SPLITS.get(split, split), **fields):
                return list(found.values())
        return []

    @abstractmethod
    def _usual_files(self) -> tuple[str, str]:
        """Name an example file of each layout, for the error that says no files were found."""

    @abstractmethod
    def _find_split(self, split: str) -> list[File]: ...

    @abstractmethod
    def _layout_of(self, file: File) -> tuple[type[Any], Dialect]: ...


@dataclass(frozen=True, kw_only=True)
class HellaSwag(MultipleChoice):
    """HellaSwag. The context is `ctx` and the choices are `endings`, unchanged. The test split's labels are null."""

    repository = REPOSITORIES["hellaswag"]
    credit = Credit("HellaSwag", "https://rowanzellers.com/hellaswag/", "mit")
    known_splits = ("train", "validation", "test")
    scored_split = "validation"

    def _usual_files(self) -> tuple[str, str]:
        return "data/validation-00000-of-00001.parquet", "hellaswag_val.jsonl"

    def _find_split(self, split: str) -> list[File]:
        return self._parquet(split) or self._original(split)

    def _layout_of(self, file: File) -> tuple[type[Any], Dialect]:
        return _HellaSwagRow, Dialect()


@dataclass(frozen=True, kw_only=True)
class Mmlu(MultipleChoice):
    """MMLU. The context is llm.c's zero-shot prompt. Files of single subjects are read in alphabetical order."""

    repository = REPOSITORIES["mmlu"]
    credit = Credit("MMLU", "https://github.com/hendrycks/test", "mit")
    variant_option = "subjects"
    known_splits = ("test", "validation", "dev", "auxiliary_train")
    scored_split = "test"

    subjects: tuple[str, ...] | None = option(None, "Only these subjects of MMLU.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.subjects == ():
            raise OptionError("subjects is empty. Name at least one, or leave it out for all.")
        for subject in self.subjects or ():
            if subject not in MMLU_SUBJECTS:
                raise unknown("subject", subject, MMLU_SUBJECTS)

    def _usual_files(self) -> tuple[str, str]:
        config, subject = (self.subjects[0],) * 2 if self.subjects else ("all", "anatomy")
        return f"{config}/test-00000-of-00001.parquet", f"test/{subject}_test.csv"

    def _find_split(self, split: str) -> list[File]:
        if self.subjects is None and (together := self._parquet(split, config="all")):
            return together
        if split == "auxiliary_train":  # its questions have no subject
            return []
        found = {
            subject: self._parquet(split, config=subject) or self._original(split, config=subject)
            for subject in sorted({*self.subjects} if self.subjects else {*MMLU_SUBJECTS, *self._own_subjects(split)})
        }
        missing = [subject for subject in self.subjects or () if not found[subject]]
        if missing and any(found.values()):
            cause = f"{self.place} has no {split} file of {', '.join(missing)}. Fetch it, or leave the subject out."
            raise DataError(cause, MISSING_FILE)
        return [file for files in found.values() for file in files]

    def _own_subjects(self, split: str) -> list[str]:
        """List the subjects of a mirror's CSV files. Translations and extensions of MMLU use names of their own."""
        short = _ORIGINAL_SPLITS.get(split, split)
        names = [file.name for folder in _ORIGINAL_FOLDERS for file in self.listing(folder + short) or ()]
        ending = f"_{short}.csv"
        stems = [name.rpartition("/")[2].removesuffix(ending) for name in names if name.endswith(ending)]
        return [stem for stem in stems if not stem.startswith(".")]

    def _layout_of(self, file: File) -> tuple[type[Any], Dialect]:
        is_csv = format_of(file.name) == "csv"
        return (_MmluCells, Dialect(header=_MmluCells.__struct_fields__)) if is_csv else (_MmluRow, Dialect())
