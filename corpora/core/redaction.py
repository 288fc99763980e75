"""Removing passwords and signed queries from addresses, and from any text that quotes an address."""

import re

_HTTP = ("http://", "https://")
_PORT = r"(?::[0-9]{1,5})"
_ANY_HOST = re.compile(rf"(?:[^:/?#@]*|\[[0-9a-fA-F:.]+\]){_PORT}?(?=[/?#]|$)")
_PLAIN_HOST = r"(?:localhost|[0-9]+(?:\.[0-9]+){3}|(?:[\w-]+\.)+[a-zA-Z]{2,}|\[[0-9a-fA-F:.]+\])"
_CLEAR_HOST = re.compile(rf"{_PLAIN_HOST}(?:{_PORT}?/|{_PORT}$)")
_CHAIN = re.compile(r"::(?![0-9a-fA-F:.]*\])")  # but not the colons of an IPv6 address
# A URL that has passed through `pathlib` has lost one of its slashes.
_ADDRESS = re.compile(r"\b([a-zA-Z][a-zA-Z0-9]{1,15}):(//?)(\S*[^\s'\"`.,:;?)\]}])")


def redact_url(url: str) -> str:
    """A location without the password or the signature that it may hold, for messages and manifests."""
    return "::".join(split_query(link)[0] for link in split_chain(url)) if "://" in url else url


def redact(text: str) -> str:
    """A text in which each address is replaced by its `redact_url` form."""
    return _ADDRESS.sub(lambda found: redact_url(f"{found[1]}://{found[3]}").replace("//", found[2], 1), text)


def split_chain(url: str) -> list[str]:
    """The links of one of fsspec's chains, such as `zip://folder::s3://bucket/mirror.zip`."""
    return [url] if url.startswith(_HTTP) else _CHAIN.split(url)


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


def split_query(link: str) -> tuple[str, str]:
    """One link of a chain without its login and its query, and the query with its question mark."""
    if "://" not in link:
        return link, ""
    address = split_login(link)[0]
    # Outside HTTP, a question mark is more often a wildcard than the start of a query.
    path = re.split("[?#]" if link.startswith(_HTTP) else r"\?(?=[^/]*=)", address, maxsplit=1)[0]
    return path, address[len(path) :]
