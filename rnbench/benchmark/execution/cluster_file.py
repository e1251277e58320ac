"""Reads a file for Ray's cluster launcher, and mends or refuses what would fail only after machines have started."""

import io
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import yaml

from rnbench.benchmark.execution.resources import Resources
from rnbench.utils.errors import InputError, describe

_LOOK_UP = "resolve:ssm:"


def _written(file: Path) -> Any:
    try:
        return yaml.safe_load(file.read_bytes())  # as the launcher will
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"Cannot read the cluster file {file}: {getattr(error, 'strerror', error)}") from error


def read_cluster(file: Path) -> dict[str, Any]:
    """The launcher's configuration with its defaults filled in, once it has passed Ray's own validation."""
    written = _written(file)
    if isinstance(written, dict) and "apiVersion" in written:
        raise InputError(f"{file} is for Kubernetes, not for Ray's launcher. Start it with `kubectl apply -f {file}`.")
    try:
        with redirect_stdout(io.StringIO()):  # it warns of what matters only with Docker
            from ray.autoscaler._private.util import prepare_config, validate_config

            config: dict[str, Any] = prepare_config(written)
            validate_config(config)
    except Exception as error:
        reason = getattr(error, "message", None) or describe(error)
        raise InputError(f"{file} is not a valid Ray cluster file: {reason}. Start from one in cluster/.") from error
    return config


def for_launcher(file: Path) -> str:
    """The text of a valid cluster file, with the full paths of its mounts and the ids of its workers' AWS images."""
    config = _written(file)
    config["file_mounts"] = {there: _source(here, file) for there, here in config.get("file_mounts", {}).items()}
    for name, kind in config.get("available_node_types", {}).items():
        # The head starts the workers, and the role that Ray gives it may not read SSM parameters.
        image = kind.get("node_config", {}).get("ImageId", "")
        if name != config.get("head_node_type") and image.startswith(_LOOK_UP):
            found = _image_id(image.removeprefix(_LOOK_UP), config["provider"])
            kind["node_config"] = kind["node_config"] | {"ImageId": found}
    return yaml.safe_dump(config)


def _source(path: str, file: Path) -> str:
    """A relative path starts from the working folder, as it does for Ray, or else from the cluster file's."""
    for folder in (Path.cwd(), file.parent):
        if (found := folder / Path(path).expanduser()).exists():
            return str(found.resolve())
    raise InputError(f"{file} mounts {path}, which is not there. Give its full path under file_mounts.")


def _image_id(parameter: str, provider: dict[str, Any]) -> str:
    try:
        import boto3

        ssm = boto3.client("ssm", provider["region"], **provider.get("aws_credentials", {}))
        return str(ssm.get_parameters(Names=[parameter])["Parameters"][0]["Value"])
    except Exception as error:
        raise InputError(
            f"Cannot look up the AWS image {parameter}: {describe(error)}. "
            "Run `pip install boto3` and `aws configure`, or give an image's id as ImageId."
        ) from error


def run_options(resources: Resources, config: dict[str, Any]) -> list[str]:
    """By default a run waits for the nodes that the file always starts, and for all the GPUs that it declares."""
    types = config["available_node_types"]
    gpus = sum(
        kind.get("resources", {}).get("GPU", 0)
        * (min(kind.get("max_workers", 0), config["max_workers"]) + (name == config["head_node_type"]))
        for name, kind in types.items()
    )
    if gpus and (resources.gpus or 0) > gpus:
        raise InputError(
            f"Asked for {resources.gpus} GPUs, but {resources.cluster} declares at most {gpus}. "
            "Ask for fewer, or raise max_workers there."
        )
    options = {
        "address": "auto",
        "cpus": resources.cpus,
        "gpus": (gpus or None) if resources.gpus is None else resources.gpus,
        "nodes": resources.nodes or 1 + sum(kind.get("min_workers", 0) for kind in types.values()),
        "wait": resources.patience,
    }
    return [f"--{name}={value}" for name, value in options.items() if value is not None]
