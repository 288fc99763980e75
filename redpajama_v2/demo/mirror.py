"""Writing the demo to the user's cache, as a mirror that is then read like any other."""

import base64
import gzip
import hashlib
import json
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from corpora.core.arrays import strings, to_arrow, utf8_strings
from corpora.core.errors import CorporaError
from corpora.core.ragged import offsets_of
from corpora.io.atomic import temporary_name, write_atomically
from corpora.io.user_cache import user_cache
from corpora.signals import BANDS
from redpajama_v2.demo.pages import Page, pages_by_tag
from redpajama_v2.demo.scores import quality_signals, signatures

_FOLDER_NAME = "demo-87ed57b8458162b0"
"""Change it whenever the content changes, and only then: a version 1 build knows these files by their times."""
_CRAWL_DATES = {"2023-06": "2023-01-27T12:00:00Z", "2023-14": "2023-03-21T12:00:00Z"}


def demo_mirror() -> str:
    """The folder of the demo mirror, below `$CORPORA_CACHE`. It is written on first use, whole or not at all."""
    cache = user_cache()
    folder = cache / _FOLDER_NAME
    if not folder.is_dir():
        temporary = temporary_name(folder)
        try:
            _write_mirror(temporary)
            temporary.rename(folder)
        except OSError as error:
            if not folder.is_dir():  # otherwise another process finished first, with the same content
                raise CorporaError(
                    f"Cannot write the demo to {cache}: {error.strerror}. Set CORPORA_CACHE to a writable folder."
                ) from error
        finally:
            shutil.rmtree(temporary, ignore_errors=True)
    return str(folder)


def _write_mirror(root: Path) -> None:
    seen: set[str] = set()
    # As upstream, the copy of a page that counts as the original is the first one in the newest snapshot.
    for tag, pages in sorted(pages_by_tag().items(), key=lambda item: item[0].split("/")[0], reverse=True):
        documents = {f"{tag}.json.gz/{row}": _document(tag, page) for row, page in enumerate(pages)}
        _write(root / f"documents/{tag}.json.gz", _json_lines(documents.values()))
        if not tag.endswith("_tail"):
            records = [_signals_record(doc_id, document) for doc_id, document in documents.items()]
            _write(root / f"quality_signals/{tag}.signals.json.gz", _json_lines(records))
            _write(root / f"duplicates/{tag}.duplicates.parquet", _duplicates(tag, documents, seen))
            _write(root / f"minhash/{tag}.minhash.parquet", _minhash(tag, documents))


def _document(tag: str, page: Page) -> dict[str, Any]:
    snapshot, _, name = tag.split("/")
    language, bucket = name.split("_")
    length, num_lines = len(page.text), page.text.count("\n") + 1
    return {
        "url": page.url,
        "date_download": _CRAWL_DATES[snapshot],
        "digest": "sha1:" + base64.b32encode(hashlib.sha1(page.text.encode()).digest()).decode(),
        "length": length,
        "nlines": num_lines,
        "source_domain": page.domain,
        "title": page.title,
        "raw_content": page.text,
        "cc_segment": f"demo/{snapshot}",
        "original_nlines": num_lines,
        "original_length": length,
        "language": language,
        "language_score": None,
        "perplexity": None,
        "bucket": bucket,
    }


def _signals_record(doc_id: str, document: dict[str, Any]) -> dict[str, Any]:
    metadata = {key: document[key] for key in ("cc_segment", "url", "source_domain", "language")}
    return {
        "id": doc_id,
        "id_int": _id_int(doc_id),
        "metadata": metadata | {"cc_net_source": doc_id.rpartition("/")[0], "snapshot_id": doc_id.partition("/")[0]},
        "quality_signals": quality_signals(document["raw_content"], document["bucket"]),
    }


def _duplicates(tag: str, documents: dict[str, dict[str, Any]], seen: set[str]) -> bytes:
    """The file that lists the documents whose digest is in `seen`. The other digests are added to it."""
    copies = {}
    for doc_id, document in documents.items():
        digest = document["digest"].removeprefix("sha1:")
        if digest in seen:
            copies[doc_id] = digest
        seen.add(digest)
    return _parquet(
        {
            "shard_id": strings([f"{tag}.json.gz"] * len(copies)),
            "doc_id": strings(copies),
            "digest": strings(copies.values()),
        }
    )


def _minhash(tag: str, documents: dict[str, dict[str, Any]]) -> bytes:
    columns = {
        "shard_id": strings([f"{tag}.json.gz"] * len(documents)),
        "id": strings(documents),
        "id_int": to_arrow(np.array([_id_int(doc_id) for doc_id in documents], np.uint64)),
    }
    signed = [signatures(document["raw_content"]) for document in documents.values()]
    for similarity in BANDS:
        rows = [signature[similarity] or [] for signature in signed]
        sizes = np.array([len(row) for row in rows])
        bands = utf8_strings([band for row in rows for band in row]).view(pa.binary())
        columns[f"signature_sim{similarity}"] = pa.ListArray.from_arrays(
            to_arrow(offsets_of(sizes).astype(np.int32)), bands, mask=to_arrow(sizes == 0)
        )
    return _parquet(columns)


def _id_int(doc_id: str) -> int:
    return int.from_bytes(hashlib.sha1(doc_id.encode()).digest()[:8], "little")


def _json_lines(records: Iterable[dict[str, Any]]) -> bytes:
    return gzip.compress("".join(json.dumps(record) + "\n" for record in records).encode(), mtime=0)


def _parquet(columns: dict[str, pa.Array]) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(pa.Table.from_arrays(list(columns.values()), list(columns)), sink)
    return sink.getvalue().to_pybytes()


def _write(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, data)
