"""A tokenizer's files from the Hugging Face Hub: all of one commit, and kept in the Hub client's own cache.

The commit's listing says which files exist, so a download that fails is never mistaken for a file that is absent.
"""

import re
from collections.abc import Iterable
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from huggingface_hub import constants

from corpora.core.errors import NetworkError, Offline, OptionError, Unreachable, warn
from corpora.io import hub, shared_answers
from corpora.io.retries import Transient, is_busy, quick_check, refused, retrying, seconds_to_wait
from corpora.tokenization.folders import SETTINGS_FILES, TOKENIZER_FILE

_MAIN_SETTINGS = "tokenizer_config.json"
# The main settings come last, because `_cached` may have to take them as the sign of a whole download.
_FILES_WE_READ = (TOKENIZER_FILE, *sorted(SETTINGS_FILES, key=lambda name: name == _MAIN_SETTINGS))
_FILES_TRANSFORMERS_READS = re.compile(
    r".*(token|vocab|merges|dict|tekken|emoji|normalizer|byte_maps|word_).*\.(json|txt)"
    r"|.*\.(model(\.v\w+)?|spm|codes|tokenizer|tiktoken|jinja)"
)
_REPOSITORY_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")


@dataclass(frozen=True)
class HubSnapshot:
    """One commit of a tokenizer's repository."""

    name: str
    commit: str
    files: list[str]
    """The names at the top of the repository."""
    token: hub.Token = field(repr=False)
    outage: NetworkError | None = None
    """Why the Hub cannot be asked for more files, if it cannot."""

    @property
    def folder(self) -> Path:
        return _cache_folder(self.name) / "snapshots" / self.commit

    def missing(self, wanted: Iterable[str]) -> list[str]:
        return [file for file in wanted if file in self.files and not (self.folder / file).is_file()]

    def fetch(self, wanted: Iterable[str]) -> None:
        """Put those of the `wanted` files that the commit has into `folder`."""
        for file in self.missing(wanted):
            if self.outage:
                raise _not_fetched(self.name, self.outage)
            url = hub.file_url(hub.HubRepo(self.name, "model"), self.commit, file)
            try:
                retrying(url, partial(_download, self.name, file, self.commit, self.token))
            except hub.NoSuchRepository:
                raise _not_found(self.name) from None
            except NetworkError as error:
                raise _not_fetched(self.name, error) from None

    def fetch_for_transformers(self) -> None:
        """Fetch the files that only `transformers` reads, such as `merges.txt`, so that it need not ask the Hub."""
        self.fetch(filter(_FILES_TRANSFORMERS_READS.fullmatch, self.files))


def hub_snapshot(name: str, token: hub.Token) -> HubSnapshot:
    """The newest commit, with its `tokenizer.json` and settings on disk. Without the Hub, a complete cached one."""
    if not _REPOSITORY_NAME.fullmatch(name):
        raise _not_found(name)
    repo, cached = hub.HubRepo(name, "model"), _cached(name)
    try:
        with quick_check() if cached else nullcontext():
            commit = hub.resolve(repo, token=token)
    except NetworkError as error:
        if cached is None:
            raise _not_found(name) if isinstance(error, hub.NoSuchRepository) else _not_fetched(name, error) from None
        if not isinstance(error, Offline):
            warn(f"The cached copy of the tokenizer {name} is used, though the Hub may have a newer one: {error}")
        return HubSnapshot(name, cached.commit, cached.files, token, error)
    files = shared_answers.lasting(
        _listing_key(name, commit), lambda: [entry.path for entry in hub.list_folder(repo, commit, token=token)]
    )
    snapshot = HubSnapshot(name, commit, files, token)
    snapshot.fetch(_FILES_WE_READ)
    if _cached_commit(name) != commit:
        # The client notes where `main` is only when it is asked for a file of that branch. Offline loads need that.
        with suppress(NetworkError, Transient, StopIteration):
            _download(name, next(file for file in _FILES_WE_READ if file in files), "main", token)
    return snapshot


def _cached(name: str) -> HubSnapshot | None:
    """The commit that `main` last stood for, if the cache holds all the files that we read of it."""
    if (commit := _cached_commit(name)) is None:
        return None
    files, repository = shared_answers.saved(_listing_key(name, commit)), _cache_folder(name)
    if files is None:
        # Another program, such as `transformers`, filled the cache. It fetches a tokenizer's files together.
        files = [path.name for path in (repository / "snapshots" / commit).glob("*")]
        if _MAIN_SETTINGS not in files and not (repository / ".no_exist" / commit / _MAIN_SETTINGS).exists():
            return None
    snapshot = HubSnapshot(name, commit, files, None)
    return None if snapshot.missing(_FILES_WE_READ) else snapshot


def _cached_commit(name: str) -> str | None:
    """This reads the cache's documented layout, since importing the client's function for it takes 0.1 seconds."""
    with suppress(OSError, ValueError):
        commit = (_cache_folder(name) / "refs" / "main").read_text().strip()
        return commit if hub.is_commit(commit) else None
    return None


def _cache_folder(name: str) -> Path:
    """Where the Hub's client keeps a model repository."""
    return Path(constants.HF_HUB_CACHE, "models--" + name.replace("/", "--"))


def _listing_key(name: str, commit: str) -> str:
    """Like the client's cache, it does not depend on which mirror of the Hub is asked."""
    return f"the files of the tokenizer {name} at {commit}"


def _download(name: str, file: str, revision: str, token: hub.Token) -> None:
    """Have the client fetch a file. Its errors are replaced with ours, since they may quote a signed address."""
    from huggingface_hub import errors, hf_hub_download

    try:
        hf_hub_download(name, file, revision=revision, token=token)
        return
    except Exception as error:  # the client lets the errors of its HTTP library through, whichever that is
        # It raises this one whenever it has no answer, which says nothing about whether the file exists.
        gave_up = isinstance(error, errors.LocalEntryNotFoundError)
        cause = error.__cause__ if gave_up and error.__cause__ else error
    response, url = getattr(cause, "response", None), hub.file_url(hub.HubRepo(name, "model"), revision, file)
    what = type(cause).__name__ if response is None else f"HTTP {response.status_code}"
    if isinstance(cause, errors.RepositoryNotFoundError):
        raise hub.NoSuchRepository(what)
    if isinstance(cause, OSError) and cause.errno and not gave_up:
        raise NetworkError(f"{file} cannot be saved in {constants.HF_HUB_CACHE} ({cause.strerror}).")
    if response is not None and response.status_code == 429:
        raise Transient(what, seconds_to_wait(429, response.headers))
    if response is not None and not is_busy(response.status_code):
        raise refused(url, what)
    raise Unreachable(f"{file} cannot be reached ({what}).") if gave_up else Transient(what)


def _not_found(name: str) -> OptionError:
    return OptionError(
        f"The tokenizer {name!r} is no file or folder here, and no repository on the Hub that you may read. "
        "Check the name. For a gated or private one, accept its terms and run `hf auth login`."
    )


def _not_fetched(name: str, error: NetworkError) -> NetworkError:
    return NetworkError(
        f"The tokenizer {name!r} is no file or folder here, the cache has no complete copy of it, and it could not be "
        f"fetched from the Hub: {error} You can also give the folder of a saved tokenizer."
    )
