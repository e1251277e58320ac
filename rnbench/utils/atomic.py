"""Atomic file writes: after a crash, a file holds either its old content or all of its new content.

The content is written to a temporary file in the same folder, which then replaces the destination in one step.
"""

import os
import time
import uuid
from pathlib import Path

from rnbench.utils.errors import InputError

# A glob pattern for the temporary files that a killed process may leave behind. A UUID has 32 hexadecimal digits.
TEMPORARY_FILE_GLOB = f".{'[0-9a-f]' * 32}.part"
# How long to wait for another program to close a file, in seconds. A longer wait delays the error message.
IN_USE_SECONDS = 2.0
# The pause between two attempts to replace a file, in seconds. It is short, so that a brief lock costs little time.
_RETRY_SECONDS = 0.02


class FileInUseError(InputError):
    """A file could not be replaced, as happens on Windows while another program has it open."""


def write(path: Path, content: bytes) -> None:
    """Replace the content of a file atomically, and create its folder if necessary.

    A file that already has this content is left untouched.

    Raises:
        FileInUseError: If another program keeps the file open.
        InputError: If the file cannot be written for any other reason.
    """
    try:
        if not _has_content(path, content):
            path.parent.mkdir(parents=True, exist_ok=True)
            _write_through_temporary_file(path, content)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Correct that and run again.") from error


def _has_content(path: Path, content: bytes) -> bool:
    return path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content


def _write_through_temporary_file(path: Path, content: bytes) -> None:
    temporary_file = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with temporary_file.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        _replace_with_retries(temporary_file, path)
    finally:
        temporary_file.unlink(missing_ok=True)


def _replace_with_retries(temporary_file: Path, path: Path) -> None:
    """Move the temporary file to `path`, and wait for a reader or a virus scanner that briefly has it open."""
    deadline = time.monotonic() + IN_USE_SECONDS
    while True:
        try:
            temporary_file.replace(path)
            return
        except PermissionError as error:
            if time.monotonic() > deadline:
                raise FileInUseError(
                    f"Cannot replace {path}: {error.strerror}. Is it open in another program? Close it and run again."
                ) from error
            time.sleep(_RETRY_SECONDS)
