"""Steps see a conversation's turns joined as `text`. Only the turns are tokenized, so no step may change the text."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from corpora.core.documents import Documents
from corpora.core.errors import OptionError
from corpora.core.step import Outcome, Step


def keeping_text(steps: Sequence[Step], fixed_columns: Set[str]) -> list[Step]:
    """The same steps, but those that change one of `fixed_columns` are refused."""
    return [_guarded(step, fixed_columns) if step.changes_text else step for step in steps]


def _guarded(step: Step, fixed_columns: Set[str]) -> Step:
    from corpora.steps.functions import Map  # imported here, since most runs have no step that changes text

    if not isinstance(step, Map):
        raise _refusal(step.name, "text")
    return _GuardedMap(step, fixed_columns)


@dataclass(frozen=True)
class _GuardedMap(Step):
    """A user's `Map` may change the text or only add columns, so this checks what it returns."""

    step: Step
    fixed_columns: Set[str]

    @property
    def name(self) -> str:
        return self.step.name

    @property
    def needs(self) -> Set[str]:
        return self.step.needs

    @property
    def adds(self) -> pa.Schema:
        return self.step.adds

    def settings(self) -> list[Any]:
        return self.step.settings()

    def check_types(self, types: Mapping[str, pa.DataType]) -> None:
        self.step.check_types(types)

    def prepare(self) -> None:
        self.step.prepare()

    def __call__(self, documents: Documents) -> Outcome:
        outcome = self.step(documents)
        if changed := [name for name in outcome.columns if name in self.fixed_columns]:
            raise _refusal(self.name, changed[0])
        return outcome


def _refusal(step_name: str, column: str) -> OptionError:
    return OptionError(
        f"The step {step_name!r} changes the column {column!r}, but a conversation is tokenized from its turns as they "
        "were read, so the change would be lost. Change the turns first, as with Dataset.map, then use corpora.pack."
    )
