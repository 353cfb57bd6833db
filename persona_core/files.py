"""Writing files atomically, and privately where they have to be.

Each is written to a hidden "draft" beside it, which is renamed once it is complete.
"""

import fcntl
import os
import re
import secrets
import shutil
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

PRIVATE = 0o600
# As the umask allows.
ORDINARY = 0o666
_DRAFT = re.compile(r"\..+\.[0-9a-f]+\.partial", re.DOTALL)
# A writer locks its draft just after making it, so an empty draft that is younger than this may be
# in use although it is not locked.
_SECONDS_TO_LOCK = 60


@contextmanager
def written_whole(path: Path, mode: int = ORDINARY) -> Iterator[IO[bytes]]:
    """Open a draft for writing, and rename it to `path` if the block ends without an error.

    It has the permissions `mode` from the start. Abandoned drafts beside it are removed first.
    """
    remove_abandoned_drafts(path.parent)
    draft = path.parent / _draft_name(path)
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            _mark_as_in_use(file.fileno())
            yield file
            file.flush()
            os.fsync(file.fileno())
            draft.replace(path)
    except OSError as error:
        # A full disk names no file.
        if error.filename is None or str(error.filename) == str(draft):
            error.filename = str(path)
        raise
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def folder_written_whole(folder: Path) -> Iterator[Path]:
    """Yield a draft folder to write into. Its files appear in `folder` once all are there.

    `folder` must be new or empty.
    """
    # One that exists is filled and not replaced. It may be a mount point, or a working directory.
    exists = folder.exists()
    parent = folder if exists else folder.parent
    parent.mkdir(parents=True, exist_ok=True)
    remove_abandoned_drafts(parent)
    draft = parent / _draft_name(folder.resolve())
    draft.mkdir()
    descriptor = os.open(draft, os.O_RDONLY)
    try:
        _mark_as_in_use(descriptor)
        yield draft
        if exists:
            for path in sorted(draft.iterdir()):
                path.rename(folder / path.name)
        else:
            draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
        os.close(descriptor)


def write_text(path: Path, text: str) -> Path:
    """Write a text file whole, as UTF-8, and return its path."""
    with written_whole(path) as file:
        file.write(text.encode())
    return path


def remove_abandoned_drafts(folder: Path) -> None:
    """Remove what killed writers left in a folder."""
    for draft in folder.glob(".*.partial"):
        if _DRAFT.fullmatch(draft.name) and not draft.is_symlink():
            with suppress(OSError):
                _remove_unless_in_use(draft)


def _remove_unless_in_use(draft: Path) -> None:
    """Remove a draft, unless its writer holds the lock on it or may be about to take that."""
    has_content = any(draft.iterdir()) if draft.is_dir() else draft.stat().st_size > 0
    if not has_content and time.time() - draft.stat().st_mtime < _SECONDS_TO_LOCK:
        return
    descriptor = os.open(draft, os.O_RDONLY | os.O_NONBLOCK)
    try:
        # This fails while the writer lives.
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        if draft.is_dir():
            shutil.rmtree(draft)
        else:
            draft.unlink()
    finally:
        os.close(descriptor)


def _draft_name(path: Path) -> str:
    return f".{path.name[:50]}.{secrets.token_hex(6)}.partial"


def _mark_as_in_use(descriptor: int) -> None:
    """Lock a draft for as long as this process has it open."""
    # Some network file systems have no locks.
    with suppress(OSError):
        fcntl.flock(descriptor, fcntl.LOCK_EX)


def make_private(path: Path) -> None:
    """Take away all access but the owner's. What is missing, or another user's, is left alone."""
    with suppress(OSError):
        status = path.stat()
        is_open_to_others = status.st_mode & 0o077
        # A sticky folder, such as /tmp, is everybody's.
        is_sticky = status.st_mode & stat.S_ISVTX
        if status.st_uid == os.geteuid() and is_open_to_others and not is_sticky:
            path.chmod(stat.S_IMODE(status.st_mode) & ~0o077)
