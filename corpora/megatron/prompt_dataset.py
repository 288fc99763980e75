"""CodeGeeX's training datasets: the rows of prompt triples, split, shuffled and blended in the original's order."""

import math
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from corpora.core.errors import DataError, OptionError, warn
from corpora.core.options import whole_number
from corpora.core.ragged import Array
from corpora.io.binary import Location
from corpora.megatron.blends import BlendableDataset
from corpora.megatron.dataset import IndexedDataset, make_dataset
from corpora.megatron.splits import SPLITS, checked_weights, get_train_valid_test_split_, normalised

COLUMNS = ("input_ids", "attention_mask", "labels")
_MARGIN = 1.005  # the original's allowance for a blend that draws a little more from a component than its share


class PromptDataset:
    """Shuffled rows of a prompt triple, as `corpora prompts` writes it. An item is a dict of three int64 arrays.

    As in the original, all epochs are shuffled together and then cut, so a row may come twice before another comes
    once. The order is computed here and never cached, so it cannot be left over from another split or other data.

    Args:
        name: The split's name, for messages.
        data_prefix: The triple's prefix, for messages.
        documents: The numbers of the rows to draw from.
        input_ids_indexed_dataset: The pair `PREFIX_input_ids`.
        attention_mask_index_dataset: The pair `PREFIX_attention_mask`.
        labels_indexed_dataset: The pair `PREFIX_labels`.
        num_samples: The length of the dataset.
        seq_length: The model's sequence length. Each row must have one entry more.
        seed: The seed of the shuffle.

    >>> pairs = [IndexedDataset(f"code_{name}") for name in COLUMNS]  # doctest: +SKIP
    >>> train = PromptDataset("train", "code", range(100), *pairs, 1000, 2048, 1234)  # doctest: +SKIP
    """

    name: str
    seq_length: int
    doc_idx: Array
    """The row of each item."""

    def __init__(
        self,
        name: str,
        data_prefix: Location,
        documents: Sequence[int] | Array,
        input_ids_indexed_dataset: IndexedDataset,
        attention_mask_index_dataset: IndexedDataset,
        labels_indexed_dataset: IndexedDataset,
        num_samples: int,
        seq_length: int,
        seed: int,
    ) -> None:
        self.name = name
        self.seq_length = whole_number("seq_length", seq_length, least=1)
        self._triple = (input_ids_indexed_dataset, attention_mask_index_dataset, labels_indexed_dataset)
        _check_triple(data_prefix, self._triple, self.seq_length)
        rows, available = np.asarray(documents), len(input_ids_indexed_dataset)
        is_list = rows.ndim == 1 and rows.size and rows.dtype.kind in "iu"
        if not (is_list and rows.min() >= 0 and rows.max() < available):
            raise OptionError(
                f"{data_prefix} has {available:,} rows, so the documents of the {name} split must be one or more whole "
                f"numbers from 0 to {available - 1}."
            )
        num_samples = whole_number("num_samples", num_samples, least=0)
        order = np.tile(rows.astype(np.int32), math.ceil(num_samples / len(rows)))
        np.random.RandomState(whole_number("seed", seed, least=0, most=2**32 - 1)).shuffle(order)
        self.doc_idx = order[:num_samples].copy()

    def __len__(self) -> int:
        return len(self.doc_idx)

    def __getitem__(self, idx: int) -> dict[str, Array]:
        row = int(self.doc_idx[idx])
        return {column: pair.copy_of(row, np.int64) for column, pair in zip(COLUMNS, self._triple, strict=True)}


def get_indexed_dataset_(data_prefix: Location, data_impl: str = "infer", skip_warmup: bool = False) -> IndexedDataset:
    """Open one `.bin` and `.idx` pair, as `make_dataset` does.

    Args:
        data_prefix: The path of the two files, without `.bin` or `.idx`.
        data_impl: `make_dataset`'s `impl`, which has no effect.
        skip_warmup: It has no effect.

    >>> labels = get_indexed_dataset_("code_labels")  # doctest: +SKIP
    """
    return make_dataset(data_prefix, data_impl, skip_warmup)


