"""Times `rnbench report`: python benchmarks/speed/report.py [RESULTS_FOLDER ...] [--large]

`--large` adds a study of 10,000 fits and one of 3,000 builds, which take a minute or two to make.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import rnbench


def large_study(folder: Path, builds: int, models: int, splits: int) -> Path:
    """The report does not care how a prediction came about, so every model is the cheapest one."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(builds, 4, 141))
    data = rnbench.Dataset(X, 60 + X[:, 0], np.linspace(20, 300, 141), np.arange(builds))
    entries = ", ".join(f"{{model: mean, variant: v{index}}}" for index in range(models))
    suite = folder.with_suffix(".yaml")
    suite.write_text(f"protocols: {{grouped: {splits}}}\nmodels: [{entries}]\n")
    resources = rnbench.Resources(gpus=0, in_process=True)
    return rnbench.run(suite, data=data, out=folder, resources=resources, progress=False).folder


def timed(folder: Path) -> str:
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "rnbench", "report", folder], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"rnbench report failed on {folder.name}")
    return f"{time.perf_counter() - started:.1f} s ({usage.ru_utime + usage.ru_stime:.1f} s of CPU)"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--large", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        ignore = shutil.ignore_patterns("fits")
        folders = [shutil.copytree(folder, Path(scratch, folder.name), ignore=ignore) for folder in arguments.folders]
        if arguments.large:
            folders.append(large_study(Path(scratch, "many-fits"), builds=20, models=50, splits=200))
            folders.append(large_study(Path(scratch, "many-builds"), builds=3000, models=12, splits=20))
        for folder in folders:
            page = folder / "report.html"
            page.unlink(missing_ok=True)
            fits = len(rnbench.Results(folder).scores.query("part == 'test'"))
            drawn, unchanged = timed(folder), timed(folder)
            megabytes = page.stat().st_size / 1e6
            print(f"{folder.name}: {fits:,} scored fits, {megabytes:.1f} MB; drawn in {drawn}; unchanged {unchanged}")


if __name__ == "__main__":
    main()
