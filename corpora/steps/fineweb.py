"""The steps `fineweb` and `c4_lines`, which drop documents and remove lines from the others, as datatrove does."""

from abc import abstractmethod
from collections.abc import Set

import pyarrow as pa

from corpora.core.documents import TEXT, Documents
from corpora.core.errors import OptionError
from corpora.core.step import FAILS, Outcome, Step
from corpora.io.storage import Storage
from corpora.signals import MAX_DOCUMENT_BYTES, FilteredTexts, filter_c4_lines, filter_fineweb, load_kernels


class _DatatroveFilter(Step):
    changes_text = True
    max_text_bytes = MAX_DOCUMENT_BYTES

    @classmethod
    def from_argument(cls, argument: str, storage: Storage) -> Step:
        step = cls()
        if argument:
            raise OptionError(f"The step {step.name} takes no argument. Leave out ':{argument}'.")
        return step

    @property
    def needs(self) -> Set[str]:
        return {TEXT}

    @property
    def reason_start(self) -> str:
        return f"{FAILS}{self.name}: "

    def prepare(self) -> None:
        load_kernels("fineweb")

    def __call__(self, documents: Documents) -> Outcome:
        filtered = self._filter(documents.column(TEXT))
        drops = {self.reason_start + rule: mask for rule, mask in filtered.masks().items()}
        return Outcome({TEXT: filtered.texts}, drops)

    @abstractmethod
    def _filter(self, texts: pa.Array) -> FilteredTexts: ...


class FineWebFilters(_DatatroveFilter):
    name = "fineweb"

    def _filter(self, texts: pa.Array) -> FilteredTexts:
        return filter_fineweb(texts)


class C4Lines(_DatatroveFilter):
    name = "c4_lines"

    def _filter(self, texts: pa.Array) -> FilteredTexts:
        return filter_c4_lines(texts)
