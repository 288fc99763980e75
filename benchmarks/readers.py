"""What reading users' files costs: each format against `datasets`, memory at ten times the input, and many small files.

python benchmarks/readers.py TEXT_FOLDER [NUM_SMALL_FILES]    # TEXT_FOLDER holds .json.gz files with a `text` field
"""

import csv
import gzip
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measure import print_table

# A file's name, and the stock builder that reads it.
FORMATS = {
    "a.json.gz": "json",
    "a.jsonl": "json",
    "a.json": "json",
    "a.csv": "csv",
    "a.parquet": "parquet",
    "a.arrow": "arrow",
    "a.txt": "text",
}


def write(folder: str, target: str, times: str) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    parts = (gzip.decompress(path.read_bytes()).splitlines() for path in sorted(Path(folder).glob("*.json.gz")))
    texts = [json.loads(line)["text"] for lines in parts for line in lines]
    table, extension = pa.table({"text": texts}), target.rpartition(".")[2]
    if extension in ("parquet", "arrow"):
        with (pq.ParquetWriter if extension == "parquet" else pa.ipc.new_stream)(target, table.schema) as writer:
            for batch in table.to_batches(1000) * int(times):
                writer.write_batch(batch)
        return
    rows = [json.dumps({"text": text}) for text in texts] * int(times)
    with gzip.open(target, "wt", 1) if extension == "gz" else open(target, "w", encoding="utf-8", newline="") as file:
        if extension == "csv":
            csv.writer(file).writerows([text] for text in ["text", *texts * int(times)])
        elif extension == "txt":
            file.writelines(f"{text}\n\n" for text in texts * int(times))
        elif extension == "json":
            file.writelines(f"{',' if number else '['}{row}" for number, row in enumerate(rows))
            file.write("]")
        else:
            file.writelines(f"{row}\n" for row in rows)


def ours(path: str) -> None:
    from corpora.core.accounting import Ledger
    from corpora.sources.files import Files

    start = time.process_time()
    source = Files(name="files", data_files=path, sample_by="paragraph")
    for unit in source.units("train"):
        for _ in source.read(unit, {"text"}, source.reader(Ledger())):
            pass
    report(start)


def stock(path: str, builder: str) -> None:
    from datasets import load_dataset

    options = {"sample_by": "paragraph"} if builder == "text" else {}
    start = time.process_time()
    for _ in (
        load_dataset(builder, data_files=path, split="train", streaming=True, **options).with_format("arrow").iter(1000)
    ):
        pass
    report(start)


def report(start: float) -> None:
    print(time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6)


def in_a_process(*arguments: object) -> list[float]:
    environment = {**os.environ, "HF_HUB_OFFLINE": "1"}
    return list(
        map(float, subprocess.check_output([sys.executable, __file__, *map(str, arguments)], env=environment).split())
    )


def compare(folder: str, scratch: Path) -> None:
    rows = []
    for name, builder in FORMATS.items():
        path = scratch / name
        in_a_process("write", folder, path, 1)
        (cpu, peak), (stock_cpu, stock_peak) = in_a_process("ours", path), in_a_process("stock", path, builder)
        in_a_process("write", folder, path, 10)
        rows.append([name, cpu, stock_cpu, round(peak), round(in_a_process("ours", path)[1]), round(stock_peak)])
        path.unlink()
    print_table(["File", "CPU s", "`datasets`, CPU s", "Peak MB", "At ten times", "`datasets`, peak MB"], rows)


def small_files(scratch: Path, most: int) -> None:
    rows = []
    for first, count in ((0, most // 10), (most // 10, most)):
        for number in range(first, count):
            (scratch / f"{number}.txt").write_text(f"Note {number}")
        cpu, peak = in_a_process("ours", scratch)
        rows.append([f"{count:,}", cpu, round(peak)])
    print_table(["Files", "CPU s", "Peak MB"], rows)


if __name__ == "__main__":
    steps = {"write": write, "ours": ours, "stock": stock}
    if sys.argv[1] in steps:
        steps[sys.argv[1]](*sys.argv[2:])
    else:
        with tempfile.TemporaryDirectory() as temporary:
            compare(sys.argv[1], Path(temporary))
            small_files(Path(temporary), int(sys.argv[2]) if sys.argv[2:] else 100_000)
