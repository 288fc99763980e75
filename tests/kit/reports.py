"""Making a report in this process, and reading a mirror's rows as a plain reference for it."""

from corpora.reports.run import report

TWO_LANGUAGES = [f"2023-06/{shard:04d}/{name}" for shard in range(3) for name in ("en_head", "en_middle", "de_head")]


def make_report(root, out, workers=1, **options):
    """What --json would print."""
    return report("redpajama_v2", out, workers=workers, **{"data_dir": root, "partition": "head_middle", **options})


def score(row, signal):
    return row["quality_signals"][signal][0][2]


def in_language(rows, language):
    return [row for row in rows if row["meta"]["language"] == language]
