"""The files and folders that one path, glob or URL matches."""

import os
import re
import stat
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from corpora.io.locations import is_http, is_local, join, local_matches
from corpora.io.storage import Storage, content_size

Sizes = dict[str, int | None]

WILDCARD = re.compile(r"[*?[]")


def expand_local(pattern: str) -> tuple[Sizes, list[str]]:
    """The files and the folders that a pattern matches."""
    paths = [pattern]
    if not os.path.lexists(pattern):
        paths = local_matches(pattern[:-2] if pattern.endswith(("/**", f"{os.sep}**")) else pattern)
    files: Sizes = {}
    folders = []
    for path in paths:
        try:
            status = os.stat(path)
        except OSError:  # a broken link: reading it will say so
            files[path] = None
            continue
        if stat.S_ISDIR(status.st_mode):
            folders.append(path)
        else:
            files[path] = status.st_size
    return files, folders


def look_up_addresses(storage: Storage, patterns: Iterable[str]) -> None:
    """Look up all the patterns that name single remote files together, which is much faster than one at a time."""
    remote = (pattern for pattern in patterns if not is_local(pattern))
    storage.look_up(url for url in remote if is_http(url) or not (WILDCARD.search(url) or url.endswith("/")))


def expand_remote(storage: Storage, pattern: str) -> tuple[Sizes, list[str]]:
    if is_http(pattern) or pattern in storage.versions.first:
        version = storage.version(pattern)
        return ({} if version is None else {pattern: content_size(pattern, version)}), []
    first, chained, rest = pattern.partition("::")
    first = first.removesuffix("**")
    pattern = first + chained + rest

    def match(filesystem: Any, path: str) -> tuple[str, dict[str, Any] | None, dict[str, Any]]:
        """The path, its details if it exists, and else what it matches."""
        filesystem.invalidate_cache()  # fsspec keeps listings for the life of the process
        with suppress(FileNotFoundError):
            return path, filesystem.info(path), {}
        return path, None, filesystem.glob(path, detail=True) if WILDCARD.search(path) else {}

    try:
        path, itself, matches = storage.ask(pattern, match)
    except FileNotFoundError:
        path, itself, matches = "", None, {}
    if itself and itself["type"] != "directory":
        return {pattern: storage.note_listed(pattern, itself)}, []
    if itself or (path and not WILDCARD.search(path)):  # some file systems know a folder only by listing it
        return {}, [pattern]
    if not matches:
        storage.require_bucket(pattern)
        return {}, []
    # fsspec answers with bare paths. What lies below the pattern's fixed part goes back onto the user's own address.
    fixed = WILDCARD.split(path)[0].rpartition("/")[0]
    root = first[: len(first.rstrip("/")) - len(path.rstrip("/")) + len(fixed)] + chained + rest
    below = {name.removeprefix(fixed).lstrip("/"): details for name, details in matches.items()}
    found = {join(root, name): details for name, details in below.items() if name and not is_hidden(name)}
    folders = [url for url, details in found.items() if details["type"] == "directory"]
    files = {url: each for url, each in found.items() if each["type"] != "directory" and not url.endswith("/")}
    return {url: storage.note_listed(url, details) for url, details in files.items()}, folders


def is_hidden(name: str) -> bool:
    return name.startswith(".") or "/." in name
