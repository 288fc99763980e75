"""Opening a drop list of any version. Version 1, which held RedPajama-V2's shards only, is read as if it were 2."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from corpora.core.accounting import Ledger
from corpora.core.arrays import single, to_numpy
from corpora.core.errors import BuildError
from corpora.core.versioned import decode_versioned
from corpora.io.unfinished import WORK_FOLDER
from corpora.steps.drop_list import (
    FORMAT_VERSION,
    REMAKE,
    SUMMARY_NAME,
    DropList,
    DropListSettings,
    DroppedRows,
    ListedFile,
    ListedSource,
    Part,
    RowGroup,
    Summary,
)


class CoverageV1(msgspec.Struct, frozen=True):
    """The shard numbers of one snapshot and language, as ranges of first and last."""

    snapshot: str
    language: str
    head: list[tuple[int, int]]
    middle: list[tuple[int, int]]

    def shard_ids(self) -> list[str]:
        return sorted(
            f"{self.snapshot}/{number:04d}/{self.language}_{bucket}.json.gz"
            for bucket, ranges in (("head", self.head), ("middle", self.middle))
            for first, last in ranges
            for number in range(first, last + 1)
        )


class SettingsV1(msgspec.Struct, frozen=True):
    similarity: str
    filters: list[str]
    dedup: bool
    shards: list[CoverageV1]


class SummaryV1(msgspec.Struct, frozen=True):
    settings: SettingsV1
    inputs_digest: str
    content_digest: str
    shards_per_part: int
    parts: list[Part]
    num_clusters: int
    ledger: dict[str, Any]

    def __post_init__(self) -> None:
        num_shards = sum(last + 1 - first for each in self.settings.shards for first, last in each.head + each.middle)
        if not self.parts or not 0 <= len(self.parts) * self.shards_per_part - num_shards < self.shards_per_part:
            raise ValueError("its parts do not match its shards")
        msgspec.convert(self.ledger, Ledger)


@dataclass(frozen=True)
class DropListV1(DropList):
    """Each shard has one row group, and the shards are in the order of the summary."""

    stored: SummaryV1

    @classmethod
    def of(cls, folder: Path, stored: SummaryV1) -> "DropListV1":
        options = {name: value for name in ("filters", "dedup") if (value := getattr(stored.settings, name))}
        sources = [ListedSource("redpajama_v2", options)]
        summary = Summary(
            format_version=1,
            settings=DropListSettings(method="published", similarity=stored.settings.similarity, sources=sources),
            inputs_digest=stored.inputs_digest,
            content_digest=stored.content_digest,
            files=None,
            parts=stored.parts,
            num_clusters=stored.num_clusters,
            losses=[],
            largest_clusters=[],
            ledger=stored.ledger,
        )
        return cls(folder, summary, stored)

    @cached_property
    def files(self) -> list[ListedFile]:
        names = (name for coverage in self.stored.settings.shards for name in coverage.shard_ids())
        return [
            ListedFile(0, name, groups=[RowGroup(*divmod(index, self.stored.shards_per_part), 0, 2**63 - 1)])
            for index, name in enumerate(names)
        ]

    def _decode(self, table: pa.Table) -> DroppedRows:
        rows = to_numpy(single(table["rows"]).values, np.uint32)
        return DroppedRows({(table["shard_id"][0].as_py(), ""): rows}, table["num_rows"][0].as_py())


class _FormatVersion(msgspec.Struct):
    format_version: int


def open_drop_list(folder: Path) -> DropList:
    """The list of a finished run, of any version. Anything else is a `BuildError` that says what the folder is."""
    path = folder / SUMMARY_NAME
    if not path.is_file():
        if (folder / WORK_FOLDER).exists():
            raise BuildError(f"{folder} is unfinished. Run its `corpora dedup` command again to finish it.")
        raise BuildError(
            f"{folder} is not a drop list: it has no {SUMMARY_NAME}. "
            "Name a local folder that was the --out of `corpora dedup`."
        )
    content = path.read_bytes()

    def decode(kind: Any) -> Any:
        what = "a drop list's summary"
        return decode_versioned(content, kind, FORMAT_VERSION, oldest=1, file=str(path), what=what, remedy=REMAKE)

    if decode(_FormatVersion).format_version == 1:
        return DropListV1.of(folder, decode(SummaryV1))
    return DropList(folder, decode(Summary))
