"""The files of one publication: their names, their staging folders and their writers."""

from __future__ import annotations

import codecs
import shutil
import tempfile
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any, TextIO

from scalim_cli.errors import NOWHERE, ConfigError, Location, RunError, listed, shown, writing
from scalim_cli.ir.outputs import DatabaseTable, Output, Resource, ResourceId
from scalim_cli.notices import Notice, Notices
from scalim_cli.policy import StagingPolicy
from scalim_cli.publish.paths import STANDARD_OUTPUT, Place, identity, locate, name_part, path_text, real
from scalim_cli.publish.publisher import Target
from scalim_cli.publish.staging import Staging
from scalim_cli.publish.targets.local import LocalFiles, Move, check_not_held, check_replaceable
from scalim_cli.publish.targets.stdout import StandardOutput
from scalim_cli.publish.targets.versioned import Manifests
from scalim_cli.stores import ObjectPath, open_store, reaching
from scalim_cli.system.process import make_room_for_locks
from scalim_cli.values.keys import key_of
from scalim_cli.writers.base import FileWriter, Part, Position, TableDescription
from scalim_cli.writers.palette import read_logo
from scalim_cli.writers.registry import FORMATS, template_writer
from scalim_cli.writers.text import scalar

MAX_PARTS = 1_000


def too_many_parts(resource: ResourceId, field: str | None, at: Location = NOWHERE) -> RunError:
    hint = "split by a field with fewer values, or narrow the rows with where"
    return RunError(f"{resource}: split_by {field!r} gives over {MAX_PARTS:,} files", at=at, hint=hint)


@dataclass(slots=True)
class StagedFile:
    """A file that is being written in staging."""

    resource: Resource
    final: Path | None  # None for standard output and for a database's table.
    staged: Path
    writer: FileWriter
    part: Part | None
    tables: dict[tuple[int, Position], TableDescription] = field(default_factory=dict)

    @property
    def is_for_database(self) -> bool:
        return isinstance(self.resource, DatabaseTable)

    def __str__(self) -> str:
        held = self.resource.id if self.is_for_database else "standard output"
        return str(self.final or f"{self.staged}, which holds {held}")


def part_key(part: Part | None) -> Hashable:
    """Equal for parts that share a file, even when different runs made them."""
    return part and (key_of(scalar(part.value)),)


