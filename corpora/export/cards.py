"""Dataset cards. A build's card is made from its manifest alone, which holds no local path and no access token."""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa
import yaml
from huggingface_hub import DatasetCard, DatasetCardData

from corpora.sources.base import OWN_FILES, Credit
from corpora.sources.credits import credit_of
from corpora.token_files.manifest import Manifest

UNFINISHED_CARD = """---
configs:
- config_name: default
  data_files: the-upload-is-not-finished.parquet
---

# Not finished

This repository is still being uploaded, and does not load until `corpora publish` has run to its end.
"""


class Split(NamedTuple):
    name: str
    pattern: str
    schema: pa.Schema
    manifest: Manifest

    @property
    def num_documents(self) -> int:
        return sum(shard.num_documents for shard in self.manifest.shards)


def build_card(repo_id: str, splits: Sequence[Split]) -> str:
    """The card of a build: what stock `datasets` needs to load it, and its credits, settings and ledger."""
    manifest = splits[0].manifest
    credits = list(dict.fromkeys(map(credit_of, manifest.sources)))
    settings = {
        **manifest.settings,
        "tokenizer": msgspec.to_builtins(manifest.tokenizer),
        "sources": msgspec.to_builtins(
            [msgspec.structs.replace(each, credit=msgspec.UNSET) for each in manifest.sources]
        ),
        "inputs_digest": manifest.inputs_digest,
    }
    form = "as its token ids, with the tokenizer and the EOS that the settings name" if manifest.dtype else "as text"
    usage = f'from datasets import load_dataset\n\nrows = load_dataset("{repo_id}", split={json.dumps(splits[0].name)})'
    counts = [
        f"| {split.name} | {split.num_documents:,} | {split.manifest.counts().tokens_written:,} |" for split in splits
    ]
    parts = [
        _front_matter(_metadata(splits, credits)),
        f"# `{repo_id}`",
        f"Made with llm-corpora, which is not needed to load it. A row is a document, {form}.",
        _fenced(usage, "python"),
        "\n".join(["| Split | Documents | Tokens |", "|---|--:|--:|", *counts]),
        "## Sources, licences and citations",
        *(part for credit in credits for part in _credit_parts(credit)),
        "## Settings",
        _fenced(json.dumps(settings, indent=2, ensure_ascii=False), "json"),
        "## Ledger",
        "Each document or token that went in was written, or is counted here under a reason.",
        *(part for split in splits for part in (f"### {split.name}", _fenced(str(split.manifest.counts()), "text"))),
    ]
    return "\n\n".join(parts) + "\n"


def script_card(card: str, package: str) -> str:
    """A builder's card, below a notice of who can load a script."""
    parsed = DatasetCard(card)
    # Remove the `dataset_info` that `datasets-cli test --save_info` writes. It describes one selection, and `datasets`
    # would enforce it on every other.
    metadata = {key: value for key, value in parsed.data.to_dict().items() if key != "dataset_info"}
    notice = (
        "> This repository holds a loading script, which only `datasets` 3.x can run, with `trust_remote_code=True` "
        "and with the llm-corpora package, installed from its source. With that package, every release loads the same "
        f'data as `load_dataset("{package}", ...)`.'
    )
    return "\n\n".join([_front_matter({**metadata, "viewer": False}), notice, parsed.text.lstrip()])


def _metadata(splits: Sequence[Split], credits: Sequence[Credit]) -> dict[str, Any]:
    import datasets
    from datasets.info import DatasetInfosDict

    features, written = datasets.Features.from_arrow_schema(splits[0].schema), DatasetCardData()
    DatasetInfosDict(default=datasets.DatasetInfo(features=features)).to_dataset_card_data(written)
    licenses = list(dict.fromkeys(credit.license for credit in credits))
    files = [{"split": split.name, "path": split.pattern} for split in splits]
    return {
        "license": licenses if len(licenses) > 1 else licenses[0],
        "task_categories": ["text-generation"],
        "tags": ["llm-corpora"],
        "configs": [{"config_name": "default", "data_files": files}],
        "dataset_info": {
            "features": written["dataset_info"]["features"],
            "splits": [{"name": split.name, "num_examples": split.num_documents} for split in splits],
        },
    }


def _credit_parts(credit: Credit) -> list[str]:
    if credit == OWN_FILES:
        return ["### The publisher's files", "Their licence is not stated."]
    parts = [f"### {credit.title}", credit.homepage, f"Licence: {credit.terms or credit.license}"]
    return [*filter(None, parts), *([_fenced(credit.citation, "bibtex")] if credit.citation else [])]


def _front_matter(metadata: dict[str, Any]) -> str:
    return f"---\n{yaml.safe_dump(metadata, sort_keys=False, allow_unicode=True)}---"


def _fenced(text: str, language: str) -> str:
    """A Markdown code block. Its fence is longer than any run of backticks in `text`, so `text` cannot close it."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"
