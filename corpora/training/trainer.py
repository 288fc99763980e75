"""A loader inside `transformers.Trainer`.

Left to itself, a Trainer batches its dataset again, has accelerate split it by rank, reads a batch ahead, and resumes
by reading everything up to the checkpoint. So the loader takes the place of its `DataLoader`, and a callback keeps the
state in each checkpoint's `trainer_state.json`.
"""

import copy
import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import torch
from transformers import TrainerCallback

from corpora.core.errors import OptionError
from corpora.training.batches import Batch
from corpora.training.saving import TRAINER_KEY

if TYPE_CHECKING:
    from corpora.training.loader import TokenLoader


def batch_split_of(trainer: Any, loader: "TokenLoader") -> tuple[int, int, int]:
    """A Trainer's data-parallel rank, world size and micro-batch size. Its step must be as large as the loader's."""
    args = trainer.args
    total = trainer.get_total_train_batch_size(args)
    world_size = total // (args.train_batch_size * args.gradient_accumulation_steps)
    if total != loader.global_batch_size:
        raise OptionError(
            f"The Trainer takes {total} rows a step (a batch of {args.train_batch_size}, gradient_accumulation_steps="
            f"{args.gradient_accumulation_steps}, {world_size} data-parallel ranks), but global_batch_size is "
            f"{loader.global_batch_size}. Make them equal."
        )
    if world_size == args.world_size:
        return args.process_index, world_size, args.train_batch_size
    if world_size != loader.world_size:
        raise OptionError(
            f"The Trainer's {args.world_size} processes make {world_size} data-parallel ranks. Pass "
            f"world_size={world_size} to the loader, and this process's data-parallel rank."
        )
    return loader.rank, world_size, args.train_batch_size


def install_loader(trainer: Any, loader: "TokenLoader", new_phase: bool) -> None:
    batches = LoaderCallback(loader, trainer.args, new_phase)

    def get_train_dataloader() -> LoaderCallback:
        # Add the callback as training starts, so that it runs last and records the steps that other callbacks skip.
        trainer.remove_callback(LoaderCallback)
        trainer.add_callback(batches)
        return batches

    trainer.get_train_dataloader = get_train_dataloader
    trainer.args.ignore_data_skip = True


class LoaderCallback(TrainerCallback):
    """Saves and loads the loader's state, and is also the iterable that the Trainer trains on.

    It is not a `DataLoader`, so accelerate does not split its batches by rank again.
    """

    def __init__(self, loader: "TokenLoader", args: Any, new_phase: bool) -> None:
        self._loader, self._args, self._new_phase = loader, args, new_phase
        self._start: dict[str, Any] | None = None

    def __iter__(self) -> Iterator[Batch]:
        """Yield the micro-batches. The loader advances with the Trainer's steps, even if workers have read further."""
        loader, expected = self._loader, None
        while loader.step != loader.num_steps:
            # Start reading at the first step, and start again if a callback has skipped steps.
            if loader.step != expected:
                batches = self._read_ahead()
            loader.skip()
            expected = loader.step
            yield from itertools.islice(batches, self._args.gradient_accumulation_steps)

    def _read_ahead(self) -> Iterator[Batch]:
        args, ahead = self._args, copy.copy(self._loader)
        ahead.seek(ahead.step)  # gives the copy its own flag, so that its workers do not mark the loader
        return iter(
            torch.utils.data.DataLoader(
                ahead,
                batch_size=None,
                num_workers=args.dataloader_num_workers,
                pin_memory=args.dataloader_pin_memory and args.device.type != "cpu",
                prefetch_factor=args.dataloader_prefetch_factor,
                multiprocessing_context=getattr(args, "dataloader_multiprocessing_context", None),
                # With a generator of its own, starting the workers leaves the model's random numbers as they were.
                generator=torch.Generator(),
            )
        )

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        loader = self._loader
        self._start = self._start or loader.state_dict()
        saved = state.stateful_callbacks.get(TRAINER_KEY)
        if state.global_step and not saved and not self._start["step"]:
            raise OptionError(
                f"The checkpoint of step {state.global_step} holds no TokenLoader state, so the data would start "
                "again. Call loader.seek(step) or loader.load_state_dict(state) before training."
            )
        loader.load_state_dict(saved or self._start, new_phase=self._new_phase)
        if loader.num_steps is not None and loader.num_steps - loader.step < state.max_steps - state.global_step:
            raise OptionError(
                f"max_steps is {state.max_steps:,}, but max_epochs ends the data after "
                f"{state.global_step + loader.num_steps - loader.step:,}. Lower the one, or raise the other."
            )

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        state.stateful_callbacks[TRAINER_KEY] = self._loader.state_dict()

    def on_log(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        """Record the state again before a checkpoint, since a callback that saw a loss spike may have skipped steps."""
        if control.should_save:
            self.on_step_end(args, state, control)
