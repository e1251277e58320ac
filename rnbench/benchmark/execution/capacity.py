"""What a running cluster has to offer."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import ray
from ray.autoscaler.sdk import request_resources
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from rnbench.benchmark.execution import devices, hidden_gpus
from rnbench.benchmark.execution.waiting import Wait
from rnbench.utils.errors import InputError, describe


@contextmanager
def gathered(
    cpus: int | None, gpus: int | None, nodes: int | None, patience: float, told_to_wait: bool
) -> Iterator[list[int]]:
    """Holds on to the nodes that were asked for. Gives the memory of each GPU to use."""
    wanted = {"CPU": cpus or 0, "GPU": gpus or 0, "node": nodes or 0}
    bundles = [{name: 1} for name in ("CPU", "GPU") for _ in range(wanted[name])]
    if bundles:
        # An autoscaler would otherwise release nodes between jobs, and never start the missing ones.
        request_resources(bundles=bundles)
    try:
        _await(wanted, patience, told_to_wait)
        yield _cards(gpus, patience)
    finally:
        if bundles:
            request_resources(bundles=[])


def _autoscaler_limits() -> dict[str, int]:
    """The most that the cluster may grow to. Empty for one that does not scale."""
    return ray._private.state.state.get_max_resources_from_cluster_config() or {}


def _nodes() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"]]


def _await(wanted: dict[str, int], patience: float, told_to_wait: bool) -> None:
    """Unless told to wait, it does so only for what an autoscaler can supply."""
    wait, limits = Wait(patience, quiet_for=0), _autoscaler_limits()
    while True:
        found = ray.cluster_resources() | {"node": len(_nodes())}
        short = {name: count for name, count in wanted.items() if found.get(name, 0) < count}
        if not short:
            return
        what = " and ".join(f"{count} {name}s" for name, count in short.items())
        has = "the cluster has " + " and ".join(f"{found.get(name, 0):.0f}" for name in short)
        if not told_to_wait and any(limits.get(name, 0) < count for name, count in short.items()):
            raise InputError(
                f"Asked for {what}, but {has} and cannot grow that far. "
                "Ask for fewer, or give --wait SECONDS if more will join."
            )
        wait.go_on(f"{what}; {has}", "Check the nodes with `ray status`, or ask for fewer.")
        time.sleep(0.5)


@ray.remote(num_cpus=0, max_calls=1)
def _look_at_gpus() -> tuple[list[int], str]:
    """The memory of each, or why there is none. A task that asks for no GPU sees them all, and need not wait."""
    cards = [gpu.memory for gpu in devices.gpus()]
    return cards, "" if cards else hidden_gpus.cause()


def _cards(wanted: int | None, patience: float) -> list[int]:
    """Any job may land on any card, so each counts as the smallest."""
    nodes = [node for node in _nodes() if node["Resources"].get("GPU") and wanted != 0]
    places = [NodeAffinitySchedulingStrategy(node["NodeID"], soft=False) for node in nodes]
    try:
        seen = ray.get([_look_at_gpus.options(scheduling_strategy=at).remote() for at in places], timeout=patience)
    except ray.exceptions.RayError as error:
        raise InputError(
            f"Cannot look at the cluster's GPUs: {describe(getattr(error, 'cause', error))}. "
            "Check that every node has rnbench's dependencies."
        ) from error
    listed = [int(node["Resources"]["GPU"]) for node in nodes]
    for node, count, (cards, cause) in zip(nodes, listed, seen, strict=True):
        if len(cards) < count:
            raise InputError(
                f"Ray lists {count} GPUs on {node['NodeManagerAddress']}, but PyTorch there finds {len(cards)}. "
                f"{cause or 'Check its driver with `nvidia-smi`.'}\nOr train on CPUs, with --gpus 0."
            )
    return [min(min(cards) for cards, _ in seen)] * (wanted or sum(listed)) if seen else []
