"""The sources of a report, each with a pipeline that measures its documents and one that reads their texts."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from corpora.core.documents import TEXT
from corpora.core.errors import CorporaWarning
from corpora.core.step import Step
from corpora.pipeline import Pipeline
from corpora.registry import SURVEYS, resolve
from corpora.reports.measuring import Layout
from corpora.reports.survey import Survey
from corpora.routing import Input, SourceEntry, make_inputs
from corpora.sources.base import Source
from corpora.steps.cleaning import Cleaning
from corpora.steps.decontamination import Decontaminate


@dataclass(frozen=True)
class SurveyedInput:
    input: Input
    survey: Survey
    layout: Layout
    examples: Pipeline | None
    """It gives every document's text, and its `url` and `title` if it has them."""

    @property
    def name(self) -> str:
        return self.input.record.name

    @cached_property
    def units(self) -> Sequence[Any]:
        return self.input.units


def surveyed_inputs(
    entries: Sequence[SourceEntry], options: Mapping[str, Any], other_options: Iterable[str]
) -> list[SurveyedInput]:
    """As `make_inputs`, with the report's own steps around the user's."""
    plans: list[tuple[Survey, Layout, frozenset[str]]] = []

    def add_measuring(source: Source[Any], cleaning: Cleaning, steps: list[Step]) -> tuple[list[Step], list[str]]:
        kind = entries[len(plans)].kind  # the pipelines are made in the order of the entries
        survey = resolve(SURVEYS[kind])(source) if kind in SURVEYS else Survey(source)
        survey.validate()
        steps = [step for step in steps if not isinstance(step, Decontaminate)]
        steps += [Decontaminate(questions, shows_match=True) for questions in cleaning.decontaminate]
        layout = Layout.of(survey, cleaning, steps)
        # A build does not read the columns that only the report looks at, so nothing in them may cost a document.
        looked_at = frozenset([*survey.columns(), *filter(None, [survey.domain_column()])])
        plans.append((survey, layout, looked_at.difference(*(step.needs for step in steps))))
        return layout.around(steps)

    inputs = make_inputs(entries, options, other_options=other_options, rearrange=add_measuring)
    return [
        SurveyedInput(
            replace(each, pipeline=replace(each.pipeline, optional_columns=optional)),
            survey,
            layout,
            _examples_pipeline(survey),
        )
        for each, (survey, layout, optional) in zip(inputs, plans, strict=True)
    ]


def _examples_pipeline(survey: Survey) -> Pipeline | None:
    if (source := survey.example_source()) is None:
        return None
    labels = list(filter(None, map(survey.text_column, ("url", "title"))))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", CorporaWarning)  # the measuring pipeline has given the same warnings
        pipeline = Pipeline.of(source, Cleaning(columns=(TEXT, *labels)))
    return replace(pipeline, optional_columns=frozenset(labels))
