"""For each tokenizer family, which engine serves it and how fast; then what packing costs and fills.

python benchmarks/engines.py FOLDER        a folder of .json.gz files with a "text" field
"""

import argparse
import gzip
import json
import sys
from collections import deque
from pathlib import Path
from typing import Any

from measure import GPT2, cpu_seconds, print_table

from corpora.core.accounting import Ledger
from corpora.core.arrays import strings
from corpora.packing.blocks import Packing
from corpora.tokenization.documents import encode_documents
from corpora.tokenization.tokenizer import load_tokenizer

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from kit import families

FAST_FAMILIES = ["GPT-2", "RoBERTa", "Pythia", "SmolLM2", *families.SHAPES]
SLOW_SHARE = 50
"""The slow engines get one document in so many."""


def read_file(path: Path) -> list[str]:
    with gzip.open(path) as lines:
        return [json.loads(line)["text"] for line in lines]


def read_texts(folder: Path) -> list[str]:
    return [text for path in sorted(folder.glob("*.json.gz")) for text in read_file(path)]


def make_backend(family: str, texts: list[str]) -> tuple[Any, Any]:
    """What to load, and the `tokenizers` object that defines its ids. Unpublished shapes are trained on `texts`."""
    if family in families.PUBLISHED:
        from transformers import AutoTokenizer

        return families.PUBLISHED[family], AutoTokenizer.from_pretrained(families.PUBLISHED[family]).backend_tokenizer
    backend = families.train(family, texts[:: max(1, len(texts) // 200)] + families.hard_texts(200), 8000)
    return backend, backend


def speed_row(family: str, texts: list[str]) -> list[object]:
    spec, backend = make_backend(family, texts)
    tokenizer, sample = load_tokenizer(spec), texts[::SLOW_SHARE]
    engine = tokenizer.facts()["engine"]
    ours = texts if engine == "gigatoken" else sample
    batches = [strings(ours[first : first + 1000]) for first in range(0, len(ours), 1000)]
    speed = megabytes(ours) / cpu_seconds(lambda: deque(map(tokenizer.encode, batches), 0))
    reference = megabytes(sample) / cpu_seconds(lambda: [row.ids for row in backend.encode_batch_fast(sample)])
    return [family, engine, speed, reference, speed / reference]


def megabytes(texts: list[str]) -> float:
    return sum(len(text.encode()) for text in texts) / 1e6


def packing_rows(folder: Path) -> list[list[object]]:
    """From files to tables, with each file as a unit."""
    tokenizer = load_tokenizer(GPT2)

    def run(packing: Packing, ledger: Ledger) -> None:
        for path in sorted(folder.glob("*.json.gz")):
            texts = read_file(path)
            batches = (strings(texts[first : first + 1000]) for first in range(0, len(texts), 1000))
            tokens = (encode_documents(tokenizer, batch, "after", ledger) for batch in batches)
            deque(packing.tables(tokens, ledger, pad_id=tokenizer.padding_id, eos_before=False), 0)

    def row(name: str, packing: Packing) -> list[object]:
        ledger = Ledger()
        seconds = cpu_seconds(lambda: run(packing, ledger), repeats=2)
        return [name, seconds, 100 - 100 * ledger.tokens_padding / ledger.tokens_written]

    rows = [row("concat, boundaries", Packing(2048, boundaries=True)), row("best_fit", Packing(2048, "best_fit"))]
    return [[*cells, cells[1] / rows[0][1]] for cells in rows]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", choices=["engines", "packing"])
    args = parser.parse_args()
    if args.only != "packing":
        texts = read_texts(args.folder)
        rows = [speed_row(family, texts) for family in [*FAST_FAMILIES, "T5", "BERT"]]
        print_table(["Family", "Engine", "MB per CPU s", "`tokenizers`", "Ratio"], rows)
    if args.only != "engines":
        print_table(["Packing at 2,048", "CPU s", "Fill, %", "Ratio"], packing_rows(args.folder))


if __name__ == "__main__":
    main()
