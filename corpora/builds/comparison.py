"""How the build in a folder differs from the one that is asked for."""

from pathlib import Path
from typing import Any

from corpora.builds.listing import MAX_NAMED_INPUTS, Listing, changed_inputs
from corpora.core.errors import BuildError
from corpora.core.options import differences
from corpora.io.unfinished import MANIFEST_NAME
from corpora.token_files.manifest import LISTING_NAME

UNNAMED_CHANGE = "the input files differ"
_NOT_COMPARED = {"inputs_digest": None, "estimated_tokens": None, "source_ledgers": None}
# Fields that do not tell two tokenizers apart: one may go by several names, and its fingerprint already covers the EOS.
_TOKENIZER_LABELS = {"name": None, "eos_token": None}


def header_differences(folder: Path, listing: Listing, old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    """The differences in the settings, and in the inputs' names and sizes. `InputVersions` compares their content."""
    if "inputs_digest" not in old:
        return ["it holds the unfinished work of another command"]
    is_finished = (folder / MANIFEST_NAME).exists()
    for was, now in zip(old["sources"], new["sources"], strict=False):
        if was["selection"].get("filters") == []:  # version 1 recorded this option even when it was not set
            del was["selection"]["filters"]
        was["credit"] = now.get("credit")  # a corrected citation changes no document
        if not is_finished:
            was["selection"] = _as_lenient(was["selection"], now["selection"])
    ignored = _NOT_COMPARED | ({"tokenizer": None} if _is_same_tokenizer(old["tokenizer"], new["tokenizer"]) else {})
    lines = differences(old | ignored, new | ignored)
    if old["inputs_digest"] == new["inputs_digest"]:
        return lines
    if old["format_version"] == 1:
        return lines + (changed_inputs(folder / LISTING_NAME, listing) or [UNNAMED_CHANGE])
    # A manifest's digest covers the inputs' versions, which `listing` lacks, so it differs even for the same inputs.
    changes = changed_inputs(folder / LISTING_NAME, listing, by_version=False)
    return lines + (changes or ([] if is_finished else [UNNAMED_CHANGE]))


def other_inputs(out: Path, lines: list[str]) -> BuildError:
    listed = "".join(f"\n  {line}" for line in lines[:MAX_NAMED_INPUTS])
    return BuildError(
        f"{out} was made with other inputs:{listed}\n"
        "Put the same ones back to resume it, choose another --out, or replace it with --overwrite."
    )


def _is_same_tokenizer(old: dict[str, Any] | None, new: dict[str, Any] | None) -> bool:
    return not differences(old and old | _TOKENIZER_LABELS, new and new | _TOKENIZER_LABELS)


def _as_lenient(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    """Give the old selection the new one's `on_error` and any higher line limit, so that those changes may resume.

    Work that finished under `on_error="raise"` met no error, so it would be the same under more lenient options.
    """
    if old.get("on_error") != "raise":  # a converted build's selection is empty
        return old
    return {**old, "on_error": new["on_error"], "max_line_bytes": max(old["max_line_bytes"], new["max_line_bytes"])}
