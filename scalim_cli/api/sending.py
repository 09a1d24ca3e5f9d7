"""Sends the drafts that a run left in its outbox."""

from __future__ import annotations

from pathlib import Path

from scalim_cli.dsl.mail import report_name
from scalim_cli.mail.outbox import Outbox
from scalim_cli.mail.sender import Delivery, deliver


def send(file: str | Path, *, resend: bool = False) -> Delivery:
    """Send what waits in the outbox of a demand or workflow. The result says who got what, and who did not.

    With `resend`, a message whose acceptance was never confirmed is sent again.
    """
    return deliver(Outbox(Path(file).parent, report_name(file)), resend=resend)
