"""A build from a Hub that answers late, against the same files on disk: python benchmarks/hub.py FOLDER

FOLDER holds gzipped JSON Lines with `text` and `url`, which are repeated to fill the Parquet files. The Hub is the
tests' double, in this process, so it competes with the build for the cores. `--scale 5` gives 500 MB.
"""

import argparse
import gzip
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from measure import CORPORA, print_table

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from kit.hub import fake_hub

DELAY_SECONDS = 0.05
ROWS_PER_GROUP = 1000  # as in FineWeb


def write_files(texts, folder, num_files, file_bytes):
    rows = [json.loads(line) for path in sorted(Path(texts).glob("*.json.gz")) for line in gzip.open(path)]  # noqa: SIM115
    rows = itertools.cycle([{"text": row["text"], "url": row["url"]} for row in rows])
    schema = pa.schema({"text": pa.string(), "url": pa.string()})
    (folder / "data").mkdir(parents=True)
    for index in range(num_files):
        path = folder / f"data/train-{index:05}-of-{num_files:05}.parquet"
        with open(path, "wb") as file, pq.ParquetWriter(file, schema, use_dictionary=False) as writer:
            while file.tell() < file_bytes:
                writer.write_table(pa.Table.from_pylist(list(itertools.islice(rows, ROWS_PER_GROUP)), schema))


def build_seconds(flags, environment, scratch):
    """Each build starts without any kept answer of the Hub's."""
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        command = [CORPORA, "build", "hf:team/web", *flags, "--out", f"{folder}/out"]
        start = time.perf_counter()
        subprocess.run(command, env={**environment, "HF_ASSETS_CACHE": folder}, check=True, capture_output=True)
        return time.perf_counter() - start


def main(arguments):
    from transformers import AutoTokenizer

    with tempfile.TemporaryDirectory() as scratch:
        copy, tokenizer = Path(scratch, "copy"), os.path.join(scratch, "gpt2")
        AutoTokenizer.from_pretrained("openai-community/gpt2").save_pretrained(tokenizer)
        write_files(
            arguments.folder, copy, max(round(100 * arguments.scale / arguments.file_mb), 1), arguments.file_mb * 1e6
        )
        rows = []
        with fake_hub() as hub:
            hub.seed("team/web", copy)
            hub.fault = lambda path: time.sleep(DELAY_SECONDS)
            for workers in arguments.workers:
                flags, local, remote = ["--tokenizer", tokenizer, "--workers", str(workers)], [], []
                for _ in range(2):
                    local.append(build_seconds([*flags, "--data-dir", str(copy)], hub.env, scratch))
                    hub.requests.clear()
                    remote.append(build_seconds(flags, hub.env, scratch))
                rows.append((workers, min(local), min(remote), min(remote) / min(local), len(hub.requests)))
    print_table(["Workers", "On disk, s", "From the Hub, s", "Ratio", "Requests"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--scale", type=float, default=1, help="The data, in hundreds of MB.")
    parser.add_argument("--file-mb", type=float, default=50)
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 2])
    main(parser.parse_args())
