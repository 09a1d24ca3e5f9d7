"""Finds a workflow's demand files, and compiles each once for every way in which the policy changes it."""

from __future__ import annotations

import glob
import os
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from scalim_cli.dsl.demand import compile_demand
from scalim_cli.dsl.nodes import Faults, Node
from scalim_cli.errors import ConfigError, listed, near_names, short_path
from scalim_cli.ir.demand import Demand
from scalim_cli.ir.outputs import ResourceId
from scalim_cli.policy import Policy

_ALIASED = re.compile(r"(?:(@)|([A-Za-z_]\w*):)/+(.*)", re.ASCII | re.DOTALL)


class Demands:
    """`compiled` is keyed by the path as the workflow spells it."""

    def __init__(self, folder: Path, policy: Policy) -> None:
        self.compiled: dict[str, Demand] = {}
        self._faults: dict[Path, list[ConfigError]] = {}
        self._failed_runs: dict[Path, list[str]] = {}
        self._folder = folder
        self._policy = policy
        self._roots = (str(folder), *policy.path_aliases.values(), *policy.security.allowed_yaml_roots)
        self._paths: dict[str, Path] = {}
        self._keys: dict[tuple[object, ...], str | None] = {}
        self._variants: Counter[str] = Counter()

    def add(self, node: Node, run_id: str, shared: Collection[ResourceId]) -> str | None:
        """The key of the run's demand, or None if that has faults."""
        text, policy = node.value, self._policy.runs.get(run_id, self._policy)
        if text not in self._paths:
            self._paths[text] = self._locate(node)
        path, overrides = self._paths[text], replace(policy.overrides, resources={})
        variant = (path, repr(overrides), policy.unique_headers)
        if variant not in self._keys:
            # Resources are changed once, for the whole workflow. Imports may lie wherever a demand may.
            security = replace(policy.security, allowed_yaml_roots=self._roots)
            demand = self._compile(path, replace(policy, overrides=overrides, security=security), shared)
            self._variants[text] += 1
            key = text if self._variants[text] == 1 else f"{text} (as patched for {run_id})"
            self._keys[variant] = key if demand else None
            if demand:
                self.compiled[key] = demand
        if self._keys[variant] is None:
            self._failed_runs.setdefault(path, []).append(run_id)
        return self._keys[variant]

    def faults(self) -> dict[Path, list[ConfigError]]:
        """The faults of every file, sound ones included. Each names the runs that it stops."""
        return {
            path: [_naming_runs(error, self._failed_runs[path]) for error in errors]
            for path, errors in self._faults.items()
        }

    def _compile(self, path: Path, policy: Policy, shared: Collection[ResourceId]) -> Demand | None:
        faults, known = Faults(), self._faults.setdefault(path, [])
        demand = faults.attempt(compile_demand, path, policy, shared=shared)
        seen = set(map(str, known))
        known += [error for error in faults.errors if str(error) not in seen]
        return demand

    def _locate(self, node: Node) -> Path:
        text, folder, aliases = node.value, self._folder, self._policy.path_aliases
        relative = text
        if "\0" in text:
            raise node.fault("a path cannot hold a null character", code="bad_demand_path")
        if aliased := _ALIASED.fullmatch(text):
            alias, relative = aliased[1] or aliased[2], aliased[3]
            if alias not in aliases:
                hint = f"pass --path-alias {alias}=DIR" + (
                    f"; known are {listed(aliases)}" if aliases else ""
                )
                raise node.fault(f"unknown path alias {alias!r} in {text!r}", hint, code="unknown_alias")
            folder = Path(aliases[alias])
        path = folder / relative
        real = Path(os.path.realpath(path))
        if not any(real.is_relative_to(os.path.realpath(root)) for root in self._roots):
            hint = "give its folder a --path-alias, or list it in the policy's security.allowed_yaml_roots"
            raise node.fault(f"{text!r} lies outside the allowed folders", hint, code="bad_demand_path")
        if not os.path.isfile(real):
            close = near_names(real.name, glob.glob("*", root_dir=real.parent))
            hint = f"did you mean {close[0]!r}?" if close else f"looked for {real}"
            raise node.fault(f"there is no demand file {text!r}", hint, code="missing_demand")
        tidy = os.path.abspath(path)
        return Path(short_path(tidy if os.path.realpath(tidy) == str(real) else real))


def _naming_runs(error: ConfigError, run_ids: list[str]) -> ConfigError:
    runs = ("run " if len(run_ids) == 1 else "runs ") + listed(map(repr, run_ids))
    return ConfigError(
        f"{runs}: {error.message}",
        at=error.at,
        hint=error.hint,
        code=error.code,
        suggestions=error.suggestions,
    )
