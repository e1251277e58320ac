"""Writes the files that are derived from a results folder's scores, and holds the public function `report`.

The derived files are `comparisons.parquet`, with the verdict on each pair of models, and the page `report.html`.

The page needs only the scores, but shows more if the folder has its detail files, such as the predictions. A user may
pass a folder on without those, so a complete page is never replaced by one that would show less.

A results folder is what one benchmark run writes. A suite is a list of models to compare on one dataset, a protocol is
a rule for splitting that dataset, and a fit is the training of one model on one split. A condition says how a run was
driven, such as its speed.
"""

import hashlib
import logging
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from rnbench.benchmark.results import provenance
from rnbench.benchmark.results.comparisons import write_comparisons
from rnbench.benchmark.results.folder import COMPARISONS_FILE, REPORT_FILE, check_replaceable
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

# Starts a page's last line, which holds the hash of its inputs. A page that was cut short lacks it, and is drawn again.
_STAMP_START = b"<!-- inputs "
# The length of that hash in hexadecimal digits. 80 bits are ample to notice a change.
_HASH_DIGITS = 20
# Marks a page that was drawn without the detail files.
_SCORES_ONLY_MARK = b"<!-- from the scores alone -->\n"
# Shows that a page has the section with the errors by target and condition.
_BREAKDOWN_SECTION = b'<section id="breakdown"'


def write_conclusions(results: Results) -> None:
    """Write `comparisons.parquet` and `report.html`. A page whose inputs have not changed is not drawn again."""
    page_path = results.folder / REPORT_FILE
    try:
        old_page = page_path.read_bytes() if page_path.is_file() else b""
        stamp = _STAMP_START + f"{_input_hash(results)} -->\n".encode()
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from error
    if old_page.endswith(stamp):
        write_comparisons(results)
        return
    library.load_script()  # Starts preparing the page's JavaScript, so that this overlaps with the comparisons.
    write_comparisons(results)

    missing_details = _missing_details(results)
    lost_inputs = _inputs_lost_since(old_page, results.folder, missing_details)
    if lost_inputs:
        message = "%s is kept as it is: a new page would show less, for lack of %s. Delete it to get one anyway."
        log.warning(message, page_path, ", ".join(lost_inputs))
        return
    page = _page_contents(results, missing_details).page().encode()
    if missing_details:
        page += _SCORES_ONLY_MARK
    atomic.write(page_path, page + stamp)


def discard_conclusions(folder: Path) -> None:
    """Delete the derived files. A run does this before it changes scores, so an interruption leaves no old verdict."""
    for name in (REPORT_FILE, COMPARISONS_FILE):
        (folder / name).unlink(missing_ok=True)


def report(
    folder: str | Path, tables: str | Path | None = None, figures: str | Path | None = None, *, force: bool = False
) -> Path:
    """Write the HTML report of a results folder, and optionally export its tables and figures. Nothing is trained.

    Args:
        folder: A results folder, as `run` writes it.
        tables: A folder into which every table is written as CSV, Markdown and LaTeX.
        figures: A folder into which every figure is written as PDF and SVG.
        force: Whether to replace existing files even if this function did not write them.

    Returns:
        The path of the report.

    Examples:
        >>> import rnbench
        >>> dataset = rnbench.simulate("afw", builds=8, runs=1)
        >>> suite = {"models": ["mean", "ridge"], "protocols": {"grouped": 2}}
        >>> resources = rnbench.Resources(in_process=True, gpus=0)
        >>> results = rnbench.run(suite, data=dataset, out="study", resources=resources, progress=False)
        >>> rnbench.report("study", tables="study/tables").name
        'report.html'
    """
    results = Results(folder)
    page_path = results.folder / REPORT_FILE
    if not force:
        check_replaceable(page_path, results.folder / COMPARISONS_FILE)
    write_conclusions(results)
    if tables is None and figures is None:
        return page_path

    contents = _page_contents(results, _missing_details(results))
    if tables is not None:
        table_files = {}
        for name, table in contents.tables().items():
            for suffix, format_table in FORMATS.items():
                table_files[f"{name}.{suffix}"] = format_table(table).encode()
        _export(table_files, Path(tables), force)
    if figures is not None:
        from rnbench.reporting.html.figures import figure_files

        _export(figure_files(contents.figures()), Path(figures), force)
    return page_path


