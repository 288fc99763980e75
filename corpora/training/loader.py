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
from corpora.training.batches import Batch, RankBatches
from corpora.training.dcp_keys import extend_planner
from corpora.training.description import RunDescription, describe
from corpora.training.run import TrainingRun
from corpora.training.saving import read_checkpoint, read_state, write_state
from corpora.training.settings import make_settings, switch
from corpora.training.torch_dataset import TorchDataset
from corpora.training.workers import WorkerBatches, worker_info


class TokenLoader(TorchDataset):
    """Training batches that are a pure function of the sources, the settings, the seed and the step.

    Each source's documents are shuffled across its shards, anew each epoch, and packed into rows. A batch is a dict of
    `input_ids`, `labels` and `position_ids`. docs/reference/token-loader.md has the details.

    Args:
        sources: A build or other token files; a list of builds, which are weighted by size; or `{path: weight}`.
        seq_len: The tokens in a row.
        global_batch_size: The rows in a step, over all ranks.
        rank: Which slice of each step this loader gives. By default, the rank of `torch.distributed`.
        world_size: The number of equal slices. By default, the world size of `torch.distributed`.
        seed: Decides each epoch's order.
        micro_batch_size: Iterate over a rank's slice in batches of this many rows.
        shuffle: `False` keeps the stored order. `"rows"` also shuffles the rows, which spreads long documents.
        boundaries: Restart the positions at each document, and mask the labels that would cross into the next one.
        shift_labels: Make `labels[i]` the token after `input_ids[i]`, for models that do not shift them.
        cu_seqlens: Add the offsets of the documents in the flattened batch, for variable-length attention.
        return_tensors: `"np"` for numpy, or `"pt"` for torch.
        weight_changes: `{number of tokens: {path: weight}}`, for weights that change during the run.
        max_epochs: A cap on the passes over every source, or `{path: cap}`.
        eos_id: The separator at which files that store no boundaries are cut into documents.
        eos: `"before"` makes the separator the first token of a document, as a BOS is.
        dtype: The type of the ids in files without a header, or `{path: dtype}`.

    Example:
        >>> loader = corpora.TokenLoader({"web": 3, "code": 1}, seq_len=1024, global_batch_size=512)  # doctest: +SKIP
        >>> next(iter(loader))["input_ids"].shape  # doctest: +SKIP
        (512, 1024)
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
        shuffle: bool | Literal["rows"] = True,
        boundaries: bool = True,
        shift_labels: bool = False,
        cu_seqlens: bool = False,
        return_tensors: Literal["np", "pt"] = "np",
        weight_changes: Mapping[int, Mapping[Any, float]] | None = None,
        max_epochs: float | Mapping[Any, float] | None = None,
        eos_id: int | None = None,
        eos: Literal["after", "before"] | None = None,
        dtype: DTypeLike | Mapping[Any, DTypeLike] | None = None,
        **others: NoReturn,
    ) -> None:
        if others:
            raise unknown("option", next(iter(others)), list(inspect.signature(TokenLoader).parameters)[:-1])
        if return_tensors not in ("np", "pt"):
            raise unknown("return_tensors", return_tensors, ("np", "pt"))
        cu_seqlens, shift_labels = switch("cu_seqlens", cu_seqlens), switch("shift_labels", shift_labels)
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
            eos=eos,
            dtype=dtype,
        )
        self._fresh_run = TrainingRun.start(settings, opened, global_batch_size)
        self._batches = RankBatches(
            self._fresh_run, rank, world_size, micro_batch_size, cu_seqlens, shift_labels, return_tensors == "pt"
        )
        self._next = 0
        """The number of the batch that iteration gives next."""
        self._went_to_workers = SharedFlag()
        # `state_dict` calls this too, but under a StatefulDataLoader that method may run only in the workers.
        extend_planner()

    @property
    def seq_len(self) -> int:
        """The tokens in a row."""
        return self._batches.run.settings.seq_len

    @property
    def global_batch_size(self) -> int:
        """The rows in a step, over all ranks."""
        return self._batches.run.global_batch_size

    @property
    def rank(self) -> int:
        """The data-parallel rank whose slice the loader gives. After `attach`, it is the Trainer's rank."""
        return self._batches.rank

    @property
    def world_size(self) -> int:
        """The number of slices in a step. After `attach`, it is the Trainer's number of data-parallel ranks."""
        return self._batches.world_size

    @property
    def step(self) -> int:
        """The step that iteration gives next, or is in the middle of."""
        return self._position() // self._batches.batches_per_step

    @property
    def steps_per_epoch(self) -> int:
        """The whole steps in one pass over the source. For a mixture, those before any source starts its second."""
        return self._batches.run.steps_per_epoch()

    @property
    def num_steps(self) -> int | None:
        """The step at which `max_epochs` ends the run; None if it has no end."""
        return self._batches.run.num_steps

    def __getitem__(self, step: int) -> Batch:
        """This rank's whole slice of a step. It does not move the loader."""
        self._require_ranks()
        return self._batches.read(self._batches.rows(step))

    def __iter__(self) -> Iterator[Batch]:
        """The batches from the next one on, across epochs. In a `DataLoader`'s worker, that worker's share of them."""
        self._require_ranks()
        if worker := worker_info():
            return WorkerBatches(self._batches, self._next, worker.id, worker.num_workers, self._went_to_workers)
        return self._iterate()

    def attach(self, trainer: Any, *, new_phase: bool = False) -> None:
        """Feed a `transformers.Trainer`, with its ranks and micro-batches, and keep the state in its checkpoints.

        Args:
            trainer: A Trainer whose step has `global_batch_size` rows.
            new_phase: Resume a checkpoint that was saved with other sources or settings.

        Example:
            >>> loader.attach(trainer)  # doctest: +SKIP
            >>> trainer.train(resume_from_checkpoint=True)  # doctest: +SKIP
        """
        from corpora.training.trainer import batch_split_of, install_loader

        if self._batches.shift_labels:
            raise OptionError("The models of transformers shift the labels themselves. Leave shift_labels out.")
        rank, world_size, micro_batch_size = batch_split_of(trainer, self)
        batches = replace(self._batches, rank=rank, world_size=world_size, micro_batch_size=micro_batch_size)
        self._move(batches, self.step * batches.batches_per_step)
        self._assumes_one_rank = False
        install_loader(trainer, self, new_phase)

    def state_dict(self, *, step: int | None = None) -> dict[str, Any]:
        """The loader's state, as a small JSON value that is the same on every rank.

        Args:
            step: Give the state before this step. By default, it is the state before the next batch.

        Example:
            >>> torch.save({"model": model.state_dict(), "data": loader.state_dict()}, path)  # doctest: +SKIP
        """
        extend_planner()
        state = self._batches.state(self._position()) if step is None else self._batches.run.state(step)
        return write_state(state, self._batches.run)

    def load_state_dict(self, state_dict: Mapping[str, Any], *, new_phase: bool = False) -> None:
        """Go on from the row at which a state was saved, with any world size and batch size. Nothing is replayed.

        Args:
            state_dict: What `state_dict` gave, a `StatefulDataLoader`'s state, or a Trainer's `trainer_state.json`.
            new_phase: Go on with this loader's sources and settings. Without it, any that differ are refused.

        Example:
            >>> loader.load_state_dict(torch.load(path)["data"])  # doctest: +SKIP
        """
        state = read_state(state_dict, self._batches.run)
        # An earlier state may have made the run cover whole folders, which this state need not do.
        run = self._batches.run if self._batches.run.settings == state.settings else self._fresh_run
        batches = replace(self._batches, run=run.resumed(state, new_phase))
        batches.run.checked_step(state.step, or_end=True)
        number = batches.number_of(state)
        if number is None:
            warn(
                f"The state was saved in the middle of step {state.step}, which is now cut into other micro-batches. "
                "That step starts again."
            )
        self._move(batches, state.step * batches.batches_per_step if number is None else number)

    def load_checkpoint(self, folder: str | os.PathLike[str], key: str, *, new_phase: bool = False) -> None:
        """Load the state that `torch.distributed.checkpoint` saved under `key`. Call it on every rank.

        Unlike `dcp.load`, it can start a new phase, and it takes a `StatefulDataLoader`'s state too.

        Args:
            folder: The checkpoint's folder.
            key: The loader's key in what was saved. Join nested keys with dots.
            new_phase: As in `load_state_dict`.

        Example:
            >>> loader.load_checkpoint("checkpoint", "data", new_phase=True)  # doctest: +SKIP
        """
        self.load_state_dict(read_checkpoint(folder, key), new_phase=new_phase)

    def seek(self, step: int) -> None:
        """Make `step` the next step, as in `loader.seek(1000)`. Nothing is read on the way."""
        self.load_state_dict(self.state_dict(step=step))

    def skip(self, steps: int = 1) -> None:
        """Skip some steps without reading them, as in `loader.skip(3)`. A step that has begun counts as one."""
        if whole_number("The number of steps to skip", steps, least=0):
            self.seek(self.step + steps)

    def trace(self, step: int) -> list[tracing.TracedSpan]:
        """The spans of documents that fill this rank's slice of `step`, in order.

        Example:
            >>> loader.trace(10)[0]  # doctest: +SKIP
            TracedSpan(row=0, source='web', doc_id='part-0.jsonl/4', start=20, end=148)
        """
        return tracing.trace(self._batches.run, self._batches.rows(step))

    def decode(self, step: int, *, tokenizer: Any = None) -> list[str]:
        """The text of each span of `trace(step)`.

        Args:
            step: The step.
            tokenizer: A tokenizer, or its name. By default, it is the one that a build records.

        Example:
            >>> print(*loader.decode(10), sep="\\n")  # doctest: +SKIP
        """
        return tracing.decode(self._batches.run, self._batches.rows(step), tokenizer)

    def find(self, doc_id: str, epoch: int = 0, *, source: Any = None) -> list[int]:
        """The steps that hold a document, on any rank.

        Args:
            doc_id: The document's id, as `trace` shows it.
            epoch: Which pass over its source to look in, from 0.
            source: Which source is meant, where several have that id: a path, a name within a build, or `path:name`.

        Example:
            >>> loader.find("part-0.jsonl/4")  # doctest: +SKIP
            [10]
        """
        return tracing.find(self._batches.run, doc_id, epoch, source)

    def describe(self, steps: int | None = None) -> RunDescription:
        """Each source's share, tokens and epochs in a run. It warns of a document that is longer than half a step.

        Args:
            steps: The length of the run. By default it is `num_steps`, or one epoch if the run has no end.

        Example:
            >>> print(loader.describe(10_000))  # doctest: +SKIP
        """
        return describe(self._batches.run, steps)

    def __repr__(self) -> str:
        names = ", ".join(str(source.name) for source in self._batches.run.by_identity.values())
        return (
            f"<TokenLoader of {names}: {self.global_batch_size} rows of {self.seq_len} tokens a step, "
            f"rank {self.rank} of {self.world_size}>"
        )

    def _iterate(self) -> Iterator[Batch]:
        while self._batches.has(self._next):
            batch = self._batches.batch(self._next)
            self._next += 1
            yield batch

    def _move(self, batches: RankBatches, number: int) -> None:
        self._batches, self._next = batches, number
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
