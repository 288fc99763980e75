"""The second stage: a task seals one shard from the parts that it spans."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import msgspec

from corpora.builds.parts import DamagedPart, Parts
from corpora.builds.receipts import Receipts
from corpora.builds.shards import write_shard
from corpora.io.atomic import write_atomically
from corpora.manifest import Cut, Shard, damage_of


class Target(NamedTuple):
    """A shard to seal."""

    split: int
    folder: Path
    name: str
    cut: Cut

    @property
    def tasks(self) -> range:
        return range(self.cut.first_task, self.cut.last_task + 1)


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
        except (FileNotFoundError, msgspec.DecodeError):
            return False
        target = self.targets[task]
        return shard.cut == target.cut and is_intact(target.folder, shard, self._record_path(task))

    def run(self, task: int) -> None:
        split, folder, name, cut = target = self.targets[task]
        batches = (
            batch
            for part in target.tasks
            for batch in self.parts.read(
                part,
                cut.first_document if part == cut.first_task else 0,
                cut.stop_document if part == cut.last_task else None,
                split,
            )
        )
        plan, writing = self.parts.plan, Receipts.of_work(self.folder).writing
        try:
            shard = write_shard(folder, name, plan.settings.format, plan.dtype, batches, cut, writing)
        except DamagedPart:
            if self.is_done(task):  # another run of this task ended first, and so the parts have gone
                return
            raise
        write_atomically(self._record_path(task), msgspec.json.encode(shard))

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
