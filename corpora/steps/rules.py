"""Rules, and the step that applies them."""

from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from corpora.core.documents import Documents
from corpora.core.errors import OptionError
from corpora.core.ragged import Array
from corpora.core.step import FAILS, Outcome, Step
from corpora.steps.conditions import Comparison, Condition, Percentile


@dataclass(frozen=True)
class Rule:
    """A document is kept only if the whole condition is true of it."""

    condition: Condition
    language: str | None = None
    """With one, the documents of other languages pass."""

    def __str__(self) -> str:
        return f"{self.language}: {self.condition}" if self.language else str(self.condition)

    @property
    def reason(self) -> str:
        """What the ledger calls the documents that it drops."""
        return f"{FAILS}{self}"

    @property
    def columns(self) -> list[str]:
        return [column for term in self.condition.terms() for column in term.columns]

    @property
    def has_percentiles(self) -> bool:
        comparisons = (part for part in self.condition.parts() if isinstance(part, Comparison))
        return any(isinstance(bound.limit, Percentile) for each in comparisons for bound in each.bounds)

    def applies_to(self, *languages: str | None) -> bool:
        return self.language is None or self.language in languages

    def holds(self, documents: Documents) -> Array:
        if not self.applies_to(documents.language):
            return np.ones(documents.size, bool)
        return self.condition.truth(documents.table).true


@dataclass(frozen=True)
class Rules(Step):
    """Rules that follow each other are one step, so that the signals of all of them come from one scan of the text."""

    rules: tuple[Rule, ...]
    unresolved: Mapping[str, str] = field(default_factory=dict)
    """For each language that the report had no quantile for, the error that its documents raise."""

    only_marks = True

    @property
    def name(self) -> str:
        return ", ".join(map(str, self.rules))

    @property
    def needs(self) -> Set[str]:
        return {column for rule in self.rules for column in rule.columns}

    def settings(self) -> list[str]:
        return [str(rule) for rule in self.rules]

    def check_types(self, types: Mapping[str, pa.DataType]) -> None:
        for rule in self.rules:
            try:
                rule.condition.check_types(types)
            except OptionError as error:
                raise OptionError(f"Cannot apply the rule {str(rule)!r}: {error}") from None

    def check_languages(self, languages: Iterable[str]) -> None:
        for language in languages:
            if language in self.unresolved:
                raise OptionError(self.unresolved[language])

    def __call__(self, documents: Documents) -> Outcome:
        self.check_languages([documents.language or ""])
        applied = (rule for rule in self.rules if rule.applies_to(documents.language))
        return Outcome(drops={rule.reason: ~rule.holds(documents) for rule in applied})
