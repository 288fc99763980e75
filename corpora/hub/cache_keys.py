"""The key under which `datasets` caches a preparation.

The stock key serves stale rows when a file under `data_dir` changes, and tells a list from a tuple.
"""

from collections.abc import Iterable

import msgspec
import xxhash

from corpora import __version__
from corpora.options import digest
from corpora.pipeline import Pipeline
from corpora.sources.base import stamp


def cache_key(pipeline: Pipeline, splits: Iterable[str], *extra: object) -> str:
    """Follows the options, the tokenizer's content, our version, and each local input's name, size and time."""
    source, inputs = pipeline.source, xxhash.xxh3_128()
    if source.is_local:
        for split in splits:
            for unit in source.units(split):
                inputs.update(msgspec.json.encode([split, *map(stamp, pipeline.files(unit))]))
    return digest([__version__, pipeline.settings(), source.locations(), inputs.hexdigest(), *extra])[:20]
