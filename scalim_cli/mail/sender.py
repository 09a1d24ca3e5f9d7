"""Sends the drafts of a report's outboxes, so that no recipient gets one twice."""

from __future__ import annotations

import re
import smtplib
import ssl
import time
from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from scalim_cli.errors import RunError, counted, short_path
from scalim_cli.mail.drafts import Draft
from scalim_cli.mail.outbox import FRESH_HOURS, Outbox, Outboxes, State
from scalim_cli.mail.server import TIMEOUT_SECONDS, Server, TokenError
from scalim_cli.redaction import redacted

_UNSURE = "it was handed over, but the server's answer never came, so it may have arrived"
_CLOSING = 421
# The rest then get the message in another transaction. RFC 5321 has clients take 552 for 452.
_TOO_MANY_RECIPIENTS = (452, 552)
_OF_THE_ACCOUNT = re.compile(r"530|5\d\d 5\.4\.5\b")  # It must log in, or has used up its quota.
_BY_POLICY = re.compile(r"5\d\d 5\.7\.")


class Unsent(NamedTuple):
    """A recipient who lacks a message, or who may have it already if it `is_unsure`.

    One that `is_closed` was refused for good. One that `is_stale` was held back, as its draft is out of date.
    """

    draft: Path
    recipient: str
    reason: str
    is_unsure: bool = False
    is_closed: bool = False
    is_stale: bool = False


@dataclass
class Delivery:
    """The result of one sending. `sent` has, by draft, the recipients for whom the server accepted it."""

    sent: dict[Path, list[str]] = field(default_factory=dict)
    unsent: list[Unsent] = field(default_factory=list)
    subjects: dict[Path, str] = field(default_factory=dict)

    @property
    def ok(self) -> bool:
        return not self.unsent


@dataclass
class _PendingDraft:
    """A draft on its way. `due` are those whom this sending has yet to settle."""

    outbox: Outbox
    draft: Draft
    due: list[str]
    staleness: str
    refusals: dict[str, str] = field(default_factory=dict)  # The reason, by recipient.
    bounces: dict[str, str] = field(default_factory=dict)  # The reply, where it was a final one.

    def settle(self, recipients: Collection[str]) -> None:
        self.due = [each for each in self.due if each not in recipients]


def deliver(
    outboxes: Outboxes, only: Collection[Path] | None = None, *, resend: bool = False, stale: bool = False
) -> Delivery:
    """Send what waits in outboxes that are held, or `only` some drafts.

    With `resend`, a message also goes to those who may have it already. With `stale`, old drafts go too.
    """
    delivery, letters = Delivery(), []
    states: tuple[State, ...] = ("waiting", "unsure") if resend else ("waiting",)
    for outbox in outboxes:
        if only is None and outbox.replaced.exists():
            message = f"a run was killed while it replaced the drafts in {short_path(outbox.folder)}"
            hint = "run the report again, with the same variables"
            raise RunError(message, hint=hint, code="outbox_interrupted")
        for path in (path for path in outbox.drafts() if only is None or path in only):
            try:
                draft = Draft.read(path)
            except (OSError, ValueError) as error:
                delivery.unsent.append(Unsent(path, path.name, f"the draft cannot be read: {error}"))
                continue
            staleness = "" if stale else _staleness(outbox, draft)
            letters.append(_PendingDraft(outbox, draft, outbox.recipients(draft, *states), staleness))
            delivery.subjects[path] = draft.subject
    letters.sort(key=lambda letter: letter.draft.written)
    due = [letter for letter in letters if letter.due and not letter.staleness]
    for outbox in outboxes:
        if tried := [letter.draft for letter in due if letter.outbox is outbox]:
            outbox.record_tried(tried)
    trouble = _Sending(due, delivery).run() if due else ""
    for letter in letters:
        delivery.unsent += _close_and_list_unsent(letter, trouble, is_server_willing=bool(delivery.sent))
    return delivery


