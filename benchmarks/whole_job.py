"""The whole job beside datatrove: raw text, FineWeb's filters, MinHash deduplication, GPT-2 token files.

    python benchmarks/whole_job.py TEXT_FOLDER --datatrove PYTHON

TEXT_FOLDER holds gzipped JSON Lines with a `text` field. PYTHON has datatrove, spaCy, orjson, tokenizers and xxhash.
Both sides read all of the text with one worker, save what passes the filters, deduplicate that, and tokenize the rest.
The times are those of whole processes, with the tokenizer on disk and our kernels compiled.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import CORPORA, GPT2, Cost, print_table, run_process

DATATROVE = """
import sys
from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline import dedup, filters
from datatrove.pipeline.readers import JsonlReader
from datatrove.pipeline.tokens import DocumentTokenizer
from datatrove.pipeline.writers import JsonlWriter

raw, tokenizer, out = sys.argv[1:]
config = dedup.minhash.MinhashConfig(n_grams=5, num_buckets=9, hashes_per_bucket=13)  # as our --similarity 0.8

def run(name, *steps, tasks=1):
    LocalPipelineExecutor(list(steps), tasks=tasks, workers=1, logging_dir=f"{out}/logs/{name}").run()

def note_ids(documents, rank, world_size):
    with open(f"{out}/ids.txt", "w") as file:
        for document in documents:
            print(document.id, file=file)
            yield document

fineweb = [filters.GopherRepetitionFilter(), filters.GopherQualityFilter()]
fineweb += [filters.C4QualityFilter(filter_no_terminal_punct=False), filters.FineWebQualityFilter()]
signatures = dedup.MinhashDedupSignature(f"{out}/signatures", config=config)
run("filter", JsonlReader(raw, glob_pattern="*.json.gz"), *fineweb, JsonlWriter(f"{out}/clean"), signatures)
run("buckets", dedup.MinhashDedupBuckets(f"{out}/signatures", f"{out}/buckets", config=config), tasks=9)
run("clusters", dedup.MinhashDedupCluster(f"{out}/buckets", f"{out}/remove", config=config))
tokens = DocumentTokenizer(f"{out}/tokens", tokenizer, eos_token="<|endoftext|>", shuffle_documents=False)
run("tokens", JsonlReader(f"{out}/clean"), dedup.MinhashDedupFilter(f"{out}/remove"), note_ids, tokens)
"""
SAVE_TOKENIZER = (
    "import sys, transformers as t; t.AutoTokenizer.from_pretrained(sys.argv[1]).save_pretrained(sys.argv[2])"
)


def our_job(files, tokenizer, out):
    """The cost of each command."""
    clean, duplicates = out / "clean", out / "duplicates"
    commands = {
        "build --step fineweb --no-tokenizer": ["build", *files, "--step", "fineweb", "--no-tokenizer", "--out", clean],
        "dedup": ["dedup", clean, "--out", duplicates],
        "build --exclude": ["build", clean, "--exclude", duplicates, "--tokenizer", tokenizer, "--out", out / "tokens"],
    }
    return {name: run_process([CORPORA, *command, "--workers", 1]) for name, command in commands.items()}


def our_ids(out):
    import pyarrow.dataset

    kept = [CORPORA, "build", out / "clean", "--exclude", out / "duplicates", "--no-tokenizer", "--out", out / "kept"]
    run_process(kept)
    table = pyarrow.dataset.dataset(sorted(map(str, out.glob("kept/*.parquet")))).to_table(["doc_id"])
    return set(table["doc_id"].to_pylist())


def total(costs):
    cpu, wall, peak_mb = zip(*costs.values(), strict=True)
    return Cost(sum(cpu), sum(wall), max(peak_mb))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--datatrove", metavar="PYTHON", required=True)
    args = parser.parse_args()
    files = sorted(args.folder.glob("*.json.gz"))
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        subprocess.run([sys.executable, "-c", SAVE_TOKENIZER, GPT2, work / "gpt2"], check=True)
        our_job(files[:1], work / "gpt2", work / "first")  # compiles the kernels
        # Ours runs before and after, and the slower run counts, so that a change in the machine's load cannot help it.
        before = our_job(files, work / "gpt2", work / "before")
        peer = run_process([args.datatrove, "-c", DATATROVE, args.folder, work / "gpt2/tokenizer.json", work / "peer"])
        commands = max(before, our_job(files, work / "gpt2", work / "after"), key=total)
        ours, theirs = our_ids(work / "after"), set((work / "peer/ids.txt").read_text().splitlines())
    costs = {"datatrove": peer, "llm-corpora": total(commands)} | {f"`{name}`": each for name, each in commands.items()}
    rows = [(name, cost.cpu, cost.wall, round(cost.peak_mb)) for name, cost in costs.items()]
    print_table(["Whole job", "CPU s", "Wall s", "Peak MB"], rows)
    print(f"We use {peer.cpu / total(commands).cpu:.0f} times less CPU.")
    print(f"Documents kept: {len(ours):,} by us, {len(theirs):,} by datatrove, and {len(ours & theirs):,} by both.")


if __name__ == "__main__":
    main()
