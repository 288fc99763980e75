"""The options that clean a source's documents and choose their columns, and the steps that they stand for."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any

from corpora.core.errors import OptionError, unknown
from corpora.core.options import option
from corpora.core.step import Step
from corpora.io.locations import absolute
from corpora.io.storage import Storage
from corpora.registry import STEPS, resolve
from corpora.sources.base import Source
from corpora.steps.decontamination import Decontaminate
from corpora.steps.drop_list_versions import open_drop_list
from corpora.steps.exclude import Exclude
from corpora.steps.quantiles import Quantiles
from corpora.steps.rule_parser import parse_filters
from corpora.steps.rules import Rule, Rules
from corpora.steps.signals import SignalWordLists

_IN_FILE = re.compile(r"(.+\.py):(\w+)")
_IN_MODULE = re.compile(r"([^\W\d][\w.]*):([^\W\d]\w*)")


@dataclass(frozen=True, kw_only=True)
class Cleaning:
    """The options that every text source takes. Documents meet `filters` first, and then `steps`."""

    filters: tuple[str, ...] = option(
        (),
        "A recipe such as gopher, or a rule such as 'score >= 3'. Give as many as you like.",
        flag="--filter",
        metavar="RULE",
        holds_commas=True,
    )
    steps: tuple[Any, ...] = option(
        (),
        "A rule, a recipe, a built-in step, or your own Map or Filter as FILE.py:NAME. They run in the order given.",
        flag="--step",
        metavar="STEP",
        holds_commas=True,
    )
    # `corpora.questions` reads the benchmarks, and puts their `Questions` here in place of what the user gave.
    decontaminate: tuple[Any, ...] = option(
        (),
        "Drop the documents that hold a question of this benchmark: hellaswag, mmlu, gsm8k, prosqa, or any SOURCE.",
        metavar="BENCHMARK",
    )
    exclude: tuple[str, ...] = option(
        (), "Drop the duplicates that `corpora dedup` wrote to this folder.", metavar="DIR", holds_commas=True
    )
    report: str | None = option(
        None, "A saved report, page or JSON, for rules with quantiles such as p30.", metavar="FILE"
    )
    wordlists: str | None = option(
        None,
        "For the two signals that need word lists: a language code, or a folder with stop_words.txt and "
        "bad_words.txt. By default en, or for RedPajama-V2 each document's language.",
        metavar="CODE|DIR",
    )
    columns: tuple[str, ...] | None = option(None, "Without a tokenizer: the columns of the result, in this order.")
    dropped: bool = option(
        False, "Without a tokenizer: give the dropped documents in place of the kept ones, each with its reason."
    )

    def __post_init__(self) -> None:
        if self.columns == ():
            raise OptionError("The list of columns is empty. Name at least one, or leave it out to get the usual ones.")

    @cached_property
    def signal_wordlists(self) -> SignalWordLists:
        return SignalWordLists(self.wordlists)

    def steps_for(self, source: Source[Any]) -> tuple[list[Step], dict[str, Any]]:
        """The steps in order, the source's own among them, and the settings of those options that are set."""
        filters = _merged([Rules(parse_filters(self.filters))])
        steps = _merged(load_steps(self.steps, source.storage))
        rules = [rule for step in filters + steps if isinstance(step, Rules) for rule in step.rules]
        for rule in rules:
            _check_language(rule, source)
        quantiles = Quantiles.open(self.report, rules)
        filters, steps = (
            [quantiles.resolve(step, source) if isinstance(step, Rules) else step for step in each]
            for each in (filters, steps)
        )
        last = [Decontaminate(questions, shows_match=self.dropped) for questions in self.decontaminate]
        settings: dict[str, Any] = {
            "filters": [each for step in filters for each in step.settings()],
            "steps": [each for step in steps for each in step.settings()],
            "decontaminate": [each for step in last for each in step.settings()],
            "wordlists": self.signal_wordlists.identity(),
            "columns": list(self.columns or ()),
            "dropped": self.dropped,
        }
        drop_lists = [open_drop_list(Path(absolute(folder))) for folder in self.exclude]
        identities = [each.identity() for each in drop_lists]
        # Record a single drop list without a list around it, because version 1 builds store it that way.
        settings["exclude"] = identities[0] if len(identities) == 1 else identities
        excluding = [Exclude(each, source.settings() | settings, source.has_shard_ids) for each in drop_lists]
        arranged = [*source.with_own_steps(filters, steps), *excluding, *last]
        if self.dropped and not arranged:
            raise OptionError("dropped=True shows what filters and steps drop, and there are none. Give some.")
        return arranged, {name: value for name, value in settings.items() if value}


def load_steps(items: Iterable[Any], storage: Storage) -> list[Step]:
    """A step for each item of the option `steps`. Steps stay as they are, so several sources can share the result."""
    return [_load_step(item, position, storage) for position, item in enumerate(items, 1)]


def _load_step(item: Any, position: int, storage: Storage) -> Step:
    if isinstance(item, Step):
        return item.placed(position)
    if not isinstance(item, str):
        remedy = "Wrap it in corpora.Map or corpora.Filter" if callable(item) else "Give a rule, a name, Map or Filter"
        raise OptionError(f"Step {position} is a {type(item).__name__}, which is no step. {remedy}.")
    name, _, argument = item.strip().partition(":")
    if name in STEPS:
        return resolve(STEPS[name]).from_argument(argument, storage)
    if name.replace("-", "_") in STEPS:
        raise unknown("step", name, STEPS)
    if target := _IN_FILE.fullmatch(item) or _IN_MODULE.fullmatch(item):
        from corpora.steps.functions import load_user_step  # imported here, since most runs have no user step

        return load_user_step(target[1], target[2]).placed(position)
    if item.endswith(".py"):
        raise OptionError(f"Name the step in {item} too, as in {item}:my_step.")
    return Rules(parse_filters([item]))


def _merged(steps: Iterable[Step]) -> list[Step]:
    """The same steps, with the rules that follow each other as one, and each of those rules once."""
    merged: list[Step] = []
    for are_rules, group in groupby(steps, lambda step: isinstance(step, Rules)):
        if not are_rules:
            merged += group
        elif rules := tuple(dict.fromkeys(rule for step in group if isinstance(step, Rules) for rule in step.rules)):
            merged.append(Rules(rules))
    return merged


def _check_language(rule: Rule, source: Source[Any]) -> None:
    if rule.language is None or rule.language in source.known_languages:
        return
    if source.known_languages:
        raise unknown("language", rule.language, source.known_languages)
    raise OptionError(
        f"The rule {str(rule)!r} is for one language of RedPajama-V2, and {source.name} is not divided by language. "
        f"""Leave out "{rule.language}:", or use a column: 'language != "{rule.language}" or {rule.condition}'."""
    )
