"""Temporary folders for Ray's logs and spilled objects, which can hold measurements."""

import errno
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from rnbench.utils.errors import InputError

# Ray adds up to 78 bytes to the folder to name a socket, and a socket's path may have 103 bytes on macOS, 107 on Linux.
_MAX_PARENT_BYTES = 25
# Ray encodes socket paths as ASCII, and PyTorch does not decode the escaped characters of a file:// address.
_PLAIN_PATH = re.compile(rb"[A-Za-z0-9_./-]+")


@contextmanager
def private_folder() -> Iterator[str]:
    """Only the user may read it. It is removed afterwards or, if this process is killed, by the next run."""
    parent = _parent_folder()
    _remove_abandoned(parent)
    try:
        with (
            tempfile.TemporaryDirectory(prefix="rn", dir=parent, ignore_cleanup_errors=True) as folder,
            filelock.FileLock(Path(folder, "lock")),
        ):
            Path(folder, "rnbench-scratch").touch()
            yield folder
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise InputError(f"{parent} is full. Free some space or set TMPDIR, and run again.") from error


def _parent_folder() -> Path:
    """Return the user's temporary folder, or /tmp if Ray or PyTorch cannot use its path."""
    preferred = Path(tempfile.gettempdir())
    fallback = Path("/tmp")
    if os.name == "nt" or not fallback.is_dir():
        return preferred
    path = os.fsencode(preferred)
    return preferred if len(path) <= _MAX_PARENT_BYTES and _PLAIN_PATH.fullmatch(path) else fallback


def _remove_abandoned(parent: Path) -> None:
    """A run that was killed leaves its folder marked, but no longer locked."""
    for folder in parent.glob("rn*"):
        with suppress(OSError):  # in use, or another user's
            if (folder / "rnbench-scratch").exists():
                with filelock.FileLock(folder / "lock", blocking=False):
                    shutil.rmtree(folder)
