"""The C loader's shuffle: Fisher-Yates from the last item down, with one Mersenne Twister for each rank."""

from array import array
from collections.abc import MutableSequence

import numpy as np

from corpora.core.ragged import Array
from corpora.io.binary import chunks


class Shuffler:
    """A random generator whose whole state is its seed and `num_draws`.

    It draws from `RandomState`, whose numbers numpy promises never to change. `RandomState.permutation` cannot be used,
    because it turns those numbers into another order than the C loader's.
    """

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._generator = np.random.RandomState(seed)
        self.num_draws = 0

    def seek(self, num_draws: int) -> None:
        if num_draws < self.num_draws:
            self._generator, self.num_draws = np.random.RandomState(self._seed), 0
        for start, stop in chunks(num_draws - self.num_draws):
            self._draw(stop - start)

    def shuffle(self, items: MutableSequence[int]) -> None:
        """Permute in place, with one draw fewer than there are items."""
        for start, stop in chunks(len(items) - 1, 1 << 16):
            sizes = np.arange(len(items) - start, len(items) - stop, -1)
            for i, j in zip((sizes - 1).tolist(), (self._draw(stop - start) % sizes).tolist(), strict=True):
                items[i], items[j] = items[j], items[i]

    def permutation(self, count: int) -> MutableSequence[int]:
        items = array("i", np.arange(count, dtype=np.int32).tobytes())
        self.shuffle(items)
        return items

    def _draw(self, count: int) -> Array:
        self.num_draws += count
        return self._generator.randint(0, 2**32, count, dtype=np.uint32)
