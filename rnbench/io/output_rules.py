"""The one rule on replacing files: a command replaces only what the same command wrote from the same source.

A CSV file or a picture has no room to say who wrote it, so each folder that is written to keeps a hidden list.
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

LIST = ".rnbench-written"
_LITTER = (LIST, ".DS_Store", "Thumbs.db", "desktop.ini")


def refuse(path: Path, reason: str) -> NoReturn:
    raise InputError(f"{path} {reason}, so it is left alone. Choose another name, or give --force to write there.")


def check_empty(folder: Path, ignored: Sequence[str] = ()) -> None:
    """Refuse a folder that holds any file, apart from empty ones, litter and those that match an `ignored` pattern."""
    for path in folder.rglob("*"):
        if path.is_file() and path.stat().st_size and not any(map(path.match, (*_LITTER, *ignored))):
            refuse(folder, f"is not empty (it holds {path.relative_to(folder)})")


@dataclass(frozen=True)
class Outputs:
    """The files that a `command` writes from its `sources`, which are paths or else names."""

    command: str
    sources: Sequence[Path | str] = ()
    force: bool = False
    listed_in: Path | None = None  # the folder that keeps the list, if not the files' own

    def check(self, path: Path, content: bytes | None = None) -> None:
        """Refuse a path that may not be written. Call it before long work; `write` does so again."""
        if path.is_dir():
            raise InputError(f"{path} is a folder, so it is left alone. Name a file.")
        if self.force or not path.is_file() or not path.stat().st_size:
            return
        try:
            with path.open("rb") as file:
                found = self._entry(path, hashlib.file_digest(file, "sha256").hexdigest())
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from error
        earlier = [entry for entry in self._entries(path) if entry["file"] == found["file"]]
        if found in earlier or (content is not None and found["sha256"] == hashlib.sha256(content).hexdigest()):
            return
        for entry in reversed(earlier):
            if entry["sha256"] == found["sha256"]:
                source = f" from {entry['source']}" if entry["source"] else ""
                refuse(path, f"was written by `rnbench {entry['command']}`{source}")
        refuse(path, "has been changed since rnbench wrote it" if earlier else "exists, and may be your own")

    def write(self, files: Mapping[Path, bytes]) -> None:
        """Write all of the files or, if any is refused, none."""
        for path, content in files.items():
            self.check(path, content)
        for path, content in files.items():
            atomic.write(path, content)
            if (entry := self._entry(path, hashlib.sha256(content).hexdigest())) not in self._entries(path):
                # Without its entry, a file only needs --force the next time.
                with suppress(OSError), self._list(path).open("a", encoding="utf-8") as file:
                    file.write(json.dumps(entry) + "\n")

    def _list(self, path: Path) -> Path:
        return (self.listed_in or path.parent).resolve() / LIST

    def _entry(self, path: Path, sha256: str) -> dict[str, str]:
        """Paths start from the list's folder, so that a project can be moved."""

        def short(place: Path) -> str:
            with suppress(ValueError):  # on another drive
                return Path(os.path.relpath(place.resolve(), self._list(path).parent)).as_posix()
            return str(place.resolve())

        source = " and ".join(short(each) if isinstance(each, Path) else each for each in self.sources)
        return {"file": short(path), "sha256": sha256, "command": self.command, "source": source}

    def _entries(self, path: Path) -> list[dict[str, str]]:
        entries = []
        with suppress(OSError):
            for line in self._list(path).read_bytes().splitlines():
                with suppress(ValueError, KeyError, TypeError):  # a line that was cut short
                    fields = json.loads(line)
                    entries.append({name: fields[name] for name in ("file", "sha256", "command", "source")})
        return entries
