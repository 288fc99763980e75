"""What some token files hold, as a JSON value. It reads indexes and tables, and of the tokens only the samples."""

import dataclasses
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
from numpy.typing import DTypeLike

from corpora.core.accounting import Ledger
from corpora.core.documents import doc_id
from corpora.core.errors import OptionError, warn
from corpora.core.ragged import Array, offsets_of
from corpora.io.binary import chunks
from corpora.llmc.evalfiles import EvalFile
from corpora.token_files.decoding import can_decode, recorded_tokenizer, require_vocabulary
from corpora.token_files.documents import Separator, separator_of, starts_within
from corpora.token_files.manifest import Manifest, check_sizes, read_manifest
from corpora.token_files.opening import StoredTokens, open_build, open_files
from corpora.token_files.parquet import read_rows
from corpora.token_files.paths import (
    Paths,
    build_folder,
    builds_in,
    data_files,
    is_eval_file,
    refuse_file_flags,
    without_masks_and_labels,
)
from corpora.token_files.shard import StoredShard

if TYPE_CHECKING:
    from corpora.tokenization.tokenizer import Tokenizer

Report = dict[str, Any]
SAMPLE_TOKENS = 32
SAMPLE_CHARACTERS = 160


def inspect(
    paths: Paths,
    *,
    tokenizer: "Tokenizer | None" = None,
    dtype: DTypeLike | None = None,
    eos_id: int | None = None,
    eos: str | None = None,
    num_samples: int = 3,
) -> Report:
    """Counts, dtype, a histogram of document lengths, and the beginnings of evenly spaced documents.

    Files without boundaries have no documents to count, unless `eos_id` or `tokenizer` gives their separator; then all
    their tokens are read. A `--validation` folder gives the ledger of the whole, and a report for each of its `splits`.
    """
    if folder := build_folder(paths):
        refuse_file_flags(folder, dtype=dtype, eos_id=eos_id, eos=eos)
        builds = builds_in(folder)
        reports = {build.name: _of_build(build, tokenizer, num_samples) for build in builds}
        if len(builds) == 1:
            return reports[folder.name]
        train, validation = map(read_manifest, builds)
        held_out = validation.counts_by_source()
        by_source = {
            name: dict(_combined_ledger(each, held_out[name])) for name, each in train.counts_by_source().items()
        }
        return {**_combined_ledger(train.counts(), validation.counts()), "source_ledgers": by_source, "splits": reports}
    files = data_files(paths)
    if all(map(is_eval_file, files)):
        return _of_eval_files(files, tokenizer, num_samples)
    stored = open_files(without_masks_and_labels(files), dtype)
    separator = separator_of(stored, tokenizer.eos_id if tokenizer and eos_id is None else eos_id, eos)
    report = _of_tokens(stored, separator, tokenizer, num_samples)
    count = report["num_documents"]
    counts = {"documents_read": count, "documents_written": count, "documents_dropped": {}}
    return {**report, **counts, "tokens_written": stored.num_tokens}


