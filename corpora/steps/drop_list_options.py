"""The options that a drop list records of each source, and comparing them with those that it is used with.

A list says nothing of the documents that took no part in it, so using it must leave out at least the same ones.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from corpora.registry import STEPS
from corpora.sources.base import Source
from corpora.steps.rule_parser import parse_filters
from corpora.steps.rules import Rule

# The options that decide what a file's rows and their texts are, with their defaults. They must be equal.
_READING = {
    "text_column": "text",
    "encoding": "utf-8",
    "file_format": None,
    "sample_by": "document",
    "delimiter": None,
    "field": None,
    "articles": False,
    "join": None,
}
# These leave documents out, or change what rules mean. A list that was made with one needs the same value.
_NEEDED = ("dedup", "signals", "wordlists")
# Each item of these leaves documents out. A list needs those that it was made with, in any order.
_NEEDED_ITEMS = ("exclude", "decontaminate")


def recorded_options(source: Source[Any], selection: Mapping[str, Any]) -> dict[str, Any]:
    """What a list records of a `Pipeline.selection`. Rules before the first other step count as filters."""
    selection = {**selection, **source.implied_settings()}
    options = {name: selection[name] for name in _READING if selection.get(name, _READING[name]) != _READING[name]}
    if selection.get("quoting") is False:
        options["quoting"] = False
    filters, steps = list(selection.get("filters", ())), list(selection.get("steps", ()))
    while steps and isinstance(steps[0], str) and steps[0].partition(":")[0] not in STEPS:
        filters.append(steps.pop(0))
    dropping = {name: selection.get(name) for name in (*_NEEDED, *_NEEDED_ITEMS, "pile_sets")}
    dropping |= {"filters": sorted(set(filters)), "steps": steps}
    return options | {name: value for name, value in dropping.items() if value}


def reading_differences(made: Mapping[str, Any], used: Mapping[str, Any]) -> list[str]:
    """The options with which the list's files were read, where they are now read otherwise."""
    defaults = {**_READING, "quoting": None}
    return [f"{name}={made.get(name, defaults[name])!r}" for name in defaults if made.get(name) != used.get(name)]


def lacking_options(made: Mapping[str, Any], used: Mapping[str, Any], languages: Sequence[str]) -> list[str]:
    """What left documents out when the list was `made`, and does not now that it is `used`."""
    used_rules = _rules(used, languages)
    lacking = [f"the filter {str(rule)!r}" for rule in _rules(made, languages) if rule not in used_rules]
    if (steps := made.get("steps", [])) != used.get("steps", [])[: len(steps)]:
        lacking.append(f"the steps {', '.join(map(_name_of, steps))}, unedited, first and in that order")
    for name in _NEEDED:
        if name in made and made[name] != used.get(name):
            lacking.append(f"{name}={made[name]!r} (--{name})")
    for name in _NEEDED_ITEMS:
        lacking += [_describe(name, item) for item in _items(made, name) if item not in _items(used, name)]
    if "pile_sets" in made and not set(made["pile_sets"]).issuperset(used.get("pile_sets", [None])):
        lacking.append(f"pile_sets={made['pile_sets']}")
    return lacking


def drops_more(made: Mapping[str, Any], used: Mapping[str, Any], languages: Sequence[str]) -> bool:
    """Whether documents that took part may now be left out, apart from those that other drop lists drop."""
    further_steps = used.get("steps", [])[len(made.get("steps", [])) :]
    return bool(
        set(_rules(used, languages)) - set(_rules(made, languages))
        or any(step != "mask_pii" and not (isinstance(step, dict) and step["step"] == "Map") for step in further_steps)
        or (used.get("dedup") and not made.get("dedup"))
        or used.get("pile_sets") != made.get("pile_sets")
    )


def _rules(options: Mapping[str, Any], languages: Sequence[str]) -> list[Rule]:
    return [rule for rule in parse_filters(options.get("filters", ())) if rule.applies_to(*languages)]


def _items(options: Mapping[str, Any], name: str) -> list[Any]:
    value = options.get(name, [])
    return value if isinstance(value, list) else [value]


def _describe(option: str, item: Mapping[str, Any]) -> str:
    """What the user gave as an item of `exclude` or `decontaminate`, as far as its recorded identity tells."""
    if option == "decontaminate":
        return f"decontaminate={item['name']!r} (--decontaminate), with the {item['questions']:,} question(s) it had"
    return f"exclude (--exclude) of an earlier list, whose content_digest is {item['digest']}"


def _name_of(step: Any) -> str:
    return repr(step.get("name", step.get("step")) if isinstance(step, dict) else step)
