"""Writing and merging Megatron pairs, under the names of both megatron-core and CodeGeeX."""

import weakref
from array import array
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from corpora.core.errors import DataError, OptionError, unknown
from corpora.core.ragged import Array
from corpora.io.atomic import atomic_path, commit, temporary_name
from corpora.io.binary import Location, cast_checked, chunks, dtype_among
from corpora.megatron.dataset import IMPLEMENTATIONS
from corpora.megatron.index import CODES, dtype_for, read_index, write_index

BUFFER_BYTES = 1 << 20


class IndexedDatasetBuilder:
    """Writes a pair in the current format, byte for byte as megatron-core does.

    Neither file exists before `finalize`, and a builder that fails or is dropped leaves nothing behind. A refused item
    changes nothing, so the caller may go on adding others. Every sequence ends up in a document: if the caller closes
    no document, each sequence becomes one. Memory grows by 4 bytes a sequence and 8 a document.

    Args:
        bin_path: The `.bin` file to write. Its folder must exist.
        dtype: The type in which tokens are stored. A token that it cannot hold is refused.
        multimodal: Whether to store a mode for each sequence.

    >>> builder = IndexedDatasetBuilder("train.bin", np.uint16)  # doctest: +SKIP
    >>> builder.add_document([15496, 995, 50256], lengths=[3])  # doctest: +SKIP
    >>> builder.finalize("train.idx")  # doctest: +SKIP
    """

    dtype: np.dtype[Any]
    multimodal: bool

    def __init__(self, bin_path: Location, dtype: DTypeLike = np.int32, multimodal: bool = False) -> None:
        self.dtype, self.multimodal = dtype_among(dtype, CODES, "dtype of a Megatron file"), multimodal
        self._path = Path(bin_path).absolute()
        if not self._path.parent.is_dir():
            raise DataError(f"{bin_path} cannot be written: its folder does not exist. Make the folder first.")
        self._temporary = temporary_name(self._path)
        self._discard = weakref.finalize(self, self._temporary.unlink, missing_ok=True)
        self._buffer = bytearray()
        self._lengths, self._bounds, self._modes = array("i"), array("q", [0]), array("b")
        self._closes_documents = False

    def add_item(self, tensor: Any, mode: int = 0) -> None:
        """Add one sequence: a list, a numpy array or a CPU tensor."""
        tokens = cast_checked(tensor, self.dtype, self._path)
        self._add(tokens, [len(tokens)], [mode])

    def add_document(self, tensor: Any, lengths: Sequence[int], modes: Sequence[int] | None = None) -> None:
        """Add a sequence for each of `lengths`, and close the document."""
        tokens = cast_checked(tensor, self.dtype, self._path)
        sizes = cast_checked(lengths, np.int64, self._path).tolist()
        modes = [0] * len(sizes) if modes is None else modes
        if sum(sizes) != len(tokens) or min(sizes, default=0) < 0 or len(modes) != len(sizes):
            raise DataError(
                f"{self._path} was given a document of {len(tokens):,} tokens with lengths that add up to "
                f"{sum(sizes):,}. Give lengths that cover it exactly, none negative, and one mode for each if any."
            )
        self._add(tokens, sizes, modes)
        self.end_document()

    def end_document(self) -> None:
        """Make a document of the sequences added since the last one. It may be empty."""
        self._require_open()
        self._closes_documents = True
        self._bounds.append(len(self._lengths))

    def add_index(self, path_prefix: Location) -> None:
        """Append another pair of the same dtype, current or legacy, with all its documents."""
        self._require_open()
        other = read_index(path_prefix)
        other.check()
        if other.dtype != self.dtype:
            raise DataError(
                f"{other.data_path} holds {other.dtype}, but {self._path} holds {self.dtype}. Merge pairs of one dtype."
            )
        if other.num_sequences and other.has_modes != self.multimodal:
            raise DataError(
                f"{other.path} cannot be merged into {self._path}: only one of them has modes. "
                f"Make the builder with multimodal={other.has_modes}."
            )
        lengths = cast_checked(other.lengths(), np.int32, self._path)
        try:
            for start, stop in chunks(other.num_tokens):
                self._write(other.data_file.read(self.dtype, start * self.dtype.itemsize, stop - start))
        except BaseException:
            self._discard()
            raise
        self._close_documents()
        self._bounds.frombytes((other.boundaries()[1:] + len(self._lengths)).tobytes())
        self._lengths.frombytes(lengths.tobytes())
        if self.multimodal:
            self._modes.frombytes(other.modes().tobytes())

    merge_file_ = add_index

    def finalize(self, idx_path: Location) -> None:
        """Write the index to `idx_path`, and move both files from their temporary names into place."""
        self._require_open()
        if Path(idx_path).absolute() == self._path or Path(idx_path).is_dir():
            raise OptionError(f"The index cannot be written to {idx_path}. Name {self._path.with_suffix('.idx')}.")
        self._close_documents()
        modes = self._modes if self.multimodal else None
        try:
            self._flush()
            with atomic_path(idx_path) as temporary:
                write_index(temporary, self.dtype, self._lengths, self._bounds, modes)
                # Remove any older index first, so that a crash between the two renames cannot pair it with the new
                # tokens.
                Path(idx_path).unlink(missing_ok=True)
                commit(self._temporary, self._path)
        finally:
            self._discard()

    def _add(self, tokens: Array, lengths: list[int], modes: Sequence[int]) -> None:
        self._require_open()
        if max(lengths, default=0) >= 2**31:
            raise DataError(f"{self._path} cannot hold a sequence of {max(lengths):,} tokens. Split it below 2**31.")
        stored_modes = cast_checked(modes, np.int8, self._path).tobytes() if self.multimodal else b""
        self._write(tokens)
        self._lengths.extend(lengths)
        self._modes.frombytes(stored_modes)

    def _close_documents(self) -> None:
        if not self._closes_documents:
            self._bounds.extend(range(self._bounds[-1] + 1, len(self._lengths) + 1))
        elif self._bounds[-1] < len(self._lengths):
            self._bounds.append(len(self._lengths))

    def _write(self, tokens: Array) -> None:
        if len(self._buffer) + tokens.nbytes < BUFFER_BYTES:
            self._buffer += tokens.data
        else:
            self._flush(tokens.data)

    def _flush(self, more: bytes | memoryview = b"") -> None:
        try:
            with open(self._temporary, "ab") as file:
                file.write(self._buffer)
                file.write(more)
        except BaseException as error:
            self._discard()
            if isinstance(error, OSError):
                error.filename = str(self._path)
            raise
        self._buffer.clear()

    def _require_open(self) -> None:
        if not self._discard.alive:
            raise OptionError(f"The builder of {self._path} has been finalized, or has failed. Make a new one.")


def make_builder(out_file: Location, impl: str = "mmap", vocab_size: int | None = None) -> IndexedDatasetBuilder:
    """Make an `IndexedDatasetBuilder`, with CodeGeeX's signature.

    Args:
        out_file: The `.bin` file to write.
        impl: `"mmap"`, `"lazy"`, `"cached"` or `"infer"`. Each of them writes the current format.
        vocab_size: Below 65,500, tokens are stored as uint16. Otherwise, and by default, they are stored as int32.

    >>> builder = make_builder("train.bin", vocab_size=50257)  # doctest: +SKIP
    """
    if impl not in IMPLEMENTATIONS:
        raise unknown("impl", impl, IMPLEMENTATIONS)
    return IndexedDatasetBuilder(out_file, dtype_for(vocab_size))
