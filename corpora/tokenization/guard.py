"""Finding the characters that gigatoken and `tokenizers` may treat differently.

The two carry tables from different versions of Unicode, so they disagree on whether a new character is a letter, and on
how it normalizes. Each character is judged once, when it is first met.
"""

import unicodedata
from collections.abc import Sequence

import numpy as np
from tokenizers import Regex, normalizers

from corpora.core.ragged import Array, offsets_of

_UNJUDGED, _SAFE, _DOUBTFUL = range(3)
_RECLASSIFIED = "\u0295"
"""A lower-case letter until Unicode 17."""
_ASCII_UNDER_NFC = "\u037e\u1fef\u212a"
"""NFC turns these into ASCII, which could complete an added token."""


class Guard:
    def __init__(self, *, nfc: bool, digits: bool) -> None:
        self.nfc, self.digits = nfc, digits
        self._verdicts = np.full(0x110000, _UNJUDGED, np.uint8)
        self._drop_unassigned = normalizers.Replace(Regex(r"\p{Cn}"), "")

    def doubtful(self, texts: Sequence[bytes]) -> Array:
        """The indices of the UTF-8 texts that hold such a character, with repeats."""
        texts = [b"" if text.isascii() else text for text in texts]
        data = np.frombuffer(b"".join(texts), np.uint8)
        characters = data[data >= 0x80].tobytes().decode()
        points = np.frombuffer(characters.encode("utf-32-le"), "<u4")
        for point in set(points[self._verdicts.take(points) == _UNJUDGED].tolist()):
            self._verdicts[point] = _DOUBTFUL if self._is_doubtful(chr(point)) else _SAFE
        found = np.flatnonzero(self._verdicts.take(points) == _DOUBTFUL)
        if not len(found):
            return found
        places = np.flatnonzero(data >= 0xC0)[found]
        return np.searchsorted(offsets_of([len(text) for text in texts]), places, "right") - 1

    def _is_doubtful(self, character: str) -> bool:
        category = unicodedata.category(character)
        # Python's table guards against a `tokenizers` that is newer than gigatoken, and its own against an older one.
        if category == "Cn" or not self._drop_unassigned.normalize_str(character) or character in _RECLASSIFIED:
            return True
        if self.digits and category[0] == "N":
            return True
        if self.nfc and unicodedata.ucd_3_2_0.category(character) == "Cn":
            # Unicode keeps old characters' normalization stable. Of the newer, only letters and marks compose.
            return category[0] in "LM" or not unicodedata.is_normalized("NFD", character)
        return self.nfc and character in _ASCII_UNDER_NFC
