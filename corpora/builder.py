"""`load_dataset("corpora", name, ...)`."""

from typing import Any

from corpora.hf.builder import SourceBuilder, configs
from corpora.registry import CORPORA
from corpora.sources.base import Source
from corpora.sources.catalog import source_class


class Corpora(SourceBuilder):
    """WikiText, C4, the Pile, your own files, token files, HellaSwag and MMLU. docs/options.md lists the options."""

    BUILDER_CONFIGS = configs(*CORPORA)

    @classmethod
    def _source_class(cls, name: str) -> type[Source[Any]]:
        return source_class(name)
