"""File writes that either happen whole or not at all."""

import os
import time
import uuid
from pathlib import Path

from rnbench.utils.errors import InputError

DRAFTS = f".{'[0-9a-f]' * 32}.part"  # matches what a killed process may leave
IN_USE_SECONDS = 2.0


class InUse(InputError):
    """Windows does not replace a file while another program has it open."""


def write(path: Path, content: bytes) -> None:
    """Replace a file's content. A file that already holds it is left untouched."""
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        if path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content:
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            _replace(draft, path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Mend that and run again.") from error


def _replace(draft: Path, path: Path) -> None:
    """A reader or a virus scanner soon lets go of a file, so it is waited for."""
    deadline = time.monotonic() + IN_USE_SECONDS
    while True:
        try:
            draft.replace(path)
            return
        except PermissionError as error:
            if time.monotonic() > deadline:
                raise InUse(
                    f"Cannot replace {path}: {error.strerror}. Is it open in another program? Close it and run again."
                ) from error
            time.sleep(0.02)
