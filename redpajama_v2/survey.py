"""What a report reads of RedPajama-V2: the published signals and duplicate marks, and no documents file."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from corpora.core.errors import OptionError, warn
from corpora.core.redaction import redact_url
from corpora.io.locations import is_http
from corpora.reports.survey import HAS_SIGNALS, IS_DUPLICATE, Survey
from corpora.signals.catalog import SIGNAL_TYPES
from redpajama_v2.catalog import Tag
from redpajama_v2.source import RedPajama


@dataclass(frozen=True)
class RedPajamaSurvey(Survey):
    source: RedPajama

    @property
    def _is_published(self) -> bool:
        return self.source.signals == "published"

    def signals(self, *, has_wordlists: bool) -> Sequence[str]:
        return list(SIGNAL_TYPES) if self._is_published else super().signals(has_wordlists=has_wordlists)

    def columns(self) -> list[str]:
        return []  # the numbers in a documents file are among the signals too

    def marks(self) -> list[str]:
        """The marks to read. Reading any leaves out the tail, so with computed signals only if it is out anyway."""
        has_marks = self._is_published or self.source.dedup or self.source.partition == "head_middle"
        duplicates = [IS_DUPLICATE] if has_marks and not self.source.mirror.lacks("duplicates") else []
        return [HAS_SIGNALS, *duplicates] if self._is_published else duplicates

    def domain_column(self) -> str:
        return "signals_domain" if self._is_published else "source_domain"

    def implied_options(self) -> dict[str, Any]:
        return {"partition": "head_middle"} if self.marks() else {}

    def validate(self) -> None:
        mirror = self.source.mirror
        if self._is_published and self.source.partition != "tail" and mirror.lacks("quality_signals"):
            self.source.units("train")  # a folder that is no mirror at all gets its own error here
            raise OptionError(
                f"{redact_url(mirror.root)} has no quality_signals/ folder, which a report is made from. "
                "Fetch it with `corpora redpajama download`, or pass --signals computed."
            )

    def rank(self, unit: Tag, position: int) -> tuple[Any, ...]:
        """The head and the middle of a shard rank alike, so that the examples show both."""
        return unit.snapshot, unit.shard

    def example_source(self) -> RedPajama | None:
        if self.source.mirror.lacks("documents"):
            warn(f"{redact_url(self.source.mirror.root)} has no documents/, so the report shows no examples.")
            return None
        # The scan has not checked the documents files, and a bad row in one should cost only that example.
        return replace(self.source, dedup=False, on_error="skip")

    def hold_versions(self, examples: Any, units: Sequence[Any]) -> None:
        """An HTTP mirror is left out: each of its files would cost a request, and few of them hold an example."""
        if not is_http(self.source.mirror.root):
            super().hold_versions(examples, units)
