"""A run: which rows each step has, and what they hold. It knows nothing of ranks or of how far training has come."""

import bisect
import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

import msgspec
import numpy as np
from numpy.typing import DTypeLike

from corpora.core.errors import OptionError, warn
from corpora.core.mixture import Mixture
from corpora.core.options import differences, whole_number
from corpora.core.ragged import Array
from corpora.packing.boundaries import boundary_columns
from corpora.training.settings import open_sources, with_whole_folders
from corpora.training.source import TokenSource
from corpora.training.state import BatchSizeChange, Partial, Phase, SourcePosition, State, StateSettings


class NoSuchStep(OptionError, IndexError):
    """The step is before the phase, or after the last source has reached its `max_epochs`."""


class TrainingRun:
    """Rows count from the start of the phase, and steps from the start of training."""

    def __init__(
        self,
        settings: StateSettings,
        sources: Mapping[str, TokenSource],
        phase: Phase,
        batch_sizes: Sequence[BatchSizeChange],
    ) -> None:
        self.settings, self.phase, self.batch_sizes = settings, phase, list(batch_sizes)
        self.by_identity = sources
        self.sources = [sources[identity] for identity in settings.identities()]
        self.mixture = _mixture(settings, phase)
        self.first_step = batch_sizes[0].step
        last, num_rows = batch_sizes[-1], self.mixture.num_rows
        self.global_batch_size = last.global_batch_size
        self.num_steps = None if num_rows is None else last.step + (num_rows - last.row) // last.global_batch_size

    @classmethod
    def start(
        cls, settings: StateSettings, sources: Mapping[str, TokenSource], global_batch_size: int
    ) -> "TrainingRun":
        """The run from step 0."""
        size = whole_number("global_batch_size", global_batch_size, least=1)
        return cls(settings, sources, Phase(), [BatchSizeChange(0, 0, size)])._with_a_step()

    @classmethod
    def restore(cls, state: State, names: Sequence[Any], dtype: DTypeLike | None = None) -> "TrainingRun":
        """The run that saved `state`, given only where its sources are."""
        saved = state.settings
        cuts = (source.documents.removeprefix("cut at ") for source in saved.sources.values())
        eos_id = next((int(cut) for cut in cuts if cut.isdecimal()), None)
        sources = open_sources(
            names, seq_len=saved.seq_len, seed=saved.seed, shuffle=saved.shuffle, eos_id=eos_id, dtype=dtype
        )
        sources = with_whole_folders(sources, saved)
        if lines := _other_sources(saved, sources):
            raise OptionError(f"The state is of other sources: {'; '.join(lines)}. Name those of its run.")
        return cls(saved, sources, state.phase, state.batch_sizes)

    def resumed(self, state: State, new_phase: bool) -> "TrainingRun":
        """The run that goes on from `state`, with these settings and this batch size."""
        sources = with_whole_folders(self.by_identity, state.settings)
        run = self if sources == self.by_identity else self._with_sources(sources)
        return run._continued(state, new_phase)

    def _with_sources(self, sources: Mapping[str, TokenSource]) -> "TrainingRun":
        """This run with other sources. Each takes over the weights and the cap of the one in its place."""
        entries = {
            identity: msgspec.structs.replace(
                self.settings.sources[replaced],
                num_tokens=source.num_tokens,
                documents=source.documents.description,
            )
            for replaced, (identity, source) in zip(self.by_identity, sources.items(), strict=True)
        }
        return TrainingRun.start(
            msgspec.structs.replace(self.settings, sources=entries), sources, self.global_batch_size
        )

    def _continued(self, state: State, new_phase: bool) -> "TrainingRun":
        row = _first_row(state.batch_sizes, state.step)
        if state.settings == self.settings:
            batch_sizes = [stretch for stretch in state.batch_sizes if stretch.step < state.step]
            if not batch_sizes or batch_sizes[-1].global_batch_size != self.global_batch_size:
                batch_sizes.append(BatchSizeChange(state.step, row, self.global_batch_size))
            return TrainingRun(self.settings, self.by_identity, state.phase, batch_sizes)
        if not new_phase:
            raise OptionError(
                f"The state was saved with other sources or settings: {'; '.join(self._differences(state.settings))}. "
                "Restore them, or pass new_phase=True to go on with the new ones. A source whose content is new or has "
                "changed then starts from its beginning. The others go on from where they stopped, or from their next "
                "epoch if their order has changed."
            )
        phase = _next_phase(state.settings, state.phase, row, self.settings)
        run = TrainingRun(
            self.settings, self.by_identity, phase, [BatchSizeChange(state.step, 0, self.global_batch_size)]
        )
        run = run._with_a_step()
        # Sources are known by their content, so a changed source looks like one that left and another that came.
        fresh = [str(source.name) for identity, source in self.by_identity.items() if identity not in phase.positions]
        if fresh and state.settings.sources.keys() - self.by_identity.keys():
            warn(
                f"The new phase reads {', '.join(fresh)} from the beginning, since the state has no source with that "
                "content. If it is a changed version of an earlier source, documents that were already read come again."
            )
        return run

    def state(self, step: int, partial: Partial | None = None) -> State:
        """The state before `step`, which may be the one after the last."""
        step = self.checked(step, or_end=True)
        batch_sizes = [stretch for stretch in self.batch_sizes if stretch.step <= step]
        return State(step=step, partial=partial, batch_sizes=batch_sizes, phase=self.phase, settings=self.settings)

    def checked(self, step: Any, *, or_end: bool = False) -> int:
        """A step that the run has. With `or_end`, the one after its last passes too."""
        number = whole_number("A step", step)
        if number < self.first_step:
            hint = " For an earlier phase, load one of its states." if self.first_step else ""
            raise NoSuchStep(f"There is no step {number}: the steps start at {self.first_step:,}.{hint}")
        if self.num_steps is not None and number >= self.num_steps + or_end:
            raise NoSuchStep(
                f"There is no step {number}: max_epochs ends the run after {self.num_steps:,} steps. Raise max_epochs."
            )
        return number

    def first_row(self, step: int) -> int:
        return _first_row(self.batch_sizes, step)

    def rows(self, step: Any, rank: int = 0, world_size: int = 1) -> range:
        """A rank's slice of a step."""
        step = self.checked(step)
        first = self.first_row(step)
        size = self.first_row(step + 1) - first
        return range(first + rank * size // world_size, first + (rank + 1) * size // world_size)

    def step_of(self, row: int) -> int:
        stretch = self.batch_sizes[bisect.bisect_right(self.batch_sizes, row, key=lambda each: each.row) - 1]
        return stretch.step + (row - stretch.row) // stretch.global_batch_size

    def steps_per_epoch(self) -> int:
        mixture = _mixture(self.settings, Phase())
        repeats = [mixture.row_of(number, source.rows_per_epoch) for number, source in enumerate(self.sources)]
        return min(row for row in [*repeats, mixture.num_rows] if row is not None) // self.global_batch_size

    def read(self, rows: range) -> tuple[Array, Array]:
        """The ids of some rows, and the places among them, flattened, at which a document's positions start."""
        seq_len = self.settings.seq_len
        ids, starts = np.empty((len(rows), seq_len), np.int64), [np.empty(0, np.int64)]
        for number, (first_row, places) in self.mixture.locate(rows).items():
            if len(places) == len(rows):
                return ids, self.sources[number].read(first_row, ids)
            part = np.empty((len(places), seq_len), np.int64)
            row, offset = np.divmod(self.sources[number].read(first_row, part), seq_len)
            ids[places] = part
            starts.append(np.array(places)[row] * seq_len + offset)
        return ids, np.concatenate(starts)

    def batch(self, rows: range, cu_seqlens: bool) -> dict[str, Array]:
        ids, starts = self.read(rows)
        if self.settings.boundaries:
            positions, labels = boundary_columns(ids, starts)
        else:
            positions, labels = np.tile(np.arange(self.settings.seq_len), (len(ids), 1)), ids.copy()
        batch = {"input_ids": ids, "labels": labels, "position_ids": positions}
        if cu_seqlens:
            batch["cu_seqlens"] = np.append(np.flatnonzero(positions == 0), ids.size).astype(np.int32)
        return batch

    def _with_a_step(self) -> "TrainingRun":
        if self.num_steps == self.first_step:
            raise OptionError(
                f"max_epochs leaves {self.mixture.num_rows:,} rows, which is less than one step of "
                f"global_batch_size={self.global_batch_size}. Raise max_epochs, or use a smaller batch."
            )
        return self

    def _differences(self, saved: StateSettings) -> list[str]:
        def named(settings: StateSettings) -> dict[str, Any]:
            values = msgspec.to_builtins(settings)
            sources = values.pop("sources")
            both = (identity for identity in self.by_identity if identity in saved.sources)
            return values | {str(self.by_identity[identity].name): sources[identity] for identity in both}

        return _other_sources(saved, self.by_identity) + differences(named(saved), named(self.settings))


def _other_sources(saved: StateSettings, sources: Mapping[str, TokenSource]) -> list[str]:
    gone = [
        f"its source {identity} of {source.num_tokens:,} tokens is missing or has changed"
        for identity, source in saved.sources.items()
        if identity not in sources
    ]
    return gone + [
        f"{source.name} ({identity}, {source.num_tokens:,} tokens) is not among its sources"
        for identity, source in sources.items()
        if identity not in saved.sources
    ]


def _first_row(batch_sizes: Sequence[BatchSizeChange], step: int) -> int:
    stretch = batch_sizes[bisect.bisect_right(batch_sizes, step, key=lambda each: each.step) - 1]
    return stretch.row + (step - stretch.step) * stretch.global_batch_size


def _mixture(settings: StateSettings, phase: Phase) -> Mixture:
    seq_len, first, limits = settings.seq_len, [], {}
    for number, identity in enumerate(settings.identities()):
        source, position = settings.sources[identity], phase.positions.get(identity, SourcePosition())
        rows_per_epoch = source.num_tokens // seq_len
        rows_begun = min(math.ceil(position.token / seq_len), rows_per_epoch)
        first.append(position.epoch * rows_per_epoch + rows_begun)
        if source.max_epochs:
            limits[number] = math.floor(Fraction(source.max_epochs) * rows_per_epoch)
    # New weights hold from the first row that starts at or after their token count.
    tokens_ahead = [max(0, at - phase.num_tokens) for at in [0, *settings.weight_changes]]
    rows = [math.ceil(Fraction(tokens, seq_len)) for tokens in tokens_ahead]
    return Mixture({row: settings.weights(change) for change, row in enumerate(rows)}, first, limits)


def _next_phase(old: StateSettings, phase: Phase, row: int, new: StateSettings) -> Phase:
    """Each source goes on from its next token. Where its order has changed, that is the start of its next epoch."""
    positions = dict(phase.positions)
    for identity, taken in zip(old.identities(), _mixture(old, phase).taken(row), strict=True):
        epoch, rows = divmod(taken, old.sources[identity].num_tokens // old.seq_len)
        positions[identity] = SourcePosition(epoch, rows * old.seq_len)
    for identity, position in positions.items():
        before, after = old.sources.get(identity), new.sources.get(identity)
        is_recut = before and after and before.documents != after.documents
        is_reordered = old.shuffle != new.shuffle or (new.shuffle and (old.seed != new.seed or is_recut))
        if position.token and is_reordered:
            positions[identity] = SourcePosition(position.epoch + 1)
    return Phase(phase.num_tokens + row * old.seq_len, positions)
