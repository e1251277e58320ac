"""Times the commands on time signals: 10 s of 36 accelerometers and 4 microphones a run, at six speeds.

python benchmarks/paths/speed.py [--builds 16] [--rate 6400] [--steps import fit paths run] [--folder DIR]
python benchmarks/paths/speed.py --single [--builds 16]

Sixteen builds make 192 runs. A `--folder` keeps the files for further steps. `--single` times one fit on `sim-paths`.
"""

import argparse
import json
import runpy
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

ROOT = Path(__file__).parents[2]
timed = runpy.run_path(str(ROOT / "benchmarks" / "campaign" / "importing.py"))["timed"]
SPEEDS, BODY_SENSORS = (40, 50, 60, 70, 80, 90), 24


def write_campaign(folder: Path, builds: int, rate: int) -> None:
    import numpy as np
    from scipy.io import savemat
    from scipy.signal import resample

    sys.path.append(str(ROOT))
    from tests.rig import NAMES, PARTS, Rig

    rig, rng = Rig(seats=4), np.random.default_rng(0)
    mixing, seats = rng.normal(size=(BODY_SENSORS, len(NAMES))), [f"seat{index}" for index in range(4)]
    names = [*NAMES, *seats, *(f"body{index}" for index in range(BODY_SENSORS))]
    for build in range(builds):
        for run, speed in enumerate(2 * SPEEDS):
            own = rig.signals(build, run, speed / 60)
            own = np.vstack([own, mixing @ own[: len(NAMES)] + rng.normal(size=(BODY_SENSORS, own.shape[1]))])
            own = resample(own.astype(np.float32), 10 * rate, axis=1)
            savemat(folder / f"B{build}_{speed}_{run}.mat", dict(zip(names, own, strict=True)) | {"fs": rate})
    rows = [["Build", *(f"{part} [N/mm]" for part in PARTS)]]
    rows += [[f"B{build}", *map(str, 300 * rig.stiffness(build))] for build in range(builds)]
    (folder / "builds.csv").write_text("".join(",".join(row) + "\n" for row in rows))
    manifest = {
        "frequencies": {"start": 20, "stop": 244.8, "step": 1.6},  # 141 lines within the rig's range
        "runs": {"files": "{build}_{speed}_{run}.mat", "unit": "m/s2"},
        "target": [{"name": seat, "unit": "Pa"} for seat in seats],
        "conditions": ["speed"],
        "build_sheet": "builds.csv",
        "parts": [{"name": part, "at": [f"{axle}L", f"{axle}R"]} for part, axle in PARTS.items()],
    }
    (folder / "campaign.yaml").write_text(json.dumps(manifest))


def commands(folder: Path, builds: int, rate: int, steps: list[str], fitted: str) -> None:
    manifest, data, model = (folder / f"campaign.{suffix}" for suffix in ("yaml", "parquet", "model"))
    if not manifest.exists():
        folder.mkdir(exist_ok=True)
        # A command's peak memory starts from that of this process, so another one writes the files.
        with ProcessPoolExecutor(1) as writer:
            writer.submit(write_campaign, folder, builds, rate).result()
    study = ["--models", "auto,otpa,ridge-per-line", "--protocol", "grouped", "--splits", 1, "--in-process"]
    arguments = {
        "import": [manifest, "--out", data],
        "fit": ["--data", data, "--model", fitted, "--out", model],
        "paths": [model, "--build", "B1", "--at", "speed=80"],
        "run": ["quick", "--data", data, *study, "--out", folder / f"results-{time.time_ns()}"],
    }
    for step in steps:
        print(f"{12 * builds} runs", timed(step, *arguments[step]), flush=True)
    print({file.name: f"{file.stat().st_size / 2**20:.0f} MiB" for file in (data, model) if file.exists()})


def single(builds: int) -> None:
    from threadpoolctl import threadpool_limits

    import rnbench
    from rnbench.models.auto import auto
    from rnbench.models.otpa import otpa
    from rnbench.models.paths import paths

    data = rnbench.simulate("paths", builds=builds)
    for name, work in {
        "paths": paths,
        "otpa": otpa,
        "auto": auto,
        "rnbench.paths": rnbench.paths,
        "rnbench.fit": rnbench.fit,
    }.items():
        with threadpool_limits(1):
            started = time.perf_counter()
            work(data)
            print(f"{builds} builds, {name}: {time.perf_counter() - started:.2f} s", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--builds", type=int, default=16)
    parser.add_argument("--rate", type=int, default=6400)
    parser.add_argument("--steps", nargs="*", default=["import", "fit", "paths", "run"])
    parser.add_argument("--model", default="auto", help="the one that is fitted")
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--single", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.single:
            single(options.builds)
        else:
            commands(options.folder or Path(scratch), options.builds, options.rate, options.steps, options.model)
