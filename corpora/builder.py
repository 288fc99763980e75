"""`load_dataset("corpora", name, ...)`."""

from typing import Any

from corpora.hf.builder import SourceBuilder, configs
from corpora.registry import CORPORA
from corpora.sources.base import Source
from corpora.sources.catalog import source_class


class Corpora(SourceBuilder):
    """The builder of WikiText, C4, the Pile, Hub datasets, your own files, token files, HellaSwag and MMLU.

    `load_dataset("corpora", name, ...)` makes it for you.

    Args:
        cache_dir: Where prepared data is kept. By default, in the cache of `datasets`.
        dataset_name: The name of the folder in that cache.
        config_name: The corpus, such as `"c4"`, `"files"` or `"tokens"`.
        **options: That corpus's options, which docs/reference/options.md lists.

    >>> rows = load_dataset("corpora", "wikitext-2-raw-v1", split="test")  # doctest: +SKIP
    """

    BUILDER_CONFIGS = configs(*CORPORA)

    @classmethod
    def _source_class(cls, name: str) -> type[Source[Any]]:
        return source_class(name)
