"""From one token format to another, keeping every token, and every boundary that the target can hold."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from numpy.typing import DTypeLike

from corpora.core.errors import BuildError, DataError, OptionError, warn
from corpora.io.atomic import TEMPORARY_PATTERN, move_if_free, size_and_time, write_atomically
from corpora.io.binary import Location
from corpora.io.scratch import remove_abandoned, scratch_folder
from corpora.io.unfinished import MANIFEST_NAME
from corpora.token_files import nanogpt, plain_files
from corpora.token_files.documents import PIECE_TOKENS, separator_of
from corpora.token_files.manifest import Format, is_build
from corpora.token_files.opening import StoredTokens, open_build, open_tokens
from corpora.token_files.paths import Paths, absolute_places, build_folder, builds_in, refuse_file_flags

if TYPE_CHECKING:
    from corpora.tokenization.tokenizer import Tokenizer

QUIET_TOKENS = 500_000_000
"""Copying fewer tokens shows no progress bar. It takes about a second, and importing the bar would add much to that."""


def convert(
    paths: Paths,
    out: Location,
    *,
    format: Format | Literal["nanogpt"],
    tokenizer: "Tokenizer | None" = None,
    dtype: DTypeLike | None = None,
    eos_id: int | None = None,
    eos: str | None = None,
) -> int:
    """Write the tokens of `paths` to the folder `out`, and return how many they are.

    A build becomes a build, with its document table, tokenizer record and ledger. Other programs' files keep their
    names, except in Parquet, which is always a build. `nanogpt` is one file for each split, whatever the input.
    Nothing is overwritten, and a failure leaves no file.
    """
    target = Path(os.path.abspath(os.path.expanduser(out)))
    if format == "nanogpt":
        if eos_id is not None or eos is not None:
            raise OptionError("The nanogpt format stores no document boundaries. Leave --eos-id and --eos out.")
        return _convert_to_nanogpt(paths, target, dtype)
    if folder := build_folder(paths):
        refuse_file_flags(folder, dtype=dtype, eos_id=eos_id, eos=eos)
        return _convert_build(folder, target, format, tokenizer)
    stored = open_tokens(paths, dtype=dtype, whole_triples=format == "megatron")
    _require_tokens(stored.shards[0].path, [stored])
    separator = separator_of(stored, tokenizer.eos_id if tokenizer and eos_id is None else eos_id, eos)
    if format != "llmc" and stored.num_documents is None and separator is None:
        warn(
            f"The files record no document boundaries, so each run of {PIECE_TOKENS:,} tokens becomes a document. "
            "--eos-id or --tokenizer would cut them at their separators."
        )
    total = stored.num_tokens
    if format == "parquet":
        from corpora.token_files import rebuilding

        with _staged(target) as staging, _progress(total) as advance:
            rebuilding.adopt(stored, staging, tokenizer.record() if tokenizer else None, separator, advance)
        return total
    files = plain_files.plan(stored, format)
    names = [file.prefix + extension for file in files for extension in (".bin", ".idx")]
    with _staged(target, names) as staging, _progress(total, is_quiet=total < QUIET_TOKENS) as advance:
        for file in files:
            plain_files.write(file, staging, separator, advance)
    return total


def _convert_build(folder: Path, out: Path, format: Format, tokenizer: "Tokenizer | None") -> int:
    from corpora.token_files import rebuilding

    builds = {build: open_build(build) for build in builds_in(folder)}
    _require_tokens(folder, list(builds.values()))
    total = sum(stored.num_tokens for stored in builds.values())
    with _staged(out) as staging, _progress(total) as advance:
        for build, stored in builds.items():
            rebuilding.rewrite(stored, staging / build.relative_to(folder), format, tokenizer, advance)
    return total


def _convert_to_nanogpt(paths: Paths, out: Path, dtype: DTypeLike | None) -> int:
    splits = nanogpt.open_splits(paths, dtype)
    _require_tokens(absolute_places(paths)[0], list(splits.values()))
    written_dtype = nanogpt.dtype_to_write(list(splits.values()), dtype)
    total = sum(stored.num_tokens for stored in splits.values())
    with _staged(out, list(splits)) as staging, _progress(total, is_quiet=total < QUIET_TOKENS) as advance:
        for name, stored in splits.items():
            nanogpt.write(stored, staging / name, written_dtype, advance)
    if not (out / "val.bin").exists():
        warn(f"nanoGPT also needs {out / 'val.bin'}. Convert a build that was made with --validation to get one.")
    return total


def _require_tokens(name: Location, inputs: list[StoredTokens]) -> None:
    for stored in inputs:
        stored.require_ids()
        stored.check()
    if not any(stored.num_tokens or stored.num_documents for stored in inputs):
        raise DataError(f"{name} holds no tokens, so there is nothing to convert. Check the path.")


@contextmanager
def _progress(total: int, *, is_quiet: bool = False) -> Iterator[plain_files.Advance]:
    if is_quiet:
        yield lambda _: None
        return
    from corpora.core.progress import progress_bar

    with progress_bar("convert", "token", total) as bar:
        yield bar.update


def _require_room(out: Path, names: list[str] | None) -> None:
    """Refuse a folder that already holds one of `names`. With None, for a build, refuse one that holds any file."""
    if os.path.lexists(out) and not out.is_dir():
        raise OptionError(f"{out} is not a folder. Name a new or an empty one with --out.")
    if is_build(out):
        raise BuildError(f"{out} holds a build, and convert overwrites nothing. Choose another --out.")
    if names is None:
        names = [path.name for path in out.glob("*") if not path.match(TEMPORARY_PATTERN)]
    for name in names:
        if os.path.lexists(out / name):
            raise BuildError(f"{out / name} is in the way, and convert overwrites nothing. Choose another --out.")


@contextmanager
def _staged(out: Path, names: list[str] | None = None) -> Iterator[Path]:
    """Yield a hidden folder, whose files move to `out` if the block ends well. A new `out` appears all at once."""
    for target in (out, out / "convert"):
        remove_abandoned(target, partial(_undo_moves, out))
    _require_room(out, names)
    is_new = not out.exists()
    with scratch_folder(out if is_new else out / "convert") as staging:
        try:
            yield staging
            if is_new and not os.path.lexists(out):
                staging.rename(out)
            else:
                _move_files(staging, out)
        except BaseException as error:
            _undo_moves(out, staging)
            if isinstance(error, OSError) and str(error.filename or staging).startswith(str(staging)):
                error.filename = str(error.filename or staging).replace(str(staging), str(out))
            raise


def _move_files(staging: Path, out: Path) -> None:
    """Move the files one by one, manifests last. Record the moves first, so that a rerun can undo them after a kill."""
    files = sorted(filter(Path.is_file, staging.rglob("*")), key=lambda path: path.name == MANIFEST_NAME)
    moves = {path.relative_to(staging).as_posix(): size_and_time(path) for path in files}
    _require_room(out, list(moves))  # another writer may have come meanwhile
    write_atomically(_moves_path(staging), json.dumps(moves).encode())
    for name in moves:
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        move_if_free(staging / name, out / name)
    _moves_path(staging).unlink()


def _undo_moves(out: Path, staging: Path) -> None:
    """Remove the files that an unfinished `_move_files` put into `out`, unless they have changed since."""
    if not _moves_path(staging).exists():
        return
    for name, recorded in reversed(json.loads(_moves_path(staging).read_bytes()).items()):
        path = out / name
        if path.is_file() and size_and_time(path) == recorded:
            path.unlink()
            for folder in Path(name).parents[:-1]:
                with suppress(OSError):  # it still holds files
                    (out / folder).rmdir()


def _moves_path(staging: Path) -> Path:
    return staging.with_name("moves.json")
