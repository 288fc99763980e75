"""The first batch of a source, drawn as text."""

from collections.abc import Mapping
from typing import Any

from coconut_data.catalog import SOURCES
from coconut_data.collator import LatentCollator
from coconut_data.curriculum import resolve_curriculum
from coconut_data.tokenizer import LATENT, latent_tokenizer
from coconut_data.views import draw_batch
from corpora.core.accounting import Ledger, empty_result
from corpora.core.errors import unknown
from corpora.core.options import from_options
from corpora.pipeline import Pipeline


def preview(name_or_path: str, split: str, batch_size: int, options: Mapping[str, Any]) -> str:
    """`options` are `load_dataset`'s. The stage defaults to that of the curriculum's first epoch."""
    where = {"name": name_or_path} if name_or_path in SOURCES else {"name": "files", "data_files": name_or_path}
    kind = SOURCES[where["name"]]
    curriculum = resolve_curriculum(options.get("curriculum", kind.default_preset))
    source = from_options(
        kind, {**where, "stage": curriculum.stage(curriculum.resume), "max_size": batch_size, **options}
    )
    if split not in source.splits():
        raise unknown("split", split, source.splits())
    ledger = Ledger()
    rows = [row for table in Pipeline.of(source).tables(split, ledger) for row in table.to_pylist()]
    if not rows:
        raise empty_result(name_or_path, ledger)
    tokenizer = latent_tokenizer(options["tokenizer"], eos_token=source.eos_token)
    batch = LatentCollator(tokenizer, tokenizer.convert_tokens_to_ids(LATENT))(rows, "np")
    return f"Stage {source.stage}\n\n{draw_batch(batch, tokenizer)}"
