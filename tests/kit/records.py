"""Texts written in each format that `files` reads, and a source read without `datasets`."""

import bz2
import csv
import gzip
import io
import json
import lzma
import tarfile

import pyarrow as pa
import pyarrow.parquet as pq

from corpora.core.accounting import Ledger, imbalances
from corpora.core.options import from_options
from corpora.pipeline import Pipeline
from corpora.sources.catalog import parse_source, source_class

COMPRESSORS = {
    ".gz": gzip.compress,
    ".zst": lambda data: pa.compress(data, "zstd", asbytes=True),
    ".bz2": bz2.compress,
    ".xz": lzma.compress,
}


def json_lines(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows).encode()


def delimited(rows, delimiter=","):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([rows[0], *(row.values() for row in rows)])
    return text.getvalue().encode()


def parquet(rows, group_rows=7):
    sink = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(rows), sink, row_group_size=group_rows)
    return sink.getvalue()


def arrow(rows, new_writer=pa.ipc.new_file, as_dictionary=False):
    sink, batches = io.BytesIO(), pa.Table.from_pylist(rows).to_batches(7)
    if as_dictionary:
        batches = [pa.record_batch({"text": batch["text"].dictionary_encode()}) for batch in batches]
    with new_writer(sink, batches[0].schema) as writer:
        for batch in batches:
            writer.write_batch(batch)
    return sink.getvalue()


def tar(members):
    """An archive of a dict or of pairs: paths, and their bytes or text."""
    sink = io.BytesIO()
    with tarfile.open(fileobj=sink, mode="w") as archive:
        for path, content in members.items() if isinstance(members, dict) else members:
            member, data = tarfile.TarInfo(path), content.encode() if isinstance(content, str) else content
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return sink.getvalue()


WRITERS = {
    "lines.jsonl": json_lines,
    "lines.json": json_lines,
    "array.json": lambda rows: json.dumps(rows, ensure_ascii=False).encode(),
    "indented.json": lambda rows: json.dumps(rows, indent=2).encode(),
    "objects.json": lambda rows: "\n".join(json.dumps(row, indent=2) for row in rows).encode(),
    "commas.csv": delimited,
    "semicolons.csv": lambda rows: delimited(rows, ";"),
    "tabs.tsv": lambda rows: delimited(rows, "\t"),
    "groups.parquet": parquet,
    "file.arrow": arrow,
    "stream.arrow": lambda rows: arrow(rows, pa.ipc.new_stream),
    "dictionaries.arrow": lambda rows: arrow(rows, pa.ipc.new_stream, as_dictionary=True),
}


def encode(name, texts):
    return WRITERS[name]([{"id": number, "text": text} for number, text in enumerate(texts)])


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return path


def read_units(source, units):
    """The rows of some units, and their ledger, which must balance."""
    ledger = Ledger()
    rows = [row for unit in units for table in Pipeline.of(source).tables(unit, ledger) for row in table.to_pylist()]
    assert not imbalances(ledger)
    assert ledger.documents_written == len(rows)
    return rows, ledger


def make_source(name, options):
    kind, implied = parse_source(name)
    return from_options(source_class(kind), {"name": kind, **implied, **options})


def read(name, split="train", **options):
    source = make_source(name, options)
    return read_units(source, source.units(split))


def read_files(data_files, **options):
    return read("files", data_files=data_files, **options)


def texts_of(data_files, **options):
    return [row["text"] for row in read_files(data_files, **options)[0]]


def ids_of(data_files, **options):
    return [row["doc_id"] for row in read_files(data_files, **options)[0]]
