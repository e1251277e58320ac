"""Times `rnbench inspect` and `rnbench import` on the exports of the preset `campaign`.

python benchmarks/campaign/importing.py [--builds 16 160] [--channels 42]

Sixteen builds make 192 runs. The preset imports as 32 inputs, so accelerometers are added to reach `--channels`.
"""

import argparse
import os
import re
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

PRESET_INPUTS = 32
ANSWERS = {"spectrum": "linear", "weighting": "none", "window_correction": "amplitude"}


def write_campaign(folder: Path, builds: int, channels: int) -> None:
    import numpy as np

    from rnbench import Channel, Dataset
    from rnbench.datasets.simulator.exports import run_files, write_exports
    from rnbench.datasets.simulator.uff_writer import write_run

    data, count = write_exports(folder, "campaign", builds=builds), channels - PRESET_INPUTS
    if count <= 0:
        return
    added = [Channel(f"body {index}", "acceleration", data.channels[0].unit) for index in range(count)]
    levels = data.X[:, 3 + np.arange(count) % 9] - 10
    levels += np.random.default_rng(0).normal(0, 0.7, levels.shape)
    inputs, described = np.hstack([data.X, levels]), {"channels": [*data.channels, *added], "target": data.targets}
    wider = Dataset(inputs, data.Y, data.freq, data.group, **described)
    for row, file in enumerate(run_files(data)):
        write_run(folder / file, wider.take(np.array([row])))


def timed(*arguments: object) -> str:
    command = [sys.executable, "-m", "rnbench", *map(str, arguments)]
    quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    started = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawn(sys.executable, command, os.environ, file_actions=quiet), 0)
    if status:
        raise SystemExit(f"{arguments[0]} failed.")
    seconds, cpu = time.perf_counter() - started, usage.ru_utime + usage.ru_stime
    return f"{arguments[0]}: {seconds:.1f} s, {cpu:.1f} s of CPU, {usage.ru_maxrss / 1024:.0f} MiB at most"


def measure(builds: int, channels: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, manifest = Path(name, "campaign"), Path(name, "campaign.yaml")
        # A command's peak memory starts from that of this process, so another one writes the files.
        with ProcessPoolExecutor(1) as writer:
            writer.submit(write_campaign, folder, builds, channels).result()
        size = f"{len(list(folder.glob('runs/*')))} runs"
        print(size, timed("inspect", folder, "--manifest", manifest), flush=True)
        draft = manifest.read_text(encoding="utf-8")
        filled = re.sub(r"(\w+): FILL_IN", lambda blank: f"{blank[1]}: {ANSWERS[blank[1]]}", draft)
        manifest.write_text(filled, encoding="utf-8")
        print(size, timed("import", manifest, "--out", manifest.with_suffix(".parquet")), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--builds", type=int, nargs="+", default=[16, 160])
    parser.add_argument("--channels", type=int, default=42)
    options = parser.parse_args()
    for count in options.builds:
        measure(count, options.channels)
