"""`provenance.json`: what was run, on what, and with which code."""

import importlib.metadata
import json
import os
import platform
import shutil
import subprocess
from collections import Counter, defaultdict
from dataclasses import asdict
from pathlib import Path
from typing import Any

import psutil

from rnbench import __version__, atomic, registry
from rnbench.data.files import save_dataset
from rnbench.errors import InputError
from rnbench.planning.plan import Plan
from rnbench.results import parquet
from rnbench.results.records import Record
from rnbench.results.store import Store
from rnbench.simulator.campaign import VERSION as SIMULATOR_VERSION

FILE = "provenance.json"


def read(folder: Path) -> dict[str, Any]:
    path = folder / FILE
    try:
        provenance: dict[str, Any] = json.loads(path.read_bytes())
        version = provenance["version"]
    except OSError as error:
        raise InputError(f"{folder} is not a results folder: cannot read {FILE} ({error.strerror}).") from error
    except (ValueError, KeyError, TypeError) as error:
        raise parquet.DamagedFile(f"{path} is damaged. Run the same `rnbench run` again to restore it.") from error
    parquet.check_version(version, path)
    return provenance


def check_same_data(folder: Path, plan: Plan) -> None:
    """A folder belongs to its data. A plan may add a dataset to those there, but not replace them."""
    used = {path.stem for path in folder.glob("data/*.parquet")}
    if used and not (used <= plan.datasets.keys() or used >= plan.datasets.keys()):
        names = ", ".join(dataset.name for dataset in plan.datasets.values())
        raise InputError(f"{folder} holds results for other data than today's {names}. Choose another --out.")


def write(folder: Path, plan: Plan, store: Store, environment: dict[str, Any] | None) -> None:
    """Record a plan. A run that trains nothing gives no `environment`, and the last one stays."""
    for fingerprint, dataset in plan.datasets.items():
        save_dataset(dataset, folder / "data" / f"{fingerprint}.parquet")
    try:
        before = read(folder) if (folder / FILE).exists() else {}
    except parquet.DamagedFile:
        before = {}
    provenance = {
        "format": "results",
        "version": parquet.FORMAT_VERSION,
        "name": plan.name,
        "environment": environment or before.get("environment") or this_environment(),
        "trained_on": _trained_on(plan, store),
        "datasets": {
            dataset.name: {
                "hash": fingerprint,
                "summary": repr(dataset),
                "builds": len(dataset.builds),
                "simulated": dataset.simulated,
                "target": asdict(dataset.target),
            }
            for fingerprint, dataset in plan.datasets.items()
        },
        "higher_is_better": {metric.name: metric.higher_is_better for metric in registry.registered("metric")},
        "suites": [suite.model_dump() for suite in plan.suites],
        "plan": [
            label._asdict() | {"splits": splits} for label, splits in Counter(c.label for c in plan.cells).items()
        ],
    }
    atomic.write(folder / FILE, json.dumps(provenance, indent=1, default=str).encode() + b"\n")


def _trained_on(plan: Plan, store: Store) -> list[dict[str, Any]]:
    """Each model of CPU or GPU that trained some of the plan's fits, as the workers themselves reported it."""
    keys = {fit.key for fit in plan.first_fits() + plan.refits(store.outcomes())}
    by_device: dict[str, list[Record]] = defaultdict(list)
    for key in keys & store.records.keys():
        if store.records[key].ok:
            by_device[store.records[key].device].append(store.records[key])
    return [
        {
            "device": device,
            "gpus": len({record.card for record in records} - {""}),
            "nodes": len({record.node for record in records}),
            "fits": len(records),
        }
        for device, records in sorted(by_device.items())
    ]


def this_environment() -> dict[str, Any]:
    """That of the driver."""
    libraries = ("torch", "ray", "numpy", "numba", "scipy", "scikit-learn", "pandas", "pyarrow")
    return {
        "versions": {"rnbench": __version__, "simulator": str(SIMULATOR_VERSION), "python": platform.python_version()}
        | {name: importlib.metadata.version(name) for name in libraries},
        "commit": _commit(),
        "hardware": {
            "system": f"{platform.system()} {platform.machine()}",
            "cpus": os.cpu_count(),
            "memory_gb": round(psutil.virtual_memory().total / 2**30),
        },
    }


def _commit() -> str | None:
    """That of the checkout that rnbench runs from, or of the git URL that it was installed from."""
    checkout = Path(__file__).parents[2]
    if (checkout / ".git").exists() and shutil.which("git"):
        command = ["git", "-C", str(checkout), "describe", "--always", "--dirty", "--abbrev=40"]
        return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip() or None
    origins = [found.read_text("direct_url.json") for found in importlib.metadata.distributions(name="rnbench")]
    return next((json.loads(origin).get("vcs_info", {}).get("commit_id") for origin in origins if origin), None)
