"""Publishes the manifests of the versioned layout, which make a folder of files the latest version."""

from __future__ import annotations

import json
import time
from collections.abc import Mapping
from pathlib import Path

from scalim_cli.errors import writing
from scalim_cli.publish.targets.local import LocalFiles, Move


class Manifests(LocalFiles):
    """The target that writes each root's two JSON files: a version's manifest and `latest.json`.

    It is committed after the files that they list, and every `latest.json` comes last.
    Each execution has its own folder, so runs in this layout do not lock each other out.
    """

    def __init__(self, version: str, scratch_of: Mapping[Path, Path]) -> None:
        super().__init__([])
        self._version, self._scratch_of = version, scratch_of
        self._listed: dict[Path, dict[str, dict[str, str]]] = {
            root: {"books": {}, "files": {}} for root in scratch_of
        }

    def add(self, root: Path, kind: str, key: str, name: str) -> None:
        self._listed[root][f"{kind}s"][key] = f"{kind}s/{name}"

    def prepare(self, *, is_last: bool) -> None:
        manifest = f"versions/{self._version}/manifest.json"
        for root, files in self._listed.items():
            self._stage(root, manifest, **files, created_at_unix_s=int(time.time()))
        for root in self._listed:
            self._stage(root, "manifest/latest.json", version_manifest_relpath=manifest)
        super().prepare(is_last=is_last)

    def _stage(self, root: Path, name: str, **document: object) -> None:
        move = Move(self._scratch_of[root] / Path(name).name, root / name)
        text = json.dumps({**document, "version_id": self._version}, sort_keys=True, separators=(",", ":"))
        with writing(move.final):
            move.staged.write_text(text + "\n", newline="")
        self.moves.append(move)
