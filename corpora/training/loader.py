"""`TokenLoader`: one rank's view of a run, and how far it has come."""

import inspect
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, Literal, NoReturn

from numpy.typing import DTypeLike

from corpora.core import ranks
from corpora.core.errors import OptionError, unknown, warn
from corpora.core.options import whole_number
from corpora.core.shared_flag import SharedFlag
from corpora.training import tracing
from corpora.training.dcp_keys import extend_planner
from corpora.training.plan import RunDescription, describe
from corpora.training.run import TrainingRun
from corpora.training.saving import read_checkpoint, read_state, write_state
from corpora.training.settings import make_settings, switch
from corpora.training.torch_dataset import TorchDataset
from corpora.training.walk import Batch, RankBatches
from corpora.training.workers import WorkerBatches, worker_info


class TokenLoader(TorchDataset):
    """Training batches that are a pure function of the sources, the settings, the seed and the step.

    `sources` is a build, other programs' token files, or `{path: weight}`. Each source's documents are shuffled
    across its shards, anew each epoch, and packed into rows of `seq_len` tokens. Of each step's `global_batch_size`
    rows, rank r gets rows `[r * b, (r + 1) * b)`. docs/token-loader.md describes every option.

        loader = TokenLoader({"web": 3, "code": 1}, seq_len=1024, global_batch_size=512)
        for batch in loader:
            ...
    """

    def __init__(
        self,
        sources: Any,
        seq_len: int = 1024,
        global_batch_size: int = 512,
        rank: int | None = None,
        world_size: int | None = None,
        seed: int = 0,
        *,
        micro_batch_size: int | None = None,
        shuffle: bool = True,
        boundaries: bool = True,
        cu_seqlens: bool = False,
        return_tensors: Literal["np", "pt"] = "np",
        weight_changes: Mapping[int, Mapping[Any, float]] | None = None,
        max_epochs: float | Mapping[Any, float] | None = None,
        eos_id: int | None = None,
        dtype: DTypeLike | Mapping[Any, DTypeLike] | None = None,
        **others: NoReturn,
    ) -> None:
        if others:
            raise unknown("option", next(iter(others)), list(inspect.signature(TokenLoader).parameters)[:-1])
        if return_tensors not in ("np", "pt"):
            raise unknown("return_tensors", return_tensors, ("np", "pt"))
        cu_seqlens = switch("cu_seqlens", cu_seqlens)
        if micro_batch_size is not None:
            micro_batch_size = whole_number("micro_batch_size", micro_batch_size, least=1)
        self._assumes_one_rank = world_size is None and ranks.process_group() is None
        rank, world_size = ranks.resolve(rank, world_size)
        settings, opened = make_settings(
            sources,
            seq_len=seq_len,
            seed=seed,
            shuffle=shuffle,
            boundaries=boundaries,
            weight_changes=weight_changes,
            max_epochs=max_epochs,
            eos_id=eos_id,
            dtype=dtype,
        )
        self._opened = TrainingRun.start(settings, opened, global_batch_size)
        self._walk = RankBatches(self._opened, rank, world_size, micro_batch_size, cu_seqlens, return_tensors == "pt")
        self._next = 0
        """The number, in the walk, of the batch that iteration gives next."""
        self._went_to_workers = SharedFlag()
        extend_planner()  # here too, since a StatefulDataLoader's workers make their states in other processes

    @property
    def seq_len(self) -> int:
        """The tokens in a row."""
        return self._walk.run.settings.seq_len

    @property
    def global_batch_size(self) -> int:
        """The rows in a step, over all ranks."""
        return self._walk.run.global_batch_size

    @property
    def rank(self) -> int:
        """The data-parallel rank whose slice it gives. After `attach`, the Trainer's."""
        return self._walk.rank

    @property
    def world_size(self) -> int:
        """The number of slices in a step. After `attach`, the Trainer's."""
        return self._walk.world_size

    @property
    def step(self) -> int:
        """The step that iteration gives next, or is in the middle of."""
        return self._position() // self._walk.batches_per_step

    @property
    def steps_per_epoch(self) -> int:
        """The whole steps in one pass over the source. For a mixture, those before any source starts its second."""
        return self._walk.run.steps_per_epoch()

    @property
    def num_steps(self) -> int | None:
        """The step at which `max_epochs` ends the run; None if it has no end."""
        return self._walk.run.num_steps

    def __getitem__(self, step: int) -> Batch:
        """This rank's whole slice of a step. It does not move the loader."""
        self._require_ranks()
        return self._walk.read(self._walk.rows(step))

    def __iter__(self) -> Iterator[Batch]:
        """The batches from the next one on, across epochs. In a `DataLoader`'s worker, that worker's share of them."""
        self._require_ranks()
        if worker := worker_info():
            return WorkerBatches(self._walk, self._next, worker.id, worker.num_workers, self._went_to_workers)
        return self._batches()

    def attach(self, trainer: Any, *, new_phase: bool = False) -> None:
        """Feed a `transformers.Trainer`, with its ranks and micro-batches, and keep the state in its checkpoints."""
        from corpora.training.trainer import feed, split_of

        rank, world_size, micro_batch_size = split_of(trainer, self)
        walk = replace(self._walk, rank=rank, world_size=world_size, micro_batch_size=micro_batch_size)
        self._move(walk, self.step * walk.batches_per_step)
        self._assumes_one_rank = False
        feed(trainer, self, new_phase)

    def state_dict(self, *, step: int | None = None) -> dict[str, Any]:
        """A small JSON value, the same on every rank: the state before the next batch, or else before `step`."""
        extend_planner()
        state = self._walk.state(self._position()) if step is None else self._walk.run.state(step)
        return write_state(state, self._walk.run)

    def load_state_dict(self, state_dict: Mapping[str, Any], *, new_phase: bool = False) -> None:
        """Go on from the row at which a state was saved, with any world size and batch size. Nothing is replayed.

        Other sources or settings are refused, unless `new_phase` says to go on with them from here.
        """
        state = read_state(state_dict, self._walk.run)
        # An earlier state may have made the run cover whole folders, which this state need not do.
        run = self._walk.run if self._walk.run.settings == state.settings else self._opened
        walk = replace(self._walk, run=run.resumed(state, new_phase))
        walk.run.checked(state.step, or_end=True)
        number = walk.number_of(state)
        if number is None:
            warn(
                f"The state was saved in the middle of step {state.step}, which is now cut into other micro-batches. "
                "That step starts again."
            )
        self._move(walk, state.step * walk.batches_per_step if number is None else number)

    def load_checkpoint(self, folder: str | os.PathLike[str], key: str, *, new_phase: bool = False) -> None:
        """Load the state that `torch.distributed.checkpoint` saved under `key`. Call it on every rank.

        Unlike `dcp.load`, it can start a new phase, and it takes a `StatefulDataLoader`'s state too.
        """
        self.load_state_dict(read_checkpoint(folder, key), new_phase=new_phase)

    def seek(self, step: int) -> None:
        """Make `step` the next one."""
        self.load_state_dict(self.state_dict(step=step))

    def skip(self, steps: int = 1) -> None:
        """Pass over some steps without reading them. One that has begun counts as the first."""
        if whole_number("The number of steps to skip", steps, least=0):
            self.seek(self.step + steps)

    def trace(self, step: int) -> list[tracing.TracedSpan]:
        """The spans of documents that fill this rank's slice of a step, in order."""
        return tracing.trace(self._walk.run, self._walk.rows(step))

    def decode(self, step: int, *, tokenizer: Any = None) -> list[str]:
        """The text of each span of `trace(step)`. The tokenizer defaults to the one that a build records."""
        return tracing.decode(self._walk.run, self._walk.rows(step), tokenizer)

    def find(self, doc_id: str, epoch: int = 0, *, source: Any = None) -> list[int]:
        """The steps that hold a document, on any rank, in an epoch of its source."""
        return tracing.find(self._walk.run, doc_id, epoch, source)

    def describe(self, steps: int | None = None) -> RunDescription:
        """Each source's share, tokens and epochs in a run of `steps`; by default `num_steps`, else one epoch."""
        return describe(self._walk.run, steps)

    def __repr__(self) -> str:
        names = ", ".join(str(source.name) for source in self._walk.run.by_identity.values())
        return (
            f"<TokenLoader of {names}: {self.global_batch_size} rows of {self.seq_len} tokens a step, "
            f"rank {self.rank} of {self.world_size}>"
        )

    def _batches(self) -> Iterator[Batch]:
        while self._walk.has(self._next):
            batch = self._walk.batch(self._next)
            self._next += 1
            yield batch

    def _move(self, walk: RankBatches, number: int) -> None:
        self._walk, self._next = walk, number
        if not worker_info():
            self._went_to_workers = SharedFlag()

    def _position(self) -> int:
        if self._went_to_workers.is_set() and not worker_info():
            raise OptionError(
                "A DataLoader's workers read from copies of this loader, so it does not know how far training has "
                "come. Say so with state_dict(step=...) or seek(step), or save a StatefulDataLoader's state."
            )
        return self._next

    def _require_ranks(self) -> None:
        if self._assumes_one_rank and (group := ranks.process_group()) and group[1] > 1:
            raise OptionError(
                "This loader was made before torch.distributed was initialized, so every rank would get the same "
                "batches. Make it afterwards, or pass rank and world_size."
            )
