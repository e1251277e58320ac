"""`provenance.json`: what was run, on what, and with which code."""

import importlib.metadata
import json
import os
import platform
import shutil
import subprocess
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Any

import psutil

from rnbench import __version__, atomic, registry
from rnbench.data.files import save_dataset
from rnbench.errors import InputError
from rnbench.planning.plan import Plan
from rnbench.results import parquet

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


def write(folder: Path, plan: Plan, trains: bool) -> None:
    """Record a plan. The environment stays that of the last run that `trains` something."""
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
        "environment": _environment() if trains or not before else before["environment"],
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


def _environment() -> dict[str, Any]:
    libraries = ("torch", "ray", "numpy", "numba", "scipy", "scikit-learn", "pandas", "pyarrow")
    return {
        "versions": {"rnbench": __version__, "python": platform.python_version()}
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
