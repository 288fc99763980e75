"""`corpora.pack`: the blocks of a dataset that the user already has. To the pipeline, it is one more source."""

import math
import os
from collections.abc import Iterator, Sequence, Set
from dataclasses import MISSING, dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import datasets
import pyarrow as pa

from corpora.core.arrays import type_at
from corpora.core.documents import TEXT, Documents
from corpora.core.errors import OptionError
from corpora.core.options import option, option_names, refuse_unknown
from corpora.hf.builder import SourceBuilder, configs
from corpora.io.column_types import ValueTally, common_schema
from corpora.io.column_values import value_at
from corpora.io.locations import File
from corpora.io.records import Reader, batched
from corpora.packing.blocks import Packing
from corpora.routing import Tokenizing
from corpora.sources.base import Source
from corpora.sources.columns import ColumnReader, read_type, result_schema
from corpora.sources.conversations import ConversationOptions
from corpora.sources.sampling import SAMPLE_FILES, SAMPLE_ROWS, evenly_spread
from corpora.steps.cleaning import Cleaning

UNIT_ROWS = 1 << 16
_READ_ROWS = 256
# Read streams one row at a time on datasets 3.6, which fails to batch a column that is null in some rows.
_STREAM_ROWS = 1 if datasets.__version__.startswith("3.") else _READ_ROWS
_OPTIONS = [
    *option_names(Cleaning),
    *option_names(Tokenizing),
    *option_names(Packing),
    *option_names(ConversationOptions),
    "on_error",
    "token",
    "trust_remote_code",
]
# The iterables of `datasets` that give the same rows whether a stream is read shard by shard or whole. Those of `take`
# and `skip`, for example, do not.
_ROW_BY_ROW = {
    "ArrowExamplesIterable",
    "ExamplesIterable",
    "FilteredExamplesIterable",
    "FormattedExamplesIterable",
    "MappedExamplesIterable",
    "RebatchedArrowExamplesIterable",
    "SelectColumnsIterable",
    "StatefulExamples",
}


