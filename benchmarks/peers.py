"""`corpora build` beside its peers, from .json.gz to GPT-2 token files: python benchmarks/peers.py FOLDER

FOLDER holds gzipped JSON Lines with a `text` field. Each contender is a whole process with its tokenizer on disk, and
all must give the same tokens. The peers need `pip install tiktoken datatrove orjson`.
"""

import sys
from pathlib import Path

EOS = 50256


def files_of(folder):
    return sorted(map(str, Path(folder).glob("*.json.gz")))


def with_datatrove(folder, tokenizer, out):
    from datatrove.executor import LocalPipelineExecutor
    from datatrove.pipeline.readers import JsonlReader
    from datatrove.pipeline.tokens import DocumentTokenizer

    writer = DocumentTokenizer(
        out, tokenizer_name_or_path=f"{tokenizer}/tokenizer.json", eos_token="<|endoftext|>", shuffle_documents=False
    )
    LocalPipelineExecutor([JsonlReader(folder, glob_pattern="*.json.gz"), writer], logging_dir=f"{out}/logs").run()


def _tiktoken_ids(text):
    import numpy as np

    ids = _encoding.encode(text, allowed_special="all") if "<|endoftext|>" in text else _encoding.encode_ordinary(text)
    return np.array([*ids, EOS], np.uint16)


def with_tiktoken(folder, tokenizer, out):
    """llm.c's way: `load_dataset`, then tiktoken in a pool of processes."""
    import multiprocessing
    import pickle

    import tiktoken
    from datasets import load_dataset
    from tiktoken_ext.openai_public import r50k_pat_str

    global _encoding
    ranks = pickle.loads(Path(tokenizer, "ranks.pickle").read_bytes())
    _encoding = tiktoken.Encoding(
        "gpt2", pat_str=r50k_pat_str, mergeable_ranks=ranks, special_tokens={"<|endoftext|>": EOS}
    )
    rows = load_dataset("json", data_files=files_of(folder), split="train", cache_dir=f"{out}/cache")
    with multiprocessing.get_context("fork").Pool(2) as pool, open(f"{out}/tokens.bin", "wb") as file:
        for ids in pool.imap(_tiktoken_ids, (row["text"] for row in rows), chunksize=16):
            file.write(ids.tobytes())


def with_gigatoken(folder, tokenizer, out):
    import awkward as ak
    import gigatoken
    import numpy as np

    source = gigatoken.JsonlFileSource(files_of(folder), field="text")
    documents = gigatoken.Tokenizer(f"{tokenizer}/tokenizer.json").encode_files(source, parallel=False)
    ids = ak.to_numpy(ak.flatten(documents)).astype(np.uint16)
    np.insert(ids, np.cumsum(ak.to_numpy(ak.num(documents))), EOS).tofile(f"{out}/tokens.bin")


def save_tokenizer(tokenizer):
    import pickle

    from transformers import AutoTokenizer
    from transformers.convert_slow_tokenizer import bytes_to_unicode

    gpt2 = AutoTokenizer.from_pretrained("openai-community/gpt2")
    gpt2.save_pretrained(tokenizer)
    byte_of = {character: byte for byte, character in bytes_to_unicode().items()}
    ranks = {bytes(map(byte_of.get, token)): rank for token, rank in gpt2.get_vocab().items() if rank != EOS}
    Path(tokenizer, "ranks.pickle").write_bytes(pickle.dumps(ranks))


