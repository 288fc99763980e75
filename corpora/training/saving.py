"""A loader's state as a JSON value. docs/reference/formats/loader-states.md specifies every version that must load.

`torch.distributed.checkpoint` (DCP) decides the layout of version 2. DCP loads by taking a fresh loader's state and
filling in each of its keys: a key that only the checkpoint has is lost, and one that only the fresh state has is an
error. So the keys must not depend on how far a run has come, and each must also be in a checkpoint of version 1.
DCP stores a list as one value, so whatever needs varying keys is written as lists, under a key of version 1.
That works with any planner. `dcp_keys.py` makes the default one read the varying keys of version 1 too.
"""

import os
from collections.abc import Mapping
from typing import Any

import msgspec

from corpora.core.errors import OptionError, unknown
from corpora.training.dcp_keys import FORMAT, blank_state
from corpora.training.run import TrainingRun
from corpora.training.state import SourcePosition, SourceSettings, State

VERSION = 2
TRAINER_KEY = "TokenLoader"
# The keys under which other libraries nest our state, in the order in which they are searched. `fetcher_state` has a
# worker's present position, so it comes before `dataset_state`, which has the position when the worker started.
_NESTING_KEYS = (
    *("_snapshot", "fetcher_state", "dataset_iter_state", "next", "dataset_state"),
    *("stateful_callbacks", TRAINER_KEY),
)


def write_state(state: State, run: TrainingRun, *, nest_partial: bool = False) -> dict[str, Any]:
    """A state of `run` in version 2. With `nest_partial`, `partial` is a mapping, whose `rows` may be 0."""
    value = msgspec.json.decode(msgspec.json.encode(state))
    settings = value["settings"]
    for by_identity in (value["phase"].pop("positions"), settings["sources"]):
        value["batch_sizes"][0].append([[key, *fields.values()] for key, fields in sorted(by_identity.items())])
    # Version 2 never reads this copy of the sources. It gives DCP the keys to fill from a checkpoint of version 1.
    settings["sources"] = {
        run.by_identity[identity].whole_identity or identity: fields for identity, fields in settings["sources"].items()
    }
    if nest_partial:
        value["partial"] = value["partial"] or {"world_size": 1, "rows": 0}
    elif state.partial:
        value["partial"] = list(value["partial"].values())
    return {"format": FORMAT, "version": VERSION, **value}


def read_state(value: Any, run: TrainingRun | None = None) -> State:
    """The state in `value`: one of ours, a `StatefulDataLoader`'s over a loader, or a `trainer_state.json`.

    `run` is that of the loader which loads the state. It may know what DCP has left out of a state of version 1.
    """
    found = _states_in(value)
    if not found:
        keys = f" with the keys {', '.join(map(str, value)) or '(none)'}" if isinstance(value, Mapping) else ""
        raise OptionError(
            f"This is not the state of a TokenLoader: it is a {type(value).__name__}{keys}. "
            "Pass what TokenLoader.state_dict() returned."
        )
    if value.get("_steps_since_snapshot"):
        raise OptionError(
            "This StatefulDataLoader's state was taken between two snapshots. Load it into a StatefulDataLoader with "
            "as many workers, and save the next one with snapshot_every_n_steps=1."
        )
    # Each worker records the batch that it would give next. The earliest of those is the next of all.
    states = (_decoded(each, run) for each in found)
    return min(states, key=lambda state: (state.step, state.partial.rows if state.partial else 0))


def read_checkpoint(folder: str | os.PathLike[str], key: str) -> dict[str, Any]:
    """Everything but tensors that `dcp.save` stored under `key`, whichever keys a fresh state would have."""
    import torch.distributed.checkpoint as dcp

    reader = dcp.FileSystemReader(folder)
    try:
        stored = reader.read_metadata().state_dict_metadata
    except (FileNotFoundError, NotADirectoryError):
        raise OptionError(f"{folder} has no .metadata. Name a folder that dcp.save has finished writing.") from None
    names = [name for name, kind in stored.items() if isinstance(kind, dcp.metadata.BytesStorageMetadata)]
    state = blank_state(names, key)
    if not state:
        raise unknown(f"key in {folder}:", key, sorted({name.partition(".")[0] for name in stored}))
    dcp.load({key: state}, storage_reader=reader)
    return state


def _states_in(value: Any) -> list[Mapping[str, Any]]:
    """The loader states within `value`. Only known keys are searched, since a checkpoint may hold other loaders."""
    if not isinstance(value, Mapping):
        return []
    if value.get("format") == FORMAT:
        return [value]
    if "_worker_snapshots" in value:
        return [state for worker in value["_worker_snapshots"].values() for state in _states_in(worker)]
    return next(filter(None, (_states_in(value.get(key)) for key in _NESTING_KEYS)), [])


def _decoded(value: Mapping[str, Any], run: TrainingRun | None) -> State:
    version = value.get("version")
    if version not in (1, VERSION):
        raise OptionError(
            f"This TokenLoader state has version {version!r}, and this release reads versions 1 to {VERSION}. "
            "Upgrade llm-corpora."
        )
    try:
        state = msgspec.convert(value if version == 1 else _with_mappings(value), State)
    except (ValueError, TypeError, KeyError, msgspec.ValidationError) as error:
        raise OptionError(f"This TokenLoader state is damaged ({error}). Load another checkpoint's.") from None
    return _completed_version_1(state, "positions" in value["phase"], run) if version == 1 else state


def _with_mappings(value: Mapping[str, Any]) -> dict[str, Any]:
    """Turn the lists of version 2 back into the mappings of `State`."""
    (*first, positions, sources), *later = value["batch_sizes"]
    partial = value["partial"]
    if isinstance(partial, list | tuple):
        partial = dict(zip(("world_size", "rows"), partial, strict=True))
    return {
        "step": value["step"],
        "partial": partial if partial and partial["rows"] else None,
        "batch_sizes": [first, *later],
        "phase": {**value["phase"], "positions": _by_identity(positions, SourcePosition)},
        "settings": {**value["settings"], "sources": _by_identity(sources, SourceSettings)},
    }


def _by_identity(rows: Any, kind: type[msgspec.Struct]) -> dict[str, Any]:
    return {identity: dict(zip(kind.__struct_fields__, fields, strict=True)) for identity, *fields in rows}


def _completed_version_1(state: State, has_positions: bool, run: TrainingRun | None) -> State:
    """Restore what DCP has left out of a state of version 1, or else refuse the state, which would replay data."""
    changes = range(len(state.settings.weight_changes) + 1)
    has_all_sources = all(sum(state.settings.weights(change)) == 1 for change in changes)
    if has_all_sources and (has_positions or not state.phase.num_tokens):
        return state
    phase = (state.settings, state.batch_sizes[0].step, state.phase.num_tokens)
    if run and phase == (run.settings, run.first_step, run.phase.num_tokens):
        return msgspec.structs.replace(state, phase=run.phase)
    missing = "where its sources stood when new_phase=True was passed" if has_all_sources else "some of its sources"
    raise OptionError(
        f"This state of version 1 lacks {missing}, since torch.distributed.checkpoint loads only the keys of a fresh "
        'state. The checkpoint holds it all: call loader.load_checkpoint(folder, "KEY") with the key that it was '
        "saved under, and leave the loader out of dcp.load this once."
    )
