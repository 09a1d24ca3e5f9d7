"""Prints which mail drafts a run wrote, and which were sent."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import Any

from scalim_cli.cli.views.summary import say
from scalim_cli.errors import counted, short_path
from scalim_cli.mail.sender import Delivery
from scalim_cli.mail.target import DraftsTarget

_LISTED_DRAFTS = 20


def _command(file: Path) -> str:
    return f"scalim send {shlex.quote(str(file))}"


def print_drafts(drafts: DraftsTarget, to_send: Path | None) -> None:
    """`to_send` is the YAML file, unless this run sends them."""
    if drafts.left_out:
        say(f"{counted(drafts.left_out, 'message')} that the unfinished delivery has sent", lead="Left out ")
    if drafts.dropped:
        say(f"{counted(drafts.dropped, 'earlier draft')} that nobody had tried to send", lead="Replaced ")
    if not drafts.written:
        say("there is no message to send", lead="Mail: ")
    elif to_send:
        say(
            f"{counted(len(drafts.written), 'draft')} to {short_path(drafts.outbox.folder)}",
            "green",
            lead="Wrote ",
        )
        say(f"Nothing was sent. To send them: {_command(to_send)}")


def print_earlier(drafts: DraftsTarget, file: Path, quiet: bool) -> None:
    """A quiet run that sends must not leave other mail unsent without a word."""
    if drafts.former_readers:
        text = f"{', '.join(drafts.former_readers)}; the message that replaces their unsent one is for others"
        say(text, "yellow", lead="Never sent to ")
    if drafts.earlier and (drafts.keeper or not quiet):
        text = f"{counted(len(drafts.earlier), 'draft')} of other runs; delete them, or use {_command(file)}"
        say(text, "yellow", lead="Still waiting: ")
        for path in drafts.earlier[:_LISTED_DRAFTS]:
            say(f"  {short_path(path)}")


def print_sent(delivery: Delivery) -> None:
    for path, recipients in delivery.sent.items():
        say(f"{delivery.subjects[path]}: to {', '.join(recipients)} ({short_path(path)})")


def print_delivery(delivery: Delivery, file: Path, quiet: bool, others: int = 0) -> None:
    """`others` counts the drafts of other runs, which this delivery did not try."""
    if delivery.sent and not quiet:
        readers = {each.lower() for recipients in delivery.sent.values() for each in recipients}
        say(
            f"{counted(len(delivery.sent), 'message')} to {counted(len(readers), 'recipient')}",
            "green",
            lead="Sent ",
        )
    elif delivery.ok and not quiet:
        say("no message waits in the outbox", lead="Mail: ")
    by_reason: dict[tuple[str, str], list[str]] = {}
    for each in delivery.unsent:
        lead = "Not confirmed: " if each.is_unsure else "Not sent: "
        by_reason.setdefault((lead, each.reason), []).append(f"  {each.recipient} ({short_path(each.draft)})")
    for (lead, reason), lines in by_reason.items():
        say(reason, "red", lead=lead)
        for line in lines:
            say(line)
    still_open = [each for each in delivery.unsent if not each.is_closed]
    if len(still_open) < len(delivery.unsent):
        say("A 5xx refusal is final, and is not tried again. Mend its cause, and run the report again.")
    if any(not (each.is_unsure or each.is_stale) for each in still_open):
        if others:
            waiting = counted(others, "draft")
            say(f"Look at the {waiting} of other runs, and delete any that should not go out.")
            say(f"Then, to send all that waits: {_command(file)}")
        else:
            say(f"To send what was not sent, and nothing twice: {_command(file)}")
    if any(each.is_stale and not each.is_unsure for each in still_open):
        say(f"Delete the old drafts or, to send them as they are: {_command(file)} --stale")
    if unsure := [each for each in still_open if each.is_unsure]:
        flags = "--resend" + " --stale" * any(each.is_stale for each in unsure)
        say(f"If what is not confirmed arrived, delete its draft. If not: {_command(file)} {flags}")


def delivery_json(delivery: Delivery) -> dict[str, Any]:
    return {
        "sent": [{"draft": path, "recipients": recipients} for path, recipients in delivery.sent.items()],
        "unsent": [each._asdict() for each in delivery.unsent],
    }
