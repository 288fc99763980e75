"""RedPajama-V2 through `load_dataset` and `corpora build`, beside the plain ways: python benchmarks/redpajama.py MIRROR

MIRROR is a local mirror of a few English head shards, with signals and duplicates. Each job is a process of its own.
The `load_dataset` jobs are timed after their imports, and the token-file jobs as whole processes.
"""

import gzip
import json
import shutil
import sys
import tempfile
import time
from pathlib import Path

from measure import CORPORA, GPT2, print_table, run_process

SELECTION = {"languages": "en", "partition": "head_middle", "split": "train"}
SEQ_LEN = 1024


def plain_rows(mirror):
    """What a loading script does: `json.loads` and `json.dumps` for each row."""
    import pyarrow.parquet as pq

    for path in sorted(Path(mirror, "documents").rglob("*.json.gz")):
        tag = path.relative_to(Path(mirror, "documents")).as_posix().removesuffix(".json.gz")
        duplicates = set(pq.read_table(f"{mirror}/duplicates/{tag}.duplicates.parquet")["doc_id"].to_pylist())
        with gzip.open(path, "rt") as lines, gzip.open(f"{mirror}/quality_signals/{tag}.signals.json.gz", "rt") as more:
            for line, other in zip(lines, more, strict=True):
                document, record = json.loads(line), json.loads(other)
                meta = {key: document[key] for key in ("url", "language", "source_domain", "date_download", "digest")}
                yield {
                    "raw_content": document["raw_content"],
                    "doc_id": record["id"],
                    "meta": json.dumps({**meta, "partition": "head_middle"}),
                    "quality_signals": json.dumps(
                        {**record["quality_signals"], "is_duplicate": record["id"] in duplicates}
                    ),
                }


def passes_gopher_card(signals):
    def score(name):
        return signals[name][0][2]

    bullets = sum(span[2] or 0 for span in signals["rps_lines_start_with_bulletpoint"]) / score("ccnet_nlines")
    return (
        50 <= score("rps_doc_word_count") <= 100_000
        and 3 <= score("rps_doc_mean_word_length") <= 10
        and score("rps_doc_symbol_to_word_ratio") <= 0.1
        and bullets <= 0.9
        and score("rps_doc_frac_chars_top_2gram") <= 0.2
    )


def plain_token_file(mirror, out):
    import numpy as np
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(GPT2, model_max_length=10**9)
    with open(out, "wb") as file:
        for path in sorted(Path(mirror, "documents").rglob("*.json.gz")):
            signals = str(path).replace("/documents/", "/quality_signals/").replace(".json.gz", ".signals.json.gz")
            for line, other in zip(gzip.open(path), gzip.open(signals), strict=True):  # noqa: SIM115
                if passes_gopher_card(json.loads(other)["quality_signals"]):
                    ids = tokenizer(json.loads(line)["raw_content"]).input_ids
                    file.write(np.array([*ids, tokenizer.eos_token_id], np.uint16).tobytes())


def dataset_job(job, mirror, cache):
    """Leaves the CPU seconds of the job itself in the cache folder."""
    from datasets import Dataset, disable_progress_bars, load_dataset

    disable_progress_bars()
    if job == "plain blocks":
        from transformers import AutoTokenizer

        tokenizer = AutoTokenizer.from_pretrained(GPT2, model_max_length=10**9)

        def to_blocks(rows):
            ids = [each for row in tokenizer(rows["raw_content"]).input_ids for each in (*row, tokenizer.eos_token_id)]
            return {"input_ids": [ids[at : at + SEQ_LEN] for at in range(0, len(ids) - SEQ_LEN + 1, SEQ_LEN)]}

    start = time.process_time()
    if job.startswith("plain"):
        rows = Dataset.from_generator(plain_rows, gen_kwargs={"mirror": mirror}, cache_dir=cache)
        if job == "plain blocks":
            rows.map(to_blocks, batched=True, remove_columns=rows.column_names)
    else:
        options = {"tokenizer": GPT2, "seq_len": SEQ_LEN} if job == "our blocks" else {}
        load_dataset("redpajama_v2", data_dir=mirror, cache_dir=cache, **SELECTION, **options)
    Path(cache, "seconds").write_text(str(time.process_time() - start))


def ten_times(mirror, root):
    """The same files under ten times as many shard numbers, with ids to match. Good for memory, not for time."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    paths = sorted(Path(mirror, "documents").rglob("*.json.gz"))
    for number, path in enumerate(paths * 10):
        old, new = (
            path.relative_to(Path(mirror, "documents")).as_posix()[: -len(".json.gz")],
            f"2023-06/{number:04d}/en_head",
        )
        for folder in ("documents", "quality_signals", "duplicates"):
            Path(root, folder, new).parent.mkdir(parents=True)
        Path(root, f"documents/{new}.json.gz").symlink_to(path.resolve())
        signals = gzip.decompress(Path(mirror, f"quality_signals/{old}.signals.json.gz").read_bytes())
        Path(root, f"quality_signals/{new}.signals.json.gz").write_bytes(
            gzip.compress(signals.replace(old.encode(), new.encode()), 1)
        )
        ids = pq.read_table(f"{mirror}/duplicates/{old}.duplicates.parquet")["doc_id"].to_pylist()
        pq.write_table(
            pa.table({"doc_id": [each.replace(old, new) for each in ids]}),
            f"{root}/duplicates/{new}.duplicates.parquet",
        )


def main(mirror):
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)

        def child(*arguments):
            return run_process([sys.executable, __file__, *arguments])

        def dataset(job, source=mirror):
            cost = child("dataset_job", job, source, scratch / "cache")
            seconds = float((scratch / "cache/seconds").read_text())
            shutil.rmtree(scratch / "cache")
            return seconds, cost.peak_mb

        child("ten_times", mirror, scratch / "large")
        rows, memory = [], []
        for kind in ("rows", "blocks"):
            (plain, _), (ours, peak) = dataset(f"plain {kind}"), min(dataset(f"our {kind}") for _ in range(3))
            rows.append((f"`load_dataset`, {kind}", plain, ours, plain / ours))
            memory.append((kind, round(peak), round(dataset(f"our {kind}", scratch / "large")[1])))

        flags = "--languages en --partition head_middle --filter gopher_card --workers 1 --overwrite"
        build = [CORPORA, "build", "redpajama_v2", "--data-dir", mirror, *flags.split(), "--out", scratch / "build"]
        turns = [
            (child("plain_token_file", mirror, scratch / "plain.bin"), min(run_process(build) for _ in range(3)))
            for _ in range(3)
        ]
        plain, ours = (min(costs).cpu for costs in zip(*turns, strict=True))
        if (scratch / "plain.bin").read_bytes() != (scratch / "build/shard-00000.bin").read_bytes():
            sys.exit("The two token files differ.")
        rows.append(("`corpora build --filter gopher_card`", plain, ours, plain / ours))
    print_table(["Job", "Plain, CPU s", "Ours, CPU s", "Ratio"], rows)
    print_table(["Peak MB", "The mirror", "Ten times its shards"], memory)


if __name__ == "__main__":
    main(sys.argv[1]) if len(sys.argv) == 2 else globals()[sys.argv[1]](*sys.argv[2:])
