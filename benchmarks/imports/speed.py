"""Times `rnbench import` on binary UFF recordings: 13 channels of 10 s at 6,400 Hz in each run.

python benchmarks/imports/speed.py [--runs 60 600]

Each run takes 3.3 MB in the temporary folder. The files have just been written, so they come from the page cache.
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

CHANNELS, RATE, SECONDS, REPEATS = 13, 6400, 10, 3
MANIFEST = """\
frequencies: {start: 1, stop: 300, step: 1}
runs: "{build}_run{run}.uff"
target: P0
"""


def function(channel: int, signal: np.ndarray) -> bytes:
    quantity = (12, "m/s2") if channel else (15, "Pa")
    header = [
        "    -1",
        f"    58b{1:6}{2:6}{11:12}{signal.nbytes:12}{0:6}{0:6}{0:12}{0:12}",
        *["NONE"] * 5,
        f"{1:5}{0:10}{0:5}{0:10} P{channel:<9}{channel:10}{0:4} {'NONE':10}{0:10}{0:4}",
        f"{2:10}{len(signal):10}{1:10}{0:13.5E}{1 / RATE:13.5E}{0:13.5E}",
        *(f"{code:10}{f'{0:5}' * 3} {'NONE':20} {unit}" for code, unit in [(17, "s"), quantity, *[(0, "NONE")] * 2]),
    ]
    return "\n".join([*header, ""]).encode() + signal.tobytes() + b"    -1\n"


def measure(runs: int) -> str:
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for run in range(runs):
            signals = rng.random((CHANNELS, RATE * SECONDS), dtype=np.float32) - 0.5
            content = b"".join(function(*each) for each in enumerate(signals))
            (folder / f"B{run // REPEATS}_run{run % REPEATS}.uff").write_bytes(content)
        (folder / "campaign.yaml").write_text(MANIFEST)
        command = [sys.executable, "-m", "rnbench", "import", f"{name}/campaign.yaml", "--out", f"{name}/out.parquet"]
        quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
        started = time.perf_counter()
        _, status, usage = os.wait4(os.posix_spawn(sys.executable, command, os.environ, file_actions=quiet), 0)
        seconds = time.perf_counter() - started
    if status:
        raise SystemExit("The import failed.")
    cpu = usage.ru_utime + usage.ru_stime
    return f"{runs} runs: {seconds:.1f} s, {cpu:.1f} s of CPU, {usage.ru_maxrss / 1024:.0f} MiB at most"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, nargs="+", default=[60, 600])
    for count in parser.parse_args().runs:
        print(measure(count))
