"""Makes the messages of one execution from what its runs wrote."""

from __future__ import annotations

import hashlib
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from scalim_cli.engine.context import Run
from scalim_cli.engine.report.captions import caption_text, worded
from scalim_cli.engine.runner import Outcome
from scalim_cli.errors import RunError, shown, writing
from scalim_cli.formats.base import Destination, Part
from scalim_cli.ir.demand import PLACEHOLDER, Mail, RunOutput, worded_names
from scalim_cli.mail.addresses import Address, address_of, fits_a_header, listed_in
from scalim_cli.mail.body import LEAST_CELL_BYTES, ShownTable, bodies
from scalim_cli.mail.drafts import RECIPIENTS, Draft, draft_bytes, each_once
from scalim_cli.mail.outbox import DraftsTarget, Outbox
from scalim_cli.mail.tables import NotedTable, NotingDestination, Tables
from scalim_cli.publish.files import part_key
from scalim_cli.publish.paths import name_part
from scalim_cli.publish.publication import Publication

_MB = 1_000_000


class _Message(NamedTuple):
    """An entry of `mail`, for one value of its split."""

    mail: Mail
    part: Part | None

    def fault(self, problem: str, hint: str, code: str) -> RunError:
        split_by = self.mail.contents.split_by
        which = f"for {split_by} {shown(self.part.value)}" if self.part else shown(self.mail.subject)
        return RunError(f"the message {which} {problem}", at=self.mail.at, hint=hint, code=code)


