"""Megatron's `.idx` file, which says where each sequence and document of a `.bin` file lies.

Current: `MMIDIDX\\0\\0`, u64 version, u8 dtype code, u64 n, u64 d, int32 lengths[n], int64 byte offsets[n], int64
document indices[d], and, if multimodal, int8 modes[n].

Legacy: `TNTIDX\\0\\0`, u64 version, dtype code, element size, n, s and d, and then int64 dim_offsets[n + 1],
data_offsets[n + 1], sizes[s] and doc_idx[d]. Its sequences may have several dimensions.
"""

import os
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from corpora.core.errors import DataError
from corpora.core.ragged import Array, offsets_of
from corpora.io.binary import Location, cast_checked, chunks, file_start, refuse_other_kind
from corpora.io.pinned import PinnedFile

MAGIC, HEADER = b"MMIDIDX\0\0", struct.Struct("<9sQBQQ")
LEGACY_MAGIC, LEGACY_HEADER = b"TNTIDX\0\0", struct.Struct("<8s6Q")
DTYPES = {1: "uint8", 2: "int8", 3: "int16", 4: "int32", 5: "int64", 6: "float64", 7: "float32", 8: "uint16"}
CODES = {name: code for code, name in DTYPES.items()}
MAX_DIMENSIONS, MAX_ELEMENTS = 32, 2**59
"""The limits on a sequence's shape: what every version of numpy can hold in an array of 8-byte elements."""


def dtype_for(vocab_size: int | None) -> np.dtype[Any]:
    """The dtype that Megatron itself chooses for a vocabulary of this size."""
    return np.dtype(np.uint16 if vocab_size is not None and vocab_size < 65500 else np.int32)


def write_index(
    path: Location,
    dtype: DTypeLike,
    lengths: Array | Sequence[int],
    document_indices: Array | Sequence[int] | None = None,
    modes: Array | Sequence[int] | None = None,
) -> None:
    """Write an index in the current format. By default each sequence is a document. The write is not atomic."""
    sizes = cast_checked(lengths, np.int32, path)
    bounds = np.arange(len(sizes) + 1) if document_indices is None else np.asarray(document_indices)
    with open(path, "wb") as file:
        file.write(HEADER.pack(MAGIC, 1, CODES[np.dtype(dtype).name], len(sizes), len(bounds)))
        file.write(sizes.data)
        file.write((offsets_of(sizes)[:-1] * np.dtype(dtype).itemsize).data)
        file.write(cast_checked(bounds, np.int64, path).data)
        if modes is not None:
            file.write(cast_checked(modes, np.int8, path).data)


@dataclass(frozen=True, kw_only=True)
class Index:
    """The header of a pair, which is small and picklable.

    No array is kept. Each call reads the range that it is given from the file, or maps the whole array without `stop`.
    """

    file: PinnedFile
    data_file: PinnedFile
    dtype: np.dtype[Any]
    num_sequences: int
    num_tokens: int
    num_bounds: int
    """The length of the stored document indices."""
    has_modes: bool = False

    @property
    def path(self) -> str:
        return self.file.path

    @property
    def data_path(self) -> str:
        return self.data_file.path

    @property
    def num_documents(self) -> int:
        if self.num_bounds == 1:
            return self.num_sequences
        return self.num_bounds - 1 + (self.num_closed < self.num_sequences)

    @property
    def num_closed(self) -> int:
        """The number of sequences in documents that the writer closed."""
        return self.document_indices(self.num_bounds - 1, self.num_bounds).item()

    def lengths(self, start: int = 0, stop: int | None = None) -> Array:
        """The number of tokens in each sequence."""
        return self._part(np.int32, 0, self.num_sequences, start, stop)

    def pointers(self, start: int = 0, stop: int | None = None) -> Array:
        """The byte at which each sequence starts."""
        return self._part(np.int64, 4 * self.num_sequences, self.num_sequences, start, stop)

    def document_indices(self, start: int = 0, stop: int | None = None) -> Array:
        """0, and then the number of sequences before the end of each document that its writer closed."""
        return self._part(np.int64, 12 * self.num_sequences, self.num_bounds, start, stop)

    def modes(self) -> Array:
        return self._part(np.int8, 12 * self.num_sequences + 8 * self.num_bounds, self.num_sequences, 0, None)

    def boundaries(self) -> Array:
        """Document indices that leave no sequence out. If no document was ever closed, each sequence is one."""
        closed = self.document_indices()
        if len(closed) == 1:
            return np.arange(self.num_sequences + 1)
        return closed if closed[-1] == self.num_sequences else np.append(closed, self.num_sequences)

    def check(self) -> None:
        """Refuse an index whose offsets do not follow from its lengths, or whose documents are out of order.

        The index is read in chunks and not mapped, so that its pages do not stay in this process's memory.
        """
        expected = 0
        for start, stop in chunks(self.num_sequences, 1 << 18):
            lengths = self.lengths(start, stop)
            offsets = offsets_of(lengths) * self.dtype.itemsize + expected
            wrong = (lengths < 0) | (self.pointers(start, stop) != offsets[:-1])
            if wrong.any():
                raise _damaged(self.path, f"the length or offset of sequence {start + wrong.argmax():,} is wrong")
            expected = int(offsets[-1])
        for start, stop in chunks(self.num_bounds - 1, 1 << 18):
            bounds = self.document_indices(start, stop + 1)
            if (bounds[1:] < bounds[:-1]).any():
                raise _damaged(self.path, "its document indices are out of order")

    def _part(self, dtype: DTypeLike, first_byte: int, count: int, start: int, stop: int | None) -> Array:
        first_byte += HEADER.size + start * np.dtype(dtype).itemsize
        if stop is None:
            return self.file.map(dtype, first_byte, count - start)
        return self.file.read(dtype, first_byte, stop - start)


