"""`load_dataset("coconut_data", name, ...)`."""

from coconut_data.catalog import SOURCES
from coconut_data.source import CoconutSource
from corpora.hf.builder import SourceBuilder, configs


class CoconutData(SourceBuilder):
    """Coconut's records, their tokenized pieces, or the rows of a stage.

    Args:
        config_name: `gsm8k`, `prosqa`, `prontoqa` or `files`.
        **options: Those of `load_dataset`, such as `tokenizer` and `stage`. docs/reference/options.md lists them.

    >>> rows = load_dataset("coconut_data", "prosqa", tokenizer="openai-community/gpt2", stage=1)  # doctest: +SKIP
    """

    BUILDER_CONFIGS = configs(*SOURCES)

    @classmethod
    def _source_class(cls, name: str) -> type[CoconutSource]:
        return SOURCES[name]
