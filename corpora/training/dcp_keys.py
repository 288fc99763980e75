"""Making `dcp.load` read all of a loader's saved state.

`torch.distributed.checkpoint` (DCP) fills only the keys of a fresh state. A state of version 1 has other keys inside
a step and after a new phase, and DCP never shows the checkpoint to the object that it loads. Only its planner sees
both, so we wrap the planner's first step. The wrapper changes nothing but states of a `TokenLoader`.
"""

import functools
import sys
from collections.abc import Collection, Iterable
from typing import Any

FORMAT = "corpora.TokenLoader"


def extend_planner() -> None:
    """Wrap DCP's default planner, once, if the program has imported DCP."""
    if module := sys.modules.get("torch.distributed.checkpoint.default_planner"):
        _wrap(module.DefaultLoadPlanner)


def blank_state(names: Iterable[str], key: str) -> dict[str, Any]:
    """Nested mappings with a None for each of a checkpoint's dotted `names` below `key`."""
    nested: dict[str, Any] = {}
    for name in names:
        if name.startswith(f"{key}."):
            *parents, last = name.removeprefix(f"{key}.").split(".")
            functools.reduce(lambda holder, parent: holder.setdefault(parent, {}), parents, nested)[last] = None
    return nested


@functools.cache
def _wrap(planner: Any) -> None:
    original = planner.set_up_planner

    @functools.wraps(original)
    def set_up_planner(self: Any, state_dict: Any, metadata: Any = None, *args: Any, **kwargs: Any) -> None:
        if metadata is not None and getattr(self, "flatten_state_dict", False):
            for key, value in state_dict.items():
                _take_stored_keys(value, str(key), metadata.state_dict_metadata)
        original(self, state_dict, metadata, *args, **kwargs)

    planner.set_up_planner = set_up_planner


def _take_stored_keys(value: Any, key: str, names: Collection[str]) -> None:
    """Give each loader's state within `value` the keys that the checkpoint has in its place."""
    if isinstance(value, list):
        value = dict(enumerate(value))
    if not isinstance(value, dict):
        return
    if not (isinstance(value.get("format"), str) and value["format"] == FORMAT):
        for name, inner in value.items():
            _take_stored_keys(inner, f"{key}.{name}", names)
    elif f"{key}.format" in names:
        value.clear()
        value.update(blank_state(names, key))
