"""C4, the Colossal Clean Crawled Corpus, with its variants and the languages of mC4."""

from collections.abc import Iterator, Set
from dataclasses import dataclass
from functools import cached_property

import msgspec
import pyarrow as pa

from corpora.core.arrays import strings
from corpora.core.documents import Documents
from corpora.core.errors import unknown
from corpora.core.options import option
from corpora.io.formats import read_records
from corpora.io.locations import File
from corpora.io.records import Reader, batched
from corpora.sources.base import Credit
from corpora.sources.hub import REPOSITORIES
from corpora.sources.sharded import Published, ShardedSource

# The shards of train and of validation, and the compressed bytes of both.
_VARIANTS = {
    "en": (1024, 8, 327e9),
    "en.noblocklist": (1024, 8, 407e9),
    "en.noclean": (7168, 64, 2430e9),
    "realnewslike": (512, 1, 15e9),
}
_SHARES = {"train": 0.999, "validation": 0.001}
# mC4's languages, by their shards of train and of validation. Its English is "en-multi", as "en" is C4's.
_LANGUAGES_BY_SHARDS = {
    (2, 1): "haw st xh yo",
    (4, 1): "bg-Latn ig mi ny sm su",
    (8, 1): "ceb co ha hmn ht ja-Latn jv lo mg sn zh-Latn zu",
    (16, 1): "am el-Latn fy ga gd hi-Latn ku ps yi",
    (32, 1): "eo lb pa ru-Latn sw uz",
    (64, 1): "af eu fil gu km kn ky la my sd si so tg",
    (128, 1): "be gl hy is mk ml mn mt sq te ur",
    (256, 1): "az cy et ka kk lv ne sl sr ta",
    (512, 1): "bn ca lt ms sk",
    (1024, 1): "bg da fi iw ko mr no th",
    (1024, 2): "cs el fa hi hu ro sv uk zh",
    (1024, 4): "ar id nl pl pt tr vi",
    (1024, 8): "it ja",
    (2048, 16): "de es fr",
    (3072, 32): "und",
    (4096, 32): "ru",
    (11264, 128): "en-multi",
}
_LANGUAGES = {language: shards for shards, names in _LANGUAGES_BY_SHARDS.items() for language in names.split()}
# mC4 has 9.7 TB. The mean is a poor guess for any one language, so it serves only where nothing can be listed.
_MEAN_SHARD_BYTES = 9.7e12 / sum(train for train, _ in _LANGUAGES.values())


class _C4Row(msgspec.Struct, gc=False):
    text: str
    timestamp: str
    url: str


@dataclass(frozen=True, kw_only=True)
class C4(ShardedSource):
    """The Colossal Clean Crawled Corpus, and the languages of mC4."""

    repository = REPOSITORIES["c4"]
    variant_option = "subset"
    credit = Credit(
        "C4",
        f"https://huggingface.co/datasets/{repository.id}",
        "odc-by",
        "ODC-BY 1.0. The terms of use of Common Crawl apply to the content too.",
        """@article{raffel2020exploring,
  title   = {Exploring the Limits of Transfer Learning with a Unified Text-to-Text Transformer},
  author  = {Colin Raffel and Noam Shazeer and Adam Roberts and Katherine Lee and Sharan Narang and
             Michael Matena and Yanqi Zhou and Wei Li and Peter J. Liu},
  journal = {Journal of Machine Learning Research},
  volume  = {21},
  number  = {140},
  year    = {2020}
}""",
    )

    subset: str = option("en", "The variant or config, such as realnewslike, or a language of mC4.", metavar="NAME")

    def __post_init__(self) -> None:
        if self.subset not in _VARIANTS and self.subset not in _LANGUAGES:
            raise unknown("subset", self.subset, [*_VARIANTS, *sorted(_LANGUAGES)])
        super().__post_init__()

    @property
    def schema(self) -> pa.Schema:
        return pa.schema(dict.fromkeys(_C4Row.__struct_fields__, pa.string()))

    def remote_bytes(self, split: str) -> int:
        if self.subset in _LANGUAGES and self.data_dir is None:  # their sizes are not in our table
            return sum(file.size or 0 for file in self.units(split))
        return super().remote_bytes(split)

    def read(self, unit: File, columns: Set[str], reader: Reader) -> Iterator[Documents]:
        names = [name for name in self.schema.names if name in columns]
        for rows, pages in batched(read_records(reader, unit, _C4Row)):
            table = pa.table({name: strings(getattr(page, name) for page in pages) for name in names})
            yield Documents.of_file(table, unit.name, rows)

    @cached_property
    def _published(self) -> dict[str, Published]:
        layouts, config = self.repository.layouts, self.subset.removesuffix("-multi")
        if self.subset in _VARIANTS:
            *counts, num_bytes = _VARIANTS[self.subset]
        else:
            counts = list(_LANGUAGES[self.subset])
            num_bytes = counts[0] * _MEAN_SHARD_BYTES
        published = {}
        for (split, share), count in zip(_SHARES.items(), counts, strict=True):
            layout = layouts["hub" if self.subset in _VARIANTS else f"multilingual {split}"]
            layout = layout.replace("{config}", config).replace("{split}", split)
            published[split] = Published(layout, count, num_bytes * share)
        return published