@dataclass(frozen=True, kw_only=True, eq=False)
class LegacyIndex(Index):
    """A legacy index with the methods of a current one. Its arrays are held in memory."""

    offsets: Array
    dim_offsets: Array
    sizes: Array
    doc_idx: Array
    """The document indices as they are stored, which count entries of `sizes` and not sequences."""

    def lengths(self, start: int = 0, stop: int | None = None) -> Array:
        return np.diff(self.offsets[start : None if stop is None else stop + 1])

    def pointers(self, start: int = 0, stop: int | None = None) -> Array:
        return self.offsets[:-1][start:stop] * self.dtype.itemsize

    def document_indices(self, start: int = 0, stop: int | None = None) -> Array:
        return np.searchsorted(self.dim_offsets, self.doc_idx[start:stop], side="right") - 1

    def shape(self, sequence: int) -> Array:
        return self.sizes[self.dim_offsets[:-1][sequence] : self.dim_offsets[1:][sequence]]


def prefix_of(path: Location) -> str:
    """The absolute prefix of a pair, given the prefix or the path of either file."""
    name = os.path.abspath(os.path.expanduser(path))
    return name[:-4] if name.endswith((".bin", ".idx")) and not os.path.exists(f"{name}.idx") else name


def read_index(path_prefix: Location, hashes: Mapping[str, str] | None = None) -> Index:
    """Open either kind of index, and check its header and its last entries against the sizes of both files.

    `hashes` has the SHA-256 of files by their path, where a build records them.
    """
    prefix = prefix_of(path_prefix)
    path = f"{prefix}.idx"
    file, data_file = (PinnedFile(each, (hashes or {}).get(each)) for each in (path, f"{prefix}.bin"))
    start, size = file_start(path, LEGACY_HEADER.size)
    is_legacy = start.startswith(LEGACY_MAGIC)
    if not is_legacy and not start.startswith(MAGIC):
        refuse_other_kind(path)
        raise DataError(
            f"{path} is not a Megatron index: its magic number is {start[:9]!r}, not {MAGIC!r} or {LEGACY_MAGIC!r}. "
            "Check the path, or fetch the file again."
        )
    layout = LEGACY_HEADER if is_legacy else HEADER
    if size < layout.size:
        raise _damaged(path, f"it has {size} bytes, which is less than a header")
    _, version, code, *counts = layout.unpack_from(start)
    if version != 1:
        raise _damaged(path, f"it has version {version}, and only version 1 exists")
    if code not in DTYPES:
        raise _damaged(path, f"its dtype code is {code}, and only 1 to 8 exist")
    index = (_read_legacy if is_legacy else _read_current)(file, data_file, size, np.dtype(DTYPES[code]), *counts)
    if not index.num_bounds or index.document_indices(0, 1)[0]:
        raise _damaged(path, "its document indices do not start with 0")
    if not 0 <= index.num_closed <= index.num_sequences:
        raise _damaged(path, f"its last document ends outside its {index.num_sequences:,} sequences")
    return index


