"""A file that is cut gives the same rows, numbers and counts, whichever pieces a process reads."""

import pickle
import random

import pytest
from kit.inputs import make_texts
from kit.records import WRITERS, encode, read_units, write
from kit.server import serve

from corpora.core.accounting import total
from corpora.core.errors import DataError
from corpora.io import cutting
from corpora.sources.files import Files

pytestmark = pytest.mark.filterwarnings("ignore::corpora.CorporaWarning")

# Texts that look like the start of a row, and one that is longer than several pieces.
TRAPS = ['\n7,"x"\n8,y\n', '"}, {"text": "no"}, {"', "long " * 3000, ""]


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(cutting, "PIECE_BYTES", 3000)


def read_every_way(path, **options):
    """In order after a scan; in order without one; in a shuffled order; and each piece in a process of its own."""
    scanned, fresh = (Files(name="files", data_files=str(path), **options) for _ in range(2))
    units = scanned.units("train")
    assert len(units) > 2
    scanned.index_units(units)
    blank, (rows, ledger) = pickle.dumps(fresh), read_units(pickle.loads(pickle.dumps(scanned)), units)
    assert read_units(fresh, units) == (rows, ledger)
    shared = pickle.loads(blank)
    for source in (lambda: shared, lambda: pickle.loads(blank)):
        parts = {unit: read_units(source(), [unit]) for unit in random.Random(0).sample(units, len(units))}
        assert [row for unit in units for row in parts[unit][0]] == rows
        assert total(part[1] for part in parts.values()) == ledger
    return rows, ledger


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", WRITERS)
def test_pieces_give_each_row_once_with_its_number(tmp_path, name, seed):
    texts = make_texts(80, seed) + TRAPS * 2
    random.Random(seed).shuffle(texts)
    mark = b"\xef\xbb\xbf\n" * seed if name.endswith(("json", "jsonl", "sv")) else b""
    rows, ledger = read_every_way(write(tmp_path / name, mark + encode(name, texts)))
    assert rows == [{"text": text, "doc_id": f"{name}/{row}"} for row, text in enumerate(texts)]
    assert ledger.files_read == 1


@pytest.mark.parametrize("sample_by", ["line", "paragraph"])
def test_text(tmp_path, sample_by):
    texts = make_texts(80)
    path = write(tmp_path / "a.txt", "\n \n\n".join(texts).replace("\n", "\r\n"))
    texts = texts if sample_by == "paragraph" else "\n".join(texts).split("\n")
    rows, _ = read_every_way(path, sample_by=sample_by)
    assert rows == [{"text": text, "doc_id": f"a.txt/{row}"} for row, text in enumerate(texts)]


@pytest.mark.parametrize("name", ["lines.jsonl", "commas.csv", "groups.parquet", "stream.arrow"])
@pytest.mark.parametrize("ranges", [True, False])
def test_a_remote_file_is_cut_in_the_same_places(tmp_path, name, ranges):
    path = write(tmp_path / name, encode(name, make_texts(40)))
    with serve(tmp_path, ranges=ranges) as server:
        sources = [Files(name="files", data_files=url) for url in (str(path), f"{server.url}/{name}")]
        local, remote = ([read_units(source, [unit]) for unit in source.units("train")] for source in sources)
    assert local == remote
    assert len(local) > 2


def test_a_stream_opens_each_piece_once_and_scans_nothing(tmp_path):
    write(tmp_path / "a.jsonl", encode("lines.jsonl", make_texts(80)))
    with serve(tmp_path) as server:
        source = Files(name="files", data_files=f"{server.url}/a.jsonl")
        units = source.units("train")
        assert len(server.requests) == 1
        read_units(source, units)
    offsets = [headers["Range"] for _, headers in server.requests if "Range" in headers]
    assert len(offsets) == len(set(offsets)) <= len(units)


def test_a_bad_row_has_its_true_row_and_line(tmp_path):
    good = encode("lines.jsonl", make_texts(40)).replace(b"\n", b"\n\n")
    path = write(tmp_path / "a.jsonl", good + b"oops\n" + good)
    rows, ledger = read_every_way(path, on_error="skip")
    assert [row["doc_id"] for row in rows] == [f"a.jsonl/{row}" for row in range(81) if row != 40]
    assert ledger.documents_dropped == {"bad row": 1}
    with pytest.raises(DataError, match=r"row 40 \(line 81\)"):
        read_every_way(path)


@pytest.mark.parametrize("name", ["array.json", "groups.parquet", "stream.arrow", "file.arrow"])
def test_a_damaged_file_is_counted_once(tmp_path, name):
    path = write(tmp_path / name, encode(name, make_texts(80))[:-4001])
    _, ledger = read_every_way(path, on_error="skip")
    assert (ledger.files_read, ledger.files_skipped) == (0, {"unreadable file": 1})
