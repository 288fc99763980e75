"""RedPajama-V2, with its quality signals and deduplication: `load_dataset("redpajama_v2", ...)`."""

from typing import TYPE_CHECKING

from corpora.registry import lazy_exports

if TYPE_CHECKING:
    from redpajama_v2.builder import RedPajamaV2

__all__ = ["RedPajamaV2"]

__getattr__, __dir__ = lazy_exports(__name__, RedPajamaV2="redpajama_v2.builder:RedPajamaV2")
