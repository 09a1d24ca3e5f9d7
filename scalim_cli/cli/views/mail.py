"""What a command says of drafts, and of their sending."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import Any

from scalim_cli.cli.views.summary import say
from scalim_cli.errors import counted, short_path
from scalim_cli.mail.outbox import DraftsTarget
from scalim_cli.mail.sender import Delivery


def _command(file: Path) -> str:
    return f"scalim send {shlex.quote(str(file))}"


def print_drafts(drafts: DraftsTarget, to_send: Path | None) -> None:
    """`to_send` is the YAML file, unless this run sends them."""
    if drafts.left_out:
        say(f"{counted(drafts.left_out, 'message')} that the unfinished delivery has sent", lead="Left out ")
    if not drafts.written:
        say("there is no message to send", lead="Mail: ")
    elif to_send:
        say(
            f"{counted(len(drafts.written), 'draft')} to {short_path(drafts.outbox.folder)}",
            "green",
            lead="Wrote ",
        )
        say(f"Nothing was sent. To send them: {_command(to_send)}")


def print_delivery(delivery: Delivery, file: Path, quiet: bool) -> None:
    if delivery.sent and not quiet:
        readers = {each.lower() for recipients in delivery.sent.values() for each in recipients}
        say(
            f"{counted(len(delivery.sent), 'message')} to {counted(len(readers), 'recipient')}",
            "green",
            lead="Sent ",
        )
    elif delivery.ok and not quiet:
        say("no message waits in the outbox", lead="Mail: ")
    by_reason: dict[tuple[bool, str], list[str]] = {}
    for draft, recipient, reason, is_unsure in delivery.unsent:
        by_reason.setdefault((is_unsure, reason), []).append(f"  {recipient} ({short_path(draft)})")
    for (is_unsure, reason), lines in by_reason.items():
        say(reason, "red", lead="Not confirmed: " if is_unsure else "Not sent: ")
        for line in lines:
            say(line)
    if any(not each.is_unsure for each in delivery.unsent):
        say(f"To send what was not sent, and nothing twice: {_command(file)}")
    if any(each.is_unsure for each in delivery.unsent):
        say(f"If what is not confirmed arrived, delete its draft. If not: {_command(file)} --resend")


def delivery_json(delivery: Delivery) -> dict[str, Any]:
    return {
        "sent": [{"draft": path, "recipients": recipients} for path, recipients in delivery.sent.items()],
        "unsent": [each._asdict() for each in delivery.unsent],
    }
