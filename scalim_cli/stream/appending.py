"""Under a checkpoint, sinks write straight to their files, and a saved length says how much counts."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from scalim_cli.errors import ConfigError, ConfigErrors, Location, RunError, short_path
from scalim_cli.ir.outputs import Output, Resource
from scalim_cli.notices import Notices
from scalim_cli.policy import Policy
from scalim_cli.sinks.base import Block, Part, pieces_of
from scalim_cli.sinks.commit import sync
from scalim_cli.sinks.files import Files
from scalim_cli.sinks.lines import line_encoder
from scalim_cli.sinks.origin import Origin, writing
from scalim_cli.sinks.paths import real
from scalim_cli.sinks.spool import append_bytes
from scalim_cli.sources.growing import RESET_HINT, checksum
from scalim_cli.stream.tables import Table

_TAIL_BYTES = 4096


class Extent(NamedTuple):
    """How much of a file counts. The checksum of its last bytes shows that it is still our file."""

    length: int = 0
    rows: int = 0
    tail_crc: int | None = 0


class AppendedFile:
    def __init__(self, resource: Resource, path: Path, notices: Notices) -> None:
        self.path = path
        self.saved = Extent()
        self._length = 0  # With what has been written since.
        self._resource, self._notices = resource, notices
        self._origin = Origin("", (), notices)

    @property
    def rows(self) -> int:
        return self._origin.rows

    def _tail_crc(self, length: int) -> int | None:
        with writing(self.path), suppress(FileNotFoundError), self.path.open("rb") as file:
            return checksum(file, max(length - _TAIL_BYTES, 0), length)
        return None

    def holds(self, extent: Extent) -> bool:
        return not extent.length or self._tail_crc(extent.length) == extent.tail_crc

    def is_exactly(self, extent: Extent) -> bool:
        return self.path.exists() and self.path.stat().st_size == extent.length and self.holds(extent)

    def check_saved(self) -> None:
        if not self.holds(self.saved):
            raise self._changed()

    def cut_back(self) -> None:
        self.check_saved()  # Truncating would pad a shorter file with zeros.
        with writing(self.path), self.path.open("ab") as file:
            file.truncate(self.saved.length)
        self._length, self._origin.rows = self.saved.length, self.saved.rows

    def _changed(self) -> RunError:
        return RunError(
            "the file is gone, shorter or different from what the stream wrote, so it cannot be added to",
            at=Location(short_path(self.path)),
            hint=f"put it back, or {RESET_HINT}",
            code="sink_changed",
        )

    def _check_length(self) -> None:
        """The file is opened for each write, so one that was deleted would quietly start again."""
        if not self.path.exists() or self.path.stat().st_size != self._length:
            raise self._changed()

    def _append(self, data: bytes) -> None:
        self._check_length()
        append_bytes(self.path, data)
        self._length += len(data)

    def extent(self) -> Extent:
        """All that has been written, once it is safely on disk."""
        with writing(self.path):
            self._check_length()
            sync(self.path)
        return Extent(self._length, self.rows, self._tail_crc(self._length))

    def begin(self, output: Output) -> Table:
        headers = [column.header for column in output.columns]
        self._origin = Origin(f"step {output.name!r}", headers, self._notices, output.at, rows=self.rows)
        with writing(self.path):
            self._encoder = line_encoder(self._resource, headers, appending=bool(self._length))
            if not self._length and headers and output.include_header:
                self._append(self._encoder.header(self._origin))
        return self

    def write(self, block: Block) -> None:
        with writing(self.path):
            for piece in pieces_of(block):
                self._append(self._encoder.encode(piece, self._origin))

    def close(self) -> None:
        """Every line is already in the file."""


class Appending:
    """A context manager that holds the same locks on its files as a publication does."""

    def __init__(
        self,
        resources: Sequence[Resource],
        outputs: Sequence[Output],
        variables: Mapping[str, Any],
        policy: Policy,
        exec_id: str,
        notices: Notices,
    ) -> None:
        declared = {resource.id: resource for resource in resources}
        used = [declared[output.resource] for output in outputs]
        self._files = Files(used, variables, policy.output_staging, exec_id, notices)
        errors = self._files.errors or [
            _not_appendable(resource, problem)
            for resource in used
            if (problem := self._problem_with(resource, policy))
        ]
        if errors:
            raise errors[0] if len(errors) == 1 else ConfigErrors(errors)
        self.by_step = {
            output.name: AppendedFile(resource, real(self._files.places[resource.id].path), notices)
            for output, resource in zip(outputs, used, strict=True)
        }

    def _problem_with(self, resource: Resource, policy: Policy) -> str | None:
        if resource.format not in ("csv", "jsonl"):
            return f"it is {resource.format}"
        if resource.id not in self._files.places:
            return "it is standard output"
        if resource.split_by:
            return "it has split_by"
        return "the policy asks for versions" if policy.output_staging.layout == "versioned" else None

    def refuse_inputs(self, is_input: Callable[[Path], bool]) -> None:
        self._files.refuse_inputs(is_input)

    def __enter__(self) -> Appending:
        try:
            self._files.open()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self._files.close(published=not any(exception), keep=False)

    def open(self, output: Output, part: Part | None = None) -> Table:
        return self.by_step[output.name].begin(output)

    def extents(self) -> dict[str, Any]:
        return {name: file.extent()._asdict() for name, file in self.by_step.items()}

    def note_saved(self, extents: Mapping[str, Any]) -> None:
        for name, file in self.by_step.items():
            file.saved = Extent(**extents[name])

    def restore(self, extents: Mapping[str, Any]) -> None:
        self.note_saved(extents)
        for file in self.by_step.values():
            file.check_saved()

    def are_exactly(self, extents: Mapping[str, Any]) -> bool:
        return all(file.is_exactly(Extent(**extents[name])) for name, file in self.by_step.items())

    def cut_back(self) -> None:
        for file in self.by_step.values():
            file.cut_back()


def _not_appendable(resource: Resource, problem: str) -> ConfigError:
    return ConfigError(
        f"with --checkpoint, sinks append to one CSV or JSONL file each, and {resource.id} cannot: {problem}",
        at=resource.at,
        hint="write a CSV or JSONL file and let a demand read that, or run without --checkpoint",
        code="not_appendable",
    )
