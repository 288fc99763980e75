"""Checking every part of some token files. The check goes on after a damaged file, and reports all problems."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import DTypeLike

from corpora.core.accounting import imbalances, total
from corpora.core.arrays import strings, to_numpy
from corpora.core.errors import BuildError, DataError, OptionError
from corpora.core.progress import progress_bar
from corpora.core.ragged import Array
from corpora.io.compression import open_decompressed
from corpora.io.locations import File
from corpora.io.storage import BUFFER_BYTES, Storage
from corpora.io.unfinished import MANIFEST_NAME
from corpora.llmc.evalfiles import EvalFile
from corpora.token_files.manifest import REPAIR, Manifest, Shard, StoredFile, damage_of, read_manifest
from corpora.token_files.opening import open_files, open_shard
from corpora.token_files.parquet import parquet_file
from corpora.token_files.paths import (
    Paths,
    build_folder,
    builds_in,
    data_files,
    is_eval_file,
    refuse_file_flags,
    triples_among,
)
from corpora.token_files.scanning import check_range, scan_ids
from corpora.token_files.shard import StoredShard
from corpora.tokenization.record import TokenizerRecord

if TYPE_CHECKING:
    from corpora.tokenization.tokenizer import Tokenizer


@dataclass
class Verdict:
    """What `verify` checked and found. The files are sound if `problems` is empty. Each problem names its file."""

    num_files: int = 0
    num_tokens: int = 0
    checks: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    def checked(self, *checks: str) -> None:
        self.checks += [check for check in checks if check not in self.checks]

    @contextmanager
    def noting_damage(self) -> Iterator[None]:
        try:
            yield
        except (BuildError, DataError) as error:
            self.problems.append(str(error))


def verify(
    paths: Paths, *, tokenizer: "Tokenizer | None" = None, dtype: DTypeLike | None = None, eos: str | None = None
) -> Verdict:
    """Check headers, sizes and offsets; with a tokenizer, which a build records, id range and separators too.

    Of a build, also check every hash, and the ledger against the files. `eos` says where other programs' documents
    have their separator: by default, either all before or all after.
    """
    verdict = Verdict()
    if folder := build_folder(paths):
        refuse_file_flags(folder, dtype=dtype, eos=eos)
        for build in builds_in(folder):
            _check_build(build, tokenizer, verdict)
        return verdict
    if eos is not None and tokenizer is None:
        raise OptionError("Separators are checked against a tokenizer. Add --tokenizer, or leave --eos out.")
    shards = []
    for path in data_files(paths):
        with verdict.noting_damage():
            if is_eval_file(path):
                _check_eval_file(path, tokenizer, verdict)
            else:
                shards.append(_checked_file(path, dtype, verdict))
    triples = _check_triples(shards, verdict)
    if tokenizer is not None:
        # A triple's masks and labels are not ids, and its windows need not end with an EOS.
        members, ids = {path for triple in triples for path in triple}, {triple[0] for triple in triples}
        _check_contents([shard for shard in shards if shard.path not in members], tokenizer, eos, verdict)
        _check_contents([shard for shard in shards if shard.path in ids], tokenizer, "none", verdict)
    return verdict


def _check_build(folder: Path, tokenizer: "Tokenizer | None", verdict: Verdict) -> None:
    manifest = read_manifest(folder)
    files, record = manifest.stored_files(), manifest.tokenizer or (tokenizer.record() if tokenizer else None)
    verdict.num_files += len(files)
    verdict.num_tokens += sum(shard.num_tokens for shard in manifest.shards) if manifest.dtype else 0
    verdict.checked("sizes", "hashes", "ledger", "document table")
    verdict.problems += [f"{folder / MANIFEST_NAME}: {problem}." for problem in _disagreements(manifest, tokenizer)]
    lookalikes = {*folder.glob("shard-*"), *folder.glob("*.bin")}
    for path in sorted(lookalikes - {folder / file.path for file in files}):
        verdict.problems.append(f"{path} is not part of the build, yet a trainer's pattern would match it. Move it.")
    with progress_bar("verify", "B", sum(file.size for file in files)) as bar:

        def is_sound(file: StoredFile) -> bool:
            problem = damage_of(folder, file)
            if problem:
                verdict.problems.append(problem)
            bar.update(file.size)
            return problem is None

        if manifest.inputs and is_sound(manifest.inputs):
            with verdict.noting_damage():
                _check_listing(folder / manifest.inputs.path, manifest.inputs_digest)
        for shard in manifest.shards:
            sound = [is_sound(file) for file in (*shard.files, shard.table)]
            if all(sound):  # check the shard now, while its pages are still cached from hashing
                with verdict.noting_damage():
                    _check_build_shard(folder, manifest, shard, record, verdict)


def _disagreements(manifest: Manifest, tokenizer: "Tokenizer | None") -> Iterator[str]:
    ledger = manifest.counts()
    yield from (f"the ledger does not balance: {imbalance}" for imbalance in imbalances(ledger))
    counted = {"documents": ledger.documents_written, "tokens": ledger.tokens_written}
    for what in counted if manifest.dtype else ["documents"]:
        held = sum(getattr(shard, f"num_{what}") for shard in manifest.shards)
        shared = sum(getattr(share, f"num_{what}") for share in manifest.shares)
        if counted[what] != held:
            yield f"the ledger says that {counted[what]:,} {what} were written, but the shards hold {held:,}"
        if manifest.shares and shared != held:
            yield f"the shares add up to {shared:,} {what}, but the shards hold {held:,}"
    yield from _source_disagreements(manifest) if manifest.source_ledgers else ()
    if tokenizer and manifest.tokenizer and tokenizer.vocabulary != manifest.tokenizer.vocabulary:
        yield f"the build's tokenizer is {manifest.tokenizer.name}, and {tokenizer.name} has another vocabulary"


def _source_disagreements(manifest: Manifest) -> Iterator[str]:
    """Each source's ledger must balance and agree with its shares, and together they must make the build's."""
    ledgers, names = manifest.counts_by_source(), [source.name for source in manifest.sources]
    if set(manifest.source_ledgers or ()) != set(names):
        yield f"there are ledgers of {list(manifest.source_ledgers or ())}, but the sources are {names}"
    for name, ledger in ledgers.items():
        yield from (f"the ledger of {name} does not balance: {imbalance}" for imbalance in imbalances(ledger))
        for what in ("documents", "tokens"):
            shared = sum(getattr(share, f"num_{what}") for share in manifest.shares if share.source == name)
            if (written := ledger[f"{what}_written"]) != shared:
                yield f"the ledger of {name} says that {written:,} {what} were written, but its shares hold {shared:,}"
    whole, summed = manifest.counts(), total(ledgers.values())
    if differing := [count for count in whole if count != "facts" and whole[count] != summed[count]]:
        yield f"the sources' ledgers do not add up to the build's, in {', '.join(differing)}"


def _check_listing(path: Path, digest: str) -> None:
    hasher = hashlib.sha256()
    with open_decompressed(Storage(), File(path.name, str(path))) as content:
        while chunk := content.read(BUFFER_BYTES):
            hasher.update(chunk)
    if hasher.hexdigest() != digest:
        raise BuildError(f"{path} does not have the manifest's inputs_digest. Build again with --overwrite.")


def _check_build_shard(
    folder: Path, manifest: Manifest, listed: Shard, record: TokenizerRecord | None, verdict: Verdict
) -> None:
    for file in (*listed.files, listed.table):
        if file.path.endswith(".parquet"):
            with parquet_file(str(folder / file.path)) as parquet:
                if (num_rows := parquet.metadata.num_rows) != listed.num_documents:
                    raise BuildError(
                        f"{folder / file.path} has {num_rows:,} rows, but the manifest says {listed.num_documents:,}."
                    )
    if manifest.dtype is None:
        return
    shard = open_shard(folder, manifest, listed)
    verdict.checked("headers", "offsets")
    shard.check()
    if not np.array_equal(shard.table_lengths(), shard.lengths()):
        raise BuildError(f"The lengths in {shard.table} are not those of {shard.path}. {REPAIR}.")
    if record is None:
        return
    verdict.checked("id range", "separators")
    scan = scan_ids(shard, record.vocab_size, record.eos_id)
    for place, lacking in scan.lacking.items():
        if lacking.any() and len(wrong := np.flatnonzero(lacking & _documents_with(shard, manifest, place))):
            raise BuildError(f"{shard.path} has no EOS {place} document {wrong[0]:,}. {REPAIR}.")


def _documents_with(shard: StoredShard, manifest: Manifest, eos: str) -> Array:
    """Which documents come from a source that puts its EOS in that place."""
    names = strings(source.name for source in manifest.sources if source.eos == eos)
    with parquet_file(str(shard.table)) as file:
        sources = file.read(["source"], use_threads=False).column("source").cast(pa.string())
    return to_numpy(pc.is_in(sources, names).cast(pa.uint8()), bool)


def _checked_file(path: str, dtype: DTypeLike | None, verdict: Verdict) -> StoredShard:
    [shard] = open_files([path], dtype).shards
    verdict.num_files += 2 if shard.index else 1
    verdict.num_tokens += shard.num_tokens
    verdict.checked("sizes")
    if shard.format != "headerless":
        verdict.checked("headers")
    if shard.index:
        verdict.checked("offsets")
    shard.check()
    return shard


def _check_contents(shards: list[StoredShard], tokenizer: "Tokenizer", eos: str | None, verdict: Verdict) -> None:
    if not shards:
        return
    eos_id = None if eos == "none" else tokenizer.eos_id
    verdict.checked("id range")
    if eos_id is not None:
        verdict.checked("separators")
    remedy = f"Check that {tokenizer.name} is its tokenizer, or pass --eos none if it has no separators"
    has_eos = {}  # for each file without boundaries, whether it holds an EOS
    with progress_bar("verify", "B", sum(shard.num_tokens * shard.dtype.itemsize for shard in shards)) as bar:
        for shard in shards:
            with verdict.noting_damage():
                scan = scan_ids(shard, tokenizer.vocab_size, eos_id)
                if scan.lacking:
                    place = eos or min(("after", "before"), key=lambda each: scan.lacking[each].sum())
                    if len(wrong := np.flatnonzero(scan.lacking[place])):
                        raise DataError(
                            f"{shard.path} has no EOS ({eos_id}) {place} {len(wrong):,} of its documents, such as "
                            f"document {wrong[0]:,}. {remedy}."
                        )
                elif eos_id is not None and shard.num_tokens:
                    has_eos[shard.path] = scan.has_eos
            bar.update(shard.num_tokens * shard.dtype.itemsize)
    if not any(has_eos.values()):  # complain only if no file has an EOS, since one document may fill a shard
        verdict.problems += [f"{path} holds no EOS ({eos_id}) at all. {remedy}." for path in has_eos]


def _check_triples(shards: list[StoredShard], verdict: Verdict) -> list[list[str]]:
    """Check that the pairs of each prompt triple line up, and give the triples' paths."""
    indexes = {shard.path: shard.index for shard in shards if shard.index}
    triples = triples_among(indexes)
    for ids, *others in triples:
        for other in others:
            if not np.array_equal(indexes[ids].lengths(), indexes[other].lengths()):
                verdict.problems.append(f"The rows of {other} do not line up with {ids}. Write all three again.")
    return triples


def _check_eval_file(path: str, tokenizer: "Tokenizer | None", verdict: Verdict) -> None:
    examples = EvalFile(path)
    verdict.num_files += 1
    verdict.checked("sizes", "headers", "offsets")
    if tokenizer is not None:
        verdict.checked("id range")
    for index in range(len(examples)):
        _, context, completions = examples[index]
        ids = np.concatenate([context, *completions])
        verdict.num_tokens += len(ids)
        if tokenizer is not None:
            check_range(f"{path}, example {index:,},", ids, 0, tokenizer.vocab_size)
