"""A dataset repository that we commit to, within the Hub's limits."""

import time
from collections.abc import Callable, Sequence
from typing import Any

from huggingface_hub import CommitOperationAdd, HfApi

from corpora.core.errors import Unreachable, warn
from corpora.export.client import HubBusy, call, call_once
from corpora.io.retries import retrying

MAX_OPERATIONS = 100
"""The most file operations that the Hub advises for one commit."""
_HOUR = 3600


class TargetRepository:
    """A dataset repository, which is created if it does not exist.

    `files` holds the paths in the latest commit that we know of.
    """

    def __init__(self, repo_id: str, *, private: bool) -> None:
        self._api = api = HfApi()
        url = call(lambda: api.create_repo(repo_id, repo_type="dataset", private=private or None, exist_ok=True))
        self.id, self.url = url.repo_id, str(url)
        self._where: dict[str, Any] = {"repo_id": self.id, "repo_type": "dataset"}
        self._commit_times: list[float] = []
        self._head: str | None = None
        self.files: set[str] = set()
        self.list_again()

    def list_again(self) -> None:
        self._head = None
        call(self._refresh)

    def send(self, additions: Sequence[CommitOperationAdd]) -> None:
        """Send large files ahead of their commit. The Hub skips content that it has."""
        call(lambda: self._api.preupload_lfs_files(**self._where, additions=additions))

    def commit(self, message: str, operations_for: Callable[[set[str]], list[Any]]) -> None:
        """Commit the operations that `operations_for` chooses, given the files that are there.

        The Hub refuses the commit if another came first. We then list the files and choose again. That also makes it
        safe to retry a commit whose reply was lost, and which may have succeeded.
        """
        last_status: int | None = 200

        def attempt() -> None:
            nonlocal last_status
            try:
                if last_status != 200:
                    call_once(self._refresh)
                if operations := operations_for(self.files):
                    self._commit(message, operations)
            except HubBusy as busy:
                last_status = busy.status
                raise

        while True:
            try:
                return retrying(self._api.endpoint, attempt)
            except Unreachable:
                if last_status != 429 or not self._wait_out_the_hour():
                    raise

    def _commit(self, message: str, operations: list[Any]) -> None:
        options = {**self._where, "commit_message": message, "parent_commit": self._head}
        self._head = call_once(lambda: self._api.create_commit(operations=operations, **options)).oid
        self._commit_times.append(time.monotonic())
        for operation in operations:
            path = operation.path_in_repo
            if isinstance(operation, CommitOperationAdd):
                self.files.add(path)
            else:
                self.files -= {name for name in self.files if name.startswith(path)} if operation.is_folder else {path}

    def _refresh(self) -> None:
        info = self._api.dataset_info(self.id, expand=["private", "sha"])
        if info.sha != self._head:
            self.files = set(self._api.list_repo_files(**self._where, revision=info.sha))
        self._head, self.is_private = info.sha, bool(info.private)

    def _wait_out_the_hour(self) -> bool:
        """Sleep until our oldest commit of the past hour is an hour old, and return True.

        The Hub limits the commits in an hour, and its refusal does not say when that hour ends. If we made no commit in
        the past hour, waiting may not help, so return False at once.
        """
        now = time.monotonic()
        recent = [when for when in self._commit_times if when > now - _HOUR]
        if not recent:
            return False
        seconds = recent[0] + _HOUR - now
        warn(f"The Hub takes no more commits for now. The upload goes on in {seconds / 60:.0f} minutes.")
        time.sleep(seconds)
        self._commit_times = recent[1:]
        return True
