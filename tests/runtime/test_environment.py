"""Local Ray under the proxy settings and temporary folders that users have."""

import os
import select
import socket
import tempfile
import urllib.request
from pathlib import Path
from unittest import mock

import pytest

import rnbench
from rnbench.runtime.machine import usable_cpus
from rnbench.runtime.proxies import with_loopback_exempt
from rnbench.runtime.scratch import private_folder
from tests.estimators import MEAN_SOURCE
from tests.studies import held_out, write_suite

WITNESS = (
    MEAN_SOURCE
    + """
import os, pathlib, time, rnbench

@rnbench.estimator("witness")
def witness():
    if os.getpid() != {pid}:
        pathlib.Path({record!r}).write_text(os.environ["https_proxy"])
        time.sleep(1)  # Ray reports its metrics meanwhile.
    return Mean()
"""
)


@pytest.fixture
def proxy(monkeypatch):
    """A listening socket on loopback, which every spelling of the proxy variables names."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
        for name in ("http_proxy", "https_proxy", "grpc_proxy", "all_proxy"):
            monkeypatch.setenv(name, f"http://{address}")
            monkeypatch.setenv(name.upper(), f"http://{address}")
        monkeypatch.setenv("no_grpc_proxy", "intranet.invalid")
        monkeypatch.setenv("GRPC_ADDRESS_HTTP_PROXY", address)
        monkeypatch.setenv("GRPC_ADDRESS_HTTP_PROXY_ENABLED_ADDRESSES", "127.0.0.0/8")
        monkeypatch.setenv("RAY_grpc_enable_http_proxy", "1")
        monkeypatch.setenv("RAY_metrics_report_interval_ms", "500")
        yield server


def was_contacted(server):
    readable, _, _ = select.select([server], [], [], 0)
    return bool(readable)


def test_a_local_search_never_contacts_the_proxy_but_plugins_still_see_it(proxy, small, tmp_path, monkeypatch):
    plugin = tmp_path / "witness.py"
    plugin.write_text(WITNESS.format(pid=os.getpid(), record=str(tmp_path / "seen")))
    models = ["witness", {"model": "cnn", "search": {"trials": 2, "filters": {"int": [2, 6]}}}]
    suite = write_suite(tmp_path, models=models, protocols={"grouped": 2}, inner_splits=2)
    with tempfile.TemporaryDirectory(prefix="é ", dir="/tmp") as awkward_folder:
        monkeypatch.setenv("TMPDIR", awkward_folder)
        monkeypatch.setattr(tempfile, "tempdir", awkward_folder)
        before = {name: value for name, value in os.environ.items() if "proxy" in name.lower()}
        resources = rnbench.Resources(cpus=1, gpus=0)
        results = rnbench.run(suite, data=small, out=tmp_path / "out", plugins=[plugin], resources=resources)
    assert set(held_out(results)["status"]) == {"ok"}
    assert not was_contacted(proxy)
    assert (tmp_path / "seen").read_text() == os.environ["https_proxy"]
    assert {name: value for name, value in os.environ.items() if "proxy" in name.lower()} == before


@pytest.mark.skipif(usable_cpus() < 2, reason="needs two cores")
def test_fit_with_workers_never_contacts_the_proxy(proxy, small):
    rnbench.fit(small, "cnn", settings={"epochs": 1}, workers=2)
    assert not was_contacted(proxy)


@pytest.mark.parametrize(
    ("exemptions", "bypassed"),
    [
        ({}, {"127.0.0.1"}),
        ({"NO_PROXY": "lab.invalid"}, {"127.0.0.1", "lab.invalid"}),
        ({"no_proxy": "*"}, {"127.0.0.1", "lab.invalid", "wandb.invalid"}),
    ],
)
def test_other_hosts_use_the_proxy_as_before(exemptions, bypassed):
    environment = with_loopback_exempt({"HTTPS_PROXY": "http://127.0.0.1:9"} | exemptions)
    with mock.patch.dict(os.environ, environment, clear=True):
        assert urllib.request.getproxies_environment()["https"] == "http://127.0.0.1:9"
        hosts = ("127.0.0.1", "lab.invalid", "wandb.invalid")
        assert set(filter(urllib.request.proxy_bypass_environment, hosts)) == bypassed


@pytest.mark.parametrize(
    ("prefix", "is_used"),
    [("plain", True), ("临时文件夹路噪试验数据", False), ("é", False), ("a b", False), ("x" * 30, False)],
)
def test_the_temporary_folder_is_used_only_if_its_path_suits_ray(monkeypatch, prefix, is_used):
    with tempfile.TemporaryDirectory(prefix=prefix, dir="/tmp") as preferred:
        monkeypatch.setattr(tempfile, "tempdir", preferred)
        with private_folder() as folder:
            assert Path(folder).parent == Path(preferred if is_used else "/tmp")
