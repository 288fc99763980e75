"""A file on an HTTP server: asking for ranges of it, and reading its version from the replies."""

import gzip
import re
from collections.abc import Mapping
from typing import BinaryIO

import requests

from corpora.io import http, hub
from corpora.io.locations import has_gzip_name, query_digest
from corpora.io.remote import CHUNK_BYTES, Reply
from corpora.io.retries import Transient, refused
from corpora.io.stamps import Version, etag_stamp

MAX_SIGNED_ADDRESSES = 1024
_GZIP_MAGIC = b"\x1f\x8b"


class HttpOrigin:
    """`url` names the file, and `address` is what is requested. They differ for `hf://`.

    `signed` is given for files on the Hub. It keeps the address to which the Hub redirected each file, since that can
    be used until it expires, and requests to it do not count against the Hub's quota.
    """

    def __init__(
        self, url: str, address: str, headers: Mapping[str, str], signed: dict[str, str] | None = None
    ) -> None:
        self.url, self._address, self._headers, self._signed = url, address, headers, signed
        self._encoding = "identity"

    def accept_gzip(self) -> None:
        """Ask for the stored bytes of a file that the server keeps gzipped."""
        self._encoding = "gzip"

    def version(self) -> Version:
        """Find the file's version by requesting one byte, because an address that is signed for GET refuses HEAD."""
        reply = self.request(0, 1)
        reply.close()
        if reply.version.size == 0 or (reply.end and reply.version.size is None):  # such a reply may say too little
            reply = self.request(0, None)
            reply.close()
        return reply.version

    def request(self, start: int, end: int | None) -> Reply:
        response = self._get(start, end)
        try:
            head = self._head_if_unpacked(response)
            if head is None:
                response.close()
                self.accept_gzip()
                response = self._get(start, end)
            return self._reply(response, start, head or b"")
        except BaseException:
            response.close()
            raise

    def _head_if_unpacked(self, response: requests.Response) -> bytes | None:
        """The bytes that were read to tell whether the server has unpacked a stored gzip file, or None if it has.

        Google Cloud Storage does that, without a length or ranges, unless the request accepts gzip.
        """
        headers = response.headers
        if self._encoding == "gzip" or response.status_code != 200 or "Content-Encoding" in headers:
            return b""
        if headers.get("X-Goog-Stored-Content-Encoding") == "gzip":
            return None
        if "Content-Length" in headers or not has_gzip_name(self.url):
            return b""
        head = http.guarded(self.url, lambda: response.raw.read(2))
        return head if head == _GZIP_MAGIC else None

    def _get(self, start: int, end: int | None) -> requests.Response:
        headers = {"Accept-Encoding": self._encoding}
        if start or end:
            headers["Range"] = f"bytes={start}-{end - 1 if end else ''}"
        if self._signed is None:
            return http.send(self._address, self._headers, headers)
        if location := self._signed.get(self._address):
            try:
                response = http.send(location, {}, headers, default_login=False)
            except Transient:
                self._signed.pop(self._address, None)  # the next try asks the Hub, which may name another host
                raise
            if response.ok:
                return response
            response.close()  # it has expired
            self._signed.pop(self._address, None)
        response = http.send(self._address, self._headers, headers, default_login=False)
        if response.ok and not http.same_server(self._address, response.url):
            if len(self._signed) >= MAX_SIGNED_ADDRESSES:
                self._signed.clear()
            self._signed[self._address] = response.url
        return response

    def _reply(self, response: requests.Response, asked_start: int, head: bytes) -> Reply:
        status, headers = response.status_code, response.headers
        if status in (404, 410) and headers.get("X-Error-Code") not in ("RevisionNotFound", "RepoNotFound"):
            raise FileNotFoundError(f"HTTP {status}")
        if status not in (200, 206, 416):
            code = headers.get("X-Error-Code", "")
            if code == "GatedRepo" and (address := hub.parse_address(self._address)):
                raise hub.gated(address.repo)
            raise refused(self.url, f"HTTP {status} ({code})" if code.isalpha() else f"HTTP {status}")

        span = re.fullmatch(r"bytes[ =](?:(\d+)-(\d+)|\*)/(\d+|\*)", headers.get("Content-Range", "").strip())
        if status == 206 and not (span and span[1] and int(span[1]) <= asked_start <= int(span[2])):
            raise Transient("the server sent another range than was asked for")
        length = headers.get("Content-Length", "") if status == 200 else span[3] if span else ""
        is_encoded = headers.get("Content-Encoding", "").lower() in ("gzip", "x-gzip")
        if not length.isdigit() and not is_encoded:  # the Hub's redirect tells the size too
            length = next((each.headers.get("X-Linked-Size", "") for each in response.history[-1:]), "")
        etag = headers.get("ETag")
        size = int(length) if length.isdigit() else None
        # Two files that one script serves may well share their time and size, so the query is part of this stamp.
        modified = headers.get("Last-Modified") and headers["Last-Modified"] + query_digest(self.url)
        version = Version(size, etag_stamp(etag) if etag else None, modified or None, is_encoded)
        if status == 416:  # the file ends before the range starts
            response.close()
            version = version._replace(size=size if asked_start else 0)
            return Reply(version, asked_start, None, lambda size: b"", response.close)

        def read(size: int) -> bytes:
            nonlocal head
            if head:
                data, head = head[:size], head[size:]
                return data
            # read1 hands over what has arrived, so the bytes before a dropped connection count as progress.
            return http.guarded(self.url, lambda: getattr(response.raw, "read1", response.raw.read)(size))

        def close() -> None:
            if (response.raw.length_remaining or 0) in range(1, CHUNK_BYTES + 1):
                response.raw.drain_conn()  # a reply that is read to its end leaves its connection for the next
            response.close()

        if status == 206 and span:
            end = int(span[2]) + 1
            return Reply(version, int(span[1]), None if end == size else end, read, close)
        return Reply(version, 0, None, read, response.close)


class Unpacked(gzip.GzipFile):
    """The content of a file that was sent with `Content-Encoding: gzip`."""

    def __init__(self, stored: BinaryIO) -> None:
        super().__init__(fileobj=stored, mode="rb")
        self._stored = stored

    def close(self) -> None:
        super().close()
        self._stored.close()
