"""`corpora dedup` on text: against datatrove's signature stage, the chance of a match, and growth with the corpus.

    python benchmarks/dedup_text.py race TEXT_FOLDER --peer PYTHON    a Python that has datatrove, spacy and tokenizers
    python benchmarks/dedup_text.py chances [--pairs 1000]
    python benchmarks/dedup_text.py growth [--documents 100000] [--scale 10] [--memory 400MB]

TEXT_FOLDER holds `*.json.gz` with a column `text`. datatrove reads only `--peer-megabytes` of it, and its start-up is
taken off before its time is scaled up to the whole. Ours is a whole process with one worker, and all four stages.
"""

import argparse
import gzip
import json
import random
import tempfile
from collections.abc import Iterable
from pathlib import Path

from measure import CORPORA, Cost, print_table, run_process

SIMILARITIES = (0.7, 0.8, 0.9, 1.0)
JACCARDS = (0.5, 0.6, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95, 0.99)
PAIR_SHINGLES = 400
DATATROVE = """
import sys
from datatrove.pipeline.dedup.minhash import MinhashConfig, MinhashDedupSignature
from datatrove.pipeline.readers import JsonlReader
config = MinhashConfig(n_grams=5, num_buckets=9, hashes_per_bucket=13)
MinhashDedupSignature(sys.argv[2], config=config).run(JsonlReader(sys.argv[1]).run())
"""


def write(path: Path, texts: Iterable[str]) -> Path:
    path.parent.mkdir(exist_ok=True)
    with open(path, "w") as file:
        file.writelines(json.dumps({"text": text}) + "\n" for text in texts)
    return path


def dedup(source: Path, out: Path, *flags: object) -> Cost:
    return run_process([CORPORA, "dedup", source, "--out", out, "--overwrite", "--workers", 1, *flags])


def race(args: argparse.Namespace, work: Path) -> None:
    sample, sample_bytes, total_bytes = [], 0, 0
    for path in sorted(args.folder.glob("*.json.gz")):
        with gzip.open(path) as lines:
            for text in (json.loads(line)["text"] for line in lines):
                total_bytes += len(text.encode())
                if sample_bytes < args.peer_megabytes * 1e6:
                    sample.append(text)
                    sample_bytes = total_bytes
    dedup(write(work / "one/a.jsonl", ["A first run compiles the kernel."]), work / "out")
    write(work / "sample/a.jsonl", sample)
    start, whole = (run_process([args.peer, "-c", DATATROVE, work / name, work / "peer"]) for name in ("one", "sample"))
    peer = (whole.cpu - start.cpu) * total_bytes / sample_bytes
    rows: list[list[object]] = [["datatrove, signatures only (scaled up)", peer, 1.0, round(whole.peak_mb)]]
    for flags in ([], ["--exact"]):
        cost = dedup(args.folder, work / "out", *flags)
        rows.append([" ".join(["corpora dedup", *flags]), cost.cpu, peer / cost.cpu, round(cost.peak_mb)])
    print(f"{total_bytes / 1e6:,.1f} MB of text, of which datatrove read {sample_bytes / 1e6:,.1f} MB\n")
    print_table(["Program", "CPU seconds", "Times less CPU", "Peak MB"], rows)


def chances(args: argparse.Namespace, work: Path) -> None:
    """Two texts share their first words, so that their sets of 5-grams have exactly the Jaccard similarity."""
    import pyarrow.parquet as pq

    rng = random.Random(0)
    for jaccard in JACCARDS:
        num_shared = round(jaccard * PAIR_SHINGLES)
        num_first = (PAIR_SHINGLES - num_shared) // 2
        texts = []
        for _ in range(args.pairs):
            words = [f"w{rng.getrandbits(40):x}" for _ in range(PAIR_SHINGLES + 4)]
            shared, rest = words[: num_shared + 4], words[num_shared + 4 :]
            texts += [" ".join(shared + rest[:num_first]), " ".join(shared + rest[num_first:])]
        write(work / f"pairs/{jaccard}.jsonl", texts)
    rows = []
    for similarity in SIMILARITIES:
        dedup(work / "pairs", work / "out", "--similarity", similarity)
        files = pq.read_table(work / "out/clusters")["shard_id"].to_pylist()
        rows.append([str(similarity), *(f"{files.count(f'{each}.jsonl') / 2 / args.pairs:.1%}" for each in JACCARDS)])
    print_table(["`--similarity`", *map(str, JACCARDS)], rows)


def growth(args: argparse.Namespace, work: Path) -> None:
    rng, rows = random.Random(0), []
    kinds = {
        "distinct": lambda: " ".join(f"{rng.getrandbits(20):x}" for _ in range(12)),
        "all the same": lambda: "Please accept our cookies to go on reading this page.",
    }
    dedup(write(work / "a.jsonl", ["A first run compiles the kernel."]), work / "out")
    for name, make in kinds.items():
        costs = []
        for size in (args.documents, args.documents * args.scale):
            path = write(work / "a.jsonl", (make() for _ in range(size)))
            costs.append(cost := dedup(path, work / "out", "--memory", args.memory))
            rows.append([name, f"{size:,}", cost.cpu, cost.cpu / costs[0].cpu, round(cost.peak_mb)])
    print_table(["Texts", "Documents", "CPU seconds", "Against the smaller", "Peak MB"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    parsers = {function: commands.add_parser(function.__name__) for function in (race, chances, growth)}
    for function, each in parsers.items():
        each.set_defaults(run=function)
    parsers[race].add_argument("folder", type=Path)
    parsers[race].add_argument("--peer", required=True)
    parsers[race].add_argument("--peer-megabytes", type=float, default=2)
    parsers[chances].add_argument("--pairs", type=int, default=1000)
    parsers[growth].add_argument("--documents", type=int, default=100_000)
    parsers[growth].add_argument("--scale", type=int, default=10)
    parsers[growth].add_argument("--memory", default="400MB")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        args.run(args, Path(work))


if __name__ == "__main__":
    main()
