"""Every read-only call to the Hugging Face Hub's API.

The calls are made here and not through the Hub's client, so that they share the timeouts, retries and certificates of
all other requests. What a commit holds never changes, so those answers are kept on disk and asked for only once.
"""

import json
import os
import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import quote, unquote, urljoin

from huggingface_hub import constants

from corpora.core.errors import NetworkError, Offline, OptionError
from corpora.core.redaction import redact_url
from corpora.io import shared_answers
from corpora.io.retries import Transient, refused, retrying
from corpora.io.stamps import Version

if TYPE_CHECKING:
    import requests

Token = str | bool | None

PATHS_PER_REQUEST = 500
_COMMIT = re.compile("[0-9a-f]{40}")
_REPO = r"(?:(?P<kind>dataset|model|space)s/)?(?P<id>[^/@]+/[^/@]+)"
_HF_ADDRESS = re.compile(
    rf"hf://(?!buckets/){_REPO}(?:@(?P<revision>refs/convert/[\w-]+|refs/pr/\d+|[^/]+))?(?:/(?P<path>.*))?", re.DOTALL
)
_RESOLVE_PATH = re.compile(rf"/{_REPO}/resolve/(?P<revision>{_COMMIT.pattern})/(?P<path>[^?#]+)(\?download=true)?")


class NoSuchRepository(NetworkError):
    """The Hub has no repository of that name, or none that this user may read."""


class HubRepo(NamedTuple):
    id: str
    kind: str = "dataset"
    """Or "model", or "space"."""


class HubEntry(NamedTuple):
    """A file or a folder of a commit."""

    path: str
    size: int
    hash: str | None
    """The SHA-256 of a large file, git's hash of a small one, and None for a folder."""

    @property
    def version(self) -> Version:
        return Version(self.size, f"hub:{self.hash}")


class HubAddress(NamedTuple):
    repo: HubRepo
    revision: str | None
    path: str


def parse_address(url: str) -> HubAddress | None:
    """The parts of an `hf://` address, or of the Hub's own address of a file at a commit. None for any other."""
    if url.startswith("hf://"):
        match, decode = _HF_ADDRESS.fullmatch(url), str
    else:
        match, decode = is_on_hub(url) and _RESOLVE_PATH.fullmatch(url, len(_endpoint())), unquote  # type: ignore[assignment]
    if not match:
        return None
    repo = HubRepo(match["id"], match["kind"] or "model")
    return HubAddress(repo, match["revision"] and unquote(match["revision"]), decode(match["path"] or "").strip("/"))


def is_on_hub(url: str) -> bool:
    return url.startswith(f"{_endpoint()}/")


def is_commit(revision: str | None) -> bool:
    return bool(revision and _COMMIT.fullmatch(revision))


def page_url(repo: HubRepo) -> str:
    prefix = "" if repo.kind == "model" else f"{repo.kind}s/"
    return f"{_endpoint()}/{prefix}{repo.id}"


def file_url(repo: HubRepo, commit: str, path: str) -> str:
    return f"{page_url(repo)}/resolve/{commit}/{quote(path)}"


def resolve(repo: HubRepo, revision: str | None = None, token: Token = None) -> str:
    """The commit that a branch or tag stands for now. It costs one request, or none if `revision` is a commit."""
    if revision and is_commit(revision):
        return revision
    url = _api_url(repo, "revision", revision or "main")
    refuse_if_offline(url)

    def ask() -> str:
        answer, _ = _call(repo, revision, f"{url}?expand=sha", token)
        if not isinstance(answer, dict) or not is_commit(answer.get("sha")):
            raise _no_repository(repo, "no commit was named")
        return answer["sha"]

    return shared_answers.current(url, ask)


def list_folder(
    repo: HubRepo, commit: str, folder: str = "", token: Token = None, *, recursive: bool = False
) -> list[HubEntry]:
    """The files and folders in `folder`, or none if it does not exist. It costs a request for each 1,000."""
    first_page = _api_url(repo, "tree", commit) + (f"/{quote(folder, safe='')}" if folder else "")
    first_page += "?recursive=true" if recursive else ""

    def ask() -> list[HubEntry] | None:
        entries: list[HubEntry] = []
        url: str | None = first_page
        while url:
            page, url = _call(repo, commit, url, token)
            if page is None:
                return None
            entries += map(_entry, page)
        return entries

    return [HubEntry(*entry) for entry in shared_answers.lasting(first_page, ask) or ()]


