"""Seeded MinHash files for a generated mirror, and the clusters that they should give."""

import hashlib
import random
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

import corpora
from corpora.steps.drop_list_versions import open_drop_list
from kit.mirrors import ids_of, write_mirror

SHAPES = {1.0: (1, 512), 0.9: (5, 100), 0.8: (9, 52), 0.7: (14, 36)}
TAGS = [
    *(f"2023-06/{shard:04d}/en_{bucket}" for shard in (0, 1, 3) for bucket in ("head", "middle")),
    "2023-14/0000/de_head",
]


def id_int(doc_id):
    return int.from_bytes(hashlib.sha1(doc_id.encode()).digest()[:8], "little")


def make_signatures(ids, seed=0, similarity=0.8):
    """Bands for each id: a long chain, a huge bucket, pairs, nulls, and near misses that must not match."""
    rng, (num_bands, width) = random.Random(seed), SHAPES[similarity]
    bands = {each: [rng.randbytes(width) for _ in range(num_bands)] for each in ids}
    order, size = rng.sample(ids, len(ids)), len(ids) // 6
    chain, bucket, pairs, nulls, misses = (order[size * n : size * (n + 1)] for n in range(5))
    for step in range(1, size):
        bands[chain[step]][step % num_bands] = bands[chain[step - 1]][step % num_bands]
        bands[bucket[step]][0] = bands[bucket[0]][0]
        band = rng.randrange(num_bands)
        bands[pairs[step]][band] = bands[rng.choice(pairs)][band]
        first = bytearray(bands[misses[0]][0])
        first[step % width] ^= 1 + step // width
        bands[misses[step]][0] = bytes(first)
    bands[order[-1]] = [*bands[order[-2]][1:], rng.randbytes(width)]  # equal bytes, but in other bands
    return bands | dict.fromkeys(nulls)


def minhash_path(root, tag=TAGS[1]):
    return root / f"minhash/{tag}.minhash.parquet"


def write_signatures(root, bands, similarity=0.8):
    """Rows are not in the documents' order, and a file has several row groups."""
    by_shard = {}
    for each in sorted(bands, key=id_int):
        by_shard.setdefault(each.rpartition("/")[0], []).append(each)
    for shard_id, ids in by_shard.items():
        columns = {
            "shard_id": [shard_id] * len(ids),
            "id": ids,
            "id_int": pa.array(map(id_int, ids), pa.uint64()),
            f"signature_sim{similarity}": pa.array([bands[each] for each in ids], pa.list_(pa.binary())),
        }
        path = minhash_path(root, shard_id.removesuffix(".json.gz"))
        path.parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(columns), path, row_group_size=max(len(ids) // 2, 1))


def write_signed_mirror(root, seed=0, similarity=0.8, size=12, tags=TAGS):
    """Returns the rows of `write_mirror`, and each id's bands."""
    rows = write_mirror(root, tags, size)
    bands = make_signatures(ids_of(rows), seed, similarity)
    write_signatures(root, bands, similarity)
    return rows, bands


def brute_force(bands):
    """The cluster id of each document that is in a cluster, by comparing every pair."""
    unseen, clusters = {each for each in bands if bands[each]}, {}
    while unseen:
        members = [unseen.pop()]
        for member in members:
            near = {other for other in unseen if any(map(bytes.__eq__, bands[member], bands[other]))}
            unseen -= near
            members += near
        if len(members) > 1:
            clusters |= dict.fromkeys(members, min(map(id_int, members)))
    return clusters


def survivors(bands):
    clusters = brute_force(bands)
    return [each for each in bands if clusters.get(each, id_int(each)) == id_int(each)]


def dedup(root, out, *, similarity=0.8, memory=10**9, workers=1, overwrite=False, **options):
    options = {"data_dir": root, "partition": "head_middle", "overwrite": overwrite, **options}
    corpora.dedup("redpajama_v2", out, similarity=similarity, memory=memory, workers=workers, **options)
    return open_drop_list(Path(out)).summary


def clusters_in(out):
    rows = pq.read_table(out / "clusters").to_pylist()
    assert all(row["id_int"] == id_int(row["id"]) and row["id"].startswith(row["shard_id"] + "/") for row in rows)
    assert len({row["id"] for row in rows}) == len(rows)
    return {row["id"]: row["cluster_id"] for row in rows}


def contents(out):
    return {path.relative_to(out): path.read_bytes() for path in out.rglob("[!.]*") if path.is_file()}
