"""The meta sheet of a workflow, to which each run adds its rows."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from scalim_cli.engine.context import Run
from scalim_cli.engine.results import META_HEADER, meta_rows, readers_books
from scalim_cli.engine.runner import Outcome
from scalim_cli.errors import ConfigError
from scalim_cli.ir.demand import Mail
from scalim_cli.ir.outputs import Resource, ResourceId
from scalim_cli.ir.secrets import Secrets
from scalim_cli.publish.publication import Publication
from scalim_cli.workflow.prepared import PreparedRun


class MetaSheets:
    """A workflow's meta sheets. A run's rows go to its first published book, or else to the workflow's."""

    def __init__(
        self,
        publication: Publication,
        resources: Sequence[Resource],
        mail: Iterable[Mail],
        nodes: Iterable[PreparedRun],
        secrets: Secrets,
    ) -> None:
        self._publication, self._secrets = publication, secrets
        self._homes: dict[str, tuple[ResourceId, str]] = {}
        self._rows: dict[str, list[tuple[str, Any]]] = {}
        books = {item.id for item in resources if item.id.kind == "book" and item.path is not None}
        self._for_readers = readers_books(resources, mail)
        in_order = list(dict.fromkeys(table.resource for table in publication.order.tables))
        for node in nodes:
            if name := node.job.policy.meta_sheet:
                ordered = [*(item.resource for item in node.job.demand.outputs), *in_order]
                book = min(
                    filter(books.__contains__, ordered), key=self._for_readers.__contains__, default=None
                )
                if book is None:
                    raise ConfigError(
                        "the policy asks for a meta sheet, but the workflow publishes no book",
                        hint="send an output to a book that has a path, or turn meta_sheet off",
                    )
                self._homes[node.id] = book, name
        for book, name in dict.fromkeys(self._homes.values()):
            publication.refuse_sheet_clash(book, name)

    def note(self, run: Run, outcome: Outcome) -> None:
        if (name := run.hub.run_id) in self._homes:
            is_whole = self._homes[name][0] not in self._for_readers
            rows = meta_rows(run, outcome, self._publication, self._secrets, is_whole=is_whole)
            self._rows[name] = [(f"{name}.{key}", value) for key, value in rows]

    def write(self) -> None:
        sheets: dict[tuple[ResourceId, str], list[tuple[str, Any]]] = {}
        for run_id, home in self._homes.items():
            sheets.setdefault(home, []).extend(self._rows[run_id])
        for (book, name), rows in sheets.items():
            self._publication.add_sheet(book, name, META_HEADER, rows)
