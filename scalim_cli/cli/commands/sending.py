"""`scalim send`, and the mail of `run` and `workflow`. Local imports keep --help fast."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from scalim_cli.cli.commands.options import Debug

if TYPE_CHECKING:
    from scalim_cli.cli.views.summary import RunSummary
    from scalim_cli.mail.composer import Composer
    from scalim_cli.mail.sender import Delivery

NOT_ALL_SENT = 3
Send = Annotated[bool, typer.Option("--send", help="Send the mail after publishing, to SCALIM_SMTP_URL.")]


@contextmanager
def mailing(file: Path, sends: bool, is_preview: bool) -> Iterator[Mailing]:
    """Goes around a command's summary, to say afterwards what became of the mail."""
    if sends and is_preview:
        raise typer.BadParameter("a preview sends nothing", param_hint="--send")
    with ExitStack() as locks:
        yield (mail := Mailing(file, sends, locks))
    mail.report()


class Mailing:
    """Checks, reports and sends the mail of one `run` or `workflow` command."""

    def __init__(self, file: Path, sends: bool, locks: ExitStack) -> None:
        self._file, self._sends, self._locks = file, sends, locks
        self._composer: Composer | None = None
        self._delivery: Delivery | None = None

    def check(self, composer: Composer | None) -> None:
        """Before any data is read."""
        if self._sends:
            from scalim_cli.mail.server import Server

            if composer is None:
                raise typer.BadParameter(f"{self._file} has no `mail`", param_hint="--send")
            Server.from_environment()  # A missing or malformed URL stops the run before it reads data.
            composer.target.keeper = self._locks

    def after_publishing(self, composer: Composer | None, summary: RunSummary) -> None:
        if composer:
            from scalim_cli.cli.views.mail import delivery_json
            from scalim_cli.mail.sender import deliver

            self._composer, self._quiet, drafts = composer, summary.quiet, composer.target
            summary.extra["mail"] = facts = {
                "drafts": drafts.written,
                "left_out": drafts.left_out,
                "earlier": drafts.earlier,
                "former_readers": drafts.former_readers,
            }
            if self._sends:
                self._delivery = deliver(drafts.outboxes, set(drafts.written), stale=True)
                facts |= delivery_json(self._delivery)

    def report(self) -> None:
        if self._composer:
            from scalim_cli.cli.views.mail import print_drafts, print_earlier

            if not self._quiet:
                print_drafts(self._composer.target, None if self._sends else self._file)
            print_earlier(self._composer.target, self._file, self._quiet)
            if self._delivery and self._composer.target.written:
                _conclude(self._delivery, self._file, self._quiet, len(self._composer.target.earlier))


def send(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The demand's or workflow's YAML file.")],
    resend: Annotated[
        bool, typer.Option("--resend", help="Also send what may have arrived, as its answer never came.")
    ] = False,
    stale: Annotated[
        bool,
        typer.Option("--stale", help="Also send drafts that are 20 hours old, or older than a failed run."),
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print who got what as JSON on stdout.")] = False,
    quiet: Annotated[bool, typer.Option("--quiet", "-q", help="Print only what was not sent.")] = False,
    debug: Debug = False,
) -> None:
    """Send all the drafts that wait, to SCALIM_SMTP_URL. Example: scalim send sales.yaml"""
    import json

    from scalim_cli.api import sending
    from scalim_cli.cli.views.mail import delivery_json, print_sent

    delivery = sending.send(file, resend=resend, stale=stale)
    if as_json:
        print(json.dumps({"ok": delivery.ok, **delivery_json(delivery)}, default=str))
    if not quiet:
        print_sent(delivery)
    _conclude(delivery, file, quiet)


def _conclude(delivery: Delivery, file: Path, quiet: bool, others: int = 0) -> None:
    from scalim_cli.cli.views.mail import print_delivery

    print_delivery(delivery, file, quiet, others)
    if not delivery.ok:
        raise typer.Exit(NOT_ALL_SENT)
