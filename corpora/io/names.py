"""The names of input files in `doc_id`s and ledgers, which show no local path and no secret."""

import os
import posixpath
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from urllib.parse import unquote

from corpora.core.redaction import redact_url
from corpora.io.locations import digest, is_http, is_local, query_digest


def relative_names(urls: Iterable[str]) -> dict[str, str]:
    """Each file's path below the common folder. Where there are several hosts or archives, that comes first.

    Addresses that would get the same name are told apart by a digest of the query, as in `3f2a9c1e/a.jsonl`.
    """
    places: dict[str, dict[str, str]] = defaultdict(dict)
    for url in urls:
        if is_local(url):
            # A doc_id must be UTF-8, which a file's name need not be.
            place, path = "", os.fsencode(url).decode(errors="backslashreplace").replace(os.sep, "/")
        elif is_http(url):
            place, _, path = unquote(redact_url(url)).partition("://")[2].partition("/")
        else:
            first, _, archive = redact_url(url).partition("::")
            place, path = (
                posixpath.basename(archive.replace(os.sep, "/")) or first.partition("://")[0],
                first.partition("://")[2],
            )
        places[place][url] = path
    names: dict[str, str] = {}
    for place, paths in places.items():
        start = len(_common_folder(paths.values()))
        prefix = f"{place}/" if place and len(places) > 1 else ""
        names.update((url, prefix + path[start:]) for url, path in paths.items())
    # The digest goes in front, since the end of a name tells the file's format.
    for tell_apart in (query_digest, digest):
        counts = Counter(names.values())
        for url in (url for url, name in names.items() if counts[name] > 1):
            if prefix := tell_apart(url)[:8]:
                names[url] = f"{prefix}/{names[url]}"
    return names


def _common_folder(paths: Collection[str]) -> str:
    """Return the folder that all paths share, with its final slash.

    `commonpath` is not used, because it normalizes paths, and the keys of a bucket may hold "//" and ".".
    """
    first, last = min(paths), max(paths)
    folder = first[: first.rfind("/") + 1]
    while not last.startswith(folder):
        folder = folder[: folder.rfind("/", 0, -1) + 1]
    return folder