def look_up(repo: HubRepo, commit: str, paths: Sequence[str], token: Token = None) -> dict[str, HubEntry]:
    """Those of `paths` that exist. It costs a request for each 500, however large their folders are."""
    url = _api_url(repo, "paths-info", commit)

    def ask(batch: Sequence[str]) -> list[HubEntry]:
        return [_entry(entry) for entry in _call(repo, commit, url, token, {"paths": batch})[0] or ()]

    batches = (paths[start : start + PATHS_PER_REQUEST] for start in range(0, len(paths), PATHS_PER_REQUEST))
    answers = (shared_answers.lasting(json.dumps([url, batch]), partial(ask, batch)) for batch in batches)
    return {entry[0]: HubEntry(*entry) for answer in answers for entry in answer}


def headers(token: Token) -> dict[str, str]:
    """The login for the Hub. `token` means what it means to the Hub's client."""
    if token is True or (token is None and not constants.HF_HUB_DISABLE_IMPLICIT_TOKEN):
        saved = _saved_token()
        if token and not saved:
            raise OptionError("token=True needs a saved token, and there is none. Run `hf auth login`.")
        token = saved
    return {"Authorization": f"Bearer {token.strip()}"} if isinstance(token, str) and token else {}


def is_offline() -> bool:
    return bool(constants.HF_HUB_OFFLINE)


def refuse_if_offline(url: str) -> None:
    if is_offline():
        raise Offline(
            f"{redact_url(url)} is on the Hub, and HF_HUB_OFFLINE forbids asking for it. Unset that variable."
        )


def gated(repo: HubRepo) -> NoSuchRepository:
    """The error for a repository whose terms the user has not accepted, or who is not logged in."""
    return NoSuchRepository(
        f"{repo.id} is gated. To get access, accept its terms at {redact_url(page_url(repo))}. Then run "
        "`hf auth login`, set HF_TOKEN or pass a token, which must be allowed to read gated repositories."
    )


def _saved_token() -> str | None:
    """Importing the client's `get_token` takes 80 ms, so it is skipped where it has no place to look."""
    variables = ("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HF_OIDC_RESOURCE", "COLAB_RELEASE_TAG")
    if not any(map(os.environ.get, variables)) and not os.path.exists(constants.HF_TOKEN_PATH):
        return None
    from huggingface_hub import get_token

    return get_token()


def _call(
    repo: HubRepo, revision: str | None, url: str, token: Token, form: Mapping[str, Any] | None = None
) -> tuple[Any, str | None]:
    """The answer and the address of the next page. A missing path gives an empty list, and a bare 404 gives None."""
    from corpora.io import http

    refuse_if_offline(url)
    login = headers(token)

    def attempt() -> tuple[Any, str | None]:
        with http.send(url, login, form=form, default_login=False) as response:
            content = http.guarded(url, lambda: response.content)
        if not response.ok:
            _check_absent(repo, revision, url, response)
            return ([] if "X-Error-Code" in response.headers else None), None
        try:
            answer = json.loads(content)
        except ValueError:
            raise Transient("the answer is not JSON") from None
        following = response.links.get("next", {}).get("url")
        if following and not is_on_hub(following := urljoin(url, following)):
            # A mirror passes on the real Hub's link. Stay with the mirror, which also keeps the token there.
            following = f"{url.partition('?')[0]}?{following.partition('?')[2]}"
        return answer, following

    return retrying(url, attempt)


def _check_absent(repo: HubRepo, revision: str | None, url: str, response: "requests.Response") -> None:
    """Raise unless a refusal means only that the path does not exist. A mirror's 404 may have no error code."""
    code = response.headers.get("X-Error-Code")
    if code == "RevisionNotFound":
        raise OptionError(f"{repo.id} on the Hub has no revision {revision or 'main'!r}. Name a branch, tag or commit.")
    if code == "GatedRepo":
        raise gated(repo)
    if code == "RepoNotFound" or response.status_code in (401, 403):
        raise _no_repository(repo, f"HTTP {response.status_code}")
    if response.status_code != 404 or (code is None and "/paths-info/" in url):
        raise refused(url, f"HTTP {response.status_code}")


def _no_repository(repo: HubRepo, cause: str) -> NoSuchRepository:
    return NoSuchRepository(
        f"{repo.id} is no {repo.kind} repository at {redact_url(_endpoint())} that you may read ({cause}). "
        "Check the name and the revision. For a gated or private one, accept its terms, and pass a token or run "
        "`hf auth login`."
    )


def _entry(entry: Mapping[str, Any]) -> HubEntry:
    file_hash = (entry.get("lfs") or entry)["oid"] if entry["type"] == "file" else None
    return HubEntry(entry["path"], entry.get("size", 0), file_hash)


def _api_url(repo: HubRepo, action: str, revision: str) -> str:
    return f"{_endpoint()}/api/{repo.kind}s/{quote(repo.id)}/{action}/{quote(revision, safe='')}"


def _endpoint() -> str:
    return constants.ENDPOINT.rstrip("/")
