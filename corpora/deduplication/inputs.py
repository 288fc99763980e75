"""The shards to deduplicate, in the drop list's order, shared out among tasks."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from corpora.core.errors import OptionError
from corpora.core.options import digest
from corpora.core.redaction import redact_url
from corpora.io.content import content_hash
from corpora.io.locations import File, is_local
from redpajama_v2.catalog import BANDS, Component, Tag, Tags
from corpora.steps.drop_list import Summary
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
                f"{redact_url(self.mirror.root)} has no minhash/ folder, where the signatures are. "
                "Fetch it with `corpora redpajama download --components minhash`."
            )
        super().review(text_only=text_only)

    def remote_bytes(self, split: str) -> int:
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
        """Of the stamps of each task's files. They name its result, so a changed file repeats only its task."""
        self.mirror.list_ahead(self.tags, self._components)
        return [digest([(file.name, file.stamp) for file in self._stamped(task)]) for task in self.tasks]

    def content_digest(self, task: int) -> str:
        """What a finished result records of a task's files. Local ones are hashed, so a copy or a touch is equal."""
        files = self._stamped(task)
        versions = [content_hash(self.storage, file.url) if is_local(file.url) else file.stamp for file in files]
        return digest([[file.name for file in files], versions])

    def are_those_of(self, summary: Summary) -> bool:
        """Whether a finished drop list was made from the files as they are now."""
        return summary.inputs_digest == self._digest_of_times or summary.inputs_digest == self._digest_of_content

    @cached_property
    def _digest_of_content(self) -> str:
        return digest([self.content_digest(task) for task in self.tasks])

    @cached_property
    def _digest_of_times(self) -> str:
        """What release 1.0 recorded: the size and time of a local file, and the address of a remote one."""

        def described(file: File) -> tuple[str, int | None, int | str | None]:
            if not is_local(file.url):
                return file.name, None, redact_url(file.url)
            status = os.stat(file.url) if os.path.exists(file.url) else None
            return (file.name, status.st_size, status.st_mtime_ns) if status else (file.name, None, None)

        return digest([digest([described(file) for file in self._files(task)]) for task in self.tasks])

    def _stamped(self, task: int) -> list[File]:
        files = self.storage.stamped(self._files(task))
        # Asking a wrong address about every file could take hours, so let a mirror that has none of these say so.
        if self.on_error == "raise" and not self.is_local and not any(file.stamp for file in files):
            for tag in self.tags_of(task):
                if not self.mirror.is_missing("documents", tag):
                    self.storage.open(self.mirror.file("minhash", tag).url).close()
        return files

    def _files(self, task: int) -> list[File]:
        return [self.mirror.file(component, tag) for tag in self.tags_of(task) for component in self._components]

    @property
    def _components(self) -> list[Component]:
        return ["minhash", *self._screened_by]

    @property
    def _screened_by(self) -> list[Component]:
        """The side files that say which documents take part."""
        is_read: dict[Component, bool] = {"quality_signals": bool(self.rules), "duplicates": self.dedup}
        return [component for component in is_read if is_read[component]]
