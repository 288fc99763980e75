"""A small Parquet or Arrow file of repeated long texts is read in bounded memory, or refused at a stated limit."""

import tracemalloc

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from kit.records import texts_of

from corpora.core.accounting import Ledger
from corpora.core.errors import DataError
from corpora.io import expansion, parquet_pages
from corpora.pipeline import Pipeline
from corpora.sources.files import Files

LONG = "many words " * 20_000
NUM_SHORT, NUM_LONG = 3000, 300
"""Short rows come first, so that the average row tells nothing of the long ones, which are 66 MB in all."""


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(parquet_pages, "_WORST_BATCH_BYTES", 4 << 20)
    monkeypatch.setattr(expansion, "MAX_UNPACKED_BYTES", 8 << 20)


def dictionary():
    return pa.DictionaryArray.from_arrays([0] * NUM_SHORT + [1] * NUM_LONG, ["a", LONG])


def run_lengths():
    return pa.RunEndEncodedArray.from_arrays([NUM_SHORT, NUM_SHORT + NUM_LONG], ["a", LONG])


def views():
    short, long = (pa.array([text], pa.string_view()) for text in ("a", LONG))
    pointers = short.buffers()[1].to_pybytes() * NUM_SHORT + long.buffers()[1].to_pybytes() * NUM_LONG
    buffers = [None, pa.py_buffer(pointers), long.buffers()[2]]
    return pa.Array.from_buffers(pa.string_view(), NUM_SHORT + NUM_LONG, buffers)


def write_arrow(path, column, new_writer=pa.ipc.new_file, compression=None):
    table = pa.table({"text": column})
    with new_writer(str(path), table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as writer:
        writer.write_table(table)


def assert_read_in_little_memory(path):
    source = Files(name="files", data_files=str(path))
    before, peak, num_bytes = pa.total_allocated_bytes(), 0, 0
    tracemalloc.start()
    try:
        for table in Pipeline.of(source).tables(source.units("train")[0], Ledger()):
            peak = max(peak, pa.total_allocated_bytes() - before + tracemalloc.get_traced_memory()[1])
            num_bytes += sum(map(len, table["text"].to_pylist()))
    finally:
        tracemalloc.stop()
    assert num_bytes == NUM_SHORT + NUM_LONG * len(LONG)
    assert peak < 30e6


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"store_schema": False},
        {"store_schema": False, "data_page_version": "2.0"},
        {"store_schema": False, "use_dictionary": False, "write_batch_size": 1},
        {"store_schema": False, "use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"},
    ],
)
def test_parquet(tmp_path, options):
    pq.write_table(pa.table({"text": dictionary()}), tmp_path / "a.parquet", compression="zstd", **options)
    assert_read_in_little_memory(tmp_path / "a.parquet")


def test_short_rows_with_a_dictionary_are_decoded_many_at_a_time(tmp_path, monkeypatch):
    sizes, iter_batches = [], pq.ParquetFile.iter_batches

    def recording(self, size, *args, **options):
        sizes.append(size)
        return iter_batches(self, size, *args, **options)

    monkeypatch.setattr(pq.ParquetFile, "iter_batches", recording)
    texts = [f"line {number}" for number in range(2000)]
    pq.write_table(pa.table({"text": texts}), tmp_path / "a.parquet")
    assert texts_of(tmp_path / "a.parquet") == texts
    assert min(sizes) > 100


@pytest.mark.parametrize("column", [dictionary, run_lengths, views])
def test_arrow(tmp_path, column):
    write_arrow(tmp_path / "a.arrow", column(), compression="zstd")
    assert_read_in_little_memory(tmp_path / "a.arrow")


@pytest.mark.parametrize("name", ["page.parquet", "file.arrow", "stream.arrow", "file-values.arrow", "values.arrow"])
def test_what_must_be_unpacked_at_once_has_a_limit(tmp_path, name):
    path, texts = tmp_path / name, [f"{number} {LONG}" for number in range(50)]
    if name == "page.parquet":
        options = {"use_dictionary": False, "data_page_size": 1 << 30, "compression": "zstd"}
        pq.write_table(pa.table({"text": texts}), path, **options)
    else:
        column = pa.array(texts).dictionary_encode() if "values" in name else texts
        write_arrow(path, column, pa.ipc.new_file if "file" in name else pa.ipc.new_stream, "zstd")
    with pytest.raises(DataError, match=f"{name} has a .* unpacks to 11,0.*limit of 8,388,608 bytes.*max_line_bytes"):
        texts_of(path, max_line_bytes=1000)
    assert texts_of(path, max_line_bytes=12 << 20) == texts


def test_text_that_compresses_as_usual_is_not_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(expansion, "MAX_UNPACKED_BYTES", 1000)
    texts = [str(number**5) for number in range(2000)]
    pq.write_table(pa.table({"text": texts}), tmp_path / "a.parquet", compression="zstd")
    write_arrow(tmp_path / "b.arrow", texts, compression="lz4")
    assert texts_of(tmp_path, max_line_bytes=1000) == texts * 2
