"""The speed of the text kernels alone, against their plain Python twins, in MB of text per CPU second.

    python benchmarks/signals.py TEXT_FOLDER [--wordlists en] [--megabytes 30]

TEXT_FOLDER holds gzipped JSON lines with a `text` field. Reading, start-up and the first compile are left out.
"""

import argparse
import gzip
import json
import random
import sys
from pathlib import Path

import pyarrow as pa
from measure import cpu_seconds, print_table, run_process

from corpora import signals
from corpora.signals import plain_fineweb, plain_quality

BATCH_ROWS = 1000
SAMPLE_EVERY = 40
"""Plain Python is timed on one document in this many."""
NUM_ITEMS = 100_000
GOPHER_SIGNALS = [
    *(name for name in signals.COMPUTED_SIGNALS if name.startswith("rps_doc_frac_chars")),
    "ccnet_nlines",
    "rps_doc_word_count",
    "rps_doc_mean_word_length",
    "rps_doc_symbol_to_word_ratio",
    "rps_doc_frac_lines_end_with_ellipsis",
    "rps_doc_frac_no_alph_words",
    "rps_lines_start_with_bulletpoint",
]


def read_texts(folder, num_megabytes):
    """The first documents of every file, so that each file gives an equal share."""
    files, texts = sorted(folder.glob("*.json.gz")), []
    for path in files:
        with gzip.open(path) as file:
            texts += [json.loads(line)["text"] for line in file.readlines(int(num_megabytes * 1e6 / len(files)))]
    return texts


def kernel_speed(kernel, texts):
    column = pa.array(texts)
    batches = [column[start : start + BATCH_ROWS] for start in range(0, len(column), BATCH_ROWS)]
    kernel(column[:1])
    return megabytes(texts) / cpu_seconds(lambda: [kernel(batch) for batch in batches], repeats=3)


def plain_speed(function, texts):
    sample = texts[::SAMPLE_EVERY]
    return megabytes(sample) / cpu_seconds(lambda: [function(text) for text in sample], repeats=2)


def megabytes(texts):
    return sum(len(text.encode()) for text in texts) / 1e6


def invented_benchmark(texts):
    """Questions of 20 to 70 words, drawn at random from the text's own."""
    rng, words = random.Random(0), " ".join(texts[::SAMPLE_EVERY]).split()
    return signals.Benchmark(
        "invented", [" ".join(rng.choices(words, k=rng.randint(20, 70))) for _ in range(NUM_ITEMS)]
    )


def warm_start_seconds():
    """What importing numba and loading a cached kernel add to a process."""
    imports = "from corpora import signals"
    bare, loaded = (
        min(run_process([sys.executable, "-c", code]).cpu for _ in range(3))
        for code in (imports, f"{imports}; signals.load_kernels('quality')")
    )
    return loaded - bare


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--wordlists", default="en", help="a language code, or a folder of word lists")
    parser.add_argument("--megabytes", type=float, default=30, help="how much of the text to use")
    args = parser.parse_args()
    texts, lists = read_texts(args.folder, args.megabytes), signals.load_wordlists(args.wordlists)
    benchmark = invented_benchmark(texts)
    index = signals.build_index([benchmark])

    works = {
        "All 28 signals": (
            lambda batch: signals.compute(batch, signals.COMPUTED_SIGNALS, lists),
            lambda text: plain_quality.all_scores(text, lists),
        ),
        "The signals of `gopher`": (lambda batch: signals.compute(batch, GOPHER_SIGNALS), None),
        "`fineweb`": (signals.filter_fineweb, plain_fineweb.fineweb),
        "`c4_lines`": (signals.filter_c4_lines, plain_fineweb.c4_lines),
        f"Lookup in {NUM_ITEMS:,} items": (index.find, None),
        "MinHash": (signals.signatures, None),
    }
    rows = []
    for name, (kernel, plain) in works.items():
        speed, baseline = kernel_speed(kernel, texts), plain and plain_speed(plain, texts)
        rows.append([name, speed, *([baseline, speed / baseline] if plain else ["", ""])])
    print(f"{len(texts):,} documents, {megabytes(texts):.1f} MB\n")
    print_table(["Work", "Kernel, MB/s", "Plain Python, MB/s", "Ratio"], rows)
    once = [
        [f"Indexing {NUM_ITEMS:,} items", cpu_seconds(lambda: signals.build_index([benchmark]), repeats=2)],
        ["Importing numba and loading a kernel", warm_start_seconds()],
    ]
    print_table(["Once for a run", "CPU seconds"], once)


if __name__ == "__main__":
    main()
