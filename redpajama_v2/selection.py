"""Which tags a name and the selection options stand for."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Literal

import numpy as np

from corpora.core.errors import DataError, OptionError, unknown, warn
from corpora.core.options import option, require_positive
from corpora.core.ragged import Array
from corpora.core.redaction import redact_url
from redpajama_v2.catalog import (
    BUCKETS,
    LANGUAGES,
    NAMES,
    NUM_SHARDS,
    PARTITIONS,
    SAMPLE_SHARDS,
    SNAPSHOTS,
    Group,
    Tags,
)
from redpajama_v2.mirror import Mirror


@dataclass(frozen=True, kw_only=True)
class Selection:
    """The options that select tags. With a sample's name, they narrow that sample.

    Snapshots and languages are read in the order given.
    """

    name: str = option(
        "default", "The config: default, sample, sample-10B, sample-100B, sample-1T or demo.", flag=False
    )
    snapshots: tuple[str, ...] | None = option(None, "Only these snapshots, such as 2023-06.")
    languages: tuple[str, ...] | None = option(None, "Only these of en, de, fr, es and it.")
    partition: Literal["all", "head_middle", "tail"] = option(
        "all", "The part of the corpus. Only the head and the middle have published signals."
    )
    num_shards: int | None = option(None, "Only the first N shards of each snapshot.")
    shards: tuple[int, ...] | None = option(None, "Only the shards with these numbers.")

    def check_selection(self) -> None:
        for what, given, valid in (
            ("name", (self.name,), NAMES),
            ("snapshot", self.snapshots, SNAPSHOTS),
            ("language", self.languages, LANGUAGES),
        ):
            if given == ():
                raise OptionError(f"The list of {what}s is empty. Name at least one, or leave it out to get them all.")
            for value in given or ():
                if value not in valid:
                    raise unknown(what, value, valid)
        require_positive(num_shards=self.num_shards)
        if self.num_shards is not None and self.shards is not None:
            raise OptionError("num_shards and shards both choose the shards. Give one of them.")
        if self.shards is not None and not (self.shards and all(0 <= shard < NUM_SHARDS for shard in self.shards)):
            raise OptionError(f"shards must list numbers from 0 to {NUM_SHARDS - 1}, but it is {list(self.shards)}.")
        if self.name in SAMPLE_SHARDS and (self.partition == "tail" or not len(self._shard_numbers)):
            raise OptionError(
                f"{self.name} holds the head and middle of the shards below {SAMPLE_SHARDS[self.name]}, and the "
                'selection leaves none of them. Change partition or shards, or use the name "default".'
            )

    @property
    def partitions(self) -> list[str]:
        if self.partition != "all":
            return [self.partition]
        return ["head_middle"] if self.name in SAMPLE_SHARDS else list(PARTITIONS)

    def groups(self) -> list[Group]:
        snapshots, languages = dict.fromkeys(self.snapshots or SNAPSHOTS), dict.fromkeys(self.languages or LANGUAGES)
        return [Group(*each) for each in product(self.partitions, snapshots, languages)]

    def enumerated(self) -> Tags:
        """Every tag that the selection can mean."""
        return Tags((group, self._codes[group.partition]) for group in self.groups())

    def offered(self, mirror: Mirror) -> Tags:
        """The selected tags that `mirror` has. Raises if there are none, and warns of each named part that it lacks."""
        groups = self.groups()
        wanted = [self._codes[group.partition] for group in groups]
        tags = Tags(
            (group, selected if codes is None else np.intersect1d(codes, selected, assume_unique=True))
            for group, selected, codes in zip(groups, wanted, mirror.offered(groups), strict=True)
        )
        if not tags:
            example = self.enumerated()[0].path("documents")
            raise DataError(
                f"{redact_url(mirror.root)} offers no file of this selection, such as {example}. "
                "Check data_dir, snapshots, languages, partition and shards."
            )
        held = {value for group, _ in tags.groups for value in group}
        absent = [value for value in (*(self.snapshots or ()), *(self.languages or ())) if value not in held]
        if self.shards:
            numbers = {number for _, codes in tags.groups for number in (codes // len(BUCKETS)).tolist()}
            absent += [f"shard {shard}" for shard in self.shards if shard not in numbers]
        if absent:
            warn(f"{redact_url(mirror.root)} offers nothing of {', '.join(absent)}. The rest of the selection is read.")
        return tags

    @cached_property
    def _shard_numbers(self) -> Array:
        numbers = np.arange(min(self.num_shards or NUM_SHARDS, SAMPLE_SHARDS.get(self.name, NUM_SHARDS)))
        return numbers if self.shards is None else np.intersect1d(numbers, self.shards)

    @cached_property
    def _codes(self) -> dict[str, Array]:
        firsts = self._shard_numbers[:, None] * len(BUCKETS)
        return {
            partition: (firsts + np.array([BUCKETS.index(bucket) for bucket in buckets])).ravel().astype(np.uint16)
            for partition, buckets in PARTITIONS.items()
        }
