"""Measure the driver's peak memory during a study of 10,000 cheap fits, and the time to run the finished study again.

The study fits `mean` and `knn` on 5,000 splits of simulated data, with Ray on this machine. The driver is the process
that calls `rnbench.run`. The script fails if a fit is missing, or if the driver needs more than 2 GiB.

    python -m benchmarks.faults.many_fits [--splits 5000]
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import rnbench

MODELS = ("mean", "knn")
MAX_PEAK_GIB = 2
MAXRSS_PER_GIB = 2**30 if sys.platform == "darwin" else 2**20  # `ru_maxrss` is in bytes on macOS, and KiB on Linux


def main():
    """Run the study twice, and print what each run cost."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--splits", type=int, default=5000)
    splits = parser.parse_args().splits
    with tempfile.TemporaryDirectory() as folder:
        suite = Path(folder, "many.yaml")
        suite.write_text(f"data: sim-einn\nprotocols: {{grouped: {splits}}}\nmodels: [{', '.join(MODELS)}]\n")
        started = time.monotonic()
        results = rnbench.run(suite, out=Path(folder, "out"), resources=rnbench.Resources(gpus=0))
        seconds = time.monotonic() - started
        usage = resource.getrusage(resource.RUSAGE_SELF)
        peak_gib = usage.ru_maxrss / MAXRSS_PER_GIB
        fit_count = results.scores.query("status == 'ok'")["fit_id"].nunique()
        print(
            f"{fit_count:,} fits in {seconds:.0f} s. "
            f"The driver: {peak_gib:.2f} GB at most, {usage.ru_utime:.0f} s of CPU."
        )

        command = [sys.executable, "-m", "rnbench", "run", suite, "--out", results.folder]
        started = time.monotonic()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        print(f"Running it again took {time.monotonic() - started:.1f} s.")
    sys.exit(fit_count != len(MODELS) * splits or peak_gib > MAX_PEAK_GIB)


if __name__ == "__main__":
    main()
