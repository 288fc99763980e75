"""The steps that only RedPajama-V2 has. They drop by what its side files say of a document."""

from collections.abc import Sequence, Set
from dataclasses import dataclass
from typing import Any

import numpy as np

from corpora.core.arrays import is_true
from corpora.core.documents import Documents
from corpora.core.step import Outcome, Step
from corpora.steps.rules import Rule
from redpajama_v2.catalog import Tag
from corpora.steps.drop_list import NEAR_DUPLICATE, UNCHECKED, DropList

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


@dataclass(frozen=True)
class Exclude(Step):
    """The option `exclude`: drops the near duplicates on a drop list."""

    drop_list: DropList

    name = "exclude"
    only_marks = True

    @property
    def needs(self) -> Set[str]:
        return set()

    def __call__(self, documents: Documents) -> Outcome:
        tag: Any = Tag.find(documents.files[0])
        exclusions = self.drop_list.exclusions(tag)
        drops = np.isin(documents.rows, exclusions.rows)
        return Outcome(drops={NEAR_DUPLICATE: drops}, notes={UNCHECKED: documents.rows >= exclusions.num_rows})
