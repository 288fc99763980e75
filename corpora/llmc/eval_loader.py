"""llm.c's loader for multiple choice: batches with a row for each completion, and the scoring of their losses."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from corpora.core.errors import OptionError
from corpora.core.options import whole_number
from corpora.core.ragged import Array
from corpora.io.binary import Location
from corpora.llmc.evalfiles import COMPLETIONS, EvalFile


class EvalBatch(NamedTuple):
    """One batch of an `EvalLoader`, as fresh int64 arrays. Unused cells are 0.

    Row `4 * s + c` holds completion `c` of the batch's example number `s`.

    Args:
        inputs: B x T. The context, and then the completion.
        targets: B x T. The completion, one column to the left of its place in `inputs`.
        mask: B x T. 1 where `targets` holds the completion.
        label: The number of the right completion, for each example in the batch.

    >>> inputs, targets, mask, label = loader.next_batch()  # doctest: +SKIP
    """

    inputs: Array
    targets: Array
    mask: Array
    label: Array


class EvalLoader:
    """One rank's share of an eval file, `B // 4` examples at a time, in the C loader's order.

    Opening checks the whole file, and that every row fits `T`. Iterating starts anew, and gives `num_batches` batches.

    Args:
        filename: An eval file, as `write_evalfile` and `corpora evalfile` write them.
        B: The number of rows in a batch. Each example takes four.
        T: The number of tokens in a row.
        process_rank: This process's rank, from 0.
        num_processes: The number of ranks.

    >>> loader = EvalLoader("hellaswag_val.bin", B=8, T=1024)  # doctest: +SKIP
    >>> correct = sum(loader.stat_losses(losses_of(batch)) for batch in loader)  # doctest: +SKIP
    """

    B: int
    T: int
    process_rank: int
    num_processes: int
    num_examples: int
    """The number of examples in the file, for all ranks together."""
    num_batches: int
    """The number of batches. It is the same on every rank, to keep ranks in step, so the last ones may be empty."""

    def __init__(self, filename: Location, B: int, T: int, process_rank: int = 0, num_processes: int = 1) -> None:
        self.B, self.T = whole_number("B", B, least=COMPLETIONS), whole_number("T", T, least=1)
        self.num_processes = whole_number("num_processes", num_processes, least=1)
        self.process_rank = whole_number("process_rank", process_rank, least=0, most=self.num_processes - 1)
        self._file = EvalFile(filename)
        if (longest := self._file.lengths.max()) > self.T:
            raise OptionError(
                f"T={self.T} is too short for {filename}: the context and a completion of example "
                f"{self._file.lengths.argmax():,} take {longest:,} tokens. Pass a T of at least {longest}."
            )
        self.num_examples = len(self._file)
        per_rank = math.ceil(self.num_examples / self.num_processes)
        self.num_batches = math.ceil(per_rank / (self.B // COMPLETIONS))
        first = self.process_rank * per_rank
        self._share = range(first, min(first + per_rank, self.num_examples))
        self.reset()

    def reset(self) -> None:
        """Go back to this rank's first example."""
        self._waiting = self._share
        self._last: tuple[Array, Array] | None = None

    def next_batch(self) -> EvalBatch:
        """The next batch. Once this rank's examples are used up, batches are empty."""
        slots = self.B // COMPLETIONS
        examples = [self._file[index] for index in self._waiting[:slots]]
        self._waiting = self._waiting[slots:]
        inputs, targets, mask = np.zeros((3, self.B, self.T), np.int64)
        for slot, (_, context, completions) in enumerate(examples):
            for row, completion in enumerate(completions, slot * COMPLETIONS):
                start, stop = len(context), len(context) + len(completion)
                inputs[row, :start] = context
                inputs[row, start:stop] = targets[row, start - 1 : stop - 1] = completion
                mask[row, start - 1 : stop - 1] = 1
        label = np.array([example.label for example in examples], np.int64)
        self._last = mask[: len(examples) * COMPLETIONS].astype(bool), label.copy()  # the caller may change the batch
        return EvalBatch(inputs, targets, mask, label)

    def stat_losses(self, losses: Any) -> int:
        """Count the examples of the last batch that the model got right.

        The model's choice is the completion with the lowest mean loss, or the first of several equal ones. A completion
        whose mean is NaN is never chosen.

        Args:
            losses: The loss of each of the B x T targets, as an array or a tensor.
        """
        if self._last is None:
            raise OptionError("stat_losses scores the last batch, and there is none yet. Call next_batch first.")
        mask, label = self._last
        # A torch tensor may be on a GPU, in bfloat16 or part of a graph.
        values = np.asarray(losses.detach().float().cpu() if hasattr(losses, "detach") else losses, np.float32)
        if values.shape not in ((self.B, self.T), (self.B * self.T,)):
            raise OptionError(f"losses has the shape {values.shape}. Give a loss for each target: {(self.B, self.T)}.")
        masked = np.where(mask, values.reshape(self.B, self.T)[: len(mask)], np.float32(0))
        with np.errstate(invalid="ignore", over="ignore"):
            # Use `cumsum`, which adds from left to right as C does. `sum` adds in pairs, and could change a near tie.
            totals = masked.cumsum(axis=1)[:, -1]
            means = (totals / mask.sum(axis=1, dtype=np.float32)).reshape(-1, COMPLETIONS)
        is_lowest = means == np.fmin.reduce(means, axis=1, keepdims=True)
        winners = np.where(is_lowest.any(axis=1), is_lowest.argmax(axis=1), -1)
        return int((winners == label).sum())

    def __len__(self) -> int:
        return self.num_batches

    def __iter__(self) -> Iterator[EvalBatch]:
        self.reset()
        return (self.next_batch() for _ in range(self.num_batches))
