"""A tokenizer's files from the Hugging Face Hub, through the client's own cache."""

from contextlib import suppress
from pathlib import Path

from huggingface_hub import constants

from corpora.errors import NetworkError, OptionError
from corpora.tokenization.folders import SETTINGS_FILES, TOKENIZER_FILE

_FILES = (TOKENIZER_FILE, *SETTINGS_FILES)


def hub_folder(name: str, token: str | bool | None) -> Path | None:
    """The cache's folder with those of `_FILES` that the repository has, or None if it has no `tokenizer.json`."""
    folder = _cached(name) or _download(name, token)
    return folder if folder and (folder / TOKENIZER_FILE).is_file() else None


def _cached(name: str) -> Path | None:
    """The snapshot, if the cache knows of each file whether it exists.

    This reads the cache's documented layout, since importing the client's function for it takes a tenth of a second.
    """
    repository = _repository(name)
    try:
        commit = (repository / "refs" / "main").read_text()
    except (OSError, ValueError):
        return None
    places = (repository / "snapshots" / commit, repository / ".no_exist" / commit)
    return places[0] if all(any((place / file).is_file() for place in places) for file in _FILES) else None


def _download(name: str, token: str | bool | None) -> Path | None:
    from huggingface_hub import errors, hf_hub_download

    folder, absent = None, []
    for file in _FILES:
        try:
            folder = Path(hf_hub_download(name, file, token=token)).parent
        except errors.LocalEntryNotFoundError as error:
            # Without the Hub, what the cache holds is all there is, for `transformers` too.
            if not (_repository(name) / "snapshots").is_dir():
                raise _unreachable(name, error) from None
            # The client reports a mirror's 404, which lacks the Hub's error code, as if it had had no answer.
            if isinstance(error.__cause__, errors.HfHubHTTPError) and error.__cause__.response.status_code == 404:
                absent.append(file)
        except errors.EntryNotFoundError:
            if file == TOKENIZER_FILE:
                return None
            absent.append(file)
        except (errors.HFValidationError, errors.RepositoryNotFoundError):
            raise OptionError(
                f"The tokenizer {name!r} is no file or folder here, and no repository on the Hub that you may read. "
                "Check the name. For a gated or private one, accept its terms and run `hf auth login`."
            ) from None
        except OSError as error:
            raise _unreachable(name, error) from None
    if folder:
        _note_absent(_repository(name) / ".no_exist" / folder.name, absent)
    return folder


def _note_absent(marks: Path, files: list[str]) -> None:
    """The client does this itself only if the 404 names its commit, which a mirror's may not."""
    with suppress(OSError):  # A read-only cache costs the next start a few requests.
        for file in files:
            marks.mkdir(parents=True, exist_ok=True)
            (marks / file).touch()


def _repository(name: str) -> Path:
    return Path(constants.HF_HUB_CACHE, "models--" + name.replace("/", "--"))


def _unreachable(name: str, error: Exception) -> NetworkError:
    cause = str(error.__cause__ or error).strip().partition("\n")[0]
    return NetworkError(
        f"The tokenizer {name!r} is no file or folder here, and could not be fetched from the Hub: {cause} "
        "Check the name and the connection, or give the folder of a saved tokenizer."
    )
