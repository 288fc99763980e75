"""Where the files of `gsm8k`, `prosqa`, `prontoqa` and `files` are."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar

from coconut_data.records import RecordColumns, Texts, convert_rows, convert_trial, read_trials
from coconut_data.source import CoconutSource
from corpora.core.accounting import Ledger
from corpora.core.errors import DataError, OptionError
from corpora.core.options import option
from corpora.io.formats import is_data_file
from corpora.io.hub import is_commit
from corpora.io.locations import File, is_local, join
from corpora.io.patterns import resolve_files, resolve_splits, split_patterns
from corpora.io.records import Reader
from corpora.io.rows import Dialect, Format
from corpora.io.storage import MISSING_FILE
from corpora.sources.base import NOT_IN_SETTINGS, Credit

_FILE_WORDS = {"train": "train", "validation": "valid", "test": "test"}


@dataclass(frozen=True, kw_only=True)
class _GitHubSource(CoconutSource):
    """Files of a GitHub repository at one commit. A local mirror offers the splits that it holds."""

    repository: ClassVar[str]
    commit: ClassVar[str]
    path: ClassVar[str]
    stored_in_lfs: ClassVar[tuple[str, ...]] = ()

    def reader(self, ledger: Ledger) -> Reader:
        if self.data_dir is None:
            ledger.facts["revision"] = self.revision or self.commit
        return super().reader(ledger)

    @cached_property
    def _files(self) -> dict[str, list[File]]:
        paths = {split: self.path.format(word) for split, word in _FILE_WORDS.items()}
        if self.data_dir is None:
            return {split: [File(path, self._public_url(split, path))] for split, path in paths.items()}
        if not self.is_local:
            return {split: [File(path, join(self.data_dir, path))] for split, path in paths.items()}
        found = {split: [file] for split, path in paths.items() if (file := _find(self.data_dir, path))}
        if not found:
            raise DataError(
                f"{self.data_dir} holds none of {', '.join(paths.values())}. Give data_dir a clone of "
                f'{self.repository}, or read other files with the config "files".',
                MISSING_FILE,
            )
        return found

    def _public_url(self, split: str, path: str) -> str:
        host = "media.githubusercontent.com/media" if split in self.stored_in_lfs else "raw.githubusercontent.com"
        revision = self.revision or self.commit
        root = f"https://{host}/{self.repository}/{revision}"
        if is_commit(revision):  # a commit's files never change, so a cache hit need not ask GitHub
            self.storage.declare_immutable(root)
        return f"{root}/{path}"


class Gsm8k(_GitHubSource):
    """The augmented GSM8K that Coconut trains on."""

    repository = "da03/Internalize_CoT_Step_by_Step"
    commit = "e06a32ee5e4cd117171daeb4755d2a97ece62761"
    path = "data/gsm8k/{}.txt"
    stored_in_lfs = ("train",)
    credit = Credit("GSM8K-Aug, by Deng et al.", f"https://github.com/{repository}", "mit")


class ProsQa(_GitHubSource):
    """ProsQA, the logic puzzles that were published with Coconut."""

    repository = "facebookresearch/coconut"
    commit = "27273cb8cca4bb763c041a63b036d0c3b7cbbb48"
    path = "data/prosqa_{}.json"
    default_preset = "prosqa_coconut"
    credit = Credit("ProsQA, by Hao et al.", f"https://github.com/{repository}", "mit")


@dataclass(frozen=True, kw_only=True)
class _Supplied(CoconutSource):
    """Files that the user names."""

    unused_options: ClassVar[tuple[str, ...]] = ("revision",)

    data_files: Any = option(
        None, "A path, folder, glob or URL; a list of them; or a dict of splits to either.", private=True
    )
    _patterns: dict[str, list[str]] = field(default_factory=dict, init=False, metadata=NOT_IN_SETTINGS, repr=False)

    def __post_init__(self) -> None:
        # Make relative paths absolute now, since the working folder may change before they are read.
        object.__setattr__(self, "_patterns", self._make_patterns())
        super().__post_init__()

    @property
    def is_local(self) -> bool:
        return all(is_local(pattern) for patterns in self._patterns.values() for pattern in patterns)

    def locations(self) -> Any:
        return self._patterns

    def _make_patterns(self) -> dict[str, list[str]]:
        return split_patterns(self.data_files, self.data_dir)


@dataclass(frozen=True, kw_only=True)
class _NamedColumns(CoconutSource):
    """Records whose columns the user can name."""

    question_column: str = option("question", "The column of questions.", private=True)
    steps_column: str | None = option(
        None, "The column of steps: a list, or a text with a step on each line. By default, steps.", private=True
    )
    answer_column: str = option("answer", "The column of answers.", private=True)

    @property
    def record_columns(self) -> RecordColumns:
        return RecordColumns(self.question_column, self.steps_column, self.answer_column)


@dataclass(frozen=True, kw_only=True)
class DatasetRecords(_NamedColumns):
    """The rows of a `Dataset` or an `IterableDataset`, as the split `train`."""

    dataset: Any = field(metadata=NOT_IN_SETTINGS, repr=False)

    @property
    def _files(self) -> dict[str, list[File]]:
        return {"train": []}

    def _texts(self, split: str, reader: Reader) -> Iterator[tuple[Texts, int]]:
        rows, found = self.dataset, self.dataset.column_names
        has_transform = getattr(rows, "format", {}).get("type") == "custom"  # which may be what makes the columns
        if found is not None and not has_transform:
            if missing := [name for name in self.record_columns if name is not None and name not in found]:
                raise OptionError(
                    f"The dataset has no column {missing[0]!r}. Its columns are {found}. Name the right ones with "
                    "question_column, steps_column and answer_column."
                )
            rows = rows.select_columns([name for name in found if name in (*self.record_columns, "steps")])
        return convert_rows(reader, rows if has_transform else rows.with_format(None), self.record_columns)


@dataclass(frozen=True, kw_only=True)
class RecordFiles(_NamedColumns, _Supplied):
    """The user's own files of records."""

    file_format: Format | None = option(None, "The format of the files, in place of what their extensions say.")

    def reader(self, ledger: Ledger) -> Reader:
        return replace(super().reader(ledger), column_option="question_column, steps_column or answer_column")

    def _dialect(self) -> Dialect:
        return Dialect(encoding=self.encoding, file_format=self.file_format)

    @cached_property
    def _files(self) -> dict[str, list[File]]:
        # If the user gave a mapping, it names the splits. Otherwise they are found from the names in a folder.
        patterns = self._patterns if isinstance(self.data_files, Mapping) else self._patterns["train"]
        return resolve_splits(self.storage, patterns, wanted=self._holds_records)

    def _holds_records(self, path: str) -> bool:
        # The original's data folder keeps ProntoQA's raw output beside the converted records.
        is_raw = os.path.basename(path) == os.path.basename(ProntoQa.path)
        return bool(self.file_format or is_data_file(path)) and not is_raw


