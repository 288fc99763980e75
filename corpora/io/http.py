"""Sending one HTTP request: logins, redirects and certificates. No error or log line from here quotes a secret."""

import logging
import os
import re
import threading
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, TypeVar
from urllib.parse import unquote, unquote_to_bytes, urljoin, urlsplit

import requests
import urllib3

from corpora.core.errors import CorporaError, Unreachable
from corpora.core.redaction import redact_url, split_login
from corpora.io.retries import Transient, is_busy, keep_quiet, refused, seconds_to_wait, timeout_seconds, wait_for_turn

T = TypeVar("T")

MAX_REDIRECTS = 20
MAX_CONNECTIONS = 32
_TRANSIENT = (
    requests.ConnectionError,
    requests.Timeout,
    requests.exceptions.ChunkedEncodingError,
    requests.exceptions.ContentDecodingError,
    urllib3.exceptions.HTTPError,
    ConnectionError,
    TimeoutError,
)
_sending = threading.local()


def send(
    url: str,
    private_headers: Mapping[str, str],
    headers: Mapping[str, str] | None = None,
    *,
    form: Mapping[str, Any] | None = None,
    default_login: bool = True,
) -> requests.Response:
    """GET `url`, or POST `form` to it, and return the last reply of any redirects, with its body unread.

    `private_headers` and the login in `url` go only to that host and port, while `headers` follow every redirect.
    `default_login` allows the `default` entry of a netrc file, again only for that host.
    A busy server or a broken connection raises `Transient`.
    """
    return guarded(url, lambda: _follow(url, private_headers, headers or {}, form, default_login))


def guarded(url: str, action: Callable[[], T]) -> T:
    """Call the HTTP library, and replace its errors with ours, since they quote whole addresses and header values."""
    failure: Exception
    _sending.active = True
    try:
        return action()
    except CorporaError:
        raise
    except _TRANSIENT as error:
        failure = Transient(type(error).__name__)
        if "CERTIFICATE_VERIFY_FAILED" in str(error):  # requests keeps the ssl module's error only as text
            failure = Unreachable(
                f"{redact_url(url)}: the server's certificate is not trusted. "
                "Set SSL_CERT_FILE to a file with the certificate of the authority that signed it."
            )
    except (OSError, ValueError) as error:
        failure = refused(url, f"the request cannot be sent ({type(error).__name__})")
    finally:
        _sending.active = False
    raise failure


def same_server(url: str, other: str) -> bool:
    """Whether `other` has the host and port of `url`, or only moves it from HTTP to HTTPS."""
    return not _session(os.getpid()).should_strip_auth(split_login(url)[0], other)


def _follow(
    url: str,
    private_headers: Mapping[str, str],
    headers: Mapping[str, str],
    form: Mapping[str, Any] | None,
    default_login: bool,
) -> requests.Response:
    address, login = split_login(url)
    history: list[requests.Response] = []
    while len(history) <= MAX_REDIRECTS:
        is_home = same_server(url, address)
        sent = requests.structures.CaseInsensitiveDict({**private_headers, **headers} if is_home else headers)
        host = urlsplit(address).netloc
        wait_for_turn(host)
        response = _session(os.getpid()).request(
            "GET" if form is None else "POST",
            address,
            data=form,
            headers=sent,
            auth=_auth(address, login if is_home else "", "Authorization" in sent, default_login and is_home),
            stream=True,
            allow_redirects=False,
            timeout=timeout_seconds(),
            verify=_certificates(),
        )
        if is_busy(response.status_code):
            response.close()
            seconds = seconds_to_wait(response.status_code, response.headers)
            keep_quiet(host, seconds)
            raise Transient(f"HTTP {response.status_code}", seconds)
        if not response.is_redirect:
            response.history = history
            return response
        response.close()
        history.append(response)
        address = urljoin(address, _session(os.getpid()).get_redirect_target(response))
    raise refused(url, f"more than {MAX_REDIRECTS} redirects")


def _auth(address: str, login: str, has_authorization: bool, default_login: bool) -> Any:
    """The `auth` for requests. Given None, requests would let a netrc entry replace the Authorization header."""
    if login := login or split_login(address)[1]:
        user, _, password = login.partition(":")
        return requests.auth.HTTPBasicAuth(_login_bytes(user), _login_bytes(password))
    entry = None if has_authorization else requests.utils.get_netrc_auth(address)
    # The default entry is what the file gives for a host that it cannot name.
    if entry and (default_login or entry != requests.utils.get_netrc_auth("http://default.invalid")):
        return entry
    return lambda request: request


def _login_bytes(text: str) -> bytes:
    """Latin-1, as requests encodes a login, and UTF-8 for the characters that Latin-1 lacks."""
    try:
        return unquote(text).encode("latin-1")
    except UnicodeEncodeError:
        return unquote_to_bytes(text)


def _certificates() -> str | bool:
    """requests reads REQUESTS_CA_BUNDLE and the Hub client reads SSL_CERT_FILE. Here either is enough."""
    paths = (os.environ.get(name) for name in ("REQUESTS_CA_BUNDLE", "SSL_CERT_FILE", "CURL_CA_BUNDLE", "SSL_CERT_DIR"))
    return next((path for path in paths if path and os.path.exists(path)), True)


def _hide_queries(record: logging.LogRecord) -> bool:
    """urllib3 logs the address of each request. Remove the query from those that we send."""
    if getattr(_sending, "active", False):
        record.msg, record.args = re.sub(r"\?\S+", "", record.getMessage()), None
    return True


@cache
def _session(process_id: int) -> requests.Session:
    """One pool of connections for each process: a forked worker must not share its parent's sockets."""
    for name in ("urllib3.connectionpool", "urllib3.connection"):
        logging.getLogger(name).addFilter(_hide_queries)
    session = requests.Session()
    for scheme in ("http://", "https://"):
        session.mount(scheme, requests.adapters.HTTPAdapter(pool_maxsize=MAX_CONNECTIONS))
    return session
