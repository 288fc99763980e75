"""Keep the documents that a fastText classifier likes: a batched `Map` adds its score, and a rule applies it.

It trains a tiny classifier first, to tell sentences from heaps of keywords. To use a published one, such as a language
identifier or DCLM's quality model, give its file and the label that you want:

    python examples/fasttext_quality.py --data-files "crawl/*.jsonl" --model lid.176.bin --label en

It needs `pip install fasttext-community`.
"""

import argparse
import functools
import random
import tempfile
from pathlib import Path

import fasttext
from datasets import load_dataset

import corpora


@functools.cache
def load_model(path: str):
    """Each worker loads the model when it first needs it, so the model itself is never sent to a worker."""
    return fasttext.load_model(path)


def scorer(path: Path, label: str) -> corpora.Map:
    def score(rows: dict[str, list]) -> dict[str, list]:
        lines = [" ".join(text.split()) for text in rows["text"]]  # fastText takes a document as one line
        labels, chances = load_model(str(path)).predict(lines, k=-1)
        by_label = (dict(zip(names, each, strict=True)) for names, each in zip(labels, chances, strict=True))
        return {"score": [float(each.get(f"__label__{label}", 0)) for each in by_label]}

    # We cannot see inside the model's file, so its size and time stand for it: another model gets no cached rows.
    version = f"{label} {path.stat().st_size} {path.stat().st_mtime_ns}"
    return corpora.Map(score, adds={"score": "float64"}, batched=True, version=version)


def train_tiny_model(folder: Path) -> Path:
    draw = random.Random(0)
    subjects = ["the river", "a small village", "her brother", "the committee", "this method", "an old bridge"]
    verbs = ["was built near", "is larger than", "has been described by", "depends on", "was moved to"]
    keywords = "buy cheap best free click now casino bonus deal sale win offer".split()  # noqa: SIM905
    with open(folder / "examples.txt", "w") as examples:
        for _ in range(500):
            print("__label__prose", draw.choice(subjects), draw.choice(verbs), draw.choice(subjects), file=examples)
            print("__label__spam", *draw.choices(keywords, k=8), file=examples)
    model = fasttext.train_supervised(str(folder / "examples.txt"), dim=10, epoch=20, thread=1, verbose=0)
    model.save_model(str(folder / "tiny.bin"))
    return folder / "tiny.bin"


def write_samples(folder: Path) -> str:
    texts = [
        "The mill was built near the river.",
        "buy now best casino bonus",
        "It depends on the method.",
        "free deal",
    ]
    (folder / "samples.txt").write_text("\n\n".join(texts))
    return str(folder / "samples.txt")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data-files", help="your files; by default, four sample texts")
    parser.add_argument("--model", type=Path, help="a fastText classifier; by default, a tiny one is trained")
    parser.add_argument("--label", default="prose", help="the label to keep")
    parser.add_argument("--least", type=float, default=0.5, help="the lowest score that is kept")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        model = arguments.model or train_tiny_model(Path(folder))
        rows = load_dataset(
            "corpora",
            "files",
            data_files=arguments.data_files or write_samples(Path(folder)),
            sample_by="paragraph",
            steps=[scorer(model, arguments.label), f"score >= {arguments.least}"],
            columns=["score", "text"],
            split="train",
        )
    for row in rows.take(min(5, len(rows))):
        print(f"{row['score']:.2f}  {row['text'][:70]}")
    print(corpora.ledger(rows))


if __name__ == "__main__":
    main()
