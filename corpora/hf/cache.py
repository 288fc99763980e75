"""Choosing the entry of the `datasets` cache that holds the current version of a source's inputs."""

from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

import datasets

from corpora.core.errors import Unreachable, warn
from corpora.core.options import digest
from corpora.io import hub, shared_answers
from corpora.io.atomic import write_atomically
from corpora.io.retries import quick_check


@dataclass(frozen=True)
class CacheEntries:
    """The cache entries of one request: one for each version of the inputs that was prepared.

    A version is what `inputs_digest` gives. A small file beside the entries names the version that was last loaded,
    which is used when the inputs' host cannot be reached.
    """

    folder: Path
    config_name: str
    request: str

    def config_id(self, version: str | None) -> str:
        """The name of an entry's folder."""
        return f"{self.config_name}-{digest([self.request, version])[:20]}"

    def is_finished(self, version: str | None) -> bool:
        """Whether a version's entry is complete. Until it is, `datasets` gives its folder the suffix `.incomplete`."""
        infos = (self.folder / self.config_id(version)).rglob(datasets.config.DATASET_INFO_FILENAME)
        return any(info.parent.suffix != ".incomplete" for info in infos)

    def last_loaded(self) -> str | None:
        """The version that was last loaded, if its entry is still there."""
        try:
            version = self._record.read_text(errors="replace")
        except OSError:
            return None
        return version if self.is_finished(version) else None

    def remember(self, version: str) -> None:
        """Record `version` as the one that was last loaded."""
        if version != self.last_loaded() and self.is_finished(version):
            with suppress(OSError):  # a read-only cache can still be loaded
                write_atomically(self._record, version.encode())

    def current(self, ask: Callable[[], str], fallback: str | None) -> str:
        """The version that `ask` finds, or `fallback` when offline. Processes that start together share one answer.

        With a fallback there is no need to wait for a host that is down, so each request gets one short try.
        """
        if fallback and (hub.is_offline() or datasets.config.HF_HUB_OFFLINE):
            return fallback
        try:
            with quick_check() if fallback else nullcontext():
                return shared_answers.current(str(self._record), ask)
        except Unreachable as error:
            if not fallback:
                raise
            warn(
                f"{self.config_name} is loaded from the cache, without a check that its files are unchanged: {error} "
                "Set HF_HUB_OFFLINE=1 to use the cache without asking."
            )
            return fallback

    @property
    def _record(self) -> Path:
        return self.folder / f"{self.config_name}-{self.request[:20]}.last-loaded"