def report_tables(folder: str | Path) -> dict[str, pd.DataFrame]:
    """Return the tables of a results folder's report, without writing any file.

    Args:
        folder: A results folder, as `run` writes it.

    Returns:
        Each table under the name of its exported file, without the suffix.

    Examples:
        >>> import rnbench
        >>> dataset = rnbench.simulate("afw", builds=8, runs=1)
        >>> suite = {"name": "demo", "models": ["mean", "ridge"], "protocols": {"grouped": 2}}
        >>> resources = rnbench.Resources(in_process=True, gpus=0)
        >>> results = rnbench.run(suite, data=dataset, out="study", resources=resources, progress=False)
        >>> tables = rnbench.report_tables("study")
        >>> sorted(tables["demo-leaderboard"]["Model"])
        ['mean', 'ridge']
    """
    results = Results(folder)
    tables = _page_contents(results, _missing_details(results)).tables()
    return {name: table.frame() for name, table in tables.items()}


def _page_contents(results: Results, missing_details: list[str]) -> "Report":
    from rnbench.reporting.html.report.page import Report  # This loads Altair, which an unchanged page does not need.

    return Report(results, missing_details)


def _export(content_by_name: dict[str, bytes], folder: Path, force: bool) -> None:
    # `Outputs` refuses to replace a file that `report` did not write. It keeps its record of them in `log_folder`.
    outputs = Outputs("report", force=force, log_folder=folder.parent)
    outputs.write({folder / name: content for name, content in content_by_name.items()})


def _detail_files(results: Results) -> list[str]:
    """Return the names of the files that the page uses but can do without.

    They hold the predicted spectra, the training curves, the scores from hyperparameter tuning, the errors by number of
    training builds, and a copy of each dataset.
    """
    names = ["predictions", "curves", "grid", "learning"]
    names += [f"data/{dataset.hash}" for dataset in results.provenance.datasets.values()]
    return [f"{name}.parquet" for name in names]


def _missing_details(results: Results) -> list[str]:
    """Name the detail files that are absent, or that an unfinished run has not brought up to date."""
    absent_files = [name for name in _detail_files(results) if not (results.folder / name).exists()]
    if absent_files:
        return absent_files
    # A run updates its scores as it goes, and the other tables only at its end.
    scored_fits = _distinct_fits(results.scores.query("status == 'ok'"))
    predicted_fits = _distinct_fits(predicted_rows(results.folder))
    if predicted_fits:
        # A folder that was passed on may lack the predictions of whole suites and protocols.
        predicted_protocols = {(suite, protocol) for suite, protocol, *_ in predicted_fits}
        scored_fits = {fit for fit in scored_fits if fit[:2] in predicted_protocols}
    return [] if scored_fits == predicted_fits else ["the tables that the unfinished run writes at its end"]


def _distinct_fits(table: pd.DataFrame) -> set[tuple[object, ...]]:
    """Return the (suite, protocol, model, variant, split) of each fit. A variant names a model's settings."""
    labels = table[["suite", "protocol", "model", "variant", "split"]].drop_duplicates()
    return set(labels.itertuples(index=False))


def _inputs_lost_since(old_page: bytes, folder: Path, missing_details: list[str]) -> list[str]:
    """Name the inputs that an existing, complete page was drawn from, and that the folder no longer has."""
    if _STAMP_START not in old_page:
        return []
    lost_inputs = []
    if _SCORES_ONLY_MARK not in old_page:
        lost_inputs += missing_details
    # This file is not among the detail files, because only one section needs it. So it is checked separately.
    if _BREAKDOWN_SECTION in old_page and not (folder / "breakdown.parquet").exists():
        lost_inputs.append("breakdown.parquet")
    return lost_inputs


def _input_hash(results: Results) -> str:
    """Hash everything that determines the page: the folder's tables, and rnbench's source files."""
    package_folder = Path(__file__).parents[1]
    source_files = sorted(path for path in package_folder.rglob("*") if path.suffix in (".py", ".html", ".css", ".js"))
    table_names = [provenance.FILE, "scores.parquet", "breakdown.parquet", *_detail_files(results)]
    table_files = [results.folder / name for name in table_names]
    file_hashes = []
    for path in source_files + table_files:
        if path.is_file():
            with path.open("rb") as file:
                file_hashes.append(hashlib.file_digest(file, "sha256").digest())
    return hashlib.sha256(b"".join(file_hashes)).hexdigest()[:_HASH_DIGITS]
