"""What a loader's state holds. `saving.py` writes it as JSON, and reads it back."""

import itertools
from fractions import Fraction
from typing import Annotated, Literal

import msgspec

Count = Annotated[int, msgspec.Meta(ge=0)]
Size = Annotated[int, msgspec.Meta(ge=1)]
Ratio = Annotated[str, msgspec.Meta(pattern=r"^\d+(/[1-9]\d*)?$")]
Shuffle = bool | Literal["rows"]

EOS_BEFORE = ", eos before"


class SourceSettings(msgspec.Struct, frozen=True, kw_only=True):
    num_tokens: Size
    documents: str
    """What is shuffled: `stored`, `cut at ID` or `blocks of N`. With `eos="before"`, `EOS_BEFORE` follows that."""
    weights: list[Ratio]
    """Its share at first, and after each change."""
    max_epochs: Ratio | None

    def is_cut_like(self, other: "SourceSettings") -> bool:
        """Whether both have the same documents, and so the same order. `eos` does not move stored boundaries."""
        return self.documents == other.documents or all(each.documents.startswith("stored") for each in (self, other))


class StateSettings(msgspec.Struct, frozen=True, kw_only=True):
    """Everything that decides the rows."""

    seq_len: Size
    seed: int
    shuffle: Shuffle
    boundaries: bool
    weight_changes: list[Size]
    sources: dict[str, SourceSettings]
    """The keys are the sources' identities, which are hashes of their content."""

    def __post_init__(self) -> None:
        for source in self.sources.values():
            if len(source.weights) != len(self.weight_changes) + 1 or source.num_tokens < self.seq_len:
                raise ValueError("a source does not fit the settings")

    def identities(self) -> list[str]:
        """The sources in the order of the mixture, which ignores how the user listed them."""
        return sorted(self.sources, key=lambda identity: (self.sources[identity].num_tokens, identity))

    def weights(self, change: int) -> list[Fraction]:
        return [Fraction(self.sources[identity].weights[change]) for identity in self.identities()]


class SourcePosition(msgspec.Struct, frozen=True):
    epoch: Count = 0
    token: Count = 0


class Phase(msgspec.Struct, frozen=True):
    """How much the earlier phases read, in total and of each source."""

    num_tokens: Count = 0
    positions: dict[str, SourcePosition] = {}


class BatchSizeChange(msgspec.Struct, frozen=True, array_like=True):
    """From `step`, which starts at `row` of the phase, each step has `global_batch_size` rows."""

    step: Count
    row: Count
    global_batch_size: Size


class Partial(msgspec.Struct, frozen=True):
    """Each of `world_size` ranks has had `rows` rows of its slice of the step, as micro-batches."""

    world_size: Size
    rows: Size


class State(msgspec.Struct, frozen=True, kw_only=True):
    step: Count
    partial: Partial | None
    batch_sizes: Annotated[list[BatchSizeChange], msgspec.Meta(min_length=1)]
    phase: Phase
    settings: StateSettings

    def __post_init__(self) -> None:
        for one, after in itertools.pairwise(self.batch_sizes):
            if after.step <= one.step or after.row != one.row + (after.step - one.step) * one.global_batch_size:
                raise ValueError("its batch sizes do not follow each other")
        if self.step < self.batch_sizes[-1].step:
            raise ValueError("its step is before its last change of batch size")
