"""The steps that a report puts around the user's own, and the numbers that it takes from their verdicts."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from corpora.core.arrays import not_null, to_arrow, to_numpy, type_at
from corpora.core.documents import DOC_ID, Documents
from corpora.core.errors import OptionError, unknown
from corpora.core.ragged import Array
from corpora.core.step import FAILS, Outcome, Step
from corpora.pipeline import Verdicts
from corpora.reports.survey import Survey, numeric_columns
from corpora.signals.catalog import LINE_SIGNALS, SIGNAL_TYPES
from corpora.steps.cleaning import Cleaning
from corpora.steps.conditions import Comparison, NullTest
from corpora.steps.decontamination import MATCH, Decontaminate
from corpora.steps.domains import host_of
from corpora.steps.recipes import RECIPES
from corpora.steps.rule_parser import parse_filters
from corpora.steps.rules import Rule, Rules
from corpora.steps.terms import Measure, Term

WORD_COUNT = "rps_doc_word_count"
NO_SIGNALS = "no signals"
MET_ALL_STEPS = "met all steps"
CHUNK_SIZE = 50_000
"""A unit is tallied about this many documents at a time, so that memory does not follow its size."""
_VALUES = "values for the report"


@dataclass(frozen=True)
class MeasureTerms(Step):
    """The first step. It measures each document as `filters` see it, before any step drops or changes it."""

    terms: tuple[Term, ...]

    name = "the report"

    @property
    def needs(self) -> Set[str]:
        return {column for term in self.terms for column in term.columns}

    @property
    def adds(self) -> pa.Schema:
        return pa.schema({_VALUES: pa.list_(pa.float64(), len(self.terms))})

    def __call__(self, documents: Documents) -> Outcome:
        values = to_arrow(np.column_stack([term.floats(documents.table) for term in self.terms]))
        return Outcome({_VALUES: pa.FixedSizeListArray.from_arrays(values, len(self.terms))})


class MarkArrivals(Step):
    """The last step. Its column is null for a document that was removed before it had met every step.

    The page needs that: it cannot know what the later steps would say of such a document, were it let through.
    """

    name = "the report"
    only_marks = True

    @property
    def needs(self) -> Set[str]:
        return set()

    @property
    def adds(self) -> pa.Schema:
        return pa.schema({MET_ALL_STEPS: pa.bool_()})

    def __call__(self, documents: Documents) -> Outcome:
        return Outcome({MET_ALL_STEPS: to_arrow(np.ones(documents.size, bool))})


class Measured(NamedTuple):
    """A row for each of some documents that follow each other in a unit."""

    ids: list[str]
    values: Array
    """A column for each of `Layout.names`, with NaN for null."""
    kept: Array
    removals: dict[str, Array]
    """For each rule or other reason, which documents it removes, whatever the others say."""
    domains: list[str | None]
    matches: list[str | None]
    """The benchmark's item that a document was removed for."""

    def domain_counts(self) -> list[tuple[str, int, int]]:
        """Each domain's documents, and how many of them are kept."""
        read = Counter(filter(None, self.domains))
        kept = Counter(domain for domain, is_kept in zip(self.domains, self.kept.tolist(), strict=True) if is_kept)
        return [(domain, read[domain], kept[domain]) for domain in sorted(read)]


