"""The units of all the sources, shared out among tasks, and the versions of their files."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from corpora.core.errors import OptionError
from corpora.core.options import digest
from corpora.core.redaction import redact_url
from corpora.deduplication.keys import Comparing
from corpora.io.content import content_hash
from corpora.io.fingerprints import place_of, remote_version, sha256_of_input
from corpora.io.locations import File, is_local
from corpora.routing import Input
from corpora.steps.drop_list import DropListSettings, ListedFile, ListedSource
from corpora.steps.drop_list_options import reading_differences, recorded_options

TEXT_TASKS = 512
"""About how many tasks a large corpus of text is cut into. Hashing text is slow enough to need many workers."""


class ScanTask(NamedTuple):
    source: int
    start: int
    stop: int


@dataclass(frozen=True)
class Corpus:
    """All the inputs, cut into scan tasks. The cut depends only on the selection, so a resumed run gets the same."""

    inputs: Sequence[Input]
    comparing: Comparing

    @cached_property
    def tasks(self) -> list[ScanTask]:
        """Tasks of sqrt(n) units balance parallel work against the number of work files."""
        num_units = sum(map(len, self._units))
        size = math.isqrt(max(num_units - 1, 0)) + 1
        if self.comparing.method != "published":
            size = min(size, num_units // TEXT_TASKS + 1)
        return [
            ScanTask(source, start, min(start + size, len(units)))
            for source, units in enumerate(self._units)
            for start in range(0, len(units), size)
        ]

    def input_of(self, task: int) -> Input:
        return self.inputs[self.tasks[task].source]

    def units_of(self, task: int) -> list[Any]:
        source, start, stop = self.tasks[task]
        return [self._units[source][index] for index in range(start, stop)]

    @cached_property
    def settings(self) -> DropListSettings:
        return DropListSettings(
            method=self.comparing.method,
            similarity=self.comparing.similarity,
            ngram=self.comparing.ngram,
            scheme=self.comparing.scheme,
            sources=[
                ListedSource(each.record.name, recorded_options(each.source, each.record.selection))
                for each in self.inputs
            ],
            names_digest=digest([digest(self.names_of(task)) for task in range(len(self.tasks))]),
        )

    def names_of(self, task: int) -> list[str]:
        """The names under which the list knows the files that begin in a task."""
        source = self.input_of(task).source
        if source.has_shard_ids:
            return [source.shard_id(unit) for unit in self.units_of(task)]
        return [file.name for file in self._new_files(task)]

    def refuse_overlap(self) -> None:
        """Refuse a file that two sources read in the same way, since each of its documents would duplicate itself."""
        readers: dict[str, list[int]] = {}
        for task, (number, _, _) in enumerate(self.tasks if len(self.inputs) > 1 else ()):
            has_ids, listed = self.inputs[number].source.has_shard_ids, self.settings.sources
            for place in self.names_of(task) if has_ids else (file.url for file in self._new_files(task)):
                for other in readers.setdefault(place, []):
                    if not reading_differences(listed[other].options, listed[number].options):
                        raise OptionError(
                            f"{redact_url(place)} is in both {listed[other].name} and {listed[number].name}, so its "
                            "documents would be duplicates of themselves. Give each file to one source."
                        )
                readers[place].append(number)

    @cached_property
    def digests(self) -> list[str]:
        """A hash of the stamps of each task's files. It names the task's result, so a changed file repeats one task."""
        for task in (task for task, each in enumerate(self.tasks) if each.start == 0):
            self._check_address(task)
            source, split = self.input_of(task).source, self.input_of(task).record.split
            deque(source.stamped_inputs(split), maxlen=0)  # this asks about many files at once
        stamps = ([(file.name, file.stamp) for file in self._stamped(task)] for task in range(len(self.tasks)))
        return [digest(each) for each in stamps]

    def describe(self, task: int) -> tuple[list[ListedFile], str]:
        """The entries of the files that begin in a task, and a hash of their content, which a copy or touch keeps."""
        number, source = self.tasks[task].source, self.input_of(task).source
        if source.has_shard_ids:
            versions = [
                (file.name, content_hash(source.storage, file.url) if is_local(file.url) else file.stamp)
                for file in self._stamped(task)
            ]
            return [ListedFile(number, name, num_rows=0) for name in self.names_of(task)], digest(versions)
        entries = []
        for file in source.storage.stamped(self._new_files(task)):
            sha256 = file.stamp and sha256_of_input(source.storage, file)
            entries.append(ListedFile(number, file.name, file.size, sha256, remote_version(file), place_of(file)))
        return entries, digest([(entry.name, entry.sha256) for entry in entries])

    @cached_property
    def content_digest(self) -> str:
        return digest([self.describe(task)[1] for task in range(len(self.tasks))])

    @cached_property
    def _units(self) -> list[Sequence[Any]]:
        if self.comparing.method == "published":  # ids decide the survivors, so the selection's order must not show
            return [sorted(each.units, key=each.source.shard_id) for each in self.inputs]
        return [each.units for each in self.inputs]

    def _files(self, task: int) -> list[File]:
        source = self.input_of(task).source
        return list(dict.fromkeys(file for unit in self.units_of(task) for file in source.files(unit)))

    def _new_files(self, task: int) -> list[File]:
        """A large file is cut into several units, and belongs to the task of the first."""
        number, start, _ = self.tasks[task]
        before = set(self.inputs[number].source.files(self._units[number][start - 1])) if start else set()
        return [file for file in self._files(task) if file not in before]

    def _stamped(self, task: int) -> list[File]:
        return self.input_of(task).source.storage.stamped(self._files(task))

    def _check_address(self, task: int) -> None:
        """Raise if the server has none of a task's files. Asking a wrong address about every file could take hours."""
        source = self.input_of(task).source
        if source.on_error == "raise" and not source.is_local:
            files = self._stamped(task)
            if files and not any(file.stamp for file in files):
                source.storage.open(files[0].url).close()  # which raises the error that names the file
