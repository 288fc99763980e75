"""A source's options as shell words and as Python, from which the page puts together a command and a call.

The options that the page lets its user change are left out here: `filters`, `dedup`, `exclude` and the last rules of
`steps`. So are secrets, since a page gets passed around.
"""

import dataclasses
import os
import shlex
from collections.abc import Iterable, Mapping, Set
from typing import Any

from corpora.core.errors import OptionError
from corpora.core.options import option_names
from corpora.core.redaction import redact, redact_url
from corpora.core.step import Step
from corpora.reports.inputs import SurveyedInput
from corpora.routing import SourceEntry, Use
from corpora.sources.catalog import parse_source
from corpora.steps.cleaning import Cleaning
from corpora.steps.rule_parser import parse_filters
from corpora.steps.rules import Rule

_SECRETS = ("token", "storage_options")
_SET_BY_THE_PAGE = ("filters", "dedup", "exclude")


@dataclasses.dataclass(frozen=True)
class Invocation:
    """How the user named one source, and the options that reached it."""

    entry: SourceEntry
    source: SurveyedInput
    given: dict[str, Any]
    """As JSON values."""

    @classmethod
    def of(
        cls, entry: SourceEntry, shared: Mapping[str, Any], source: SurveyedInput, *, is_mixed: bool
    ) -> "Invocation":
        """`is_mixed` says that the report has sources of other kinds too."""
        taken = {name for kind in (type(source.survey.source), Cleaning, Use) for name in option_names(kind)}
        if entry.kind == "files" and is_mixed:
            taken.remove("data_dir")  # it names the other source's mirror
        options = {name: value for name, value in shared.items() if name in taken} | entry.options
        options |= source.survey.implied_options()
        given = {name: _plain(value) for name, value in options.items() if name not in (*_SECRETS, "columns")}
        return cls(entry, source, {name: value for name, value in given.items() if value is not None})

    def listed(self, name: str) -> list[Any]:
        """An option that takes a list or a single value."""
        value = self.given.get(name, [])
        return value if isinstance(value, list) else [value]

    def split_steps(self) -> tuple[list[str], list[Rule]]:
        """The items of `steps`, and apart from them the last rules, if those are on columns that steps add."""
        layout, steps, last_rules = self.source.layout, list(self.listed("steps")), list[Rule]()
        while steps and (rules := _rules_in(steps[-1])):
            if not all(layout.term_of(rule) in layout.added_terms for rule in rules):
                break
            steps, last_rules = steps[:-1], [*rules, *last_rules]
        return steps, last_rules

    @property
    def options(self) -> dict[str, Any]:
        """Those that the page does not change."""
        options = {name: value for name, value in self.given.items() if name not in (*_SET_BY_THE_PAGE, "steps")}
        steps, _ = self.split_steps()
        if not any(rule.has_percentiles for step in steps for rule in _rules_in(step)):
            options.pop("report", None)  # the page writes the numbers of the filters' quantiles
        return options | ({"steps": steps} if steps else {})

    @property
    def names(self) -> list[str]:
        """What the user called the source: its name, or its paths."""
        if self.entry.kind == "files":
            return [str(each) for each in self.listed("data_files")] or [str(self.given.get("data_dir", "files"))]
        option = self.source.survey.source.variant_option
        variant = self.given.get(option) if option and ":" not in self.entry.label else None
        return [f"{self.entry.label}:{variant}" if variant else self.entry.label]

    def mapping(self) -> dict[str, Any]:
        """The source as an item of `--sources`."""
        return {"source": self.entry.kind if self.entry.kind == "files" else self.entry.label, **self.options}

    def words(self) -> dict[str, str] | None:
        """The source's arguments and its two kinds of flags, quoted for a shell. None if an option has no flag."""
        kind = self.source.survey.source
        fields = {field.name: field for group in (kind, Cleaning, Use) for field in dataclasses.fields(group)}
        implied = {} if self.entry.kind == "files" else parse_source(self.names[0], self.given.get("data_dir"))[1]
        reading, cleaning = list[str](), list[str]()
        for name, value in self.options.items():
            if implied.get(name) == value or (name == "data_files" and not isinstance(value, dict)):
                continue  # the arguments say it
            if fields[name].metadata.get("flag") is False or any(isinstance(v, dict) for v in self.listed(name)):
                return None
            (cleaning if name in option_names(Cleaning) else reading).extend(_flag_words(fields[name], value))
        return {"sources": shlex.join(self.names), "reading": shlex.join(reading), "cleaning": shlex.join(cleaning)}

    def call(self) -> dict[str, Any]:
        """The positional and the keyword arguments of `load_dataset`."""
        options = {name: value for name, value in self.options.items() if name != "label"}
        name = options.pop("name", self.entry.kind)
        is_own_builder = self.entry.kind == "redpajama_v2"
        positional = [self.entry.kind, self.source.survey.source.name] if is_own_builder else ["corpora", name]
        return {"positional": positional, "keywords": options | {"split": self.source.input.record.split}}


def _flag_words(field: "dataclasses.Field[Any]", value: Any) -> list[str]:
    spelling = field.metadata.get("flag")
    flag = spelling if isinstance(spelling, str) else f"--{field.name.replace('_', '-')}"
    if isinstance(value, bool):
        return [] if value == field.default else [flag if value else f"--no-{flag[2:]}"]
    return [word for item in (value if isinstance(value, list) else [value]) for word in (flag, str(item))]


def _rules_in(step: str) -> tuple[Rule, ...]:
    """The rules of an item of `steps`, or none if it cannot be read as a rule or a recipe."""
    try:
        return parse_filters([step])
    except OptionError:
        return ()


def _plain(value: Any) -> Any:
    """An option as a JSON value without the passwords of addresses. A step object becomes a name to fill in."""
    if isinstance(value, str | os.PathLike):
        text = os.fspath(value)
        return redact(text) if " " in text else redact_url(text)
    if isinstance(value, Step):
        return f"YOUR_FILE.py:{value.name}"
    if isinstance(value, Mapping):
        return {str(name): _plain(each) for name, each in value.items() if name not in _SECRETS}
    if isinstance(value, Iterable):
        return [_plain(each) for each in (sorted(value, key=str) if isinstance(value, Set) else value)]
    return value if isinstance(value, int | float | None) else int(value)
