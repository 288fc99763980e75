"""The files and folders that one path, glob or URL matches."""

import os
import re
import stat

from corpora.errors import NetworkError
from corpora.io.locations import is_http, join, local_matches, shown
from corpora.io.storage import Storage

Sizes = dict[str, int | None]

_MAGIC = re.compile(r"[*?[]")


def expand_local(pattern: str) -> tuple[Sizes, list[str]]:
    """The files and the folders that a pattern matches."""
    paths = [pattern]
    if not os.path.lexists(pattern):
        paths = local_matches(pattern[:-2] if pattern.endswith(f"{os.sep}**") else pattern)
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


def expand_remote(storage: Storage, pattern: str) -> tuple[Sizes, list[str]]:
    if is_http(pattern):
        size = storage.size(pattern)
        return ({} if size is None else {pattern: size}), []
    first, chained, rest = pattern.partition("::")
    first = first.removesuffix("**")
    pattern = first + chained + rest
    try:
        filesystem, path = storage.filesystem(pattern)
        filesystem.invalidate_cache()  # fsspec keeps listings for the life of the process
        if filesystem.isfile(path):
            return {pattern: filesystem.size(path)}, []
        if not _MAGIC.search(path) or filesystem.isdir(path):
            return {}, [pattern]
        matches = filesystem.glob(path, detail=True)
    except FileNotFoundError:
        return {}, []
    except OSError as error:
        raise NetworkError(f"{shown(pattern)} cannot be listed: {error}. Check your access to it.") from error
    # fsspec answers with bare paths. What lies below the pattern's fixed part goes back onto the user's own address.
    fixed = _MAGIC.split(path)[0].rpartition("/")[0]
    root = first[: len(first.rstrip("/")) - len(path.rstrip("/")) + len(fixed)] + chained + rest
    below = {name.removeprefix(fixed).lstrip("/"): details for name, details in matches.items()}
    found = {join(root, name): details for name, details in below.items() if not is_hidden(name)}
    folders = [url for url, details in found.items() if details["type"] == "directory"]
    return {url: details["size"] for url, details in found.items() if details["type"] != "directory"}, folders


def is_hidden(name: str) -> bool:
    return name.startswith(".") or "/." in name
