"""Conversations to ids and labels, against `apply_chat_template` in an unbatched `map`, and how full the blocks are.

python benchmarks/conversations.py [--scale 5]      # 10,000 conversations for each unit of scale
"""

import argparse
import json
import random
import tempfile
from itertools import count
from pathlib import Path

from datasets import load_dataset
from measure import cpu_seconds, print_table
from transformers import AutoTokenizer

import corpora

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def write_conversations(path: Path, number: int) -> None:
    """Distinct conversations of one to three exchanges, cut from the demo corpus's English documents."""
    documents = load_dataset("redpajama_v2", "demo", languages="en", split="train", columns="text")["text"]
    words, rng = " ".join(documents).split(" "), random.Random(0)

    def text(most_words: int) -> str:
        start = rng.randrange(len(words) - most_words)
        return " ".join(words[start : start + rng.randint(5, most_words)])

    with path.open("w") as file:
        for index in range(number):
            messages = [{"role": "system", "content": text(20)}] * (index % 2)
            for _ in range(rng.randint(1, 3)):
                messages.append({"role": "user", "content": f"{index}. {text(80)}"})
                messages.append({"role": "assistant", "content": text(120)})
            print(json.dumps({"messages": messages}), file=file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--scale", type=float, default=1)
    number = int(10_000 * parser.parse_args().scale)
    tokenizer, results, runs = AutoTokenizer.from_pretrained(SMOL), {}, count()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "chats.jsonl")
        write_conversations(path, number)
        files = {"data_files": str(path), "split": "train"}
        plain = load_dataset("json", cache_dir=folder, **files)

        def stock() -> None:
            results["stock"] = plain.map(
                lambda row: {"input_ids": tokenizer.apply_chat_template(row["messages"], return_dict=False)},
                remove_columns="messages",
            )

        def ours(name: str, **options: object) -> None:
            options.update(tokenizer=tokenizer, messages_column="messages", cache_dir=f"{folder}/{next(runs)}")
            results[name] = load_dataset("corpora", "files", **files, **options)

        corpora.pack(plain.select(range(2)), tokenizer, seq_len=2048, messages_column="messages", cache_dir=folder)
        costs = {
            "apply_chat_template in map (ids only)": cpu_seconds(stock),
            "load_dataset (ids and labels)": cpu_seconds(lambda: ours("rows")),
            "load_dataset, seq_len=2048": cpu_seconds(lambda: ours("blocks", seq_len=2048)),
        }
        ids = [results[name].data["input_ids"].combine_chunks() for name in ("stock", "rows")]
        assert ids[0].cast(ids[1].type).equals(ids[1]), "the ids differ"
        ledger = corpora.ledger(results["blocks"])
    baseline = next(iter(costs.values()))
    print_table(["", "CPU seconds", "times less CPU"], [[name, cost, baseline / cost] for name, cost in costs.items()])
    print(f"{number:,} conversations of {ledger.tokens_encoded / number:.0f} tokens on average; the ids are equal.")
    print(f"Blocks are {1 - ledger.tokens_padding / ledger.tokens_written:.2%} full.")


if __name__ == "__main__":
    main()
