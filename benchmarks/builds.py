"""How builds scale: python benchmarks/builds.py [workers]

Workers, ten times the input, a rerun, and planning all of RedPajama-V2's head and middle. The text is generated: words
drawn from a Zipf law over two million, so that no document repeats and the tokenizer keeps meeting new words. It needs
10 GB in the temporary folder. `workers` makes only the first comparison, on 500 MB.

Two controls tell the executor's share from the machine's: two separate builds of half the files each, which share
nothing, and a tokenizer so slow that the start-up and the disk do not count.
"""

import json
import multiprocessing
import os
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from measure import CORPORA, GPT2, Cost, print_table, run_process

NUM_FILES, FILE_BYTES = 40, 12_500_000
"""500 MB. Ten times as many files are generated."""
SLOW_TOKENIZER = "google-t5/t5-small"


def generate(folder, num_files):
    import numpy as np

    global _words
    rng = np.random.default_rng(0)
    syllables = np.array([a + b + c for a in ["", *"bcdfghlmnprstvw"] for b in "aeiou" for c in ["", *"lnrst"]], object)
    _words = syllables[rng.integers(len(syllables), size=2_000_000)]
    for chance in (0.9, 0.3):
        more = syllables[rng.integers(len(syllables), size=len(_words))]
        _words = _words + np.where(rng.random(len(_words)) < chance, more, "")
    with multiprocessing.get_context("fork").Pool() as pool:
        pool.starmap(_write_file, [(folder, number) for number in range(int(num_files))])


def _write_file(folder, number):
    import numpy as np
    from isal import igzip

    rng, size = np.random.default_rng([1, number]), 0
    with igzip.open(f"{folder}/{number:03d}.json.gz", "wt", compresslevel=2) as file:
        while size < FILE_BYTES:
            text = " ".join(_words[rng.zipf(1.15, rng.integers(50, 1200)) % len(_words)]) + "."
            size += file.write(json.dumps({"text": text}) + "\n")


def plan_everything(folder):
    """What a build does before its first task: list 4.2 million shards and their signals, and cut them into tasks."""
    import threading
    from functools import partial
    from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

    from corpora.builds.listing import list_inputs
    from corpora.builds.planning import BuildPlan, Tasks
    from corpora.registry import DEFAULT_TOKENIZER

    SimpleHTTPRequestHandler.log_message = lambda *_: None
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    options = {"data_dir": f"http://127.0.0.1:{server.server_port}", "partition": "head_middle", "filters": "gopher"}
    plan = BuildPlan.create("redpajama_v2", DEFAULT_TOKENIZER, options)
    listing = list_inputs(plan.inputs)
    print(f"{len(listing.unit_bytes):,} units in {len(Tasks(plan, listing)):,} tasks", file=sys.stderr)


def build(inputs, out, workers, tokenizer=GPT2):
    return run_process([CORPORA, "build", *inputs, "--out", out, "--workers", workers, "--tokenizer", tokenizer])


def clear(out):
    shutil.rmtree(out, ignore_errors=True)
    os.sync()  # so that no run waits for the one before


def build_afresh(inputs, out, workers, tokenizer=GPT2):
    clear(out)
    return build(inputs, out, workers, tokenizer)


def build_halves(inputs, out):
    """Two commands at once, of one worker each."""
    clear(out)
    with ThreadPoolExecutor(2) as pool:
        cpu, wall, peak_mb = zip(
            *pool.map(lambda half: build(inputs[half::2], out / str(half), 1), (0, 1)), strict=True
        )
    return Cost(sum(cpu), max(wall), max(peak_mb))


def best_of_five(inputs, out):
    """On one worker, on two, the same command again, and in halves. They take turns."""
    turns = [
        (build_afresh(inputs, out, 1), build_afresh(inputs, out, 2), build(inputs, out, 2), build_halves(inputs, out))
        for _ in range(5)
    ]
    return [min(costs, key=lambda cost: cost.wall) for costs in zip(*turns, strict=True)]


def print_rows(rows):
    print_table(
        ["Build", "Wall s", "CPU s", "Peak MB", "Wall against one worker"],
        [(name, cost.wall, cost.cpu, round(cost.peak_mb), cost.wall / alone.wall) for name, cost, alone in rows],
    )


def workers():
    with tempfile.TemporaryDirectory() as folder:
        run_process([sys.executable, __file__, "generate", folder, NUM_FILES])
        one, two, again, halves = best_of_five(sorted(Path(folder).glob("*.gz")), Path(folder, "out"))
    names = ["500 MB, one worker", "500 MB, two workers", "The same command again", "Two separate builds at once"]
    print_rows([(name, cost, one) for name, cost in zip(names, (one, two, again, halves), strict=True)])
    print(f"Two workers take {two.wall / halves.wall:.2f} times as long as two separate builds of half the files.\n")


def main():
    workers()
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory(dir="/dev/shm") as memory:
        run_process([sys.executable, __file__, "generate", folder, 10 * NUM_FILES])
        files, out = sorted(Path(folder).glob("*.gz")), Path(folder, "out")
        one_in_memory, two_in_memory, *_ = best_of_five(files[:NUM_FILES], Path(memory, "out"))
        one_slow, two_slow = (build_afresh(files[:NUM_FILES], out, workers, SLOW_TOKENIZER) for workers in (1, 2))
        one_large, two_large = (build_afresh(files, out, workers) for workers in (1, 2))
        planning = run_process([sys.executable, __file__, "plan_everything", folder])
    rows = [
        ("500 MB to a RAM disk, one worker", one_in_memory, one_in_memory),
        ("500 MB to a RAM disk, two workers", two_in_memory, one_in_memory),
        ("500 MB with T5's tokenizer, one worker", one_slow, one_slow),
        ("500 MB with T5's tokenizer, two workers", two_slow, one_slow),
        ("5 GB, one worker", one_large, one_large),
        ("5 GB, two workers", two_large, one_large),
    ]
    print_rows(rows)
    print(f"Planning took {planning.wall:.0f} s and {planning.peak_mb:.0f} MB.")


if __name__ == "__main__":
    main() if len(sys.argv) == 1 else globals()[sys.argv[1]](*sys.argv[2:])
