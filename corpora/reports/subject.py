"""What a report is about: a selection with its filters, and the terms that are measured in it."""

from dataclasses import dataclass
from functools import cached_property

from corpora.core.errors import OptionError
from corpora.core.redaction import redact_url
from corpora.io.locations import is_http
from corpora.steps.recipes import RECIPES
from corpora.steps.rule_parser import parse_filters
from corpora.steps.terms import Measure, Term
from redpajama_v2.catalog import Component
from redpajama_v2.shard import Needs
from redpajama_v2.signals import LINE_SIGNALS, SIGNALS
from redpajama_v2.source import RedPajama


@dataclass(frozen=True, kw_only=True)
class Subject(RedPajama):
    """It reads every signal and duplicate mark, whatever the filters need, and no text."""

    @property
    def drops_documents(self) -> bool:
        return True  # which leaves out the tail, as a filter does

    def needs(self, text_only: bool) -> Needs:
        return Needs(signals=SIGNALS, duplicates=True)

    def review(self, *, text_only: bool) -> None:
        if self.mirror.lacks("quality_signals") and self.units("train"):
            raise OptionError(
                f"{redact_url(self.mirror.root)} has no quality_signals/ folder, which a report is made from. "
                "Fetch it with `corpora redpajama download`."
            )
        super().review(text_only=text_only)

    def hold_versions(self) -> None:
        """Look up the files' versions, so that the examples are never read from other documents than were counted.

        An HTTP mirror is left out: each of its files would cost a request, and few of them hold an example.
        """
        if not is_http(self.mirror.root):
            components: list[Component] = ["documents", *self.needs(text_only=False).components()]
            self.mirror.list_ahead(self.units("train"), components)
            self.storage.look_up(self.mirror.file(each, tag).url for tag in self.units("train") for each in components)

    @cached_property
    def terms(self) -> list[Term]:
        """Every signal, a line signal by its mean, and whatever else the recipes and the filters compare."""
        signals = [Term(Measure(name, "mean" if name in LINE_SIGNALS else None)) for name in SIGNALS]
        return list(dict.fromkeys([*signals, *(rule.term for rule in (*parse_filters(RECIPES), *self.rules))]))
