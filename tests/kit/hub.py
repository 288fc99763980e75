"""A double of the Hugging Face Hub on loopback, for the real `huggingface_hub` and `datasets` clients.

    with fake_hub() as hub:                          # the clients of this process now talk to it
        sha = hub.seed("allenai/c4", folder)         # or {path: bytes}; also private=True, revision="v1"
        hub.seed("user/tok", folder, kind="model")   # seeding a branch again moves it; old commits stay
        load_dataset("allenai/c4", revision=sha, token=hub.token)
        corpora("publish", ..., env=hub.env)         # a subprocess, logged in; `hub.anonymous_env` is not
        hub.files("user/name")                       # {path: bytes}

It follows the Hub's `rate-limits.md` and `storage-limits.md`: see `Limits`. Files that end in `LFS_SUFFIXES` are behind
a signed redirect to `hub.cdn_url`, on another port. This process is not logged in: pass `token=hub.token` to upload, or
to read a private repository.
"""

import hashlib
import os
import tempfile
import threading
import time
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from kit.hub_server import TOKEN, USER, CdnHandler, HubHandler, front_matter  # noqa: F401
from kit.server import serve


@dataclass
class Limits:
    """The Hub's own figures. A test may lower them, as in `hub.limits.tree_page = 3`."""

    anonymous: dict = field(default_factory=lambda: {"api": 500, "resolvers": 3000})
    logged_in: dict = field(default_factory=lambda: {"api": 1000, "resolvers": 5000})
    window_seconds: int = 300
    tree_page: int = 1000
    link_seconds: int = 3600
    folder_files: int = 10_000
    commit_operations: int = 100
    commits_an_hour: int = 128


@dataclass
class Repo:
    private: bool = False
    gated: bool = False
    commits: dict = field(default_factory=dict)
    """sha, oldest first, to {path: bytes}."""
    refs: dict = field(default_factory=dict)
    trees: dict = field(default_factory=dict)
    """The listing of each commit that has been asked for, kept so that paging hashes each file once."""

    def commit(self, files, branch="main"):
        sha = hashlib.sha1(os.urandom(20)).hexdigest()
        self.commits[sha], self.refs[branch] = files, sha
        return sha


class Hub:
    """`requests` holds (path, headers) of each call, and `uploads` the hash of each large file that was sent.

    `counts` counts the calls under "api", "resolvers" and "cdn". The file host's paths are `cdn/HASH/NAME`.
    `fault(path)` may answer a call with a status, (status, headers), "drop" or "stall". With the last two the call
    takes effect and its reply is lost.
    """

    token, user = TOKEN, USER

    def __init__(self, url, cdn_url, cache):
        self.url, self.cdn_url, self.cache, self.limits = url, cdn_url, cache, Limits()
        self.repos, self.models, self.blobs, self.linked = {}, {}, {}, {}
        self.requests, self.counts, self.uploads, self.commit_times = [], Counter(), [], []
        self.fault = lambda path: None
        self._seconds_skipped, self._window_end, self._spent, self._lock = 0, 0, Counter(), threading.Lock()

    def seed(self, repo_id, files, *, private=False, revision="main", kind="dataset"):
        """Commit a folder, or {path: bytes}, as the whole content of a branch. Return the commit's hash."""
        if not isinstance(files, dict):
            paths = (path for path in Path(files).rglob("*") if path.is_file())
            files = {path.relative_to(files).as_posix(): path.read_bytes() for path in paths}
        repos = {"dataset": self.repos, "model": self.models}[kind]
        return repos.setdefault(repo_id, Repo(private)).commit(dict(files), revision)

    def files(self, repo_id, revision="main"):
        repo = self.repos[repo_id]
        return repo.commits[repo.refs.get(revision, revision)]

    def now(self):
        return time.time() + self._seconds_skipped

    def pass_time(self, seconds):
        """Move the Hub's clock on, which ends windows and expires signed addresses. It can stand in for `sleep`."""
        self._seconds_skipped += seconds

    def use_up_quotas(self, seconds):
        """Answer API and resolver calls with 429 for so many seconds."""
        self._window_end, self._spent = self.now() + seconds, Counter(self.limits.logged_in)

    def spend(self, bucket, is_logged_in):
        """Count a call. Return the quota, the calls that remain (below 0 if over it), and the window's seconds left."""
        with self._lock:
            now = self.now()
            if now >= self._window_end:
                self._window_end, self._spent = now + self.limits.window_seconds, Counter()
            self.counts[bucket] += 1
            self._spent[bucket] += 1
            quota = (self.limits.logged_in if is_logged_in else self.limits.anonymous)[bucket]
            return quota, quota - self._spent[bucket], self._window_end - now

    @property
    def anonymous_env(self):
        """The environment of a subprocess. As its proxy, the double also refuses any call to another host."""
        proxies = {"http_proxy": self.url, "https_proxy": self.url, "no_proxy": "127.0.0.1"}
        return {
            **{name: value for name, value in os.environ.items() if name != "HF_TOKEN"},
            **proxies,
            **{name.upper(): value for name, value in proxies.items()},
            "HF_ENDPOINT": self.url,
            "HF_HOME": self.cache,
            "HF_HUB_CACHE": self.cache,
        }

    @property
    def env(self):
        return {**self.anonymous_env, "HF_TOKEN": TOKEN}


@contextmanager
def fake_hub():
    """Yield a running `Hub`. Until the block ends, this process and those that it starts talk to no other."""
    import datasets.config
    from huggingface_hub import HfFileSystem, constants, hf_api

    with (
        tempfile.TemporaryDirectory() as cache,
        serve(None, handler=HubHandler) as server,
        serve(None, handler=CdnHandler) as cdn,
        pytest.MonkeyPatch.context() as patch,
    ):
        hub = server.hub = cdn.hub = Hub(server.url, cdn.url, cache)
        patch.delenv("HF_TOKEN", raising=False)
        for name in ("HF_ENDPOINT", "HF_HOME", "HF_HUB_CACHE"):
            patch.setenv(name, hub.env[name])
        patch.setattr(constants, "ENDPOINT", hub.url)
        patch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", hub.url + "/{repo_id}/resolve/{revision}/{filename}")
        patch.setattr(constants, "HF_HUB_CACHE", cache)
        patch.setattr(constants, "HF_ASSETS_CACHE", os.path.join(cache, "assets"))
        patch.setattr(constants, "HF_TOKEN_PATH", os.path.join(cache, "token"))
        patch.setattr(hf_api.api, "endpoint", hub.url)
        patch.setattr(datasets.config, "HF_ENDPOINT", hub.url)
        patch.setattr(datasets.config, "HUB_DATASETS_URL", hub.url + "/datasets/{repo_id}/resolve/{revision}/{path}")
        patch.setattr(datasets.config, "USE_PARQUET_EXPORT", False)
        HfFileSystem.clear_instance_cache()
        try:
            yield hub
        finally:
            HfFileSystem.clear_instance_cache()
