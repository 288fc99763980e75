"""How the build in a folder differs from the one that is asked for."""

from pathlib import Path
from typing import Any

from corpora.builds.listing import Listing, changed_inputs
from corpora.manifest import LISTING_NAME, MANIFEST_NAME
from corpora.options import differences


def header_differences(folder: Path, listing: Listing, old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    if "inputs_digest" not in old:
        return ["it holds the unfinished work of another command"]
    if not (folder / MANIFEST_NAME).exists():
        for was, now in zip(old["sources"], new["sources"], strict=False):
            was["selection"] = _as_lenient(was["selection"], now["selection"])
    lines = differences({**old, "inputs_digest": None}, {**new, "inputs_digest": None})
    # The same tokenizer may go by another name.
    if all(line.startswith("tokenizer.name:") for line in lines if line.startswith("tokenizer.")):
        lines = [line for line in lines if not line.startswith("tokenizer.")]
    if old["inputs_digest"] != new["inputs_digest"]:
        lines += changed_inputs(folder / LISTING_NAME, listing)
    return lines


def _as_lenient(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    """Work that met no error is the same when errors are skipped, or longer lines are allowed."""
    if old.get("on_error") != "raise":  # a converted build's selection is empty
        return old
    return {**old, "on_error": new["on_error"], "max_line_bytes": max(old["max_line_bytes"], new["max_line_bytes"])}