def _read_current(
    file: PinnedFile, data_file: PinnedFile, size: int, dtype: np.dtype[Any], count: int, num_bounds: int
) -> Index:
    path, expected = file.path, HEADER.size + 12 * count + 8 * num_bounds
    if size not in (expected, expected + count):
        raise _damaged(path, f"it has {size:,} bytes, but the counts in its header make {expected:,}")
    if dtype.kind == "f":
        dtype = _float_dtype(data_file.path, dtype, int(file.map(np.int32, HEADER.size, count).sum(dtype=np.int64)))
    num_bytes = 0
    if count:
        last_length = file.read(np.int32, HEADER.size + 4 * count - 4, 1).item()
        last_pointer = file.read(np.int64, HEADER.size + 12 * count - 8, 1).item()
        num_bytes = last_pointer + last_length * dtype.itemsize
    _check_data_size(path, data_file.path, num_bytes)
    return Index(
        file=file,
        data_file=data_file,
        dtype=dtype,
        num_sequences=count,
        num_tokens=num_bytes // dtype.itemsize,
        num_bounds=num_bounds,
        has_modes=size > expected,
    )


def _read_legacy(
    file: PinnedFile,
    data_file: PinnedFile,
    size: int,
    dtype: np.dtype[Any],
    element_size: int,
    count: int,
    num_sizes: int,
    num_bounds: int,
) -> LegacyIndex:
    path = file.path
    ends = [count + 1, 2 * count + 2, 2 * count + 2 + num_sizes]  # of dim_offsets, data_offsets and sizes
    expected = LEGACY_HEADER.size + 8 * (ends[-1] + num_bounds)
    if size != expected:
        raise _damaged(path, f"it has {size:,} bytes, but the counts in its header make {expected:,}")
    words = file.read(np.int64, LEGACY_HEADER.size, ends[-1] + num_bounds)
    dim_offsets, data_offsets, sizes, doc_idx = np.split(words, ends)
    ranks = np.diff(dim_offsets)
    if dim_offsets[0] or dim_offsets[-1] != num_sizes or (ranks < 0).any() or (sizes < 0).any():
        raise _damaged(path, "the shapes of its sequences are wrong")
    if not np.isin(doc_idx, dim_offsets).all():
        raise _damaged(path, "a document ends outside its sequences")
    # Refuse shapes that numpy cannot hold. A shape with a 0 in it has no elements, but numpy must still be able to
    # multiply its other dimensions.
    if count and (ranks.max() > MAX_DIMENSIONS or _elements_without_zeros(sizes, dim_offsets) >= MAX_ELEMENTS):
        raise _damaged(path, "the shapes of its sequences are too large")
    lengths = np.ones(count, np.int64)  # a sequence of no dimensions has one element
    lengths[ranks > 0] = np.multiply.reduceat(sizes, dim_offsets[:-1][ranks > 0])
    offsets = offsets_of(lengths)
    if dtype.kind == "f":
        dtype = _float_dtype(data_file.path, dtype, int(offsets[-1]))
    # For floats, accept offsets in either unit: dtype code 6 declares elements of 4 bytes, but stores 8.
    units = (element_size, dtype.itemsize) if dtype.kind == "f" else (element_size,)
    if element_size > 8 or not any(np.array_equal(data_offsets * unit, offsets * dtype.itemsize) for unit in units):
        raise _damaged(path, "its offsets do not follow from the shapes of its sequences")
    _check_data_size(path, data_file.path, int(offsets[-1]) * dtype.itemsize)
    return LegacyIndex(
        file=file,
        data_file=data_file,
        dtype=dtype,
        num_sequences=count,
        num_tokens=int(offsets[-1]),
        num_bounds=num_bounds,
        offsets=offsets,
        dim_offsets=dim_offsets,
        sizes=sizes,
        doc_idx=doc_idx,
    )


def _elements_without_zeros(sizes: Array, dim_offsets: Array) -> float:
    """The elements of all sequences if each empty dimension had the size 1, as a float, which cannot wrap around."""
    firsts = dim_offsets[:-1][np.diff(dim_offsets) > 0]
    with np.errstate(over="ignore"):
        return float(np.multiply.reduceat(np.maximum(sizes, 1.0), firsts).sum())


def _float_dtype(data_path: str, declared: np.dtype[Any], count: int) -> np.dtype[Any]:
    """Choose the float dtype that fits the data file's size. Libraries disagree on the widths of codes 6 and 7."""
    size = file_start(data_path, 0)[1]
    for dtype in (declared, np.dtype(np.float32), np.dtype(np.float64)):
        if count * dtype.itemsize == size:
            return dtype
    return declared


def _check_data_size(path: str, data_path: str, expected: int) -> None:
    size = file_start(data_path, 0)[1]
    if size != expected:
        refuse_other_kind(data_path)
        raise DataError(
            f"{data_path} has {size:,} bytes, but {path} describes {expected:,}. One of them is cut, or they "
            "are not a pair: fetch or write both again."
        )


def _damaged(path: str, cause: str) -> DataError:
    return DataError(f"{path} is cut or damaged: {cause}. Fetch or write the pair again.")
