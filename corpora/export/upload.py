"""Putting files and a card in a dataset repository, so that it loads either whole or not at all."""

import re
import tempfile
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, get_token
from huggingface_hub.utils import disable_progress_bars  # type: ignore[attr-defined]

from corpora.core.errors import NetworkError, Offline, OptionError, warn
from corpora.core.progress import progress_bar
from corpora.core.redaction import redact_url
from corpora.export.cards import UNFINISHED_CARD
from corpora.export.client import guarded_client
from corpora.export.repository import MAX_OPERATIONS, TargetRepository
from corpora.io.hub import is_offline

CARD_NAME = "README.md"
# The names of our data files. Earlier releases put them directly in `data/`.
DATA_NAME = re.compile(r"(data|data-\w+-[0-9a-f]{12}/\d{4,})/\w+-\d{5,}-of-\d{5,}-[0-9a-f]{12}-corpora\.parquet")
COMMIT_SECONDS = 300
"""A slow upload commits this often, so that an interruption costs little."""
BATCH_BYTES = 100_000_000
"""Small files are sent together up to this size, since each upload costs two of the Hub's rate-limited API calls."""


@dataclass(frozen=True)
class Publication:
    repo_id: str
    card: str
    files: dict[str, Callable[[Path], Path]]
    """For each path in the repository, a function that makes the file. The function gets a temporary path that it may
    write to, and returns the path of the file to upload."""


def upload(publication: Publication, *, private: bool = False) -> str:
    """Upload the files that the repository lacks, and return its address.

    A data file's name includes a digest of its content, so a file that is already there is skipped. The card names the
    files that load, so an earlier publication stays whole until its card is replaced, and its files are removed only
    after that. Files of other programs are never removed.
    """
    if is_offline():
        raise Offline("Publishing needs the Hub, but HF_HUB_OFFLINE is set. Unset it, or use --dry-run.")
    if get_token() is None:
        raise OptionError("Publishing needs a token that may write. Run `hf auth login`, or set HF_TOKEN.")
    disable_progress_bars()  # the client would draw one bar for each file
    with guarded_client():
        repository = TargetRepository(publication.repo_id, private=private)
        if private and not repository.is_private:
            raise OptionError(
                f"{repository.id} exists and is public. Make it private in its settings, or name another."
            )
        _check_existing_files(publication, repository.files)
        earlier = set(filter(DATA_NAME.fullmatch, repository.files)) - publication.files.keys()
        _add_files(repository, publication)
        if earlier:
            # List the files again, since a folder is deleted whole only if all of its files are unwanted.
            repository.list_again()
        while earlier & repository.files:
            repository.commit("Remove an earlier publication", partial(_deletions, earlier))
    return redact_url(repository.url)


def script_name(repo_id: str) -> str:
    return f"{repo_id.rpartition('/')[2]}.py"


def _check_existing_files(publication: Publication, present: set[str]) -> None:
    """Refuse to put a script and Parquet files in one repository, and warn before replacing someone else's card.

    `datasets` 4 and later load nothing from a repository that holds a script of the repository's name.
    """
    script = script_name(publication.repo_id)
    if script in publication.files and any(name.endswith(".parquet") for name in present):
        raise OptionError(f"{publication.repo_id} holds Parquet, which a script would hide. Name another repository.")
    if script in present and script not in publication.files:
        raise OptionError(
            f"{publication.repo_id} holds {script}, which would hide the data. Delete it, or name another."
        )
    if CARD_NAME in present and not _has_our_card(present) and script not in present:
        warn(f"The card of {publication.repo_id} is being replaced. The old one stays in the repository's history.")


def _has_our_card(present: set[str]) -> bool:
    return CARD_NAME in present and any(map(DATA_NAME.fullmatch, present))


def _add_files(repository: TargetRepository, publication: Publication) -> None:
    """Commit the missing files in groups, and the card with the last group."""
    missing = deque(name for name in publication.files if not _is_done(name, repository.files))
    total = len(publication.files)
    with progress_bar("upload", "file", total, done=total - len(missing)) as bar:
        while True:
            additions: list[CommitOperationAdd] = []
            room, deadline = MAX_OPERATIONS - 1, time.monotonic() + COMMIT_SECONDS  # one operation may be the card
            while missing and len(additions) < room and time.monotonic() < deadline:
                sent = _send_some(repository, publication, missing, room - len(additions))
                additions += sent
                bar.update(len(sent))
            if not missing:
                return repository.commit("Publish with llm-corpora", partial(_last_group, publication, additions))
            repository.commit("Add part of the data", partial(_earlier_group, additions))


def _send_some(
    repository: TargetRepository, publication: Publication, missing: deque[str], most: int
) -> list[CommitOperationAdd]:
    """Take files from `missing`, make them, and send them ahead of their commit, so that the disk holds few at once."""
    additions: list[CommitOperationAdd] = []
    paths: list[Path] = []
    with tempfile.TemporaryDirectory() as folder:
        num_bytes = 0
        while missing and len(additions) < most and num_bytes < BATCH_BYTES:
            name = missing.popleft()
            paths.append(publication.files[name](Path(folder, str(len(paths)))))
            additions.append(CommitOperationAdd(name, paths[-1]))
            num_bytes += paths[-1].stat().st_size
        repository.send(additions)
        for addition, path in zip(additions, paths, strict=True):
            if addition.path_or_fileobj:  # not sent, since the Hub takes small text files inside the commit
                addition.path_or_fileobj = path.read_bytes()
    return additions


def _earlier_group(additions: list[CommitOperationAdd], present: set[str]) -> list[Any]:
    """The operations of a commit that is not the last.

    A new repository also gets a card that names no real file. Without a card, `datasets` would load the partial data.
    """
    card = [] if _has_our_card(present) else [CommitOperationAdd(CARD_NAME, UNFINISHED_CARD.encode())]
    return [*_still_needed(additions, present), *card]


def _last_group(publication: Publication, additions: list[CommitOperationAdd], present: set[str]) -> list[Any]:
    if gone := publication.files.keys() - present - {each.path_in_repo for each in additions}:
        raise NetworkError(
            f"{min(gone)} was removed from {publication.repo_id} during the upload. "
            "Run the command again, once nobody else is publishing there."
        )
    return [*_still_needed(additions, present), CommitOperationAdd(CARD_NAME, publication.card.encode())]


def _still_needed(additions: list[CommitOperationAdd], present: set[str]) -> list[CommitOperationAdd]:
    return [each for each in additions if not _is_done(each.path_in_repo, present)]


def _is_done(name: str, present: set[str]) -> bool:
    return name in present and DATA_NAME.fullmatch(name) is not None


def _deletions(unwanted: set[str], present: set[str]) -> list[Any]:
    """One commit's worth of deletions. A top folder that holds only unwanted files takes a single operation."""
    shared = {name.partition("/")[0] for name in present - unwanted}
    paths = {name if (top := name.partition("/")[0]) in shared else f"{top}/" for name in unwanted & present}
    return [CommitOperationDelete(path) for path in sorted(paths)[:MAX_OPERATIONS]]
