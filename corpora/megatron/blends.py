"""Several datasets, interleaved by weight in Megatron's order."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from corpora.core.errors import OptionError
from corpora.core.ragged import Array
from corpora.megatron.blend_order import blend_order
from corpora.megatron.splits import checked_weights

MAX_COMPONENTS = 254


class BlendableDataset:
    """Interleaves datasets by weight, so that the items up to any position follow `weights` as closely as they can.

    The blend is as long as its components together. A component that runs out starts again. A component that has no
    weight, is empty or is None takes no part. The order takes 9 bytes a sample.

    Args:
        datasets: Up to 254 components, each with a length and items by index.
        weights: One weight for each component. They need not sum to 1.

    >>> list(BlendableDataset(["abc", "X"], [3, 1]))
    ['a', 'X', 'b', 'c']
    """

    datasets: list[Any]
    size: int
    dataset_index: Array
    """The component of each item."""
    dataset_sample_index: Array
    """For each item, how many items its component gave before it."""

    def __init__(self, datasets: Sequence[Any], weights: Sequence[float]) -> None:
        self.datasets = list(datasets)
        given = checked_weights(weights, "the blend")
        if len(given) != len(self.datasets):
            raise OptionError(f"The blend has {len(self.datasets)} datasets and {len(given)} weights. Give one each.")
        if len(given) > MAX_COMPONENTS:
            raise OptionError(f"A blend takes at most {MAX_COMPONENTS} datasets, not {len(given)}. Merge some first.")
        lengths = [0 if dataset is None else len(dataset) for dataset in self.datasets]
        kept = [number for number, length in enumerate(lengths) if length and given[number]]
        self.size = sum(lengths[number] for number in kept)
        shares = np.array([given[number] for number in kept])
        # Use numpy's sum, as the original does. From eight components on, it rounds differently from Python's.
        chosen, self.dataset_sample_index = blend_order(shares / shares.sum(), self.size)
        self.dataset_index = chosen if len(kept) == len(given) else np.array(kept, np.uint8)[chosen]

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, idx: int) -> Any:
        dataset = self.datasets[self.dataset_index[idx]]
        return dataset[int(self.dataset_sample_index[idx]) % len(dataset)]
