"""Copies what `rnbench report` needs to write a study's whole page: python benchmarks/keep_reference.py FROM TO

Of the predictions and the curves, which are large, it keeps those that the page draws.
"""

import shutil
import sys
from pathlib import Path

import pyarrow as pa

from rnbench import Results
from rnbench.benchmark.results import parquet
from rnbench.reporting.html.report.views import StudyView

WHOLE = ("provenance.json", *(f"{name}.parquet" for name in ("scores", "comparisons", "grid", "learning", "breakdown")))


def main(source: Path, target: Path) -> None:
    results = Results(source)
    drawn = {(suite.name, suite.protocol.name) for suite in StudyView(results).main_suites}
    (target / "data").mkdir(parents=True, exist_ok=True)
    for name in (*WHOLE, *(f"data/{about.hash}.parquet" for about in results.provenance.datasets.values())):
        shutil.copyfile(source / name, target / name)
    for name in ("predictions", "curves"):
        table = results.stored(name)
        places = zip(table["suite"].to_pylist(), table["protocol"].to_pylist(), strict=True)
        parquet.write(target / f"{name}.parquet", table.filter(pa.array([place in drawn for place in places])))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
