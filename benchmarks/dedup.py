"""`corpora redpajama dedup` against in-memory group-bys with a Python union-find, on generated signatures.

    pip install polars duckdb
    python benchmarks/dedup.py FOLDER [--documents 2000000] [--scale 10]

FOLDER receives the signatures, about 0.5 kB a document, and is reused. Every program must drop the same documents.
"""

import argparse
import gzip
import json
import sys
import tempfile
from pathlib import Path

from measure import CORPORA, print_table, run_process

SHARD_DOCUMENTS = 25_000
BANDS, BAND_VALUES = 9, 13
COLUMN = "signature_sim0.8"


def generate(folder: Path, num_shards: int) -> None:
    """Shards of a real one's size. A fifth of the documents are near copies, half of whose bands match, on average."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.parquet as pq

    from corpora.core.shuffling import mix

    for shard in range(num_shards):
        tag = f"2023-06/{shard:04d}/en_head"
        documents, path = folder / f"documents/{tag}.json.gz", folder / f"minhash/{tag}.minhash.parquet"
        if documents.exists():
            continue
        random = np.random.default_rng(shard)
        own = np.arange(shard * SHARD_DOCUMENTS, (shard + 1) * SHARD_DOCUMENTS)[:, None]
        is_copied = (random.random(own.shape) < 0.2) & (random.random((len(own), BANDS)) < 0.5)
        origin = np.where(is_copied, random.integers(own + 1), own)
        # The least of a few hundred 32-bit hashes has about 24 bits.
        values = mix(np.arange(BANDS * BAND_VALUES).reshape(BANDS, -1), origin[:, :, None]) >> np.uint64(40)
        data = pa.py_buffer(values.astype(">u4").tobytes())
        bands = pa.Array.from_buffers(pa.binary(4 * BAND_VALUES), origin.size, [None, data]).cast(pa.binary())
        table = {
            "shard_id": [f"{tag}.json.gz"] * len(own),
            "id": [f"{tag}.json.gz/{row}" for row in range(len(own))],
            "id_int": mix(own[:, 0]),
            COLUMN: pa.ListArray.from_arrays(np.arange(len(own) + 1, dtype=np.int32) * BANDS, bands),
        }
        for file in (documents, path):
            file.parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(table), path)
        documents.write_bytes(gzip.compress(b""))


def polars_edges(files: list[str]):
    import polars as pl

    signed = pl.read_parquet(files, columns=["id_int", COLUMN]).drop_nulls()
    edges = [
        signed.select("id_int", band=pl.col(COLUMN).list.get(band))
        .select("id_int", least=pl.col("id_int").min().over("band"))
        .filter(pl.col("id_int") != pl.col("least"))
        for band in range(BANDS)
    ]
    return pl.concat(edges).unique().iter_rows()


def duckdb_edges(files: list[str]):
    import duckdb

    query = f"""
        WITH bands AS (
            SELECT id_int, unnest("{COLUMN}") AS band, unnest(range({BANDS})) AS number
            FROM read_parquet($files) WHERE "{COLUMN}" IS NOT NULL
        ), buckets AS (
            SELECT number, band, min(id_int) AS least FROM bands GROUP BY ALL HAVING count(*) > 1
        )
        SELECT DISTINCT id_int, least FROM bands JOIN buckets USING (number, band) WHERE id_int != least
    """
    return duckdb.execute(query, {"files": files}).fetchall()


def run_peer(name: str, folder: Path, num_shards: int, out: Path) -> None:
    """It keeps its result in memory, and writes only a count and a checksum."""
    files = sorted(map(str, folder.glob("minhash/*/*/*.parquet")))[:num_shards]
    parent: dict[int, int] = {}

    def find(node: int) -> int:
        while (above := parent.get(node, node)) != node:
            parent[node] = parent.get(above, above)
            node = parent[node]
        return node

    for first, second in {"polars": polars_edges, "DuckDB": duckdb_edges}[name](files):
        first, second = find(first), find(second)
        if first != second:
            parent[max(first, second)] = min(first, second)
    out.write_text(json.dumps([len(parent), sum(node ^ find(node) for node in parent) % 2**64]))


def summarise(folder: Path, out: Path) -> None:
    import pyarrow.parquet as pq

    table = pq.read_table(folder / "clusters", columns=["id_int", "cluster_id"])
    gaps = table["id_int"].to_numpy() ^ table["cluster_id"].to_numpy()
    out.write_text(json.dumps([int((gaps != 0).sum()), int(gaps.sum())]))


def in_child(function, *arguments):
    """Run one of this file's functions in a process of its own, so that this one stays small."""
    code = f"from pathlib import *; import dedup; dedup.{function.__name__}(*{arguments!r})"
    return run_process(
        [sys.executable, "-c", f"import sys; sys.path.insert(0, {str(Path(__file__).parent)!r}); {code}"]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--documents", type=int, default=2_000_000)
    parser.add_argument("--scale", type=int, default=10, help="How many times larger the second selection is.")
    args = parser.parse_args()
    small = max(args.documents // SHARD_DOCUMENTS, 1)
    in_child(generate, args.folder, small * args.scale)

    rows, results = [], {}
    runs = [("corpora", small), ("polars", small), ("DuckDB", small), ("corpora", small * args.scale)]
    for name, num_shards in dict.fromkeys(runs):
        for path in sorted(args.folder.glob("minhash/*/*/*.parquet"))[:small]:
            path.read_bytes()  # so that the first program does not pay for the disk alone
        with tempfile.TemporaryDirectory(dir=args.folder) as work:
            out, summary = Path(work, "out"), Path(work, "summary.json")
            if name == "corpora":
                selection = ["--data-dir", args.folder, "--partition", "head_middle", "--num-shards", num_shards]
                limits = ["--memory", "1GB", "--workers", 1]
                cost = run_process(
                    [CORPORA, "redpajama", "dedup", *selection, "--similarity", 0.8, *limits, "--out", out]
                )
                in_child(summarise, out, summary)
            else:
                cost = in_child(run_peer, name, args.folder, num_shards, summary)
            result = json.loads(summary.read_text())
        if results.setdefault(num_shards, result) != result:
            sys.exit(f"{name} found other clusters: {result}, against {results[num_shards]}.")
        ratio = cost.cpu / (rows[0][3] if rows else cost.cpu)
        rows.append([name, f"{num_shards * SHARD_DOCUMENTS:,}", f"{result[0]:,}", cost.cpu, ratio, round(cost.peak_mb)])
        print(*rows[-1], file=sys.stderr)
    print_table(["Program", "Documents", "Dropped", "CPU seconds", "Against the first row", "Peak MB"], rows)


if __name__ == "__main__":
    main()
