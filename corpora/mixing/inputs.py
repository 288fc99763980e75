"""The builds that go into a mix, and the checks that they fit together."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from corpora.core.errors import DataError, OptionError, warn
from corpora.core.options import digest
from corpora.token_files.manifest import Manifest, SourceRecord, unused_name
from corpora.token_files.opening import open_build
from corpora.token_files.paths import absolute_places, build_folder, builds_in
from corpora.token_files.shard import StoredShard
from corpora.tokenization.record import TokenizerRecord


@dataclass(frozen=True)
class InputBuild:
    name: Any
    """As the user gave it."""
    folder: Path
    manifest: Manifest
    shards: tuple[StoredShard, ...]
    tokenizer: TokenizerRecord

    @classmethod
    def open(cls, name: Any) -> "InputBuild":
        """Of a folder that `--validation` made, only the train split is opened."""
        folder = build_folder(name)
        if folder is None:
            found = "is not a build" if Path(absolute_places(name)[0]).exists() else "does not exist"
            raise OptionError(
                f"{name} {found}, and mix takes the --out folders of `corpora build`. Other programs' token files "
                "become a build with `corpora convert --format parquet --tokenizer NAME`."
            )
        folder, *held_out = builds_in(folder)
        if held_out:
            warn(f"Only the train split of {name} is mixed. To mix its validation split, name {held_out[0]}.")
        stored = open_build(folder)
        assert stored.manifest is not None
        if not stored.num_tokens:
            raise DataError(f"{name} holds no tokens. Leave it out of the mix.")
        if stored.manifest.tokenizer is None:
            raise OptionError(
                f"{name} records no tokenizer, so its ids cannot be checked. "
                f"Record one with `corpora convert {name} --tokenizer NAME`."
            )
        return cls(name, folder, stored.manifest, stored.shards, stored.manifest.tokenizer)

    @property
    def num_tokens(self) -> int:
        return sum(shard.num_tokens for shard in self.manifest.shards)

    @property
    def num_documents(self) -> int:
        return sum(shard.num_documents for shard in self.manifest.shards)

    @property
    def label(self) -> str:
        """The name of its folder, which stands for it in the mix's manifest. No local path is stored there."""
        return self.folder.parent.name if self._is_split else self.folder.name

    def content_digest(self) -> str:
        return digest([file.sha256 for shard in self.manifest.shards for file in (*shard.files, shard.table)])

    def source_records(self) -> list[SourceRecord]:
        """Its sources. Held-out documents say so in their split, so that they are never published as training data."""
        if self._is_split and self.folder.name == "validation":
            return [msgspec.structs.replace(source, split="validation") for source in self.manifest.sources]
        return self.manifest.sources

    def eos_places(self) -> set[str]:
        """Where its sources put the EOS. A build that was converted from other files does not record that."""
        return {source.eos or self._first_eos_place() for source in self.manifest.sources}

    @property
    def _is_split(self) -> bool:
        return self.folder in builds_in(self.folder.parent)

    def _first_eos_place(self) -> str:
        shard = next(shard for shard in self.shards if shard.num_tokens)
        ids = shard.read(0, next(int(length) for length in shard.lengths() if length))
        return "after" if ids[-1] == self.tokenizer.eos_id else "before" if ids[0] == self.tokenizer.eos_id else "none"


def open_builds(names: Sequence[Any]) -> list[InputBuild]:
    """Open the builds, and refuse them unless their tokens mean the same."""
    builds = [InputBuild.open(name) for name in names]
    for folder, count in Counter(build.folder.resolve() for build in builds).items():
        if count > 1:
            raise OptionError(f"{folder} is named twice. Name it once, and give it a weight.")
    first = builds[0]
    for build in builds[1:]:
        if build.tokenizer.vocabulary != first.tokenizer.vocabulary:
            raise OptionError(
                "The builds have different tokenizers, so their ids mean different things: "
                f"{_tokenizer_of(first)}; {_tokenizer_of(build)}. Build them all with one --tokenizer."
            )
        if (build.eos_places(), build.tokenizer.eos_id) != (first.eos_places(), first.tokenizer.eos_id):
            raise OptionError(
                f"The builds separate their documents differently: {_eos_of(first)}; {_eos_of(build)}. "
                "Build them all with the same --eos and the same EOS token."
            )
    return builds


def mixed_sources(builds: Sequence[InputBuild]) -> list[list[SourceRecord]]:
    """Each build's sources as the mix records them. A name that several builds use gets the build's label before it."""
    uses = Counter(source.name for build in builds for source in build.manifest.sources)
    taken = {name for name, count in uses.items() if count == 1}

    def free_name(wanted: str) -> str:
        name = unused_name(wanted, taken)
        taken.add(name)
        return name

    return [
        [
            source if uses[source.name] == 1 else source.renamed(free_name(f"{build.label}/{source.name}"))
            for source in build.source_records()
        ]
        for build in builds
    ]


def _tokenizer_of(build: InputBuild) -> str:
    record = build.tokenizer
    return f"{build.name} with {record.name} (vocabulary {record.vocabulary[:8]}, {record.vocab_size:,} tokens)"


def _eos_of(build: InputBuild) -> str:
    return f"{build.name} has eos={' and '.join(sorted(build.eos_places()))} with the id {build.tokenizer.eos_id}"