class ProntoQa(_Supplied):
    """The generator's output, cut into splits as the original does, unless `data_files` names the splits."""

    unused_options = ("max_line_bytes", "revision")  # the output is one JSON object, which is read whole
    default_preset = "prontoqa_coconut"
    credit = Credit("ProntoQA, by Saparov and He", "https://github.com/asaparov/prontoqa", "unknown")
    path: ClassVar[str] = "data/5hop_0shot_random.json"
    bounds: ClassVar = {"train": (0, 9000), "validation": (9000, 9200), "test": (9200, None)}

    def settings(self) -> dict[str, Any]:
        return {**super().settings(), "is_cut": self._is_cut}

    @property
    def _is_cut(self) -> bool:
        return not isinstance(self.data_files, Mapping)

    def _make_patterns(self) -> dict[str, list[str]]:
        if self.data_files is None and self.data_dir is None:
            raise OptionError(
                f"ProntoQA has no public files. Generate them with run_experiment.py of {self.credit.homepage}, and "
                'pass the output, as in data_files="5hop_0shot_random.json".'
            )
        if self.data_files is not None:
            return split_patterns(self.data_files, self.data_dir)
        root = split_patterns(None, self.data_dir)["train"][0]
        if not is_local(root):
            return {"train": [join(root, self.path)]}
        found = _find(root, self.path)
        return {"train": [found.url if found else root]}

    @cached_property
    def _files(self) -> dict[str, list[File]]:
        def is_json(path: str) -> bool:
            return ".json" in os.path.basename(path)

        if not self._is_cut:
            return resolve_splits(self.storage, self._patterns, wanted=is_json)
        files = resolve_files(self.storage, self._patterns["train"], wanted=is_json)
        num_trials = sum(1 for _ in self._trials(files, self.reader(Ledger())))
        return {split: files for split, (start, _) in self.bounds.items() if start < max(num_trials, 1)}

    def _trials(self, files: Sequence[File], reader: Reader) -> Iterator[tuple[File, str, Any]]:
        for file in files:
            with reader.reading(file):
                for row, (key, trial) in enumerate(read_trials(reader, file, self._dialect()).items()):
                    yield file, f"row {row} ({key!r})", trial

    def _texts(self, split: str, reader: Reader) -> Iterator[tuple[Texts, int]]:
        start, stop = self.bounds[split] if self._is_cut else (0, None)
        for number, (file, where, trial) in enumerate(self._trials(self._files[split], reader)):
            if number < start or (stop is not None and number >= stop):
                continue
            try:
                texts = convert_trial(reader, trial)
            except ValueError as error:
                reader.bad_row(file, where, str(error))
            else:
                yield texts, len(trial)


SOURCES: dict[str, type[CoconutSource]] = {"gsm8k": Gsm8k, "prosqa": ProsQa, "prontoqa": ProntoQa, "files": RecordFiles}


def _find(folder: str, path: str) -> File | None:
    """`path` in a local clone of a repository. `folder` may also be one of the folders on the way to the file."""
    parts = path.split("/")
    urls = (os.path.join(folder, *parts[first:]) for first in range(len(parts)))
    return next((File(path, url) for url in urls if os.path.lexists(url)), None)
