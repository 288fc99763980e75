"""The steps that only RedPajama-V2 has. They drop by what its side files say of a document."""

from collections.abc import Sequence, Set
from dataclasses import dataclass

from corpora.core.arrays import is_true
from corpora.core.documents import Documents
from corpora.core.step import Outcome, Step
from corpora.steps.rules import Rule

HAS_SIGNALS = "has_signals"
IS_DUPLICATE = "is_duplicate"
NO_SIGNALS = "no signals"


@dataclass(frozen=True)
class RequireSignals(Step):
    """Drops documents without published signals as "no signals". Otherwise some rule would drop them for a null."""

    rules: Sequence[Rule]
    """The rules that read published signals."""

    name = NO_SIGNALS
    only_marks = True

    @property
    def needs(self) -> Set[str]:
        return {HAS_SIGNALS}

    def __call__(self, documents: Documents) -> Outcome:
        if not any(rule.applies_to(documents.language) for rule in self.rules):
            return Outcome()
        return Outcome(drops={NO_SIGNALS: ~is_true(documents.column(HAS_SIGNALS))})


class DropPublishedDuplicates(Step):
    """The option `dedup`. A document whose shard has no duplicate marks is kept."""

    name = "dedup"
    only_marks = True

    @property
    def needs(self) -> Set[str]:
        return {IS_DUPLICATE}

    def __call__(self, documents: Documents) -> Outcome:
        return Outcome(drops={"duplicate": is_true(documents.column(IS_DUPLICATE))})
