"""What a user's paths stand for: one build, or a list of other programs' data files."""

import glob
import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path

from corpora.core.errors import DataError, OptionError, warn
from corpora.core.redaction import redact_url
from corpora.io.binary import Location
from corpora.io.locations import absolute, is_local, local_matches
from corpora.io.splits import in_usual_order, splits_by_name, training_split
from corpora.io.unfinished import MANIFEST_NAME, VALIDATION_SPLITS, refuse_unfinished
from corpora.llmc.shards import EVAL_MAGIC, magic_of
from corpora.megatron.index import prefix_of
from corpora.megatron.prompt_dataset import COLUMNS
from corpora.token_files.arrays import SIDE_FILES
from corpora.token_files.manifest import is_build

Paths = Location | Iterable[Location]

_MEGATRON_CACHE = re.compile(r"_indexmap_|Dataset-.*_index\.npy$")


def build_folder(paths: Paths) -> Path | None:
    """The folder that `paths` names, if it is a build, finished or not, or the two builds of `--validation`."""
    place, *others = map(Path, absolute_places(paths))
    folder = place.parent if place.name == MANIFEST_NAME else place
    return folder if not others and folder.is_dir() and is_build(folder) else None


def builds_in(folder: Path) -> list[Path]:
    """The two builds of a `--validation` folder, or else the folder itself."""
    parts = [folder / split for split in VALIDATION_SPLITS]
    return parts if all((part / MANIFEST_NAME).exists() for part in parts) else [folder]


def refuse_file_flags(build: Path, **flags: object) -> None:
    """Refuse the flags that describe other programs' files, since they would do nothing for a build."""
    for name, value in flags.items():
        if value is not None:
            raise OptionError(
                f"{build} is a build, which records its dtype and its documents. Leave --{name.replace('_', '-')} out."
            )


def data_files(paths: Paths) -> list[str]:
    """The data files that `paths` names, each once: a list keeps its order, and a glob or a folder is sorted.

    The prefix of a prompt triple stands for its three pairs.
    """
    files = list(dict.fromkeys(file for place in absolute_places(paths) for file in _files_at(place)))
    for folder in {Path(file).parent for file in files}:
        refuse_unfinished(folder)
    shards = set(files)
    return [file for file in files if not _describes_one_of(file, shards)]


def split_files(paths: Paths) -> dict[str, list[str]]:
    """The token files of each split. A build is listed as its folder.

    A `--validation` build has two splits. A folder has those that its files' names give, if every name gives one. All
    other files are train.
    """
    if build := build_folder(paths):
        builds = builds_in(build)
        return {each.name: [str(each)] for each in builds} if len(builds) > 1 else {"train": [str(build)]}
    places = absolute_places(paths)
    files = without_eval_files(without_masks_and_labels(data_files(places)))
    split_of = {}
    for folder in filter(os.path.isdir, places):
        inside = os.path.join(folder, "")
        named = splits_by_name(file.removeprefix(inside) for file in files if file.startswith(inside)) or {}
        split_of.update({inside + name: split for split, names in named.items() for name in names})
    splits: dict[str, list[str]] = {}
    for file in files:
        splits.setdefault(split_of.get(file, "train"), []).append(file)
    return {split: splits[split] for split in in_usual_order(splits)}


def training_files(places: list[str], splits: dict[str, list[str]]) -> list[str]:
    """The train split of `split_files(places)`, with a warning that names the others."""
    extension = os.path.splitext(next(iter(splits.values()))[0])[1] or ".bin"
    return training_split(list(filter(os.path.isdir, places)), splits, pattern=f"**/*{extension}")


def triples_among(files: Collection[str]) -> list[list[str]]:
    """The prompt triples whose three files are all there, each with its ids first."""
    present = set(files)
    triples = (_triple_files(file.removesuffix("_input_ids.bin")) for file in files)
    return [triple for triple in triples if present.issuperset(triple)]


def without_masks_and_labels(files: list[str]) -> list[str]:
    others = {file for triple in triples_among(files) for file in triple[1:]}
    if others:
        warn(f"Passed over the masks and labels of prompt triples, which are not tokens: {', '.join(sorted(others))}.")
    return [file for file in files if file not in others]


