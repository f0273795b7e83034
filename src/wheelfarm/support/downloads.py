"""HTTP downloads that are retried, bounded and checked against a hash."""

import ssl
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit
from urllib.request import url2pathname

import httpx

from wheelfarm.errors import SourceError, UnreachableError
from wheelfarm.support.files import sha256_file, staged
from wheelfarm.support.mirrors import Mirrors
from wheelfarm.support.process import redact
from wheelfarm.support.progress import Advance
from wheelfarm.support.stopping import raise_if_stopped

MAX_BYTES = 4 << 30
ATTEMPTS = 3

_RETRY_PAUSE_SECONDS = 0.5
_HINT = "Check the network, proxy and CA bundle, or name a mirror in wheelfarm.toml."

Result = TypeVar("Result")


class _FileTransport(httpx.BaseTransport):
    """A mirror may be a folder."""

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        path = Path(url2pathname(urlsplit(str(request.url)).path))
        if path.is_dir():
            path /= "index.html"
        if not path.is_file():
            return httpx.Response(404)
        return httpx.Response(200, content=path.read_bytes())


def _client(mirrors: Mirrors) -> httpx.Client:
    return httpx.Client(
        verify=ssl.create_default_context(cafile=mirrors.ca_bundle) if mirrors.ca_bundle else True,
        follow_redirects=True,
        timeout=httpx.Timeout(180, connect=20),
        mounts={"file://": _FileTransport()},
    )


def _absolute(url: str) -> str:
    # httpx takes a URL without a host for a relative one.
    return url.replace("file:///", "file://localhost/", 1) if url.startswith("file:///") else url


def _retrying(url: str, attempt: Callable[[], Result]) -> Result:
    for attempts_left in reversed(range(ATTEMPTS)):
        try:
            return attempt()
        except httpx.HTTPStatusError as error:
            status = error.response.status_code
            if not attempts_left or (status < 500 and status != 429):
                raise UnreachableError(f"{redact(url)} answered {status}.", _HINT) from None
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            if not attempts_left:
                raise UnreachableError(redact(f"Cannot download {url}: {error}"), _HINT) from None
        except SourceError:
            if not attempts_left:
                raise
        time.sleep(_RETRY_PAUSE_SECONDS)
    raise AssertionError("the last attempt returns or raises")


def get(url: str, mirrors: Mirrors, accept: str) -> httpx.Response:
    with _client(mirrors) as client:
        return _retrying(
            url, lambda: client.get(_absolute(url), headers={"Accept": accept}).raise_for_status()
        )


def download(
    url: str, sha256: str | None, destination: Path, mirrors: Mirrors, advance: Advance
) -> None:
    """`destination` appears only if the bytes have the hash, where one is known."""

    def attempt() -> None:
        with (
            staged(destination) as partial,
            client.stream("GET", _absolute(url), headers={"Accept-Encoding": "identity"}) as reply,
        ):
            total = int(reply.raise_for_status().headers.get("Content-Length", 0))
            with partial.open("wb") as stream:
                for chunk in reply.iter_bytes():
                    raise_if_stopped()
                    stream.write(chunk)
                    if max(total, stream.tell()) > MAX_BYTES:
                        raise UnreachableError(
                            f"{redact(url)} is over the limit of {MAX_BYTES >> 30} GiB.", _HINT
                        )
                    advance(stream.tell(), total or None)
            if sha256 and (found := sha256_file(partial)) != sha256:
                raise SourceError(
                    f"{redact(url)} has the wrong hash.\n  expected sha256 {sha256}\n"
                    f"  received sha256 {found}",
                    "The download was discarded. Check the recipe's sha256, or try another mirror.",
                )

    with _client(mirrors) as client:
        _retrying(url, attempt)
