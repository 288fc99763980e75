"""Feeding a prepared dataset's blocks to torch, straight from its memory-mapped Arrow buffers."""

import logging
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from torch.utils.data import Dataset, Sampler

from corpora.core.errors import OptionError
from corpora.core.ragged import Array, offsets_of
from corpora.core.shuffling import permutation
from corpora.training.block_loader import Block, Feeding, block_columns

logger = logging.getLogger("corpora")


class PreparedBlocks(Dataset[Block]):
    """The rows of a `datasets.Dataset` of blocks, as read-only numpy views."""

    def __init__(self, prepared: Any) -> None:
        self.prepared = prepared

    def __len__(self) -> int:
        return len(self.prepared)

    def __getitem__(self, index: int) -> Block:
        starts, chunks = self._chunks
        index = range(starts[-1])[index]  # as a list would: negative from the end, and an IndexError past it
        chunk = bisect_right(starts, index) - 1
        return {name: column[index - starts[chunk]] for name, column in chunks[chunk].items()}

    def __reduce__(self) -> Any:
        # Pickle only the dataset, which is stored as the names of its files. The views would be stored with their
        # content.
        return PreparedBlocks, (self.prepared,)

    @cached_property
    def _chunks(self) -> tuple[list[int], list[dict[str, Array]]]:
        batches = [batch for batch in self.prepared.data.to_batches() if len(batch)]
        return offsets_of([len(batch) for batch in batches]).tolist(), [block_columns(batch) for batch in batches]


class BlockOrder(Sampler[int]):
    """This rank's blocks: every `world_size`th of the epoch's order. No block is ever repeated to even the ranks."""

    def __init__(self, num_blocks: int, feeding: Feeding) -> None:
        self.num_blocks, self.feeding, self.epoch = num_blocks, feeding, 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return len(self._share())

    def __iter__(self) -> Iterator[int]:
        # This is a generator, so the epoch advances only once iteration starts. The loader also makes iterators that it
        # never starts.
        epoch, share = self.epoch, self._share()
        self.epoch += 1
        if share.stop < self.num_blocks:
            logger.info("Epoch %d leaves out %d blocks to keep the ranks in step.", epoch, self.num_blocks - share.stop)
        if self.feeding.shuffle:
            order = permutation(self.num_blocks, self.feeding.seed, epoch)
            yield from map(int, order[share.start : share.stop : share.step])
        else:
            yield from share

    def _share(self) -> range:
        rank, world_size = self.feeding.place()
        if not self.feeding.is_training:
            return range(rank, self.num_blocks, world_size)
        if self.num_blocks < world_size:
            raise OptionError(
                f"The split has {self.num_blocks} blocks for {world_size} ranks. Lower seq_len, or select more."
            )
        return range(rank, self.num_blocks - self.num_blocks % world_size, world_size)