class Files:
    """The files of one execution. It knows their paths at once, and touches no disk before `open`."""

    def __init__(
        self,
        resources: Iterable[Resource],
        variables: Mapping[str, Any],
        policy: StagingPolicy,
        exec_id: str,
        notices: Notices,
    ) -> None:
        self.resources = {resource.id: resource for resource in resources}
        self.places: dict[ResourceId, Place] = {}
        self.errors: list[ConfigError] = []
        self.staged: dict[ResourceId, dict[Hashable, StagedFile]] = {id: {} for id in self.resources}
        self._policy, self._exec_id, self._notices = policy, exec_id, notices
        self._owners: dict[str, Resource] = {}
        self._input_tests: list[Callable[[Path], bool]] = []
        self._stagings: dict[Path, Staging] = {}
        self._temporary: Path | None = None
        self.is_dry = False  # Nothing will be published, so nothing is locked or staged in place.
        self.withheld: set[ResourceId] = set()  # The same, for only these resources.
        if policy.dir_name.casefold() in ("versions", "manifest"):
            message = (
                f"output_staging.dir_name cannot be {policy.dir_name!r}, which the versioned layout uses"
            )
            self.errors.append(ConfigError(message, hint="choose another name"))
        for resource in self.resources.values():
            try:
                self._locate(resource, variables)
            except ConfigError as error:
                self.errors.append(error)

    def __iter__(self) -> Iterator[StagedFile]:
        """Those that are to be published."""
        kept = (parts for name, parts in self.staged.items() if name not in self.withheld)
        return (file for parts in kept for file in parts.values())

    def _published_places(self) -> list[Place]:
        return [] if self.is_dry else [place for id, place in self.places.items() if id not in self.withheld]

    def _locate(self, resource: Resource, variables: Mapping[str, Any]) -> None:
        _check_format(resource)
        place = locate(resource, variables, self._exec_id if self._policy.layout == "versioned" else None)
        if place:
            self.places[resource.id] = place
            self._own(identity(place.path), place.path, resource)
        elif path_text(resource, variables) == STANDARD_OUTPUT:
            self._own(STANDARD_OUTPUT, "standard output", resource)

    def _own(self, key: str, name: object, resource: Resource) -> None:
        if (owner := self._owners.setdefault(key, resource)) is not resource:
            raise ConfigError(
                f"{owner.id} and {resource.id} have the same final path, {name}",
                at=resource.at,
                hint="give each a path of its own; letter case and symbolic links do not tell paths apart",
                code="path_conflict",
            )

    @property
    def uses_standard_output(self) -> bool:
        return STANDARD_OUTPUT in self._owners

    def check_template(self, resource: Resource, outputs: Sequence[Output]) -> None:
        """Refuse a template that does not suit its outputs, or that a file of this run would replace."""
        if not (place := self.places.get(resource.id)):
            return
        if resource.template:
            from scalim_cli.writers.template.writer import check_template

            template = identity(resource.template.file)
            self.refuse_inputs(lambda path: identity(path) == template)
            check_template(resource, place.path, outputs)
        elif place.path.suffix.lower() == ".xlsm":
            message = f"{place.path.name} would be a workbook with macros, which only a template can give it"
            raise ConfigError(message, at=resource.at, hint="end its name in .xlsx, or name a `template`")

    def refuse_inputs(self, is_input: Callable[[Path], bool]) -> None:
        self._input_tests.append(is_input)
        for resource_id, place in self.places.items():
            if not self.resources[resource_id].split_by:
                self._refuse_input(self.resources[resource_id], place.path)

    def _refuse_input(self, resource: Resource, path: Path) -> None:
        if any(is_input(each) for is_input in self._input_tests for each in {path, real(path)}):
            raise ConfigError(
                f"{resource.id} would overwrite {path}, which is also an input of this run",
                at=resource.at,
                hint="write the output to another path",
                code="output_is_input",
            )

    def refuse_held_files(self) -> None:
        """Say at the start of a run what would stop it at the end."""
        for place in self._published_places():
            if not place.is_remote:
                # A split's files have no names yet, so they are checked only just before the renames.
                check_not_held(real(place.path))

    def open(self) -> None:
        """Make the staging folders and take the locks, or leave nothing behind."""
        try:
            claims: dict[Path, list[Path]] = {}
            for place in self._published_places():
                if place.is_remote:
                    with reaching(f"write {place.path}"):  # A missing package shows before the work is done.
                        open_store(str(place.root))
                    continue
                check_replaceable(real(place.path))
                claims.setdefault(self._home(place, place.path), []).append(place.path)
            make_room_for_locks(len(claims))
            for folder, paths in claims.items():
                self._claim(folder, paths)
            is_remote = any(place.is_remote for place in self.places.values())
            if self.uses_standard_output or is_remote or not self._stagings:
                with writing("a temporary folder"):
                    self._temporary = Path(tempfile.mkdtemp(prefix="scalim-"))
        except BaseException:
            self.close(published=False, keep=False)
            raise

    def _home(self, place: Place, path: Path) -> Path:
        """The folder to stage in: that of the real file, since a rename cannot cross file systems."""
        return place.root if place.folder != place.root else real(path).parent

    def _claim(self, folder: Path, paths: Sequence[Path]) -> None:
        with writing(f"{paths[0]} (staged in {folder / self._policy.dir_name})"):
            if folder not in self._stagings:
                self._stagings[folder] = Staging(folder, self._policy.dir_name, self._exec_id)
                self._stagings[folder].open()
            self._stagings[folder].claim(paths)

    @property
    def scratch(self) -> Path:
        """On the outputs' disk where possible, as the system's temporary folder is often memory."""
        folder = next((staging.scratch for staging in self._stagings.values()), self._temporary)
        assert folder, "the publication has not been entered"
        return folder

    def file(self, resource: Resource, part: Part | None) -> StagedFile:
        """The resource's file, or that of one of its parts, which is started on first use."""
        parts, key = self.staged[resource.id], part_key(part)
        if key not in parts:
            final: Path | None = None
            if self.is_dry or resource.id in self.withheld or isinstance(resource, DatabaseTable):
                staged = Path(tempfile.mkdtemp(dir=self.scratch), f"rows.{resource.format}")
            elif place := self.places.get(resource.id):
                final = place.path if part is None else self._name_part(resource, place, part)
                with writing(final):
                    if place.is_remote:
                        staged = Path(tempfile.mkdtemp(dir=self._temporary), final.name)
                    else:
                        staged = self._stagings[self._home(place, final)].create(real(final))
            else:
                assert self._temporary
                staged = self._temporary / f"{name_part(resource.id.name)}.{resource.format}"
            parts[key] = self._start(resource, final, staged, part)
        return parts[key]

    def spare(self, resource: Resource) -> StagedFile:
        """One more file of a resource's name and format, which is never published."""
        final = self.places[resource.id].path
        with writing(final):
            path = Path(tempfile.mkdtemp(dir=self.scratch), final.name)
        return self._start(resource, final, path, None)

    def _start(self, resource: Resource, final: Path | None, staged: Path, part: Part | None) -> StagedFile:
        with writing(final or staged):
            staged.touch()
            kind = template_writer() if resource.template else FORMATS[resource.format].writer_class()
            writer = kind(resource, staged, self.scratch, final)
        return StagedFile(resource, final, staged, writer, part)

    def _name_part(self, resource: Resource, place: Place, part: Part) -> Path:
        if len(self.staged[resource.id]) >= MAX_PARTS:
            raise too_many_parts(resource.id, resource.split_by, resource.at)
        paths = (place.path_for(part.value, attempt) for attempt in count(1))
        path = next(path for path in paths if self._owners.get(identity(path)) is not resource)
        if path != place.path_for(part.value, 1):
            message = (
                f"values that look alike get numbered files, such as {path.name} for {shown(part.value)}"
            )
            self._notices.add(Notice("split_name_taken", str(resource.id), message))
        self._own(identity(path), path, resource)
        self._refuse_input(resource, path)
        if not place.is_remote:
            check_replaceable(real(path))
            self._claim(self._home(place, path), [path])
        return path

    def warn_of_older_parts(self) -> None:
        """Warn of files that are named like a split's parts but are not from this run.

        They look as new as the others. Only the user can tell if they are out of date, or even ours.
        """
        for resource_id, place in self.places.items():
            is_split = self.resources[resource_id].split_by
            paths = place.existing_parts() if is_split and resource_id not in self.withheld else ()
            if older := [path.name for path in paths if identity(path) not in self._owners]:
                message = f"files named like its parts are not from this run, and stay: {listed(older)}"
                self._notices.add(Notice("older_parts", str(resource_id), message))

    def targets(self, stdout: TextIO | None) -> list[Target]:
        """Where the finished files go, in order."""
        targets: list[Target] = [
            StandardOutput(file.staged, file.resource.encoding, stdout)
            for file in self
            if not (file.final or file.is_for_database)
        ]
        finals = [(file, real(file.final)) for file in self if file.final]
        if uploads := [Move(file.staged, final) for file, final in finals if isinstance(final, ObjectPath)]:
            from scalim_cli.publish.targets.objects import Objects

            targets.append(Objects(uploads))  # Before the local files, as it is the likelier to fail.
        local = ((file, final) for file, final in finals if not isinstance(final, ObjectPath))
        targets.append(LocalFiles(Move(self._movable(file), final) for file, final in local))
        if self._policy.layout == "versioned":
            roots = {place.root: self._stagings[place.root].scratch for place in self.places.values()}
            targets.append(manifests := Manifests(self._exec_id, roots))
            for file in self:
                if file.final:
                    kind, name = file.resource.id
                    key = f"{name}/{file.final.name}" if file.part else name
                    manifests.add(self.places[file.resource.id].root, kind, key, file.final.name)
        return targets

    def _movable(self, file: StagedFile) -> Path:
        """The staged file or, if that is to be kept, a copy."""
        if not self._policy.keep_on_success:
            return file.staged
        with writing(file):
            return Path(shutil.copy(file.staged, file.staged.parent / self.scratch.name))

    def close(self, *, published: bool, keep: bool) -> None:
        for file in self if keep and not published else ():
            with suppress(OSError):
                if not file.staged.stat().st_size:
                    file.staged.unlink()
        for place in () if published else self.places.values():
            if place.folder != place.root:  # An empty folder would pass for a version.
                with suppress(OSError):
                    place.folder.rmdir()
                    place.folder.parent.rmdir()
        for staging in reversed(self._stagings.values()):
            staging.close(published=published, keep=keep)
        if self._temporary:
            shutil.rmtree(self._temporary, ignore_errors=True)


def _check_format(resource: Resource) -> None:
    if resource.theme:
        read_logo(resource)
    try:
        codecs.getincrementalencoder(resource.encoding)
        resource.delimiter.encode(resource.encoding)
    except (LookupError, ValueError):
        raise ConfigError(
            f"{resource.id} has an unknown encoding, or one without its delimiter: {resource.encoding!r}",
            at=resource.at,
            hint="use a name such as utf-8, utf-8-sig, cp1252 or gb18030",
            code="unknown_encoding",
        ) from None
