"""Measure the time and peak memory of the commands on a campaign of time signals.

A run is 10 s of 36 accelerometers and 4 microphones, from the made-up machine of tests/rig.py. A build is run twice at
each of six speeds, so sixteen builds make 192 runs. `--folder` keeps the files, for further steps in a later call.

    python benchmarks/paths/speed.py [--builds 16] [--rate 6400] [--steps import fit paths run] [--folder DIR]
    python benchmarks/paths/speed.py --single [--builds 16]

`--single` instead times single fits in this process, on one core, on the simulator's preset `paths`.
"""

import argparse
import json
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2]))
from benchmarks.command_cost import command_cost

RUN_SPEEDS = 2 * (40, 50, 60, 70, 80, 90)  # km/h, of each build's runs
RUN_SECONDS = 10
BODY_SENSORS = 24  # added to the rig's 12 accelerometers
SEATS = [f"seat{index}" for index in range(4)]


def write_signals(folder: Path, rig, builds: int, rate: int) -> None:
    """Write a MATLAB file for each run. The body sensors are random mixtures of the hubs' signals, with noise."""
    import numpy as np
    from scipy.io import savemat
    from scipy.signal import resample

    from tests.rig import NAMES

    rng = np.random.default_rng(0)
    mixing = rng.normal(size=(BODY_SENSORS, len(NAMES)))
    names = [*NAMES, *SEATS, *(f"body{index}" for index in range(BODY_SENSORS))]
    for build in range(builds):
        for run, speed in enumerate(RUN_SPEEDS):
            rig_signals = rig.signals(build, run, speed=speed / 60)  # the rig takes speeds relative to 60 km/h
            noise = rng.normal(size=(BODY_SENSORS, rig_signals.shape[1]))
            body_signals = mixing @ rig_signals[: len(NAMES)] + noise
            signals = np.vstack([rig_signals, body_signals]).astype(np.float32)
            signals = resample(signals, RUN_SECONDS * rate, axis=1)
            savemat(folder / f"B{build}_{speed}_{run}.mat", dict(zip(names, signals, strict=True)) | {"fs": rate})


def write_campaign(folder: Path, builds: int, rate: int) -> None:
    """Write the signals, the build sheet and the manifest."""
    from tests.rig import PARTS, Rig

    rig = Rig(seconds=RUN_SECONDS, seats=len(SEATS))
    write_signals(folder, rig, builds, rate)

    rows = [["Build", *(f"{part} [N/mm]" for part in PARTS)]]
    for build in range(builds):
        # The rig gives factors on a nominal stiffness, which is written as 300 N/mm.
        rows.append([f"B{build}", *map(str, 300 * rig.stiffness(build))])
    (folder / "builds.csv").write_text("".join(",".join(row) + "\n" for row in rows))

    manifest = {
        "frequencies": {"start": 20, "stop": 244.8, "step": 1.6},  # 141 lines within the rig's range
        "runs": {"files": "{build}_{speed}_{run}.mat", "unit": "m/s2"},
        "target": [{"name": seat, "unit": "Pa"} for seat in SEATS],
        "conditions": ["speed"],
        "build_sheet": "builds.csv",
        "parts": [{"name": part, "at": [f"{axle}L", f"{axle}R"]} for part, axle in PARTS.items()],
    }
    (folder / "campaign.yaml").write_text(json.dumps(manifest))


def time_commands(folder: Path, builds: int, rate: int, steps: list[str], model: str) -> None:
    """Print the cost of each step, and the sizes of the files. The campaign is written first, unless it exists."""
    manifest = folder / "campaign.yaml"
    dataset_file = folder / "campaign.parquet"
    model_file = folder / "campaign.model"
    if not manifest.exists():
        folder.mkdir(exist_ok=True)
        # A command's peak memory starts from that of this process, so another process writes the files.
        with ProcessPoolExecutor(1) as writer:
            writer.submit(write_campaign, folder, builds, rate).result()
    study_options = ["--models", "auto,otpa,ridge-per-line", "--protocol", "grouped", "--splits", 1, "--in-process"]
    arguments = {
        "import": [manifest, "--out", dataset_file],
        "fit": ["--data", dataset_file, "--model", model, "--out", model_file],
        "paths": [model_file, "--build", "B1", "--at", "speed=80"],
        "run": ["quick", "--data", dataset_file, *study_options, "--out", folder / f"results-{time.time_ns()}"],
    }
    for step in steps:
        cost = command_cost(step, *arguments[step])
        print(f"{len(RUN_SPEEDS) * builds} runs {step}: {cost}", flush=True)
    written = [file for file in (dataset_file, model_file) if file.exists()]
    print({file.name: f"{file.stat().st_size / 2**20:.0f} MiB" for file in written})


def time_single_fits(builds: int) -> None:
    """Print the wall-clock seconds of each model's fit, and of the public functions `paths` and `fit`."""
    from threadpoolctl import threadpool_limits

    import rnbench
    from rnbench.models.auto import auto
    from rnbench.models.otpa import otpa
    from rnbench.models.paths import paths

    dataset = rnbench.simulate("paths", builds=builds)
    functions = {"paths": paths, "otpa": otpa, "auto": auto, "rnbench.paths": rnbench.paths, "rnbench.fit": rnbench.fit}
    for name, function in functions.items():
        with threadpool_limits(1):
            started = time.perf_counter()
            function(dataset)
            print(f"{builds} builds, {name}: {time.perf_counter() - started:.2f} s", flush=True)


def main() -> None:
    """Time the commands, or the single fits."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--builds", type=int, default=16)
    parser.add_argument("--rate", type=int, default=6400)
    parser.add_argument("--steps", nargs="*", default=["import", "fit", "paths", "run"])
    parser.add_argument("--model", default="auto", help="the one that is fitted")
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--single", action="store_true")
    options = parser.parse_args()
    if options.single:
        time_single_fits(options.builds)
        return
    with tempfile.TemporaryDirectory() as scratch:
        time_commands(options.folder or Path(scratch), options.builds, options.rate, options.steps, options.model)


if __name__ == "__main__":
    main()
