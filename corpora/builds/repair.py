"""Running a finished build again: check its inputs, and make its damaged shards anew."""

from pathlib import Path

import msgspec

from corpora.builds.comparison import UNNAMED_CHANGE, other_inputs
from corpora.builds.folder import write_listing
from corpora.builds.listing import Listing, changed_inputs, with_versions
from corpora.builds.parts import Parts, changed_under_us
from corpora.builds.sealing import Target, is_intact
from corpora.builds.stages import seal_shards
from corpora.core.errors import warn
from corpora.io.unfinished import MANIFEST_NAME
from corpora.jobs.executors import Executor
from corpora.token_files.manifest import LISTING_NAME, Manifest, Shard, damage_of, read_manifest


def repair(executor: Executor, parts: Parts, folders: list[Path], listing: Listing) -> list[Manifest]:
    """Return the manifests as they are afterwards. A shard is made from only the tasks that it spans."""
    manifests = [read_manifest(folder) for folder in folders]
    stops = parts.tasks.stops(manifests[0].taken or None)
    if parts.plan.version > 1:
        listing = _checked_listing(parts, list(stops), listing, folders[0], manifests[0])
    damaged = {
        Target.of(split, folder, shard.name, shard.cut, stops): shard
        for split, (folder, manifest) in enumerate(zip(folders, manifests, strict=True))
        for shard in manifest.shards
        if shard.cut and not is_intact(folder, shard, folder / MANIFEST_NAME)
    }
    for target in damaged:
        warn(f"{target.folder / target.name} is damaged, and is made again.")
    remade = {}
    for target, shard in seal_shards(executor, parts, list(damaged)).items():
        if _stable_fields(shard) != _stable_fields(damaged[target]):
            raise changed_under_us(parts.out)
        remade[target.folder, target.name] = shard
    repaired = []
    for folder, manifest in zip(folders, manifests, strict=True):
        inputs = manifest.inputs
        if inputs is None or damage_of(folder, inputs):
            inputs = write_listing(folder, listing, parts.folder)
        shards = [remade.get((folder, shard.name), shard) for shard in manifest.shards]
        repaired.append(msgspec.structs.replace(manifest, inputs=inputs, shards=shards))
    return repaired


def _checked_listing(parts: Parts, tasks: list[int], listing: Listing, folder: Path, manifest: Manifest) -> Listing:
    """The listing with the inputs' present versions, which must be those that the build holds."""
    parts.versions.load_hashes(parts.out)
    seen = parts.versions.current(tasks).values()
    listing = with_versions(listing, parts.versions.by_line(seen))
    if listing.digest != manifest.inputs_digest:
        raise other_inputs(parts.out, changed_inputs(folder / LISTING_NAME, listing) or [UNNAMED_CHANGE])
    parts.versions.save_hashes(parts.out, seen)
    return listing


def _stable_fields(shard: Shard) -> object:
    """What must stay the same when a shard is made again. Parquet's bytes are left out, as they vary with pyarrow."""
    return shard.num_documents, shard.num_tokens, [file for file in shard.files if not file.path.endswith(".parquet")]
