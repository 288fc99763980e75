"""From the flat options of a call or a command to pipelines. Only this module knows who takes which option."""

import dataclasses
import os
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any, NamedTuple

from msgspec import UNSET
from msgspec.structs import replace

from corpora.chat.labelling import Labelling, conversation_packing
from corpora.core.errors import OptionError, unknown
from corpora.core.options import from_options, option, option_names, refuse_unknown, refuse_without, take_options
from corpora.core.ragged import Eos
from corpora.io.storage import Storage
from corpora.packing.blocks import Packing
from corpora.pipeline import Pipeline, Rearrange
from corpora.questions import with_questions
from corpora.sources.base import OWN_FILES, Source
from corpora.sources.catalog import parse_source, refuse_other_name, source_class
from corpora.sources.conversations import conversations_of
from corpora.steps.cleaning import Cleaning, load_steps
from corpora.token_files.manifest import SourceRecord, unused_name
from corpora.tokenization.tokenizer import Tokenizer, load_tokenizer

SourceSpec = str | os.PathLike[str] | Mapping[str, Any]
_TOKENIZER_EXAMPLE = 'tokenizer="openai-community/gpt2"'
_USE_SOURCES = (
    "To give an option to some sources only, list the sources in a file for --sources, or as mappings in Python"
)


@dataclass(frozen=True, kw_only=True)
class Tokenizing:
    """The options that turn text into ids."""

    tokenizer: Any = option(
        None, "A Hub name, a folder or a file. The default of a build is openai-community/gpt2.", metavar="NAME"
    )
    add_special_tokens: bool = option(True, "Apply the tokenizer's template, which may add a BOS.")
    split_special_tokens: bool | None = option(
        None, "Read a literal <|endoftext|> as ordinary text. That is the default, except for WikiText."
    )
    eos: Eos | None = option(None, "Where a document's EOS goes. By default after it, except for WikiText's lines.")
    eos_token: str | None = option(None, "The EOS, for a tokenizer that names none.", metavar="TEXT")

    def load(self, token: str | bool | None = None) -> Tokenizer:
        return load_tokenizer(
            self.tokenizer,
            add_special_tokens=self.add_special_tokens,
            split_special_tokens=self.split_special_tokens,
            eos_token=self.eos_token,
            token=token,
        )


@dataclass(frozen=True, kw_only=True)
class Use:
    """The options that a command with several sources takes for each, beside the source's own and `Cleaning`."""

    split: str = option("train", "The split of each source.", metavar="NAME")
    eos: Eos | None = None
    label: str | None = option(None, "The source's name in the manifest and the ledger.", flag=False)


def option_groups(kind: type[Source[Any]]) -> list[Any]:
    """The dataclasses whose fields are the options of a source's pipeline, starting with the source itself."""
    return [kind] if kind.text_field is None else [kind, Cleaning, Tokenizing, Packing]


def pipeline_options(kind: type[Source[Any]]) -> list[str]:
    """The options that `make_pipeline` takes. Callers add their own to these before they refuse an unknown one."""
    return [name for group in option_groups(kind) for name in option_names(group)]


def make_pipeline(kind: type[Source[Any]], options: Mapping[str, Any]) -> Pipeline:
    """The pipeline of one source, from the options of `load_dataset`, which hold the source's `name`."""
    rest = {name: value for name, value in options.items() if value is not None}
    if kind.text_field is None:
        return Pipeline.of(from_options(kind, rest))
    rest = with_questions(rest)
    cleaning = from_options(Cleaning, take_options(Cleaning, rest))
    tokenizing, packing = take_options(Tokenizing, rest), take_options(Packing, rest)
    source = from_options(kind, rest)
    conversations = conversations_of(source)
    if "tokenizer" not in tokenizing:
        if conversations and not cleaning.dropped:
            raise OptionError("Conversations become input_ids and labels, so they need a tokenizer. Add tokenizer=.")
        # Without a tokenizer nothing is split, so split_special_tokens=False is no mistake.
        asked = tokenizing | {"split_special_tokens": tokenizing.get("split_special_tokens") or None}
        refuse_without("tokenizer", _TOKENIZER_EXAMPLE, Tokenizing, asked)
        refuse_without("tokenizer", _TOKENIZER_EXAMPLE, Packing, packing)
        return Pipeline.of(source, cleaning)
    if "seq_len" not in packing:
        refuse_without("seq_len", "seq_len=1024", Packing, packing)
    settings = from_options(Tokenizing, tokenizing)
    if conversations:
        blocks = conversation_packing(conversations, packing)
        eos = settings.eos or ("none" if conversations.messages_column else "after")
        labelling, tokenizer = Labelling.of(
            conversations, settings.tokenizer, settings.load(source.token), eos, source.token
        )
        return Pipeline.of(source, cleaning, tokenizer, eos, blocks, labelling=labelling)
    blocks = from_options(Packing, packing) if "seq_len" in packing else None
    return Pipeline.of(source, cleaning, settings.load(source.token), settings.eos, blocks)


