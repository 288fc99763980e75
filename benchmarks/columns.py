"""What columns cost: a build with a rule on a column against the same build without it, and reading short rows.

python benchmarks/columns.py [--scale 1]    # 1 is about 50 MB of text
"""

import argparse
import json
import random
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from measure import cpu_seconds, print_table

import corpora
from corpora.core.accounting import Ledger
from corpora.routing import make_pipeline
from corpora.sources.files import Files

RULE = "score >= 0"  # it keeps every document, so both builds do the same work after it


def write(folder: Path, name: str, num_rows: int, num_words: int) -> list[Path]:
    rng = random.Random(0)
    words = ["".join(rng.choices("etaoinshrdlu", k=rng.randrange(2, 8))) for _ in range(20_000)]
    rows = [{"text": " ".join(rng.choices(words, k=num_words)), "score": rng.random()} for _ in range(num_rows)]
    pq.write_table(pa.Table.from_pylist(rows), folder / f"{name}.parquet", row_group_size=1000 * 500 // num_words)
    (folder / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return [folder / f"{name}.parquet", folder / f"{name}.jsonl"]


def read(path: Path, rule: str | None) -> None:
    pipeline = make_pipeline(Files, {"name": "files", "data_files": path, "filters": rule})
    for unit in pipeline.source.units("train"):
        for _ in pipeline.documents(unit, Ledger()):
            pass


def build(path: Path, rule: str | None) -> None:
    corpora.build(path, path.parent / "out", filters=rule, workers=1, overwrite=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1)
    scale, rows = parser.parse_args().scale, []
    with tempfile.TemporaryDirectory() as folder:
        paths = write(Path(folder), "long", int(18_000 * scale), 500)
        paths += write(Path(folder), "short", int(300_000 * scale), 10)
        for path in paths:
            for work in (read, build):
                # The two take turns, so that a busy spell of the machine slows both.
                times = [[cpu_seconds(lambda: work(path, rule)) for rule in (None, RULE)] for _ in range(4)]  # noqa: B023
                plain, ruled = map(min, zip(*times, strict=True))
                rows.append([path.name, work.__name__, plain, ruled, ruled / plain])
    print_table(["File", "Work", "CPU s", "With a rule", "Ratio"], rows)


if __name__ == "__main__":
    main()
