"""What cleaning adds to `corpora build`: CPU time and memory of whole processes with one worker.

    python benchmarks/cleaning.py TEXT_FOLDER [--datatrove PYTHON] [--scale 10]

TEXT_FOLDER holds gzipped JSON lines with a `text` field. PYTHON has datatrove and spaCy. Their four
filters are timed alone, on a sample, and the time is scaled to the whole text. The first compile is left out.
"""

import argparse
import gzip
import json
import random
import shutil
import subprocess
import tempfile
from pathlib import Path

from measure import CORPORA, print_table, run_process

NUM_ITEMS = 100_000
SAMPLE_EVERY = 100
DATATROVE = """
import json, sys, time
from datatrove.data import Document
from datatrove.pipeline import filters

chain = [filters.GopherRepetitionFilter(), filters.GopherQualityFilter()]
chain += [filters.C4QualityFilter(filter_no_terminal_punct=False), filters.FineWebQualityFilter()]
for each in chain:
    each.filter(Document("This loads spaCy, which is not timed. It has two sentences.", "0"))
documents = [Document(text, "0") for text in json.load(sys.stdin)]
start = time.process_time()
for document in documents:
    all(each.filter(document) is True for each in chain)
print(time.process_time() - start)
"""


def sample_texts(files):
    """One document in `SAMPLE_EVERY`, and the bytes of all the texts."""
    sample, num_bytes = [], 0
    for path in files:
        with gzip.open(path) as lines:
            for number, line in enumerate(lines):
                text = json.loads(line)["text"]
                num_bytes += len(text.encode())
                sample += [text] if number % SAMPLE_EVERY == 0 else []
    return sample, num_bytes


def write_questions(path, texts):
    """Questions of 20 to 70 words, drawn at random from the text's own."""
    rng, words = random.Random(0), " ".join(texts).split()
    with open(path, "w") as file:
        for _ in range(NUM_ITEMS):
            print(json.dumps({"text": " ".join(rng.choices(words, k=rng.randint(20, 70)))}), file=file)


def build_cost(files, flags, out):
    shutil.rmtree(out, ignore_errors=True)
    return run_process([CORPORA, "build", *files, *flags, "--workers", 1, "--out", out])


def datatrove_seconds(python, sample, num_bytes):
    run = subprocess.run(
        [python, "-c", DATATROVE], input=json.dumps(sample), text=True, stdout=subprocess.PIPE, check=True
    )
    return float(run.stdout) * num_bytes / sum(len(text.encode()) for text in sample)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--datatrove", metavar="PYTHON", help="an interpreter that has datatrove and spaCy")
    parser.add_argument("--scale", type=int, default=1, help="also give the memory for this many times the input")
    parser.add_argument("--repeats", type=int, default=3, help="each figure is the least of this many runs")
    args = parser.parse_args()
    files = sorted(path.resolve() for path in args.folder.glob("*.json.gz"))
    sample, num_bytes = sample_texts(files)
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        write_questions(work / "questions.jsonl", sample)
        works = {
            "Plain": [],
            "`--filter gopher`": ["--filter", "gopher"],
            "`--step fineweb`": ["--step", "fineweb"],
            f"`--decontaminate`, {NUM_ITEMS:,} items": ["--decontaminate", work / "questions.jsonl"],
        }
        for flags in works.values():  # compiles the kernels
            build_cost(files[:1], flags, work / "out")
        # The builds take turns, so that a change in the machine's load affects them all alike.
        rounds = [[build_cost(files, flags, work / "out") for flags in works.values()] for _ in range(args.repeats)]
        costs = dict(zip(works, map(min, zip(*rounds, strict=True)), strict=True))
        header = ["Build", "CPU seconds", "Times the plain build", "Peak MB"]
        rows = [[name, cost.cpu, cost.cpu / costs["Plain"].cpu, round(cost.peak_mb)] for name, cost in costs.items()]
        if args.scale > 1:
            copies = [shutil.copy(path, work / f"{copy}-{path.name}") for copy in range(args.scale) for path in files]
            header.append(f"Peak MB for {args.scale} times the input")
            for row, flags in zip(rows, works.values(), strict=True):
                row.append(round(build_cost(copies, flags, work / "out").peak_mb))
    print(f"{num_bytes / 1e6:.1f} MB of text\n")
    print_table(header, rows)
    if args.datatrove:
        seconds = datatrove_seconds(args.datatrove, sample, num_bytes)
        ratio = seconds / costs["`--step fineweb`"].cpu
        print(f"datatrove's four filters alone: {seconds:,.0f} CPU seconds, {ratio:.0f} times the build with fineweb")


if __name__ == "__main__":
    main()
