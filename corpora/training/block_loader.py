"""The torch `DataLoader` of blocks: their batches, the ranks' shares, and getting along with `accelerate`."""

from collections.abc import Iterator, Sequence
from dataclasses import MISSING, dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch.utils.data import DataLoader, IterableDataset

from corpora.core import ranks
from corpora.core.arrays import to_numpy
from corpora.core.options import option, require_positive, whole_number
from corpora.core.ragged import Array

Block = dict[str, Array]
Batch = dict[str, torch.Tensor]


@dataclass(frozen=True, kw_only=True)
class Feeding:
    """How an epoch's blocks are ordered, dealt to the ranks and workers, and batched."""

    batch_size: int = option(32, "The number of blocks in each rank's batch.")
    num_workers: int = option(4, "The number of torch's worker processes. With 0, this process reads the blocks.")
    seed: int = option(0, "The seed of the shuffle.")
    shuffle: bool = option(MISSING, "Shuffle anew for each epoch. By default, only a training split is shuffled.")
    buffer_size: int | None = option(
        None, "The blocks in each worker's shuffle buffer, when streaming. By default, about 8 million tokens."
    )
    is_training: bool
    """Set from the split's name. In training, all ranks take equally many steps. Otherwise every block is yielded."""
    rank: int | None = option(None, "This process's data-parallel rank. By default, that of torch.distributed.")
    world_size: int | None = option(None, "The number of data-parallel ranks. By default, that of torch.distributed.")

    def __post_init__(self) -> None:
        require_positive(batch_size=self.batch_size, buffer_size=self.buffer_size)
        whole_number("num_workers", self.num_workers, least=0)
        self.place()  # refuses a wrong rank before anything is downloaded

    def place(self) -> tuple[int, int]:
        """The rank and the world size. They are looked up at each call, since the process group may start later."""
        return ranks.resolve(self.rank, self.world_size)


def block_columns(batch: pa.RecordBatch) -> dict[str, Array]:
    """Each column of some blocks as a matrix, without a copy."""
    columns = zip(batch.schema.names, batch.columns, strict=True)
    return {name: to_numpy(column.flatten(), np.int32).reshape(len(batch), -1) for name, column in columns}


def collate(blocks: Sequence[Block]) -> Batch:
    columns = {name: np.array([block[name] for block in blocks], np.int64) for name in blocks[0]}
    if "position_ids" not in columns:  # give no mask with boundaries, or a model would attend across them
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

    # `accelerate` forces this pair of a getter and a setter on us. `accelerator.prepare` splits a loader among the
    # ranks unless it finds this attribute true, and ours is already split. It then sets the attribute, which is our
    # only sign that it was called.
    @property
    def _is_accelerate_prepared(self) -> bool:
        return self._feeding.place()[1] > 1

    @_is_accelerate_prepared.setter
    def _is_accelerate_prepared(self, value: bool) -> None:
        self._is_accelerated = value

    @cached_property
    def _accelerated(self) -> Any:
        """The batches as `accelerator.prepare` promises them: on the device, with gradients synced at the last one."""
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
