"""Locations are strings: a local path, an HTTP address, or any other URL that fsspec knows."""

import glob
import hashlib
import os
import re
from typing import NamedTuple
from urllib.parse import unquote

from corpora.core.redaction import redact_url, split_chain, split_query

_SIGNATURE = re.compile(r"(x-\w+-)?signature|sig|hmac|(access_|auth_|__)?token(__)?|api_?key", re.IGNORECASE)
# What S3, Google Cloud, CloudFront and Azure put beside a signature, and change when they sign anew.
_BESIDE_SIGNATURE = re.compile(
    r"x-(amz|goog|oss|xet)-.*|(aws|oss)accesskeyid|googleaccessid|key-pair-id|policy|expires"
    r"|s[tepvr]|spr|sip|sk(oid|tid|t|e|s|v)",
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
    return redact_url(url).lower().endswith((".gz", ".gzip", ".tgz"))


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
    first, *chained = split_chain(root)  # as in zip://folder::s3://bucket/mirror.zip
    query = split_query(first)[1] if is_http(first) else ""
    folder = first.removesuffix(query)
    return "::".join([f"{folder}{'' if folder.endswith('/') else '/'}{name}{query}", *chained])


def query_digest(url: str) -> str:
    """A short digest of the query, or "" if there is none. Parameters that only sign the address are left out."""
    if is_local(url) or "?" not in url:
        return ""
    queries = (split_query(link)[1].partition("#")[0][1:] for link in split_chain(url))
    parameters = [parameter for query in queries for parameter in query.split("&") if parameter]
    names = [unquote(parameter.partition("=")[0]) for parameter in parameters]
    if any(map(_SIGNATURE.fullmatch, names)):
        signs = [_SIGNATURE.fullmatch(name) or _BESIDE_SIGNATURE.fullmatch(name) for name in names]
        parameters = [parameter for parameter, is_signing in zip(parameters, signs, strict=True) if not is_signing]
    return digest("&".join(parameters)) if parameters else ""


def identity(url: str) -> str:
    """A location in a form that may be stored: no login, and the query as a digest without its signature."""
    query = query_digest(url)
    return f"{redact_url(url)}?{query}" if query else redact_url(url)


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:16]
