"""A file server on loopback that can be told to misbehave."""

import hashlib
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit


class FileHandler(BaseHTTPRequestHandler):
    """Serves `server.root`. `server.fault(path)` may answer with a status, (status, headers), "drop" or "stall"."""

    def do_GET(self):
        name = unquote(urlsplit(self.path).path).lstrip("/")
        self.server.requests.append((name, dict(self.headers)))
        fault, path = self.server.fault(name), self.server.root / name
        if isinstance(fault, int | tuple):
            return self.answer(*(fault if isinstance(fault, tuple) else (fault, {})))
        if not path.is_file():
            return self.answer(404, {})
        data = path.read_bytes()
        headers = {"ETag": f'"{hashlib.sha1(data).hexdigest()}"'} if self.server.etags else {}
        if "Range" not in self.headers or not self.server.ranges:
            return self.answer(200, headers, data, fault)
        first, _, last = self.headers["Range"].removeprefix("bytes=").partition("-")
        start, end = int(first), min(int(last) + 1, len(data)) if last else len(data)
        if start >= len(data):
            return self.answer(416, {"Content-Range": f"bytes */{len(data)}"})
        headers["Content-Range"] = f"bytes {start}-{end - 1}/{len(data)}"
        return self.answer(206, headers, data[start:end], fault)

    def answer(self, status, headers, body=b"", fault=None):
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in {**headers, "Content-Length": len(body)}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body[: len(body) // 2] if fault else body)
            time.sleep(2 if fault == "stall" else 0)

    def log_message(self, *args):
        pass


@contextmanager
def serve(root, *, fault=lambda name: None, ranges=True, etags=True, handler=FileHandler):
    """Yield a running server, with its `url` and the `requests` that it has seen."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
    server.root, server.fault, server.ranges, server.requests = root, fault, ranges, []
    server.etags = etags
    server.url = f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()
