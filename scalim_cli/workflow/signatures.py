"""What makes two preloads the same, and the columns to read so that one load serves both."""

from __future__ import annotations

import os
from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from scalim_cli.ir.formulas import Reference
from scalim_cli.ir.sources import Source
from scalim_cli.redaction import is_secret_key, redacted
from scalim_cli.sinks.paths import real
from scalim_cli.sources.base import Request
from scalim_cli.values.types import SCALARS
from scalim_cli.workflow.nodes import Node
from scalim_cli.workflow.runner import DemandRunner


class Signature(NamedTuple):
    """Functions stand for themselves, since two folders may each have a `loaders:rates`."""

    kind: str
    source_id: str
    loader: Hashable
    params: Hashable
    normalize: Hashable
    key: Hashable
    lookup_cast: Hashable

    def differences(self, other: Signature) -> list[str]:
        return [name for name, mine, theirs in zip(self._fields, self, other, strict=True) if mine != theirs]


class _Same:
    """Compares an object by identity, whatever it says of itself."""

    def __init__(self, value: object) -> None:
        self._value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and self._value is other._value

    def __hash__(self) -> int:
        return id(self._value)


def _canonical(value: Any) -> Hashable:
    """Order within a mapping is nothing, but 1, 1.0 and True are three values."""
    if isinstance(value, Mapping):
        return "mapping", frozenset((_canonical(key), _canonical(item)) for key, item in value.items())
    if isinstance(value, set | frozenset):
        return "set", frozenset(map(_canonical, value))
    if type(value) in (list, tuple):
        return "list", tuple(map(_canonical, value))
    return repr(value) if type(value) in SCALARS or isinstance(value, os.PathLike) else _Same(value)


def _function(node: Node, reference: Reference | None) -> Hashable:
    if reference is None or reference.text not in node.job.callables:
        return reference
    function = node.job.callables[reference.text]
    return function if isinstance(function, Hashable) else _Same(function)


def _resolved_params(node: Node, source: Source, request: Request, runner: DemandRunner) -> dict[str, Any]:
    params, loader, policy = dict(request.params), source.loader.builtin or "", node.job.policy
    if not node.is_read(source):
        return params
    for key in ("path", "query_file"):
        if isinstance(params.get(key), str | os.PathLike):
            params[key] = real(request.folder / os.path.expanduser(params[key]))
    if loader == "sql":
        found = [real(path) for path in runner.input_files(policy, loader, request)]
        if database := [path for path in found if path != params.get("query_file")]:
            params["url"] = database
    names = runner.variables_read(policy, loader, request)
    return {
        **params,
        **{f"vars.{name}": policy.init_vars[name] for name in names if name in policy.init_vars},
    }


def signature_of(node: Node, source: Source, request: Request, runner: DemandRunner) -> Signature:
    normalize = source.normalize
    return Signature(
        source.cache_mode,
        source.id,
        _function(node, source.loader),
        _canonical(_resolved_params(node, source, request, runner)),
        normalize and (replace(normalize, call_by=None), _function(node, normalize.call_by)),
        source.key,
        source.lookup_cast,
    )


def digest_of(source: Source, request: Request, rivals: int) -> str:
    """A name for an entry in events. It leaves passwords out, so `rivals` keeps namesakes apart."""
    import hashlib

    params = sorted((str(key), repr(item)) for key, item in request.params.items() if not is_secret_key(key))
    text = repr(
        (source.id, source.loader.text, params, source.normalize, source.key, source.lookup_cast, rivals)
    )
    return hashlib.sha256(redacted(text).encode(errors="replace")).hexdigest()[:16]


def _required(request: Request) -> set[str]:
    return set(request.needed) - request.optional


def covers(loaded: Request, wanted: Request) -> bool:
    return set(wanted.needed) <= set(loaded.needed) and _required(wanted) <= _required(loaded)


def widened(request: Request, other: Request) -> Request:
    """`request`, reading the columns of `other` too."""
    return replace(
        request,
        needed=tuple(dict.fromkeys([*request.needed, *other.needed])),
        optional=(request.optional | other.optional) - _required(request) - _required(other),
        declared=tuple(dict.fromkeys([*request.declared, *other.declared])),
    )