def _length_summary(runs: Iterable[Array]) -> Report | None:
    """The least, mean and greatest of some lengths, and how many lie between each two powers of two."""
    buckets, extremes, num_tokens = np.zeros(65, np.int64), [], 0
    for lengths in filter(len, runs):
        buckets += np.bincount(np.frexp(lengths)[1], minlength=len(buckets))  # the exponent is the bit length
        extremes += [int(lengths.min()), int(lengths.max())]
        num_tokens += int(lengths.sum())
    if not extremes:
        return None
    least, most = min(extremes), max(extremes)
    histogram = [
        {"from": 2**bits // 2, "to": 2**bits - 1, "count": int(buckets[bits])}
        for bits in range(least.bit_length(), most.bit_length() + 1)
    ]
    return {"min": least, "mean": round(num_tokens / int(buckets.sum()), 1), "max": most, "histogram": histogram}


def _combined_ledger(train: Ledger, validation: Ledger) -> Ledger:
    """The ledger of both splits together.

    Each split's ledger counts everything that was read, and counts the other split's share as dropped. Those drops have
    a reason that only one of the ledgers has, so keep only the reasons that both have.
    """
    return dataclasses.replace(
        train,
        documents_written=train.documents_written + validation.documents_written,
        documents_dropped={why: n for why, n in train.documents_dropped.items() if why in validation.documents_dropped},
        tokens_written=train.tokens_written + validation.tokens_written,
        tokens_dropped={why: n for why, n in train.tokens_dropped.items() if why in validation.tokens_dropped},
    )


def _of_build(folder: Path, tokenizer: "Tokenizer | None", num_samples: int) -> Report:
    manifest = read_manifest(folder)
    if manifest.dtype is None:
        contents = _of_text(folder, manifest, num_samples)
    else:
        stored = open_build(folder)
        contents = _of_tokens(stored, None, _decoder(manifest, tokenizer) if num_samples else None, num_samples)
    recorded = ("format", "dtype", "format_version", "tokenizer", "settings", "sources", "shares")
    return {
        **contents,
        **{name: msgspec.to_builtins(getattr(manifest, name)) for name in recorded},
        **manifest.counts(),
        "source_ledgers": {name: dict(ledger) for name, ledger in manifest.counts_by_source().items()},
    }


def _decoder(manifest: Manifest, given: "Tokenizer | None") -> "Tokenizer | None":
    """A tokenizer that has the build's vocabulary, if one is at hand."""
    if given is not None:
        require_vocabulary(manifest.tokenizer, given)
    elif manifest.tokenizer is not None:
        try:
            return recorded_tokenizer(manifest.tokenizer)
        except OptionError as error:
            warn(f"Samples show ids. {error}")
    return given


def _of_tokens(
    stored: StoredTokens, separator: Separator | None, tokenizer: "Tokenizer | None", num_samples: int
) -> Report:
    stored.check()
    has_documents = separator is not None or stored.num_documents is not None
    runs = (lengths for shard in stored.shards for lengths in _lengths(shard, separator))
    lengths = _length_summary(runs) if has_documents else None
    num_documents = sum(bucket["count"] for bucket in lengths["histogram"]) if lengths else 0
    samples = _document_samples if stored.num_documents is not None else _token_samples
    return {
        "format": _distinct(shard.format for shard in stored.shards),
        "dtype": _distinct(shard.dtype.name for shard in stored.shards),
        "num_shards": len(stored.shards),
        "num_documents": num_documents if has_documents else None,
        "num_tokens": stored.num_tokens,
        "lengths": lengths,
        "samples": [_sample(*each, tokenizer) for each in samples(stored, num_samples)],
    }


def _lengths(shard: StoredShard, separator: Separator | None) -> Iterator[Array]:
    if shard.num_documents is not None:
        yield from (shard.lengths(*run) for run in chunks(shard.num_documents))
        return
    last = np.empty(0, np.int64)
    for run in chunks(shard.num_tokens):
        starts = np.concatenate([last, starts_within(shard, separator, *run)])
        yield np.diff(starts)
        last = starts[-1:]
    yield shard.num_tokens - last


def _spread(counts: list[int], num_samples: int) -> Iterator[tuple[int, int]]:
    """Evenly spaced items of several files, from the first on: each one's file, and its place there."""
    firsts = offsets_of(counts)
    wanted = min(num_samples, firsts.item(-1))
    for item in (firsts.item(-1) * number // wanted for number in range(wanted)):
        file = int(np.searchsorted(firsts, item, side="right")) - 1
        yield file, item - firsts.item(file)


def _document_samples(stored: StoredTokens, num_samples: int) -> Iterator[tuple[str, Array]]:
    for number, document in _spread([shard.num_documents or 0 for shard in stored.shards], num_samples):
        shard = stored.shards[number]
        start, stop = shard.offsets(document, document + 1).tolist()
        yield shard.origins([document])[0].doc_id, shard.read(start, min(stop, start + SAMPLE_TOKENS))


def _token_samples(stored: StoredTokens, num_samples: int) -> Iterator[tuple[str, Array]]:
    for number, start in _spread([shard.num_tokens for shard in stored.shards], num_samples):
        shard = stored.shards[number]
        yield f"{shard.name}, token {start:,}", shard.read(start, min(shard.num_tokens, start + SAMPLE_TOKENS))


def _sample(where: str, ids: Array, tokenizer: "Tokenizer | None") -> Report:
    text = tokenizer.decode(ids) if tokenizer and can_decode(tokenizer, ids) else None
    return {"where": where, "ids": ids.tolist(), "text": text}


def _of_text(folder: Path, manifest: Manifest, num_samples: int) -> Report:
    """A `--no-tokenizer` build."""
    check_sizes(folder, manifest)
    counts, samples = [shard.num_documents for shard in manifest.shards], []
    for number, document in _spread(counts, num_samples):
        shard = manifest.shards[number]
        [origin] = read_rows(str(folder / shard.table.path), np.array([document]))
        [row] = read_rows(str(folder / shard.files[0].path), np.array([document]))
        column = next((name for name in ("text", "raw_content") if isinstance(row.get(name), str)), None)
        text = row[column] if column else str(row)
        samples.append({"where": doc_id(origin["file"], origin["row"]), "ids": None, "text": text[:SAMPLE_CHARACTERS]})
    return {
        "num_shards": len(counts),
        "num_documents": sum(counts),
        "num_tokens": 0,
        "lengths": None,
        "samples": samples,
    }


def _of_eval_files(paths: list[str], tokenizer: "Tokenizer | None", num_samples: int) -> Report:
    files, samples = [EvalFile(path) for path in paths], []
    for number, index in _spread([len(file) for file in files], num_samples):
        label, context, completions = files[number][index]
        where = f"{Path(paths[number]).name}, example {index:,}"
        samples.append(_sample(where, np.concatenate([context, completions[label]]), tokenizer))
    labels = Counter(file[index].label for file in files for index in range(len(file)))
    return {
        "format": "llmc eval",
        "dtype": "uint16",
        "num_examples": labels.total(),
        "labels": dict(sorted(labels.items())),
        "lengths": _length_summary(file.lengths for file in files),
        "samples": samples,
    }


def _distinct(names: Iterable[str]) -> str:
    return ", ".join(sorted(set(names)))
