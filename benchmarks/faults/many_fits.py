"""The driver's peak memory over a study of 10,000 cheap fits, and the time to run the finished study again.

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

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--splits", type=int, default=5000)
    splits = parser.parse_args().splits
    with tempfile.TemporaryDirectory() as folder:
        suite = Path(folder, "many.yaml")
        suite.write_text(f"data: sim-einn\nprotocols: {{grouped: {splits}}}\nmodels: [mean, knn]\n")
        began = time.monotonic()
        results = rnbench.run(suite, out=Path(folder, "out"), resources=rnbench.Resources(gpus=0))
        seconds, usage = time.monotonic() - began, resource.getrusage(resource.RUSAGE_SELF)
        fits = results.scores.query("status == 'ok'")["fit_id"].nunique()
        peak = usage.ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)
        print(f"{fits:,} fits in {seconds:.0f} s. The driver: {peak:.2f} GB at most, {usage.ru_utime:.0f} s of CPU.")
        began = time.monotonic()
        again = [sys.executable, "-m", "rnbench", "run", suite, "--out", results.folder]
        subprocess.run(again, check=True, stdout=subprocess.DEVNULL)
        print(f"Running it again took {time.monotonic() - began:.1f} s.")
    sys.exit(fits != 2 * splits or peak > 2)
