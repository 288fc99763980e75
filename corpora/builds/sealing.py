"""The second stage: each task seals one shard, which means writing its final files from the parts that it spans."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import msgspec
import xxhash

from corpora.builds.parts import DamagedPart, Parts
from corpora.io.atomic import write_atomically
from corpora.jobs.receipts import Receipts
from corpora.token_files.manifest import Cut, Shard, damage_of
from corpora.token_files.writing import write_shard


class Target(NamedTuple):
    """A shard to seal."""

    split: int
    folder: Path
    name: str
    cut: Cut
    spans: tuple[tuple[int, int, int | None], ...]
    """Each task that it takes documents from, with their start and stop there."""

    @classmethod
    def of(cls, split: int, folder: Path, name: str, cut: Cut, stops: Mapping[int, int | None]) -> "Target":
        """`stops` is as `Tasks.stops` gives it: `max_tokens` may leave out tasks, or their ends, within a cut."""
        spans = [
            (
                task,
                cut.first_document if task == cut.first_task else 0,
                cut.stop_document if task == cut.last_task else stops[task],
            )
            for task in range(cut.first_task, cut.last_task + 1)
            if task in stops
        ]
        return cls(split, folder, name, cut, tuple(spans))

    @property
    def tasks(self) -> list[int]:
        return [task for task, _, _ in self.spans]


class _SealedFrom(msgspec.Struct):
    """The field that a shard's record has beside those of `Shard`."""

    versions: str = ""


@dataclass(frozen=True)
class Sealing:
    parts: Parts
    targets: list[Target]
    name: str = "seal"

    @property
    def folder(self) -> Path:
        return self.parts.folder

    def shard(self, task: int) -> Shard:
        return msgspec.json.decode(self._record_path(task).read_bytes(), type=Shard)

    def is_done(self, task: int) -> bool:
        try:
            shard = self.shard(task)
            sealed_from = msgspec.json.decode(self._record_path(task).read_bytes(), type=_SealedFrom)
        except (FileNotFoundError, msgspec.DecodeError):
            return False
        target = self.targets[task]
        is_same = shard.cut == target.cut and sealed_from.versions == self._versions(task)
        return is_same and is_intact(target.folder, shard, self._record_path(task))

    def run(self, task: int) -> None:
        split, folder, name, cut, spans = self.targets[task]
        batches = (batch for span in spans for batch in self.parts.read(*span, split))
        plan, writing = self.parts.plan, Receipts.of_work(self.folder).writing
        try:
            shard = write_shard(folder, name, plan.settings.format, plan.dtype, batches, cut, writing)
        except DamagedPart:
            if self.is_done(task):  # another run of this task finished first, and its parts were then deleted
                return
            raise
        record = {**msgspec.to_builtins(shard), "versions": self._versions(task)}
        write_atomically(self._record_path(task), msgspec.json.encode(record))

    def _versions(self, task: int) -> str:
        """A digest of the input versions in a shard. It shows if a task that lost its record has since read others."""
        if self.parts.plan.version == 1:
            return ""
        records = map(self.parts.record, self.targets[task].tasks)
        return xxhash.xxh3_64_hexdigest(b"".join(each.seen["version"].tobytes() for each in records if each))

    def _record_path(self, task: int) -> Path:
        return self.folder / f"{self.targets[task].split}-{self.targets[task].name}.json"


def is_intact(folder: Path, shard: Shard, record: Path) -> bool:
    """Whether a shard's files are as `record` says. Only those that were touched since it was written are hashed."""
    written = record.stat().st_mtime_ns
    for file in (*shard.files, shard.table):
        path = folder / file.path
        if damage_of(folder, file, by_hash=path.exists() and path.stat().st_ctime_ns >= written):
            return False
    return True
