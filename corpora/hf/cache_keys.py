"""The key under which `datasets` caches a preparation: a hash of the request, and a hash of the inputs' versions.

The stock key will not do. It stays the same when a file under `data_dir` changes, so it serves stale rows, and it
differs when the same option is given as a list and as a tuple.
"""

import os
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
import xxhash

from corpora import __version__
from corpora.core.options import digest
from corpora.io.locations import File, identity, is_local, local_matches
from corpora.io.storage import Storage
from corpora.pipeline import Pipeline


def request_digest(pipeline: Pipeline, *extra: object) -> str:
    """A hash of the options, the tokenizer's content, our version and the inputs' addresses. It needs no network."""
    source = pipeline.source

    def described(location: Any) -> Any:
        if isinstance(location, Mapping):
            return {str(key): described(each) for key, each in location.items()}
        if isinstance(location, list | tuple):
            return [described(each) for each in location]
        if not isinstance(location, str):
            return location
        # Include the stamps of local files that are mixed with remote ones, so that a change is noticed offline too.
        return _local_stamps(location) if is_local(location) and not source.is_local else identity(location)

    return digest([__version__, pipeline.settings(), described(source.locations()), *extra])


def inputs_digest(pipeline: Pipeline, splits: Iterable[str]) -> str:
    """A hash of each input's name and stamp. After this call, the source refuses any other version of those inputs."""
    hasher = xxhash.xxh3_128()
    for split in splits:
        for file in pipeline.source.stamped_inputs(split):
            hasher.update(msgspec.json.encode([split, file.name, file.stamp]))
    # A text build's manifest may ask for other defaults than `request_digest` has seen.
    for name, (tokenizer, eos) in pipeline.earlier_encodings.items():
        hasher.update(msgspec.json.encode([name, tokenizer.split_special_tokens, eos]))
    return hasher.hexdigest()


def _local_stamps(pattern: str) -> list[Any]:
    storage, files = Storage(), list[File]()
    for path in local_matches(pattern):
        files += storage.walk(path) if os.path.isdir(path) else [File(path, path)]
    return [pattern, *sorted((file.url, file.stamp) for file in storage.stamped(files))]
