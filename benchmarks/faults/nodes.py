"""A Ray cluster of several nodes on this machine. Like a local run, it binds to loopback and probes nothing."""

import os
import secrets
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from unittest import mock

import psutil

from rnbench.runtime.connecting import NO_TPUS
from rnbench.runtime.scratch import private_folder


class Nodes:
    def __init__(self, cluster):
        self.cluster = cluster

    @property
    def address(self):
        return self.cluster.address

    def add(self, cpus, gpus=0, stand_in=True):
        """Without the `stand_in` of site/sitecustomize.py, PyTorch finds none of the node's GPUs."""
        environment = {"PYTHONPATH": str(Path(__file__).with_name("site")), "CUDA_VISIBLE_DEVICES": "90,91,92,93"}
        head = {} if self.cluster.head_node else {"include_dashboard": False, **_IMPATIENT}
        with mock.patch.dict(os.environ, environment | ({"LOGICAL_GPUS": str(gpus)} if stand_in else {})):
            return self.cluster.add_node(num_cpus=cpus, num_gpus=gpus, resources=dict(NO_TPUS), **head)

    def kill(self, node):
        """All its processes at once, as in a power cut."""
        raylet = psutil.Process(node.all_processes["raylet"][0].process.pid)
        for process in [raylet, *raylet.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.cluster.remove_node(node, allow_graceful=False)


_IMPATIENT = {"_system_config": {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500}}


@contextmanager
def loopback_cluster():
    """The first node that is added is the head. Commands started meanwhile inherit the token, and stay on loopback."""
    import ray.cluster_utils

    environment = {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
    }
    forget_token = ray._raylet.AuthenticationTokenLoader.instance().reset_cache
    with ExitStack() as stack:
        folder = stack.enter_context(private_folder())
        stack.enter_context(mock.patch.dict(os.environ, environment | {"RAY_TMPDIR": folder}))
        stack.enter_context(mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))
        stack.enter_context(mock.patch("ray._private.node.Node.start_api_server"))
        stack.enter_context(mock.patch("ray._private.utils.set_sigterm_handler"))
        forget_token()
        stack.callback(forget_token)
        cluster = ray.cluster_utils.Cluster()
        stack.callback(cluster.shutdown)
        yield Nodes(cluster)
