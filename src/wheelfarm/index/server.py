"""Serving the index folder on loopback."""

from functools import partial
from http import HTTPStatus
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import BinaryIO

from wheelfarm.errors import InputError

LOOPBACK = "127.0.0.1"


class _Handler(SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    # Installers fetch many small files in turn, and Nagle's algorithm adds 40 ms to each.
    disable_nagle_algorithm = True

    def send_head(self) -> BinaryIO | None:
        root = Path(self.directory).resolve()
        try:
            path = Path(self.translate_path(self.path)).resolve()
            hidden = any(part.startswith(".") for part in path.relative_to(root).parts)
        except (OSError, ValueError):  # outside the root, or not a possible path
            hidden = True
        if hidden:
            self.send_error(HTTPStatus.NOT_FOUND)
            return None
        # Dates have whole seconds, so they would pass off a page just rewritten as unchanged.
        del self.headers["If-Modified-Since"]
        return super().send_head()

    def end_headers(self) -> None:
        self.send_header("Cache-Control", "no-cache")
        super().end_headers()

    def log_message(self, format: str, *args: object) -> None:
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 128  # uv opens fifty connections at once


def make_server(root: Path, port: int) -> ThreadingHTTPServer:
    try:
        return _Server((LOOPBACK, port), partial(_Handler, directory=str(root)))
    except OSError as error:
        raise InputError(
            f"Cannot listen on port {port}: {error.strerror}.",
            "Choose another with --port, or --port 0 for any free one.",
        ) from None
