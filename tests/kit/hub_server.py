"""How the double of the Hub answers requests. `kit.hub` holds its state, and says how to use it."""

import base64
import hashlib
import json
import math
import re
import time
from collections import Counter
from contextlib import suppress
from functools import lru_cache
from http.server import BaseHTTPRequestHandler
from pathlib import PurePosixPath
from urllib.parse import parse_qs, quote, unquote, urlencode, urlsplit

import yaml

TOKEN = "hf_LoopbackDoubleOnly0123456789"
USER = "user"
DATE = "2025-01-01T00:00:00.000Z"
LFS_SUFFIXES = (".parquet", ".arrow", ".gz", ".zst", ".bin", ".model")


class Refusal(Exception):
    """Its arguments are the status, and the Hub's error code."""


class Handler(BaseHTTPRequestHandler):
    """What the Hub and its file host share: recording each request, faults, and byte ranges."""

    def do_GET(self):
        self.hub, url = self.server.hub, urlsplit(self.path)
        self.query, self.body = parse_qs(url.query), self.rfile.read(int(self.headers.get("Content-Length", 0)))
        name = unquote(url.path).lstrip("/")
        self.hub.requests.append((name, dict(self.headers)))
        self.fault, self.rate_headers = self.hub.fault(name), {}
        if isinstance(self.fault, int | tuple):
            return self.answer(*(self.fault if isinstance(self.fault, tuple) else (self.fault, {})))
        try:
            result = self.route(url.path.lstrip("/"))
        except Refusal as refusal:
            status, code = refusal.args
            headers = {"X-Error-Code": code, "X-Error-Message": code, "Content-Type": "application/json"}
            return self.answer(status, headers, json.dumps({"error": code}).encode())
        return None if result is None else self.answer_json(result)

    do_HEAD = do_POST = do_PUT = do_GET

    def answer_json(self, result, headers=None):
        self.answer(200, {"Content-Type": "application/json", **(headers or {})}, json.dumps(result).encode())

    def answer_file(self, data, headers):
        headers, size = {**headers, "Accept-Ranges": "bytes"}, len(data)
        wanted = re.fullmatch(r"bytes=(\d*)-(\d*)", self.headers.get("Range", ""))
        if not wanted:
            return self.answer(200, headers, data, is_file=True)
        start = int(wanted[1]) if wanted[1] else max(size - int(wanted[2]), 0)
        stop = min(int(wanted[2]) + 1, size) if wanted[1] and wanted[2] else size
        if start >= size:
            return self.answer(416, {"Content-Range": f"bytes */{size}"})
        headers["Content-Range"] = f"bytes {start}-{stop - 1}/{size}"
        return self.answer(206, headers, memoryview(data)[start:stop], is_file=True)

    def answer(self, status, headers, body=b"", *, is_file=False):
        """A "drop" or "stall" cuts a download off half way, and any other reply before its first byte."""
        is_cut = self.fault in ("drop", "stall")
        with suppress(ConnectionError):
            if not is_cut or (is_file and self.command == "GET"):
                self.send_response(status)
                for name, value in {**self.rate_headers, **headers, "Content-Length": len(body)}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                if self.command != "HEAD":
                    self.wfile.write(body[: len(body) // 2] if is_cut else body)
            time.sleep(2 if self.fault == "stall" else 0)

    def log_message(self, *args):
        pass


class CdnHandler(Handler):
    """Serves large files to whoever has a signed address that has not expired."""

    def route(self, path):
        self.hub.counts["cdn"] += 1
        _, oid, _ = path.split("/", 2)
        expires = int(self.query.get("Expires", [0])[0])
        if self.query.get("Signature") != [signature(oid, expires)] or expires <= self.hub.now():
            return self.answer(403, {})
        # The file host has its own ETag, which is not the hash that the Hub gives.
        return self.answer_file(self.hub.linked[oid], {"ETag": f'"{oid[::-1][:32]}"'})


class HubHandler(Handler):
    REPO = r"(?P<repo>[^/]+(/[^/]+)??)"  # a few old repositories, such as gpt2, have no owner
    API = rf"api/(?P<kind>dataset|model)s/{REPO}"
    ROUTES = (
        ("api/whoami-v2", "whoami"),
        ("api/repos/create", "create"),
        ("api/validate-yaml", "validate"),
        (rf"{API}/tree/(?P<revision>[^/]+)/?(?P<path>.*)", "tree"),
        (rf"{API}/paths-info/(?P<revision>.+)", "paths_info"),
        (rf"{API}/commits/(?P<revision>.+)", "history"),
        (rf"{API}/refs", "refs"),
        (rf"{API}/branch/(?P<branch>.+)", "branch"),
        (rf"{API}/preupload/(?P<revision>.+)", "preupload"),
        (rf"{API}/commit/(?P<revision>.+)", "commit"),
        (rf"{API}(/revision/(?P<revision>.+))?", "info"),
        (rf"(?P<kind>dataset)s/{REPO}\.git/info/lfs/objects/batch", "lfs_batch"),
        (rf"((?P<kind>dataset)s/)?{REPO}/resolve/(?P<revision>[^/]+)/(?P<path>.+)", "resolve"),
        (r"lfs/(?P<oid>\w+)", "lfs_put"),
    )
    WRITES = ("whoami", "create", "branch", "preupload", "commit", "lfs_batch")

    def route(self, path):
        found = next(((match, name) for route, name in self.ROUTES if (match := re.fullmatch(route, path))), None)
        if found is None:
            raise Refusal(404, "RepoNotFound")
        parts = {key: unquote(value) for key, value in found[0].groupdict().items() if value is not None}
        is_logged_in = self.headers.get("Authorization") == f"Bearer {TOKEN}"
        if found[1] != "lfs_put":  # uploads go to a storage host, which has no quota
            self.charge("resolvers" if found[1] == "resolve" else "api", is_logged_in)
        if found[1] in self.WRITES and not is_logged_in:
            raise Refusal(401, "Invalid credentials in Authorization header")
        if "repo" in parts:
            self.repo_id, self.revision = parts.pop("repo"), parts.pop("revision", "main")
            repos = self.hub.repos if parts.pop("kind", "model") == "dataset" else self.hub.models
            self.repo = repos.get(self.repo_id)
            if self.repo is None or (self.repo.private and not is_logged_in):
                raise Refusal(404 if is_logged_in else 401, "RepoNotFound")
            self.sha = self.repo.refs.get(self.revision, self.revision)
            if self.sha not in self.repo.commits:
                raise Refusal(404, "RevisionNotFound")
            self.files = self.repo.commits[self.sha]
        return getattr(self, found[1])(**parts)

    def charge(self, bucket, is_logged_in):
        """Count the request against its quota. A 429 has a RateLimit header, and no Retry-After."""
        quota, remaining, seconds = self.hub.spend(bucket, is_logged_in)
        self.rate_headers = {
            "RateLimit": f'"{bucket}";r={max(remaining, 0)};t={math.ceil(seconds)}',
            "RateLimit-Policy": f'"fixed window";"{bucket}";q={quota};w={self.hub.limits.window_seconds}',
        }
        if remaining < 0:
            raise Refusal(429, "Too Many Requests")

    def whoami(self):
        return {"type": "user", "name": USER, "orgs": [], "auth": {"accessToken": {"role": "write"}}}

    def create(self):
        wanted = json.loads(self.body)
        repo_id = f"{wanted.get('organization') or USER}/{wanted['name']}"
        result = {"url": f"{self.hub.url}/datasets/{repo_id}"}
        if repo_id in self.hub.repos:
            return self.answer(409, {}, json.dumps(result).encode())
        private = wanted.get("private") or wanted.get("visibility") == "private"
        self.hub.seed(repo_id, {".gitattributes": b"*.parquet filter=lfs\n"}, private=private)
        return result

    def validate(self):
        try:
            front_matter(json.loads(self.body)["content"])
        except yaml.YAMLError as error:
            return self.answer(400, {}, json.dumps({"errors": [{"message": str(error)}]}).encode())
        return {}

    def info(self):
        siblings = [{"rfilename": path} for path in self.files]
        if "blobs" in self.query:
            entries = self.entries()
            for sibling in siblings:
                entry = entries[sibling["rfilename"]]
                sibling.update(size=entry["size"], blobId=entry["oid"])
                if lfs := entry.get("lfs"):
                    sibling["lfs"] = {"sha256": lfs["oid"], "size": lfs["size"], "pointerSize": lfs["pointerSize"]}
        return {
            "id": self.repo_id,
            "sha": self.sha,
            "private": self.repo.private,
            "lastModified": DATE,
            "siblings": siblings,
            "cardData": front_matter(self.files.get("README.md", b"").decode()),
        }

    def entries(self):
        if self.sha not in self.repo.trees:
            self.repo.trees[self.sha] = tree_entries(self.files, self.sha)
        return self.repo.trees[self.sha]

    def tree(self, path):
        entries, prefix = self.entries(), f"{path.rstrip('/')}/" if path else ""
        below = [name for name in entries if name.startswith(prefix)]
        if path and not below:
            raise Refusal(404, "EntryNotFound")
        is_recursive = self.query.get("recursive", [""])[0].lower() in ("true", "1")
        names = [name for name in below if is_recursive or "/" not in name.removeprefix(prefix)]
        start = int(self.query.get("cursor", [0])[0])
        stop = start + self.hub.limits.tree_page
        query = urlencode({**self.query, "cursor": [stop]}, doseq=True)
        link = {"Link": f'<{self.hub.url}{urlsplit(self.path).path}?{query}>; rel="next"'} if stop < len(names) else {}
        return self.answer_json([entries[name] for name in names[start:stop]], link)

    def paths_info(self):
        asked = json.loads(self.body) if self.body.startswith(b"{") else parse_qs(self.body.decode())
        entries = self.entries()
        return [entries[path] for path in asked.get("paths", []) if path in entries]

    def history(self):
        details = {"authors": [], "date": DATE, "title": "Commit", "message": ""}
        shas = list(self.repo.commits)
        return [{"id": sha, **details} for sha in shas[shas.index(self.sha) :: -1]]

    def refs(self):
        refs = [
            {"name": name, "ref": f"refs/heads/{name}", "targetCommit": sha} for name, sha in self.repo.refs.items()
        ]
        return {"branches": refs, "converts": [], "tags": [], "pullRequests": []}

    def branch(self, branch):
        self.repo.refs.setdefault(branch, self.sha)
        return {}

    def resolve(self, path):
        # Anyone may list a gated repository and read its card, but not its other files.
        if self.repo.gated and path != "README.md" and self.headers.get("Authorization") != f"Bearer {TOKEN}":
            raise Refusal(401, "GatedRepo")
        if path not in self.files:
            return self.answer(404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": self.sha})
        data = self.files[path]
        oid, headers = etag(path, data), {"X-Repo-Commit": self.sha}
        if not path.endswith(LFS_SUFFIXES):
            return self.answer_file(data, {**headers, "ETag": f'"{oid}"'})
        self.hub.linked[oid] = data
        expires = int(self.hub.now()) + self.hub.limits.link_seconds
        signed = f"{self.hub.cdn_url}/cdn/{oid}/{quote(path)}?Expires={expires}&Signature={signature(oid, expires)}"
        return self.answer(
            302, {**headers, "Location": signed, "X-Linked-ETag": f'"{oid}"', "X-Linked-Size": len(data)}
        )

    def preupload(self):
        return {
            "files": [
                {
                    "path": path,
                    "uploadMode": "lfs" if path.endswith(LFS_SUFFIXES) else "regular",
                    "shouldIgnore": False,
                    "oid": etag(path, self.files[path]) if path in self.files else None,
                }
                for path in (file["path"] for file in json.loads(self.body)["files"])
            ]
        }

    def lfs_batch(self):
        objects = json.loads(self.body)["objects"]
        for each in objects:
            if each["oid"] not in self.hub.blobs:
                each["actions"] = {
                    "upload": {"href": f"{self.hub.url}/lfs/{each['oid']}?Signature={signature(each['oid'], 0)}"}
                }
        return {"transfer": "basic", "objects": objects}

    def lfs_put(self, oid):
        if hashlib.sha256(self.body).hexdigest() != oid:
            raise Refusal(400, "BadDigest")
        self.hub.blobs[oid] = self.body
        self.hub.uploads.append(oid)
        return {}

    def commit(self):
        files, limits, lines = dict(self.files), self.hub.limits, list(map(json.loads, self.body.splitlines()))
        if sum(when > self.hub.now() - 3600 for when in self.hub.commit_times) >= limits.commits_an_hour:
            raise Refusal(429, f"You have exceeded the rate limit for commits ({limits.commits_an_hour} per hour)")
        if len(lines) - 1 > limits.commit_operations:  # the first line is the header
            raise Refusal(413, "Too many operations in one commit")
        for line in lines:
            kind, value = line["key"], line["value"]
            if kind == "header" and value.get("parentCommit", self.sha) != self.sha:
                raise Refusal(412, "A commit has happened since")
            if kind == "file":
                files[value["path"]] = base64.b64decode(value["content"])
            elif kind == "lfsFile":
                files[value["path"]] = self.hub.blobs[value["oid"]]
            elif kind == "deletedFile" and files.pop(value["path"], None) is None:
                raise Refusal(404, "EntryNotFound")
            elif kind == "deletedFolder":
                prefix = value["path"].rstrip("/") + "/"
                if not any(path.startswith(prefix) for path in files):
                    raise Refusal(404, "EntryNotFound")
                files = {path: data for path, data in files.items() if not path.startswith(prefix)}
        if max(Counter(path.rpartition("/")[0] for path in files).values(), default=0) > limits.folder_files:
            raise Refusal(400, f"Each directory in your git repo can only contain up to {limits.folder_files} files")
        self.hub.commit_times.append(self.hub.now())
        sha = self.repo.commit(files, self.revision)
        return {"commitUrl": f"{self.hub.url}/datasets/{self.repo_id}/commit/{sha}", "commitOid": sha}


def tree_entries(files, sha):
    folders = {str(parent) for path in files for parent in PurePosixPath(path).parents} - {"."}
    entries = {path: {"type": "directory", "oid": "0" * 40, "size": 0} for path in folders}
    for path, data in files.items():
        entries[path] = {"type": "file", "oid": git_oid(data), "size": len(data)}
        if path.endswith(LFS_SUFFIXES):
            entries[path]["lfs"] = {"oid": etag(path, data), "size": len(data), "pointerSize": 130}
    last = {"id": sha, "title": "Commit", "date": DATE}
    return {path: {"path": path, "lastCommit": last, **entries[path]} for path in sorted(entries)}


def signature(oid, expires):
    return "SIGNED" + hashlib.sha256(f"{oid} {expires}".encode()).hexdigest()[:16]


def front_matter(card):
    """The YAML at the top of a card."""
    found = re.match(r"\s*---\r?\n(.*?)\r?\n---", card, re.DOTALL)
    return (yaml.safe_load(found[1]) or {}) if found else {}


def git_oid(data):
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


@lru_cache(64)
def etag(path, data):
    return hashlib.sha256(data).hexdigest() if path.endswith(LFS_SUFFIXES) else git_oid(data)
