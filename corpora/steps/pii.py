"""The step `mask_pii`, which replaces e-mail addresses and public IPv4 addresses. Its time is linear in the text."""

import ipaddress
import re
import string
from collections.abc import Set

import numpy as np
import pyarrow.compute as pc

from corpora.core.arrays import is_true, strings, to_arrow
from corpora.core.documents import TEXT, Documents
from corpora.core.errors import OptionError
from corpora.core.step import Outcome, Step
from corpora.io.storage import Storage

EMAIL_MASK = "email@example.com"
IP_MASK = "192.0.2.1"
EMAILS_NOTE = "e-mail addresses masked"
IPS_NOTE = "IP addresses masked"

# Latin, Greek and Cyrillic letters. Scripts without spaces are left out, or an address would take its sentence along.
_LETTERS = string.ascii_letters + "".join(filter(str.isalpha, map(chr, [*range(0xC0, 0x250), *range(0x370, 0x500)])))
_NAME_PUNCTUATION = ".'-"
_NAME_CHARACTERS = f"{_LETTERS}{string.digits}_%+{_NAME_PUNCTUATION}"
_DOMAIN = re.compile(rf"@(?:[{_LETTERS}0-9-]{{1,63}}\.){{1,126}}(?:xn--[a-z0-9]+|[{_LETTERS}]{{2,}})")
_DOTTED_NUMBER = re.compile(r"[0-9]+(?:\.[0-9]+)*")
_SUSPECT = r"@[^\s@]+\.|[0-9]\.[0-9]+\.[0-9]+\.[0-9]"

# IANA's special-purpose ranges, and multicast. They are listed here because `is_global` differs between Pythons.
_NOT_PUBLIC = [
    ipaddress.IPv4Network(network)
    for network in (
        *("0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12", "192.0.0.0/24"),
        *("192.0.2.0/24", "192.168.0.0/16", "198.18.0.0/15", "198.51.100.0/24", "203.0.113.0/24", "224.0.0.0/3"),
    )
]


class MaskPii(Step):
    name = "mask_pii"
    changes_text = True

    @classmethod
    def from_argument(cls, argument: str, storage: Storage) -> "MaskPii":
        if argument:
            raise OptionError(f"The step mask_pii takes no argument. Leave out ':{argument}'.")
        return cls()

    @property
    def needs(self) -> Set[str]:
        return {TEXT}

    def __call__(self, documents: Documents) -> Outcome:
        # Most documents hold no address, and Arrow's regular expressions find those that may without leaving C++.
        texts = documents.column(TEXT)
        suspects = is_true(pc.match_substring_regex(texts, _SUSPECT))
        masked, num_emails, num_ips = [], np.zeros(documents.size, np.int64), np.zeros(documents.size, np.int64)
        for index in np.flatnonzero(suspects).tolist():
            text, num_emails[index] = mask_emails(texts[index].as_py())
            text, num_ips[index] = mask_ips(text)
            masked.append(text)
        columns = {TEXT: pc.replace_with_mask(texts, to_arrow(suspects), strings(masked))} if masked else {}
        return Outcome(columns, notes={EMAILS_NOTE: num_emails, IPS_NOTE: num_ips})


def mask_emails(text: str) -> tuple[str, int]:
    """The text with each address replaced, and how many there were.

    This finds each `@domain`, and then looks back for the name. A pattern that began with the name would be tried again
    at every letter of a long word, which takes quadratic time.
    """
    pieces, end, number = [], 0, 0
    for domain in _DOMAIN.finditer(text):
        before = text[end : domain.start()]
        name = before[len(before.rstrip(_NAME_CHARACTERS)) :].rpartition("..")[2].lstrip(_NAME_PUNCTUATION)
        pieces += [before[: -len(name)], EMAIL_MASK] if name else [before, domain[0]]
        end, number = domain.end(), number + bool(name)
    return "".join([*pieces, text[end:]]), number


def mask_ips(text: str) -> tuple[str, int]:
    """The text with each public address replaced, and how many there were."""
    pieces, end = [], 0
    for number in _DOTTED_NUMBER.finditer(text):
        if number[0].count(".") == 3 and _is_public(number[0]):
            pieces += [text[end : number.start()], IP_MASK]
            end = number.end()
    return "".join([*pieces, text[end:]]), len(pieces) // 2


def _is_public(dotted_number: str) -> bool:
    try:
        address = ipaddress.IPv4Address(dotted_number)
    except ValueError:  # a part is over 255, or starts with 0 as in a date
        return False
    return not any(address in network for network in _NOT_PUBLIC)
