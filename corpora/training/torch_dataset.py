"""What torch and accelerate ask of a dataset, answered without importing either.

Neither library has a hook for what is needed here, so two members are not plain code. Each says what would break.
"""

import sys
from typing import Any

from corpora.core.errors import OptionError


class TorchDataset:
    """An `IterableDataset` whose items are whole batches, already split among `world_size` ranks."""

    @property
    def world_size(self) -> int:
        raise NotImplementedError

    @property  # type: ignore[misc]
    def __class__(self) -> type["TorchDataset"]:
        """Become an `IterableDataset` just when a `DataLoader` asks, since its `isinstance` reads this.

        Inheriting would cost every numpy user the seconds and the memory of importing torch. Registering at
        construction would miss a torch that is imported later, whose `DataLoader` would then ask for a length.
        """
        if iterable := getattr(sys.modules.get("torch.utils.data"), "IterableDataset", None):
            iterable.register(TorchDataset)
        return type(self)

    def set_epoch(self, epoch: int) -> None:
        """Nothing changes, since epochs follow from the step. Only a harmful use by accelerate is refused.

        accelerate, which a Trainer also uses, would silently split the batches by rank again, or stack them. This call
        is the only sign of it that a dataset gets, and carries no `DataLoader`, so that is taken from the caller's
        frame. Refusing every call would stop the training loops that call this on any dataset that has it.
        """
        caller = sys._getframe(1)
        if caller.f_globals.get("__name__", "").startswith("accelerate."):
            _refuse_second_split(self.world_size)
            _refuse_stacking(getattr(caller.f_locals.get("self"), "base_dataloader", None))


def _refuse_second_split(world_size: int) -> None:
    if world_size > 1:
        raise OptionError(
            f"accelerate would split these batches by rank, and the loader already does (world_size is {world_size}). "
            "With a Trainer, call loader.attach(trainer). Else leave the DataLoader out of accelerator.prepare."
        )


def _refuse_stacking(dataloader: Any) -> None:
    if dataloader is None or (dataloader.batch_size or 1) == 1:
        return
    # A collator of the user's own may join them, which is in order as long as one process reads them.
    collator = getattr(dataloader.collate_fn, "data_collator", dataloader.collate_fn)
    if dataloader.num_workers > 1 or getattr(collator, "__name__", "").startswith("default_"):
        raise OptionError(
            f"The loader gives whole batches, and this DataLoader would stack {dataloader.batch_size} of them into "
            "one. With a Trainer, call loader.attach(trainer). Else pass batch_size=None."
        )
