"""Getting the kernels ready before any worker starts."""

from collections.abc import Callable
from typing import Literal

from corpora.core.errors import unknown
from corpora.signals.batches import large_strings
from corpora.signals.catalog import LIST_SIGNALS
from corpora.signals.fineweb import filter_fineweb
from corpora.signals.minhash import signatures
from corpora.signals.overlap import load_lookup_kernel
from corpora.signals.quality import compute
from corpora.signals.wordlists import WordLists

KernelName = Literal["quality", "wordlists", "fineweb", "overlap", "minhash"]

_FIRST_CALLS: dict[KernelName, Callable[[], object]] = {
    "quality": lambda: compute(large_strings([]), ["ccnet_length"]),
    "wordlists": lambda: compute(large_strings([]), LIST_SIGNALS, WordLists(frozenset({"the"}))),
    "fineweb": lambda: filter_fineweb(large_strings([])),
    "overlap": load_lookup_kernel,
    "minhash": lambda: signatures(large_strings([])),
}


def load_kernels(*names: KernelName) -> None:
    """Load kernels from the user's cache. One that is not there is compiled and saved, with a line on stderr.

    Every function does this for itself on its first call. Call this first in a process that starts workers, so that
    they do not all compile. "wordlists" is "quality" with `LIST_SIGNALS`, and "fineweb" also serves `filter_c4_lines`.
    """
    for name in names:
        if name not in _FIRST_CALLS:
            raise unknown("kernel", name, _FIRST_CALLS)
        _FIRST_CALLS[name]()
