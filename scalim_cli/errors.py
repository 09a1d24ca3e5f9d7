"""Errors that say where, what, and how to fix it."""

from __future__ import annotations

import errno
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar, NamedTuple

from scalim_cli.redaction import mask_hidden
from scalim_cli.system.files import WINDOWS

_SHOWN_LENGTH = 60
_LISTED_NAMES = 30


class Location(NamedTuple):
    """A place in a file. Lines and columns count from 1; 0 means unknown."""

    file: str = ""
    line: int = 0
    column: int = 0
    path: str = ""  # The dotted key path, such as fields.total.compute.

    def __str__(self) -> str:
        return ":".join(str(part) for part in (self.file, self.line, self.column) if part) or self.path


NOWHERE = Location()


class PicklableError(Exception):
    """An exception that can cross to another process, whatever its constructor takes."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuilt, (type(self), self.args), vars(self)


def _rebuilt(kind: type[PicklableError], args: tuple[Any, ...]) -> PicklableError:
    error = kind.__new__(kind)
    error.args = args
    return error


class ScalimError(PicklableError):
    """A fault that the user can mend. `code` is a stable name for programs."""

    code = "error"

    def __init__(
        self,
        message: str,
        *,
        at: Location = NOWHERE,
        hint: str | None = None,
        code: str | None = None,
        suggestions: Sequence[str] = (),
    ) -> None:
        self.message = mask_hidden(message)
        super().__init__(self.message)
        self.at = at
        self.hint = hint and mask_hidden(hint)
        self.suggestions = tuple(suggestions)
        if code:
            self.code = code

    def __str__(self) -> str:
        place = f"{self.at}: " if self.at.file or self.at.path not in self.message else ""
        # Masked again, as an error from a cluster's worker was made where no secret is known.
        return mask_hidden(place + self.message + (f"\n  hint: {self.hint}" if self.hint else ""))


class ConfigError(ScalimError):
    """A fault in a YAML file or in the options, found before any data is read."""

    code = "invalid"


class ConfigErrors(ConfigError):
    """Every fault that one check of a file found."""

    def __init__(self, errors: Sequence[ConfigError]) -> None:
        first = errors[0]
        super().__init__(first.message, at=first.at, hint=first.hint, code=first.code)
        self.errors = tuple(errors)

    def __str__(self) -> str:
        return "\n".join(map(str, self.errors))


def raise_any(errors: Sequence[ConfigError]) -> None:
    if errors:
        raise errors[0] if len(errors) == 1 else ConfigErrors(errors)


class RunError(ScalimError):
    """A fault met while running. Nothing is published."""

    code = "run_failed"
    row: int | None = None  # The id of the row that it is about.


class Terminated(KeyboardInterrupt):
    """SIGTERM or SIGHUP, raised so that it cleans up the way Ctrl-C does."""

    asked: ClassVar[bool] = False  # Whether the command has had one of the three.

    @classmethod
    def raise_if_asked(cls) -> None:
        """User code with a bare `except` can swallow the interrupt, and end its rows early."""
        if cls.asked:
            raise cls


def near_names(name: str, known: Iterable[str]) -> list[str]:
    """The known names that `name` may be a misspelling of, best first."""
    from difflib import get_close_matches

    by_folded = {other.casefold(): other for other in known}
    return [by_folded[match] for match in get_close_matches(name.casefold(), by_folded, n=3)]


def did_you_mean(close: Sequence[str], otherwise: str) -> str:
    """A hint that offers the best of some `near_names`, or `otherwise` if there are none."""
    return f"did you mean {close[0]!r}?" if close else otherwise


def listed(names: Iterable[object]) -> str:
    """Names for a message, cut short when there are many."""
    texts = list(map(str, names))
    more = f" and {len(texts) - _LISTED_NAMES} more" if len(texts) > _LISTED_NAMES else ""
    return ", ".join(texts[:_LISTED_NAMES]) + more


def unknown_name(
    kind: str, name: str, known: Collection[str], at: Location = NOWHERE, *, owner: str = ""
) -> ConfigError:
    """`unknown field 'amout' in output 'detail'`, with the nearest name or the choices."""
    close = near_names(name, known)
    hint = did_you_mean(close, f"choose from {listed(sorted(known))}" if known else f"no {kind} is declared")
    message = f"unknown {kind} {name!r}" + (f" in {owner}" if owner else "")
    return ConfigError(message, at=at, hint=hint, code="unknown_" + kind.replace(" ", "_"), suggestions=close)


def shown(value: object) -> str:
    """A data value for a message: text in quotes, everything short."""
    if isinstance(value, int) and value.bit_length() > 4 * _SHOWN_LENGTH:
        return f"a whole number of {value.bit_length():,} bits"
    if isinstance(value, tuple):
        text = f"({', '.join(map(shown, value[:_LISTED_NAMES]))})"
    else:
        text = repr(value) if isinstance(value, str) else str(value)
    text = mask_hidden(text)  # Before the cut, after which it would not be recognised.
    return text if len(text) <= _SHOWN_LENGTH else text[: _SHOWN_LENGTH - 3] + "..."


def counted(count: int, noun: str) -> str:
    """`1 row`, `2,240 rows`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def missing_extra(feature: str, extra: str, at: Location = NOWHERE) -> RunError:
    """The error for an optional dependency that is not installed."""
    return RunError(
        f"{feature} needs the extra {extra!r}, which is not installed",
        at=at,
        hint=f"in a checkout of scalim, run: pip install '.[{extra}]'",
        code="missing_extra",
    )


def describe_exception(error: BaseException) -> str:
    """`KeyError: 'id' (loaders.py:12)`: an exception from user code, and the user's last line on its way."""
    import sysconfig
    import traceback

    libraries = (os.path.dirname(__file__), "<", *map(sysconfig.get_path, ("stdlib", "purelib", "platlib")))
    frames = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    foreign = [frame for frame in frames if not frame[0].startswith(libraries[:2])]
    own = [frame for frame in foreign if not frame[0].startswith(libraries)] or foreign[:1]
    place = f" ({short_path(own[-1][0])}:{own[-1][1]})" if own else ""
    return mask_hidden(f"{type(error).__name__}: {error}").removesuffix(": ") + place


def working_folder() -> str:
    """Empty if it no longer exists."""
    try:
        return os.getcwd()
    except OSError:
        return ""


def short_path(path: str | os.PathLike[str], start: str | None = None) -> str:
    """A path for a message: relative when it lies under `start`, by default the working directory."""
    folder = (working_folder() if start is None else start).rstrip(os.sep)
    return os.fspath(path).removeprefix(folder + os.sep) if folder else os.fspath(path)


_WRITE_HINTS: dict[int | None, str] = dict.fromkeys(
    (errno.ENOSPC, errno.EDQUOT), "free some space; what failed runs kept in a staging folder can be deleted"
)
if WINDOWS:
    _WRITE_HINTS[errno.EACCES] = "if the file is open in Excel or another program, close it and run again"


@contextmanager
def writing(name: object) -> Iterator[None]:
    """Turn the system's refusals into a message that names the file."""
    try:
        yield
    except OSError as error:
        message = f"cannot write {name}: {error.strerror or error}"
        raise RunError(message, hint=_WRITE_HINTS.get(error.errno), code="write_failed") from error
