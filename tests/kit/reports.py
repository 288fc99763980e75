"""Making a report in this process, and reading a mirror's rows as a plain reference for it."""

import msgspec

from corpora.core.options import from_options
from redpajama_v2.report.run import write_report
from redpajama_v2.report.subject import Subject

TWO_LANGUAGES = [f"2023-06/{shard:04d}/{name}" for shard in range(3) for name in ("en_head", "en_middle", "de_head")]


def make_report(root, out, workers=1, **options):
    """What --json would print."""
    subject = from_options(Subject, {"data_dir": root, "partition": "head_middle", **options})
    return msgspec.to_builtins(write_report(subject, out, workers=workers))


def score(row, signal):
    return row["quality_signals"][signal][0][2]


def in_language(rows, language):
    return [row for row in rows if row["meta"]["language"] == language]
