"""What the built-in steps cost in a build: python benchmarks/steps.py FOLDER

FOLDER holds gzipped JSON Lines with `text` and `url`. Each row is a whole process with one worker.
"""

import sys
import tempfile
from pathlib import Path

from measure import CORPORA, print_table, run_process

NUM_DOMAINS = 5_000_000


def main(folder):
    with tempfile.TemporaryDirectory() as scratch:
        blocklist = Path(scratch, "blocked.txt")
        with open(blocklist, "w") as lines:
            lines.writelines(f"site-{number * 2654435761 % 10**10}.example\n" for number in range(NUM_DOMAINS))
        build = [CORPORA, "build", f"{folder}/*.json.gz", "--workers", 1, "--overwrite", "--out", Path(scratch, "out")]
        steps = {
            "none": [],
            "`mask_pii`": ["--step", "mask_pii"],
            f"`block_domains`, with {NUM_DOMAINS:,} domains": ["--step", f"block_domains:{blocklist}"],
        }
        turns = [{name: run_process([*build, *flags]) for name, flags in steps.items()} for _ in range(2)]
    best = {name: min(turn[name] for turn in turns) for name in steps}
    rows = [(name, cost.cpu, cost.cpu / best["none"].cpu, round(cost.peak_mb)) for name, cost in best.items()]
    print_table(["Step", "CPU s", "Against none", "Peak MB"], rows)


if __name__ == "__main__":
    main(sys.argv[1])
