"""One commit of a Hub repository as a file system, so that `hf://` patterns are matched as those of buckets are."""

from typing import Any

from fsspec import AbstractFileSystem

from corpora.io import hub


class HubFileSystem(AbstractFileSystem):
    """It only lists. Paths are those within the repository."""

    cachable = False

    def __init__(self, repo: hub.HubRepo, commit: str, token: hub.Token) -> None:
        super().__init__()
        self._repo, self._commit, self._token = repo, commit, token

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        if not (path := path.strip("/")):
            return _details(hub.HubEntry("", 0, None))
        if entry := hub.look_up(self._repo, self._commit, [path], self._token).get(path):
            return _details(entry)
        raise FileNotFoundError(path)

    def ls(self, path: str, detail: bool = True, **_: Any) -> list[Any]:
        entries = hub.list_folder(self._repo, self._commit, path.strip("/"), self._token)
        return [_details(entry) if detail else entry.path for entry in entries]

    def find(self, path: str, maxdepth: int | None = None, withdirs: bool = False, **_: Any) -> dict[str, Any]:
        """Always with details. One recursive listing takes fewer requests than a listing of each folder."""
        entries = hub.list_folder(self._repo, self._commit, path.strip("/"), self._token, recursive=maxdepth != 1)
        return {entry.path: _details(entry) for entry in entries if withdirs or entry.hash}


def _details(entry: hub.HubEntry) -> dict[str, Any]:
    kind = "file" if entry.hash else "directory"
    return {"name": entry.path, "size": entry.size, "type": kind, "version": entry.version}
