"""What every run derives from its tables: the verdicts and the page."""

import hashlib
import logging
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from rnbench.benchmark.results import provenance
from rnbench.benchmark.results.comparisons import write_comparisons
from rnbench.benchmark.results.folder import COMPARISONS, PAGE, check_replaceable
from rnbench.benchmark.results.leaderboard import Results
from rnbench.io.output_rules import Outputs
from rnbench.reporting.export import FORMATS
from rnbench.reporting.html import library
from rnbench.reporting.html.report.predictions import predicted_rows
from rnbench.utils import atomic
from rnbench.utils.errors import InputError

if TYPE_CHECKING:
    from rnbench.reporting.html.report.page import Report

log = logging.getLogger(__name__)

_BRIEF = b"<!-- from the scores alone -->\n"
_BREAKDOWN_SECTION = b'<section id="breakdown"'


def write_conclusions(results: Results) -> None:
    """Write `comparisons.parquet` and `report.html`. A page whose inputs have not changed is not drawn again."""
    path = results.folder / PAGE
    try:
        page = path.read_bytes() if path.is_file() else b""
        # The stamp is the last line, so that a page that was cut short is drawn again too.
        stamp = f"<!-- inputs {_fingerprint(results)} -->\n".encode()
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from error
    if outdated := not page.endswith(stamp):
        library.script()
    write_comparisons(results)
    if not outdated:
        return
    missing = _missing_details(results)
    lacking = missing if _BRIEF not in page else []
    if _BREAKDOWN_SECTION in page and not (results.folder / "breakdown.parquet").exists():
        lacking = [*lacking, "breakdown.parquet"]
    if lacking and b"<!-- inputs " in page:
        message = "%s is kept as it is: a new page would show less, for lack of %s. Delete it to get one anyway."
        log.warning(message, path, ", ".join(lacking))
        return
    from rnbench.reporting.html.report.page import Report

    atomic.write(path, Report(results, missing).page().encode() + (_BRIEF if missing else b"") + stamp)


def discard_conclusions(folder: Path) -> None:
    """Before the scores change, so that an interrupted run leaves no verdict that they contradict."""
    for name in (PAGE, COMPARISONS):
        (folder / name).unlink(missing_ok=True)


def report(
    folder: str | Path, tables: str | Path | None = None, figures: str | Path | None = None, *, force: bool = False
) -> Path:
    """Write the page of a results `folder`, and return its path.

    Each table also goes into the folder `tables`, if given, as CSV, Markdown and LaTeX, and each figure into `figures`
    as PDF and SVG. With `force`, files that this command did not write there are replaced too.
    """
    results = Results(folder)
    if not force:
        check_replaceable(results.folder / PAGE, results.folder / COMPARISONS)
    write_conclusions(results)
    if tables is None and figures is None:
        return results.folder / PAGE
    contents = _contents(results)
    if tables is not None:
        files = {
            f"{name}.{suffix}": write(table).encode()
            for name, table in contents.tables().items()
            for suffix, write in FORMATS.items()
        }
        _write_into(Path(tables), files, force)
    if figures is not None:
        from rnbench.reporting.html.figures import figure_files

        _write_into(Path(figures), figure_files(contents.figures()), force)
    return results.folder / PAGE


def report_tables(folder: str | Path) -> dict[str, pd.DataFrame]:
    """The page's tables, under the names of their exported files."""
    return {name: table.frame() for name, table in _contents(Results(folder)).tables().items()}


def _contents(results: Results) -> "Report":
    from rnbench.reporting.html.report.page import Report

    return Report(results, _missing_details(results))


def _write_into(folder: Path, files: dict[str, bytes], force: bool) -> None:
    Outputs("report", force=force, listed_in=folder.parent).write({folder / name: own for name, own in files.items()})


def _details(results: Results) -> list[str]:
    """The files that a study may be passed on without."""
    names = ["predictions", "curves", "grid", "learning"]
    names += [f"data/{about.hash}" for about in results.provenance.datasets.values()]
    return [f"{name}.parquet" for name in names]


def _missing_details(results: Results) -> list[str]:
    if absent := [name for name in _details(results) if not (results.folder / name).exists()]:
        return absent
    # A run refreshes its scores as it goes, and the other tables only at its end.
    scored, predicted = (
        set(table[["suite", "protocol", "model", "variant", "split"]].drop_duplicates().itertuples(index=False))
        for table in (results.scores.query("status == 'ok'"), predicted_rows(results.folder))
    )
    # A study that is passed on may leave out the predictions of whole suites and protocols.
    kept = {fit[:2] for fit in predicted}
    finished = {fit for fit in scored if fit[:2] in kept or not kept} == predicted
    return [] if finished else ["the tables that the unfinished run writes at its end"]


def _fingerprint(results: Results) -> str:
    """Of all that a page follows from: the folder's tables, and the code that reads and draws them."""
    package, digests = Path(__file__).parents[1], []
    code = sorted(path for path in package.rglob("*") if path.suffix in (".py", ".html", ".css", ".js"))
    stored = [
        results.folder / name for name in (provenance.FILE, "scores.parquet", "breakdown.parquet", *_details(results))
    ]
    for path in filter(Path.is_file, code + stored):
        with path.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").digest())
    return hashlib.sha256(b"".join(digests)).hexdigest()[:20]
