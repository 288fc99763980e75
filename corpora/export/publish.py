"""What `corpora publish` uploads: a build as Parquet, or a loading script for a builder."""

import os
import re
from collections.abc import Callable
from functools import partial
from importlib import resources
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from huggingface_hub.errors import HFValidationError
from huggingface_hub.utils import validate_repo_id  # type: ignore[attr-defined]

from corpora.core.arrays import lists, strings
from corpora.core.errors import BuildError, OptionError, unknown
from corpora.core.options import digest
from corpora.export.cards import Split, build_card, script_card
from corpora.export.upload import Publication, script_name
from corpora.io.atomic import sha256_of
from corpora.io.unfinished import MANIFEST_NAME
from corpora.registry import BUILDERS
from corpora.token_files.documents import read_documents
from corpora.token_files.manifest import Manifest, Shard, check_sizes, read_manifest
from corpora.token_files.opening import open_shard
from corpora.token_files.parquet import parquet_file
from corpora.token_files.paths import builds_in

# This version is part of the digest in the files' names. Raise it when a build would be published with other rows or
# columns, so that the files are uploaded again.
LAYOUT_VERSION = 1
FILES_PER_FOLDER = 1000  # the Hub allows 10,000, and lists 1,000 at a time

_SCRIPT = '''"""A loading script for `datasets` 3.x, which needs the llm-corpora package, installed from its source."""

import {package}


class {builder}({package}.{builder}):
    pass
'''


def of_build(path: str | os.PathLike[str], repo_id: str) -> Publication:
    """Plan the upload of a build in any format as Parquet, with a row for each document, in the build's order.

    The two builds that `--validation` makes become two splits.
    """
    _check_repo_id(repo_id)
    if os.fspath(path) in BUILDERS and not os.path.exists(Path(path, MANIFEST_NAME)):
        raise OptionError(f"{path} is a builder, not a build. Name a build's folder, or add --script.")
    files: dict[str, Callable[[Path], Path]] = {}
    splits = []
    for name, (folder, manifest) in _builds(Path(path)).items():
        check_sizes(folder, manifest)
        shards = [shard for shard in manifest.shards if shard.num_documents]
        if not shards:
            continue
        content = [LAYOUT_VERSION, len(manifest.sources), [file.sha256 for file in manifest.stored_files()]]
        mark = digest(content)[:12]
        top, ending = f"data-{name}-{mark}", f"of-{len(shards):05}-{mark}-corpora.parquet"
        for number, shard in enumerate(shards):
            file = f"{top}/{number // FILES_PER_FOLDER:04}/{name}-{number:05}-{ending}"
            files[file] = partial(_as_parquet, folder, manifest, shard)
        splits.append(Split(name, f"{top}/*/{name}-*-{ending}", _schema(folder, manifest), manifest))
    if not splits:
        raise BuildError(f"{path} holds no documents, so there is nothing to publish.")
    return Publication(repo_id, build_card(repo_id, splits), files)


def of_builder(name: str, repo_id: str) -> Publication:
    """Plan the upload of a script that imports the builder from this package, with the builder's own card."""
    _check_repo_id(repo_id)
    package = os.path.basename(os.path.normpath(name))
    if package not in BUILDERS:
        raise unknown("builder", name, BUILDERS)
    script = _SCRIPT.format(package=package, builder=BUILDERS[package].partition(":")[2])

    def write(path: Path) -> Path:
        path.write_text(script, encoding="utf-8")
        return path

    card = resources.files(package).joinpath("README.md").read_text(encoding="utf-8")
    return Publication(repo_id, script_card(card, package), {script_name(repo_id): write})


def _check_repo_id(repo_id: str) -> None:
    try:
        validate_repo_id(repo_id)
    except HFValidationError:
        raise OptionError(f"{repo_id!r} is not the id of a repository. Write it as in user/name.") from None


def _builds(folder: Path) -> dict[str, tuple[Path, Manifest]]:
    """Each build by the name of its split. A source's test split is never published as training data."""
    if len(parts := builds_in(folder)) > 1:
        return {part.name: (part, read_manifest(part)) for part in parts}
    manifest, place = read_manifest(folder), folder.resolve()
    names = {place.name} if place in builds_in(place.parent) else {source.split for source in manifest.sources}
    name = re.sub(r"\W", "_", names.pop()) if len(names) == 1 else "train"  # `datasets` allows no other characters
    return {name: (folder, manifest)}


def _schema(folder: Path, manifest: Manifest) -> pa.Schema:
    if manifest.dtype is None:
        with parquet_file(str(folder / manifest.shards[0].files[0].path)) as file:
            return file.schema_arrow
    source = [("source", pa.string())] if len(manifest.sources) > 1 else []  # the doc_ids of two sources may collide
    return pa.schema([("doc_id", pa.string()), ("input_ids", pa.list_(pa.int32())), *source])


def _as_parquet(folder: Path, manifest: Manifest, shard: Shard, scratch: Path) -> Path:
    for file in (*shard.files, shard.table):
        if sha256_of(folder / file.path) != file.sha256:
            raise BuildError(f"{folder / file.path} has changed since it was built. `corpora verify` tells what to do.")
    if manifest.dtype is None:
        return folder / shard.files[0].path
    stored, schema = open_shard(folder, manifest, shard), _schema(folder, manifest)
    done = 0
    with pq.ParquetWriter(scratch, schema, compression="zstd", write_page_index=True) as writer:
        for tokens in read_documents(stored, stored.offsets()):
            origins = stored.origins(done + np.arange(len(tokens.lengths)))
            columns = {
                "doc_id": strings(origin.doc_id for origin in origins),
                "input_ids": lists(*tokens),
                "source": strings(origin.source or "" for origin in origins),
            }
            writer.write_table(pa.Table.from_arrays([columns[name] for name in schema.names], schema=schema))
            done += len(origins)
    return scratch
