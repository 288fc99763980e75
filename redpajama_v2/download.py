"""`corpora redpajama download`: a local mirror of a selection, which can be stopped and picked up within a file."""

from collections.abc import Iterator, Sequence
from itertools import islice
from multiprocessing.pool import ThreadPool
from pathlib import Path

from corpora.core.accounting import Ledger, count, total
from corpora.core.errors import OptionError, unknown, warn
from corpora.core.options import require_positive
from corpora.core.progress import progress_bar
from corpora.core.redaction import redact_url
from corpora.io.atomic import write_atomically
from corpora.io.locations import join
from corpora.io.storage import Storage
from corpora.jobs.workspace import locked, output_folder
from corpora.sources.base import SELECT_LESS, refuse_large_sizes
from redpajama_v2.catalog import MISSING_LISTS, SUFFIXES, Component, Group, Tag
from redpajama_v2.copying import Copier
from redpajama_v2.mirror import SAMPLE_LISTING, Mirror
from redpajama_v2.shard import LISTED_AS_MISSING
from redpajama_v2.source import RedPajama

DEFAULT_COMPONENTS = ("documents", "quality_signals", "duplicates")
_FILES_AT_ONCE = 4096  # a pool queues all that it is given, and a selection may have millions


def download(
    source: RedPajama, out: str | Path, *, workers: int, components: Sequence[str] = (), allow_large: bool = False
) -> Ledger:
    """Copy these components of `source` to `out`, `workers` files at a time. By default, all but `minhash`.

    A file gets its final name only after it has been checked by decoding all of it.
    """
    for component in components:
        if component not in SUFFIXES:
            raise unknown("component", component, SUFFIXES)
    if source.partition == "tail" and components and "documents" not in components:
        raise OptionError("The tail has nothing but documents. Add them to --components, or change --partition.")
    require_positive(workers=workers)
    out = output_folder(out)
    if source.is_local and Path(source.mirror.root).resolve() == out.resolve():
        raise OptionError("--out and --data-dir are the same folder. Name the mirror to copy from, and a new one.")
    copied = _available(source.mirror, components)
    if not (allow_large or source.is_local):
        refuse_large_sizes([(f"{source.name} train", source.typical_bytes(copied))], SELECT_LESS)
    num_files = sum(len(codes) * len(_in_group(group, copied)) for group, codes in source.units("train").groups)
    with locked(out):
        _write_lists(source, out)
        return total(_copy_files(source, copied, out, workers, num_files))


def _available(mirror: Mirror, asked: Sequence[str]) -> list[Component]:
    """The components to copy. One that the mirror lacks is refused if it was asked for, and else left out."""
    available = []
    for component in (each for each in SUFFIXES if each in (asked or DEFAULT_COMPONENTS)):
        if component == "documents" or not mirror.lacks(component):
            available.append(component)
        elif asked:
            raise OptionError(f"{redact_url(mirror.root)} has no {component}/. Leave it out of --components.")
        else:
            warn(f"{redact_url(mirror.root)} has no {component}/, so the copy has none.")
    return available


def _in_group(group: Group, components: list[Component]) -> list[Component]:
    """Those of `components` that a group has. The tail has only documents."""
    return [each for each in components if each == "documents" or group.partition != "tail"]


def _write_lists(source: RedPajama, out: Path) -> None:
    """Write the listings. They come before the files, so that an unfinished mirror gives errors and not less data."""

    def write(path: str, content: bytes) -> None:
        (out / path).parent.mkdir(exist_ok=True)
        write_atomically(out / path, content)

    for path in MISSING_LISTS.values():
        if (content := source.storage.read(join(source.mirror.lists_root, path))) is not None:
            write(path, content)
    tags = source.units("train")
    held = Mirror(Storage(), str(out), str(out)).offered([group for group, _ in tags.groups])
    for (group, codes), earlier in zip(tags.groups, held, strict=True):
        merged = sorted({*codes.tolist(), *([] if earlier is None else earlier.tolist())})
        write(group.listing, "".join(f"{group.tag(code)}\n" for code in merged).encode())
    if source.name == "sample":
        earlier_sample = (Storage().read(str(out / SAMPLE_LISTING)) or b"").decode().split()
        write(SAMPLE_LISTING, "".join(f"{tag}\n" for tag in sorted({*map(str, tags), *earlier_sample})).encode())


def _copy_files(
    source: RedPajama, components: list[Component], out: Path, workers: int, num_files: int
) -> Iterator[Ledger]:
    """Yield each file's counts as it ends."""
    copier = Copier(source.storage, out)
    files = ((tag, component) for tag in source.units("train") for component in _in_group(tag.group, components))
    # Use a ThreadPool, because a ThreadPoolExecutor would delay Ctrl-C until its threads had finished waiting to retry.
    with ThreadPool(workers) as pool, progress_bar("download", "file", num_files) as bar:
        try:
            while batch := list(islice(files, _FILES_AT_ONCE)):
                for ledger in pool.imap_unordered(lambda file: _copy(source, copier, *file), batch):
                    bar.update()
                    yield ledger
        finally:
            copier.stop.set()


def _copy(source: RedPajama, copier: Copier, tag: Tag, component: Component) -> Ledger:
    ledger, mirror = Ledger(), source.mirror
    if mirror.is_missing("documents", tag) or mirror.is_missing(component, tag):
        count(ledger.files_skipped, LISTED_AS_MISSING)
        return ledger
    file = mirror.file(component, tag)
    with source.reader(ledger).reading(file):
        copier.copy(file, ledger)
    return ledger
