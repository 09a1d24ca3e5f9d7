"""A typer group and command that start without pydantic.

typer checks every option with pydantic, given or not, and importing that takes a quarter of a small run.
"""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from typer.core import TyperCommand, TyperGroup


class PlainGroup(TyperGroup):
    """A group that skips its own options where a command comes first, since none of them is then given."""

    _skips_options = False

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        self._skips_options = bool(args) and args[0] in self.commands
        try:
            return super().parse_args(ctx, args)
        finally:
            self._skips_options = False

    def get_params(self, ctx: Any) -> list[Any]:
        return [] if self._skips_options else super().get_params(ctx)


class PlainCommand(TyperCommand):
    """A command that takes switches, text and readable paths as typer's parser found them.

    A line with anything else, such as a number, a choice, --help or a mistake, still goes through typer.
    """

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        typed, extra, _ = self.make_parser(ctx).parse_args(list(args))
        given = {name: value for name, value in typed.items() if value not in (None, ())}
        values = {param.name: self._plain(param, given.pop(param.name, None)) for param in self.params}
        if given or extra or ctx.resilient_parsing or ... in values.values():
            return super().parse_args(ctx, args)
        ctx.params.update(values)
        return []

    def _plain(self, param: Any, value: Any) -> Any:
        """An option's value, or Ellipsis where typer must judge it."""
        if value is None:
            return ... if param.required else param.default
        kind = None if param.callback else param.type_descriptor.item_type
        if kind in (bool, str):
            return value
        is_one = isinstance(value, str)
        if kind is not Path or not all(os.access(text, os.R_OK) for text in ([value] if is_one else value)):
            return ...
        return Path(value) if is_one else list(map(Path, value))
