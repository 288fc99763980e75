"""Fetching ahead: it changes which requests are made, and never which bytes are read."""

import gzip
import io
import json
import random
import threading
import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from kit.hub import fake_hub
from kit.records import make_source, read, read_units
from kit.server import serve

from corpora.core.errors import InputChanged, Unreachable
from corpora.io import cutting, prefetch, remote
from corpora.io.prefetch import ByteRun, Download, merge_ranges
from corpora.io.storage import Storage

MB = 1 << 20
CONTENT = random.Random(0).randbytes(6 * MB)


def wait_until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def fetching_threads():
    return [thread for thread in threading.enumerate() if thread.name == "corpora-fetch"]


def make_parquet(num_rows, rows_per_group, **sizes):
    """Random hexadecimal text of the given lengths, stored without compression."""
    rng, file = random.Random(1), io.BytesIO()
    table = pa.table({name: [rng.randbytes(size // 2).hex() for _ in range(num_rows)] for name, size in sizes.items()})
    pq.write_table(table, file, row_group_size=rows_per_group, compression="none", use_dictionary=False)
    return table, file.getvalue()


def ranges_asked(hub, size):
    spans = (headers.get("Range", "bytes=0-")[6:].split("-") for name, headers in hub.requests if name[:4] == "cdn/")
    return [(int(start), int(last) + 1 if last else size) for start, last in spans]


@pytest.fixture
def hub():
    with fake_hub() as hub:
        yield hub


def test_near_ranges_share_a_request_and_a_large_one_has_its_own():
    ranges = [(10, 20), (0, 5), (9 * MB, 9 * MB + 1), (9 * MB + 1, 40 * MB), (40 * MB, 41 * MB), (50, 50)]
    assert merge_ranges(ranges) == [
        ByteRun(0, 20, False),
        ByteRun(9 * MB, 9 * MB + 1, False),
        ByteRun(9 * MB + 1, 40 * MB, True),
        ByteRun(40 * MB, 41 * MB, False),
    ]


def test_a_download_runs_ahead_but_not_far_and_ends_when_closed():
    fetched = []

    def endless():
        while True:
            fetched.append(MB)
            yield bytes(MB)

    download = Download(endless, 0, is_sequential=True)
    for position, lead in ((0, prefetch.FIRST_AHEAD_BYTES), (40 * MB, prefetch.AHEAD_BYTES)):
        assert download.read(position, 3) == bytes(3)
        wait_until(lambda: sum(fetched) >= position + lead)  # noqa: B023
        time.sleep(0.02)
        assert sum(fetched) == position + lead
    assert download.read(0, 3) == b""
    download.close()
    wait_until(lambda: not fetching_threads())


@pytest.mark.parametrize("seed", range(6))
def test_any_reads_give_the_files_bytes_whatever_was_announced(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(prefetch, "AHEAD_BYTES", MB)
    monkeypatch.setattr(prefetch, "BEHIND_BYTES", 1000)
    (tmp_path / "a.bin").write_bytes(CONTENT)
    rng, faults = random.Random(seed), iter([None, None, "drop", 503, None, "drop"])
    with serve(tmp_path, ranges=seed != 0, etags=seed != 1, fault=lambda name: next(faults, None)) as server:
        with Storage().open(f"{server.url}/a.bin") as file:
            starts = [rng.randrange(len(CONTENT)) for _ in range(8)]
            remote.remote_file(file).prefetch((start, start + rng.choice([10, MB // 2, 2 * MB])) for start in starts)
            for _ in range(25):
                start, size = max(rng.choice(starts) + rng.randint(-9, 9999), 0), rng.choice([1, 9999, 2 * MB])
                file.seek(start)
                assert file.read(size) == CONTENT[start : start + size]
                if rng.random() < 0.1:
                    remote.remote_file(file).release(start)
        wait_until(lambda: not fetching_threads())


@pytest.mark.parametrize("error", [InputChanged, Unreachable])
def test_a_failure_in_the_background_reaches_the_reader(tmp_path, error):
    (tmp_path / "a.bin").write_bytes(CONTENT)
    with serve(tmp_path) as server, Storage().open(f"{server.url}/a.bin") as file:
        remote.remote_file(file).prefetch([(3 * MB, 4 * MB)])
        if error is InputChanged:
            (tmp_path / "a.bin").write_bytes(CONTENT[::-1])
        else:
            server.fault = lambda name: 503
        file.seek(3 * MB)
        with pytest.raises(error):
            file.read(10)


def test_a_file_that_is_read_in_order_is_fetched_ahead_in_its_one_request(tmp_path):
    lines = [json.dumps({"text": CONTENT[start : start + 3000].hex()}) for start in range(0, 3 * MB, 3000)]
    (tmp_path / "a.gz").write_bytes(gzip.compress("\n".join(lines).encode(), 1))
    with serve(tmp_path) as server, Storage().open(f"{server.url}/a.gz") as file:
        head = file.read(2 * MB)
        wait_until(lambda: not fetching_threads())  # the rest arrives while nobody reads
        assert remote.remote_file(file)._download is not None
        assert head + file.read() == (tmp_path / "a.gz").read_bytes()
    assert len(server.requests) == 1


def test_a_parquet_column_takes_one_request_for_each_piece(hub, monkeypatch):
    monkeypatch.setattr(cutting, "PIECE_BYTES", 3 * MB)
    table, content = make_parquet(4000, 50, text=2000, url=100)
    hub.seed("team/web", {"a.parquet": content})
    rows, _ = read("hf:team/web")
    assert [row["text"] for row in rows] == table["text"].to_pylist()
    asked = ranges_asked(hub, len(content))
    assert len(asked) == 3 + 3  # two for a large footer, the first bytes, and the pieces
    assert sum(end - start for start, end in asked) < 1.02 * len(content)
    assert sum("resolve/" in name and name.endswith(".parquet") for name, _ in hub.requests) == 1


def test_a_large_column_that_is_not_needed_is_not_downloaded(hub):
    table, content = make_parquet(400, 100, text=500, html=20_000)
    hub.seed("team/web", {"a.parquet": content})
    source = make_source("hf:team/web", {})
    batches = source.read(source.units("train")[0], {"text"}, source.reader(read_units(source, [])[1]))
    assert [text for each in batches for text in each.column("text").to_pylist()] == table["text"].to_pylist()
    assert sum(end - start for start, end in ranges_asked(hub, len(content))) < len(content) / 10


def test_a_piece_of_a_text_file_takes_few_requests(tmp_path, monkeypatch):
    monkeypatch.setattr(cutting, "PIECE_BYTES", 4 * MB)
    texts = [CONTENT[start : start + 3000].hex() for start in range(0, 5 * MB, 3000)]
    (tmp_path / "a.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    with serve(tmp_path) as server:
        assert [row["text"] for row in read("files", data_files=f"{server.url}/a.jsonl")[0]] == texts
    assert len(server.requests) <= 1 + 2 * 3  # the size, and for each piece the file's head and the piece