def pack(
    dataset: Any,
    tokenizer: Any,
    *,
    seq_len: int,
    text_column: str = "text",
    num_proc: int | None = None,
    cache_dir: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Any:
    """Tokenize a dataset that you already have, and pack it into blocks of `seq_len` tokens.

    Packing restarts every 65,536 rows of a `Dataset`, and at each shard of a stream.

    Args:
        dataset: A `Dataset`, an `IterableDataset`, or a dict of either.
        tokenizer: A tokenizer, its name on the Hub, or its folder or file.
        seq_len: The number of tokens in each block.
        text_column: The column that holds the text.
        num_proc: The number of processes for a `Dataset`. The result does not depend on it.
        cache_dir: Where the blocks of a `Dataset` are cached. By default, in the cache of `datasets`.
        **options: The options of `load_dataset` for cleaning, tokenizing and packing, such as `steps`, `eos`, `packing`
            and `boundaries`.

    Returns:
        For a `Dataset`, a cached `Dataset` with a ledger. For a stream, a stream. For a dict, a dict of those.

    >>> blocks = corpora.pack(dataset, "openai-community/gpt2", seq_len=1024, packing="best_fit")  # doctest: +SKIP
    """
    if isinstance(dataset, datasets.DatasetDict | datasets.IterableDatasetDict):
        options.update(seq_len=seq_len, text_column=text_column, num_proc=num_proc, cache_dir=cache_dir)
        return type(dataset)({split: pack(rows, tokenizer, **options) for split, rows in dataset.items()})
    if not isinstance(dataset, datasets.Dataset | datasets.IterableDataset):
        raise OptionError(
            f"pack takes a Dataset or an IterableDataset, not a {type(dataset).__name__}. "
            'Make one, as with Dataset.from_dict({"text": texts}).'
        )
    if tokenizer is None or seq_len is None:
        raise OptionError(
            'pack needs a tokenizer and a seq_len, as in pack(dataset, "openai-community/gpt2", seq_len=8).'
        )
    if options.get("exclude"):
        raise OptionError(
            "pack cannot apply exclude, since a drop list knows files and a dataset has none. Give it to load_dataset."
        )
    refuse_unknown(options, _OPTIONS)
    options.update(dataset=dataset, tokenizer=tokenizer, seq_len=seq_len, text_column=text_column)
    builder = Packed(cache_dir=None if cache_dir is None else os.fspath(cache_dir), **options)
    if isinstance(dataset, datasets.IterableDataset):
        return builder.as_streaming_dataset(_split_of(dataset))
    builder.download_and_prepare(num_proc=num_proc)
    return builder.as_dataset(_split_of(dataset))


@dataclass(frozen=True, kw_only=True)
class DatasetRows(ConversationOptions, Source[int]):
    """A unit is `UNIT_ROWS` rows of a `Dataset`, or a shard of a stream."""

    dataset: Any = option(MISSING, "The Dataset or IterableDataset to read.", private=True, flag=False)
    text_column: str = option("text", "The column that holds the text.")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_conversation_options(self.text_column)
        for name in self._required_columns:
            if (schema := self._declared_schema) is not None and type_at(schema, name) is None:
                raise self._lacks(name, schema.names)

    @property
    def schema(self) -> pa.Schema:
        return result_schema(self._sampled_schema, self.text_column)

    @property
    def default_columns(self) -> list[str]:
        return [TEXT]

    def column_type(self, name: str) -> pa.DataType | None:
        is_text = name in (*self.text_names, *self.carried_columns)
        return pa.string() if is_text else read_type(self._sampled_schema, name)

    @property
    def text_names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(["text", self.text_column]))

    @property
    def is_local(self) -> bool:
        return True  # it has no files, so there is no host to ask

    def locations(self) -> Any:
        return None if self._is_stream else self.dataset._fingerprint

    def splits(self) -> Sequence[str]:
        return [_split_of(self.dataset)]

    def units(self, split: str) -> range:
        if self._is_stream:
            return range(self.dataset.num_shards if self._is_read_by_shard else 1)
        return range(math.ceil(len(self.dataset) / UNIT_ROWS))

    def files(self, unit: int) -> Sequence[File]:
        return []

    def read(self, unit: int, columns: Set[str], reader: Reader) -> Iterator[Documents]:
        if not self.conversation_columns:
            return self._read(unit, ColumnReader.of(self.text_column, columns, lambda: self._sampled_schema), reader)
        wanted = ColumnReader.of(None, self.stored_columns(columns), lambda: self._sampled_schema)
        batches = self._read(unit, wanted, reader)
        return self.with_conversations(batches, reader, lambda: self._sampled_schema, self._stored_type)

    def _stored_type(self, _: str, column: str) -> pa.DataType | None:
        return type_at(self._sampled_schema, column) if self._has_declared_schema else None

    @cached_property
    def _has_declared_schema(self) -> bool:
        return self._declared_schema is not None

    def _read(self, unit: int, wanted: ColumnReader, reader: Reader) -> Iterator[Documents]:
        for rows, values in batched(self._records(unit, wanted, reader)):
            yield Documents.of_file(wanted.table(values), "dataset", rows)

    def _records(self, unit: int, wanted: ColumnReader, reader: Reader) -> Iterator[tuple[int, list[Any], int]]:
        name, first = (f"Shard {unit} of the stream", 0) if self._is_stream else ("The dataset", unit * UNIT_ROWS)
        other_values = wanted.row_values()
        for number, row in enumerate(self._rows(unit, wanted.top_level_names), first):
            try:
                values = [self._text(row, reader), *other_values(row)] if wanted.text_column else other_values(row)
            except ValueError as error:
                reader.bad_row(File(name, name), f"row {number}", str(error))
            else:
                yield number, values, sum(len(value) for value in values if isinstance(value, str))

    def _text(self, row: dict[str, Any], reader: Reader) -> str:
        if not isinstance(text := value_at(row, self.text_column), str):
            raise ValueError(f"{self.text_column} is {text!r:.48}, which is not text. Filter such rows out")
        # Check text that is not ASCII, because a generator can yield a lone surrogate, which is not valid UTF-8.
        return text if text.isascii() else reader.decode_text(text.encode(errors="surrogatepass"))

    def _rows(self, unit: int, names: Sequence[str] | None) -> Iterator[dict[str, Any]]:
        """The rows of a unit, with those of the columns in `names` that exist, or else with all."""
        for batch in self._stream_batches(unit, names) if self._is_stream else self._dataset_batches(unit, names):
            for required in self._required_columns:
                if not any(f"{required}.".startswith(f"{name}.") for name in batch):
                    raise self._lacks(required, list(batch))
            columns = {name: column for name, column in batch.items() if names is None or name in names}
            yield from (dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True))

    def _dataset_batches(self, unit: int, names: Sequence[str] | None) -> Iterator[dict[str, Any]]:
        # Decode only the needed columns, unless the dataset has a transform, which may make the text from any column.
        rows = self.dataset if self._has_transform else self.dataset.with_format(None, columns=self._present(names))
        for start in range(unit * UNIT_ROWS, min((unit + 1) * UNIT_ROWS, len(rows)), _READ_ROWS):
            yield rows[start : start + _READ_ROWS]

    def _stream_batches(self, unit: int, names: Sequence[str] | None) -> Iterator[dict[str, Any]]:
        rows = self.dataset.shard(self.dataset.num_shards, unit) if self._is_read_by_shard else self.dataset
        if rows.column_names:
            rows = rows.select_columns(self._present(names))
        rows = rows.with_format(None)
        rows.set_epoch(self.dataset.epoch)
        # `iter` makes a batch from the keys of its first row, so rows of unknown and differing columns come one by one.
        is_ragged = not rows.column_names and (names is None or len(names) > 1)
        return rows.iter(1 if is_ragged else _STREAM_ROWS)

    def _present(self, names: Sequence[str] | None) -> list[str]:
        return [name for name in self.dataset.column_names if names is None or name in names]

    def _lacks(self, name: str, found: list[str]) -> OptionError:
        option = "messages_column" if self.messages_column else "prompt_column and completion_column"
        remedy = f"Name one with {option if self.conversation_columns else 'text_column'}="
        return OptionError(f"The dataset has no column {name!r}. Its columns are {found}. {remedy}.")

    @property
    def _required_columns(self) -> list[str]:
        """The columns that every row needs. A row may lack tools."""
        return [name for name in self.conversation_columns if name != self.tools_column] or [self.text_column]

    @property
    def _declared_schema(self) -> pa.Schema | None:
        """None for a stream without features, and for a dataset with a transform, whose columns only rows can tell."""
        return None if self.dataset.features is None or self._has_transform else self.dataset.features.arrow_schema

    @cached_property
    def _sampled_schema(self) -> pa.Schema:
        if (declared := self._declared_schema) is not None:
            return common_schema([declared])
        units, tally = self.units("train"), ValueTally()
        is_complete = len(units) <= SAMPLE_FILES
        for unit in evenly_spread(units):
            rows = list(islice(self._rows(unit, None), SAMPLE_ROWS))
            is_complete &= len(rows) < SAMPLE_ROWS
            for row in rows:
                tally.add(row)
        return common_schema([tally.schema(is_complete)])

    @property
    def _is_stream(self) -> bool:
        return isinstance(self.dataset, datasets.IterableDataset)

    @property
    def _is_read_by_shard(self) -> bool:
        return self.dataset.num_shards > 1 and _has_independent_shards(self.dataset)

    @property
    def _has_transform(self) -> bool:
        return not self._is_stream and self.dataset.format["type"] == "custom"


class Packed(SourceBuilder):
    """Gives `pack` the cache, the workers and the streams of every other source."""

    BUILDER_CONFIGS = configs("packed")
    DEFAULT_CONFIG_NAME = "packed"

    @classmethod
    def _source_class(cls, name: str) -> type[DatasetRows]:
        return DatasetRows


def _split_of(dataset: Any) -> str:
    return str(dataset.split) if dataset.split is not None and str(dataset.split).isidentifier() else "train"


def _has_independent_shards(stream: Any) -> bool:
    """Whether reading a stream shard by shard gives the same rows as reading it whole.

    This reads private attributes, because `datasets` has no public way to ask. For any iterable that is not known to be
    safe, the answer is False: the stream is then read whole, which is always right.
    """
    step = stream._ex_iterable
    while type(step).__name__ in _ROW_BY_ROW:
        if getattr(step, "with_indices", False) or getattr(step, "drop_last_batch", False):
            return False  # each shard would count from 0, or drop a batch of its own
        step = getattr(step, "ex_iterable", None)
    return step is None and not (stream.epoch or stream._distributed or getattr(stream, "_shuffling", None))
