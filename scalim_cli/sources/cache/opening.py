"""Opens a source from the cache, and first reads it into the cache if it is not there.

Nothing here words an error in the data. On any fault the source is opened afresh, and reports it.
"""

from __future__ import annotations

import math
import sys
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import BinaryIO

from scalim_cli import __version__
from scalim_cli.columns.switch import Native
from scalim_cli.errors import RunError
from scalim_cli.events.fallbacks import fall_back
from scalim_cli.policy import Policy
from scalim_cli.sources.base import Reader, Request
from scalim_cli.sources.cache.digests import Digests, digest
from scalim_cli.sources.cache.entry import CachedReader, Open, record
from scalim_cli.sources.cache.folder import CacheFolder
from scalim_cli.sources.cache.tagged import NotKept
from scalim_cli.sources.files import DataFile, data_files, file_label
from scalim_cli.sources.registry import SourceKind
from scalim_cli.sources.sharing import Unshared, needs_of, shared_request
from scalim_cli.threads import started

_SMALL_FILE = 1 / 32  # Of `Native.from_bytes`. A workflow reads such a file again sooner than it keeps it.


def open_cached(kind: SourceKind, request: Request, policy: Policy) -> Reader:
    """The source from the policy's `cache` or, for the `sharers` of a workflow, from its scratch folder."""
    files, sharers = data_files(request), request.sharers
    request = replace(request, sharers=())
    is_small = sum(file.text_size for file in files) < (request.native or Native()).from_bytes * _SMALL_FILE
    is_lasting = bool(policy.cache) and not request.stands_for  # A staged file has another name each time.
    if policy.cache and is_lasting:
        folder = CacheFolder(Path(policy.cache), policy.cache_max_mb * 10**6)
    elif sharers and request.scratch and not is_small:
        folder = CacheFolder(request.scratch() / "sources", math.inf)
    else:
        return kind.open(request)
    alike = sum(needs_of(other) == needs_of(request) for other in sharers)
    candidates = [shared_request(request, sharers)] if 0 < alike < len(sharers) else []
    candidates += [request] if policy.cache or alike != 1 else []

    def key_of(wanted: Request, state: object) -> str:
        content = [(file.name, file_label(request, file)) for file in files], state
        common = (
            __version__,
            sys.version,
            kind.module,
            sorted(request.params.items()),
            request.native,
            content,
        )
        named = repr((common, needs_of(wanted), *map(needs_of, wanted.sharers)))
        return sha256(named.encode(errors="backslashreplace")).hexdigest()

    if is_lasting:
        digests = Digests(files, folder)
        if (noted := digests.noted()) and (entry := folder.open(key_of(candidates[0], noted))):
            folder.trim()
            proof = started(partial(digests.confirm, noted), "scalim-hash")
            return CachedReader(entry, request, files, kind.open, proof)
        state: object = digests.found()
    else:  # Within one execution a file's stamp tells its state, as it does for a file that is being read.
        state = [(file.path, file.stamp) if file.stamp else digest(file) for file in files]
    for wanted in candidates:
        key = key_of(wanted, state)
        with request.snapshots.turn(key) if request.snapshots else nullcontext():
            entry = folder.open(key) or _filled(folder, key, kind.open, wanted, files)
        folder.trim()
        if entry:
            return CachedReader(entry, request, files, kind.open)
    return kind.open(request)


def _filled(
    folder: CacheFolder, key: str, open_source: Open, request: Request, files: list[DataFile]
) -> tuple[BinaryIO, int] | None:
    what = f"{'sharing' if request.sharers else 'caching'} source {request.source_id!r}"
    if folder.has_declined(key):
        fall_back(what, "an earlier run could not keep it")
        return None
    try:
        with folder.writing(key) as put:
            record(open_source, request, put)
            for file in files:  # The key is of what they held before.
                with file.unchanged():
                    pass
    except (NotKept, Unshared) as reason:
        fall_back(what, str(reason))
        folder.decline(key)
    except RunError:
        fall_back(what, "it has a fault")
        if request.sharers:
            folder.decline(key)
    except OSError as error:
        fall_back(what, f"cannot write it: {error.strerror}")
    return folder.open(key)
