"""The base of our `datasets` builders. It drives a `Pipeline`, on `datasets` 3.6 to 5.x."""

import errno
import json
import logging
import os
import posixpath
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar, TypeGuard

import datasets
import pyarrow as pa
from datasets.exceptions import DatasetGenerationError
from datasets.naming import camelcase_to_snakecase

from corpora.core.accounting import Ledger, empty_result, total
from corpora.core.errors import BuildError, CorporaError, InputChanged, OptionError, unknown, warn
from corpora.core.options import digest, from_options, option, option_names, refuse_unknown, take_options
from corpora.hf.cache import CacheEntries
from corpora.hf.cache_keys import inputs_digest, request_digest
from corpora.hf.ledgers import LEDGERS_NAME, attach_ledger, of_split, parse_ledgers, split_names
from corpora.hf.patches import backport_push_to_hub, skip_streaming_patches
from corpora.hf.stream_state import RangeMarks, State, StatefulExamples
from corpora.routing import make_pipeline, pipeline_options
from corpora.sources.base import Source, refuse_large
from corpora.steps.drop_list_files import NotCovered

# The most ranges that a split's units are grouped into. `datasets` slows down as the list that it shards grows, and it
# splits that list by node only if the world size divides its length. Most world sizes divide this number.
MAX_RANGES = 10_080
_TOO_LARGE_HINT = (
    "Pass streaming=True; or select less, as with num_shards=1; or name what you need in splits=[...], since split= "
    "prepares every split first; or pass allow_large=True."
)
_STOCK_OPTIONS = ("hash", "base_path", "info", "features", "repo_id", "writer_batch_size")
_Key = getattr(datasets.builder, "Key", lambda shard, batch: f"{shard}_{batch}")  # datasets 3.6 has no Key

logger = logging.getLogger("corpora")


def configs(*names: str) -> list[datasets.BuilderConfig]:
    return [datasets.BuilderConfig(name=name, version=datasets.Version("1.0.0")) for name in names]


