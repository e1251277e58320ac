"""Defines and reads provenance.json, which says what a study ran, on which data, and with which code.

`recording` writes the file, and the field names here are its keys. A suite describes a benchmark, and an entry is one
model with its settings in a suite. A fit is one training on one train/test split. A study is one run of one or more
suites. A build is one configuration of the vehicle.
"""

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
    """The machine that started the latest run which trained something.

    Attributes:
        versions: The version of each library.
        commit: rnbench's git commit, if it is known.
        hardware: The operating system, the number of CPUs, and the memory.
    """

    versions: dict[str, str] = {}
    commit: str | None = None
    hardware: dict[str, Any] = {}


class DeviceUse(BaseModel):
    """A model of CPU or GPU that trained some of the fits, as the workers reported it.

    Attributes:
        device: The product's name.
        gpus: How many GPUs of this model were used. It is 0 for a CPU.
        nodes: How many machines they were in.
        fits: How many fits they trained.
    """

    device: str
    gpus: int
    nodes: int
    fits: int


class PathUse(BaseModel):
    """An implementation of network training that was used on one model of CPU or GPU.

    Attributes:
        device: The product name of the CPU or GPU.
        path: The implementation's name.
        fallback: Why a faster implementation was not used, if there is one.
        fits: How many fits it trained.
    """

    device: str
    path: str
    fallback: str
    fits: int


class DataRecord(BaseModel):
    """The description of one dataset of a study.

    Attributes:
        hash: The dataset's fingerprint (a hash of its content), which also names its copy in `data/`.
        measurements: A hash of the measured values alone. Format version 1 has none.
        notes: Remarks on how well the data suits a benchmark.
        findings: Remarks that name builds and channels, and so are never published.
        summary: A short description of the dataset's size and content.
        builds: The number of builds (vehicle configurations) that can be held out separately.
        simulated: Whether the data is simulated.
        target: The response channel that gives the errors their unit.
        bands: The frequency bands that are scored.
    """

    hash: str
    measurements: str = ""
    notes: list[str] = []
    findings: list[str] = []
    summary: str
    builds: int
    simulated: bool
    target: Channel
    bands: tuple[Band, ...] = ()


class PriorRecord(BaseModel):
    """The description of one source of prior data. The folder holds no copy of it.

    Attributes:
        name: What reports call it.
        hash: The fingerprint of its data, after that was matched to the new vehicle's.
        builds: The number of its builds.
        simulated: Whether it is simulated.
        notes: What could not be matched. They name channels, and so are never published.
    """

    name: str
    hash: str
    builds: int
    simulated: bool
    notes: list[str] = []


class Planned(BaseModel):
    """What was planned for one entry under one protocol.

    Attributes:
        suite: The suite's name.
        dataset: The dataset's name.
        protocol: The name of the protocol, which is the way in which the data is split.
        model: The model's name.
        variant: The name that tells entries of the same model apart.
        splits: The number of splits.
        settings: The model's settings. One that a grid varies holds all its values.
        default_epochs: How long the model trains if no suite says otherwise.
        prior: The hash of each source of prior data that the entry trains on.
    """

    suite: str
    dataset: str
    protocol: str
    model: str
    variant: str
    splits: int
    settings: dict[str, Any]
    default_epochs: int = Settings().epochs
    prior: list[str] = []


class Provenance(BaseModel):
    """The content of provenance.json.

    Attributes:
        format: The kind of file, always "results".
        version: The version of the results format.
        name: The study's name.
        environment: The software and hardware of the latest run that trained something.
        trained_on: The CPUs and GPUs that trained the fits.
        training_paths: The implementations that trained the networks.
        libraries: How many fits each version of each library trained, as `libraries[name][version]`.
        datasets: The datasets, by name.
        priors: The sources of prior data of each suite that has any, by the suite's name.
        metrics: The unit and direction of each metric, by name.
        suites: The suites, with all changes from the command line or the caller applied.
        plan: What was planned for each entry and protocol (way of splitting the data).
    """

    format: str = "results"
    version: int = parquet.FORMAT_VERSION
    name: str = ""
    environment: Environment = Environment()
    trained_on: list[DeviceUse] = []
    training_paths: list[PathUse] = []
    libraries: dict[str, dict[str, int]] = {}
    datasets: dict[str, DataRecord]
    priors: dict[str, list[PriorRecord]] = {}
    metrics: dict[str, Scale]
    suites: list[Suite]
    plan: list[Planned]


def read(folder: Path) -> Provenance:
    """Read the provenance of a results folder of any released format version.

    Raises:
        DamagedFile: The file's content is not valid.
        InputError: The file cannot be opened, or has a newer format.
    """
    path = folder / FILE
    try:
        fields = json.loads(path.read_bytes())
        parquet.check_version(fields["version"], path)
        if fields["version"] == 1:
            fields = _from_version_1(fields)
        return Provenance.model_validate(fields)
    except OSError as error:
        raise InputError(f"{folder} is not a results folder: cannot read {FILE} ({error.strerror}).") from error
    except InputError:
        raise
    except (ValueError, KeyError, TypeError) as error:
        raise parquet.DamagedFile(f"{path} is damaged. Run the same `rnbench run` again to restore it.") from error


def _from_version_1(fields: dict[str, Any]) -> dict[str, Any]:
    """Convert the fields of format version 1, which has only each metric's direction and the suites' settings."""
    built_in = {metric.name: metric.scale for metric in registry.registered(registry.Metric) if metric.built_in}
    metrics = {}
    for name, higher_is_better in fields["higher_is_better"].items():
        scale = built_in.get(name) or Scale(name, higher_is_better=higher_is_better)
        metrics[name] = asdict(scale)
    settings_by_entry = {}
    for suite_fields in fields["suites"]:
        suite = Suite.model_validate(suite_fields)
        for entry in suite.models:
            settings_by_entry[suite.name, entry.model, entry.variant] = suite.settings | entry.settings | entry.grid
    plan = []
    for row in fields["plan"]:
        settings = settings_by_entry.get((row["suite"], row["model"], row["variant"]), {})
        plan.append(row | {"settings": settings})
    return fields | {"metrics": metrics, "plan": plan}


def version_1_hash(dataset: Dataset) -> str:
    """Return the fingerprint that format version 1 gave a dataset. Old folders depend on every detail of it."""
    # `X` holds the input spectra and `y` the response spectra. `group` and `sample` name each row's build and
    # measurement.
    channel_roles = [
        (channel.quantity in ("stiffness", "damping"), _unit_is_db(channel), channel.part)
        for channel in dataset.channels
    ]
    target_in_db = _unit_is_db(dataset.target)
    description = (dataset.X.shape, dataset.group.tolist(), dataset.sample.tolist(), target_in_db, channel_roles)
    arrays = [array.tobytes() for array in (dataset.X, dataset.y, dataset.freq)]
    return hashlib.sha256(b"".join([repr(description).encode(), *arrays])).hexdigest()[:20]


def _unit_is_db(channel: Channel) -> bool:
    return channel.unit.lower().startswith("db")