class SourceEntry(NamedTuple):
    """One source of a command, with the options that its name or its mapping gave."""

    label: str
    kind: str
    options: dict[str, Any]


@dataclass(frozen=True)
class Input:
    """One split of one source, on its way into a build, a report or a deduplication."""

    record: SourceRecord
    pipeline: Pipeline
    origins: Mapping[str | None, SourceRecord] = dataclasses.field(default_factory=dict)
    """For each value of `Documents.source`, what a build records. It is just `record`, unless text builds are read."""

    @property
    def source(self) -> Source[Any]:
        return self.pipeline.source

    @property
    def units(self) -> Sequence[Any]:
        return self.pipeline.units(self.record.split)


def parse_sources(
    specs: SourceSpec | Iterable[SourceSpec], data_dir: Any = None, is_output: Callable[[str], bool] | None = None
) -> list[SourceEntry]:
    """An entry for each name, path or mapping. Paths that follow each other are one source.

    `data_dir` and `is_output` identify the command's own folders, so that one called `fineweb` is not taken for the
    source of that name.
    """
    if isinstance(specs, Set):  # whose order differs from run to run
        specs = sorted(specs, key=str)
    entries: list[SourceEntry] = []
    paths: list[str] = []
    for spec in [specs] if isinstance(specs, str | Mapping) or not isinstance(specs, Iterable) else specs:
        own = dict(spec) if isinstance(spec, Mapping) else {"source": spec}
        text = own.pop("source", "files" if "data_files" in own else None)
        if not isinstance(text, str | os.PathLike):
            found = f"a mapping has only {list(own)}" if text is None and own else f"one is {text!r}"
            raise OptionError(
                f"A source is a name, a path, or a mapping with one as its `source`, but {found}. "
                "To build from a dataset, save it with `to_parquet` and name the file."
            )
        kind, implied = parse_source(text, own.get("data_dir", data_dir), is_output)
        if "data_files" not in implied or isinstance(spec, Mapping):
            paths = []
            entries.append(SourceEntry("files" if kind == "files" else str(text), kind, {**implied, **own}))
            continue
        if not paths:
            entries.append(SourceEntry("files", kind, {"data_files": paths}))
        paths.append(implied["data_files"])
    if not entries:
        raise OptionError("There is no source. Name one, such as redpajama_v2:demo or 'data/*.jsonl'.")
    return entries


def make_inputs(
    entries: Sequence[SourceEntry],
    shared: Mapping[str, Any],
    tokenizer: Tokenizer | None = None,
    *,
    other_options: Iterable[str] = (),
    adapt: Callable[[Source[Any]], Source[Any]] = lambda source: source,
    rearrange: Rearrange | None = None,
) -> list[Input]:
    """The inputs of a command. A `shared` option goes to each source that takes it, unless its mapping sets it.

    Some source must take it, and every source must if it drops documents. `other_options` are the caller's own, which
    an error lists among the valid ones. `adapt` may replace each source before its files are listed.
    """
    taken = {entry.kind: _input_options(source_class(entry.kind)) for entry in entries}
    refuse_unknown(shared, set(other_options).union(*taken.values()))
    _refuse_partial_dropping(entries, shared, taken)
    if "steps" in shared:  # loaded once for all the sources, since a step may hold a large list
        storage = Storage(shared.get("token"), shared.get("storage_options") or {})
        shared = {**shared, "steps": load_steps(from_options(Cleaning, {"steps": shared["steps"]}).steps, storage)}
    shared = with_questions(shared)  # read and indexed once for all the sources
    inputs: list[Input] = []
    for number, entry in enumerate(entries, 1):
        inherited = {name: value for name, value in shared.items() if name in taken[entry.kind]}
        if entry.kind == "files" and len(taken) > 1:
            inherited.pop("data_dir", None)  # it names the other source's mirror
        try:
            refuse_unknown(entry.options, taken[entry.kind])
            each = _make_input(entry, inherited, tokenizer, adapt, rearrange)
        except OptionError as error:
            if len(entries) == 1:
                raise
            is_shared = any(name in inherited and name not in entry.options for name in option_names(Cleaning))
            hint = f" {_USE_SOURCES}." if is_shared else ""
            raise OptionError(f"In source {number}, {entry.label}: {error}{hint}") from None
        if any(each.record.name == other.record.name for other in inputs):
            each = Input(each.record.renamed(f"{each.record.name}#{number}"), each.pipeline)
        inputs.append(_with_origins(each, inputs, has_label=bool(entry.options.get("label") or shared.get("label"))))
    return inputs


