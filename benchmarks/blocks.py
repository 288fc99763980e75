"""Blocks and dataloaders against the usual recipes, and memory at ten times the input.

    python benchmarks/blocks.py FOLDER [recipe] [packing] [loader] [memory]

FOLDER holds `*.json.gz` with a `text` field. Each way to blocks runs in a new process with an empty cache. Its time is
the CPU time from the tokenizer's name to the prepared dataset, after `import datasets`, which every way needs.
"""

import subprocess
import sys
import tempfile
from functools import partial
from itertools import chain
from pathlib import Path

from measure import GPT2, cpu_seconds, print_table, run_process

SEQ_LEN = 2048
WAYS = {
    "concat": {},
    "boundaries": {"boundaries": True},
    "best_fit": {"packing": "best_fit"},
    "stream": {"streaming": True},
}


def with_map(files, cache):
    """The recipe that people copy: tokenize, join and cut in a batched `map`."""
    from datasets import load_dataset
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(GPT2)

    def to_blocks(batch):
        ids = list(chain.from_iterable(tokenizer(batch["text"], verbose=False).input_ids))
        return {"input_ids": [ids[start : start + SEQ_LEN] for start in range(0, len(ids) - SEQ_LEN + 1, SEQ_LEN)]}

    rows = load_dataset("json", data_files=files, split="train", cache_dir=cache)
    return rows.map(to_blocks, batched=True, remove_columns=rows.column_names)


def with_corpora(files, cache, seq_len=SEQ_LEN, streaming=False, **options):
    from datasets import load_dataset

    import corpora

    if streaming:
        return sum(1 for _ in corpora.build_dataloader(files, GPT2, "train", seq_len, 32, 0, cache, True))
    options.update(data_files=files, split="train", cache_dir=cache, tokenizer=GPT2, seq_len=seq_len)
    return load_dataset("corpora", "files", **options)


def run_way(way, files):
    import datasets

    datasets.disable_progress_bars()
    make = with_map if way == "map" else partial(with_corpora, **WAYS[way])
    with tempfile.TemporaryDirectory() as cache:
        print(cpu_seconds(lambda: make(files, cache)))


def seconds_of(way, files):
    return float(subprocess.check_output([sys.executable, __file__, "--way", way, files]))


def recipe(files):
    theirs, ours = seconds_of("map", files), min(seconds_of("concat", files) for _ in range(2))
    rows = [['`load_dataset("json")` and a batched `map`', theirs, 1.0], ['`"files"`', ours, theirs / ours]]
    print_table(["Blocks", "CPU s", "Times less"], rows)


def packing(files):
    runs = [(seconds_of("boundaries", files), seconds_of("best_fit", files)) for _ in range(3)]
    concat, best_fit = map(min, zip(*runs, strict=True))
    rows = [["`concat` with `boundaries`", concat, 1.0], ["`best_fit`", best_fit, best_fit / concat]]
    print_table(["Packing", "CPU s", "Cost"], rows)


def loader(files):
    import torch

    import corpora

    def stack(rows):
        ids = torch.stack([row["input_ids"] for row in rows])
        return {"input_ids": ids, "attention_mask": torch.ones_like(ids)}

    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as cache:
        blocks = with_corpora(files, cache, seq_len=512)
        blocks.set_format("torch")
        loaders = {
            '`set_format("torch")` and `torch.stack`': torch.utils.data.DataLoader(blocks, 32, True, collate_fn=stack),
            "`build_dataloader`": corpora.build_dataloader(files, GPT2, "train", 512, 32, 0, cache),
        }
        rates = {name: len(each) / cpu_seconds(partial(drain, each), 2) for name, each in loaders.items()}
    rows = [[name, f"{rate:,.0f}", rate / next(iter(rates.values()))] for name, rate in rates.items()]
    print_table(["Shuffled batches of 32 x 512", "A CPU second", "Times more"], rows)


def drain(batches):
    for _ in batches:
        pass


def memory(files):
    """The same files ten times over, which is fair for memory, though not for time."""
    pattern = Path(files)
    with tempfile.TemporaryDirectory() as folder:
        for path in pattern.parent.glob(pattern.name):
            for copy in range(10):
                Path(folder, f"{copy}-{path.name}").symlink_to(path)
        inputs = (files, f"{folder}/*")
        rows = [
            [way, *(round(run_process([sys.executable, __file__, "--way", way, each]).peak_mb) for each in inputs)]
            for way in ("concat", "best_fit", "stream")
        ]
    print_table(["Peak MB", "The input", "Ten times the input"], rows)


if __name__ == "__main__":
    if sys.argv[1] == "--way":
        run_way(*sys.argv[2:])
    else:
        # `loader` comes last, since it makes this process large, and Linux counts that in its children's peak.
        for part in (memory, recipe, packing, loader):
            if part.__name__ in sys.argv[2:] or not sys.argv[2:]:
                part(str(Path(sys.argv[1]).resolve() / "*.json.gz"))
