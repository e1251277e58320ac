"""Finds files by patterns such as `runs/{build}_run{run}.uff`, in any letter case."""

import re
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from rnbench.io import size_limits
from rnbench.io.problems import placed
from rnbench.io.records import Record
from rnbench.utils.errors import InputError, unknown
from rnbench.utils.names import key, listed, natural

_TOKEN = re.compile(r"(\{[^{}]*\}|\*+)")


class Found(NamedTuple):
    """A file, with what the fields of its pattern stand for."""

    path: Path
    fields: dict[str, str]
    name: str  # the part of its path that the pattern leaves open
    record: Record | None = None  # what a run sheet or a list says of it


def is_hidden(path: Path) -> bool:
    """Whether a file is hidden, or is the lock that Excel keeps beside an open workbook."""
    return path.name.startswith((".", "~$"))


def fields_of(pattern: str) -> list[str]:
    """The keys of a pattern's fields."""
    return [key(name) for name in re.findall(r"\{([^{}]*)\}", pattern) if name != "*"]


def check_fields(pattern: str, allowed: tuple[str, ...], hint: str = "") -> None:
    """Refuse a pattern with a field that is not `allowed`, or with too many to match quickly."""
    for name in fields_of(pattern):
        if name not in allowed:
            raise InputError(f"In {pattern}: {unknown('field', name, allowed)} {hint}".strip())
    if len(_TOKEN.findall(pattern)) > 8:
        raise InputError(f"{pattern} has more than 8 fields and stars. Use a `run_sheet`.")


def match(pattern: str, name: str) -> dict[str, str] | None:
    """The text that stands for each field. A name that can be read in two ways is refused."""
    tokens = _TOKEN.split(normalize("NFC", pattern.strip().replace("{*}", "*")))
    fields = [key(token[1:-1]) for token in tokens[1::2] if token[0] == "{"]

    def reading(field: str) -> dict[str, str] | None:
        pieces = (re.escape(t) if i % 2 == 0 else field if t[0] == "{" else ".*?" for i, t in enumerate(tokens))
        found = re.fullmatch("".join(pieces), normalize("NFC", name.strip()), re.IGNORECASE)
        return found and dict(zip(fields, map(str.strip, found.groups()), strict=True))

    if (single_words := reading("([^_ ]+)")) and single_words == reading("([^_ ]+?)"):
        return single_words
    if (longest := reading("(.+)")) != (shortest := reading("(.+?)")):
        raise InputError(
            f"{name} fits {pattern} in two ways: {shortest} and {longest}. "
            "Put more of the fixed text in the pattern, or use a `run_sheet`."
        )
    return longest


def find(folder: Path, pattern: str) -> tuple[list[Found], list[Path]]:
    """The files that fit, and those of the same type beside them that do not."""
    found, strays = [Found(folder, {}, "")], list[Path]()
    for segment in Path(pattern.replace("\\", "/")).expanduser().parts:
        is_open, step, strays = bool(_TOKEN.search(segment)), [], []
        for path, fields, name, _ in found:
            with placed(path):
                if not is_open and (path / segment).exists():
                    entries, fitting = [], [(path / segment, dict[str, str]())]
                else:
                    entries = [entry for entry in path.iterdir() if not is_hidden(entry)] if path.is_dir() else []
                    fitting = [(entry, own) for entry in entries if (own := match(segment, entry.name)) is not None]
            strays += set(entries) - {entry for entry, _ in fitting} if is_open else ()
            for entry, own in fitting:
                stem = entry.stem if entry.is_file() else entry.name
                step.append(Found(entry, fields | own, f"{name}/{stem}".lstrip("/") if is_open else name))
            with placed(pattern):
                size_limits.check(len(step), size_limits.FILES, "files or more", "Narrow the pattern.")
        found = step
    files = sorted((each for each in found if each.path.is_file()), key=lambda each: natural(str(each.path)))
    if not files:
        near = f" Beside it are {listed(sorted(path.name for path in strays), 4)}." if strays else ""
        raise InputError(f"No file fits {folder / pattern}.{near} Paths start from the manifest's folder.")
    suffixes = {each.path.suffix.lower() for each in files}
    named = [each._replace(name=each.name or each.path.stem) for each in files]
    return named, sorted(path for path in strays if path.suffix.lower() in suffixes)


def find_one(folder: Path, name: str) -> Path:
    """The one file of this name, which may be in another letter case or be a pattern."""
    with placed(folder / name):
        if (folder / name).is_file():
            return folder / name
    files, _ = find(folder, name)
    if len(files) > 1:
        raise InputError(f"{name} fits {len(files)} files. Name one.")
    return files[0].path
