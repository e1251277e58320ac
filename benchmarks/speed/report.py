"""Time `rnbench report` on copies of results folders, and how soon its page is usable in a browser.

    python benchmarks/speed/report.py RESULTS_FOLDER ...
    python benchmarks/speed/report.py --make FOLDER

`--make` only writes large studies of random data into FOLDER, to be timed afterwards. Timing needs chromium on PATH.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from playwright.sync_api import sync_playwright

BROWSER_FLAGS = ["--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND"]  # the page gets no network


class Size(NamedTuple):
    """The size of a study."""

    builds: int
    runs: int  # of each build
    targets: int  # microphones
    lines: int
    splits: int
    models: int = 14


LARGE_STUDIES = {
    "192-runs": Size(builds=16, runs=12, targets=4, lines=141, splits=10),
    "1920-runs": Size(builds=160, runs=12, targets=4, lines=141, splits=5),
    "2000-lines": Size(builds=20, runs=2, targets=1, lines=2000, splits=10),
    "200-splits": Size(builds=20, runs=1, targets=1, lines=141, splits=200),
}


def make_study(folder: Path, size: Size) -> None:
    """Run a study on random data. The report's cost does not depend on the kind of model, so all are `mean`."""
    # Imported here, because a timed command's peak memory starts from that of this process.
    import numpy as np

    import rnbench

    X = np.random.default_rng(0).normal(size=(size.builds * size.runs, 4, size.lines))
    seats = [rnbench.Channel(f"seat {index}", unit="dB") for index in range(size.targets)]
    freq = np.linspace(20, 300, size.lines)
    build = np.arange(size.builds).repeat(size.runs)
    dataset = rnbench.Dataset(X, 60 + X[:, : size.targets], freq, build, target=seats)

    models = ", ".join(f"{{model: mean, variant: v{index}}}" for index in range(size.models))
    suite = folder.with_suffix(".yaml")
    suite.write_text(f"protocols: {{grouped: {size.splits}}}\nmodels: [{models}]\n")
    rnbench.run(suite, data=dataset, out=folder, resources=rnbench.Resources(gpus=0, in_process=True), progress=False)


def time_report(folder: Path, cache: Path) -> str:
    """Run `rnbench report` with the given cache folder, and describe its time and peak memory."""
    command = [sys.executable, "-m", "rnbench", "report", folder]
    started = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | {"XDG_CACHE_HOME": str(cache)})
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"rnbench report failed on {folder.name}")
    return f"{time.perf_counter() - started:.1f} s and {usage.ru_maxrss / 1e3:.0f} MB"


def seconds_until_usable(path: Path) -> float:
    """Return the seconds from opening a page until its viewer of spectra shows the first level as a number."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=BROWSER_FLAGS)
        page = browser.new_page()
        started = time.perf_counter()
        page.goto(f"{path.as_uri()}#spectra")
        page.wait_for_selector(".viewer output:not(:empty)")
        return time.perf_counter() - started


def time_folders(folders: list[Path]) -> None:
    """Print the times for each results folder. The first is also timed with an empty cache."""
    ignored = shutil.ignore_patterns("fits", "report.html")
    with tempfile.TemporaryDirectory() as scratch:
        cache = Path(scratch, "cache")
        for index, original in enumerate(folders):
            copy = shutil.copytree(original, Path(scratch, str(index)), ignore=ignored)
            page = copy / "report.html"
            if index == 0:
                print(f"{original.name}, with the chart library still to bundle: {time_report(copy, cache)}")
                page.unlink()
            first_cost = time_report(copy, cache)
            repeated_cost = time_report(copy, cache)
            print(
                f"{original.name}: drawn in {first_cost}; unchanged {repeated_cost}; "
                f"a page of {page.stat().st_size / 1e6:.1f} MB, usable after {seconds_until_usable(page):.1f} s"
            )


def main() -> None:
    """Make the large studies, or time the given folders."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--make", type=Path)
    options = parser.parse_args()
    if options.make:
        options.make.mkdir(parents=True, exist_ok=True)
        for name, size in LARGE_STUDIES.items():
            make_study(options.make / name, size)
    else:
        time_folders(options.folders)


if __name__ == "__main__":
    main()