def _staleness(outbox: Outbox, draft: Draft) -> str:
    """Why a draft is out of date, if it is."""
    minutes = max(int(time.time() - draft.written) // 60, 0)
    hours = minutes // 60
    age = counted(
        *((hours // 24, "day") if hours >= 48 else (hours, "hour") if hours else (minutes, "minute"))
    )
    if outbox.overtaken.exists():
        return f"the draft is {age} old, and a later run of the report failed or has not ended"
    return f"the draft is {age} old" if hours >= FRESH_HOURS else ""


def _close_and_list_unsent(letter: _PendingDraft, trouble: str, *, is_server_willing: bool) -> list[Unsent]:
    """Who lacks a message. Bounces are closed only now, so that an interrupted sending leaves none untold."""
    outbox, draft, is_stale = letter.outbox, letter.draft, bool(letter.staleness)
    # A server that takes nothing at all, by its policy, objects to the sender.
    closed = [
        each for each, reply in letter.bounces.items() if is_server_willing or not _BY_POLICY.match(reply)
    ]
    unsent = []
    for each in outbox.recipients(draft, "waiting"):
        reason = redacted(letter.staleness or letter.refusals.get(each, trouble))
        unsent.append(Unsent(draft.path, each, reason, is_closed=each in closed, is_stale=is_stale))
    for each in outbox.recipients(draft, "unsure"):
        reason = "; ".join(filter(None, [_UNSURE, letter.staleness, redacted(letter.refusals.get(each))]))
        unsent.append(Unsent(draft.path, each, reason, True, each in closed, is_stale))
    if closed:
        outbox.record(draft, closed, "closed")
    outbox.remove_if_done(draft)
    return unsent


class _Sending:
    """Connects as often as it takes, with growing pauses while the server accepts nothing."""

    def __init__(self, letters: Sequence[_PendingDraft], delivery: Delivery) -> None:
        self._queue, self._delivery = deque(letters), delivery
        self._server = Server.from_environment()
        self._has_connected = self._has_progressed = self._is_unsure = False

    def run(self) -> str:
        """What stopped the sending, if anything did."""
        pauses = self._server.pauses()
        while True:
            trouble, started = "", time.monotonic()
            self._has_progressed = self._is_unsure = False
            try:
                self._try_each()
            except OSError as error:
                stage = "sending stopped at the server" if self._has_connected else "cannot use the server"
                trouble = f"{stage} {self._server}: {_explained(error)}"
                # Going on could leave every message unconfirmed, or wait out one silence after another.
                is_futile = self._is_unsure or time.monotonic() - started >= TIMEOUT_SECONDS
                if not self._may_pass(error) or (is_futile and not self._has_progressed):
                    return trouble
            if self._has_progressed:
                pauses = self._server.pauses()
            if not any(letter.due for letter in self._queue) or not pauses:
                return trouble
            time.sleep(pauses.pop(0))

    def _may_pass(self, error: OSError) -> bool:
        if isinstance(error, smtplib.SMTPResponseException):
            return 400 <= error.smtp_code < 500
        return self._has_connected and not isinstance(error, ssl.SSLCertVerificationError | TokenError)

    def _try_each(self) -> None:
        with self._server.connection() as smtp:
            self._has_connected = True
            for _ in range(len(self._queue)):
                letter = self._queue[0]
                try:
                    while letter.due and self._send(smtp, letter):
                        self._has_progressed = True
                except OSError:
                    if not self._has_progressed:  # It may be this message that the server objects to.
                        self._queue.rotate(-1)
                    raise
                letter.outbox.remove_if_done(letter.draft)
                self._queue.rotate(-1)

    def _send(self, smtp: smtplib.SMTP, letter: _PendingDraft) -> bool:
        """One transaction, and whether the server accepted it for anyone.

        It goes step by step, as `sendmail` cannot tell whether a failure came before the server could accept.
        """
        outbox, draft, data = letter.outbox, letter.draft, letter.draft.as_sent()

        def agrees(
            reply: tuple[int, bytes], what: str, readers: Sequence[str], *, closes: bool = True
        ) -> bool:
            code, text = reply[0], _reply_text(*reply)
            if code == _CLOSING or code < 0:
                raise smtplib.SMTPResponseException(*reply)
            if code >= 400:
                letter.refusals |= dict.fromkeys(readers, f"the server refused {what}: {text}")
            if code >= 500:
                letter.settle(readers)
                if closes and not _OF_THE_ACCOUNT.match(text):
                    letter.bounces |= dict.fromkeys(readers, text)
            return code < 400

        size = [f"SIZE={len(data)}"] if smtp.has_extn("size") else []
        taken: list[str] = []
        if agrees(
            smtp.mail(draft.sender, size), f"the message from {draft.sender}", letter.due, closes=False
        ):
            for each in letter.due:
                reply = smtp.rcpt(each)
                if not (taken and reply[0] in _TOO_MANY_RECIPIENTS) and agrees(reply, "the address", [each]):
                    taken.append(each)
        if taken and agrees(smtp.docmd("DATA"), "the message", taken):
            smtp.send(re.sub(rb"(?m)^\.", b"..", data))
            due = letter.due
            outbox.record(draft, taken, "unsure")
            letter.settle(taken)
            self._is_unsure = True
            reply = smtp.docmd(".")
            if reply[0] > 0:
                self._is_unsure = False
                outbox.record(draft, taken, "sent" if reply[0] < 400 else "waiting")
            if reply[0] >= 400:
                letter.due = due
            if agrees(reply, "the message", taken):
                self._delivery.sent.setdefault(draft.path, []).extend(taken)
                return True
        smtp.rset()
        return False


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
