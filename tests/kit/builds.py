"""Reading a build without the package, as docs/reference/formats/build.md describes it."""

import json

import numpy as np
import pyarrow.parquet as pq


def manifest_of(build):
    return json.loads((build / "manifest.json").read_text())


def table_of(build):
    return [row for path in sorted(build.glob("documents/*.parquet")) for row in pq.read_table(path).to_pylist()]


def documents_of(build):
    """The ids of each stored document."""
    manifest = manifest_of(build)
    if manifest["format"] == "parquet":
        return [ids for path in sorted(build.glob("*.parquet")) for ids in pq.read_table(path)["input_ids"].to_pylist()]
    offset = 1024 if manifest["format"] == "llmc" else 0
    ids = np.concatenate([np.fromfile(path, manifest["dtype"], offset=offset) for path in sorted(build.glob("*.bin"))])
    *documents, rest = np.split(ids, np.cumsum([row["length"] for row in table_of(build)]))
    assert not len(rest)
    return [document.tolist() for document in documents]


def files_of(build):
    return {str(path.relative_to(build)): path.read_bytes() for path in build.rglob("*") if path.is_file()}
