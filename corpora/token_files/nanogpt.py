"""nanoGPT's format: one file of bare ids for each split, with no header and no document boundaries."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from corpora.core.errors import OptionError
from corpora.io.atomic import atomic_path
from corpora.io.binary import cast_checked, dtype_among
from corpora.io.unfinished import VALIDATION_SPLITS
from corpora.token_files.manifest import require_undamaged
from corpora.token_files.opening import StoredTokens, open_build, open_files
from corpora.token_files.paths import Paths, build_folder, builds_in, split_files
from corpora.token_files.plain_files import Advance


def open_splits(paths: Paths, dtype: DTypeLike | None) -> dict[str, StoredTokens]:
    """The tokens of each file to write, by its name. `dtype` describes files that have no header."""
    if folder := build_folder(paths):
        builds = [open_build(build) for build in builds_in(folder)]
        is_held_out = len(builds) == 1 and _is_held_out(builds[0])
        splits = dict(zip(["validation"] if is_held_out else VALIDATION_SPLITS, builds, strict=False))
    else:
        splits = {split: open_files(files, dtype) for split, files in split_files(paths).items()}
    if "validation" in splits and not splits["validation"].num_tokens:
        del splits["validation"]  # nanoGPT cannot map an empty file
    return {f"{'val' if split == 'validation' else split}.bin": stored for split, stored in splits.items()}


def dtype_to_write(splits: list[StoredTokens], dtype: DTypeLike | None) -> np.dtype[Any]:
    """uint16, unless the user asks for uint32. nanoGPT reads any file as uint16, and would not notice a wider one."""
    manifest = splits[0].manifest
    if manifest and dtype is not None:
        dtype = dtype_among(dtype, ("uint16", "uint32"))
    if dtype is not None and np.dtype(dtype) == np.uint32:
        return np.dtype(np.uint32)
    if manifest and manifest.tokenizer and manifest.tokenizer.vocab_size > 2**16:
        raise OptionError(
            f"nanoGPT reads ids as uint16, which cannot hold the {manifest.tokenizer.vocab_size:,} tokens of "
            f"{manifest.tokenizer.name}. Pass --dtype uint32, and change np.uint16 to np.uint32 in its get_batch."
        )
    return np.dtype(np.uint16)


def write(stored: StoredTokens, path: Path, dtype: np.dtype[Any], advance: Advance) -> None:
    """All the tokens, end to end. A build's hashes are checked, since nothing could show damage afterwards."""
    with atomic_path(path) as temporary, open(temporary, "wb") as file:
        for number, shard in enumerate(stored.shards):
            if stored.manifest:
                require_undamaged(str(stored.folder), *stored.manifest.shards[number].files)
            for ids in shard.runs():
                file.write(cast_checked(ids, dtype, f"The nanogpt copy of {shard.path}").data)
                advance(len(ids))


def _is_held_out(build: StoredTokens) -> bool:
    assert build.folder is not None and build.manifest is not None
    if build.manifest.settings.get("validation"):
        return build.folder.name == "validation"
    return all(source.split == "validation" for source in build.manifest.sources)
