"""Writes a study's provenance and its copies of the data."""

import importlib.metadata
import json
import os
import platform
import shutil
import subprocess
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import psutil

from rnbench.benchmark.metrics import metrics_for
from rnbench.benchmark.planning.cells import Cell, Label
from rnbench.benchmark.planning.plan import Plan
from rnbench.benchmark.results import parquet, provenance
from rnbench.benchmark.results.provenance import DataRecord, DeviceUse, Environment, PathUse, Planned, Provenance
from rnbench.benchmark.results.records import Record, library_versions
from rnbench.benchmark.results.store import Store
from rnbench.data.files import save_dataset
from rnbench.datasets.simulator.campaign import VERSION as SIMULATOR_VERSION
from rnbench.preprocessing import suitability
from rnbench.registry.descriptions import described
from rnbench.training.settings import Settings
from rnbench.utils import atomic


def write(folder: Path, plan: Plan, store: Store, environment: Environment | None) -> None:
    """Record a plan. A run that trains nothing gives no `environment`, and the last one stays."""
    for fingerprint, samples in plan.datasets.items():
        save_dataset(samples, folder / "data" / f"{fingerprint}.parquet")
    keys = {fit.key for fit in plan.fits(store.outcomes())}
    finished = [record for key, record in store.records.items() if key in keys and record.ok]
    record = Provenance(
        name=plan.name,
        environment=environment or _last_environment(folder),
        trained_on=list(_devices(finished)),
        training_paths=list(_paths(finished)),
        libraries=_libraries(finished),
        datasets={
            samples.name: DataRecord(
                hash=fingerprint,
                measurements=samples.measurements,
                notes=suitability.notes(samples),
                findings=suitability.findings(samples),
                summary=repr(samples),
                builds=samples.block_count,
                simulated=samples.simulated,
                target=samples.target,
                bands=samples.schema.all_bands,
            )
            for fingerprint, samples in plan.datasets.items()
        },
        metrics={metric.name: metric.scale for metric in metrics_for(each.schema for each in plan.datasets.values())},
        suites=plan.suites,
        plan=list(_planned(plan)),
    )
    atomic.write(folder / provenance.FILE, json.dumps(described(record.model_dump()), indent=1).encode() + b"\n")


def _last_environment(folder: Path) -> Environment:
    try:
        return provenance.read(folder).environment if (folder / provenance.FILE).exists() else this_environment()
    except parquet.DamagedFile:
        return this_environment()


def _planned(plan: Plan) -> Iterator[Planned]:
    cells: dict[Label, list[Cell]] = defaultdict(list)
    for cell in plan.cells:
        cells[cell.label].append(cell)
    entries = {(suite.name, entry.model, entry.variant): entry for suite in plan.suites for entry in suite.models}
    for label, own in cells.items():
        entry = entries[label.suite, label.model, label.variant]
        first = own[0].points[0]
        settings = first.final.recipe.resolved | entry.grid
        if search := own[0].search:
            settings |= {name: entry.search[name] for name in search.space}
            settings["search"] = search.budget.model_dump() | {"folds": len(first.trials), "start": first.settings}
        default_epochs = first.final.recipe.learner.model.defaults.get("epochs", Settings().epochs)
        yield Planned(**label._asdict(), splits=len(own), settings=settings, default_epochs=default_epochs)


def _devices(records: list[Record]) -> Iterator[DeviceUse]:
    for device in sorted({record.device for record in records}):
        own = [record for record in records if record.device == device]
        cards, nodes = {record.card for record in own} - {""}, {record.node for record in own}
        yield DeviceUse(device=device, gpus=len(cards), nodes=len(nodes), fits=len(own))


def _paths(records: list[Record]) -> Iterator[PathUse]:
    counts = Counter((record.device, record.path, record.fallback) for record in records if record.path)
    for (device, path, fallback), fits in sorted(counts.items()):
        yield PathUse(device=device, path=path, fallback=fallback, fits=fits)


def _libraries(records: list[Record]) -> dict[str, dict[str, int]]:
    counts: dict[str, dict[str, int]] = defaultdict(dict)
    for (name, version), fits in sorted(
        Counter(used for record in records for used in record.libraries.items()).items()
    ):
        counts[name][version] = fits
    return counts


def this_environment() -> Environment:
    return Environment(
        versions=library_versions(also=("ray", "pandas", "pyarrow")) | {"simulator": str(SIMULATOR_VERSION)},
        commit=commit(),
        hardware={
            "system": f"{platform.system()} {platform.machine()}",
            "cpus": os.cpu_count(),
            "memory_gb": round(psutil.virtual_memory().total / 2**30),
        },
    )


def commit() -> str | None:
    """The commit of the checkout that rnbench runs from, or of the git URL that it was installed from."""
    checkout = Path(__file__).parents[3]
    if (checkout / ".git").exists() and shutil.which("git"):
        command = ["git", "-C", str(checkout), "describe", "--always", "--dirty", "--abbrev=40"]
        return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip() or None
    origins = [found.read_text("direct_url.json") for found in importlib.metadata.distributions(name="rnbench")]
    return next((json.loads(origin).get("vcs_info", {}).get("commit_id") for origin in origins if origin), None)
