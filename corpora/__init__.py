"""From a public corpus to a training batch: load, filter, deduplicate, tokenize, pack, store, feed.

The names in `__all__` are the public interface. Each is imported on first use, so `import corpora` loads nothing heavy.
"""

from typing import TYPE_CHECKING

import _corpora_hook
from corpora.core.errors import (
    BuildError,
    CorporaError,
    CorporaWarning,
    DataError,
    InputChanged,
    NetworkError,
    OptionError,
    StepError,
)
from corpora.registry import lazy_exports

if TYPE_CHECKING:
    from corpora import llmc, megatron
    from corpora.builder import Corpora
    from corpora.builds.estimate import plan
    from corpora.builds.run import build
    from corpora.core.accounting import Ledger
    from corpora.deduplication.run import dedup
    from corpora.hf.ledgers import ledger
    from corpora.hf.own_datasets import pack
    from corpora.mixing.run import mix
    from corpora.reports.run import report
    from corpora.steps.functions import Filter, Map
    from corpora.training.dataloaders import (
        build_c4_dataloader,
        build_dataloader,
        build_pile_dataloader,
        build_wikitext_dataloader,
    )
    from corpora.training.loader import TokenLoader

__version__ = "1.1.0"

__all__ = [
    "BuildError",
    "Corpora",
    "CorporaError",
    "CorporaWarning",
    "DataError",
    "Filter",
    "InputChanged",
    "Ledger",
    "Map",
    "NetworkError",
    "OptionError",
    "StepError",
    "TokenLoader",
    "build",
    "build_c4_dataloader",
    "build_dataloader",
    "build_pile_dataloader",
    "build_wikitext_dataloader",
    "dedup",
    "ledger",
    "llmc",
    "megatron",
    "mix",
    "pack",
    "plan",
    "report",
]

__getattr__, __dir__ = lazy_exports(
    __name__,
    Corpora="corpora.builder:Corpora",
    Filter="corpora.steps.functions:Filter",
    Map="corpora.steps.functions:Map",
    Ledger="corpora.core.accounting:Ledger",
    TokenLoader="corpora.training.loader:TokenLoader",
    build="corpora.builds.run:build",
    build_c4_dataloader="corpora.training.dataloaders:build_c4_dataloader",
    build_dataloader="corpora.training.dataloaders:build_dataloader",
    build_pile_dataloader="corpora.training.dataloaders:build_pile_dataloader",
    build_wikitext_dataloader="corpora.training.dataloaders:build_wikitext_dataloader",
    dedup="corpora.deduplication.run:dedup",
    ledger="corpora.hf.ledgers:ledger",
    llmc="corpora.llmc",
    megatron="corpora.megatron",
    mix="corpora.mixing.run:mix",
    pack="corpora.hf.own_datasets:pack",
    plan="corpora.builds.estimate:plan",
    report="corpora.reports.run:report",
)

_corpora_hook.arm()
