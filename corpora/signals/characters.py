"""What the kernels know about each character, pinned to Unicode 14.0, so that every Python gives the same results.

RedPajama's signals were computed with that version. The tables are shipped in `characters.npz`. After a change to
`build_tables`, write the file again with Python 3.11: `python -m corpora.signals.characters`.
"""

import string
import sys
import unicodedata
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from corpora.core.errors import CorporaError
from corpora.core.ragged import Array
from corpora.signals.fineweb_rules import C4_LINE_ENDS, CLOSERS, PUNCTUATION, TERMINAL_MARKS
from corpora.signals.plain_quality import BULLETS, LINE_END_MARKS

UNICODE_VERSION = "14.0.0"
TABLES_FILE = Path(__file__).with_suffix(".npz")
MAX_GROWTH = 3
"""Lower case and NFD make a character's UTF-8 at most this many times longer."""

# The bits of `CharacterTables.flags`. `_FLAG_TESTS` defines each.
SPACE = 1 << 0
WORD = 1 << 1
LETTER = 1 << 2
ASCII_LETTER = 1 << 3
NUMERIC = 1 << 4
DIGIT = 1 << 5
UPPER = 1 << 6
LOWER_OR_TITLE = 1 << 7
CASED = 1 << 8
CASE_IGNORABLE = 1 << 9
FOLDS_TO_MARK = 1 << 10
LINE_BREAK = 1 << 11
ASCII_PUNCTUATION = 1 << 12
SENTENCE_END = 1 << 13
SYMBOL = 1 << 14
BULLET = 1 << 15
LINE_END_MARK = 1 << 16
JOINS_WORDS = 1 << 17
APOSTROPHE = 1 << 18
REAL_WORD = 1 << 19
TERMINAL = 1 << 20
CLOSER = 1 << 21
C4_LINE_END = 1 << 22
COMBINING_CLASS_SHIFT = 23
"""Above the flags, eight bits hold the canonical combining class."""


class CharacterTables(NamedTuple):
    flags: Array
    """int32, for each code point."""
    fold_rows: Array
    """uint16, for each code point: its row of `folds`, or 0 if lower case and NFD leave it as it is."""
    folds: Array
    """uint8: each row is a character's UTF-8 in lower case and NFD, and then at least one zero."""


@cache
def character_tables() -> CharacterTables:
    with np.load(TABLES_FILE) as file:
        lengths = file["run_lengths"]
        return CharacterTables(file["flags"].repeat(lengths), file["fold_rows"].repeat(lengths), file["folds"])


def _fold(char: str) -> str:
    return unicodedata.normalize("NFD", char.lower())


def _is_word(char: str) -> bool:
    return char.isalnum() or char == "_"


def _makes_sigma_final(before: str) -> bool:
    """Python shows the properties Cased and Case_Ignorable only through how it lowers a capital sigma."""
    return f"{before}Σ".lower().endswith("ς")


_FLAG_TESTS: dict[int, Callable[[str], bool]] = {
    SPACE: str.isspace,
    WORD: _is_word,
    LETTER: str.isalpha,
    ASCII_LETTER: string.ascii_letters.__contains__,
    NUMERIC: str.isnumeric,
    DIGIT: str.isdecimal,
    UPPER: str.isupper,
    LOWER_OR_TITLE: lambda char: not f"A{char}".isupper(),
    CASED: _makes_sigma_final,
    CASE_IGNORABLE: lambda char: _makes_sigma_final(f"A{char}") and not _makes_sigma_final(char),
    FOLDS_TO_MARK: lambda char: any(map(unicodedata.combining, _fold(char))),
    LINE_BREAK: lambda char: char.splitlines() == [""],
    ASCII_PUNCTUATION: string.punctuation.__contains__,
    SENTENCE_END: ".!?".__contains__,
    SYMBOL: "#.…".__contains__,
    BULLET: BULLETS.__contains__,
    LINE_END_MARK: LINE_END_MARKS.__contains__,
    JOINS_WORDS: lambda char: not (_is_word(char) or char.isspace() or char in "'’-"),
    APOSTROPHE: "'’".__contains__,
    REAL_WORD: lambda char: char not in PUNCTUATION and char not in TERMINAL_MARKS,
    TERMINAL: TERMINAL_MARKS.__contains__,
    CLOSER: CLOSERS.__contains__,
    C4_LINE_END: C4_LINE_ENDS.__contains__,
}


def flags_of(char: str) -> int:
    """A character's entry in `CharacterTables.flags`, by this interpreter's version of Unicode."""
    flags = sum(flag for flag, applies in _FLAG_TESTS.items() if applies(char))
    return flags | unicodedata.combining(char) << COMBINING_CLASS_SHIFT


def build_tables() -> CharacterTables:
    if unicodedata.unidata_version != UNICODE_VERSION:
        raise CorporaError(f"The tables need Unicode {UNICODE_VERSION}. Build them with Python 3.11.")
    chars = [chr(code) for code in range(sys.maxunicode + 1)]
    changed = [char for char in chars if _fold(char) != char]
    fold_rows = np.zeros(len(chars), np.uint16)
    fold_rows[[ord(char) for char in changed]] = np.arange(1, len(changed) + 1)
    folds = np.array([b"", *(_fold(char).encode() for char in changed)], f"S{4 * MAX_GROWTH + 1}")
    flags = np.array([flags_of(char) for char in chars], np.int32)
    return CharacterTables(flags, fold_rows, folds[:, None].view(np.uint8))


def save_tables(tables: CharacterTables) -> None:
    """Store each run of code points with equal entries once, which makes the file quick to load."""
    starts = np.flatnonzero(np.diff(tables.flags, prepend=-1) | np.diff(tables.fold_rows, prepend=-1))
    np.savez_compressed(
        TABLES_FILE,
        run_lengths=np.diff(starts, append=len(tables.flags)),
        flags=tables.flags[starts],
        fold_rows=tables.fold_rows[starts],
        folds=tables.folds,
    )


if __name__ == "__main__":
    save_tables(build_tables())
