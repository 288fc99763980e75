"""Recognizing a file by its first bytes, so that no reader takes one kind of file for another.

The readers of text and of token files share this table. Any bytes can be token ids, so each signature is long enough
that real ids will not match it by chance.
"""

import codecs
import re
from typing import NamedTuple

SIGNATURE_BYTES = 1024
"""How much of the start of a file `kind_of` needs."""


class FileKind(NamedTuple):
    description: str
    """Completes "the file is ..."."""
    remedy: str
    signature: bytes
    """A regular expression for the start of the file, in which `.` is any byte."""


LFS_POINTER = FileKind("a Git LFS pointer", "Fetch the data with `git lfs pull`", rb"version https://git-lfs")
WEB_PAGE = FileKind(
    "a web page, perhaps an error from a server",
    "Fetch it again",
    rb"(?i:\s*(<!doctype html|<html|<\?xml[^>]*>\s*<error))",
)
_DECOMPRESS = "Decompress it"
GZIP = FileKind("compressed with gzip", _DECOMPRESS, rb"\x1f\x8b\x08[\0-\x1f]....[\0\2\4][\0-\x13\xff]")
ZSTD = FileKind("compressed with zstd", _DECOMPRESS, rb"([\x50-\x5f]\x2a\x4d\x18\x04\0\0\0....)?\x28\xb5\x2f\xfd")
XZ = FileKind("compressed with xz", _DECOMPRESS, rb"\xfd7zXZ\0")
BZIP2 = FileKind("compressed with bzip2", _DECOMPRESS, rb"BZh\d1AY&SY")
ZIP = FileKind(
    "a zip archive or a spreadsheet",
    "Unpack or export it",
    # The version, flags and method of the first member. `torch.save` writes version 0.
    rb"PK\x03\x04([\x0a\x14\x15\x2d\x2e\x33\x3f][\0\3]..[\0\x08\x09\x0c\x0e\x5d\x5f\x63]\0|\0\0\x08\x08\0\0)",
)
TAR = FileKind("a tar archive", "Unpack it", rb".{257}ustar(\x0000|  \0)")
PARQUET = FileKind("Parquet", "Give it the extension .parquet", rb"PAR1\x15")
ARROW = FileKind("Arrow", "Give it the extension .arrow", rb"ARROW1\0|\xff{4}...\0[\x04\x08\x0c\x10\x14]\0\0\0")
NPY = FileKind("a NumPy array", "Read it as a token file", rb"\x93NUMPY")
LZ4 = FileKind("compressed with lz4", _DECOMPRESS, rb"\x04\x22\x4d\x18[\x40-\x7f][\x40\x50\x60\x70]")
SEVEN_ZIP = FileKind("a 7z archive", "Unpack it", rb"7z\xbc\xaf\x27\x1c")
_EXPORT = "Export its text as JSON Lines, or its token ids as a .npy file"
PICKLE = FileKind(
    "a pickle or a PyTorch file",
    _EXPORT,
    rb"\x80[\4\5]\x95....\0{4}[\x8c\]}(]|\x80[\2\3](\x8a\x0al\xfc\x9c|c(numpy|torch|collections)|[\]}]q\0[(X\]}])",
)
SAFETENSORS = FileKind("a safetensors file", _EXPORT, rb'....\0{4}\{"[ -~]{1,200}":\s?\{')
HDF5 = FileKind("an HDF5 file", _EXPORT, rb"\x89HDF\r\n\x1a\n")
SQLITE = FileKind("an SQLite database", _EXPORT, rb"SQLite format 3\0")
GGUF = FileKind("a GGUF model", "Name the data instead", rb"GGUF[\1-\3]\0\0\0")
LLMC_MODEL = FileKind(
    "a model or tokenizer of llm.c", "Name the data instead", rb"[\xc6-\xc8]\xd7\x34\x01[\1-\x09]\0\0\0"
)
MEGATRON_INDEX = FileKind(
    "a Megatron index", "Give it the extension .idx, and read it as a token file", rb"MMIDIDX\0\0|TNTIDX\0\0"
)

COMPRESSED = (GZIP, ZSTD, XZ, BZIP2)
"""The compressions that the readers of text undo, given the right extension."""
KINDS = (
    *(LFS_POINTER, WEB_PAGE, *COMPRESSED, LZ4, ZIP, TAR, SEVEN_ZIP, PARQUET, ARROW, NPY),
    *(PICKLE, SAFETENSORS, HDF5, SQLITE, GGUF, LLMC_MODEL, MEGATRON_INDEX),
)

_SIGNATURES = re.compile(
    b"|".join(b"(?P<_%d>%s)" % (number, kind.signature) for number, kind in enumerate(KINDS)), re.DOTALL
)


def kind_of(head: bytes) -> FileKind | None:
    """The kind of file that starts with `head`, or None if it has no signature, as text and bare ids have none."""
    match = _SIGNATURES.match(head.removeprefix(codecs.BOM_UTF8))
    return KINDS[int(str(match.lastgroup)[1:])] if match else None