def without_eval_files(files: list[str]) -> list[str]:
    """Leave out llm.c's eval files. If there is nothing else they stay, so that opening one gives a clear error."""
    evals = [file for file in files if is_eval_file(file)]
    if not 0 < len(evals) < len(files):
        return files
    warn(f"Passed over llm.c eval files, which hold examples and not tokens: {', '.join(evals)}.")
    return [file for file in files if file not in evals]


def has_index(path: str) -> bool:
    return path.endswith(".bin") and os.path.exists(f"{path[:-4]}.idx")


def is_eval_file(path: str) -> bool:
    return not has_index(path) and magic_of(path) == EVAL_MAGIC


def absolute_places(paths: Paths) -> list[str]:
    places = [absolute(os.fspath(each)) for each in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    if not places:
        raise OptionError("No token files were named. Give a build, a Megatron prefix, or token files.")
    for place in places:
        if not is_local(place):
            raise OptionError(f"{redact_url(place)} is remote, and token files are read in place. Download it first.")
    return places


def _files_at(place: str) -> list[str]:
    exists = os.path.exists(place)
    if os.path.exists(f"{place}.idx") or (not exists and os.path.exists(f"{place}.bin")):
        return [f"{place}.bin"]
    if not exists and any(map(has_index, _triple_files(place))):
        return _triple_files(place)
    if os.path.isfile(place):
        return [_data_of(place)]
    matches = _in_folder(place) if os.path.isdir(place) else _matching(place)
    if not matches:
        near = sorted(os.path.basename(path)[:-4] for path in glob.glob(f"{glob.escape(place)}*.idx"))
        hint = f"Did you mean {' or '.join(near[:3])}?" if near else "Name a build, a Megatron prefix, or token files."
        raise DataError(f"{place} matches no token file. {hint}", "missing file")
    return sorted(set(map(_data_of, matches)))


def _in_folder(folder: str) -> list[str]:
    if is_build(folder):
        raise OptionError(f"{folder} is a build, which is opened on its own. Name it alone, or name its .bin files.")
    found = _local_files(os.path.join(folder, "**", "*"))
    # Skip folders such as `_temporary` and `__MACOSX`, which hold other programs' work, and often the same data again.
    files = [file for file in found if "/_" not in os.path.dirname(file.removeprefix(folder))]
    for file in files:
        if os.path.basename(file) == MANIFEST_NAME:
            raise OptionError(f"{os.path.dirname(file)} is a build, which is opened on its own. Name it alone.")
    return _token_files(files)


def _matching(pattern: str) -> list[str]:
    """The token files that a glob matches. If none has a usual extension, all the files that it matches."""
    files = _local_files(pattern)
    return _token_files(files) or files


def _local_files(pattern: str) -> list[str]:
    return [match for match in local_matches(pattern) if not os.path.isdir(match)]


def _token_files(files: list[str]) -> list[str]:
    """The `.bin` and `.idx` files. Without any, the `.npy` and `.ds` files, which Dolma and datatrove write."""
    binaries = [file for file in files if file.endswith((".bin", ".idx"))]
    arrays = [file for file in files if file.endswith((".npy", ".ds")) and not _MEGATRON_CACHE.search(file)]
    if binaries and arrays:
        warn(f"Only .bin files are read, not {len(arrays):,} other(s) such as {arrays[0]}. A glob can name those.")
    return binaries or arrays


def _describes_one_of(file: str, shards: Collection[str]) -> bool:
    """Whether `file` is what Dolma or datatrove wrote beside one of `shards`, as a shell's `shards/*` names it."""
    return any(file.endswith(end) and file.removesuffix(end) + own in shards for end, own in SIDE_FILES.items())


def _triple_files(prefix: str) -> list[str]:
    return [f"{prefix}_{column}.bin" for column in COLUMNS]


def _data_of(path: str) -> str:
    return f"{prefix_of(path)}.bin" if path.endswith(".idx") else path
