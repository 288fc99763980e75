"""The stop words and the blocklist that two of the signals need.

The published lists are third-party data, so they are fetched and not shipped. The stop words are 6/stopwords-json's
(Peter Graham and contributors, Apache-2.0), and the blocklists are LDNOOBW's (Shutterstock, Inc., CC BY 4.0).
"""

import hashlib
import json
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from corpora.core.errors import DataError, NetworkError, OptionError, warn
from corpora.io.atomic import write_atomically
from corpora.io.storage import Storage
from corpora.io.user_cache import user_cache

HOST = "https://raw.githubusercontent.com"
STOP_WORDS_PATH = "6/stopwords-json/fca10ee6724fdfae58b9e72e43ac7d4a6ae9cd45/dist/{}.json"
BAD_WORDS_PATH = (
    "LDNOOBW/List-of-Dirty-Naughty-Obscene-and-Otherwise-Bad-Words/5faf2ba42d7b1c0977169ec3611df25a3c08eb13/{}"
)
PUBLISHED = {
    "en": ("0a456db4684392f0", "af851ecef1d5f212"),
    "de": ("736d2ac154d1f78f", "ebe44d7772897390"),
    "fr": ("d4f75cb769fbcfa4", "79763a705e08256b"),
    "es": ("e68bff2f9c561eb6", "073334261cc2e7c0"),
    "it": ("de0ea7da3bc72569", "d413f41018d58aa7"),
}
"""For each language, how the SHA-256 of its stop words and of its blocklist start."""
_FOLDER_FORM = "a folder with stop_words.txt and bad_words.txt, an entry a line"


@dataclass(frozen=True)
class WordLists:
    """Entries are compared as they stand, as RedPajama does. So one with a capital never matches the blocklist."""

    stop_words: frozenset[str] = frozenset()
    bad_words: frozenset[str] = frozenset()

    def digest(self) -> str:
        """A hash of the entries, for cache keys and manifests."""
        return hashlib.sha256(json.dumps([sorted(self.stop_words), sorted(self.bad_words)]).encode()).hexdigest()


def load_wordlists(wordlists: str | os.PathLike[str]) -> WordLists:
    """The published lists of a language code, which are fetched once and cached, or the lists in a folder."""
    if isinstance(wordlists, str) and wordlists in PUBLISHED:
        stop_hash, bad_hash = PUBLISHED[wordlists]
        stop_words = json.loads(_fetch_once(STOP_WORDS_PATH.format(wordlists), stop_hash))
        bad_words = _fetch_once(BAD_WORDS_PATH.format(wordlists), bad_hash).decode()
        return WordLists(frozenset(stop_words), _entries(bad_words))
    folder = Path(wordlists).expanduser()
    if not folder.is_dir():
        raise OptionError(
            f"wordlists={os.fspath(wordlists)!r} is neither a folder nor a language with published lists. "
            f"Give one of {', '.join(PUBLISHED)}, or {_FOLDER_FORM}."
        )
    return WordLists(_read_entries(folder / "stop_words.txt"), _read_entries(folder / "bad_words.txt"))


def _read_entries(path: Path) -> frozenset[str]:
    try:
        return _entries(path.read_text("utf-8-sig"))
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror}. `wordlists` takes {_FOLDER_FORM}.") from None
    except UnicodeDecodeError as error:
        raise DataError(f"{path} is not UTF-8 at byte {error.start:,}. Save it as UTF-8.") from None


def _entries(text: str) -> frozenset[str]:
    return frozenset(line.strip() for line in text.split("\n")) - {""}


def _fetch_once(path: str, sha256_start: str) -> bytes:
    """A published file, from the cache if an intact copy is there."""
    cached = user_cache() / "wordlists" / sha256_start
    with suppress(OSError):
        if _has_hash(data := cached.read_bytes(), sha256_start):
            return data
    data = _fetch(f"{HOST}/{path}", sha256_start)
    try:
        cached.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(cached, data)
    except OSError as error:
        warn(
            f"Cannot save a word list in {cached.parent}: {error.strerror}. Every run will fetch it again, "
            "until CORPORA_CACHE names a writable folder."
        )
    return data


def _fetch(url: str, sha256_start: str) -> bytes:
    remedy = f"To work without the download, set `wordlists` to {_FOLDER_FORM}."
    try:
        data = Storage().read(url)
    except NetworkError as error:
        raise NetworkError(f"A word list could not be fetched. {error} {remedy}") from error
    if data is None:
        raise NetworkError(f"The word list {url} does not exist. {remedy}")
    if not _has_hash(data, sha256_start):
        raise NetworkError(f"{url} is not the published word list: its SHA-256 must start {sha256_start}. {remedy}")
    return data


def _has_hash(data: bytes, sha256_start: str) -> bool:
    return hashlib.sha256(data).hexdigest().startswith(sha256_start)
