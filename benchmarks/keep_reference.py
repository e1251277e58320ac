"""Make a small copy of a results folder, from which `rnbench report` can still write the whole page.

The predictions and the training curves are large, so only those that the page draws are kept.

    python benchmarks/keep_reference.py FROM TO
"""

import shutil
import sys
from pathlib import Path

import pyarrow as pa

from rnbench import Results
from rnbench.benchmark.results import parquet
from rnbench.reporting.html.report.views import StudyView

COPIED_FILES = (
    "provenance.json",
    "scores.parquet",
    "comparisons.parquet",
    "grid.parquet",
    "learning.parquet",
    "breakdown.parquet",
)
FILTERED_TABLES = ("predictions", "curves")


def main(source: Path, destination: Path) -> None:
    """Copy what the report needs from one results folder to another."""
    results = Results(source)
    (destination / "data").mkdir(parents=True, exist_ok=True)
    dataset_files = [f"data/{dataset.hash}.parquet" for dataset in results.provenance.datasets.values()]
    for name in (*COPIED_FILES, *dataset_files):
        shutil.copyfile(source / name, destination / name)

    # The page draws each main suite (a set of models and settings) under one protocol (a way to split the data).
    drawn = {(suite.name, suite.protocol.name) for suite in StudyView(results).main_suites}
    for name in FILTERED_TABLES:
        table = results.stored(name)
        suites_and_protocols = zip(table["suite"].to_pylist(), table["protocol"].to_pylist(), strict=True)
        is_drawn = pa.array([pair in drawn for pair in suites_and_protocols])
        parquet.write(destination / f"{name}.parquet", table.filter(is_drawn))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
