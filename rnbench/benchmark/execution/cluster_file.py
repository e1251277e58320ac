"""Reads the YAML file that describes a cluster to Ray's launcher (`ray up`).

Problems that would otherwise appear only after machines have started are fixed or refused here.

`launcher` uses it when `rnbench run`, the command that trains a benchmark, is given `--cluster`. A mount is an entry of
`file_mounts`: a local path that Ray copies to the nodes.
"""

import io
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import yaml

from rnbench.benchmark.execution.resources import Resources
from rnbench.utils.errors import InputError, describe_error

# An AWS `ImageId` with this prefix names a Systems Manager (SSM) parameter that holds the image's id.
_SSM_PREFIX = "resolve:ssm:"


def read_cluster(file: Path) -> dict[str, Any]:
    """Validate a cluster file with Ray's rules, and return its configuration with Ray's defaults filled in."""
    content = _load_yaml(file)
    if isinstance(content, dict) and "apiVersion" in content:
        raise InputError(f"{file} is for Kubernetes, not for Ray's launcher. Start it with `kubectl apply -f {file}`.")
    try:
        with redirect_stdout(io.StringIO()):  # Ray prints warnings that matter only with Docker.
            from ray.autoscaler._private.util import prepare_config, validate_config

            config: dict[str, Any] = prepare_config(content)
            validate_config(config)
    except Exception as error:
        reason = getattr(error, "message", None) or describe_error(error)
        raise InputError(f"{file} is not a valid Ray cluster file: {reason}. Start from one in cluster/.") from error
    return config


def resolved_cluster_text(file: Path) -> str:
    """Return a valid cluster file as YAML, with full paths for its mounts and ids for its workers' AWS images."""
    config = _load_yaml(file)
    mounts = config.get("file_mounts", {})
    config["file_mounts"] = {remote: _resolve_mount(local, file) for remote, local in mounts.items()}
    for name, node_type in config.get("available_node_types", {}).items():
        # The head node starts the workers, and the AWS role that Ray gives it may not read SSM parameters.
        image = node_type.get("node_config", {}).get("ImageId", "")
        if name != config.get("head_node_type") and image.startswith(_SSM_PREFIX):
            image_id = _look_up_image_id(image.removeprefix(_SSM_PREFIX), config["provider"])
            node_type["node_config"] = node_type["node_config"] | {"ImageId": image_id}
    return yaml.safe_dump(config)


def run_options(resources: Resources, config: dict[str, Any]) -> list[str]:
    """Return the command-line options that tell `rnbench run` on the head node which resources to use.

    By default, the run waits for the nodes that the cluster always starts, and for all the GPUs that it declares.

    Args:
        resources: What the user asked for.
        config: The result of `read_cluster`.
    """
    declared_gpus = _declared_gpus(config)
    if declared_gpus and (resources.gpus or 0) > declared_gpus:
        raise InputError(
            f"Asked for {resources.gpus} GPUs, but {resources.cluster} declares at most {declared_gpus}. "
            "Ask for fewer, or raise max_workers there."
        )
    gpus = resources.gpus
    if gpus is None and declared_gpus:
        gpus = declared_gpus
    permanent_workers = sum(node_type.get("min_workers", 0) for node_type in config["available_node_types"].values())
    options = {
        "address": "auto",  # Connects to the Ray cluster that is running on the head node.
        "cpus": resources.cpus,
        "gpus": gpus,
        "nodes": resources.nodes or 1 + permanent_workers,  # The 1 is the head node.
        "wait": resources.timeout,
    }
    return [f"--{name}={value}" for name, value in options.items() if value is not None]


def _declared_gpus(config: dict[str, Any]) -> int:
    """Count the GPUs that the cluster declares at its largest size."""
    gpus = 0
    for name, node_type in config["available_node_types"].items():
        nodes = min(node_type.get("max_workers", 0), config["max_workers"])
        if name == config["head_node_type"]:
            nodes += 1  # `max_workers` does not count the head node.
        gpus += nodes * node_type.get("resources", {}).get("GPU", 0)
    return gpus


def _load_yaml(file: Path) -> Any:
    try:
        return yaml.safe_load(file.read_bytes())  # PyYAML is the parser that Ray's launcher uses.
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"Cannot read the cluster file {file}: {getattr(error, 'strerror', error)}") from error


def _resolve_mount(path: str, file: Path) -> str:
    """Make a mount's path absolute, trying the working folder first, as Ray does, and then the cluster file's."""
    for folder in (Path.cwd(), file.parent):
        candidate = folder / Path(path).expanduser()
        if candidate.exists():
            return str(candidate.resolve())
    raise InputError(f"{file} mounts {path}, which is not there. Give its full path under file_mounts.")


def _look_up_image_id(parameter: str, provider: dict[str, Any]) -> str:
    try:
        import boto3

        ssm = boto3.client("ssm", provider["region"], **provider.get("aws_credentials", {}))
        return str(ssm.get_parameters(Names=[parameter])["Parameters"][0]["Value"])
    except Exception as error:
        raise InputError(
            f"Cannot look up the AWS image {parameter}: {describe_error(error)}. "
            "Run `pip install boto3` and `aws configure`, or give an image's id as ImageId."
        ) from error
