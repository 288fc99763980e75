"""The plan of a build: its settings, its inputs, and which units each task reads. No worker count enters it."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from corpora.builds.listing import Listing
from corpora.builds.sources import build_inputs
from corpora.core.documents import TEXT
from corpora.core.errors import OptionError, warn
from corpora.core.options import from_options, option, option_names, require_positive, take_options
from corpora.core.ragged import Array, offsets_of
from corpora.core.shuffling import permutation
from corpora.io.unfinished import VALIDATION_SPLITS
from corpora.routing import Input, SourceSpec, Tokenizing
from corpora.token_files.manifest import FORMAT_VERSION, Format, SourceRecord, Taken
from corpora.token_files.writing import dtype_for
from corpora.tokenization.tokenizer import Tokenizer

# Clusters limit file counts, and a task writes two files. These three numbers are part of the stored format: a
# damaged shard is made again from the task numbers in the manifest.
MAX_TASKS = 10_000
MIN_TASK_BYTES = 4_000_000
UNIT_TOKENS = 10_000_000  # about the tokens of one RedPajama-V2 file
MAX_SHARD_SIZE = 10**18  # lengths are summed in int64
MAX_LLMC_SHARD_SIZE = 1_000_000_000  # its header counts in int32, and the last shard may be half as large again


@dataclass(frozen=True, kw_only=True)
class BuildSettings:
    format: Format = option("megatron", "The format of the shards.")
    shard_size: int = option(100_000_000, "The tokens in a shard, or without a tokenizer its bytes of text.")
    validation: float | None = option(
        None, "Hold out this share of the documents, as a second build.", metavar="FRACTION"
    )
    max_tokens: int | None = option(None, "At most this many tokens, shared among the sources by their sizes.")
    seed: int = option(0, "The seed of the order in which max_tokens takes units.")

    def __post_init__(self) -> None:
        require_positive(shard_size=self.shard_size, max_tokens=self.max_tokens)
        if self.shard_size > MAX_SHARD_SIZE:
            raise OptionError(f"shard_size must be at most {MAX_SHARD_SIZE:.0e}, but it is {self.shard_size:.0e}.")
        if self.seed and not self.max_tokens:
            warn("seed does nothing without max_tokens: documents are stored in their sources' order.")
        if self.validation is not None and not 0 < self.validation < 1:
            raise OptionError(f"validation is a fraction between 0 and 1, such as 0.001, but it is {self.validation}.")
        if self.format == "llmc" and self.shard_size > MAX_LLMC_SHARD_SIZE:
            raise OptionError(
                f"An llm.c shard holds under 2^31 tokens. Set shard_size to {MAX_LLMC_SHARD_SIZE:,} or less."
            )


@dataclass(frozen=True)
class BuildPlan:
    settings: BuildSettings
    tokenizing: dict[str, Any]
    """The tokenizer's options, without the tokenizer."""
    tokenizer: Tokenizer | None
    inputs: list[Input]
    version: int = FORMAT_VERSION
    """The version of the build format. A build stays in the version that it was begun in."""
    estimated_tokens: list[int] | None = None
    """The estimated tokens of each input, where several share `max_tokens`."""

    @classmethod
    def create(
        cls,
        sources: SourceSpec | Sequence[SourceSpec],
        tokenizer: Any,
        options: Mapping[str, Any],
        is_output: Callable[[str], bool] | None = None,
        version: int = FORMAT_VERSION,
    ) -> "BuildPlan":
        """Check the options and list the sources. Paths for which `is_output` is true are never taken as inputs."""
        shared = {name: value for name, value in options.items() if value is not None}
        own = take_options(BuildSettings, shared)
        chosen = {name: shared.pop(name) for name in option_names(Tokenizing) if name in shared and name != "eos"}
        if tokenizer is None:
            if own.setdefault("format", "parquet") != "parquet":
                raise OptionError(
                    f"The {own['format']} format holds tokens. Give a tokenizer, or use --format parquet."
                )
            if needless := [*chosen, *own.keys() & {"max_tokens"}]:
                raise OptionError(f"The option {needless[0]} needs a tokenizer. Leave it out, or --no-tokenizer.")
        settings = from_options(BuildSettings, own)
        tokenizing = from_options(Tokenizing, {**chosen, "tokenizer": tokenizer})
        loaded = None if tokenizer is None else tokenizing.load(shared.get("token"))
        names = [*option_names(BuildSettings), *option_names(Tokenizing)]
        inputs = build_inputs(sources, shared, loaded, is_output, names, version)
        flags = {}
        if loaded is not None:
            loaded = _common_tokenizer(loaded, inputs)
            choice = tokenizing.split_special_tokens
            flags = {
                "add_special_tokens": tokenizing.add_special_tokens,
                "split_special_tokens": loaded.split_special_tokens if choice is None else choice,
            }
        plan = cls(settings, flags, loaded, inputs, version)
        if loaded is None:
            plan._unify_columns()  # refuse columns that do not fit together, before any work starts
        return plan

    @property
    def splits(self) -> tuple[str, ...]:
        """The folders, below the output folder, that are a build each."""
        return VALIDATION_SPLITS if self.settings.validation else ("",)

    @property
    def dtype(self) -> "np.dtype[Any] | None":
        return None if self.tokenizer is None else dtype_for(self.settings.format, self.tokenizer.vocab_size)

    @cached_property
    def content_schema(self) -> pa.Schema:
        """What is stored of each document: its ids, or else the columns of all the sources."""
        if self.dtype is not None:
            return pa.schema([("input_ids", pa.list_(pa.from_numpy_dtype(self.dtype)))])
        return self._unify_columns()

    def _unify_columns(self) -> pa.Schema:
        """The columns of a text build: those of all its sources. Raises `OptionError` if they cannot be stored."""
        schemas = []
        for each in self.inputs:
            if self.settings.validation and not set(each.source.text_names) & set(each.pipeline.schema.names):
                raise OptionError("validation hashes the text. Add text to the columns.")
            schemas.append(
                pa.schema({self.stored_name(each, field.name): field.type for field in each.pipeline.schema})
            )
        try:
            return pa.unify_schemas(schemas, promote_options="permissive")
        except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
            raise OptionError(f"The sources' columns do not fit one table ({error}). Build them apart.") from None

    @property
    def sources(self) -> list[SourceRecord]:
        """What the manifest lists. An input that is a text build stands for the sources of that build."""
        if self.version == 1:
            return [each.record for each in self.inputs]
        return [record for each in self.inputs for record in each.origins.values()]

    def stored_name(self, source: Input, column: str) -> str:
        """What a text build calls a source's column. Several sources share one column of text, except in version 1."""
        return TEXT if len(self.sources) > 1 and self.version > 1 and column in source.source.text_names else column

    def header(self, inputs_digest: str) -> dict[str, Any]:
        """The manifest's fields that are known before any work is done."""
        settings = {name: value for name, value in vars(self.settings).items() if name != "format"}
        tokenizer = self.tokenizer and self.tokenizer.record()
        if tokenizer and self.version == 1:
            tokenizer = msgspec.structs.replace(tokenizer, eos_token=msgspec.UNSET)
        fields = {
            "format_version": self.version,
            "format": self.settings.format,
            "dtype": None if self.dtype is None else self.dtype.name,
            "tokenizer": tokenizer,
            "settings": {**settings, **self.tokenizing},
            "sources": self.sources,
            "inputs_digest": inputs_digest,
            **({"estimated_tokens": self.estimated_tokens} if self.estimated_tokens else {}),
        }
        return msgspec.json.decode(msgspec.json.encode(fields))


