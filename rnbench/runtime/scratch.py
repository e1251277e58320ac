"""Private temporary folders for Ray's sockets, logs and the objects that it spills to disk.

These files can hold measurements, so they must not outlive a run of rnbench. A folder is locked while its run is alive,
which lets a later run recognise and remove the folder of a run that was killed.
"""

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

# The longest path of the folder in which a private folder is made. A socket's path may have 103 bytes on macOS and 107
# on Linux. That leaves 78 bytes for both the private folder's own name (11 with its slash) and what Ray appends.
_MAX_PARENT_BYTES = 25
# Ray encodes socket paths as ASCII, and PyTorch does not decode the escaped characters of a file:// address.
_PLAIN_PATH = re.compile(rb"[A-Za-z0-9_./-]+")
# The start of a folder's name. It is short because of the limit on a socket's path.
_FOLDER_PREFIX = "rn"
# This file tells rnbench's folders from others with the same prefix.
_MARKER_FILE = "rnbench-scratch"
_LOCK_FILE = "lock"


@contextmanager
def private_folder() -> Iterator[str]:
    """Create a temporary folder that only this user can read, and yield its path.

    It is removed when the block ends or, if this process is killed, by the next run.

    Raises:
        InputError: The disk or the user's quota is full.
    """
    parent = _parent_folder()
    _remove_abandoned_folders(parent)
    try:
        with (
            tempfile.TemporaryDirectory(prefix=_FOLDER_PREFIX, dir=parent, ignore_cleanup_errors=True) as folder,
            filelock.FileLock(Path(folder, _LOCK_FILE)),
        ):
            Path(folder, _MARKER_FILE).touch()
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


def _remove_abandoned_folders(parent: Path) -> None:
    """Remove the folders of killed runs, which have the marker file but are no longer locked."""
    for folder in parent.glob(f"{_FOLDER_PREFIX}*"):
        with suppress(OSError):  # The folder is in use, or belongs to another user.
            if (folder / _MARKER_FILE).exists():
                # A lock that is still held raises `filelock.Timeout`, which is an OSError.
                with filelock.FileLock(folder / _LOCK_FILE, blocking=False):
                    shutil.rmtree(folder)
