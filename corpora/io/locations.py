"""Locations are strings: a local path, an HTTP address, or any other URL that fsspec knows."""

import glob
import hashlib
import os
import re
from typing import NamedTuple
from urllib.parse import unquote

_PORT = r"(?::[0-9]{1,5})"
_ANY_HOST = re.compile(rf"(?:[^:/?#@]*|\[[0-9a-fA-F:.]+\]){_PORT}?(?=[/?#]|$)")
_PLAIN_HOST = r"(?:localhost|[0-9]+(?:\.[0-9]+){3}|(?:[\w-]+\.)+[a-zA-Z]{2,}|\[[0-9a-fA-F:.]+\])"
_CLEAR_HOST = re.compile(rf"{_PLAIN_HOST}(?:{_PORT}?/|{_PORT}$)")
_CHAIN = re.compile(r"::(?![0-9a-fA-F:.]*\])")  # but not the colons of an IPv6 address
_SIGNING = re.compile(
    r"x-(amz|goog|oss|xet)-.*|awsaccesskeyid|googleaccessid|ossaccesskeyid|key-pair-id|policy|expires|signature|sig"
    r"|(access_|auth_)?token|api_?key|hmac|s[tepvr]|spr|sip|sk(oid|tid|t|e|s|v)",  # the short ones are Azure's
    re.IGNORECASE,
)


class File(NamedTuple):
    """One input file."""

    name: str
    """Its path within its source, with forward slashes. Ledgers and `doc_id`s use it, so they show no local path."""
    url: str
    size: int | None = None
    """Its bytes, where a listing has told them."""
    stamp: str | None = None
    """Its version, once `Storage.stamped` has looked it up."""


def is_local(url: str) -> bool:
    return "://" not in url


def is_http(url: str) -> bool:
    return url.startswith(("http://", "https://"))


def has_gzip_name(url: str) -> bool:
    return shown(url).lower().endswith((".gz", ".gzip", ".tgz"))


def absolute(location: str) -> str:
    """A URL as it is, and a local path in the form that means the same in every working folder."""
    location = location.removeprefix("file://")
    return os.path.abspath(os.path.expanduser(location)) if is_local(location) else location


def local_matches(pattern: str) -> list[str]:
    """What an absolute glob matches, sorted. The part of it that exists is meant literally, brackets and all."""
    root = pattern
    while not os.path.lexists(root):
        if root == os.path.dirname(root):  # a drive that does not exist
            return []
        root = os.path.dirname(root)
    return sorted(glob.glob(glob.escape(root) + pattern[len(root) :], recursive=True))


def join(root: str, name: str) -> str:
    """The location of `name` below the folder `root`. A signature in the folder's query stays at the end."""
    if is_local(root):
        return os.path.join(root, name.lstrip("/").replace("/", os.sep))
    first, *chained = _CHAIN.split(root)  # as in zip://folder::s3://bucket/mirror.zip
    query = _split_query(first)[1] if is_http(first) else ""
    folder = first.removesuffix(query)
    return "::".join([f"{folder}{'' if folder.endswith('/') else '/'}{name}{query}", *chained])


def shown(url: str) -> str:
    """A location without the password or the signature that it may hold, for messages and manifests."""
    return url if is_local(url) else "::".join(_split_query(link)[0] for link in _CHAIN.split(url))


def query_digest(url: str) -> str:
    """A short digest of the query, or "" if there is none. Parameters that only sign the address are left out."""
    if is_local(url) or "?" not in url:
        return ""
    queries = (_split_query(link)[1].partition("#")[0][1:] for link in _CHAIN.split(url))
    parameters = [parameter for query in queries for parameter in query.split("&") if parameter]
    chosen = [each for each in parameters if not _SIGNING.fullmatch(unquote(each.partition("=")[0]))]
    return digest("&".join(chosen)) if chosen else ""


def identity(url: str) -> str:
    """A location in a form that may be stored: no login, and the query as a digest without its signature."""
    query = query_digest(url)
    return f"{shown(url)}?{query}" if query else shown(url)


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:16]


def split_login(url: str) -> tuple[str, str]:
    """One URL without its `user:password@`, and that login.

    People paste passwords that hold `@`, `/`, `?` or `#` without escaping them, while a path may hold `@` too.
    So the login ends at the first `@` that a host follows, and a name such as `example.org` or an IP address
    counts as a host before a bare word does.
    """
    scheme, _, rest = url.partition("://")
    if "@" not in rest or scheme in ("zip", "tar", "hf", "file"):
        return url, ""
    authority = re.split("[/?#]", rest, maxsplit=1)[0]
    starts = [authority.rfind("@") + 1]
    if ":" in authority:
        starts += [at.end() for at in re.finditer("@", rest) if at.start() > len(authority)]
    hosts = (start for pattern in (_CLEAR_HOST, _ANY_HOST) for start in starts if pattern.match(rest, start))
    start = next(hosts, starts[-1])
    return f"{scheme}://{rest[start:]}", rest[: max(start - 1, 0)]


def _split_query(link: str) -> tuple[str, str]:
    """One link of a chain without its login and its query, and the query with its question mark."""
    if is_local(link):
        return link, ""
    address = split_login(link)[0]
    path = re.split("[?#]" if is_http(link) else r"\?(?=[^/]*=)", address, maxsplit=1)[0]  # else "?" is a wildcard
    return path, address[len(path) :]
