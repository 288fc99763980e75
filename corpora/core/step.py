"""What a step is: it looks at a batch of documents, and says which columns change and which documents to drop."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field
from typing import Any, ClassVar

import pyarrow as pa

from corpora.core.documents import Documents
from corpora.core.ragged import Array

FAILS = "fails "
"""What stands before the name of a rule or a filter in the ledger's reasons."""


@dataclass(frozen=True)
class Outcome:
    """What a step found in one batch. Every array has an entry for each of the batch's documents."""

    columns: Mapping[str, pa.Array] = field(default_factory=dict)
    """New or changed columns."""
    drops: Mapping[str, Array] = field(default_factory=dict)
    """For each reason, which documents to drop. A document that has several reasons is counted under the first."""
    notes: Mapping[str, Array] = field(default_factory=dict)
    """For each of the ledger's notes, what each document adds to it. Dropped documents add nothing."""
    warnings: Mapping[str, Array] = field(default_factory=dict)
    """For each warning, the documents that it is about. It is given if any of them is still kept."""


class Step(ABC):
    """A step never reorders or adds documents, and keeps no state between batches.

    So a document's fate depends on that document alone, and not on batches, workers or resumed runs. A step is pickled
    on its way to the workers.
    """

    changes_text: ClassVar[bool] = False
    """Whether it may return a new `text`. Signals are then computed again for the steps that follow."""
    only_marks: ClassVar[bool] = False
    """Whether it is quick, returns no columns, and takes any document. The pipeline then also shows it the
    documents that earlier steps have dropped, which saves copying the batch to remove them."""
    max_text_bytes: ClassVar[int | None] = None
    """The longest text that it takes. The pipeline refuses a longer one by name, or skips it as it does a bad row."""

    @property
    def reason_start(self) -> str | None:
        """How the reasons of a built-in filter start, so that the user can be warned if it drops nearly everything."""
        return None

    @property
    @abstractmethod
    def name(self) -> str:
        """What messages call it."""

    @property
    @abstractmethod
    def needs(self) -> Set[str]:
        """The columns that it reads. It gets these and no others."""

    @property
    def adds(self) -> pa.Schema:
        """The columns that it adds or replaces, apart from `text`."""
        return pa.schema([])

    def settings(self) -> list[Any]:
        """Its identity as JSON values, for cache keys and manifests. It holds no local path."""
        return [self.name]

    def placed(self, position: int) -> "Step":
        """The step as it is used in one run, where it is item number `position` of the option `steps`."""
        return self

    def check_types(self, types: Mapping[str, pa.DataType]) -> None:  # noqa: B027
        """Before any work starts, refuse the types of the columns that it `needs`, if it cannot use them."""

    def check_languages(self, languages: Iterable[str]) -> None:  # noqa: B027
        """Once a source knows the languages of its files, refuse those whose documents the step cannot judge."""

    def check_inputs(self, source: Any, split: str) -> None:  # noqa: B027
        """Before a split of the `Source` is read, refuse files that the step cannot judge. It may be called again."""

    def prepare(self) -> None:  # noqa: B027
        """Do once, before the workers start, what each of them would otherwise do again."""

    @abstractmethod
    def __call__(self, documents: Documents) -> Outcome: ...
