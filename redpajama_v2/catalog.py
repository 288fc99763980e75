"""What RedPajama-V2 consists of, and what its files are called."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Any, Literal, NamedTuple

from corpora.core.ragged import Array
from corpora.signals.minhash import BANDS
from corpora.sources.base import Credit

PUBLIC_URL = "https://data.together.xyz/redpajama-data-v2/v1.0.0"
HUB_ID = "togethercomputer/RedPajama-Data-V2"
CREDIT = Credit(
    title="RedPajama-V2",
    homepage=f"https://huggingface.co/datasets/{HUB_ID}",
    terms="The Common Crawl terms of use: https://commoncrawl.org/terms-of-use",
    citation=(
        "@software{together2023redpajama,\n  author = {Together Computer},\n"
        "  title = {RedPajama: an Open Dataset for Training Large Language Models},\n  year = 2023,\n"
        "  url = {https://github.com/togethercomputer/RedPajama-Data}\n}"
    ),
)

_WEEKS = {
    2014: "15 23 35 41 42 49 52",
    2015: "14 22 27 32 35 40 48",
    2016: "07 18 22 26 30 36 40 44 50",
    2017: "04 09 17 22 26 30 34 39 43 47 51",
    2018: "05 09 13 17 22 26 30 34 39 43 47 51",
    2019: "04 09 13 18 22 26 30 35 39 43 47 51",
    2020: "05 10 16 24 29 34 40 45 50",
    2021: "04 10 17 21 25 31 39 43 49",
    2022: "05 21 27 33 40 49",
    2023: "06 14",
}
SNAPSHOTS = tuple(f"{year}-{week}" for year, weeks in _WEEKS.items() for week in weeks.split())
LANGUAGES = ("en", "de", "fr", "es", "it")
BUCKETS = ("head", "middle", "tail")
PARTITIONS = {"head_middle": ("head", "middle"), "tail": ("tail",)}
NUM_SHARDS = 5000
SAMPLE_SHARDS = {"sample-10B": 1, "sample-100B": 10, "sample-1T": 100}
NAMES = ("default", "sample", *SAMPLE_SHARDS, "demo")

Component = Literal["documents", "quality_signals", "duplicates", "minhash"]
SUFFIXES: dict[Component, str] = {
    "documents": ".json.gz",
    "quality_signals": ".signals.json.gz",
    "duplicates": ".duplicates.parquet",
    "minhash": ".minhash.parquet",
}
SIGNATURE_COLUMNS = {similarity: f"signature keys {similarity}" for similarity in BANDS}
"""For each similarity, the column through which deduplication reads the published signatures."""
MISSING_LISTS: dict[Component, str] = {
    "documents": "urls/missing-documents.txt",
    "quality_signals": "urls/missing-signals.txt",
    "duplicates": "urls/missing-duplicates.txt",
}

# Published totals, from which sizes are estimated: trillions of tokens, and each component's bytes.
_TOKENS = {
    "head_middle": {"en": 37.0, "de": 4.1, "fr": 3.7, "es": 3.9, "it": 1.9},
    "tail": {"en": 53.6, "de": 6.2, "fr": 4.8, "es": 5.6, "it": 2.7},
}
_BYTES = {"documents": 170e12, "quality_signals": 28e12, "duplicates": 260e9, "minhash": 62e12}
_TAG = re.compile(r"(\d{4}-\d\d)/(\d{4})/([a-z]{2})_(head|middle|tail)\b")


class Tag(NamedTuple):
    """One documents file and its side files, such as `2023-06/0000/en_head`. It is the unit of work."""

    snapshot: str
    shard: int
    language: str
    bucket: str

    @classmethod
    def find(cls, text: str) -> "Tag | None":
        """The tag within a path, URL or `doc_id`."""
        match = _TAG.search(text)
        return cls(match[1], int(match[2]), match[3], match[4]) if match else None

    def __str__(self) -> str:
        return f"{self.snapshot}/{self.shard:04d}/{self.language}_{self.bucket}"

    @property
    def partition(self) -> str:
        return "tail" if self.bucket == "tail" else "head_middle"

    @property
    def group(self) -> "Group":
        return Group(self.partition, self.snapshot, self.language)

    @property
    def code(self) -> int:
        """A number for the tag's shard and bucket. The codes of a group sort in reading order."""
        return self.shard * len(BUCKETS) + BUCKETS.index(self.bucket)

    @property
    def shard_id(self) -> str:
        """What the `doc_id`s of its documents start with, before a slash and the row."""
        return f"{self}.json.gz"

    def path(self, component: Component) -> str:
        return f"{component}/{self}{SUFFIXES[component]}"


class Group(NamedTuple):
    """The tags of one partition, snapshot and language. Each group has its own listing file."""

    partition: str
    snapshot: str
    language: str

    @property
    def listing(self) -> str:
        return f"listings/{self.language}-{self.snapshot}-{self.partition}.txt"

    def tag(self, code: int) -> Tag:
        shard, bucket = divmod(code, len(BUCKETS))
        return Tag(self.snapshot, shard, self.language, BUCKETS[bucket])

    def typical_bytes(self, component: Component) -> float:
        """The mean size of one of its files."""
        partitions = list(PARTITIONS) if component == "documents" else ["head_middle"]
        if self.partition not in partitions:
            return 0
        share = _TOKENS[self.partition][self.language] / sum(sum(_TOKENS[each].values()) for each in partitions)
        return _BYTES[component] * share / (len(SNAPSHOTS) * NUM_SHARDS * len(PARTITIONS[self.partition]))


class Tags(Sequence[Tag]):
    """Tags in reading order, at two bytes each or less, so that all 6.3 million are quick to make and to pickle."""

    def __init__(self, groups: Iterable[tuple[Group, Array]]) -> None:
        self.groups = [(group, codes) for group, codes in groups if len(codes)]
        self._starts = list(accumulate((len(codes) for _, codes in self.groups), initial=0))

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, index: Any) -> Any:
        index = range(len(self))[index]
        if isinstance(index, range):
            return [self[each] for each in index]
        number = bisect_right(self._starts, index) - 1
        group, codes = self.groups[number]
        return group.tag(int(codes[index - self._starts[number]]))

    def __iter__(self) -> Iterator[Tag]:
        return (group.tag(code) for group, codes in self.groups for code in codes.tolist())

    @property
    def languages(self) -> list[str]:
        return list(dict.fromkeys(group.language for group, _ in self.groups))

    def typical_bytes(self, components: Sequence[Component]) -> int:
        return int(sum(len(codes) * group.typical_bytes(each) for group, codes in self.groups for each in components))
