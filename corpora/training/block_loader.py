"""The torch `DataLoader` of blocks: their batches, the ranks' shares, and getting along with `accelerate`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch.utils.data import DataLoader, IterableDataset

from corpora.core import ranks
from corpora.core.arrays import to_numpy
from corpora.core.options import require_positive, whole_number
from corpora.core.ragged import Array

Block = dict[str, Array]
Batch = dict[str, torch.Tensor]


@dataclass(frozen=True, kw_only=True)
class Feeding:
    """How an epoch's blocks are ordered, dealt to the ranks and workers, and batched."""

    batch_size: int = 32
    num_workers: int = 4
    seed: int = 0
    shuffle: bool
    buffer_size: int | None = None
    is_training: bool
    """Ranks must take the same number of steps. Otherwise, they must yield every block."""
    rank: int | None = None
    world_size: int | None = None

    def __post_init__(self) -> None:
        require_positive(batch_size=self.batch_size, buffer_size=self.buffer_size)
        whole_number("num_workers", self.num_workers, least=0)
        self.place()  # refuses a wrong rank before anything is downloaded

    def place(self) -> tuple[int, int]:
        """The rank and the world size as of now: a loader may well be made before the process group is."""
        return ranks.resolve(self.rank, self.world_size)


def block_columns(batch: pa.RecordBatch) -> dict[str, Array]:
    """Each column of some blocks as a matrix, without a copy."""
    columns = zip(batch.schema.names, batch.columns, strict=True)
    return {name: to_numpy(column.flatten(), np.int32).reshape(len(batch), -1) for name, column in columns}


def collate(blocks: Sequence[Block]) -> Batch:
    columns = {name: np.array([block[name] for block in blocks], np.int64) for name in blocks[0]}
    if "position_ids" not in columns:  # with a mask, a model would attend across the boundaries
        columns["attention_mask"] = np.ones_like(columns["input_ids"])
    return {name: torch.from_numpy(column) for name, column in columns.items()}


class BlockLoader(DataLoader[Block]):
    """What the `build_*dataloader` functions return. Each pass is the next epoch, unless `set_epoch` names one."""

    def __init__(self, dataset: Any, feeding: Feeding, sampler: Any = None) -> None:
        super().__init__(
            dataset,
            feeding.batch_size,
            sampler=sampler,
            num_workers=feeding.num_workers,
            collate_fn=collate,
            pin_memory=torch.cuda.is_available(),
        )
        self._feeding = feeding
        self._is_accelerated = False

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass that of `epoch`, as after loading a checkpoint."""
        order: Any = self.dataset if isinstance(self.dataset, IterableDataset) else self.sampler
        order.set_epoch(epoch)

    def __iter__(self) -> Iterator[Batch]:
        return iter(self._accelerated) if self._is_accelerated else self._batches()

    def _batches(self) -> Iterator[Batch]:
        return super().__iter__()

    # `accelerator.prepare` returns a loader with this mark as it is, and then sets the mark. It would split any other.
    @property
    def _is_accelerate_prepared(self) -> bool:
        return self._feeding.place()[1] > 1

    @_is_accelerate_prepared.setter
    def _is_accelerate_prepared(self, value: bool) -> None:
        self._is_accelerated = value

    @cached_property
    def _accelerated(self) -> Any:
        """The rest of what `prepare` promises: batches on the device, and gradients synced at the last one."""
        from accelerate import PartialState
        from accelerate.data_loader import prepare_data_loader

        whole = DataLoader(_Batches(self), batch_size=None)
        unsplit = {"num_processes": 1, "process_index": 0, "dispatch_batches": False}
        return prepare_data_loader(whole, PartialState().device, put_on_device=True, **unsplit)


class _Batches(IterableDataset[Batch]):
    def __init__(self, loader: BlockLoader) -> None:
        self.loader = loader

    def __iter__(self) -> Iterator[Batch]:
        return self.loader._batches()