def time_steps(folder, tokenizer, build, result):
    """The CPU seconds of the steps that can be run alone. Each of the first three includes those before it."""
    import hashlib
    import json

    import xxhash
    from isal import igzip
    from measure import cpu_seconds

    from corpora import Ledger
    from corpora.builds.planning import BuildPlan

    (source,) = BuildPlan.create(files_of(folder), tokenizer, {}).inputs
    source.pipeline.tokenizer.make_engine()  # which is part of the start-up
    tokens = b"".join(path.read_bytes() for path in Path(build).glob("*.bin"))

    def inflate():
        for path in files_of(folder):
            with igzip.open(path) as file:
                while file.read(1 << 18):
                    pass

    def through(read):
        return lambda: [None for unit in source.units for _ in read(unit, Ledger())]

    parse = through(source.pipeline.documents)
    steps = list(map(cpu_seconds, [inflate, parse, through(source.pipeline.encoded)]))
    hashing = cpu_seconds(lambda: (hashlib.sha256(tokens), xxhash.xxh3_64(tokens), xxhash.xxh3_64(tokens)))
    Path(result).write_text(json.dumps([*steps, hashing]))


def main(folder):
    import gzip
    import hashlib
    import json
    import shutil
    import tempfile

    from measure import CORPORA, print_table, run_process

    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        tokenizer, out, digests = scratch / "gpt2", scratch / "out", {}

        def child(function, *arguments):
            return [sys.executable, __file__, function.__name__, *arguments]

        def ours(workers, source=f"{folder}/*.json.gz"):
            return [CORPORA, "build", source, "--tokenizer", tokenizer, "--workers", workers, "--out", out]

        def run(label, command):
            shutil.rmtree(out, ignore_errors=True)
            out.mkdir()
            cost, hasher = run_process(command), hashlib.sha256()
            for path in sorted([*out.glob("*.bin"), *out.glob("*.ds")]):
                with open(path, "rb") as file:
                    while chunk := file.read(1 << 20):
                        hasher.update(chunk)
            digests[label] = hasher.hexdigest()
            return cost

        run_process(child(save_tokenizer, tokenizer))
        (scratch / "one.json.gz").write_bytes(gzip.compress(b'{"text": "One document."}\n'))
        start_up = min(run("start-up", ours(1, scratch / "one.json.gz")).cpu for _ in range(5))
        del digests["start-up"]
        contenders = {  # they take turns, and each keeps its best
            "datatrove's `DocumentTokenizer`": (child(with_datatrove, folder, tokenizer, out), 2),
            "tiktoken in a pool of 2": (child(with_tiktoken, folder, tokenizer, out), 2),
            "gigatoken's file reader": (child(with_gigatoken, folder, tokenizer, out), 5),
            "`corpora build --workers 2`": (ours(2), 5),
            "`corpora build --workers 1`": (ours(1), 5),
        }
        costs = {label: [] for label in contenders}
        for turn in range(5):
            for label, (command, repeats) in contenders.items():
                costs[label] += [run(label, command)] if turn < repeats else []
        if len(set(digests.values())) != 1:
            sys.exit(f"The tokens differ: {digests}")
        timings = []
        for _ in range(5):  # a process each, since the tokenizer's word cache must be cold
            run_process(child(time_steps, folder, tokenizer, out, scratch / "steps"))
            timings.append(json.loads((scratch / "steps").read_text()))
        inflated, parsed, tokenized, hashing = map(min, zip(*timings, strict=True))

    best = {label: min(each) for label, each in costs.items()}
    whole = best["`corpora build --workers 1`"].cpu
    rows = [(label, cost.cpu, cost.wall, round(cost.peak_mb), cost.cpu / whole) for label, cost in best.items()]
    print_table(["Pipeline", "CPU s", "Wall s", "Peak MB", "CPU against one worker of ours"], rows)
    steps = {"start-up": start_up, "inflate": inflated, "parse": parsed - inflated, "tokenize": tokenized - parsed}
    steps |= {"write (the rest)": whole - start_up - tokenized - hashing, "hash": hashing}
    print_table(["Step", "CPU s", "Share"], [(step, cpu, f"{cpu / whole:.0%}") for step, cpu in steps.items()])
    print("All gave the same tokens.")


if __name__ == "__main__":
    main(sys.argv[1]) if len(sys.argv) == 2 else globals()[sys.argv[1]](*sys.argv[2:])
