"""Finds files by the patterns of a manifest, such as `runs/{build}_run{run}.uff`, in any letter case.

A name in braces is a field: it stands for any text, and that text is returned as the field's value. A star stands for
any text too, which is ignored, and `{*}` means the same. Worksheets are matched by the same patterns. A build is one
prototype vehicle, and a run is one measurement of it.

A manifest is the YAML file that describes an import. Instead of a pattern, it may name a run sheet, which is a table
with a row for each measurement. A key of a name is its `normalise_name`, which ignores letter case, spacing,
underscores and leading zeros. A condition says how a run was driven, such as its speed.
"""

import re
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from rnbench.io import size_limits
from rnbench.io.problems import errors_located_at
from rnbench.io.records import Record
from rnbench.utils.errors import InputError, unknown_name_message
from rnbench.utils.names import join_names, natural_sort_key, normalise_name

_WILDCARD = re.compile(r"(\{[^{}]*\}|\*+)")  # a field, or stars
# The time that a regular expression may take to fail grows exponentially with the number of wildcards.
_MAX_WILDCARDS = 8
_MAX_EXAMPLE_FILES = 4  # in a message, which keeps it short


class FileMatch(NamedTuple):
    """A file that a pattern, a run sheet or a list of files gives.

    Attributes:
        path: The file.
        fields: The value of each field, by the field's `normalise_name`.
        name: The folders and the file's stem, as far as the pattern has wildcards in them. A run may be named by it.
        record: The conditions and the date that a run sheet or a list gives the file.
    """

    path: Path
    fields: dict[str, str]
    name: str
    record: Record | None = None


def is_hidden(path: Path) -> bool:
    """Return whether a file is hidden, or is the lock that Excel keeps beside an open workbook."""
    return path.name.startswith((".", "~$"))


def check_fields(pattern: str, allowed: tuple[str, ...], hint: str = "") -> None:
    """Refuse a pattern that has an unknown field, or too many wildcards to be matched quickly.

    Args:
        pattern: The pattern.
        allowed: The keys of the fields that it may have.
        hint: A sentence to add to the message about an unknown field.
    """
    for field in re.findall(r"\{([^{}]*)\}", pattern):
        if field != "*" and normalise_name(field) not in allowed:
            raise InputError(
                f"In {pattern}: {unknown_name_message('field', normalise_name(field), allowed)} {hint}".strip()
            )
    if len(_WILDCARD.findall(pattern)) > _MAX_WILDCARDS:
        raise InputError(f"{pattern} has more than {_MAX_WILDCARDS} fields and stars. Use a `run_sheet`.")


def match(pattern: str, name: str) -> dict[str, str] | None:
    """Match the name of one file, folder or worksheet with a pattern.

    A reading in which every field is a single word, without spaces or underscores, is preferred.

    Returns:
        The value of each field by the field's `normalise_name`, or None if the name does not fit.

    Raises:
        InputError: The name can be read in two ways.
    """
    tokens = _WILDCARD.split(normalize("NFC", pattern.strip().replace("{*}", "*")))
    # A reading is the only one if greedy and lazy matching agree on it.
    single_words = _read_fields(tokens, name, "([^_ ]+)")
    if single_words and single_words == _read_fields(tokens, name, "([^_ ]+?)"):
        return single_words
    greedy = _read_fields(tokens, name, "(.+)")
    lazy = _read_fields(tokens, name, "(.+?)")
    if greedy != lazy:
        raise InputError(
            f"{name} fits {pattern} in two ways: {lazy} and {greedy}. "
            "Put more of the fixed text in the pattern, or use a `run_sheet`."
        )
    return greedy


def _read_fields(tokens: list[str], name: str, field_expression: str) -> dict[str, str] | None:
    """Match a name with a regular expression for each field. In `tokens`, fixed text and wildcards alternate."""
    fields = []
    expression = ""
    for index, token in enumerate(tokens):
        if index % 2 == 0:
            expression += re.escape(token)
        elif token.startswith("{"):
            expression += field_expression
            fields.append(normalise_name(token[1:-1]))
        else:
            expression += ".*?"
    matched = re.fullmatch(expression, normalize("NFC", name.strip()), re.IGNORECASE)
    if not matched:
        return None
    return dict(zip(fields, map(str.strip, matched.groups()), strict=True))


def find(folder: Path, pattern: str) -> tuple[list[FileMatch], list[Path]]:
    """Find the files that fit a pattern. A pattern that no file fits is refused.

    Args:
        folder: The folder from which the pattern starts.
        pattern: A path that may have wildcards in any of its folders and in its file name.

    Returns:
        The files that fit, in natural order, and the files of the same type beside them that do not fit.
    """
    # The search descends one segment of the path at a time. Only the misfits of the last segment are kept.
    # It starts with the folder itself, which has no fields and an empty name.
    matches = [FileMatch(folder, {}, "")]
    misfits: list[Path] = []
    for segment in Path(pattern.replace("\\", "/")).expanduser().parts:
        parents = matches
        matches = []
        misfits = []
        for parent in parents:
            children, other_entries = _match_children(parent, segment)
            matches += children
            misfits += other_entries
            with errors_located_at(pattern):
                size_limits.check(len(matches), size_limits.FILES, "files or more", "Narrow the pattern.")
    files = [entry._replace(name=entry.name or entry.path.stem) for entry in matches if entry.path.is_file()]
    if not files:
        examples = join_names(sorted(path.name for path in misfits), _MAX_EXAMPLE_FILES)
        beside = f" Beside it are {examples}." if misfits else ""
        raise InputError(f"No file fits {folder / pattern}.{beside} Paths start from the manifest's folder.")
    files.sort(key=lambda file: natural_sort_key(str(file.path)))
    suffixes = {file.path.suffix.lower() for file in files}
    return files, sorted(path for path in misfits if path.suffix.lower() in suffixes)


def _match_children(parent: FileMatch, segment: str) -> tuple[list[FileMatch], list[Path]]:
    """Return the entries of a folder that fit one segment of a pattern and, if that has wildcards, the others."""
    has_wildcards = bool(_WILDCARD.search(segment))
    children = []
    misfits = []
    with errors_located_at(parent.path):
        if not has_wildcards and (parent.path / segment).exists():
            return [parent._replace(path=parent.path / segment)], []
        entries = [path for path in parent.path.iterdir() if not is_hidden(path)] if parent.path.is_dir() else []
        fields_by_path = {path: match(segment, path.name) for path in entries}
    for path, fields in fields_by_path.items():
        if fields is None:
            misfits.append(path)
        elif has_wildcards:
            stem = path.stem if path.is_file() else path.name
            children.append(FileMatch(path, parent.fields | fields, f"{parent.name}/{stem}".lstrip("/")))
        else:
            children.append(parent._replace(path=path))
    return children, misfits if has_wildcards else []


def find_one(folder: Path, name: str) -> Path:
    """Return the one file of this name, which may be in another letter case or be a pattern. Several are refused."""
    with errors_located_at(folder / name):
        if (folder / name).is_file():
            return folder / name
    files, _ = find(folder, name)
    if len(files) > 1:
        raise InputError(f"{name} fits {len(files)} files. Name one.")
    return files[0].path
