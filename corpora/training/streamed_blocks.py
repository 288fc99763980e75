"""Feeding blocks to torch as they are read: each rank and worker streams its own units."""

import logging
import math
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import count, islice
from typing import Any

import numpy as np
import torch
import torch.distributed as distributed
from torch.utils.data import IterableDataset, get_worker_info

from corpora.core import ranks
from corpora.core.accounting import Ledger, empty_result
from corpora.core.errors import DataError, unknown, warn
from corpora.core.shuffling import permutation
from corpora.pipeline import Pipeline
from corpora.training.block_loader import Batch, Block, BlockLoader, Feeding, block_columns

logger = logging.getLogger("corpora")

BUFFER_TOKENS = 1 << 23
LEAST_QUIET_COVERAGE = 0.9


class StreamedBlocks(IterableDataset[Block]):
    """The blocks of one rank's and one worker's share of the units."""

    def __init__(self, pipeline: Pipeline, split: str, feeding: Feeding) -> None:
        if split not in pipeline.source.splits():
            raise unknown("split", split, pipeline.source.splits())
        self.pipeline, self.split, self.feeding = pipeline, split, feeding
        self.units = pipeline.units(split, streaming=True)
        if not self.units:
            raise empty_result(f"The split {split}", Ledger())
        if pipeline.source.is_local:
            # Stamp each file, which records its version in this process. The workers would forget it with each epoch.
            for _ in pipeline.source.stamped_inputs(split):
                pass
        pipeline.chain.prepare()
        self._watches = pipeline.watches()
        seq_len = pipeline.schema.field("input_ids").type.list_size
        self.buffer_size = feeding.buffer_size or math.ceil(BUFFER_TOKENS / seq_len)
        self.epoch = 0
        self.place = (0, 1)
        """The rank and the world size. The loader sets them, since a spawned worker is in no process group."""

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __iter__(self) -> Iterator[Block]:
        info = get_worker_info()
        worker, num_workers = (info.id, info.num_workers) if info else (0, 1)
        rank, world_size = self.place
        seed, num_units = (self.feeding.seed, self.epoch), len(self.units)
        order = permutation(num_units, *seed) if self.feeding.shuffle else np.arange(num_units)
        # With more ranks than units, those that read the same unit take turns at its blocks.
        turn, first = divmod(rank, num_units)
        num_turns = len(range(first, world_size, num_units))
        blocks = self._read(order[first::world_size][worker::num_workers].tolist())
        blocks = islice(blocks, turn, None, num_turns)
        return _shuffled(blocks, self.buffer_size, (*seed, rank, worker)) if self.feeding.shuffle else blocks

    def _read(self, numbers: list[int]) -> Iterator[Block]:
        ledger = Ledger()
        try:
            for number in numbers:
                for table in self.pipeline.tables(self.units[number], ledger):
                    self._watches.check(ledger, is_final=False)
                    for batch in filter(len, table.to_batches()):
                        columns = block_columns(batch)
                        yield from ({name: rows[row] for name, rows in columns.items()} for row in range(len(batch)))
        finally:
            if numbers:
                logger.info("The ledger of this process's stream:\n%s", ledger)
        self._watches.check(ledger, is_final=len(numbers) == len(self.units))
        if len(numbers) == len(self.units) and not ledger.tokens_written:
            raise empty_result(f"The split {self.split}", ledger)


class StreamLoader(BlockLoader):
    """Joins the workers' batches, and keeps the ranks of a training run in step."""

    dataset: StreamedBlocks

    def _batches(self) -> Iterator[Batch]:
        _, world_size = self.dataset.place = self._feeding.place()
        batches = _refilled(super()._batches(), self._feeding.batch_size)
        self.dataset.epoch += 1  # advance only now, after the workers have copied the dataset
        if world_size == 1:
            return self._not_empty(batches)
        if not self._feeding.is_training:
            return batches
        _warn_if_uneven(len(self.dataset.units), world_size)
        return self._in_step(batches) if ranks.process_group() else batches

    def _not_empty(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        """Raise if there is no batch at all, or a training loop would spin. No single worker can tell that."""
        first = next(batches, None)
        if first is None:
            raise DataError(
                f"The split {self.dataset.split} is empty: no unit fills a block. Lower seq_len, or select more. With "
                "num_workers=0, this message says what was dropped."
            )
        yield first
        yield from batches

    def _in_step(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        """Stop as soon as any rank has no batch: the others would wait for its gradients forever."""
        for step in count():
            batch = next(batches, None)
            all_have_one = torch.tensor(int(batch is not None), device="cpu")
            distributed.all_reduce(all_have_one, distributed.ReduceOp.MIN, self._group)
            if not all_have_one and not step:
                raise DataError(
                    "A rank's units hold no block, so no step can be taken. Select more, or pass streaming=False."
                )
            if batch is None:
                return
            if not all_have_one:
                logger.info("Another rank has run out of blocks, so this one leaves the rest of its units unread.")
                return
            yield batch

    @cached_property
    def _group(self) -> Any:
        """A CPU process group for `_in_step`, so that it never waits for the GPU or upsets the model's collectives."""
        return distributed.new_group(backend="gloo")


def _shuffled(blocks: Iterator[Block], buffer_size: int, seed: tuple[int, ...]) -> Iterator[Block]:
    """Fill a buffer, yield a random half of it, and fill it again."""
    buffer: list[Block] = []
    num_rounds = 0
    while True:
        # Copy each block, or one that stays in the buffer would keep its whole table in memory.
        more = islice(blocks, buffer_size - len(buffer))
        buffer += ({name: row.copy() for name, row in block.items()} for block in more)
        buffer = [buffer[index] for index in permutation(len(buffer), *seed, num_rounds).tolist()]
        if len(buffer) < buffer_size:
            yield from buffer
            return
        yield from buffer[buffer_size // 2 :]
        del buffer[buffer_size // 2 :]
        num_rounds += 1


def _refilled(batches: Iterable[Batch], batch_size: int) -> Iterator[Batch]:
    """Join the short batches on which the workers end, so that at most one batch of an epoch is short."""
    short = []
    for batch in batches:
        if len(batch["input_ids"]) == batch_size:
            yield batch
        else:
            short.append(batch)
    if short:
        joined = {name: torch.cat([batch[name] for batch in short]) for name in short[0]}
        for start in range(0, len(joined["input_ids"]), batch_size):
            yield {name: column[start : start + batch_size] for name, column in joined.items()}


def _warn_if_uneven(num_units: int, world_size: int) -> None:
    # The smallest share of any rank, in units. With more ranks than units, it is a fraction of the most shared unit.
    smallest_share = num_units // world_size if num_units >= world_size else 1 / math.ceil(world_size / num_units)
    coverage = smallest_share * world_size / num_units
    if coverage < LEAST_QUIET_COVERAGE:
        warn(
            f"{num_units} units do not divide among {world_size} ranks, which all stop when the first runs out, so an "
            f"epoch covers about {coverage:.0%} of the split. Select a multiple of {world_size} shards, or pass "
            "streaming=False."
        )
