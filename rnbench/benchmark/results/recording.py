"""Writes a study's provenance.json, and its copies of the datasets.

`provenance` defines that file, and reads it. A study's plan has a cell for each entry (a model with its settings) and
split. A fit is one training, and its record says on which device and with which libraries it ran. A fit's key is the
hash that identifies it. A study is one run of a benchmark. A protocol is a rule for splitting the data. A cell has a
point for each combination of hyperparameters that it tries, and a recipe is a model with all its settings resolved.
"""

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
from rnbench.benchmark.results.provenance import (
    DataRecord,
    DeviceUse,
    Environment,
    PathUse,
    Planned,
    PriorRecord,
    Provenance,
)
from rnbench.benchmark.results.records import Record, library_versions
from rnbench.benchmark.results.store import Store
from rnbench.data import Dataset
from rnbench.data.files import save_dataset
from rnbench.datasets.simulator.campaign import VERSION as SIMULATOR_VERSION
from rnbench.fits.prior_data import PriorSource
from rnbench.preprocessing import suitability
from rnbench.registry.descriptions import describe_setting
from rnbench.training.settings import Settings
from rnbench.utils import atomic


def write(folder: Path, plan: Plan, store: Store, environment: Environment | None) -> None:
    """Write provenance.json and the copies of the datasets.

    Args:
        folder: The results folder.
        plan: The study's plan.
        store: The finished fits. Only the plan's successful fits are counted.
        environment: The software and hardware of this run. It is None if the run trains nothing, and the recorded
            environment is then kept.
    """
    for fingerprint, dataset in plan.datasets.items():
        save_dataset(dataset, folder / "data" / f"{fingerprint}.parquet")
    planned_keys = {fit.key for fit in plan.fits(store.fit_errors())}
    records = [record for key, record in store.records.items() if key in planned_keys and record.ok]
    metrics = metrics_for(dataset.schema for dataset in plan.datasets.values())
    content = Provenance(
        name=plan.name,
        environment=environment or _recorded_environment(folder),
        trained_on=list(_device_uses(records)),
        training_paths=list(_path_uses(records)),
        libraries=_fits_by_library_version(records),
        datasets={dataset.name: _data_record(fingerprint, dataset) for fingerprint, dataset in plan.datasets.items()},
        priors={suite: [_prior_record(prior) for prior in priors] for suite, priors in plan.priors.items()},
        metrics={metric.name: metric.scale for metric in metrics},
        suites=plan.suites,
        plan=list(_planned_entries(plan)),
    )
    text = json.dumps(describe_setting(content.model_dump()), indent=1)
    atomic.write(folder / provenance.FILE, text.encode() + b"\n")


def current_environment() -> Environment:
    """Describe the software and hardware of this machine."""
    return Environment(
        versions=library_versions(also=("ray", "pandas", "pyarrow")) | {"simulator": str(SIMULATOR_VERSION)},
        commit=git_commit(),
        hardware={
            "system": f"{platform.system()} {platform.machine()}",
            "cpus": os.cpu_count(),
            "memory_gb": round(psutil.virtual_memory().total / 2**30),
        },
    )


def git_commit() -> str | None:
    """Return the commit of the checkout that rnbench runs from, or of the git URL that it was installed from."""
    checkout = Path(__file__).parents[3]  # The folder that holds the package rnbench.
    if (checkout / ".git").exists() and shutil.which("git"):
        command = ["git", "-C", str(checkout), "describe", "--always", "--dirty", "--abbrev=40"]
        return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip() or None
    for distribution in importlib.metadata.distributions(name="rnbench"):
        origin = distribution.read_text("direct_url.json")
        if origin:
            commit: str | None = json.loads(origin).get("vcs_info", {}).get("commit_id")
            return commit
    return None


def _recorded_environment(folder: Path) -> Environment:
    """Return the environment in a folder's provenance, or the current one if that file is missing or damaged."""
    if not (folder / provenance.FILE).exists():
        return current_environment()
    try:
        return provenance.read(folder).environment
    except parquet.DamagedFile:
        return current_environment()


def _data_record(fingerprint: str, dataset: Dataset) -> DataRecord:
    return DataRecord(
        hash=fingerprint,
        measurements=dataset.spectra_digest,
        notes=suitability.notes(dataset),
        findings=suitability.findings(dataset),
        summary=repr(dataset),
        builds=dataset.block_count,  # Vehicle configurations with the same parts count as one.
        simulated=dataset.simulated,
        target=dataset.target,
        bands=dataset.schema.all_bands,
    )


def _prior_record(prior: PriorSource) -> PriorRecord:
    dataset = prior.dataset
    return PriorRecord(
        name=prior.name,
        hash=dataset.fingerprint,
        builds=dataset.block_count,
        simulated=dataset.simulated,
        notes=list(prior.notes),
    )


def _planned_entries(plan: Plan) -> Iterator[Planned]:
    """Yield the number of splits and the full settings of each entry under each protocol."""
    cells_by_label: dict[Label, list[Cell]] = defaultdict(list)
    for cell in plan.cells:
        cells_by_label[cell.label].append(cell)
    entries = {(suite.name, entry.model, entry.variant): entry for suite in plan.suites for entry in suite.models}
    for label, cells in cells_by_label.items():
        entry = entries[label.suite, label.model, label.variant]
        first_point = cells[0].points[0]
        recipe = first_point.final.recipe
        # A setting that is tuned is recorded with all its values or its range, instead of the first point's value.
        settings = recipe.resolved | entry.grid
        search = cells[0].search
        if search:
            settings |= {name: entry.search[name] for name in search.space}
            # A point has one trial (a fit that scores it) for each fold, and the first point is where the search
            # starts.
            details = {"folds": len(first_point.trials), "start": first_point.settings}
            settings["search"] = search.budget.model_dump() | details
        default_epochs = recipe.learner.model.defaults.get("epochs", Settings().epochs)
        yield Planned(
            **label._asdict(),
            splits=len(cells),
            settings=settings,
            default_epochs=default_epochs,
            prior=list(first_point.final.prior_key),
        )


def _device_uses(records: list[Record]) -> Iterator[DeviceUse]:
    """Count the GPUs, machines and fits for each model of CPU or GPU. `card` and `node` are their hashes."""
    for device in sorted({record.device for record in records}):
        device_records = [record for record in records if record.device == device]
        gpus = {record.card for record in device_records if record.card}
        nodes = {record.node for record in device_records}
        yield DeviceUse(device=device, gpus=len(gpus), nodes=len(nodes), fits=len(device_records))


def _path_uses(records: list[Record]) -> Iterator[PathUse]:
    """Count the fits of each `path`, the implementation that trained a network. Other models have none."""
    counts = Counter((record.device, record.path, record.fallback) for record in records if record.path)
    for (device, path, fallback), fits in sorted(counts.items()):
        yield PathUse(device=device, path=path, fallback=fallback, fits=fits)


def _fits_by_library_version(records: list[Record]) -> dict[str, dict[str, int]]:
    """Count the fits that each version of each library has trained, as `counts[library][version]`."""
    totals: Counter[tuple[str, str]] = Counter()
    for record in records:
        totals.update(record.libraries.items())
    counts: dict[str, dict[str, int]] = defaultdict(dict)
    for (library, version), fits in sorted(totals.items()):
        counts[library][version] = fits
    return counts
