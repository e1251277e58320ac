"""Waits until a running Ray cluster has the CPUs, GPUs and nodes that a study asks for, and inspects its GPUs.

This runs in Ray's driver process. `Resources.connect` calls `reserve` there by name. The driver is the process that is
connected to the cluster and submits its work. A study is one run of a benchmark, and a job is a group of its trainings
for one worker.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import ray
from ray.autoscaler.sdk import request_resources
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from rnbench.benchmark.execution import devices, hidden_gpus
from rnbench.benchmark.execution.waiting import Deadline
from rnbench.utils.errors import InputError, describe_error

# How often the cluster is asked what it has. Shorter notices a new node sooner, and sends more requests.
_POLL_SECONDS = 0.5


@contextmanager
def reserve(
    cpus: int | None, gpus: int | None, nodes: int | None, timeout: float, always_wait: bool
) -> Iterator[list[int]]:
    """Wait for the requested resources, and keep the autoscaler from releasing them until the context ends.

    Args:
        cpus: The number of CPUs to wait for, or None for any number.
        gpus: The number of GPUs to wait for and use, or None to use all that there are.
        nodes: The number of nodes to wait for, or None for any number.
        timeout: The longest wait, in seconds.
        always_wait: Whether to wait even for resources that no autoscaler can supply.

    Yields:
        The memory in bytes of each GPU to use.
    """
    wanted = {"CPU": cpus or 0, "GPU": gpus or 0, "node": nodes or 0}
    # A bundle is Ray's term for resources that must be on one node. Bundles of one may be spread over any nodes.
    bundles = [{"CPU": 1}] * wanted["CPU"] + [{"GPU": 1}] * wanted["GPU"]
    if bundles:
        # An autoscaler would otherwise release nodes between jobs, and never start the missing ones.
        request_resources(bundles=bundles)
    try:
        _wait_for_resources(wanted, timeout, always_wait)
        yield _gpu_memory(gpus, timeout)
    finally:
        if bundles:
            request_resources(bundles=[])


def _autoscaler_limits() -> dict[str, int]:
    """Return the most of each resource that the cluster may grow to. It is empty for a cluster of fixed size."""
    return ray._private.state.state.get_max_resources_from_cluster_config() or {}


def _live_nodes() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"]]


def _wait_for_resources(wanted: dict[str, int], timeout: float, always_wait: bool) -> None:
    deadline = Deadline(timeout, first_reminder=0)
    limits = _autoscaler_limits()
    while True:
        available = ray.cluster_resources() | {"node": len(_live_nodes())}
        unmet = {name: count for name, count in wanted.items() if available.get(name, 0) < count}
        if not unmet:
            return
        request = " and ".join(f"{count} {name}s" for name, count in unmet.items())
        state = "the cluster has " + " and ".join(f"{available.get(name, 0):.0f}" for name in unmet)
        can_grow_enough = all(limits.get(name, 0) >= count for name, count in unmet.items())
        if not always_wait and not can_grow_enough:
            raise InputError(
                f"Asked for {request}, but {state} and cannot grow that far. "
                "Ask for fewer, or give --wait SECONDS if more will join."
            )
        deadline.check(f"{request}; {state}", "Check the nodes with `ray status`, or ask for fewer.")
        time.sleep(_POLL_SECONDS)


# A task that asks for no GPU sees all GPUs of its node, and need not wait for one to be free.
# `max_calls=1` ends its process afterwards, which frees what CUDA has allocated.
@ray.remote(num_cpus=0, max_calls=1)
def _inspect_gpus() -> tuple[list[int], str]:
    """Return the memory in bytes of each usable GPU of a node, and the reason if there is none."""
    memory = [gpu.memory for gpu in devices.gpus()]
    return memory, "" if memory else hidden_gpus.diagnose()


def _inspect_nodes(nodes: list[dict[str, Any]], timeout: float) -> list[tuple[list[int], str]]:
    """Run `_inspect_gpus` on each of these nodes."""
    strategies = [NodeAffinitySchedulingStrategy(node["NodeID"], soft=False) for node in nodes]
    try:
        tasks = [_inspect_gpus.options(scheduling_strategy=strategy).remote() for strategy in strategies]
        return ray.get(tasks, timeout=timeout)
    except ray.exceptions.RayError as error:
        raise InputError(
            f"Cannot look at the cluster's GPUs: {describe_error(getattr(error, 'cause', error))}. "
            "Check that every node has rnbench's dependencies."
        ) from error


def _gpu_memory(wanted: int | None, timeout: float) -> list[int]:
    """Return the memory in bytes of each GPU to use. Any job may get any GPU, so each counts as the smallest.

    `wanted` is the number of GPUs to use, or None for all. `timeout` limits their inspection, in seconds.
    """
    if wanted == 0:
        return []
    nodes = [node for node in _live_nodes() if node["Resources"].get("GPU")]
    if not nodes:
        return []
    listed_counts = [int(node["Resources"]["GPU"]) for node in nodes]
    all_memory = []
    for node, listed, (memory, cause) in zip(nodes, listed_counts, _inspect_nodes(nodes, timeout), strict=True):
        if len(memory) < listed:
            raise InputError(
                f"Ray lists {listed} GPUs on {node['NodeManagerAddress']}, but PyTorch there finds {len(memory)}. "
                f"{cause or 'Check its driver with `nvidia-smi`.'}\nOr train on CPUs, with --gpus 0."
            )
        all_memory += memory
    return [min(all_memory)] * (wanted or sum(listed_counts))
