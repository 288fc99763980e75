"""Working out, before anything is read, where each column that the steps and the result need will come from."""

import difflib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from corpora.core.arrays import type_at
from corpora.core.documents import DOC_ID, TEXT
from corpora.core.errors import OptionError
from corpora.core.step import Step
from corpora.registry import STEPS
from corpora.signals import COMPUTED_SIGNALS, PUBLISHED_ONLY, SIGNAL_TYPES, not_computable
from corpora.sources.base import Source
from corpora.steps.recipes import RECIPES
from corpora.steps.rules import Rules
from corpora.steps.signals import ComputeSignals, SignalWordLists

MAX_LISTED_COLUMNS = 40


@dataclass(frozen=True)
class Chain:
    """The steps in order, with those that compute signals among them, and the columns of the result."""

    steps: tuple[Step, ...]
    schema: pa.Schema
    added: pa.Schema
    """The columns that the steps add."""
    step_columns: frozenset[str]
    """What the steps need of the source."""
    source_columns: frozenset[str]
    """What the steps and the result need of the source. The text is `text`, whatever else the source calls it."""
    result_signals: Step | None
    """Computes the signals that the result holds, for a dropped document that is shown and did not get that far."""

    @classmethod
    def of(
        cls,
        source: Source[Any],
        steps: Sequence[Step],
        columns: Sequence[str],
        wordlists: SignalWordLists,
        shows_dropped: bool = False,
    ) -> "Chain":
        """Refuses a name that nothing supplies, and a type that a step cannot use."""
        supply = _Supply(source, wordlists)
        for step in steps:
            asker = "A rule names" if isinstance(step, Rules) else f"The step {step.name!r} needs"
            types = supply.types(sorted(step.needs), asker, later=steps)
            try:
                step.check_types(types)
            except OptionError as error:
                reasons = (source.explain_type(name) for name in types if name in supply.read and name in str(error))
                raise OptionError(" ".join([str(error), *filter(None, reasons)])) from None
            supply.add(step)
        step_columns = frozenset(supply.read)
        schema = pa.schema(supply.types(columns, "The option columns names", later=()))
        if shows_dropped:  # a document that is dropped before a step replaces its column shows the source's value
            replaced = (field for field in schema if field.name in supply.added)
            supply.read |= {field.name for field in replaced if source.column_type(field.name) == field.type}
        computed = {name: SIGNAL_TYPES[name] for name in columns if name in supply.signals}
        added, result_signals = pa.schema(computed | supply.added), supply.scan(computed) if computed else None
        supply.insert_scan()
        return cls(tuple(supply.steps), schema, added, step_columns, frozenset(supply.read), result_signals)

    def prepare(self) -> None:
        """Load what the steps need, such as compiled kernels, so that workers which start later need not each do it."""
        for step in filter(None, (*self.steps, self.result_signals)):
            step.prepare()


class _Supply:
    """The columns that exist at one place in the chain: the source's, those that steps have added, and signals.

    All the signals that are asked of one version of the text come from one scan, just before the first step that asks.
    """

    def __init__(self, source: Source[Any], wordlists: SignalWordLists) -> None:
        self.steps: list[Step] = []
        self.read: set[str] = set()
        """The columns that were asked for and come from the source."""
        self.added: dict[str, pa.DataType] = {}
        self.signals: dict[str, int] = {}
        """The signals to compute from the present version of the text, each with the first step that needs it."""
        self._source, self._wordlists = source, wordlists
        self._is_text_changed = False

    def scan(self, names: Iterable[str]) -> Step:
        # A source that is divided by language names its languages later, through `Step.check_languages`.
        return ComputeSignals(names, self._wordlists, [] if self._source.known_languages else [None])

    def insert_scan(self) -> None:
        """Call this when no more signals will be asked of the present version of the text."""
        if self.signals:
            self.steps.insert(min(self.signals.values()), self.scan(self.signals))
            self.signals = {}

    def add(self, step: Step) -> None:
        if step.changes_text:
            self.insert_scan()
            self._is_text_changed = True
        self.steps.append(step)
        for field in step.adds:
            if self.added.setdefault(field.name, field.type) != field.type:
                raise OptionError(
                    f"The step {step.name!r} adds {field.name} as {field.type}, but an earlier step added it as "
                    f"{self.added[field.name]}. Give it one type, or two names."
                )
            if field.name in self.read and self._source.column_type(field.name) != field.type:
                raise OptionError(
                    f"The step {step.name!r} adds {field.name} as {field.type}, but a step reads the source's "
                    f"column of that name, which is {self._source.column_type(field.name)}. "
                    "Give the new column another name."
                )

    def types(self, names: Iterable[str], who_asks: str, later: Sequence[Step]) -> dict[str, pa.DataType]:
        types = {}
        for name in names:
            if (dtype := self._type(name)) is None:
                raise self._unknown(name, who_asks, later)
            types[name] = dtype
        return types

    def _type(self, name: str) -> pa.DataType | None:
        if name in self._source.text_names:
            self.read.add(TEXT)
            return pa.string()
        if name == DOC_ID:
            return pa.string()
        if (dtype := type_at(pa.schema(self.added), name)) is not None:
            return dtype
        is_computable = name in COMPUTED_SIGNALS and bool(self._source.text_names)
        is_outdated = is_computable and self._is_text_changed
        if not is_outdated and (dtype := self._source.column_type(name)) is not None:
            self.read.add(name)
            return dtype
        if is_computable:
            self.read.add(TEXT)
            self.signals.setdefault(name, len(self.steps))
            return SIGNAL_TYPES[name]
        return None

    def _unknown(self, name: str, who_asks: str, later: Sequence[Step]) -> OptionError:
        start = f"{who_asks} the column {name!r}, which {self._source.name} does not have."
        if adder := next((step for step in later if name in step.adds.names), None):
            return OptionError(f"{start} The step {adder.name!r} adds it later. Put this after it, in steps= (--step).")
        if name in PUBLISHED_ONLY:
            return not_computable(name)
        own = _paths(pa.schema([*self._source.schema, *pa.schema(self.added)]))
        columns = list(dict.fromkeys([*self._source.text_names, DOC_ID, *own]))
        known = [*columns, *COMPUTED_SIGNALS, *RECIPES, *STEPS]
        hint = "".join(f" Did you mean {near!r}?" for near in difflib.get_close_matches(name, known, 1))
        more = f", and {len(columns) - MAX_LISTED_COLUMNS} more" if len(columns) > MAX_LISTED_COLUMNS else ""
        return OptionError(f"{start}{hint} Its columns are {', '.join(columns[:MAX_LISTED_COLUMNS])}{more}.")


def _paths(fields: Iterable[pa.Field], prefix: str = "") -> list[str]:
    """The name of each column, and of each field inside one."""
    paths = []
    for field in fields:
        paths.append(prefix + field.name)
        if pa.types.is_struct(field.type):
            paths += _paths(field.type, f"{prefix}{field.name}.")
    return paths
