"""The SMTP server that SCALIM_SMTP_URL names, and a connection to it."""

from __future__ import annotations

import os
import smtplib
import ssl
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import field
from ipaddress import ip_address
from urllib.parse import unquote, urlsplit

from scalim_cli.errors import ConfigError
from scalim_cli.ir.record import record
from scalim_cli.redaction import hide

VARIABLE = "SCALIM_SMTP_URL"
_PORTS = {"smtp": 587, "smtps": 465}
_TIMEOUT_SECONDS = 120
_FORM = (
    "set it to smtp://USER:PASSWORD@HOST:587, or use smtps and port 465; "
    "in the user and password, write / ? # % as %2F %3F %23 %25"
)


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost"


@record
class Server:
    """Where mail goes. A certificate is verified wherever TLS is used, on loopback too."""

    scheme: str
    host: str
    port: int
    user: str
    password: str = field(repr=False)
    is_plain: bool

    @staticmethod
    def from_environment() -> Server:
        """No message quotes the URL, as a malformed one may hold its password anywhere."""

        def fault(problem: str, hint: str = _FORM) -> ConfigError:
            return ConfigError(f"{VARIABLE} {problem}", hint=hint, code="bad_smtp_url")

        if not (text := os.environ.get(VARIABLE, "").strip()):
            raise fault("is not set, so there is no server to send to")
        try:
            url = urlsplit(text)
            host, port = (url.hostname or "").encode("idna").decode(), url.port or _PORTS[url.scheme]
        except (ValueError, KeyError):
            raise fault("is not the URL of a mail server") from None
        if url.scheme not in _PORTS or not host or url.path.strip("/") or url.fragment:
            raise fault("is not the URL of a mail server")
        if url.query and (url.query, url.scheme, _is_loopback(host)) != ("tls=off", "smtp", True):
            raise fault(
                "has an option that is not allowed", "the only one is ?tls=off, for smtp:// to loopback"
            )
        user, password = unquote(url.username or ""), unquote(url.password or "")
        hide(password)
        if not (user + password).isascii():
            raise fault("has a user or password that is not ASCII", "use an account whose login is")
        return Server(url.scheme, host, port, user, password, bool(url.query))

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"

    @contextmanager
    def connection(self) -> Iterator[smtplib.SMTP]:
        """Raises OSError, of which smtplib's and ssl's errors are kinds."""
        context, is_local = ssl.create_default_context(), _is_loopback(self.host)
        place = self.host, self.port, "localhost" if is_local else None
        smtp = (
            smtplib.SMTP_SSL(*place, timeout=_TIMEOUT_SECONDS, context=context)
            if self.scheme == "smtps"
            else smtplib.SMTP(*place, timeout=_TIMEOUT_SECONDS)
        )
        with closing(smtp):
            smtp.ehlo_or_helo_if_needed()
            if self.scheme == "smtp" and not self.is_plain:
                if smtp.has_extn("starttls"):
                    smtp.starttls(context=context)
                    smtp.ehlo_or_helo_if_needed()
                elif not is_local:
                    raise smtplib.SMTPException("it does not offer TLS, which is required except on loopback")
            if self.user:
                smtp.login(self.user, self.password)
            yield smtp
            with suppress(OSError):
                smtp.quit()
