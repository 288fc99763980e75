"""A curriculum and a batch as text, for the command line."""

from typing import Any

import numpy as np

from coconut_data.curriculum import Curriculum
from coconut_data.stages import plan
from coconut_data.tokenizer import END, LATENT, START
from corpora.core.drawing import PADDING, TRAINED, DrawnRow, draw_tokens
from corpora.core.errors import warn
from corpora.core.tables import table_lines
from corpora.packing.boundaries import IGNORED_LABEL

_SYMBOLS = {START: "<", LATENT: "L", END: ">"}
_LEGEND = {PADDING: "padding", "q": "question", "< >": "markers", "L": "latent"}


def schedule(curriculum: Curriculum, num_steps: int | None = None) -> list[dict[str, int | str]]:
    """Each epoch's stage, latents and steps kept. Without `num_steps`, what depends on a record is given in words."""
    if not curriculum.epochs:
        warn(f"No epoch is trained, since resume is {curriculum.resume} and num_epochs is {curriculum.num_epochs}.")
    stages = np.array([curriculum.stage(epoch) for epoch in curriculum.epochs], np.int64)
    steps = curriculum.max_latent_stage + 1 if num_steps is None else num_steps
    latents, kept = (column.tolist() for column in plan(curriculum, stages, np.full(len(stages), steps)))
    if num_steps is None:
        fewest = plan(curriculum, stages, np.zeros_like(stages))[0].tolist()
        latents = [most if most == least else f"up to {most}" for most, least in zip(latents, fewest, strict=True)]
        kept = [{0: "none", steps: "all"}.get(count, f"all but the first {steps - count}") for count in kept]
    rows = zip(curriculum.epochs, stages.tolist(), latents, kept, strict=True)
    return [dict(zip(("epoch", "stage", "latents", "steps_kept"), row, strict=True)) for row in rows]


def draw_schedule(curriculum: Curriculum, num_steps: int | None = None) -> str:
    rows = [[str(cell) for cell in row.values()] for row in schedule(curriculum, num_steps)]
    lines = table_lines([["epoch", "stage", "latents", "steps kept"], *rows])
    if (chance := curriculum.uniform_prob) and not curriculum.no_cot:
        lines += ["", f"With probability {chance:g}, a row takes a stage from 0 to its step count instead."]
    return "\n".join(lines)


def draw_batch(batch: Any, tokenizer: Any) -> str:
    """A collated batch: first a character for each token, then a line for each column."""
    has_labels = "labels" in batch
    headings = {"labels": "label", "position_ids": "position"}
    rows = []
    for row, idx in enumerate(batch["idx"].tolist()):
        texts = [tokenizer.decode([id_]) for id_ in batch["input_ids"][row].tolist()]
        labels = batch["labels"][row] if has_labels else [IGNORED_LABEL] * len(texts)
        symbols, cells = zip(*map(_draw_token, texts, batch["attention_mask"][row], labels), strict=True)
        numbers = {heading: batch[name][row] for name, heading in headings.items() if name in batch}
        rows.append(DrawnRow(f"idx {idx}", "".join(symbols), cells, numbers))
    return "\n".join(draw_tokens(rows, _LEGEND | {TRAINED: "trained on"} if has_labels else _LEGEND))


def _draw_token(text: str, mask: int, label: int) -> tuple[str, str]:
    """A token's character in the outline, and its cell in the table."""
    if not mask:
        return PADDING, "(padding)"
    if text in _SYMBOLS:
        return _SYMBOLS[text], text
    return "q" if label == IGNORED_LABEL else TRAINED, repr(text)
