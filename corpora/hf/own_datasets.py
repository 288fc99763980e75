"""`corpora.pack`: the blocks of a dataset that the user already has. To the pipeline, it is one more source."""

import math
import os
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, field
from typing import Any

import datasets
import pyarrow as pa

from corpora.core.arrays import utf8_strings
from corpora.core.documents import Documents
from corpora.core.errors import OptionError
from corpora.core.options import option_names, refuse_unknown
from corpora.hf.builder import SourceBuilder, configs
from corpora.io.locations import File
from corpora.io.records import Reader, batched
from corpora.packing.blocks import Packing
from corpora.routing import Tokenizing
from corpora.sources.base import NOT_IN_SETTINGS, Source
from corpora.steps.cleaning import Cleaning

UNIT_ROWS = 1 << 16
_READ_ROWS = 256
# 3.6 fails to batch a stream whose column is null in some rows.
_STREAM_ROWS = 1 if datasets.__version__.startswith("3.") else _READ_ROWS
_OPTIONS = [
    *option_names(Cleaning),
    *option_names(Tokenizing),
    *option_names(Packing),
    "on_error",
    "token",
    "trust_remote_code",
]
# The steps of a stream that give the same rows shard by shard as they do whole. `take` and `skip`, for two, do not.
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
    """Tokenize a `Dataset` or an `IterableDataset` into blocks of `seq_len` tokens; or each of a dict of them.

    The options are `load_dataset`'s: `eos`, `packing`, `boundaries` and the rest. A `Dataset` gives a cached `Dataset`
    with a ledger, the same whatever `num_proc` is, and a stream gives a stream. Packing starts afresh every 65,536 rows
    of the first, and at each shard of the second.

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
    refuse_unknown(options, _OPTIONS)
    options.update(dataset=dataset, tokenizer=tokenizer, seq_len=seq_len, text_column=text_column)
    builder = Packed(cache_dir=None if cache_dir is None else os.fspath(cache_dir), **options)
    if isinstance(dataset, datasets.IterableDataset):
        return builder.as_streaming_dataset(_split_of(dataset))
    builder.download_and_prepare(num_proc=num_proc)
    return builder.as_dataset(_split_of(dataset))


@dataclass(frozen=True, kw_only=True)
class DatasetRows(Source[int]):
    """A unit is `UNIT_ROWS` rows of a `Dataset`, or a shard of a stream."""

    dataset: Any = field(metadata=NOT_IN_SETTINGS, repr=False)
    text_column: str = "text"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.dataset.column_names is not None and not self._has_transform:
            self._require_column(self.dataset.column_names)

    @property
    def schema(self) -> pa.Schema:
        return pa.schema([("text", pa.string())])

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
        for rows, texts in batched(self._records(unit, reader)):
            yield Documents.of_file(pa.Table.from_arrays([utf8_strings(texts)], ["text"]), "dataset", rows)

    def _records(self, unit: int, reader: Reader) -> Iterator[tuple[int, bytes, int]]:
        name, first = (f"Shard {unit} of the stream", 0) if self._is_stream else ("The dataset", unit * UNIT_ROWS)
        for row, text in enumerate(self._texts(unit), first):
            if not isinstance(text, str):
                cause = f"{self.text_column} is {text!r:.48}, which is not text. Filter such rows out"
                reader.bad_row(File(name, name), f"row {row}", cause)
                continue
            try:
                data = text.encode()
            except UnicodeEncodeError:  # a lone surrogate, which a generator can yield
                data = reader.decode_text(text.encode(errors="surrogatepass")).encode()
            yield row, data, len(data)

    def _texts(self, unit: int) -> Iterator[Any]:
        for batch in self._stream_batches(unit) if self._is_stream else self._dataset_batches(unit):
            self._require_column(list(batch))
            yield from batch[self.text_column]

    def _dataset_batches(self, unit: int) -> Iterator[dict[str, Any]]:
        # The transform may be what makes the text. Without one, no other column needs decoding.
        rows = self.dataset if self._has_transform else self.dataset.with_format(None, columns=[self.text_column])
        for start in range(unit * UNIT_ROWS, min((unit + 1) * UNIT_ROWS, len(rows)), _READ_ROWS):
            yield rows[start : start + _READ_ROWS]

    def _stream_batches(self, unit: int) -> Iterator[dict[str, Any]]:
        rows = self.dataset.shard(self.dataset.num_shards, unit) if self._is_read_by_shard else self.dataset
        if rows.column_names:
            rows = rows.select_columns([self.text_column])
        rows = rows.with_format(None)
        rows.set_epoch(self.dataset.epoch)
        return rows.iter(_STREAM_ROWS)

    def _require_column(self, found: list[str]) -> None:
        if self.text_column not in found:
            raise OptionError(
                f"The dataset has no column {self.text_column!r}. Its columns are {found}. Name one with text_column=."
            )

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
    """`datasets` has no public way to ask. Whatever is not known to be safe is read whole, which is always right."""
    step = stream._ex_iterable
    while type(step).__name__ in _ROW_BY_ROW:
        if getattr(step, "with_indices", False) or getattr(step, "drop_last_batch", False):
            return False  # each shard would count from 0, or drop a batch of its own
        step = getattr(step, "ex_iterable", None)
    return step is None and not (stream.epoch or stream._distributed or getattr(stream, "_shuffling", None))
