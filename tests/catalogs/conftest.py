import functools
import http.server
import re
import threading
from pathlib import Path

import pytest


class Handler(http.server.BaseHTTPRequestHandler):
    """Files, with ranges. A name that has `cut` loses its connection halfway, and one with `busy` gets an error."""

    def __init__(self, folder, *arguments):
        self.folder = folder
        super().__init__(*arguments)

    def do_GET(self):
        path = Path(self.folder, self.path.partition("?")[0].lstrip("/"))
        if not path.is_file():
            self.send_error(503 if "busy" in path.name else 404)
            return
        data, span = path.read_bytes(), re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        data = data[int(span[1]) : int(span[2]) + 1] if span else data
        self.send_response(206 if span else 200)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(data[: len(data) // 2] if "cut" in path.name else data)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def served(tmp_path):
    """The address on loopback at which `tmp_path` is served."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
