"""Rules on the columns of the datasets and streams that `corpora.pack` is given."""

import pytest
from datasets import Dataset, IterableDataset

import corpora

ROWS = [{"page": {"body": f"text {n} " * 5}, "score": n % 5, "tags": ["a"] * n} for n in range(12)]
KINDS = {
    "dataset": lambda: Dataset.from_list(ROWS),
    "transform": lambda: Dataset.from_dict({"n": range(12)}).with_transform(
        lambda batch: {name: [ROWS[n][name] for n in batch["n"]] for name in ROWS[0]}
    ),
    "stream": lambda: Dataset.from_list(ROWS).to_iterable_dataset(num_shards=3),
    "generator": lambda: IterableDataset.from_generator(lambda: iter(ROWS)),
    "ragged": lambda: IterableDataset.from_generator(
        lambda: ({name: value for name, value in row.items() if value} for row in ROWS)
    ),
}


def tokens(dataset, small, **options):
    blocks = corpora.pack(dataset, small, seq_len=1, cache_dir="cache", **options)
    return [row["input_ids"][0] for row in blocks]


@pytest.mark.parametrize("kind", KINDS)
def test_a_rule_and_a_step_read_columns_beside_a_nested_text(kind, small):
    step = corpora.Filter(lambda row: len(row["tags"]) != 4, needs=["tags"])
    kept = Dataset.from_dict({"text": [ROWS[n]["page"]["body"] for n in (3, 8, 9)]})
    options = {"text_column": "page.body", "filters": "score >= 3", "steps": [step]}
    assert tokens(KINDS[kind](), small, **options) == tokens(kept, small)
    with pytest.raises(corpora.OptionError, match="Did you mean 'score'"):
        tokens(KINDS[kind](), small, text_column="page.body", filters="scor > 1")