@dataclass(frozen=True)
class Layout:
    """What is measured of each document of one source."""

    source_terms: tuple[Term, ...]
    added_terms: tuple[Term, ...]
    """Those of the columns that steps add. They are measured after the last step."""
    marks: tuple[str, ...]
    domain_column: str | None
    types: dict[str, pa.DataType]
    """Of each column that a term reads."""
    rules: tuple[Rule, ...]
    """All that the filters and the steps hold."""
    has_benchmarks: bool

    @classmethod
    def of(cls, survey: Survey, cleaning: Cleaning, steps: Sequence[Step]) -> "Layout":
        """Every signal and column of numbers, and whatever other numbers the rules and the recipes compare."""
        if cleaning.dropped:
            raise OptionError("A report shows both the kept and the dropped documents. Leave out dropped (--dropped).")
        rules = tuple(rule for step in steps if isinstance(step, Rules) for rule in step.rules)
        added = pa.schema({field.name: field.type for step in steps for field in step.adds})
        known = [*survey.source.text_names, DOC_ID, *survey.source.schema.names, *added.names, *SIGNAL_TYPES]
        for name in cleaning.columns or ():
            if name not in known and survey.source.column_type(name) is None:
                raise unknown("column", name, known)
        own = [name for name in survey.columns() if name in (cleaning.columns or [name])]
        signals = survey.signals(has_wordlists=cleaning.wordlists is not None)
        terms = [Term(Measure(name)) for name in (*numeric_columns(added), *own)]
        terms += [Term(Measure(name, "mean" if name in LINE_SIGNALS else None)) for name in signals]
        terms += [term for term in _terms_in(parse_filters(RECIPES)) if set(term.columns) <= set(signals)]
        terms += _terms_in(rules)
        types = {
            name: dtype
            for term in terms
            for name in term.columns
            if name != DOC_ID  # which is always the pipeline's text, even if the files have numbers under that name
            and (dtype := type_at(added, name) or survey.source.column_type(name) or SIGNAL_TYPES.get(name))
        }
        numeric = [term for term in dict.fromkeys(terms) if _is_numeric(term, types)]
        late = [term for term in numeric if any(type_at(added, name) for name in term.columns)]
        if Term(Measure(WORD_COUNT)) not in numeric:
            raise OptionError(
                f"A report counts words by {WORD_COUNT}, but here that column holds no numbers. Rename it."
            )
        early = tuple(term for term in numeric if term not in late)
        has_benchmarks = any(isinstance(step, Decontaminate) for step in steps)
        return cls(early, tuple(late), tuple(survey.marks()), survey.domain_column(), types, rules, has_benchmarks)

    @property
    def terms(self) -> tuple[Term, ...]:
        return self.source_terms + self.added_terms

    @property
    def names(self) -> list[str]:
        """The columns of `Measured.values`."""
        return [*map(str, self.terms), *self.marks, MET_ALL_STEPS]

    @property
    def _match_column(self) -> str | None:
        return MATCH if self.has_benchmarks else None

    def term_of(self, rule: Rule) -> Term | None:
        """The measured term that a rule compares with numbers or tests for null. None for any other kind of rule."""
        match rule.condition:
            case NullTest(term) if term in self.terms:
                return term
            case Comparison(term, bounds) if term in self.terms:
                return term if all(isinstance(bound.limit, int | float) for bound in bounds) else None
        return None

    def limits(self, rule: Rule) -> list[float]:
        """The numbers that a rule compares its `term_of` with."""
        bounds = rule.condition.bounds if self.term_of(rule) and isinstance(rule.condition, Comparison) else ()
        return [bound.limit for bound in bounds if isinstance(bound.limit, int | float)]

    def around(self, steps: Sequence[Step]) -> tuple[list[Step], list[str]]:
        """The steps and the columns of a pipeline whose verdicts `measure` can read."""
        first = MeasureTerms((*self.source_terms, *(Term(Measure(name)) for name in self.marks)))
        added = [name for term in self.added_terms for name in term.columns]
        columns = [_VALUES, MET_ALL_STEPS, *added, *filter(None, [self.domain_column, self._match_column])]
        return [first, *steps, MarkArrivals()], list(dict.fromkeys(columns))

    def measure(self, batches: Iterable[Verdicts]) -> Iterator[Measured]:
        """One unit's verdicts, in chunks of about `CHUNK_SIZE` documents."""
        chunk: list[Measured] = []
        size = 0
        for verdicts in batches:
            chunk.append(self._measure_batch(verdicts))
            size += verdicts.documents.size
            if size >= CHUNK_SIZE:
                yield _joined(chunk)
                chunk, size = [], 0
        if size:
            yield _joined(chunk)

    def _measure_batch(self, verdicts: Verdicts) -> Measured:
        documents, split = verdicts.documents, len(self.source_terms)
        # A document that is too long to compute signals for was removed before it could be measured.
        packed, first = documents.column(_VALUES), np.full((documents.size, split + len(self.marks)), np.nan)
        first[not_null(packed)] = to_numpy(packed.flatten(), np.float64).reshape(-1, first.shape[1])
        added = [term.floats(documents.table) for term in self.added_terms]
        values = np.column_stack(
            [first[:, :split], *added, first[:, split:], not_null(documents.column(MET_ALL_STEPS))]
        )
        # A document without signals is counted under that reason, and not under every rule as well.
        has_signals = ~verdicts.marks.get(NO_SIGNALS, np.zeros(documents.size, bool))
        removals = {
            reason.removeprefix(FAILS): drops & has_signals if reason.startswith(FAILS) else drops
            for reason, drops in verdicts.marks.items()
        }
        domains, matches = _texts_of(documents, self.domain_column), _texts_of(documents, self._match_column)
        if self.domain_column and self.domain_column.endswith("url"):
            domains = [url and host_of(url) for url in domains]
        ids = documents.doc_ids().to_pylist()
        return Measured(ids, values, verdicts.kept, removals, domains, matches)


def stacked(parts: Sequence[tuple[int, dict[str, Array]]]) -> dict[str, Array]:
    """The `removals` of several runs of documents, each with its size, as those of one run."""
    names = dict.fromkeys(name for _, removals in parts for name in removals)
    return {name: np.concatenate([each.get(name, np.zeros(size, bool)) for size, each in parts]) for name in names}


def _texts_of(documents: Documents, column: str | None) -> list[str | None]:
    return documents.column(column).to_pylist() if column else [None] * documents.size


def _joined(parts: Sequence[Measured]) -> Measured:
    return Measured(
        ids=[each for part in parts for each in part.ids],
        values=np.concatenate([part.values for part in parts]),
        kept=np.concatenate([part.kept for part in parts]),
        removals=stacked([(len(part.ids), part.removals) for part in parts]),
        domains=[each for part in parts for each in part.domains],
        matches=[each for part in parts for each in part.matches],
    )


def _terms_in(rules: Iterable[Rule]) -> list[Term]:
    return [term for rule in rules for term in rule.condition.terms()]


def _is_numeric(term: Term, types: dict[str, pa.DataType]) -> bool:
    """False for a term that is wrong too: the pipeline then refuses its rule, with the better message."""
    try:
        return set(term.columns) <= set(types) and term.kind(types) == "a number"
    except OptionError:
        return False
