"""A loader inside torch's `DataLoader`, which takes a batch from each of its workers in turn."""

import sys
from collections.abc import Iterator, Mapping
from typing import Any

from corpora.core.errors import OptionError, warn
from corpora.core.shared_flag import SharedFlag
from corpora.training.batches import Batch, RankBatches
from corpora.training.saving import read_state, write_state


def worker_info() -> Any:
    """torch's description of this `DataLoader` worker; None in any other process."""
    data = sys.modules.get("torch.utils.data")
    return data.get_worker_info() if data else None


class WorkerBatches(Iterator[Batch]):
    """One worker's share of the batches: every `num_workers`-th one.

    A `StatefulDataLoader` takes this object's state with each batch, and keeps the state of the last batch consumed.
    """

    def __init__(self, batches: RankBatches, first: int, worker: int, num_workers: int, has_run: SharedFlag) -> None:
        self._batches, self._next, self._num_workers = batches, first + worker, num_workers
        self._has_run = has_run if worker == 0 else None
        self._is_restored = False
        # In version 1, a fresh worker that starts inside a step had a mapping as its `partial`. Keeping that shape for
        # the worker's whole life lets torch.distributed.checkpoint find the same keys in checkpoints of both versions.
        self._nest_partial = worker % batches.batches_per_step > 0

    def __next__(self) -> Batch:
        if not self._batches.has(self._next):
            raise StopIteration
        if self._has_run:
            if self._has_run.is_set() and not self._is_restored:
                warn(
                    f"A DataLoader's workers are starting from step {self._next // self._batches.batches_per_step} "
                    "once more, so batches repeat. Keep one iterator, or call loader.seek(step) before making another."
                )
            self._has_run.set()
            self._has_run = None
        batch = self._batches.batch(self._next)
        self._next += self._num_workers
        return batch

    def state_dict(self) -> dict[str, Any]:
        state = write_state(self._batches.state(self._next), self._batches.run, nest_partial=self._nest_partial)
        return {"turns": self._turns(), "next": state}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        number = self._batches.number_of(read_state(state_dict["next"], self._batches.run))
        if number is None or state_dict["turns"] != self._turns():
            raise OptionError(
                "A StatefulDataLoader's workers can only go on with as many workers, and the same batches. To change "
                "those, pass this state to the TokenLoader's own load_state_dict, and start a new StatefulDataLoader."
            )
        self._next, self._is_restored = number, True

    def _turns(self) -> list[int]:
        """The settings that decide which rows each worker reads. A saved state fits only if they are the same."""
        batches = self._batches
        split = [batches.batches_per_step, batches.world_size] if batches.batches_per_step > 1 else []
        return [self._num_workers, batches.run.global_batch_size, *split]
