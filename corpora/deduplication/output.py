"""The last stage: each scan task's documents become one file of clusters and one file of the drop list."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import xxhash

from corpora.core.arrays import lists, strings, to_arrow
from corpora.core.ragged import Array, offsets_of
from corpora.io.atomic import sha256_of
from corpora.jobs.receipts import Receipts
from corpora.token_files.manifest import StoredFile
from redpajama_v2.catalog import Tag
from corpora.deduplication import spill
from corpora.deduplication.components import VERDICT, Components
from corpora.steps.drop_list import DROP_SCHEMA, Part
from corpora.deduplication.inputs import Inputs
from corpora.deduplication.scan import Scanned
from redpajama_v2.minhash import DOCUMENT

FOLDERS = ("drop", "clusters")
CLUSTERS_SCHEMA = pa.schema(
    [("id", pa.string()), ("id_int", pa.uint64()), ("cluster_id", pa.uint64()), ("shard_id", pa.string())]
)
_ROW_GROUP = 1 << 16


class Written(msgspec.Struct):
    """What a task leaves for the summary."""

    part: Part
    content_digest: str
    num_clusters: int
    num_dropped: int


@dataclass(frozen=True)
class Output:
    name: ClassVar[str] = "output"

    folder: Path
    out: Path
    inputs: Inputs
    components: Components

    @property
    def tasks(self) -> range:
        return self.inputs.tasks

    def path(self, task: int) -> Path:
        return self.folder / f"output-{task:05d}-{self.components.join.key}{spill.SUFFIX}"

    def is_done(self, task: int) -> bool:
        return self.path(task).exists() and all((self.out / name).exists() for name in _names(task))

    def run(self, task: int) -> None:
        drop_name, clusters_name = _names(task)
        content, num_members, num_dropped = xxhash.xxh3_128(), 0, 0
        with self._writer(drop_name, DROP_SCHEMA) as drop, self._writer(clusters_name, CLUSTERS_SCHEMA) as clusters:
            for tag, num_rows, members, cluster_ids in self._members(task):
                dropped = members["row"][members["id_int"] != cluster_ids]
                drop.write_table(_drop_table(tag, num_rows, dropped))
                for start in range(0, len(members), _ROW_GROUP):
                    group = slice(start, start + _ROW_GROUP)
                    clusters.write_table(_clusters_table(tag, members[group], cluster_ids[group]))
                content.update(f"{tag} {num_rows} {len(dropped)}\n".encode() + dropped.astype("<u4").tobytes())
                num_members += len(members)
                num_dropped += len(dropped)
        part = Part(self._stored(drop_name), self._stored(clusters_name))
        with spill.writing(self.path(task)) as file:
            spill.append_footer(file, Written(part, content.hexdigest(), num_members - num_dropped, num_dropped))

    def _members(self, task: int) -> Iterator[tuple[Tag, int, Array, Array]]:
        """For each shard: its number of rows, its documents that are in a cluster, by row, and their clusters."""
        filed = self.components.join.filed[task]
        shards = spill.read_footer(filed.path, Scanned).shards
        with open(filed.path, "rb") as scanned, open(self.components.path(0), "rb") as judged:
            for tag, shard in zip(self.inputs.tags_of(task), shards, strict=True):
                documents = spill.read(scanned, shard.start, DOCUMENT, shard.num_documents)
                start = (filed.first_number + shard.first_number) * VERDICT.itemsize
                verdicts = spill.read(judged, start, VERDICT, shard.num_documents)
                members = np.flatnonzero(verdicts["is_member"])
                members = members[np.argsort(documents["row"][members])]
                yield tag, shard.num_rows, documents[members], verdicts["cluster_id"][members]

    @contextmanager
    def _writer(self, name: str, schema: pa.Schema) -> Iterator[Any]:
        (self.out / name).parent.mkdir(exist_ok=True)
        options = {"use_dictionary": ["shard_id"], "write_statistics": ["shard_id"], "write_page_checksum": True}
        writing = Receipts(self.out).writing(self.out / name)
        with writing as temporary, pq.ParquetWriter(temporary, schema, **options) as writer:
            yield writer

    def _stored(self, name: str) -> StoredFile:
        return StoredFile(name, (self.out / name).stat().st_size, sha256_of(self.out / name))


def _names(task: int) -> list[str]:
    return [f"{folder}/part-{task:05d}.parquet" for folder in FOLDERS]


def _drop_table(tag: Tag, num_rows: int, rows: Array) -> pa.Table:
    columns = [strings([tag.shard_id]), to_arrow(np.array([num_rows], np.int64)), lists(rows, offsets_of([len(rows)]))]
    return pa.Table.from_arrays(columns, schema=DROP_SCHEMA)


def _clusters_table(tag: Tag, members: Array, cluster_ids: Array) -> pa.Table:
    shard_id, slash = strings([tag.shard_id, "/"])
    ids = pc.binary_join_element_wise(shard_id, to_arrow(members["row"]).cast(pa.string()), slash)
    columns = [ids, to_arrow(members["id_int"]), to_arrow(cluster_ids), pa.repeat(shard_id, len(members))]
    return pa.Table.from_arrays(columns, schema=CLUSTERS_SCHEMA)
