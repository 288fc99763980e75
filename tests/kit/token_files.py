"""Token files written byte by byte, without the package, and ways to damage them."""

import resource
import struct
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path

import numpy as np

from kit.inputs import flat

CODES = {"uint8": 1, "int8": 2, "int16": 3, "int32": 4, "int64": 5, "float64": 6, "float32": 7, "uint16": 8}


def llmc_header(count, dtype="uint16"):
    magic, version = (20240520, 1) if dtype == "uint16" else (20240801, 7)
    return struct.pack("<256i", magic, version, count, *[0] * 253)


def write_llmc(path, tokens, dtype="uint16"):
    Path(path).write_bytes(llmc_header(len(tokens), dtype) + np.asarray(tokens, dtype).tobytes())
    return Path(path)


def index_bytes(lengths, dtype="uint16", bounds=None, code=None):
    bounds = range(len(lengths) + 1) if bounds is None else bounds
    pointers = [start * np.dtype(dtype).itemsize for start in accumulate(lengths, initial=0)][:-1]
    layout = f"<9sQBQQ{len(lengths)}i{len(lengths)}q{len(bounds)}q"
    head = (b"MMIDIDX\0\0", 1, code or CODES[dtype], len(lengths), len(bounds))
    return struct.pack(layout, *head, *lengths, *pointers, *bounds)


def write_pair(prefix, sequences, dtype="uint16", bounds=None, code=None):
    Path(f"{prefix}.bin").write_bytes(np.array(flat(sequences), dtype).tobytes())
    Path(f"{prefix}.idx").write_bytes(index_bytes([len(each) for each in sequences], dtype, bounds, code))
    return Path(prefix)


def write_triple(prefix):
    """A prompt triple of one row."""
    for column, row in {"input_ids": [5, 6], "attention_mask": [1, 1], "labels": [-100, 6]}.items():
        write_pair(f"{prefix}_{column}", [row], "int32")


def write_legacy_pair(prefix, items, dtype="int32", doc_idx=(0,), element_size=None):
    items = [np.array(item, dtype) for item in items]
    element_size = element_size or np.dtype(dtype).itemsize
    sizes = flat(item.shape for item in items)
    words = [1, CODES[dtype], element_size, len(items), len(sizes), len(doc_idx)]
    words += accumulate((item.ndim for item in items), initial=0)
    words += accumulate((item.nbytes // element_size for item in items), initial=0)
    Path(f"{prefix}.bin").write_bytes(b"".join(item.tobytes() for item in items))
    Path(f"{prefix}.idx").write_bytes(b"TNTIDX\0\0" + np.array([*words, *sizes, *doc_idx], np.int64).tobytes())
    return Path(prefix)


def write_sparse(path, size, start=b"", end=b""):
    with open(path, "wb") as file:
        file.write(start)
        file.truncate(size)
        file.seek(size - len(end))
        file.write(end)
    return Path(path)


def patch(path, offset, data):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(data)


def cut(path, num_bytes):
    Path(path).write_bytes(Path(path).read_bytes()[:-num_bytes])


def contents(folder):
    """Every file below a folder, hidden ones too, but for a build's lock."""
    files = (path for path in Path(folder).rglob("*") if path.is_file() and path.name != ".corpora-lock")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


@contextmanager
def limited(kind, most):
    """Lower one of this process's limits. With RLIMIT_FSIZE, writes fail as they do on a full disk."""
    before = resource.getrlimit(kind)
    resource.setrlimit(kind, (most, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(kind, before)
