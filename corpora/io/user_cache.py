"""The folder for what is made or fetched once and then reused, such as word lists, benchmarks and kernels."""

import os
from pathlib import Path


def user_cache() -> Path:
    """`$CORPORA_CACHE`, or `llm-corpora` in the user's cache folder. It may not exist yet."""
    caches = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    return Path(os.environ.get("CORPORA_CACHE") or caches / "llm-corpora").expanduser().absolute()
