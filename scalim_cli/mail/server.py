"""The SMTP server that SCALIM_SMTP_URL names, and a connection to it."""

from __future__ import annotations

import os
import re
import smtplib
import ssl
import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from ipaddress import ip_address
from urllib.parse import unquote, urlsplit

from scalim_cli.errors import ConfigError
from scalim_cli.redaction import hide, redacted

VARIABLE = "SCALIM_SMTP_URL"
_PORTS = {"smtp": 587, "smtps": 465}
_TOKEN, _TOKEN_COMMAND, _RETRY = "SCALIM_SMTP_TOKEN", "SCALIM_SMTP_TOKEN_COMMAND", "SCALIM_SMTP_RETRY_SECONDS"
TIMEOUT_SECONDS = 120
_RETRY_SECONDS = 90  # Most limits on the rate of sending are by the minute.
_RETRIES = 7
_FORM = (
    "set it to smtp://USER:PASSWORD@HOST:587, or use smtps and port 465; "
    "in the user and password, write / ? # % as %2F %3F %23 %25"
)


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost"


class TokenError(OSError):
    """The error for a token command that printed no access token."""


def _is_token(text: str) -> bool:
    return bool(re.fullmatch(r"[!-~]+", text))


@dataclass(frozen=True, slots=True)
class Server:
    """The settings of an SMTP server. A certificate is verified wherever TLS is used, on loopback too."""

    scheme: str
    host: str
    port: int
    user: str
    password: str = field(repr=False)
    is_plain: bool
    token: str = field(repr=False)
    token_command: str = field(repr=False)
    retry_seconds: float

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
        if (url.scheme, port) == ("smtp", _PORTS["smtps"]):
            raise fault(
                "has smtp:// with port 465, where servers expect TLS at once", "write smtps:// instead"
            )
        if url.query and (url.query, url.scheme, _is_loopback(host)) != ("tls=off", "smtp", True):
            raise fault(
                "has an option that is not allowed", "the only one is ?tls=off, for smtp:// to loopback"
            )
        user, password = unquote(url.username or ""), unquote(url.password or "")
        hide(password)
        if not (user + password).isascii():
            raise fault("has a user or password that is not ASCII", "use an account whose login is")
        token, command = (os.environ.get(name, "").strip() for name in (_TOKEN, _TOKEN_COMMAND))
        hide(token)
        ways = {f"a password in {VARIABLE}": password, _TOKEN: token, _TOKEN_COMMAND: command}
        if len(given := [name for name, value in ways.items() if value]) > 1:
            message = f"there are two logins for mail: {given[0]} and {given[1]}"
            raise ConfigError(message, hint="remove one", code="bad_smtp_url")
        if (token or command) and not user:
            raise fault("names no user for the token", "set it to smtp://reports%40example.com@HOST:587")
        if token and not _is_token(token):
            hint = "give the token alone, with no word before it"
            raise ConfigError(f"{_TOKEN} is not an access token", hint=hint, code="bad_smtp_url")
        retry = os.environ.get(_RETRY, "").strip() or str(_RETRY_SECONDS)
        if not re.fullmatch(r"\d{1,6}(\.\d+)?", retry):
            hint = "give a number such as 600, or 0 to try only once"
            raise ConfigError(f"{_RETRY} is not a number of seconds", hint=hint, code="bad_smtp_url")
        return Server(url.scheme, host, port, user, password, bool(url.query), token, command, float(retry))

    def pauses(self) -> list[float]:
        """The waits between tries. Each is twice the last, and together they take `retry_seconds`."""
        first = self.retry_seconds / (2**_RETRIES - 1)
        return [first * 2**number for number in range(_RETRIES) if first]

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"

    @contextmanager
    def connection(self) -> Iterator[smtplib.SMTP]:
        """Raises OSError, of which smtplib's and ssl's errors are kinds."""
        token = self._fresh_token() if self.token_command else self.token
        is_local = _is_loopback(self.host)
        place = self.host, self.port, "localhost" if is_local else None
        smtp = (
            smtplib.SMTP_SSL(*place, timeout=TIMEOUT_SECONDS, context=ssl.create_default_context())
            if self.scheme == "smtps"
            else smtplib.SMTP(*place, timeout=TIMEOUT_SECONDS)
        )
        with closing(smtp):
            smtp.ehlo_or_helo_if_needed()
            if self.scheme == "smtp" and not self.is_plain:
                if smtp.has_extn("starttls"):
                    smtp.starttls(context=ssl.create_default_context())
                    smtp.ehlo_or_helo_if_needed()
                elif not is_local:
                    raise smtplib.SMTPException("it does not offer TLS, which is required except on loopback")
            if token:
                if "XOAUTH2" not in smtp.esmtp_features.get("auth", "").upper().split():
                    raise smtplib.SMTPNotSupportedError("it does not offer a login by token (XOAUTH2)")
                login = f"user={self.user}\x01auth=Bearer {token}\x01\x01"
                # A challenge is a refusal, and the server gives its code once it has an empty answer.
                smtp.auth("XOAUTH2", lambda challenge=None: login if challenge is None else "")
            elif self.user:
                smtp.login(self.user, self.password)
            yield smtp
            with suppress(OSError):
                smtp.quit()

    def _fresh_token(self) -> str:
        """For each connection, as a token may expire during a long sending."""
        try:
            done = subprocess.run(
                self.token_command,
                shell=True,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=TIMEOUT_SECONDS,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise TokenError(f"{_TOKEN_COMMAND} did not end in {TIMEOUT_SECONDS} seconds") from None
        hide(token := done.stdout.strip())
        if done.returncode:
            said = "".join(f": {line}" for line in redacted(done.stderr).strip().splitlines()[-1:])
            raise TokenError(f"{_TOKEN_COMMAND} failed with status {done.returncode}{said}")
        if not _is_token(token):
            raise TokenError(f"{_TOKEN_COMMAND} must print an access token, and nothing else")
        return token
