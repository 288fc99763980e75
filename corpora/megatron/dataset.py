"""Reading a Megatron pair, under the names of both megatron-core and CodeGeeX."""

import operator
import os
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from corpora.core.errors import DataError, OptionError, unknown
from corpora.core.ragged import Array
from corpora.io.binary import Location
from corpora.megatron.index import LegacyIndex, read_index

IMPLEMENTATIONS = ("mmap", "lazy", "cached", "infer")


class IndexedDataset:
    """The sequences of a Megatron pair: `path_prefix.bin`, with a current or legacy `path_prefix.idx`.

    Opening checks the whole index and reads no token. The dataset keeps no file descriptor open, and its pickle holds
    no token.

    Args:
        path_prefix: The path of the two files, without `.bin` or `.idx`.
        multimodal: Whether to return each sequence together with its mode.
        mmap: If true, sequences are read-only views of the mapped file, which stay valid after the dataset is gone. If
            false, each sequence is read into a fresh array.

    >>> dataset = IndexedDataset("tokens/train")  # doctest: +SKIP
    >>> first, second = dataset[:2]  # doctest: +SKIP
    """

    path_prefix: str
    multimodal: bool
    mmap: bool
    dtype: np.dtype[Any]

    def __init__(self, path_prefix: Location, multimodal: bool = False, mmap: bool = True) -> None:
        self._index = read_index(path_prefix)
        self._index.check()
        if multimodal and len(self) and not self._index.has_modes:
            raise DataError(f"{self._index.path} holds no modes. Open it without multimodal=True.")
        self.path_prefix, self.multimodal, self.mmap = os.fspath(path_prefix), multimodal, mmap
        self.dtype = self._index.dtype

    @staticmethod
    def exists(path_prefix: Location) -> bool:
        """Whether both files are there. It does not open them."""
        return all(os.path.exists(f"{os.fspath(path_prefix)}.{suffix}") for suffix in ("idx", "bin"))

    def __len__(self) -> int:
        return self._index.num_sequences

    def __getitem__(self, idx: Any) -> Any:
        """One sequence, or a list of them for a slice."""
        if isinstance(idx, slice):
            sequences = [self._sequence(each) for each in range(len(self))[idx]]
            return (sequences, self._modes[idx]) if self.multimodal else sequences
        sequence = self._sequence(operator.index(idx))
        return (sequence, self._modes[idx]) if self.multimodal else sequence

    def get(self, idx: int, offset: int = 0, length: int | None = None) -> Any:
        """`length` tokens of a sequence from `offset` on, by default all the rest. It never reads past the sequence."""
        idx, offset = operator.index(idx), operator.index(offset)
        size = self.sequence_lengths.item(idx)
        count = size - offset if length is None else operator.index(length)
        if not 0 <= offset <= offset + count <= size:
            raise OptionError(
                f"Sequence {idx} of {self._index.data_path} has {size:,} tokens, so offset={offset} and "
                f"length={length} reach outside it. Ask for less."
            )
        tokens = self._read(self._pointers.item(idx) // self.dtype.itemsize + offset, count)
        return (tokens, self._modes[idx]) if self.multimodal else tokens

    @cached_property
    def sequence_lengths(self) -> Array:
        """The number of tokens in each sequence."""
        return self._index.lengths()

    @cached_property
    def document_indices(self) -> Array:
        """0, and then the number of sequences before the end of each document that the writer closed."""
        return self._index.document_indices()

    @property
    def sequence_modes(self) -> Array | None:
        """The mode of each sequence; None unless the pair is multimodal."""
        return self._modes if self._index.has_modes else None

    @property
    def sizes(self) -> Array:
        """CodeGeeX's name for `sequence_lengths`. In a legacy file, every dimension of every sequence."""
        return self._index.sizes if isinstance(self._index, LegacyIndex) else self.sequence_lengths

    @property
    def doc_idx(self) -> Array:
        """CodeGeeX's name for `document_indices`. It counts entries of `sizes`."""
        return self._index.doc_idx if isinstance(self._index, LegacyIndex) else self.document_indices

    def copy_of(self, idx: int, dtype: DTypeLike) -> Array:
        """Copy sequence `idx` into a fresh array of `dtype`, and check that the files are unchanged since opening."""
        with self._index.file, self._index.data_file:
            return np.array(self._sequence(idx), dtype)

    def __getstate__(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in ("_index", "path_prefix", "multimodal", "mmap", "dtype")}

    def __repr__(self) -> str:
        return f"<IndexedDataset {self.path_prefix!r}: {len(self):,} sequences of {self.dtype}>"

    def _sequence(self, idx: int) -> Array:
        tokens = self._read(self._pointers.item(idx) // self.dtype.itemsize, self.sequence_lengths.item(idx))
        return tokens.reshape(self._index.shape(idx)) if isinstance(self._index, LegacyIndex) else tokens

    def _read(self, start: int, count: int) -> Array:
        if self.mmap:
            return self._tokens[start : start + count]
        return self._index.data_file.read(self.dtype, start * self.dtype.itemsize, count)

    @cached_property
    def _tokens(self) -> Array:
        return self._index.data_file.map(self.dtype, 0, self._index.num_tokens)

    @cached_property
    def _pointers(self) -> Array:
        return self._index.pointers()

    @cached_property
    def _modes(self) -> Array:
        return self._index.modes()


def make_dataset(path: Location, impl: str = "infer", skip_warmup: bool = False) -> IndexedDataset:
    """Open a pair as an `IndexedDataset`, with CodeGeeX's signature.

    Args:
        path: The path of the two files, without `.bin` or `.idx`.
        impl: `"mmap"`, `"lazy"`, `"cached"` or `"infer"`. It has no effect, since the index tells its own layout.
        skip_warmup: It has no effect, since files are never read ahead.

    >>> dataset = make_dataset("tokens/train", "mmap")  # doctest: +SKIP
    """
    if impl not in IMPLEMENTATIONS:
        raise unknown("impl", impl, IMPLEMENTATIONS)
    return IndexedDataset(path)
