"""What we ask of the Hub, and how often."""

import pickle
import random
import subprocess
import sys
import time

import pytest
from huggingface_hub import constants
from kit.hub import fake_hub

from corpora import DataError, OptionError
from corpora.core.errors import Offline
from corpora.io import hub as api
from corpora.io import retries
from corpora.io.globs import look_up_addresses
from corpora.io.patterns import resolve_files
from corpora.io.storage import Storage

REPO, ROOT = api.HubRepo("team/web"), "hf://datasets/team/web"
LARGE = random.Random(0).randbytes(3_000_000)


@pytest.fixture
def hub(monkeypatch):
    monkeypatch.setattr(retries, "_quiet_until", {})
    with fake_hub() as hub:
        yield hub


def stamped(pattern, storage=None):
    storage = storage or Storage()
    return storage.stamped(resolve_files(storage, pattern))


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("", ["a.txt", "d/b c.txt", "d/e/f.txt"]),
        ("/*.txt", ["a.txt"]),
        ("/d", ["b c.txt", "e/f.txt"]),
        ("/d/b c.txt", ["b c.txt"]),
        ("/d/*/*.txt", ["f.txt"]),
        ("/**/f.txt", ["f.txt"]),
        ("@refs/convert/parquet/**", ["other.txt"]),
        ("@refs%2Fconvert%2Fparquet/*.txt", ["other.txt"]),
    ],
)
def test_patterns(hub, pattern, names):
    hub.seed(REPO.id, {"a.txt": b"a", "d/b c.txt": b"b", "d/e/f.txt": b"f"})
    hub.seed(REPO.id, {"other.txt": b"o"}, revision="refs/convert/parquet")
    hub.limits.tree_page = 2
    files = stamped(ROOT + pattern)
    assert [file.name for file in files] == names
    assert [Storage().read(file.url) for file in files] == [name.rpartition("/")[2][:1].encode() for name in names]


def test_a_run_reads_one_commit_and_the_next_sees_the_move(hub):
    hub.seed(REPO.id, {"a.txt": b"old", "b.txt": b"same"})
    before = stamped(ROOT, storage := Storage())
    hub.seed(REPO.id, {"a.txt": b"new", "b.txt": b"same"})
    assert pickle.loads(pickle.dumps(storage)).read(f"{ROOT}/a.txt") == b"old"
    assert [old.stamp == new.stamp for old, new in zip(before, stamped(ROOT), strict=True)] == [False, True]


def test_a_second_look_costs_one_request_and_none_at_a_commit(hub, monkeypatch):
    commit = hub.seed(REPO.id, {"a.txt": b"a", "b.txt": b"b"})
    stamps = [file.stamp for file in stamped(f"{ROOT}/*.txt")]
    hub.requests.clear()
    stamped(f"{ROOT}/*.txt")
    assert len(hub.requests) == 1
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert [file.stamp for file in stamped(f"{ROOT}@{commit}/*.txt")] == stamps
    for call in (lambda: stamped(ROOT), lambda: Storage().read(api.file_url(REPO, commit, "a.txt"))):
        with pytest.raises(Offline, match="HF_HUB_OFFLINE"):
            call()
    assert len(hub.requests) == 1


def test_listed_files_are_looked_up_together(hub):
    hub.seed(REPO.id, {f"{index}.txt": b"x" for index in range(40)})
    urls, storage = [f"{ROOT}/{index}.txt" for index in range(40)], Storage()
    look_up_addresses(storage, urls)
    assert len(stamped(urls, storage)) == 40
    assert len(hub.requests) == 2


def test_a_signed_redirect_is_used_until_it_expires(hub):
    hub.seed(REPO.id, {"a.parquet": LARGE}, private=True)
    with Storage(hub.token).open(f"{ROOT}/a.parquet") as file:
        for start in (2_500_000, 0, 1_000_000, 10, 2_000_000):
            file.seek(start)
            assert file.read(100) == LARGE[start : start + 100]
        assert hub.counts["resolvers"] == 1
        hub.pass_time(3601)
        file.seek(5)
        assert file.read() == LARGE[5:]
    assert hub.counts["resolvers"] == 2
    assert not any("Authorization" in headers for path, headers in hub.requests if path.startswith("cdn/"))


def test_a_used_up_quota_is_waited_out(hub, monkeypatch):
    commit = hub.seed(REPO.id, {"a.txt": b"a"})
    monkeypatch.setattr(time, "sleep", hub.pass_time)
    for call in (lambda: api.resolve(REPO) == commit, lambda: Storage().read(api.file_url(REPO, commit, "a.txt"))):
        retries._quiet_until.clear()
        hub.use_up_quotas(280)
        hub.requests.clear()
        assert call()
        assert len(hub.requests) == 2


def test_mistakes_are_named(hub):
    hub.seed(REPO.id, {"a.txt": b"a"})
    with pytest.raises(OptionError, match="no revision 'v9'"):
        stamped(f"{ROOT}@v9/a.txt")
    with pytest.raises(api.NoSuchRepository, match="team/wep"):
        stamped("hf://datasets/team/wep/a.txt")
    with pytest.raises(DataError, match="b.txt matches no file"):
        stamped(f"{ROOT}/b.txt")


def test_a_netrc_default_neither_replaces_the_token_nor_reaches_the_hub(hub, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login me password SECRET\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    hub.seed(REPO.id, {"a.parquet": b"a"})
    for token in (hub.token, None):
        assert Storage(token).read(f"{ROOT}/a.parquet") == b"a"
    assert {headers.get("Authorization") for _, headers in hub.requests} == {None, f"Bearer {hub.token}"}


def test_processes_that_start_together_share_the_request(hub):
    commit = hub.seed(REPO.id, {"a.txt": b"a"})
    code = "from corpora.io import hub; print(flush=True); input(); print(hub.resolve(hub.HubRepo('team/web')))"
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "env": hub.anonymous_env}
    ranks = [subprocess.Popen([sys.executable, "-c", code], **options) for _ in range(3)]
    for rank in ranks:
        rank.stdout.readline()
    for rank in ranks:
        print(file=rank.stdin, flush=True)
    assert [rank.communicate()[0].strip() for rank in ranks] == [commit] * 3
    assert len(hub.requests) == 1
