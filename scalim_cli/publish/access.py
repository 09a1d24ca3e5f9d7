"""Who may read a file: a replacement gets the owner, group, mode and POSIX ACL of the file before it."""

from __future__ import annotations

import errno
import os
import stat
import struct
from contextlib import suppress
from pathlib import Path

_ACL, _DEFAULT_ACL = "system.posix_acl_access", "system.posix_acl_default"
# Linux keeps an ACL as a version number, then a tag, rights and an id for each entry.
_HEADER, _ENTRY = 4, struct.Struct("<HHI")
_OWNING_GROUP, _NAMED_GROUP, _MASK, _OTHERS = 0x04, 0x08, 0x10, 0x20


def inherit_access(new: Path, old: Path) -> None:
    """Nobody gains a right, even where the old group cannot be kept."""
    status, acl = old.stat(), _read_acl(old, _ACL)
    mode = stat.S_IMODE(status.st_mode)
    if new.stat().st_gid != status.st_gid:
        try:
            os.chown(new, -1, status.st_gid)
        except OSError:  # People move between the group and the others, so both get only what both had.
            common = mode >> 3 & mode & 0o7
            mode = mode & ~0o077 | common << 3 | common
            acl = acl and _for_another_group(acl)
    _write_acl(new, _ACL, acl)
    if acl:  # It has set the rights, and a chmod would change its mask.
        mode = mode & ~0o777 | new.stat().st_mode & 0o777
    if stat.S_IMODE(new.stat().st_mode) != mode:
        new.chmod(mode)
    with suppress(OSError):  # Only root may give a file away.
        os.chown(new, status.st_uid, -1)


def inherit_defaults(staging: Path, folder: Path) -> None:
    """Let a file that is made in `staging` start with the ACL that it would get in `folder`."""
    _write_acl(staging, _DEFAULT_ACL, _read_acl(folder, _DEFAULT_ACL))


def _for_another_group(acl: bytes) -> bytes:
    entries = list(_ENTRY.iter_unpack(acl[_HEADER:]))
    common = 0o7
    for tag, rights, _ in entries:
        if tag in (_OWNING_GROUP, _NAMED_GROUP, _MASK, _OTHERS):
            common &= rights
    return acl[:_HEADER] + b"".join(
        _ENTRY.pack(tag, common if tag in (_OWNING_GROUP, _OTHERS) else rights, who)
        for tag, rights, who in entries
    )


def _read_acl(path: Path, kind: str) -> bytes | None:
    if not hasattr(os, "getxattr"):  # Only Linux has it.
        return None
    try:
        return os.getxattr(path, kind)
    except OSError as error:
        if error.errno in (errno.ENODATA, errno.ENOTSUP):
            return None
        raise


def _write_acl(path: Path, kind: str, acl: bytes | None) -> None:
    if acl:
        os.setxattr(path, kind, acl)
    elif _read_acl(path, kind):  # From the folder's default, which the old file did not follow.
        os.removexattr(path, kind)
