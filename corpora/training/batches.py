"""One rank's batches through a run, numbered so that any process can read any of them."""

import math
from dataclasses import dataclass
from typing import Any

from corpora.core.errors import OptionError
from corpora.training.run import TrainingRun
from corpora.training.state import Partial, State

Batch = dict[str, Any]


@dataclass(frozen=True)
class RankBatches:
    """Batch `n` is micro-batch `n % batches_per_step` of step `n // batches_per_step`."""

    run: TrainingRun
    rank: int
    world_size: int
    micro_batch_size: int | None
    cu_seqlens: bool
    shift_labels: bool
    as_torch: bool

    def __post_init__(self) -> None:
        size = self.run.global_batch_size
        if size % self.world_size:
            raise OptionError(
                f"global_batch_size is {size}, which a world_size of {self.world_size} does not divide. "
                f"Use a multiple of {self.world_size}, such as {math.ceil(size / self.world_size) * self.world_size}."
            )
        if self._rows_per_rank % self._rows_per_batch:
            raise OptionError(
                f"micro_batch_size is {self.micro_batch_size}, which does not divide each rank's {self._rows_per_rank} "
                f"rows (global_batch_size={size} over world_size={self.world_size}). Use one that does."
            )
        if self.cu_seqlens and self._rows_per_rank * self.run.settings.seq_len >= 2**31:
            raise OptionError("cu_seqlens are int32, and a rank's slice has 2**31 tokens or more. Use a smaller batch.")

    @property
    def batches_per_step(self) -> int:
        return self._rows_per_rank // self._rows_per_batch

    def rows(self, step: int) -> range:
        return self.run.rows(step, self.rank, self.world_size)

    def read(self, rows: range) -> Batch:
        batch = self.run.batch(rows, cu_seqlens=self.cu_seqlens, shift_labels=self.shift_labels)
        if self.as_torch:
            import torch

            return {name: torch.from_numpy(values) for name, values in batch.items()}
        return batch

    def has(self, number: int) -> bool:
        return self.run.num_steps is None or number < self.run.num_steps * self.batches_per_step

    def batch(self, number: int) -> Batch:
        step, part = divmod(number, self.batches_per_step)
        return self.read(self.rows(step)[part * self._rows_per_batch : (part + 1) * self._rows_per_batch])

    def state(self, number: int) -> State:
        """The state before a batch. For a number past the last batch, it is the state at the end of the run."""
        step, part = divmod(number, self.batches_per_step)
        if self.run.num_steps is not None and step >= self.run.num_steps:
            return self.run.state(self.run.num_steps)
        return self.run.state(step, Partial(self.world_size, part * self._rows_per_batch) if part else None)

    def number_of(self, state: State) -> int | None:
        """The number of the batch that follows a state. None if it is inside a step that is now split differently."""
        number = state.step * self.batches_per_step
        if state.partial is None:
            return number
        part, odd_rows = divmod(state.partial.rows, self._rows_per_batch)
        return number + part if not odd_rows and self.state(number + part) == state else None

    @property
    def _rows_per_rank(self) -> int:
        return self.run.global_batch_size // self.world_size

    @property
    def _rows_per_batch(self) -> int:
        return self.micro_batch_size or self._rows_per_rank
