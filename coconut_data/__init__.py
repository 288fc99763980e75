"""Coconut: latent chain-of-thought data, its curriculum and its collator.

`from coconut_data import ...` takes the place of the original's `from dataset import ...`, and
`load_dataset("coconut_data", ...)` gives the same rows. Each name is imported on first use.
"""

from typing import TYPE_CHECKING

from corpora.registry import lazy_exports

if TYPE_CHECKING:
    from coconut_data.builder import CoconutData
    from coconut_data.collator import LatentCollator
    from coconut_data.collator import LatentCollator as MyCollator
    from coconut_data.curriculum import Curriculum
    from coconut_data.entry_points import (
        find_mismatches,
        get_cot_latent_dataset,
        get_dataset,
        get_question_latent_dataset,
    )
    from coconut_data.evaluation import extract_answer, extract_steps, split_for_rank
    from coconut_data.tokenizer import latent_tokenizer

__all__ = [
    "CoconutData",
    "Curriculum",
    "LatentCollator",
    "MyCollator",
    "extract_answer",
    "extract_steps",
    "find_mismatches",
    "get_cot_latent_dataset",
    "get_dataset",
    "get_question_latent_dataset",
    "latent_tokenizer",
    "split_for_rank",
]

__getattr__, __dir__ = lazy_exports(
    __name__,
    CoconutData="coconut_data.builder:CoconutData",
    Curriculum="coconut_data.curriculum:Curriculum",
    LatentCollator="coconut_data.collator:LatentCollator",
    MyCollator="coconut_data.collator:LatentCollator",
    extract_answer="coconut_data.evaluation:extract_answer",
    extract_steps="coconut_data.evaluation:extract_steps",
    find_mismatches="coconut_data.entry_points:find_mismatches",
    get_cot_latent_dataset="coconut_data.entry_points:get_cot_latent_dataset",
    get_dataset="coconut_data.entry_points:get_dataset",
    get_question_latent_dataset="coconut_data.entry_points:get_question_latent_dataset",
    latent_tokenizer="coconut_data.tokenizer:latent_tokenizer",
    split_for_rank="coconut_data.evaluation:split_for_rank",
)