def _with_origins(each: Input, others: Sequence[Input], has_label: bool) -> Input:
    """The documents of a text build keep their sources' names, unless those are taken or the user gives a label."""
    used = {record.name for other in others for record in other.origins.values()}
    earlier, origins = each.source.earlier_sources(each.record.split), {}
    for source in earlier:
        if source is None:
            credit = OWN_FILES if len(earlier) > 1 else each.source.credit
            record = replace(each.record, credit=UNSET if credit == OWN_FILES else credit._asdict())
        else:
            labelled = f"{each.record.name}/{source.name}" if len(earlier) > 1 else each.record.name
            name = labelled if has_label else source.name
            split = source.split if each.record.split == "train" else each.record.split  # held-out data stays held out
            eos = each.pipeline.encoding_of(source.name).eos if each.pipeline.tokenizer else None
            record = replace(source, name=name, split=split, eos=eos, selection=each.record.selection)
        name = unused_name(record.name, used)
        origins[None if source is None else source.name] = record.renamed(name)
        used.add(name)
    return dataclasses.replace(each, origins=origins)


def _input_options(kind: type[Source[Any]]) -> set[str]:
    return {name for group in (kind, Cleaning, Use) for name in option_names(group)}


def _refuse_partial_dropping(
    entries: Sequence[SourceEntry], shared: Mapping[str, Any], taken: Mapping[str, set[str]]
) -> None:
    """An option that drops documents must not pass over a source in silence."""
    fields = (field for kind in taken for field in dataclasses.fields(source_class(kind)))
    for name in (field.name for field in fields if field.metadata.get("drops_documents") and shared.get(field.name)):
        if other := next((entry for entry in entries if name not in taken[entry.kind]), None):
            raise OptionError(
                f"The option {name} (--{name.replace('_', '-')}) applies to all the sources, but {other.label} cannot "
                f"honour it. {_USE_SOURCES}."
            )


def _make_input(
    entry: SourceEntry,
    inherited: Mapping[str, Any],
    tokenizer: Tokenizer | None,
    adapt: Callable[[Source[Any]], Source[Any]],
    rearrange: Rearrange | None,
) -> Input:
    options = with_questions({"name": entry.kind, **inherited, **entry.options})
    use = from_options(Use, take_options(Use, options))
    cleaning = from_options(Cleaning, take_options(Cleaning, options))
    refuse_other_name(entry.kind, options["name"])
    source = adapt(from_options(source_class(entry.kind), options))
    if source.text_field is None:
        raise OptionError(f"{entry.kind} holds no text to build from. See `corpora convert` and `corpora evalfile`.")
    if use.eos and tokenizer is None:
        raise OptionError("The option eos needs a tokenizer. Leave out eos, or --no-tokenizer.")
    pipeline = Pipeline.of(source, cleaning, tokenizer, use.eos if tokenizer else "none", rearrange=rearrange)
    if use.split == "train":
        pipeline.source.take_training_split()
    if use.split not in pipeline.source.splits():
        raise unknown(f"split of {entry.label}", use.split, pipeline.source.splits())
    name, selection, eos = use.label or entry.label, pipeline.selection(), pipeline.eos if tokenizer else None
    return Input(SourceRecord(name=name, kind=entry.kind, split=use.split, eos=eos, selection=selection), pipeline)
