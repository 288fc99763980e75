"""Passwords, signatures and header values reach their own server and nothing else."""

import base64
import gzip
import logging
import shutil
import socket
import ssl
import subprocess
import sys
from pathlib import Path

import pytest
from kit.server import FileHandler, serve

from corpora import CorporaError, NetworkError
from corpora.cli.main import main
from corpora.io.storage import Storage

PASSWORD = "SECRET@SECRET/SECRET?SECRET"


def secret_address(server, name):
    return f"{server.url.replace('//', f'//user:{PASSWORD}@')}/{name}?sig=SECRET"


def all_causes(error):
    while error:
        yield repr(error)
        error = error.__cause__ or error.__context__


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("CORPORA_HTTP_RETRIES", "1")
    (tmp_path / "a.jsonl").write_text('{"text": "one"}\n')
    (tmp_path / "bad.jsonl").write_text('{"text": "one"}\n{"text": \n')
    return tmp_path


def test_an_unescaped_password_logs_in(root):
    with serve(root) as server:
        assert Storage().read(secret_address(server, "a.jsonl"))
    assert server.requests[0][1]["Authorization"] == "Basic " + base64.b64encode(f"user:{PASSWORD}".encode()).decode()


@pytest.mark.parametrize("fault", [403, 404, 500, (302, {"Location": "/a.jsonl?sig=SECRET"}), "closed", "bad header"])
def test_no_error_cause_or_log_line_holds_a_secret(root, fault, caplog):
    caplog.set_level(logging.DEBUG)
    storage = Storage(options={"headers": {"X-Key": "SECRET\n" if fault == "bad header" else "SECRET"}})
    with serve(root, fault=lambda name: fault) as server, socket.socket() as unlistening:
        if fault == "closed":
            unlistening.bind(("127.0.0.1", 0))
            server.url = f"http://127.0.0.1:{unlistening.getsockname()[1]}"
        for url in (secret_address(server, "a.jsonl"), f"zip://a.txt::{secret_address(server, 'a.zip')}"):
            with pytest.raises(CorporaError, match="127.0.0.1") as raised:
                storage.open(url)
            assert "SECRET" not in " ".join([*all_causes(raised.value), caplog.text])


@pytest.mark.parametrize(
    "command",
    [
        "build {a} --no-tokenizer --workers 1 --out out",
        "build {bad} --no-tokenizer --workers 1 --out out",
        "build {bad} --no-tokenizer --workers 1 --on-error skip --out out",
        "build {missing} --no-tokenizer --out out",
        "build c4 --data-dir {missing} --num-shards 1 --no-tokenizer --workers 1 --out out",
        "build {a} --no-tokenizer --workers {a} --out out",
        "plan {a} --no-tokenizer",
        "inspect {a}",
        "verify {a}",
        "redpajama download --data-dir {missing} --num-shards 1 --out out",
        "redpajama report --data-dir {missing} --num-shards 1 --out out",
        "redpajama dedup --data-dir {missing} --num-shards 1 --out out",
    ],
)
def test_no_command_shows_or_stores_a_secret(root, command, monkeypatch, capfd):
    monkeypatch.setattr("gc.set_threshold", lambda *_: None)
    with serve(root) as server:
        urls = {name: secret_address(server, f"{name}.jsonl") for name in ("a", "bad", "missing")}
        monkeypatch.setattr(sys, "argv", ["corpora", *command.format(**urls).split()])
        with pytest.raises(SystemExit):
            main()
    said = "".join(capfd.readouterr())
    assert "No such option" not in said
    assert "SECRET" not in said
    for path in filter(Path.is_file, Path().rglob("*")):
        assert b"SECRET" not in (gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes())


def test_headers_follow_a_redirect_only_on_their_own_server(root, monkeypatch):
    (root / "netrc").write_text("default login me password SECRET\n")
    monkeypatch.setenv("NETRC", str(root / "netrc"))
    with serve(root) as other:
        targets = {"first": "/second", "second": f"{other.url}/a.jsonl"}
        with serve(root, fault=lambda name: (302, {"Location": targets[name]})) as home:
            assert Storage(options={"headers": {"X-Key": "SECRET"}}).read(f"{home.url}/first")
    assert [headers["X-Key"] for _, headers in home.requests] == ["SECRET", "SECRET"]
    assert "Authorization" in home.requests[0][1]
    assert not {"X-Key", "Authorization"} & set(other.requests[0][1])


@pytest.mark.skipif(not shutil.which("openssl"), reason="makes a certificate with openssl")
@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"])
def test_either_variable_names_the_certificate_authority(root, variable, monkeypatch):
    request = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert -subj /CN=test"
    )
    subprocess.run([*request.split(), "-addext", "subjectAltName=IP:127.0.0.1"], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("cert", "key")

    class Secure(FileHandler):
        def setup(self):
            self.request = context.wrap_socket(self.request, server_side=True)
            super().setup()

    for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"):
        monkeypatch.delenv(name, raising=False)
    with serve(root, handler=Secure) as server:
        url = f"{server.url.replace('http', 'https')}/a.jsonl"
        with pytest.raises(NetworkError, match="certificate.*SSL_CERT_FILE"):
            Storage().read(url)
        monkeypatch.setenv(variable, str(Path("cert").resolve()))
        assert Storage().read(url)
