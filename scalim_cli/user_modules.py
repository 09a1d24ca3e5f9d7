"""Imports the user's modules from a YAML file's folders.

One process may run demands from several folders, each with a loaders.py or helpers.py of its own. Python
would hand all of them whichever came first, so namesakes are set aside while another folder is linked.
"""

from __future__ import annotations

import importlib
import os
import sys
import threading
from collections.abc import Sequence
from importlib.machinery import PathFinder
from types import ModuleType

from scalim_cli.errors import short_path

_lock = threading.RLock()
_added: set[str] = set()  # Folders that we put on sys.path, for what a loader imports as it runs.
_set_aside: dict[str, dict[str, ModuleType]] = {}  # A top-level module's file -> it and its submodules.


class NameInUse(Exception):
    """The user's file has the name of some other module that is already imported."""


def usual_path() -> list[str]:
    return [entry for entry in sys.path if entry not in _added]


def import_user_module(module: str, folders: Sequence[str]) -> ModuleType:
    with _lock:
        importlib.invalidate_caches()
        top = module.partition(".")[0]
        _swap_namesakes(top, folders)
        loaded, own = _file_of(top), _origin(top, folders)
        if (
            own
            and top in sys.modules
            and not (loaded and os.path.exists(loaded) and os.path.samefile(own, loaded))
        ):
            raise NameInUse(f"{short_path(own)} has the name of a module in use")
        usual, before = usual_path(), list(sys.path)
        # First only for now: a stray csv.py beside the YAML must not stand in for our own later imports.
        sys.path[:] = during = [*folders, *usual]
        try:
            return importlib.import_module(module)
        finally:
            extended = [entry for entry in sys.path if entry not in during]  # By the module itself.
            _added.update(set(folders) - set(usual))
            sys.path[:] = dict.fromkeys([*extended, *usual, *folders, *before])


def _file_of(name: str) -> str | None:
    return getattr(sys.modules.get(name), "__dict__", {}).get("__file__")


def _origin(name: str, path: Sequence[str]) -> str | None:
    spec = PathFinder.find_spec(name, path)
    return spec.origin if spec else None


def _swap_namesakes(wanted: str, folders: Sequence[str]) -> None:
    if _added <= set(folders[:1]):
        return
    path = [*folders, *usual_path()]
    for name in [name for name in list(sys.modules) if "." not in name]:
        loaded = _file_of(name) or ""
        home = os.path.dirname(loaded.removesuffix(f"{os.sep}__init__.py"))
        if home in _added and name != "__main__":
            own = _origin(name, path)
            if own != loaded and (own or name == wanted):
                family = [other for other in list(sys.modules) if other.partition(".")[0] == name]
                _set_aside[loaded] = {other: sys.modules.pop(other) for other in family}
                sys.modules.update(_set_aside.pop(own or "", {}))
