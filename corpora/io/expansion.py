"""The limit on what a few stored bytes of Parquet or Arrow may unpack to.

pyarrow decompresses a Parquet page or an Arrow record batch in one piece. Repeated text compresses many thousandfold,
so a file of some kilobytes could take all of a machine's memory. Ordinary text compresses far less, and is not refused.
"""

from corpora.core.errors import DataError
from corpora.core.redaction import redact_url
from corpora.io.rows import Request

MAX_UNPACKED_BYTES = 256 << 20
"""A larger `max_line_bytes` raises this limit too."""
MAX_RATIO = 32


def refuse_expansion(request: Request, what: str, stored_bytes: int, unpacked_bytes: int, remedy: str) -> None:
    limit = max(MAX_UNPACKED_BYTES, request.reader.max_line_bytes)
    if unpacked_bytes > max(limit, MAX_RATIO * stored_bytes):
        raise DataError(
            f"{redact_url(request.file.url)} has a {what} of {stored_bytes:,} bytes that unpacks to "
            f"{unpacked_bytes:,}, which is over the limit of {limit:,} bytes. "
            f"{remedy}, or raise max_line_bytes if you have the memory."
        )
