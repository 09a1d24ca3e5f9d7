"""Sends the drafts of an outbox, so that no recipient gets one twice."""

from __future__ import annotations

import re
import smtplib
import ssl
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from scalim_cli.errors import RunError, short_path
from scalim_cli.mail.drafts import Draft
from scalim_cli.mail.outbox import Outbox, State
from scalim_cli.mail.server import Server
from scalim_cli.redaction import redacted

_UNSURE = "it was handed over, but the server's answer never came, so it may have arrived"
_CLOSING = 421


class Unsent(NamedTuple):
    """A recipient who lacks a message, or who may have it already if it `is_unsure`."""

    draft: Path
    recipient: str
    reason: str
    is_unsure: bool = False


@dataclass
class Delivery:
    """What one sending did. `sent` has, by draft, the recipients for whom the server accepted it."""

    sent: dict[Path, list[str]] = field(default_factory=dict)
    unsent: list[Unsent] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return not self.unsent


def deliver(outbox: Outbox, *, resend: bool = False) -> Delivery:
    """With `resend`, a message also goes to those who may have it already."""
    if not outbox.folder.exists():
        return Delivery()
    with outbox.held():
        if outbox.replaced.exists():
            message = f"a run was killed while it replaced the drafts in {short_path(outbox.folder)}"
            raise RunError(message, hint="run the report again", code="outbox_interrupted")
        return _Sending(outbox, resend).run()


class _Sending:
    """One pass over an outbox that is held."""

    def __init__(self, outbox: Outbox, resend: bool) -> None:
        self._outbox, self._delivery = outbox, Delivery()
        self._due: tuple[State, ...] = ("waiting", "unsure") if resend else ("waiting",)
        self._refusals: dict[tuple[Path, str], str] = {}

    def run(self) -> Delivery:
        outbox, unsent, drafts = self._outbox, self._delivery.unsent, []
        for path in outbox.drafts():
            try:
                drafts.append(Draft.read(path))
            except (OSError, ValueError) as error:
                unsent.append(Unsent(path, path.name, f"the draft cannot be read: {error}"))
        trouble = self._send_all([draft for draft in drafts if outbox.recipients(draft, *self._due)])
        for draft in drafts:
            self._remove_if_sent(draft)
            for each in outbox.recipients(draft, "waiting"):
                unsent.append(
                    Unsent(draft.path, each, redacted(self._refusals.get((draft.path, each), trouble)))
                )
            unsent += [Unsent(draft.path, each, _UNSURE, True) for each in outbox.recipients(draft, "unsure")]
        outbox.forget_if_finished()
        return self._delivery

    def _remove_if_sent(self, draft: Draft) -> None:
        if not self._outbox.recipients(draft, "waiting", "unsure"):
            draft.path.unlink(missing_ok=True)

    def _send_all(self, drafts: Sequence[Draft]) -> str:
        """What stopped the sending, if anything did."""
        if not drafts:
            return ""
        server, stage = Server.from_environment(), "cannot use the server"
        try:
            with server.connection() as smtp:
                stage = "sending stopped at the server"
                for draft in drafts:
                    self._send(smtp, draft)
                    self._remove_if_sent(draft)
        except OSError as error:
            return f"{stage} {server}: {_explained(error)}"
        return ""

    def _send(self, smtp: smtplib.SMTP, draft: Draft) -> None:
        """Step by step, as `sendmail` cannot tell whether a failure came before the server could accept."""
        outbox, data = self._outbox, draft.as_sent()
        due = outbox.recipients(draft, *self._due)

        def agrees(reply: tuple[int, bytes], what: str, recipients: Sequence[str]) -> bool:
            if reply[0] == _CLOSING or reply[0] < 0:
                raise smtplib.SMTPResponseException(*reply)
            if reply[0] >= 400:
                reason = f"the server refused {what}: {_reply_text(*reply)}"
                self._refusals |= {(draft.path, each): reason for each in recipients}
            return reply[0] < 400

        size = [f"SIZE={len(data)}"] if smtp.has_extn("size") else []
        if agrees(smtp.mail(draft.sender, size), f"the message from {draft.sender}", due):
            taken = [each for each in due if agrees(smtp.rcpt(each), "the address", [each])]
            if taken and agrees(smtp.docmd("DATA"), "the message", taken):
                smtp.send(re.sub(rb"(?m)^\.", b"..", data))
                outbox.record(draft, taken, "unsure")
                reply = smtp.docmd(".")
                if reply[0] > 0:
                    outbox.record(draft, taken, "sent" if reply[0] < 400 else "waiting")
                if agrees(reply, "the message", taken):
                    self._delivery.sent[draft.path] = taken
                    return
        smtp.rset()


def _reply_text(code: int, text: bytes | str) -> str:
    return " ".join(
        [str(code), *(text.decode(errors="replace") if isinstance(text, bytes) else text).split()]
    )


def _explained(error: OSError) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted ({error.verify_message}); SSL_CERT_FILE can name your own CA"
    if isinstance(error, ssl.SSLError):
        return f"TLS failed ({error.reason}); smtps:// is for port 465, and smtp:// for 587 or 25"
    if isinstance(error, smtplib.SMTPResponseException):
        what = "it refused the login" if isinstance(error, smtplib.SMTPAuthenticationError) else "it answered"
        return f"{what}: {_reply_text(error.smtp_code, error.smtp_error)}"
    return f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error)
