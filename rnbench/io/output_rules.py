"""The one rule on replacing files: a command replaces only what the same command wrote from the same source.

A CSV file or a picture has no room to say who wrote it. So each folder that is written to keeps a hidden log, with
one line of JSON for each file written: its path, its SHA-256 digest, the command and the source. The source is what
the file was made from, such as the dataset that a model was fitted to. The option `--force` overrides the rule.
"""

import hashlib
import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from rnbench.utils import atomic
from rnbench.utils.errors import InputError

_LOG_NAME = ".rnbench-written"
_LOG_KEYS = ("file", "sha256", "command", "source")
# Files that rnbench and operating systems leave in a folder, which still counts as empty.
_SYSTEM_FILES = (_LOG_NAME, ".DS_Store", "Thumbs.db", "desktop.ini")


def refuse(path: Path, reason: str) -> NoReturn:
    """Raise the error for a path that must not be replaced. `reason` continues a sentence that starts with the path."""
    raise InputError(f"{path} {reason}, so it is left alone. Choose another name, or give --force to write there.")


def check_empty(folder: Path, ignored: Sequence[str] = ()) -> None:
    """Refuse a folder that holds any file, apart from empty files, system files and the glob patterns `ignored`."""
    for path in folder.rglob("*"):
        if path.is_file() and path.stat().st_size and not any(map(path.match, (*_SYSTEM_FILES, *ignored))):
            refuse(folder, f"is not empty (it holds {path.relative_to(folder)})")


@dataclass(frozen=True)
class Outputs:
    """Writes the output files of one command, without replacing anybody else's.

    Attributes:
        command: The name of the command, such as "import".
        sources: What the files are made from: paths, or names such as that of a simulated dataset.
        force: Whether to replace any file.
        log_folder: The folder that keeps the log. By default, each file's folder.
    """

    command: str
    sources: Sequence[Path | str] = ()
    force: bool = False
    log_folder: Path | None = None

    def check(self, path: Path, content: bytes | None = None) -> None:
        """Refuse a path that may not be written. Call this before long work; `write` checks again.

        Args:
            path: The file to write.
            content: What will be written, if that is known. A file that already has this content may be replaced.
        """
        if path.is_dir():
            raise InputError(f"{path} is a folder, so it is left alone. Name a file.")
        if self.force or not path.is_file() or not path.stat().st_size:
            return
        try:
            with path.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
            expected_entry = self._log_entry(path, digest)
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from error
        history = [entry for entry in self._read_log(path) if entry["file"] == expected_entry["file"]]
        if expected_entry in history or (content is not None and digest == hashlib.sha256(content).hexdigest()):
            return
        # The file is refused from here on. The log only decides which reason is given.
        for entry in reversed(history):
            if entry["sha256"] == digest:
                source = f" from {entry['source']}" if entry["source"] else ""
                refuse(path, f"was written by `rnbench {entry['command']}`{source}")
        refuse(path, "has been changed since rnbench wrote it" if history else "exists, and may be your own")

    def write(self, files: Mapping[Path, bytes]) -> None:
        """Write all of the files or, if any is refused, none."""
        for path, content in files.items():
            self.check(path, content)
        for path, content in files.items():
            atomic.write(path, content)
            entry = self._log_entry(path, hashlib.sha256(content).hexdigest())
            if entry not in self._read_log(path):
                # A log that cannot be written does little harm: the file needs --force the next time.
                with suppress(OSError), self._log_path(path).open("a", encoding="utf-8") as log:
                    log.write(json.dumps(entry) + "\n")

    def _log_path(self, path: Path) -> Path:
        return (self.log_folder or path.parent).resolve() / _LOG_NAME

    def _log_entry(self, path: Path, sha256: str) -> dict[str, str]:
        """Return the entry that says that this command wrote a file with this digest."""
        log_folder = self._log_path(path).parent
        sources = [_relative(source, log_folder) if isinstance(source, Path) else source for source in self.sources]
        file = _relative(path, log_folder)
        return {"file": file, "sha256": sha256, "command": self.command, "source": " and ".join(sources)}

    def _read_log(self, path: Path) -> list[dict[str, str]]:
        """Return the entries of the log that covers a file, oldest first. There are none if it cannot be read."""
        entries = []
        with suppress(OSError):
            for line in self._log_path(path).read_bytes().splitlines():
                with suppress(ValueError, KeyError, TypeError):  # A line may have been cut short.
                    fields = json.loads(line)
                    entries.append({name: fields[name] for name in _LOG_KEYS})
        return entries


def _relative(path: Path, folder: Path) -> str:
    """Return a path from the log's folder, so that a project can be moved. A path on another drive stays absolute."""
    try:
        return Path(os.path.relpath(path.resolve(), folder)).as_posix()
    except ValueError:
        return str(path.resolve())