def unit_ranges(num_units: int) -> list[range]:
    """Group units into the contiguous ranges that `datasets` shards. Each has one unit, unless there are very many."""
    count = max(1, min(num_units, MAX_RANGES))
    return [range(num_units * index // count, num_units * (index + 1) // count) for index in range(count)]


def _is_full_disk(error: BaseException | None) -> TypeGuard[OSError]:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@dataclass(frozen=True, kw_only=True)
class Preparing:
    """The options that every builder takes, beside its pipeline's."""

    splits: tuple[str, ...] | None = option(None, "Prepare only these splits. `split=` alone prepares every split.")
    allow_large: bool = option(False, "Go ahead with a download of over 100 GB.")
    trust_remote_code: Any = option(None, "Accepted so that calls written for loading scripts work. It has no effect.")


@dataclass
class _Streamed:
    """What this process has streamed of one split."""

    ledger: Ledger = field(default_factory=Ledger)
    unseen: set[range] = field(default_factory=set)
    num_rows: int = 0


class SourceBuilder(datasets.ArrowBasedBuilder, datasets.GeneratorBasedBuilder):
    """The base class of our builders. Subclasses give their configs, and the source of each.

    It writes Arrow tables, as an `ArrowBasedBuilder`. It is also a `GeneratorBasedBuilder`, whose row-by-row streams
    are used before `datasets` 5.0.
    """

    BUILDER_CONFIGS: ClassVar[list[datasets.BuilderConfig]] = []
    DEFAULT_CONFIG_NAME: ClassVar[str | None] = None
    info: Any

    def __init__(
        self,
        cache_dir: str | None = None,
        dataset_name: str | None = None,
        config_name: str | None = None,
        **options: Any,
    ) -> None:
        stock = {name: options.pop(name) for name in _STOCK_OPTIONS if name in options}
        options = {name: value for name, value in options.items() if value is not None}
        name = options.pop("name", config_name) or self.DEFAULT_CONFIG_NAME
        if name is None:
            raise OptionError(f"Name a config, as the second argument. Valid: {', '.join(self.builder_configs)}.")
        if name not in self.builder_configs:
            raise unknown("config", name, self.builder_configs)
        kind = self._source_class(name)
        refuse_unknown(options, self.option_names(name))
        self._preparing = from_options(Preparing, take_options(Preparing, options))
        self._pipeline = make_pipeline(kind, {"name": name, **options})
        self._units: dict[str, Sequence[Any]] = {}
        self._streamed: dict[str, _Streamed] = {}
        self._is_streaming = True
        self._watches = self._pipeline.watches()
        self._content_hashes: dict[str, str | None] = {}
        dataset_name = dataset_name or type(self).__module__.partition(".")[0]

        features = stock.get("features") and stock["features"].to_dict()
        request = request_digest(self._pipeline, sorted(self._preparing.splits or ()), features)
        root = Path(cache_dir or datasets.config.HF_DATASETS_CACHE).expanduser()
        self._entries = CacheEntries(root / camelcase_to_snakecase(dataset_name), name, request)
        # Check local inputs now. Check remote ones only when the cache is used, so that a stream starts without a
        # request for each file.
        self._is_checked = self._pipeline.source.is_local
        self._version = self._inputs_digest() if self._is_checked else self._entries.last_loaded()
        super().__init__(cache_dir=cache_dir, dataset_name=dataset_name, config_name=name, **stock)
        self.name = self.info.builder_name = self.dataset_name

    @classmethod
    @abstractmethod
    def _source_class(cls, name: str) -> type[Source[Any]]:
        """The source of the config `name`."""

    @classmethod
    def option_names(cls, name: str) -> list[str]:
        """The options that the config `name` takes."""
        return [*pipeline_options(cls._source_class(name)), *option_names(Preparing)]

    def _create_builder_config(self, config_name: str, **_: Any) -> tuple[Any, str]:
        return self.builder_configs[config_name], self._entries.config_id(self._version)

    def _inputs_digest(self) -> str:
        return inputs_digest(self._pipeline, self._splits)

    def _check_inputs(self, *, may_reuse: bool = True) -> None:
        """Point the builder at the cache entry of the version that its remote inputs have now."""
        if self._is_checked:
            return
        fallback = self._entries.last_loaded() if may_reuse else None

        def ask() -> str:
            if fallback is None:
                self._refuse_large()  # refuse first, since checking a large selection takes long
            return self._inputs_digest()

        version = self._entries.current(ask, fallback)
        self._is_checked = True
        if version == self._version:
            return
        if self._entries.is_finished(self._version):  # forget the counts that were read from the other entry
            self.info.splits = self.info.dataset_size = self.info.download_size = self.info.size_in_bytes = None
        self._version, self.config_id = version, self._entries.config_id(version)
        self._cache_dir = self._output_dir = self._build_cache_dir()
        if self._entries.is_finished(version):
            self.info = datasets.DatasetInfo.from_directory(self._cache_dir)

    def _refuse_large(self) -> None:
        if not self._preparing.allow_large:
            splits = [(self._pipeline.source, split) for split in self._splits]
            refuse_large(splits, _TOO_LARGE_HINT)

    def _info(self) -> datasets.DatasetInfo:
        credit = self._pipeline.source.credit
        return datasets.DatasetInfo(
            description=credit.title,
            homepage=credit.homepage,
            license=credit.terms or credit.license,
            citation=credit.citation,
            features=datasets.Features.from_arrow_schema(self._pipeline.schema),
        )

    @classmethod
    def get_all_exported_dataset_infos(cls) -> dict[str, Any]:
        """Return no infos, or 3.6 would hold every selection to the row counts that `--save_info` left in our card."""
        return {}

    @classmethod
    def get_imported_module_dir(cls) -> str:
        """Return a folder with a copy of our card, for 3.6's `--save_info` to write to.

        That command edits the card in this folder and then copies it to ./NAME, which may be our own package folder.
        """
        card = Path(super().get_imported_module_dir(), "README.md")
        text = card.read_text(encoding="utf-8") if card.exists() else ""  # a script may have none
        copy = Path(datasets.config.HF_DATASETS_CACHE, "cards", digest(text), card.name)
        if not copy.exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_text(text, encoding="utf-8")
        return str(copy.parent)

    @cached_property
    def _splits(self) -> list[str]:
        offered = self._pipeline.source.splits()
        if self._preparing.splits == ("train",):
            self._pipeline.source.take_training_split()
        for split in self._preparing.splits or ():
            if split not in offered:
                raise unknown("split", split, offered)
        return [split for split in offered if split in (self._preparing.splits or offered)]

    def _split_generators(self, dl_manager: Any) -> list[datasets.SplitGenerator]:
        """A split that a drop list does not cover is left out here, and refused if the user then asks for it.

        `datasets` does not tell this method which split is wanted, and a list is usually made for train alone.
        """
        source, generators, refusals = self._pipeline.source, [], []
        for split in self._splits:
            try:
                self._units[split] = self._pipeline.units(split, streaming=self._is_streaming)
            except NotCovered as refusal:
                refusals.append(refusal)
                continue
            if not self._is_streaming:
                source.index_units(self._units[split])
            ranges = unit_ranges(len(self._units[split]))
            self._streamed[split] = _Streamed(unseen=set(ranges))
            generators.append(datasets.SplitGenerator(name=split, gen_kwargs={"split": split, "ranges": ranges}))
        if refusals and not generators:
            raise refusals[0]
        self._pipeline.chain.prepare()
        return generators

    def _refuse_uncovered(self, asked: Any, splits: Sequence[str]) -> None:
        """Raise `NotCovered` if `asked` draws on one of `splits` that a drop list does not cover. None asks for all."""
        for split in splits if asked is None else split_names(asked, dict.fromkeys(splits)):
            self._pipeline.units(split, streaming=True)

    @property
    def _left_out_path(self) -> str:
        """A file with the names of the splits that were left out, so that using the cache needs no listing."""
        return posixpath.join(self._output_dir, "corpora_left_out.json")

    def as_streaming_dataset(self, split: Any = None, *args: Any, **kwargs: Any) -> Any:
        self._refuse_uncovered(split, self._splits)
        return super().as_streaming_dataset(split, *args, **kwargs)

    def _generate_tables(
        self, split: str, ranges: Iterable[range], state: State | None = None
    ) -> Iterator[tuple[Any, pa.Table]]:
        for shard, indices in enumerate(ranges):
            ledger, num_rows = Ledger(), 0
            for batch, table in enumerate(filter(len, self._tables(split, indices, ledger, state))):
                num_rows += len(table)
                if self._is_streaming:
                    self._watches.check(self._streamed[split].ledger, ledger, is_final=False)
                yield _Key(shard, batch), table
            if self._is_streaming:
                self._count_streamed(split, indices, ledger, num_rows)
            else:
                # Write the ledger to a file, because this may be a worker process, whose memory the parent never sees.
                self._fs.write_text(self._ledger_path(split, indices), json.dumps(dict(ledger)))
        if self._is_streaming:
            self._watches.check(self._streamed[split].ledger, is_final=not self._streamed[split].unseen)

    def _tables(self, split: str, indices: range, ledger: Ledger, state: State | None) -> Iterator[pa.Table]:
        """The tables of a range of units. The versions of their files are recorded in a stream's `state`."""
        marks = RangeMarks(self._pipeline, state, self._content_hashes) if state else None
        for index in indices:
            unit = self._units[split][index]
            tables = self._pipeline.tables(unit, ledger)
            # Read one table first: once the unit's files are open, their versions cost no request.
            first = list(islice(tables, 1))
            if marks:
                marks.add(unit)
            yield from first
            yield from tables

    def _generate_examples(self, **gen_kwargs: Any) -> Iterator[tuple[Any, dict[str, Any]]]:
        tables = (table for _, table in self._generate_tables(**gen_kwargs))
        rows = (row for table in tables for batch in table.to_batches(64) for row in batch.to_pylist())
        for number, row in enumerate(rows):
            yield _Key(0, number), row

    def _get_examples_iterable_for_split(self, split_generator: datasets.SplitGenerator) -> Any:
        # Stream row by row before datasets 5.0, where an Arrow stream that is filtered or mapped resumes at the wrong
        # row.
        is_old = int(datasets.__version__.partition(".")[0]) < 5
        base = datasets.GeneratorBasedBuilder if is_old else datasets.ArrowBasedBuilder
        stock = base._get_examples_iterable_for_split(self, split_generator)
        return StatefulExamples(stock, self._label(split_generator.name))

    def _count_streamed(self, split: str, indices: range, ledger: Ledger, num_rows: int) -> None:
        """Add a range's counts to the stream's ledger, and log it. Raise if the whole split has given no row."""
        streamed = self._streamed[split]
        streamed.ledger = total([streamed.ledger, ledger])
        streamed.num_rows += num_rows
        streamed.unseen.discard(indices)
        logger.info("The ledger of %s in this process, so far:\n%s", self._label(split), streamed.ledger)
        if not streamed.unseen and not streamed.num_rows:
            raise empty_result(self._label(split), streamed.ledger)

    def download_and_prepare(
        self,
        output_dir: str | None = None,
        download_config: Any = None,
        download_mode: Any = None,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        """As the stock method, but an entry is reused only if its inputs are unchanged, and a full disk is named."""
        may_reuse = output_dir is None and download_mode in (None, datasets.DownloadMode.REUSE_DATASET_IF_EXISTS)
        self._check_inputs(may_reuse=may_reuse)
        if output_dir is not None:  # the user takes the files of every split from there
            self._refuse_uncovered(None, self._splits)
        try:
            super().download_and_prepare(output_dir, download_config, download_mode, *args, **kwargs)
        except OSError as error:
            if not _is_full_disk(error):
                raise
            raise self._full_disk(error) from None
        if self._version and not self._pipeline.source.is_local:
            self._entries.remember(self._version)

    def _download_and_prepare(self, dl_manager: Any, verification_mode: Any, **arguments: Any) -> None:
        self._refuse_large()
        # Stamp the inputs again, because another process may have made the check. This also ties this process to the
        # same versions of the files.
        if not self._pipeline.source.is_local and self._inputs_digest() != self._version:
            raise InputChanged(f"The files of {self.config.name} changed just after they were checked. Run again.")
        self._is_streaming = False
        try:
            # Skip GeneratorBasedBuilder's method, which in 3.6 passes an argument that the Arrow path does not take.
            datasets.DatasetBuilder._download_and_prepare(self, dl_manager, verification_mode, **arguments)
        finally:
            self._is_streaming = True
        ledgers = {split: self._gather_ledger(split) for split in self.info.splits}
        if not self.info.splits.total_num_examples:
            raise empty_result(self._label("+".join(ledgers)), total(ledgers.values()))
        self._watches.check(*ledgers.values())
        content = json.dumps({split: dict(ledger) for split, ledger in ledgers.items()})
        self._fs.write_text(posixpath.join(self._output_dir, LEDGERS_NAME), content)
        if left_out := [split for split in self._splits if split not in ledgers]:
            self._fs.write_text(self._left_out_path, json.dumps(left_out))

    def _gather_ledger(self, split: str) -> Ledger:
        """Sum the ledgers that the ranges of a split wrote to disk, and delete their files."""
        paths = [self._ledger_path(split, indices) for indices in unit_ranges(len(self._units[split]))]
        ledger = total(Ledger(**json.loads(self._fs.read_text(path))) for path in paths)
        for path in paths:
            self._fs.rm_file(path)
        return ledger

    def _prepare_split_single(self, *args: Any, **kwargs: Any) -> Iterator[Any]:
        """Raise our own errors in place of the `DatasetGenerationError` that wraps them.

        This has to happen in the worker, because an error's cause is lost when the error is pickled for the parent.
        """
        try:
            yield from super()._prepare_split_single(*args, **kwargs)
        except DatasetGenerationError as error:
            cause = error.__cause__
            if not isinstance(cause, CorporaError) and not _is_full_disk(cause):
                raise
        else:
            return
        # Turn a full disk into our own error, because `datasets` would report an OSError as a missing data file.
        raise self._full_disk(cause) if isinstance(cause, OSError) else cause

    def _full_disk(self, error: OSError) -> BuildError:
        is_in_cache = self._output_dir.startswith(os.path.abspath(self._cache_dir_root))
        return BuildError(
            f"{self.config.name} cannot be prepared in {self._cache_dir_root if is_in_cache else self._output_dir}: "
            f"{os.strerror(error.errno or 0)}. Free some space there and in TMPDIR, choose another disk with "
            "cache_dir= or HF_DATASETS_CACHE, or pass streaming=True."
        )

    def as_dataset(self, split: Any = None, *args: Any, **kwargs: Any) -> Any:
        """As the stock method, but a split without rows is left out with a warning, unless it is the one asked for."""
        self._check_inputs()
        if self._fs.exists(self._left_out_path):
            self._refuse_uncovered(split, json.loads(self._fs.read_text(self._left_out_path)))
        if split is None and self.info.splits:
            split = {name: name for name, info in self.info.splits.items() if info.num_examples}
            for name in self.info.splits.keys() - split.keys():
                warn(str(empty_result(self._label(name), self._ledgers()[name])))
        return super().as_dataset(split, *args, **kwargs)

    def _as_dataset(self, split: Any = "train", in_memory: bool = False) -> datasets.Dataset:
        ledgers = self._ledgers()
        names = split_names(split, ledgers)
        if not names:
            raise unknown("split", str(split), ledgers)
        if not any(self.info.splits[name].num_examples for name in names):
            raise empty_result(self._label(str(split)), of_split(ledgers, split))
        dataset = super()._as_dataset(split=split, in_memory=in_memory)
        attach_ledger(dataset, of_split(ledgers, split))
        return dataset

    def _ledgers(self) -> dict[str, Ledger]:
        return parse_ledgers(self._fs.read_text(posixpath.join(self._output_dir, LEDGERS_NAME)))

    def _ledger_path(self, split: str, indices: range) -> str:
        return posixpath.join(self._output_dir, f"ledger-{split}-{indices.start}.json")

    def _label(self, split: str) -> str:
        return f"{self.config.name} ({split})"


skip_streaming_patches(SourceBuilder)
backport_push_to_hub()
