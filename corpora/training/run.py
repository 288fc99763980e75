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
from corpora.packing.boundaries import boundary_columns, segment_positions
from corpora.training.epochs import PackedRows
from corpora.training.settings import open_sources, with_whole_folders
from corpora.training.source import Separating, TokenSource
from corpora.training.state import EOS_BEFORE, BatchSizeChange, Partial, Phase, SourcePosition, State, StateSettings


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
        return cls(settings, sources, Phase(), [BatchSizeChange(0, 0, size)])._checked_not_empty()

    @classmethod
    def restore(cls, state: State, names: Sequence[Any], dtype: DTypeLike | None = None) -> "TrainingRun":
        """The run that saved `state`, for `corpora trace`. All its settings come from the state."""
        saved = state.settings
        # Only the separator's effect on the cuts matters here, since this run is traced and not trained on.
        cuts = [each.documents for each in saved.sources.values() if each.documents.startswith("cut at ")]
        separating = Separating()
        if cuts:
            eos_id = cuts[0].removeprefix("cut at ").removesuffix(EOS_BEFORE)
            separating = Separating(int(eos_id), cuts[0].endswith(EOS_BEFORE))
        sources = open_sources(
            names, seq_len=saved.seq_len, seed=saved.seed, shuffle=saved.shuffle, separating=separating, dtype=dtype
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
                documents=source.description,
            )
            for replaced, (identity, source) in zip(self.by_identity, sources.items(), strict=True)
        }
        return TrainingRun.start(
            msgspec.structs.replace(self.settings, sources=entries), sources, self.global_batch_size
        )

    def _continued(self, state: State, new_phase: bool) -> "TrainingRun":
        row = _first_row(state.batch_sizes, state.step)
        if state.settings == self.settings:
            batch_sizes = [change for change in state.batch_sizes if change.step < state.step]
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
        run = run._checked_not_empty()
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
        step = self.checked_step(step, or_end=True)
        batch_sizes = [change for change in self.batch_sizes if change.step <= step]
        return State(step=step, partial=partial, batch_sizes=batch_sizes, phase=self.phase, settings=self.settings)

    def checked_step(self, step: Any, *, or_end: bool = False) -> int:
        """`step` as an integer, if the run has such a step. With `or_end`, the step after the last is accepted too."""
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
        step = self.checked_step(step)
        first = self.first_row(step)
        size = self.first_row(step + 1) - first
        return range(first + rank * size // world_size, first + (rank + 1) * size // world_size)

    def step_of(self, row: int) -> int:
        change = self.batch_sizes[bisect.bisect_right(self.batch_sizes, row, key=lambda each: each.row) - 1]
        return change.step + (row - change.row) // change.global_batch_size

    def steps_per_epoch(self) -> int:
        mixture = _mixture(self.settings, Phase())
        repeats = [mixture.row_of(number, source.rows_per_epoch) for number, source in enumerate(self.sources)]
        return min(row for row in [*repeats, mixture.num_rows] if row is not None) // self.global_batch_size

    def read(self, rows: range, shift_labels: bool = False) -> PackedRows:
        """Some rows, each from the source that the mixture chooses for it."""
        seq_len, boundaries = self.settings.seq_len, self.settings.boundaries
        parts = [
            (places, self.sources[number].epochs.read(first, len(places), shift=shift_labels, boundaries=boundaries))
            for number, (first, places) in self.mixture.locate(rows).items()
        ]
        if len(parts) == 1:
            return parts[0][1]
        ids, starts = np.empty((len(rows), seq_len), np.int64), []
        labels = np.empty_like(ids) if shift_labels else None
        for places, part in parts:
            ids[places] = part.ids
            if labels is not None and part.shifted_labels is not None:
                labels[places] = part.shifted_labels
            row, offset = np.divmod(part.starts, seq_len)
            starts.append(np.array(places)[row] * seq_len + offset)
        return PackedRows(ids, np.concatenate(starts), labels)

    def batch(self, rows: range, *, cu_seqlens: bool, shift_labels: bool) -> dict[str, Array]:
        ids, starts, labels = self.read(rows, shift_labels)
        if not self.settings.boundaries:
            positions = np.tile(np.arange(self.settings.seq_len), (len(ids), 1))
            labels = ids.copy() if labels is None else labels
        elif labels is None:
            positions, labels = boundary_columns(ids, starts)
        else:
            positions = segment_positions(ids, starts)
        batch = {"input_ids": ids, "labels": labels, "position_ids": positions}
        if cu_seqlens:
            batch["cu_seqlens"] = np.append(np.flatnonzero(positions == 0), ids.size).astype(np.int32)
        return batch

    def _checked_not_empty(self) -> "TrainingRun":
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
    change = batch_sizes[bisect.bisect_right(batch_sizes, step, key=lambda each: each.step) - 1]
    return change.row + (step - change.step) * change.global_batch_size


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
    """Where each source starts in a new phase: at its next token, or at its next epoch if its order has changed."""
    positions = dict(phase.positions)
    for identity, taken in zip(old.identities(), _mixture(old, phase).taken(row), strict=True):
        epoch, rows = divmod(taken, old.sources[identity].num_tokens // old.seq_len)
        positions[identity] = SourcePosition(epoch, rows * old.seq_len)
    for identity, position in positions.items():
        before, after = old.sources.get(identity), new.sources.get(identity)
        is_recut = before and after and not before.is_cut_like(after)
        is_reordered = old.shuffle != new.shuffle or (new.shuffle and (old.seed != new.seed or is_recut))
        has_other_rows = new.shuffle == "rows" and old.seq_len != new.seq_len
        if position.token and (is_reordered or has_other_rows):
            positions[identity] = SourcePosition(position.epoch + 1)
    return Phase(phase.num_tokens + row * old.seq_len, positions)
