"""The last stage: each scan task's documents become one file of clusters and one file of the drop list."""

from collections import defaultdict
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
from corpora.core.documents import doc_id
from corpora.core.ragged import Array, offsets_of
from corpora.deduplication import spill
from corpora.deduplication.components import VERDICT, Components, ComponentsFooter
from corpora.deduplication.scan import DOCUMENT, Scanned
from corpora.jobs.receipts import Receipts
from corpora.steps.drop_list import DROP_SCHEMA, Cluster, DropListSettings, Part, RowGroup
from corpora.steps.drop_list_files import FileRun
from corpora.token_files.writing import stored_file

FOLDERS = ("drop", "clusters")
CLUSTERS_SCHEMA = pa.schema(
    {
        "id": pa.string(),
        "id_int": pa.uint64(),
        "cluster_id": pa.uint64(),
        "shard_id": pa.string(),
        "source": pa.string(),
    }
)
_REPEATED_COLUMNS = ["file", "shard_id", "source"]


class Written(msgspec.Struct):
    """What a task leaves for the summary."""

    part: Part
    content_digest: str
    num_clusters: int
    groups: dict[str, list[RowGroup]]
    """By the name of an input file, the row groups that drop some of its rows."""
    largest: list[Cluster]
    """Those of the largest clusters whose survivors are among the task's documents."""


@dataclass(frozen=True)
class Output:
    name: ClassVar[str] = "output"

    folder: Path
    out: Path
    settings: DropListSettings
    components: Components

    @property
    def tasks(self) -> range:
        return range(len(self.components.join.results))

    def path(self, task: int) -> Path:
        return self.folder / f"output-{task:05d}-{self.components.join.key}{spill.SUFFIX}"

    def is_done(self, task: int) -> bool:
        return self.path(task).exists() and all((self.out / name).exists() for name in _names(task))

    def run(self, task: int) -> None:
        drop_name, clusters_name = _names(task)
        result = self.components.join.results[task]
        source = self.settings.sources[result.source].name
        sizes = {id_int: size for size, id_int in spill.read_footer(self.components.path(0), ComponentsFooter).largest}
        largest_ids, largest, num_clusters = np.array(list(sizes), np.uint64), [], 0
        with (
            self._writer(drop_name, DROP_SCHEMA) as drop_file,
            self._writer(clusters_name, CLUSTERS_SCHEMA) as clusters_file,
            open(result.path, "rb") as scanned,
            open(self.components.path(0), "rb") as judged,
        ):
            drops = _DropWriter(drop_file, task)
            for block in spill.read_footer(result.path, Scanned).blocks:
                start = (result.first_number + block.first_number) * VERDICT.itemsize
                verdicts = spill.read(judged, start, VERDICT, block.num_documents)
                if not len(places := np.flatnonzero(verdicts["is_member"])):
                    continue
                members = spill.read(scanned, block.start, DOCUMENT, block.num_documents)[places]
                cluster_ids, runs = verdicts["cluster_id"][places], block.file_runs(scanned)
                run_numbers = np.repeat(np.arange(len(runs)), [run.num_documents for run in runs])[places]
                survives = members["id_int"] == cluster_ids
                num_clusters += int(survives.sum())
                drops.add(runs, run_numbers[~survives], members["stored_row"][~survives])
                clusters_file.write_table(_clusters_table(source, runs, run_numbers, members, cluster_ids))
                for index in np.flatnonzero(np.isin(members["id_int"], largest_ids)).tolist():
                    row, _, id_int = members[index].tolist()
                    text = None if self.settings.method == "published" else block.excerpt(scanned, int(places[index]))
                    name = doc_id(runs[run_numbers[index]].id_prefix, row)
                    largest.append(Cluster(sizes[id_int], id_int, source, name, text))
        part = Part(stored_file(self.out, drop_name), stored_file(self.out, clusters_name))
        with spill.writing(self.path(task)) as file:
            spill.append_footer(file, Written(part, drops.content.hexdigest(), num_clusters, drops.groups, largest))

    @contextmanager
    def _writer(self, name: str, schema: pa.Schema) -> Iterator[Any]:
        (self.out / name).parent.mkdir(exist_ok=True)
        repeated = [column for column in _REPEATED_COLUMNS if column in schema.names]
        options = {"use_dictionary": repeated, "write_statistics": repeated, "write_page_checksum": True}
        writing = Receipts(self.out).writing(self.out / name)
        with writing as temporary, pq.ParquetWriter(temporary, schema, **options) as writer:
            yield writer


class _DropWriter:
    """Writes the rows that each block drops as one row group, and remembers which files each group is about."""

    def __init__(self, writer: Any, part: int) -> None:
        self._writer, self._part, self._num_groups = writer, part, 0
        self.groups: dict[str, list[RowGroup]] = {}
        self.content = xxhash.xxh3_128()

    def add(self, runs: list[FileRun], run_numbers: Array, rows: Array) -> None:
        if not len(rows):
            return
        numbers, starts = np.unique(run_numbers, return_index=True)
        pieces: dict[tuple[str, str], list[Array]] = defaultdict(list)
        for number, piece in zip(numbers.tolist(), np.split(rows, starts[1:]), strict=True):
            pieces[runs[number].file, runs[number].member].append(piece)
        dropped = {key: np.sort(np.concatenate(each)) for key, each in pieces.items()}
        bounds: dict[str, list[int]] = defaultdict(list)
        for (file, member), each in dropped.items():
            bounds[file] += int(each[0]), int(each[-1])
            self.content.update(msgspec.json.encode([file, member, len(each)]) + each.astype("<i8").tobytes())
        for file, ends in bounds.items():
            self.groups.setdefault(file, []).append(RowGroup(self._part, self._num_groups, min(ends), max(ends)))
        values = lists(np.concatenate(list(dropped.values())), offsets_of([len(each) for each in dropped.values()]))
        table = pa.Table.from_arrays([*map(strings, zip(*dropped, strict=True)), values], schema=DROP_SCHEMA)
        self._writer.write_table(table, row_group_size=len(table))
        self._num_groups += 1


def _names(task: int) -> list[str]:
    return [f"{folder}/part-{task:05d}.parquet" for folder in FOLDERS]


def _clusters_table(source: str, runs: list[FileRun], run_numbers: Array, members: Array, ids: Array) -> pa.Table:
    label, slash = strings([source, "/"])
    prefixes = strings(run.id_prefix for run in runs).take(to_arrow(run_numbers))
    doc_ids = pc.binary_join_element_wise(prefixes, to_arrow(members["row"]).cast(pa.string()), slash)
    columns = [doc_ids, to_arrow(members["id_int"]), to_arrow(ids), prefixes, pa.repeat(label, len(members))]
    return pa.Table.from_arrays(columns, schema=CLUSTERS_SCHEMA)
