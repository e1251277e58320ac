"""Times `rnbench report` and its page: python benchmarks/speed/report.py RESULTS_FOLDER ...

`--make FOLDER` instead writes large studies there, to be timed afterwards. Timing a page needs chromium on PATH.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

# Builds, runs of each, targets, lines, models and splits.
LARGE = {
    "192-runs": (16, 12, 4, 141, 14, 10),
    "1920-runs": (160, 12, 4, 141, 14, 5),
    "2000-lines": (20, 2, 1, 2000, 14, 10),
    "200-splits": (20, 1, 1, 141, 14, 200),
}


def make_study(folder: Path, builds: int, runs: int, targets: int, lines: int, models: int, splits: int) -> None:
    """The report does not care how a prediction came about, so every model is the cheapest one."""
    import numpy as np

    import rnbench

    X = np.random.default_rng(0).normal(size=(builds * runs, 4, lines))
    names = [rnbench.Channel(f"seat {index}", unit="dB") for index in range(targets)]
    freq, group = np.linspace(20, 300, lines), np.arange(builds).repeat(runs)
    data = rnbench.Dataset(X, 60 + X[:, :targets], freq, group, target=names)
    entries = ", ".join(f"{{model: mean, variant: v{index}}}" for index in range(models))
    suite = folder.with_suffix(".yaml")
    suite.write_text(f"protocols: {{grouped: {splits}}}\nmodels: [{entries}]\n")
    rnbench.run(suite, data=data, out=folder, resources=rnbench.Resources(gpus=0, in_process=True), progress=False)


def timed(folder: Path, cache: Path) -> str:
    started, command = time.perf_counter(), [sys.executable, "-m", "rnbench", "report", folder]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | {"XDG_CACHE_HOME": str(cache)})
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"rnbench report failed on {folder.name}")
    return f"{time.perf_counter() - started:.1f} s and {usage.ru_maxrss / 1e3:.0f} MB"


def usable_after(path: Path) -> float:
    """From opening the page to a reading of the first spectrum."""
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND"]
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags).new_page()
        started = time.perf_counter()
        page.goto(f"{path.as_uri()}#spectra")
        page.wait_for_selector(".viewer output:not(:empty)")
        return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--make", type=Path)
    arguments = parser.parse_args()
    if arguments.make:
        arguments.make.mkdir(parents=True, exist_ok=True)
        for name, sizes in LARGE.items():
            make_study(arguments.make / name, *sizes)
        return
    with tempfile.TemporaryDirectory() as scratch:
        for place, original in enumerate(arguments.folders):
            ignore = shutil.ignore_patterns("fits", "report.html")
            folder, cache = shutil.copytree(original, Path(scratch, str(place)), ignore=ignore), Path(scratch, "cache")
            page = folder / "report.html"
            if not place:
                print(f"{original.name}, with the chart library still to bundle: {timed(folder, cache)}")
                page.unlink()
            print(
                f"{original.name}: drawn in {timed(folder, cache)}; unchanged {timed(folder, cache)}; "
                f"a page of {page.stat().st_size / 1e6:.1f} MB, usable after {usable_after(page):.1f} s"
            )


if __name__ == "__main__":
    main()
