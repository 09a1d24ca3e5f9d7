"""Makes the messages of one execution from what its runs wrote."""

from __future__ import annotations

import hashlib
import re
import tempfile
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from scalim_cli.engine.context import Run
from scalim_cli.engine.report.captions import caption_text, worded
from scalim_cli.engine.runner import Outcome
from scalim_cli.errors import RunError, counted, shown, writing
from scalim_cli.ir.demand import PLACEHOLDER, Mail, RunOutput, worded_names
from scalim_cli.mail.addresses import Address, address_of, addresses_in, fits_a_header
from scalim_cli.mail.body import LEAST_CELL_BYTES, ShownTable, bodies
from scalim_cli.mail.drafts import RECIPIENTS, Draft, draft_bytes, each_once
from scalim_cli.mail.tables import NotedTable, NotingDestination, Tables
from scalim_cli.mail.target import DraftsTarget
from scalim_cli.notices import Notice, Notices
from scalim_cli.publish.files import part_key
from scalim_cli.publish.paths import name_part
from scalim_cli.publish.publication import Publication
from scalim_cli.writers.base import Destination, Part

_MB = 1_000_000
_CLIPPED_BYTES = 100_000  # Gmail shows only about so much of a body.


class _Message(NamedTuple):
    """An entry of `mail`, for one value of its split."""

    mail: Mail
    entry: int  # Its place among the entries.
    part: Part | None

    def __str__(self) -> str:
        split_by = self.mail.contents.split_by
        return f"for {split_by} {shown(self.part.value)}" if self.part else shown(self.mail.subject)

    def fault(self, problem: str, hint: str, code: str) -> RunError:
        return RunError(f"the message {self} {problem}", at=self.mail.at, hint=hint, code=code)


class Envelope(NamedTuple):
    """A message without its tables and files. `addresses` go by header, and `values` filled in its texts."""

    addresses: dict[str, list[Address]]
    subject: str
    text: str
    values: dict[str, Any]


