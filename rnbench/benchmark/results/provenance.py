"""`provenance.json`: what was run, on what, and with which code."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from rnbench import registry
from rnbench.benchmark.results import parquet
from rnbench.data import Band, Channel, Dataset
from rnbench.fits.suite import Suite
from rnbench.registry import Scale
from rnbench.training.settings import Settings
from rnbench.utils.errors import InputError

FILE = "provenance.json"


class Environment(BaseModel):
    """The machine that started the latest run which trained something."""

    versions: dict[str, str] = {}
    commit: str | None = None
    hardware: dict[str, Any] = {}


class DeviceUse(BaseModel):
    """A model of CPU or GPU that trained some of the fits, as the workers reported it."""

    device: str
    gpus: int
    nodes: int
    fits: int


class PathUse(BaseModel):
    """The code that trained some of the networks on a model of CPU or GPU, and why it was not the fastest there."""

    device: str
    path: str
    fallback: str
    fits: int


class DataRecord(BaseModel):
    hash: str
    measurements: str = ""
    notes: list[str] = []
    findings: list[str] = []  # they name builds and channels, so they are never published
    summary: str
    builds: int
    simulated: bool
    target: Channel
    bands: tuple[Band, ...] = ()


class Planned(BaseModel):
    """The splits asked of one model under one protocol. A setting that a grid varies holds all its values."""

    suite: str
    dataset: str
    protocol: str
    model: str
    variant: str
    splits: int
    settings: dict[str, Any]
    default_epochs: int = Settings().epochs  # How long the model trains if no suite says otherwise.


class Provenance(BaseModel):
    format: str = "results"
    version: int = parquet.FORMAT_VERSION
    name: str = ""
    environment: Environment = Environment()
    trained_on: list[DeviceUse] = []
    training_paths: list[PathUse] = []
    libraries: dict[str, dict[str, int]] = {}  # how many of the fits each version of each trained
    datasets: dict[str, DataRecord]
    metrics: dict[str, Scale]
    suites: list[Suite]
    plan: list[Planned]


def read(folder: Path) -> Provenance:
    """The provenance of a results folder of any released version."""
    path = folder / FILE
    try:
        fields = json.loads(path.read_bytes())
        parquet.check_version(fields["version"], path)
        return Provenance.model_validate(_from_version_1(fields) if fields["version"] == 1 else fields)
    except OSError as error:
        raise InputError(f"{folder} is not a results folder: cannot read {FILE} ({error.strerror}).") from error
    except InputError:
        raise
    except (ValueError, KeyError, TypeError) as error:
        raise parquet.DamagedFile(f"{path} is damaged. Run the same `rnbench run` again to restore it.") from error


def _from_version_1(fields: dict[str, Any]) -> dict[str, Any]:
    """It holds only each metric's direction, and only those settings that the suites gave."""
    built_in = {metric.name: metric.scale for metric in registry.registered(registry.Metric) if metric.built_in}
    metrics = {
        name: asdict(built_in.get(name) or Scale(name, higher_is_better=upwards))
        for name, upwards in fields["higher_is_better"].items()
    }
    given = {
        (suite.name, entry.model, entry.variant): suite.settings | entry.settings | entry.grid
        for suite in map(Suite.model_validate, fields["suites"])
        for entry in suite.models
    }
    plan = [row | {"settings": given.get((row["suite"], row["model"], row["variant"]), {})} for row in fields["plan"]]
    return fields | {"metrics": metrics, "plan": plan}


def version_1_hash(samples: Dataset) -> str:
    """What version 1 knew some data by."""
    in_db = [channel.unit.lower().startswith("db") for channel in (*samples.channels, samples.target)]
    roles = [
        (each.quantity in ("stiffness", "damping"), db, each.part)
        for each, db in zip(samples.channels, in_db, strict=False)
    ]
    names = (samples.X.shape, samples.group.tolist(), samples.sample.tolist(), in_db[-1], roles)
    arrays = (array.tobytes() for array in (samples.X, samples.y, samples.freq))
    return hashlib.sha256(b"".join([repr(names).encode(), *arrays])).hexdigest()[:20]
