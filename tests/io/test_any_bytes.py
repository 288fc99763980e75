"""Any bytes give rows or a `DataError`, never another exception, and a file that is cut gives the rows of the whole."""

import random

import pytest
from kit.records import WRITERS, encode, read_units, tar, write

from corpora.core.accounting import total
from corpora.core.errors import DataError
from corpora.io import cutting, json_values
from corpora.sources.files import Files

pytestmark = pytest.mark.filterwarnings("ignore::corpora.CorporaWarning")

TEXTS = ["one", 'a "b", c', "two\nlines", "", "à🙂", "]}\\", "7,x\n8,y"] * 2
FRAGMENTS = [
    *(bytes([byte]) for byte in b"\"',;\t|\n\r\0[]{}:\\ #-.e1\xff\xe9"),
    *(b"text", b'"text":', b'"data":', b"sep=;\n", b"\xef\xbb\xbf", b"\\ud83d", b"NaN", b"1e999", b"[" * 2000),
]
SAMPLES = {
    **{name: encode(name, TEXTS) for name in WRITERS if not name.endswith((".parquet", ".arrow"))},
    "title.csv": b"# made in March\nNotes,\n\n" + encode("commas.csv", TEXTS),
    "field.json": b'{"a": [1, {}], "data": %s, "z": "end"}' % encode("array.json", TEXTS),
    "lines.txt": "\n\n".join(TEXTS).encode(),
}


def mutated(rng, data):
    if rng.random() < 0.1:
        return b"".join(rng.choices(FRAGMENTS, k=rng.randrange(40)))
    for _ in range(rng.randint(1, 4)):
        start = rng.randrange(len(data) + 1)
        stop = start + rng.choice([0, 0, 1, 1, 5, 40, len(data)])
        data = data[:start] + rng.choice([b"", rng.randbytes(2), *FRAGMENTS]) + data[stop:]
    return data


def outcome(path, order, **options):
    """The rows and the ledger, with the units read in the given order, or None for a `DataError`."""
    source = Files(name="files", data_files=str(path), **options)
    units = source.units("train")
    try:
        parts = {unit: read_units(source, [unit]) for unit in order(units)}
    except DataError as error:
        assert path.name in str(error)
        assert options["on_error"] == "raise"
        return None
    return [row for unit in units for row in parts[unit][0]], total(part[1] for part in parts.values())


@pytest.mark.parametrize("name", SAMPLES)
def test_damaged_text_reads_the_same_whole_and_in_pieces(tmp_path, monkeypatch, name):
    rng = random.Random(name)
    for _ in range(60):
        path = write(tmp_path / name, mutated(rng, SAMPLES[name]))
        options = {
            "on_error": rng.choice(["raise", "skip"]),
            "sample_by": rng.choice(["line", "paragraph"]),
            "quoting": rng.choice([None, None, True, False]),
            "field": "data" if name == "field.json" else None,
        }
        monkeypatch.setattr(json_values, "BUFFER_BYTES", rng.choice([3, 50, 1000]))
        monkeypatch.setattr(cutting, "PIECE_BYTES", 1 << 20)
        whole = outcome(path, list, **options)
        monkeypatch.setattr(cutting, "PIECE_BYTES", 40 + path.stat().st_size // 8)
        assert outcome(path, list, **options) == outcome(path, reversed, **options) == whole, path.read_bytes()


@pytest.mark.parametrize("name", ["groups.parquet", "file.arrow", "stream.arrow", "dictionaries.arrow", "a.tar"])
def test_damaged_binary_files_give_rows_or_name_the_file(tmp_path, name):
    rng = random.Random(name)
    sound = tar({"a.txt": "one", "b" * 200 + ".txt": "two"})[:4096] if name == "a.tar" else encode(name, TEXTS)
    results = []
    for _ in range(100):
        data = bytearray(sound)
        data[rng.randrange(len(data))] = rng.randrange(256)
        results.append(outcome(write(tmp_path / name, bytes(data)), list, on_error=rng.choice(["raise", "skip"])))
    assert None in results
    assert any(results)