def build_train_valid_test_datasets(
    data_prefix: Location | Sequence[Location | float],
    data_impl: str,
    splits_string: str,
    train_valid_test_num_samples: Sequence[int],
    seq_length: int,
    seed: int,
    skip_warmup: bool = False,
) -> tuple[Any, Any, Any]:
    """The train, valid and test datasets of one prompt triple, or of a blend of several.

    A split without documents is None, and so is a blend of no samples. A blend is about 0.5% longer than was asked.

    Args:
        data_prefix: `[prefix]`, or `[weight, prefix, weight, prefix, ...]` for a blend.
        data_impl: `make_dataset`'s `impl`, which has no effect.
        splits_string: The weights by which each triple's rows are split, such as `"949,50,1"`.
        train_valid_test_num_samples: The number of samples in each of the three datasets.
        seq_length: The model's sequence length. Each row must have one entry more.
        seed: The seed of the shuffle.
        skip_warmup: It has no effect.

    >>> train, valid, test = build_train_valid_test_datasets(  # doctest: +SKIP
    ...     [0.7, "python", 0.3, "java"], "mmap", "949,50,1", [10_000, 100, 100], seq_length=2048, seed=1234
    ... )
    """
    if np.shape(train_valid_test_num_samples) != (3,):
        raise OptionError(f"Give three sample counts, for train, valid and test, not {train_valid_test_num_samples!r}.")
    wanted = [whole_number("num_samples", number, least=0) for number in train_valid_test_num_samples]
    prefixes, weights = _parse_blend([data_prefix] if isinstance(data_prefix, str | os.PathLike) else data_prefix)
    triples = [[make_dataset(f"{prefix}_{name}", data_impl, skip_warmup) for name in COLUMNS] for prefix in prefixes]
    bounds = [get_train_valid_test_split_(splits_string, len(triple[0])) for triple in triples]

    def component(number: int, split: int, num_samples: int) -> PromptDataset | None:
        documents = np.arange(*bounds[number][split : split + 2], dtype=np.int32)
        if not len(documents):
            return None
        ids, mask, labels = triples[number]
        return PromptDataset(
            SPLITS[split], prefixes[number], documents, ids, mask, labels, num_samples, seq_length, seed
        )

    def blend(weights: list[float], split: int) -> BlendableDataset | None:
        kept = [weight if ends[split] < ends[split + 1] else 0.0 for weight, ends in zip(weights, bounds, strict=True)]
        if not (wanted[split] and any(kept)):
            return None
        if emptied := [prefix for prefix, old, new in zip(prefixes, weights, kept, strict=True) if old != new]:
            warn(f"The {SPLITS[split]} split has no documents of {', '.join(emptied)}. The others take their share.")
        shares = normalised(kept)
        counts = [math.ceil(wanted[split] * share * _MARGIN) for share in shares]
        return BlendableDataset([component(number, split, count) for number, count in enumerate(counts)], shares)

    if weights is None:
        train, valid, test = (component(0, split, wanted[split]) for split in range(3))
        return train, valid, test
    return blend(weights, 0), blend(weights, 1), blend(weights, 2)


def _parse_blend(parts: Sequence[Any]) -> tuple[list[str], list[float] | None]:
    """The prefixes, and their weights. A lone prefix has none."""
    if len(parts) == 1:
        return [str(parts[0])], None
    if not len(parts) or len(parts) % 2:
        raise OptionError(f"data_prefix must be [prefix] or [weight, prefix, weight, prefix, ...], not {parts!r}.")
    weights = checked_weights(parts[::2], "data_prefix, where a weight goes before each prefix")
    return [str(prefix).strip() for prefix in parts[1::2]], weights


def _check_triple(prefix: Location, triple: Sequence[IndexedDataset], seq_length: int) -> None:
    for column, pair in zip(COLUMNS, triple, strict=True):
        if len(pair) != len(triple[0]):
            raise DataError(
                f"{prefix}_{column} has {len(pair):,} rows, but {prefix}_input_ids has {len(triple[0]):,}. "
                "The three pairs must come from one run of `corpora prompts`."
            )
        if len(wrong := np.flatnonzero(pair.sequence_lengths != seq_length + 1)):
            found = pair.sequence_lengths[wrong[0]]
            raise OptionError(
                f"seq_length={seq_length} needs rows of {seq_length + 1} entries, but row {wrong[0]} of "
                f"{prefix}_{column} has {found}. Pass seq_length={found - 1}, or write the triple again."
            )
    if (dtype := triple[2].dtype).kind == "u":
        raise DataError(f"{prefix}_labels holds {dtype}, which cannot hold the label -100. Write it again as int32.")
