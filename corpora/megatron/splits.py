"""Megatron's split strings, such as "949,50,1", and the weights that they share with blends."""

import math
from collections.abc import Iterable
from itertools import accumulate
from typing import Any

from corpora.core.errors import OptionError
from corpora.core.options import whole_number

SPLITS = ("train", "valid", "test")


def get_train_valid_test_split_(splits_string: str, size: int) -> list[int]:
    """The four boundaries that cut `size` documents into train, valid and test. A split of weight 0 gets none.

    Args:
        splits_string: The weights of the three splits, between commas or slashes. Missing ones are 0.
        size: The number of documents.

    >>> get_train_valid_test_split_("949,50,1", 1000)
    [0, 949, 999, 1000]
    """
    size = whole_number("size", size, least=0)
    text = str(splits_string)
    parts = [*text.split("," if "," in text else "/"), 0, 0]
    weights = checked_weights(parts[:3], f'the split string {text!r}, which should be like "949,50,1"')
    counts = [round(share * size) for share in normalised(weights)]
    surplus = sum(counts) - size
    # Correct the rounding in the first split that has a weight and enough documents. The original always corrects the
    # train split, even where that has no weight or no documents to give.
    first = next(split for split in range(3) if weights[split] and counts[split] >= surplus)
    counts[first] -= surplus
    return [0, *accumulate(counts)]


def checked_weights(values: Iterable[Any], where: str) -> list[float]:
    """Convert numbers or their strings to floats. Refuse a negative weight, and weights that sum to 0."""
    weights = []
    for value in values:
        try:
            weight = float(value)
        except (TypeError, ValueError):
            weight = math.nan
        if not 0 <= weight < math.inf:
            raise OptionError(f"{value!r} is not a weight in {where}. A weight is a number of at least 0.")
        weights.append(weight)
    if not 0 < sum(weights) < math.inf:
        raise OptionError(f"The weights sum to {sum(weights):g} in {where}. The sum must be finite and above 0.")
    return weights


def normalised(weights: list[float]) -> list[float]:
    # Add from left to right, as the original does. `sum` rounds differently from Python 3.12 on.
    *_, total = accumulate(weights)
    return [weight / total for weight in weights]
