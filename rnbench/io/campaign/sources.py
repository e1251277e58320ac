"""Which files a set of runs consists of, and which build, run and channel each of their curves belongs to."""

from collections.abc import Sequence
from pathlib import Path

from rnbench.io import patterns
from rnbench.io.campaign.build_sheets import open_sheet
from rnbench.io.cells import text
from rnbench.io.curves import Curve
from rnbench.io.manifest import LABELS, ROLES, Runs, Sheet
from rnbench.io.patterns import Found
from rnbench.io.problems import Problems
from rnbench.io.records import DATE, Record, Written, entries_of, joined, name_key
from rnbench.utils.errors import InputError, unknown
from rnbench.utils.names import key


def find_files(
    source: Runs, folder: Path, problems: Problems, recorded: Sequence[str] = ()
) -> tuple[list[Found], list[Path]]:
    """The files of a set, and those beside them that its pattern does not fit. Paths start from `folder`.

    `recorded` are the manifest's conditions and factors.
    """
    names = list(map(name_key, recorded))
    fields = (*ROLES, DATE, *(name for name in names if name not in LABELS))
    patterns.check_fields(source.files + source.sheet, fields, "List any other field in `conditions`.")
    files, strays = patterns.find(folder, source.files) if source.files else ([], [])
    if source.run_sheet:
        files = _logged_files(source.run_sheet, files, folder, problems, recorded)
    for row in source.file_list:
        with problems.at("file_list"):
            record = {name_key(name): Written(value) for name, value in row.conditions.items()}
            for name in record.keys() - names:
                raise InputError(f"{unknown('condition', name, names)} List it in `conditions`.")
            found = _named_file(folder, row.file, row.model_dump(include=set(ROLES), exclude_none=True))
            files.append(found._replace(record=record))
    return _told_apart(files, names), strays


def _logged_files(
    log: Sheet, named: list[Found], folder: Path, problems: Problems, recorded: Sequence[str]
) -> list[Found]:
    """The files that a run sheet lists, or else the `named` files with what it says of them."""
    sheet = open_sheet(log, folder)
    columns = {role: column for role in ROLES if (column := sheet.column_of(role)) is not None}
    columns["build"], records = sheet.build_column, sheet.records(recorded, sheet.rows)
    if named and sheet.file_column is None:
        roles = [{role: Written(text(cells[column])) for role, column in columns.items()} for _, cells in sheet.rows]
        return _joined_by_fields(named, [own | record for own, record in zip(roles, records, strict=True)], log.file)
    file_column = sheet.column("file") if sheet.file_column is None else sheet.file_column
    files, by_path = [], {found.path.resolve(): found for found in named}
    by_name = {key(name): found for found in named for name in (found.path.name, found.path.stem)}
    has_distinct_names = len({key(found.path.stem) for found in named}) == len(named)
    for row, record in zip(sheet.rows, records, strict=True):
        with problems.at(f"{sheet.path}, row {row[0]}"):
            name = text(sheet.cell(row, file_column))
            fields = {role: text(sheet.cell(row, column)) for role, column in columns.items()}
            found = by_name.get(key(name)) if has_distinct_names else None
            found = found or _named_file(sheet.path.parent, name, {})
            found = by_path.pop(found.path.resolve(), found)
            joined(_as_record(found.fields), _as_record(fields) | record)
            files.append(found._replace(fields=fields | found.fields, record=record))
    return [*files, *by_path.values()]


def _joined_by_fields(files: list[Found], rows: list[Record], log: str) -> list[Found]:
    """Each file with the row that agrees with it in every column that is also a field of its pattern."""
    shared = [name for name in files[0].fields if rows and name in rows[0]]
    by_fields: dict[tuple[object, ...], Record] = {}
    for row in rows:
        if by_fields.setdefault(tuple(row[name].value for name in shared), row) != row:
            alike = ", ".join(f"{name} {row[name].text}" for name in shared) or "the same run"
            raise InputError(f"{log}: Two rows describe {alike}. Add a column File, or one for each field of `files`.")
    return [
        found._replace(record=by_fields.get(tuple(Written(found.fields[name]).value for name in shared)))
        for found in files
    ]


def _told_apart(files: list[Found], recorded: list[str]) -> list[Found]:
    """Where runs are numbered anew under each condition, the conditions that tell them apart become fields."""

    def runs(files: list[Found]) -> int:
        own = (
            [found.fields[name] for name in sorted(found.fields) if name != "channel"]
            if {"run", "channel"} & found.fields.keys()
            else [found.name]
            for found in files
        )
        return len({tuple(map(key, each)) for each in own})

    columns = {name: entries_of(name, [found.record or {} for found in files]) for name in recorded}
    for name in sorted(columns, key=lambda name: len(set(columns[name]))):
        pairs = zip(files, columns[name], strict=True)
        finer = [found._replace(fields={name: own.text} | found.fields) if own.text else found for found, own in pairs]
        if runs(finer) > runs(files):
            files = finer
    return files


def _as_record(fields: dict[str, str]) -> Record:
    return {name: Written(value) for name, value in fields.items()}


def record_of(found: Found, labels: dict[str, str]) -> Record:
    """What is written down of the run that a curve with these labels belongs to."""
    return joined(found.record or {}, _as_record({name: labels[name] for name in labels if name not in LABELS}))


def _named_file(folder: Path, name: str, fields: dict[str, str]) -> Found:
    return Found(patterns.find_one(folder, name), fields, Path(name.replace("\\", "/")).with_suffix("").as_posix())


def labelled(curves: list[Curve], found: Found, sheet: str = "") -> list[tuple[Curve, dict[str, str]]]:
    """Those curves of a file that fit the pattern `sheet`, each with what its file, sheet and rows call it.

    The pattern is for the names of worksheets, of TDMS groups and of Testlab's datasets.
    """
    chosen = []
    for curve in curves:
        fits = (patterns.match(sheet, name) for name in _sheet_names(curve)) if sheet else [{}]
        if (fields := next((fit for fit in fits if fit is not None), None)) is not None:
            chosen.append((curve, curve.labels | fields))
    if not chosen:
        raise InputError(f"{found.path}: {unknown('sheet', sheet, {n for c in curves for n in _sheet_names(c)})}")
    # A file that is named as one run may hold several.
    if "run" in found.fields and len({key(labels["run"]) for _, labels in chosen if "run" in labels}) > 1:
        return [
            (curve, labels | found.fields | {"run": f"{found.fields['run']}-{labels.get('run', '')}"})
            for curve, labels in chosen
        ]
    return [(curve, labels | found.fields) for curve, labels in chosen]


def _sheet_names(curve: Curve) -> list[str]:
    return [curve.labels[role] for role in ("dataset", "sheet") if role in curve.labels] or [""]


def run_name(found: Found, labels: dict[str, str]) -> str:
    """The name of the run that a curve with these labels belongs to. The labels must have its build."""
    setting = {name: labels[name] for name in sorted(labels) if name not in LABELS}
    if "run" in labels:
        return "-".join([labels["build"], *setting.values(), labels["run"]])
    # Without a run's name each file is a run, unless a file is one channel or holds several builds.
    if "build" in found.fields and "channel" not in found.fields:
        return "-".join([found.name, *(value for name, value in setting.items() if name not in found.fields)])
    return "-".join([labels["build"], *setting.values()])


def is_used(curve: Curve, use: str | None) -> bool:
    """Whether a curve is a measurement of the kind that a set's `use` asks for."""
    return curve.is_measurement and use in (None, "spectrum" if curve.kind == "spectrum" else "time")
