"""Making a report in this process, and reading a mirror's rows as a plain reference for it."""

import json
import random

from corpora.reports.run import report

TWO_LANGUAGES = [f"2023-06/{shard:04d}/{name}" for shard in range(3) for name in ("en_head", "en_middle", "de_head")]


def make_report(root, out, workers=1, **options):
    """What --json would print."""
    return report("redpajama_v2", out, workers=workers, **{"data_dir": root, "partition": "head_middle", **options})


def score(row, signal):
    return row["quality_signals"][signal][0][2]


def in_language(rows, language):
    return [row for row in rows if row["meta"]["language"] == language]


def write_pages(path, size=60, seed=0):
    """A JSON Lines file of documents with 10 to 120 words, a url, a score and a nested year. Returns its rows."""
    draw = random.Random(seed)
    words = [a + b + c for a in "bcdfghkl" for b in ("an", "el", "or", "ut") for c in ("der", "ing", "s", "ty")]
    rows = [
        {
            "text": " ".join(draw.choices(words, k=draw.randint(10, 120))) + ".",
            "url": f"https://site{row % 3}.example/{row}",
            "score": round(draw.random() + seed, 3),
            "meta": {"year": 2000 + row % 20},
        }
        for row in range(size)
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return rows
