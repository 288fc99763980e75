"""What a report reads of a source. `registry.SURVEYS` names the sources that differ from this."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from corpora.core.arrays import is_text
from corpora.core.documents import DOC_ID
from corpora.signals.catalog import COMPUTED_SIGNALS, LIST_SIGNALS
from corpora.sources.base import Source
from corpora.steps.terms import kind_of

MAX_COLUMNS = 100
HAS_SIGNALS = "has_signals"
IS_DUPLICATE = "is_duplicate"
_USABLE_NAME = re.compile(r'[^`"\\\x00-\x1f]+')


@dataclass(frozen=True)
class Survey:
    source: Source[Any]

    def signals(self, *, has_wordlists: bool) -> Sequence[str]:
        """The signals to measure. Those that need word lists cost a download, so they wait to be asked for."""
        return [name for name in COMPUTED_SIGNALS if has_wordlists or name not in LIST_SIGNALS]

    def columns(self) -> list[str]:
        """The source's own columns to measure. Those that no rule could name are left out."""
        names = (name for name in numeric_columns(self.source.schema) if _USABLE_NAME.fullmatch(name))
        return [name for name in names if name != DOC_ID][:MAX_COLUMNS]

    def marks(self) -> list[str]:
        """Those of `HAS_SIGNALS` and `IS_DUPLICATE` that the source's own steps drop documents by."""
        return []

    def domain_column(self) -> str | None:
        """The column that holds each document's domain, or its address if the name ends in "url"."""
        return self.text_column("url")

    def text_column(self, name: str) -> str | None:
        """The column of text with this name, at the top or in a record of metadata."""
        types = {each: self.source.column_type(each) for each in (name, f"meta.{name}", f"metadata.{name}")}
        return next((each for each, dtype in types.items() if dtype is not None and is_text(dtype)), None)

    def implied_options(self) -> dict[str, Any]:
        """The options that a build needs, beside the user's, to read the same documents as the report."""
        return {}

    def validate(self) -> None:
        """Refuse a source that no report can be made of."""

    def rank(self, unit: Any, position: int) -> tuple[Any, ...]:
        """Examples come from the units that rank first, so that few files have to be opened again."""
        return (position,)

    def example_source(self) -> Source[Any] | None:
        """The source that the examples' texts are read from, or None if it has no texts."""
        return self.source

    def hold_versions(self, examples: Source[Any], units: Sequence[Any]) -> None:
        """Note the files' versions before the scan, so that examples never come from other files than were counted."""
        examples.storage.look_up(file.url for unit in units for file in examples.files(unit))


def numeric_columns(fields: Iterable[pa.Field], prefix: str = "") -> list[str]:
    """The names of the columns that hold numbers, and of such fields inside records."""
    names = []
    for field in fields:
        if pa.types.is_struct(field.type):
            names += numeric_columns(field.type, f"{prefix}{field.name}.")
        elif kind_of(field.type) == "a number":
            names.append(prefix + field.name)
    return names
