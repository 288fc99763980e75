"""The sources of a build: from names, files and mappings, and the options that they share, to pipelines."""

import dataclasses
import os
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any

from corpora.core.errors import OptionError, unknown
from corpora.core.options import from_options, option_names, refuse_unknown
from corpora.core.ragged import Eos
from corpora.io.patterns import split_patterns
from corpora.pipeline import Pipeline
from corpora.sources.catalog import parse_source, refuse_other_name, source_class
from corpora.sources.files import Files
from corpora.token_files.manifest import FORMAT_VERSION, SourceRecord
from corpora.tokenization.tokenizer import Tokenizer

SourceSpec = str | os.PathLike[str] | Mapping[str, Any]


@dataclass(frozen=True, kw_only=True)
class _Use:
    """The options that a build takes for each source, beside the source's own."""

    split: str = "train"
    eos: Eos | None = None
    label: str | None = None


@dataclass(frozen=True)
class Input:
    """One split of one source, on its way into a build."""

    record: SourceRecord
    pipeline: Pipeline

    @property
    def units(self) -> Sequence[Any]:
        return self.pipeline.source.units(self.record.split)


def make_inputs(
    specs: SourceSpec | Sequence[SourceSpec],
    shared: Mapping[str, Any],
    tokenizer: Tokenizer | None,
    is_output: Callable[[str], bool] | None,
    build_options: Iterable[str],
    version: int = FORMAT_VERSION,
) -> list[Input]:
    """A shared option goes to each source that takes it, unless its mapping sets it. Some source must take it.

    `build_options` are the caller's own, which an error lists among the valid ones.
    """
    if isinstance(specs, Set):  # whose order differs from run to run
        specs = sorted(specs, key=str)
    entries = _entries([specs] if isinstance(specs, str | Mapping) or not isinstance(specs, Iterable) else specs)
    taken = {kind: {*option_names(source_class(kind)), *option_names(_Use)} for _, kind, _ in entries}
    refuse_unknown(shared, set(build_options).union(*taken.values()))
    inputs: list[Input] = []
    for number, (label, kind, own) in enumerate(entries, 1):
        try:
            refuse_unknown(own, taken[kind])
        except OptionError as error:
            raise OptionError(f"In source {number}, {label}: {error}") from None
        inherited = {name: value for name, value in shared.items() if name in taken[kind]}
        if kind == "files" and len(taken) > 1:
            inherited.pop("data_dir", None)  # it names the other source's mirror
        options = {"name": kind, **inherited, **own}
        use = from_options(_Use, {name: options.pop(name) for name in option_names(_Use) if name in options})
        refuse_other_name(kind, options["name"])
        source = from_options(source_class(kind), options)
        if isinstance(source, Files):
            source = dataclasses.replace(source, _is_output=is_output)
            if version == 1 and source.data_files:  # version 1 read all of a folder, as a mapping of splits still does
                source = dataclasses.replace(source, data_files=split_patterns(source.data_files))
        if source.text_field is None:
            raise OptionError(f"{kind} holds no text to build from. See `corpora convert` and `corpora evalfile`.")
        if use.eos and tokenizer is None:
            raise OptionError("The option eos needs a tokenizer. Leave out eos, or --no-tokenizer.")
        eos = (use.eos or source.default_eos) if tokenizer else None
        pipeline = Pipeline(source, tokenizer, eos or "none")
        if isinstance(source, Files) and use.split == "train":
            source.take_training_split()
        if use.split not in source.splits():
            raise unknown(f"split of {label}", use.split, source.splits())
        name = use.label or label
        if any(name == other.record.name for other in inputs):
            name = f"{name}#{number}"
        record = SourceRecord(name=name, kind=kind, split=use.split, eos=eos, selection=source.settings())
        inputs.append(Input(record, pipeline))
    return inputs


def _entries(specs: Iterable[Any]) -> list[tuple[str, str, dict[str, Any]]]:
    """The label, kind and own options of each source. Files that follow each other are one source."""
    entries: list[tuple[str, str, dict[str, Any]]] = []
    paths: list[str] = []
    for spec in specs:
        own = dict(spec) if isinstance(spec, Mapping) else {"source": spec}
        text = own.pop("source", "files" if "data_files" in own else None)
        if not isinstance(text, str | os.PathLike):
            found = f"a mapping has only {list(own)}" if text is None and own else f"one is {text!r}"
            raise OptionError(
                f"A source is a name, a path, or a mapping with one as its `source`, but {found}. "
                "To build from a dataset, save it with `to_parquet` and name the file."
            )
        kind, implied = parse_source(text)
        if "data_files" not in implied or isinstance(spec, Mapping):
            paths = []
            entries.append(("files" if kind == "files" else str(text), kind, {**implied, **own}))
            continue
        if not paths:
            entries.append(("files", kind, {"data_files": paths}))
        paths.append(implied["data_files"])
    if not entries:
        raise OptionError("A build needs a source. Name one, such as redpajama_v2:demo or 'data/*.jsonl'.")
    return entries
