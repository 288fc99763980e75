"""`coconut_data` against the usual way: a row-by-row `map` in one process, and `tokenizer.pad` over lists.

    python benchmarks/coconut.py [--rows 100000]

The rows are generated, all distinct, and about as long as GSM8K-Aug's. Both ways must give the same ids.
"""

import argparse
import json
import random
import sys
import tempfile
from functools import partial
from pathlib import Path

from measure import GPT2, cpu_seconds, print_table, run_process

GSM8K_AUG_ROWS = 385_620
BATCH_SIZE = 32
IDS = START, LATENT, END = 50257, 50259, 50258
WORDS = [
    *["buys", "sells", "each", "of", "the", "and", "for", "boxes", "apples", "miles", "hours", "per", "week", "then"],
    *["gives", "half", "twice", "more", "than", "friends", "dollars", "pages", "tickets", "costs", "with", "after"],
]


def write_records(path, count):
    rng = random.Random(0)

    def number():
        return rng.randrange(10 ** rng.randint(1, 4))

    def record(n):
        name = "".join(rng.choices("abdeiklmnorstu", k=5)).title()
        words = [rng.choice(WORDS) if rng.random() < 0.9 else str(number()) for _ in range(rng.randint(20, 60))]
        steps = [f"<<{number()}{rng.choice('+-*/')}{number()}={number()}>>" for _ in range(rng.randint(1, 4))]
        return {"question": f"{name} {' '.join(words)}. How many of {n}?", "steps": steps, "answer": str(number())}

    with open(path, "w") as file:
        file.writelines(("," if n else "[") + json.dumps(record(n)) for n in range(count))
        file.write("]")


def map_pieces(path, tokenizer):
    from datasets import Dataset

    def pieces(row):
        plain = partial(tokenizer.encode, add_special_tokens=False)
        return {
            "question_tokenized": tokenizer.encode(row["question"] + "\n"),
            "steps_tokenized": [plain(step + "\n") for step in row["steps"]],
            "answer_tokenized": [*plain("### " + row["answer"]), tokenizer.eos_token_id],
        }

    rows = Dataset.from_list([{**row, "idx": idx} for idx, row in enumerate(json.loads(path.read_text()))])
    # Given a fingerprint, `map` does not spend time on hashing the tokenizer.
    return rows.map(pieces, remove_columns=["question", "steps", "answer"], new_fingerprint="pieces")


def map_stage(base, stage):
    def training_row(row):
        head = [*row["question_tokenized"], START, *[LATENT] * 2 * stage, END]
        tail = [id_ for step in row["steps_tokenized"][stage:] for id_ in step] + row["answer_tokenized"]
        size = len(head) + len(tail)
        labels = [-100] * len(head) + tail
        return {
            "input_ids": head + tail,
            "labels": labels,
            "attention_mask": [1] * size,
            "position_ids": [*range(size)],
        }

    return base.map(training_row, remove_columns=base.column_names[1:], new_fingerprint="stage")


def pad_lists(tokenizer, rows):
    import torch

    firsts = [row["input_ids"].index(LATENT) for row in rows]
    column = max(firsts)
    fills = {"input_ids": tokenizer.pad_token_id, "attention_mask": 0, "labels": -100, "position_ids": 0}
    lists = {
        name: [[fill] * (column - first) + row[name] for row, first in zip(rows, firsts, strict=True)]
        for name, fill in fills.items()
    }
    inputs = {name: lists.pop(name) for name in ("input_ids", "attention_mask")}
    batch = tokenizer.pad({**inputs, "idx": [row["idx"] for row in rows]}, return_tensors="pt")
    width = batch["input_ids"].shape[1]
    for name, values in lists.items():
        batch[name] = torch.tensor([value + [fills[name]] * (width - len(value)) for value in values])
    return batch


def compare(path):
    import datasets

    from coconut_data import Curriculum, LatentCollator, get_cot_latent_dataset, get_dataset, latent_tokenizer

    datasets.disable_progress_bars()
    tokenizer, gsm, made = latent_tokenizer(GPT2), Curriculum.preset("gsm_coconut"), {}

    def timed(name, work, repeats=1):
        return cpu_seconds(lambda: made.update({name: work()}), repeats)

    usual_pieces = timed("usual base", lambda: map_pieces(path, tokenizer))
    usual_stage = timed("usual", lambda: map_stage(made["usual base"], 1))
    pieces = timed("base", lambda: get_dataset(path, tokenizer))
    stage = timed("ours", lambda: get_cot_latent_dataset(1, made["base"], gsm, *IDS))
    shuffled = timed("shuffled", lambda: get_cot_latent_dataset(1, made["base"], gsm, *IDS, shuffle=True), 3)
    ours = made["ours"].data.table
    if not made["usual"].data.table.select(ours.column_names).cast(ours.schema).equals(ours):
        sys.exit("The rows differ.")

    collator, costs = LatentCollator(tokenizer, LATENT), [0.0, 0.0]
    for start in range(0, len(ours), BATCH_SIZE):
        rows = ours.slice(start, BATCH_SIZE).to_pylist()
        costs[0] += timed("usual", partial(pad_lists, tokenizer, rows))
        costs[1] += timed("ours", partial(collator, rows))
        if not all(made["ours"][name].equal(value) for name, value in made["usual"].items()):
            sys.exit("The batches differ.")

    results = {
        "Tokenize and build a stage": (usual_pieces + usual_stage, pieces + stage),
        "A new stage": (usual_stage, stage),
        "A new stage, which we also shuffle": (usual_stage, shuffled),
        f"Collate an epoch in batches of {BATCH_SIZE}": costs,
    }
    print(f"{len(ours):,} rows, {len(ours['input_ids'].combine_chunks().values):,} tokens\n")
    print_table(
        ["Work", "Usual way, CPU s", "coconut_data, CPU s", "Ratio"],
        [[work, usual, own, f"{usual / own:.1f}"] for work, (usual, own) in results.items()],
    )


def train_epochs(path):
    """What a training process holds: torch, the pieces, and last epoch's stage while the next is built."""
    from coconut_data import Curriculum, LatentCollator, get_cot_latent_dataset, get_dataset, latent_tokenizer

    tokenizer = latent_tokenizer(GPT2)
    base = get_dataset(path, tokenizer)
    for stage in range(3):
        rows = get_cot_latent_dataset(stage, base, Curriculum(), *IDS, shuffle=True)
        LatentCollator(tokenizer, LATENT)([rows[0]])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--epochs-of", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.epochs_of:
        sys.exit(train_epochs(arguments.epochs_of))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "records.json")
        write_records(path, GSM8K_AUG_ROWS)
        peak_mb = run_process([sys.executable, __file__, "--epochs-of", path]).peak_mb
        print(f"Peak memory for {GSM8K_AUG_ROWS:,} rows and three stages: {peak_mb:,.0f} MB")
        write_records(path, arguments.rows)
        compare(path)
