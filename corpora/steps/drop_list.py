"""The output folder of `corpora redpajama dedup`, and how it is applied. docs/deduplication.md specifies it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from corpora.core.accounting import Ledger, count
from corpora.core.arrays import single, to_numpy
from corpora.core.errors import BuildError, OptionError, warn
from corpora.core.ragged import Array
from corpora.core.versioned import decode_versioned
from corpora.io.atomic import Writing
from corpora.io.unfinished import WORK_FOLDER
from corpora.steps.rule_parser import parse_filters
from corpora.steps.rules import Rule
from corpora.token_files.manifest import StoredFile
from redpajama_v2.catalog import BUCKETS, PARTITIONS, Group, Tag, Tags

FORMAT_VERSION = 1
SUMMARY_NAME = "dedup.json"
NEAR_DUPLICATE = "near duplicate"
UNCHECKED = "documents not checked for near duplicates"
DROP_SCHEMA = pa.schema([("shard_id", pa.string()), ("num_rows", pa.int64()), ("rows", pa.list_(pa.uint32()))])
_REMAKE = "Copy the folder again, or run `corpora redpajama dedup` with a new --out."


class Coverage(msgspec.Struct, frozen=True):
    """The shard numbers of one snapshot and language, as ranges of first and last."""

    snapshot: str
    language: str
    head: list[tuple[int, int]]
    middle: list[tuple[int, int]]

    @classmethod
    def of(cls, group: Group, codes: Array) -> "Coverage":
        shards, buckets = np.divmod(codes.astype(np.int64), len(BUCKETS))
        head, middle = (_ranges(shards[buckets == BUCKETS.index(name)]) for name in PARTITIONS["head_middle"])
        return cls(group.snapshot, group.language, head, middle)

    def codes(self) -> Array:
        codes = [
            np.arange(first, last + 1) * len(BUCKETS) + BUCKETS.index(name)
            for name in PARTITIONS["head_middle"]
            for first, last in getattr(self, name)
        ]
        return np.sort(np.concatenate(codes)).astype(np.uint16)


class DropListSettings(msgspec.Struct, frozen=True, kw_only=True):
    similarity: str
    filters: list[str]
    """Each rule as it was applied: recipes expanded, and quantiles resolved."""
    dedup: bool
    shards: list[Coverage]


class Part(msgspec.Struct, frozen=True):
    drop: StoredFile
    clusters: StoredFile


class Summary(msgspec.Struct, frozen=True, kw_only=True):
    """`dedup.json`."""

    format_version: int = FORMAT_VERSION
    settings: DropListSettings
    inputs_digest: str
    content_digest: str
    """Follows which rows are dropped from which shards, and nothing else."""
    shards_per_part: int
    parts: list[Part]
    num_clusters: int
    ledger: dict[str, Any]

    def __post_init__(self) -> None:
        num_shards = sum(last + 1 - first for each in self.settings.shards for first, last in each.head + each.middle)
        if not 0 <= len(self.parts) * self.shards_per_part - num_shards < self.shards_per_part:
            raise ValueError("its parts do not match its shards")
        msgspec.convert(self.ledger, Ledger)


def write_summary(folder: Path, summary: Summary, writing: Writing) -> None:
    encoded = msgspec.json.encode(summary, order="deterministic")
    with writing(folder / SUMMARY_NAME) as temporary:
        temporary.write_bytes(msgspec.json.format(encoded) + b"\n")


def read_summary(folder: Path) -> Summary:
    """The summary of a finished run. Anything else is a `BuildError` that says what the folder is."""
    path = folder / SUMMARY_NAME
    if not path.is_file():
        if (folder / WORK_FOLDER).exists():
            raise BuildError(f"{folder} is unfinished. Run its `corpora redpajama dedup` command again to finish it.")
        raise BuildError(
            f"{folder} is not a drop list: it has no {SUMMARY_NAME}. "
            "Name a local folder that was the --out of `corpora redpajama dedup`."
        )
    return decode_versioned(
        path.read_bytes(), Summary, FORMAT_VERSION, file=str(path), what="a drop list's summary", remedy=_REMAKE
    )


class Exclusions(NamedTuple):
    """What a drop list says of one shard."""

    tag: Tag
    num_rows: int
    """The rows from here on were not checked."""
    rows: Array

    def keeps(self, rows: list[int]) -> Array:
        return ~np.isin(rows, self.rows)

    def note_unchecked(self, kept_rows: list[int], ledger: Ledger) -> None:
        num_unchecked = sum(row >= self.num_rows for row in kept_rows)
        count(ledger.notes, UNCHECKED, num_unchecked)
        if num_unchecked:
            warn(
                f"The documents of {self.tag} from row {self.num_rows} on are kept unchecked: when the drop list was "
                "made, their signatures file was skipped, or did not hold them."
            )


@dataclass(frozen=True)
class DropList:
    """Damage is a `BuildError`, which `on_error="skip"` does not pass over: that would let the duplicates in."""

    folder: Path
    summary: Summary

    @classmethod
    def open(cls, folder: str) -> "DropList":
        return cls(Path(folder), read_summary(Path(folder)))

    def identity(self) -> dict[str, str]:
        """What stands for it in cache keys and manifests, wherever the folder lies."""
        return {"similarity": self.summary.settings.similarity, "digest": self.summary.content_digest}

    def require_filters(self, rules: Sequence[Rule], dedup: bool, languages: Sequence[str]) -> None:
        """Refuse options that would let in documents that took no part."""
        settings = self.summary.settings
        needed = [rule for rule in parse_filters(settings.filters) if rule.applies_to(*languages)]
        lacking = [f"the filter {str(rule)!r}" for rule in needed if rule not in rules]
        lacking += ["dedup=True (--dedup)"] if settings.dedup and not dedup else []
        if lacking:
            raise OptionError(
                f"The drop list {self.folder} was made with {', '.join(lacking)}, and says nothing of the documents "
                "that were left out so. Give the same here, or make a drop list with the options that you mean to use."
            )

    def require_coverage(self, tags: Tags) -> None:
        outside = Tags((group, codes[~np.isin(codes, self._codes(group))]) for group, codes in tags.groups)
        if outside:
            raise OptionError(
                f"The drop list {self.folder} does not cover {len(outside):,} of the {len(tags):,} selected shards, "
                f"such as {outside[0]}. Narrow the selection, or make a drop list for all of it."
            )

    def review(self, rules: Iterable[str], dedup: bool, tags: Tags) -> None:
        """Warn where the one document that a cluster kept may now be left out too."""
        settings = self.summary.settings
        if (dedup and not settings.dedup) or set(rules) - set(settings.filters):
            warn(
                f"The drop list {self.folder} was made with fewer filters than these, so a cluster whose survivor "
                "fails one is lost whole. Making it with the same filters and dedup avoids that."
            )
        num_covered = sum(len(codes) for _, codes in self._covered.values())
        if len(tags) < num_covered:
            warn(
                f"The drop list {self.folder} covers {num_covered:,} shards, of which {len(tags):,} are selected, so "
                "the copy that was kept of a dropped document may lie in a shard that is not."
            )

    def exclusions(self, tag: Tag) -> Exclusions:
        """Reads one file's footer, and the one row group of this shard."""
        import pyarrow.parquet as pq  # which a build without a drop list need not load

        self.require_coverage(Tags([(tag.group, np.array([tag.code]))]))
        first, codes = self._covered[tag.group]
        part, row_group = divmod(first + int(np.searchsorted(codes, tag.code)), self.summary.shards_per_part)
        stored = self.summary.parts[part].drop
        path = self.folder / stored.path
        try:
            if path.stat().st_size != stored.size:
                raise ValueError(f"it should have {stored.size:,} bytes")
            with open(path, "rb") as file:
                parquet = pq.ParquetFile(file, pre_buffer=False, page_checksum_verification=True)
                table = parquet.read_row_group(row_group, DROP_SCHEMA.names, use_threads=False)
            if table["shard_id"].to_pylist() != [tag.shard_id]:
                raise ValueError(f"row group {row_group} is not that of {tag}")
            return Exclusions(tag, table["num_rows"][0].as_py(), to_numpy(single(table["rows"]).values, np.uint32))
        except (OSError, ValueError, LookupError) as error:
            raise BuildError(f"{path} is missing or damaged ({str(error).strip()}). {_REMAKE}") from None

    def _codes(self, group: Group) -> Array:
        return self._covered[group][1] if group in self._covered else np.empty(0, np.uint16)

    @cached_property
    def _covered(self) -> dict[Group, tuple[int, Array]]:
        """Each group's codes, and how many shards come before them."""
        covered, first = {}, 0
        for coverage in self.summary.settings.shards:
            codes = coverage.codes()
            covered[Group("head_middle", coverage.snapshot, coverage.language)] = first, codes
            first += len(codes)
        return covered


def _ranges(numbers: Array) -> list[tuple[int, int]]:
    runs = np.split(numbers, np.flatnonzero(np.diff(numbers) != 1) + 1)
    return [(int(run[0]), int(run[-1])) for run in runs if len(run)]