class Tasks:
    """The units of all the inputs, cut into tasks, which are numbered in the order in which they are stored.

    Where sources share `max_tokens`, the tasks of each source are a group. Otherwise all tasks are one group.
    """

    def __init__(self, plan: BuildPlan, listing: Listing) -> None:
        self._inputs, self._units = plan.inputs, [each.units for each in plan.inputs]
        self._starts = offsets_of([len(units) for units in self._units])
        limit, num_units = plan.settings.max_tokens, len(listing.unit_bytes)
        groups = list(pairwise(self._starts.tolist() if plan.estimated_tokens else [0, num_units]))
        sizes = np.where(listing.unit_bytes < 0, MIN_TASK_BYTES, listing.unit_bytes)
        self._order: Array | None = None
        if limit:
            self._order = np.concatenate([a + permutation(b - a, plan.settings.seed) for a, b in groups])
            sizes = sizes[self._order]
        # Choose the fewest units in a task, so that about MAX_TASKS run at most. Under `max_tokens`, count only the
        # units that may be read: most tasks never run, and small ones let the build stop soon.
        least = math.ceil((min(num_units, limit // UNIT_TOKENS) if limit else num_units) / MAX_TASKS)
        spans = [start + _task_spans(sizes[start:stop], least) for start, stop in groups]
        # Interleave the groups evenly, so that every stretch of the build holds all the sources.
        stored = np.argsort(np.concatenate([np.arange(len(each)) / max(len(each), 1) for each in spans]), kind="stable")
        self._spans = np.concatenate(spans)[stored]
        self.groups: list[Array] = np.split(np.argsort(stored), np.cumsum([len(each) for each in spans])[:-1])

    def __len__(self) -> int:
        return len(self._spans)

    def stops(self, taken: Sequence[Taken] | None) -> dict[int, int | None]:
        """The tasks that a build consists of, in order, each with the document that it stops before, if any."""
        if taken is None:
            return dict.fromkeys(range(len(self)))
        stops: dict[int, int | None] = {}
        for tasks, each in zip(self.groups, taken, strict=True):
            chosen = tasks[: each.num_tasks].tolist()
            stops |= dict.fromkeys(chosen) | dict.fromkeys(chosen[-1:], each.stop_document)
        return dict(sorted(stops.items()))

    def units(self, task: int) -> Iterator[tuple[Input, Any]]:
        return map(self._unit, self.indices(task))

    def index_units(self, tasks: Sequence[int]) -> None:
        """Have each source index its units of these tasks."""
        for each in self._inputs:
            each.source.index_units(unit for task in tasks for owner, unit in self.units(task) if owner is each)

    def indices(self, task: int) -> Sequence[int]:
        start, stop = self._spans[task]
        return range(start, stop) if self._order is None else self._order[start:stop].tolist()

    def _unit(self, index: int) -> tuple[Input, Any]:
        number = int(np.searchsorted(self._starts, index, "right")) - 1
        return self._inputs[number], self._units[number][index - int(self._starts[number])]


def _common_tokenizer(tokenizer: Tokenizer, inputs: Sequence[Input]) -> Tokenizer:
    """`tokenizer` with the `split_special_tokens` that all the sources take, or as it is if they differ."""
    used = (each.pipeline.encoding_of(name).tokenizer for each in inputs for name in each.origins)
    choices = {bool(each.split_special_tokens) for each in used}
    return tokenizer.with_default_split(choices.pop()) if len(choices) == 1 else tokenizer


def _task_spans(sizes: Array, least: int) -> Array:
    """The start and stop of each task among units of these sizes. A task has at least `least` units."""
    bounds, size = [0], 0
    for stop, more in enumerate(sizes.data, 1):
        size += more
        if (size >= MIN_TASK_BYTES and stop - bounds[-1] >= least) or stop == len(sizes):
            bounds.append(stop)
            size = 0
    edges = np.array(bounds, np.int64)
    return np.stack([edges[:-1], edges[1:]], axis=1)
