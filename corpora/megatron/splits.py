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

    >>> get_train_valid_test_split_("949,50,1", 1000)
    [0, 949, 999, 1000]
    """
    size = whole_number("size", size, least=0)
    text = str(splits_string)
    parts = [*text.split("," if "," in text else "/"), 0, 0]
    weights = checked_weights(parts[:3], f'the split string {text!r}, which should be like "949,50,1"')
    counts = [round(share * size) for share in normalised(weights)]
    surplus = sum(counts) - size
    # The original always corrects the train split, even where that has no weight, or nothing to give.
    first = next(split for split in range(3) if weights[split] and counts[split] >= surplus)
    counts[first] -= surplus
    return [0, *accumulate(counts)]


def checked_weights(values: Iterable[Any], where: str) -> list[float]:
    """Numbers or their strings, as floats that are not negative and have a positive sum."""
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
    *_, total = accumulate(weights)  # left to right, as the original adds; `sum` compensates from Python 3.12 on
    return [weight / total for weight in weights]
