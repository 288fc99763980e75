"""The shards to deduplicate, in the drop list's order, shared out among tasks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from corpora.errors import OptionError
from corpora.io.locations import File, shown
from corpora.options import digest
from corpora.sources.base import stamp
from redpajama_v2.catalog import BANDS, Component, Tag, Tags
from redpajama_v2.source import RedPajama


@dataclass(frozen=True, kw_only=True)
class Inputs(RedPajama):
    """Its order and its tasks depend on which shards are selected, and on nothing that a resumed run may change."""

    @property
    def drops_documents(self) -> bool:
        return True  # which leaves out the tail, as a filter does

    def review(self, *, text_only: bool) -> None:
        if self.mirror.lacks("minhash") and not self.mirror.lacks("documents"):
            raise OptionError(
                f"{shown(self.mirror.root)} has no minhash/ folder, where the signatures are. "
                "Fetch it with `corpora redpajama download --components minhash`."
            )
        super().review(text_only=text_only)

    def remote_bytes(self, split: str, *, text_only: bool = False) -> int:
        # A signatures file has a column for each similarity, of nearly one size, and only one is read.
        return self.typical_bytes(["minhash"]) // len(BANDS) + self.typical_bytes(self._screened_by)

    @cached_property
    def tags(self) -> Tags:
        return Tags(sorted(self.units("train").groups, key=lambda pair: pair[0]))

    @property
    def shards_per_task(self) -> int:
        """The square root keeps files few and tasks many."""
        return math.isqrt(len(self.tags) - 1) + 1

    @property
    def tasks(self) -> range:
        return range(math.ceil(len(self.tags) / self.shards_per_task))

    def tags_of(self, task: int) -> Sequence[Tag]:
        return self.tags[task * self.shards_per_task : (task + 1) * self.shards_per_task]

    @cached_property
    def digests(self) -> list[str]:
        """Of each task's files. They name its result, so that fetching a damaged file again repeats only that task."""
        return [digest([stamp(file) for tag in self.tags_of(task) for file in self._files(tag)]) for task in self.tasks]

    def _files(self, tag: Tag) -> list[File]:
        return [self.mirror.file(component, tag) for component in ("minhash", *self._screened_by)]

    @property
    def _screened_by(self) -> list[Component]:
        """The side files that say which documents take part."""
        is_read: dict[Component, bool] = {"quality_signals": bool(self.rules), "duplicates": self.dedup}
        return [component for component in is_read if is_read[component]]