class Composer:
    """Watches the runs, and then stages the drafts of `target`."""

    def __init__(self, mail: Sequence[Mail], outbox: Outbox, max_mb: float) -> None:
        self.target = DraftsTarget(outbox)
        self._mail, self._max_mb = mail, max_mb
        contents = [item.contents for item in mail]
        noted = (name for each in contents for name in (*each.own, *each.held, each.if_rows))
        self._tables: Tables = {name: {} for name in noted if name}
        self._shown = {name for each in contents for name in each.show}
        self._outcomes: dict[str, Outcome] = {}
        self._variables: dict[str, Mapping[str, Any]] = {}
        self._addressed: set[tuple[str, str]] = set()  # Keys with their recipients.

    def watched(self, run_id: str, destination: Destination) -> Destination:
        return NotingDestination(destination, run_id, self._tables, self._shown)

    def note(self, run_id: str, run: Run, outcome: Outcome) -> None:
        self._outcomes[run_id], self._variables[run_id] = outcome, run.scope.variables

    def stage(self, publication: Publication) -> None:
        """Call when the files are finished."""
        messages = [message for mail in self._mail for message in self._messages(mail)]
        with writing("the drafts"):
            folder = Path(tempfile.mkdtemp(dir=publication.scratch))
            for number, message in enumerate(messages, 1):
                label = f"-{name_part(message.part.value)}" if message.part else ""
                path = folder / f"{number:0{max(len(str(len(messages))), 3)}}{label}.eml"
                self.target.staged.append(self._draft(message, publication, path))

    def _messages(self, mail: Mail) -> Iterator[_Message]:
        contents = mail.contents
        parts = {key: found[0].part for name in contents.own for key, found in self._tables[name].items()}
        for part in parts.values() if contents.split_by else [None]:
            if not contents.if_rows or any(table.rows for table in self._of(contents.if_rows, part)):
                yield _Message(mail, part)

    def _of(self, name: RunOutput, part: Part | None) -> list[NotedTable]:
        """An output's tables for one part. One that is not split is the same for all."""
        by_part = self._tables[name]
        if part is None or None in by_part:
            return [table for tables in by_part.values() for table in tables]
        return by_part.get(part_key(part), [])

    def _draft(self, message: _Message, publication: Publication, path: Path) -> Draft:
        mail, part = message
        fields = self._fields(message)
        values = fields | {name: self._variable(message, name) for name in mail.contents.variables}
        templates = zip(("From", *RECIPIENTS), ((mail.sender,), mail.to, mail.cc, mail.bcc), strict=True)
        addresses = {header: list(_addresses(message, texts, values, fields)) for header, texts in templates}
        if len(addresses["From"]) > 1:
            raise message.fault("is from several addresses", "give `from` one", "bad_address")
        subject, text = worded(mail.subject, values, mail.at), worded(mail.text, values, mail.at)
        if not fits_a_header(subject):
            problem = f"has a line break or a control code in its subject, {shown(subject)}"
            raise message.fault(problem, "mend the data, or name that field in the text", "bad_subject")
        recipients = each_once([each.mailbox for header in RECIPIENTS for each in addresses[header]])
        named = [caption_text(fields.get(name)) for name in worded_names(mail.subject + mail.text)]
        said = named if mail.contents.held else [subject, text]
        key = self._key(message, list(filter(None, said)), recipients)

        staged = (publication.staged_files(resource) for resource in mail.contents.files)
        found = filter(None, (parts.get(None) or parts.get(part_key(part)) for parts in staged))
        files = [((file.final or file.staged).name, file.staged) for file in found]
        tables = [
            table
            for name in mail.contents.show
            for table in sorted(self._of(name, part), key=lambda table: table.output.sheet_rank)
        ]
        cells = sum(table.rows * len(table.output.columns) for table in tables)
        self._check_size(message, cells * LEAST_CELL_BYTES + sum(file.stat().st_size for _, file in files))
        drawn = [
            ShownTable(
                table, None if table.output.is_returned else publication.resource(table.output.resource).theme
            )
            for table in tables
        ]
        data = draft_bytes(addresses, subject, key, bodies(text, drawn), files)
        self._check_size(message, len(data))
        path.touch(0o600)
        path.write_bytes(data)
        return Draft(path, key, addresses["From"][0].mailbox, recipients)

    def _check_size(self, message: _Message, size: int) -> None:
        if size > self._max_mb * _MB:
            problem = f"takes at least {size:,} bytes, which is over the limit of {self._max_mb:g} MB"
            hint = "show or attach less, or raise the policy's max_mail_mb if the server takes more"
            raise message.fault(problem, hint, "mail_too_large")

    def _key(self, message: _Message, said: Sequence[str], recipients: Sequence[str]) -> str:
        """Two entries may send one reader the same cells, and each is a message of its own."""
        mail, part = message
        cells = sorted(table.digest for name in mail.contents.held for table in self._of(name, part))
        content = ascii((part and caption_text(part.value), said, cells))
        keys = (hashlib.sha256(f"{repeat} {content}".encode()).hexdigest()[:32] for repeat in count())
        mailboxes = [each.lower() for each in recipients]
        key = next(key for key in keys if self._addressed.isdisjoint((key, each) for each in mailboxes))
        self._addressed.update((key, each) for each in mailboxes)
        return key

    def _fields(self, message: _Message) -> dict[str, Any]:
        """The one value of each field that is named. With no rows, those that `where` dropped give it."""
        mail, part = message
        found: dict[str, Collection[Any]] = {}
        if part and any(mail.contents.split_by in worded_names(text) for text in mail.texts):
            found[str(mail.contents.split_by)] = [part.value]
        for name, tables in mail.contents.fields.items():
            seen = [self._outcomes[table.run].mail_values[table.output] for table in tables]
            kept, offered = (
                {key: value for each in side for key, value in each.get((part_key(part), name), {}).items()}
                for side in zip(*seen, strict=True)
            )
            found[name] = (kept or offered).values()
        for name, values in found.items():
            if len(values) > 1:
                first, second = ("a blank" if value is None else shown(value) for value in list(values)[:2])
                problem = f"names {{{name}}}, but its rows have several values, such as {first} and {second}"
                hint = f"mend the data, or split the files by {name!r}"
                raise message.fault(problem, hint, "several_values")
            if not "".join(map(caption_text, values)).strip():
                hint = "fill it in, or leave those rows out with where; if_rows skips a message with no rows"
                raise message.fault(f"names {{{name}}}, which is blank there", hint, "blank_value")
        return {name: next(iter(values)) for name, values in found.items()}

    def _variable(self, message: _Message, name: str) -> Any:
        """As the runs whose rows the message holds have it, or else the others."""
        contents = message.mail.contents
        for runs in ([table.run for table in contents.own], contents.runs):
            scopes = (self._variables[run] for run in runs)
            if by_text := {caption_text(scope[name]): scope[name] for scope in scopes if name in scope}:
                if len(by_text) > 1:
                    problem = f"names the variable {name!r}, on which the runs disagree"
                    raise message.fault(problem, "put the mail in the demand instead", "several_values")
                return by_text.popitem()[1]
        problem = f"names the variable {name!r}, which has no value"
        raise message.fault(problem, f"pass --var {name}=VALUE", "missing_variable")


def _addresses(
    message: _Message, templates: Sequence[str], values: Mapping[str, Any], fields: Collection[str]
) -> Iterator[Address]:
    """A variable may hold a list of addresses. A field may not, or a stray cell could add a reader."""
    for template in templates:
        text = PLACEHOLDER.sub(lambda match: caption_text(values[match[1]]), template)
        has_field = any(name in fields for name in PLACEHOLDER.findall(template))
        for entry in [text] if has_field else listed_in(text):
            if not (address := address_of(entry)):
                hint = "it must be one address, such as jo@example.com, with no line break"
                raise message.fault(
                    f"has {shown(entry)} for {template}, which is not an address", hint, "bad_address"
                )
            yield address
