"""Start a Ray cluster of several nodes on this machine, for faults.py and the cluster tests.

Like a local run of rnbench, the cluster listens only on loopback and sends nothing to cloud metadata addresses. A
raylet is the Ray process that manages one node and starts its workers.
"""

import os
import secrets
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from unittest import mock

import psutil

from rnbench.runtime.connecting import NO_TPUS
from rnbench.runtime.scratch import private_folder

# Frequent health checks make the head notice a dead node soon.
HEAD_OPTIONS = {
    "include_dashboard": False,
    "_system_config": {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500},
}
ABSENT_GPU_IDS = "90,91,92,93"  # so that no real GPU is used


def raylet_pid(node):
    """Return the process id of a node's raylet."""
    return node.all_processes["raylet"][0].process.pid


class Nodes:
    """Adds and kills the nodes of a `ray.cluster_utils.Cluster`."""

    def __init__(self, cluster):
        self.cluster = cluster

    @property
    def address(self):
        return self.cluster.address

    def add(self, cpus, gpus=0, stand_in=True):
        """Start a node and return it. The first one is the head.

        Args:
            cpus: The number of CPUs that the node offers.
            gpus: The number of GPUs that it offers. They exist only in Ray's bookkeeping.
            stand_in: Let site/sitecustomize.py imitate those GPUs on the CPU. Otherwise PyTorch finds none of them.
        """
        environment = {"PYTHONPATH": str(Path(__file__).with_name("site")), "CUDA_VISIBLE_DEVICES": ABSENT_GPU_IDS}
        if stand_in:
            environment["LOGICAL_GPUS"] = str(gpus)
        options = {} if self.cluster.head_node else HEAD_OPTIONS
        with mock.patch.dict(os.environ, environment):
            return self.cluster.add_node(num_cpus=cpus, num_gpus=gpus, resources=dict(NO_TPUS), **options)

    def kill(self, node):
        """Kill all of a node's processes at once, as a power cut would."""
        raylet = psutil.Process(raylet_pid(node))
        for process in [raylet, *raylet.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.cluster.remove_node(node, allow_graceful=False)


@contextmanager
def loopback_cluster():
    """Yield the `Nodes` of an empty cluster. Commands started meanwhile inherit its token, and stay on loopback."""
    import ray.cluster_utils

    environment = {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # makes Ray listen on loopback only
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
    }
    forget_token = ray._raylet.AuthenticationTokenLoader.instance().reset_cache
    with ExitStack() as stack:
        folder = stack.enter_context(private_folder())
        stack.enter_context(mock.patch.dict(os.environ, environment | {"RAY_TMPDIR": folder}))
        # Ray is already imported here, and read the loopback variable into this constant at that time.
        stack.enter_context(mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))
        # The API server is what would send requests to cloud metadata addresses.
        stack.enter_context(mock.patch("ray._private.node.Node.start_api_server"))
        stack.enter_context(mock.patch("ray._private.utils.set_sigterm_handler"))
        forget_token()
        stack.callback(forget_token)
        cluster = ray.cluster_utils.Cluster()
        stack.callback(cluster.shutdown)
        yield Nodes(cluster)
