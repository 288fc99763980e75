"""`load_dataset("redpajama_v2", name, ...)`."""

from corpora.hf.builder import SourceBuilder, configs
from redpajama_v2.catalog import NAMES
from redpajama_v2.source import RedPajama


class RedPajamaV2(SourceBuilder):
    """The builder of RedPajama-V2's documents, joined with their signals and duplicates.

    `load_dataset("redpajama_v2", name, ...)` makes it for you.

    Args:
        cache_dir: Where prepared data is kept. By default, in the cache of `datasets`.
        dataset_name: The name of the folder in that cache.
        config_name: `"default"`, `"sample"`, `"sample-10B"`, `"sample-100B"`, `"sample-1T"` or `"demo"`.
        **options: The selection, filters and other options, which docs/reference/options.md lists.

    >>> rows = load_dataset("redpajama_v2", "demo", split="train")  # doctest: +SKIP
    """

    BUILDER_CONFIGS = configs(*NAMES)
    DEFAULT_CONFIG_NAME = "default"

    @classmethod
    def _source_class(cls, name: str) -> type[RedPajama]:
        return RedPajama
