"""Object stores and web servers: their URLs, their fsspec file systems, and their faults as messages."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scalim_cli.errors import NOWHERE, Location, RunError, ScalimError, missing_extra
from scalim_cli.redaction import hide, redacted

_URL = re.compile(r"(?!(?:file|local|memory):)([a-z][a-z0-9+.-]+)://(?:([^/?]*)@)?", re.IGNORECASE)
_WEB = ("http", "https")
_IN_THE_EXTRA = ("s3", "s3a", *_WEB)
_CREDENTIALS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
_CONNECT_SECONDS, _SILENT_SECONDS = 15, 120
CREDENTIALS_HINT = "credentials come from the environment, such as AWS_ACCESS_KEY_ID or AWS_PROFILE"

if TYPE_CHECKING:
    _SystemPath = Path
else:
    _SystemPath = type(Path())  # Before Python 3.12, Path itself cannot be subclassed.


class ObjectPath(_SystemPath):
    """A URL where a path is expected. It has a name and a parent, and its text is the URL."""

    def __str__(self) -> str:
        scheme, *rest = self.parts or ("",)
        return f"{scheme.lower()}//{'/'.join(rest)}"


def scheme_of(text: object) -> str | None:
    """None for a local path."""
    found = _URL.match(str(text))
    return found[1].lower() if found else None


def is_web(url: str) -> bool:
    return scheme_of(url) in _WEB


def has_login(url: str) -> bool:
    return "@" in url.split("/")[2]


def path_from(folder: str | Path, text: str | Path) -> Path:
    """What a `path` in a YAML file of this folder names."""
    return ObjectPath(text) if scheme_of(text) else Path(folder, os.path.expanduser(text))


def shown_url(url: str) -> str:
    """Without its login and, on the web, its query, which may be a signature."""
    url = _URL.sub(r"\1://", url, count=1)
    return re.split("[?#]", url)[0] if is_web(url) else url


def open_store(url: str, at: Location = NOWHERE) -> tuple[Any, str]:
    """A URL's fsspec file system, which has not connected yet, and the name that it has there."""
    scheme = scheme_of(url) or ""
    url = scheme + url[len(scheme) :]
    login = url.split("/")[2].rpartition("@")[0]
    hide([login.partition(":")[2] or login, *map(os.environ.get, _CREDENTIALS)])
    try:
        import fsspec

        kind = fsspec.get_filesystem_class(scheme)
    except (ImportError, ValueError) as error:
        if scheme in _IN_THE_EXTRA or getattr(error, "name", None) == "fsspec":
            raise missing_extra(f"a path that starts with {scheme}://", "remote", at) from None
        message = f"no installed fsspec package handles {scheme}://"
        raise RunError(message, at=at, hint=str(error), code="missing_extra") from None
    # A kept instance would answer from old listings, and with old credentials.
    options = {"skip_instance_cache": True, "use_listings_cache": False, **kind._get_kwargs_from_urls(url)}
    if scheme in _WEB:
        from urllib.parse import quote

        from aiohttp import ClientTimeout

        url = quote(url, safe="%/:=&?~#+!$,;'@()*[]")  # What is escaped already must stay as it was signed.
        hide(url.partition("?")[2])
        timeout = ClientTimeout(sock_connect=_CONNECT_SECONDS, sock_read=_SILENT_SECONDS)
        options |= {"encoded": True, "client_kwargs": {"timeout": timeout, "trust_env": True}}
    return kind(**options), kind._strip_protocol(url)


@contextmanager
def reaching(action: str, at: Location = NOWHERE, fault: type[RunError] = RunError) -> Iterator[None]:
    """Turn whatever a store's client raises into a message. Its traceback could show a signed URL."""
    try:
        yield
    except ScalimError:
        raise
    except Exception as error:
        cause, hint, code = _explained(error)
        raise fault(redacted(f"cannot {action}: {cause}"), at=at, hint=hint, code=code) from None


def _explained(error: Exception) -> tuple[str, str | None, str]:
    kinds = " ".join(kind.__name__ for kind in type(error).__mro__)
    cause = re.sub(r"https?://[^\s'\"]+", lambda url: shown_url(url[0]), str(error)) or type(error).__name__
    status = getattr(error, "status", None)  # Of a web server's answer.
    if isinstance(status, int):
        cause = f"the server answered {status} {getattr(error, 'message', '')}".strip()
        hint = "check the URL's login, or whether its signature has expired" if status in (401, 403) else None
        return cause, hint, "store_down" if status >= 500 or status == 429 else "store_refused"
    if isinstance(error, FileNotFoundError):
        return "there is no such file or bucket", "check the URL; letter case counts", "missing_file"
    if isinstance(error, PermissionError) or "Credential" in kinds:
        return cause, CREDENTIALS_HINT, "store_refused"
    if re.search("SSL|Certificate", kinds):
        return cause, "name your own authority in SSL_CERT_FILE, or for S3 in AWS_CA_BUNDLE", "store_refused"
    if re.search("Connect|Timeout|Payload", kinds):
        hint = "check the address and the network, and run again"
        return f"the server is down, or the connection broke ({cause})", hint, "store_down"
    return cause, None, "store_refused"
