"""Scoring generations as the original does, with each example counted once."""

import math
from typing import TYPE_CHECKING

from corpora.core import ranks

if TYPE_CHECKING:
    from datasets import Dataset


def extract_answer(text: str) -> str:
    """What follows the last `#`, without commas and outer whitespace. Apply it to the expected answer too.

    >>> extract_answer("How much?\\n<<1000+250=1250>>\\n### 1,250") == extract_answer("1,250")
    True
    """
    return text.rpartition("#")[2].replace(",", "").strip()


def extract_steps(text: str) -> str:
    """The text between the first line and the next `#`, which the original compares with `"\\n".join(steps)`."""
    return text.partition("\n")[2].partition("#")[0].strip()


def split_for_rank(
    dataset: "Dataset", rank: int | None = None, world_size: int | None = None, *, pad: bool = False
) -> "Dataset":
    """Rows `rank`, `rank + world_size` and so on, so that the ranks together hold each row exactly once.

    `DistributedSampler` repeats rows to even the ranks out, and so scores 500 examples on 8 ranks as 504. A sharded
    model does need as many calls on every rank: `pad=True` repeats a row, and adds the column `is_padding` to tell it.
    `rank` and `world_size` default to `torch.distributed`'s.
    """
    rank, world_size = ranks.resolve(rank, world_size)
    rows = range(rank, len(dataset), world_size)
    if not pad:
        return dataset.select(list(rows))
    num_padding = math.ceil(len(dataset) / world_size) - len(rows)
    padded = dataset.select([*rows] + [0] * num_padding)
    return padded.add_column("is_padding", [False] * len(rows) + [True] * num_padding)
