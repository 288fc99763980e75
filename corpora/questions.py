"""Reading a benchmark's questions for `decontaminate`, through a pipeline, as any source is read."""

import os
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

import msgspec
import pyarrow as pa

from corpora import __version__
from corpora.core.accounting import Ledger
from corpora.core.arrays import single
from corpora.core.documents import TEXT
from corpora.core.errors import OptionError, Unreachable, unknown, warn
from corpora.core.options import digest, from_options, option_names, refuse_unknown, take_options
from corpora.core.redaction import redact_url
from corpora.io import hub
from corpora.io.atomic import write_atomically
from corpora.io.locations import absolute
from corpora.io.retries import quick_check
from corpora.io.user_cache import user_cache
from corpora.pipeline import Pipeline
from corpora.registry import BENCHMARKS, SOURCES, resolve
from corpora.signals import Benchmark
from corpora.signals.batches import large_strings
from corpora.sources.catalog import parse_source
from corpora.sources.multiple_choice import Mmlu
from corpora.steps.cleaning import Cleaning
from corpora.steps.decontamination import Questions

HELD_OUT_SPLITS = ("validation", "test")
# The columns that hold a benchmark's questions and their choices. Any other source's questions are its text.
_COLUMNS = {
    **dict.fromkeys(("hellaswag", "mmlu"), ("context", "choices")),
    **dict.fromkeys(("gsm8k", "prosqa"), ("question",)),
}


def with_questions(options: Mapping[str, Any]) -> dict[str, Any]:
    """The same options, with the questions of the benchmarks that `decontaminate` names in place of their names."""
    specs = from_options(Cleaning, {"decontaminate": options.get("decontaminate")}).decontaminate
    if not specs or isinstance(specs[0], Questions):
        return dict(options)
    access = {name: options[name] for name in ("token", "storage_options") if name in options}
    try:
        readers = [_open(access | (dict(spec) if isinstance(spec, Mapping) else {"source": spec})) for spec in specs]
    except OptionError as error:
        raise OptionError(f"In decontaminate, which takes {', '.join(BENCHMARKS)} or any source: {error}") from None
    return {**options, "decontaminate": Questions([reader.read() for reader in readers])}


def _open(options: dict[str, Any]) -> "_BenchmarkReader":
    """From a mapping of `source` and its options, as in `--sources`."""
    text = options.pop("source", "files" if "data_files" in options else None)
    text = os.fspath(text) if isinstance(text, os.PathLike) else text
    label, split = options.pop("label", None), options.pop("split", None)
    if not isinstance(text, str):
        raise OptionError(f"A benchmark is a name, a path, or a mapping with one as its `source`, not {text!r:.80}.")
    name, implied = (text, {}) if text in BENCHMARKS else parse_source(text, options.get("data_dir"))
    kind = resolve((SOURCES | BENCHMARKS)[name])
    options = {"name": name, **implied, **options}
    refuse_unknown(options, [*option_names(kind), "filters", "steps"])
    cleaning = from_options(Cleaning, take_options(Cleaning, options) | {"columns": _COLUMNS.get(name, TEXT)})
    pipeline = Pipeline.of(from_options(kind, options), cleaning)
    return _BenchmarkReader(label or (_file_name(options["data_files"]) if name == "files" else text), pipeline, split)


def _file_name(paths: Any) -> str:
    """The last part of the first path, so that no ledger or manifest holds a local path or a secret."""
    while not isinstance(paths, str | os.PathLike):
        paths = next(iter(paths.values() if isinstance(paths, Mapping) else paths))
    return PurePath(redact_url(absolute(os.fspath(paths))).partition("?")[0]).name


class _SavedQuestions(msgspec.Struct):
    """The questions of a remote benchmark, as the user's cache keeps them."""

    inputs_digest: str
    questions: Sequence[str]
    choices: Sequence[Sequence[str]] | None


@dataclass(frozen=True)
class _BenchmarkReader:
    name: str
    pipeline: Pipeline
    """Its first column holds the questions. If it has a second, that holds their choices."""
    split: str | None
    """None stands for the validation and test splits, or for all the splits of a source that has neither."""

    def read(self) -> Benchmark:
        """A remote benchmark is read again only if its files have changed, and its saved copy serves when offline."""
        if self.pipeline.source.is_local:
            return Benchmark(self.name, *self._read_files())
        saved = self._saved()
        if saved is None or not hub.is_offline():
            saved = self._refreshed(saved)
        return Benchmark(self.name, large_strings(saved.questions), saved.choices)

    def _splits(self) -> Sequence[str]:
        offered = self.pipeline.source.splits()
        if self.split is None:
            return [split for split in HELD_OUT_SPLITS if split in offered] or offered
        if self.split not in offered:
            raise unknown(f"split of {self.name}", self.split, offered)
        return [self.split]

    def _read_files(self) -> tuple[pa.Array, list[list[str]] | None]:
        """The questions, and their choices if they have any."""
        pipeline, source = self.pipeline, self.pipeline.source
        units = (unit for split in self._splits() for unit in source.units(split))
        tables = [documents.table for unit in units for documents in pipeline.documents(unit, Ledger())]
        questions = pa.concat_arrays([large_strings([]), *(single(each[0]).cast(pa.large_string()) for each in tables)])
        if isinstance(source, Mmlu):  # whose rows hold the question inside a prompt
            contexts = questions.to_pylist()
            questions = large_strings(each.removeprefix("Question: ").removesuffix("\n\nAnswer:") for each in contexts)
        has_choices = len(pipeline.chain.schema) > 1
        choices = [row for each in tables for row in each[1].to_pylist()] if has_choices else None
        return questions, choices

    def _refreshed(self, saved: _SavedQuestions | None) -> _SavedQuestions:
        try:
            with quick_check() if saved else nullcontext():
                files = (file for split in self._splits() for file in self.pipeline.source.stamped_inputs(split))
                inputs_digest = digest([(file.name, file.stamp) for file in files])
        except Unreachable as error:
            if saved is None:
                raise
            warn(
                f"The benchmark {self.name} is loaded from the cache, without a check that its files are unchanged: "
                f"{error} Set HF_HUB_OFFLINE=1 to use the cache without asking."
            )
            return saved
        if saved is None or saved.inputs_digest != inputs_digest:
            questions, choices = self._read_files()
            saved = _SavedQuestions(inputs_digest, questions.to_pylist(), choices)
            with suppress(OSError):  # without a writable cache, every run reads the files
                self._path.parent.mkdir(parents=True, exist_ok=True)
                write_atomically(self._path, msgspec.msgpack.encode(saved))
        return saved

    def _saved(self) -> _SavedQuestions | None:
        try:
            return msgspec.msgpack.decode(self._path.read_bytes(), type=_SavedQuestions)
        except (OSError, msgspec.DecodeError):
            return None

    @property
    def _path(self) -> Path:
        request = [__version__, self.pipeline.selection(), self.pipeline.source.locations(), self.split]
        return user_cache() / "benchmarks" / digest(request)
