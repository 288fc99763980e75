"""`load_dataset("redpajama_v2", name, ...)`."""

from corpora.hf.builder import SourceBuilder, configs
from redpajama_v2.catalog import NAMES
from redpajama_v2.source import RedPajama


class RedPajamaV2(SourceBuilder):
    """RedPajama-V2's documents, joined with their signals and duplicates. docs/redpajama.md lists the options."""

    BUILDER_CONFIGS = configs(*NAMES)
    DEFAULT_CONFIG_NAME = "default"

    @classmethod
    def _source_class(cls, name: str) -> type[RedPajama]:
        return RedPajama
