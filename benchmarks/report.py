"""The time and memory of `corpora redpajama report`, at some shards and at ten times as many.

    python benchmarks/report.py FOLDER [--shards 10] [--documents 5000] [--text FOLDER]

FOLDER receives a generated mirror, about 0.3 kB a document, and is reused. No two documents share a domain, and the
scores have eight random decimals: the worst case for memory. Only the first shard has a documents file.
With --text, it compares `corpora report` on those files with `corpora build --filter gopher` instead.
"""

import argparse
import json
import multiprocessing
import tempfile
from pathlib import Path

from measure import CORPORA, print_table, run_process

NUM_LINES = 5


def generate(folder: Path, num_shards: int, size: int) -> None:
    import numpy as np
    from isal import igzip

    from corpora.signals import DOCUMENT_SIGNALS, LINE_SIGNALS

    spans = {**dict.fromkeys(DOCUMENT_SIGNALS, 1), **dict.fromkeys(LINE_SIGNALS, NUM_LINES)}
    signals = ",".join(f'"{name}":[{",".join(["[0,9,%.8f]"] * number)}]' for name, number in spans.items())
    template = (
        '{"id":"%s.json.gz/%d","metadata":{"source_domain":"%d-%d.example"},"quality_signals":{' + signals + "}}\n"
    )
    tags = [f"2023-06/{shard:04d}/en_head" for shard in range(num_shards)]
    files = {"documents/2023-06/0000/en_head.json.gz": (json.dumps({"raw_content": "Words. " * 200}) + "\n") * size}
    for shard, tag in enumerate(tags):
        if not (folder / (name := f"quality_signals/{tag}.signals.json.gz")).exists():
            scores = np.random.default_rng(shard).lognormal(-2.5, 1, (size, sum(spans.values())))
            scores[:, DOCUMENT_SIGNALS.index("rps_doc_word_count")] *= 4000
            scores[:, DOCUMENT_SIGNALS.index("rps_doc_mean_word_length")] *= 40
            files[name] = "".join(template % (tag, row, shard, row, *each) for row, each in enumerate(scores.tolist()))
        while files:
            name, text = files.popitem()
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(igzip.compress(text.encode(), 1))
    (folder / "listings").mkdir(exist_ok=True)
    (folder / "listings/en-2023-06-head_middle.txt").write_text("\n".join(tags))


def compare_with_build(text: Path) -> None:
    """The best of three runs each, after one that compiles the kernels and caches the tokenizer."""
    with tempfile.TemporaryDirectory() as folder:
        commands = {
            "build": ["build", text, "--filter", "gopher", "--overwrite", "--out", Path(folder, "build")],
            "report": ["report", text, "--filter", "gopher", "--out", Path(folder, "report.html")],
        }
        rounds = [
            {name: run_process([CORPORA, *words, "--workers", 1]).cpu for name, words in commands.items()}
            for _ in range(4)
        ]
    best = {name: min(each[name] for each in rounds[1:]) for name in commands}
    print_table(["Command", "CPU seconds", "Ratio"], [[name, cpu, cpu / best["build"]] for name, cpu in best.items()])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--shards", type=int, default=10)
    parser.add_argument("--documents", type=int, default=5000, help="in each shard")
    parser.add_argument("--text", type=Path, help="a folder of JSON Lines or Parquet files")
    arguments = parser.parse_args()
    if arguments.text:
        compare_with_build(arguments.text)
        return
    mirror = arguments.folder / str(arguments.documents)
    with multiprocessing.Pool(1) as pool:  # so that this process stays small
        pool.apply(generate, (mirror, 10 * arguments.shards, arguments.documents))
    rows = []
    for num_shards in (arguments.shards, 10 * arguments.shards):
        with tempfile.TemporaryDirectory() as folder:
            page = Path(folder, "report.html")
            flags = ["--data-dir", mirror, "--partition", "head_middle", "--num-shards", num_shards, "--workers", 1]
            cost = run_process([CORPORA, "redpajama", "report", *flags, "--filter", "gopher_card", "--out", page])
            documents = f"{num_shards * arguments.documents:,}"
            rows.append([num_shards, documents, cost.cpu, round(cost.peak_mb), page.stat().st_size / 1e6])
    print_table(["Shards", "Documents and domains", "CPU seconds", "Peak MB", "Page MB"], rows)


if __name__ == "__main__":
    main()