class Composer:
    """Records the tables that runs write, and then composes their messages as the drafts of `target`."""

    def __init__(self, mail: Sequence[Mail], target: DraftsTarget, max_mb: float, notices: Notices) -> None:
        self.target = target
        self._mail, self._max_mb, self._notices = mail, max_mb, notices
        contents = [item.contents for item in mail]
        noted = (name for each in contents for name in (*each.own, *each.held, each.if_rows))
        self._tables: Tables = {name: {} for name in noted if name}
        self._shown = {name for each in contents for name in each.show}
        self._outcomes: dict[str, Outcome] = {}
        self._variables: dict[str, Mapping[str, Any]] = {}
        self._addressed: set[tuple[str, str]] = set()  # Keys with their recipients.
        self._clipped: list[_Message] = []

    def begin(self) -> DraftsTarget:
        """Mark the waiting drafts as out of date, which they stay if this run never publishes."""
        with suppress(OSError):
            if self.target.outbox.drafts():
                self.target.outbox.overtaken.touch(0o600)
        return self.target

    def watched(self, run_id: str, destination: Destination) -> Destination:
        return NotingDestination(destination, run_id, self._tables, self._shown)

    def note(self, run_id: str, run: Run, outcome: Outcome) -> None:
        self._outcomes[run_id], self._variables[run_id] = outcome, run.scope.variables

    def stage(self, publication: Publication) -> None:
        """Call when the files are finished."""
        messages = [message for entry in enumerate(self._mail) for message in self._messages(*entry)]
        if skipped := [message for message in messages if self._is_skipped(message)]:
            names = "; ".join(map(str, skipped))
            text = f"skipped {counted(len(skipped), 'message')} with a blank `to`: {names}"
            self._notices.add(Notice("blank_recipient", "mail", text))
            places = set(map(id, skipped))
            messages = [message for message in messages if id(message) not in places]
        if partial := [message for message in messages if self._lacks_recipient(message)]:
            text = f"passed over a blank address in the `to` of {counted(len(partial), 'message')}"
            self._notices.add(Notice("blank_recipient", "mail", f"{text}: {'; '.join(map(str, partial))}"))
        with writing("the drafts"):
            folder = Path(tempfile.mkdtemp(dir=publication.scratch))
            for number, message in enumerate(messages, 1):
                label = f"-{name_part(message.part.value)}" if message.part else ""
                path = folder / f"{number:0{max(len(str(len(messages))), 3)}}{label}.eml"
                self.target.staged.append(self._draft(message, publication, path))
        if clipped := self._clipped:
            text = f"the body of the message {clipped[0]} is over 100 KB, so Gmail will hide its end"
            text += f" (and of {len(clipped) - 1:,} more)" * (len(clipped) > 1)
            self._notices.add(Notice("long_body", "mail", f"{text}; show fewer rows, and attach the rest"))

    def _is_skipped(self, message: _Message) -> bool:
        mail = message.mail
        return mail.skips_blank and not any(self._addresses(message, mail.to, may_be_blank=True))

    def _lacks_recipient(self, message: _Message) -> bool:
        mail = message.mail
        found = (any(self._addresses(message, [template], may_be_blank=True)) for template in mail.to)
        return mail.skips_blank and not all(found)

    def _messages(self, entry: int, mail: Mail) -> Iterator[_Message]:
        contents = mail.contents
        parts = {key: found[0].part for name in contents.own for key, found in self._tables[name].items()}
        for part in parts.values() if contents.split_by else [None]:
            if not contents.if_rows or any(table.rows for table in self._of(contents.if_rows, part)):
                yield _Message(mail, entry, part)

    def _of(self, name: RunOutput, part: Part | None) -> list[NotedTable]:
        """An output's tables for one part. One that is not split is the same for all.

        A part that this output lacks has none, and its reader still gets the other outputs.
        """
        by_part = self._tables[name]
        if part is None or None in by_part:
            return [table for tables in by_part.values() for table in tables]
        return by_part.get(part_key(part), [])

    def envelopes(self) -> list[Envelope]:
        """Who would get which message, with no file needed. It raises as `stage` would for these parts."""
        messages = (message for entry in enumerate(self._mail) for message in self._messages(*entry))
        return [self._envelope(message) for message in messages if not self._is_skipped(message)]

    def _envelope(self, message: _Message) -> Envelope:
        mail = message.mail
        values = self._values(message, (mail.subject, mail.text))
        self._refuse_blanks(message, values)
        addresses = {
            "From": list(self._addresses(message, [mail.sender], may_be_blank=False)),
            "To": list(self._addresses(message, mail.to, may_be_blank=mail.skips_blank)),
            "Cc": list(self._addresses(message, mail.cc, may_be_blank=True)),
            "Bcc": list(self._addresses(message, mail.bcc, may_be_blank=True)),
        }
        if len(addresses["From"]) > 1:
            raise message.fault("is from several addresses", "give `from` one", "bad_address")
        subject, text = worded(mail.subject, values, mail.at), worded(mail.text, values, mail.at)
        if not fits_a_header(subject):
            problem = f"has a line break or a control code in its subject, {shown(subject)}"
            raise message.fault(problem, "mend the data, or name that field in the text", "bad_subject")
        return Envelope(addresses, subject, text, values)

    def _draft(self, message: _Message, publication: Publication, path: Path) -> Draft:
        mail, part = message.mail, message.part
        addresses, subject, text, values = self._envelope(message)
        recipients = each_once([each.mailbox for header in RECIPIENTS for each in addresses[header]])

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
        plain, html = bodies(text, drawn)
        if len(html.encode()) > _CLIPPED_BYTES:
            self._clipped.append(message)

        value = part and caption_text(part.value)
        held = [table for name in mail.contents.held for table in self._of(name, part)]
        seen = sorted((table.digest, table.looks) for table in held), [name for name, _ in files]
        key = self._key((value, tuple(addresses["From"][0]), subject, text, seen), recipients)
        fields = {name: each for name, each in values.items() if name not in mail.contents.variables}
        named = [caption_text(fields.get(name)) for name in worded_names(mail.subject + mail.text)]
        said = list(filter(None, named if mail.contents.held else [subject, text]))
        old_key = self._key((value, said, sorted(table.digest for table in held)), recipients)
        self.target.takeover.old_keys[path.name] = old_key

        origin = _digest(ascii((message.entry, value)))
        data = draft_bytes(addresses, subject, key, origin, (plain, html), files)
        self._check_size(message, len(data))
        path.touch(0o600)
        path.write_bytes(data)
        sender = addresses["From"][0].mailbox
        return Draft(path, key, sender, recipients, " ".join(subject.split()), origin, time.time())

    def _check_size(self, message: _Message, size: int) -> None:
        if size > self._max_mb * _MB:
            problem = f"takes at least {size:,} bytes, which is over the limit of {self._max_mb:g} MB"
            hint = "show or attach less, or raise the policy's max_mail_mb if the server takes more"
            raise message.fault(problem, hint, "mail_too_large")

    def _key(self, content: object, recipients: Sequence[str]) -> str:
        """Two entries may send one reader the same content, and each is a message of its own."""
        keys = (_digest(f"{repeat} {content!a}") for repeat in count())
        mailboxes = [each.lower() for each in recipients]
        key = next(key for key in keys if self._addressed.isdisjoint((key, each) for each in mailboxes))
        self._addressed.update((key, each) for each in mailboxes)
        return key

    def _values(self, message: _Message, texts: Sequence[str]) -> dict[str, Any]:
        """The one value of each name in the texts. With no rows, those that `where` dropped give it."""
        contents, part = message.mail.contents, message.part
        found: dict[str, Collection[Any]] = {}
        for name in dict.fromkeys(name for text in texts for name in worded_names(text)):
            if not (tables := contents.fields.get(name)):
                found[name] = [
                    part.value if part and name == contents.split_by else self._variable(message, name)
                ]
                continue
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
        return {name: next(iter(values), None) for name, values in found.items()}

    def _refuse_blanks(self, message: _Message, values: Mapping[str, Any]) -> None:
        for name, value in values.items():
            if name not in message.mail.contents.variables and not caption_text(value).strip():
                hint = "fill it in, or leave those rows out with where; if_rows skips a message with no rows"
                raise message.fault(f"names {{{name}}}, which is blank there", hint, "blank_value")

    def _addresses(
        self, message: _Message, templates: Sequence[str], *, may_be_blank: bool
    ) -> Iterator[Address]:
        """A field that is only a part of an address cannot add a reader."""
        for template in templates:
            values = {name: caption_text(each) for name, each in self._values(message, [template]).items()}
            mailbox = template.rpartition("<")[2]
            if blank := [
                name for name in PLACEHOLDER.findall(mailbox) if not re.search(r"[^\s,;]", values[name])
            ]:
                if may_be_blank:
                    continue
                hint = (
                    "fill it in, or leave those rows out with where; if_blank: skip passes over a blank `to`"
                )
                raise message.fault(f"names {{{blank[0]}}}, which is blank there", hint, "blank_value")
            text = _filled(template, values)
            may_list = PLACEHOLDER.fullmatch(template) or values.keys() <= {*message.mail.contents.variables}
            found = addresses_in(text) if may_list else list(filter(None, [address_of(text)]))
            if not found:
                hint = "write jo@example.com or Jo <jo@example.com>"
                hint += ", with commas between several" if may_list else f"; {template} takes only one"
                problem = f"has {shown(text)} for {template}, which is not an address"
                raise message.fault(problem, hint, "bad_address")
            yield from found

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


def _filled(template: str, texts: Mapping[str, str]) -> str:
    return PLACEHOLDER.sub(lambda match: texts[match[1]], template)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]
