"""`--address` on a real Ray cluster: a head with one CPU, and two nodes with two logical GPUs each.

No CUDA is behind them: benchmarks/faults/site/sitecustomize.py stands in for it.
"""

import os
import socket

import psutil
import pytest
import ray
from ray import tune

import rnbench
from benchmarks.faults.faults import Study, survive, until
from benchmarks.faults.nodes import loopback_cluster
from rnbench.benchmark.execution import capacity
from rnbench.runtime import connecting
from rnbench.runtime.session import cluster_session
from tests.runtime.test_local_ray import is_loopback
from tests.studies import held_out, write_suite


@pytest.fixture(scope="module")
def nodes():
    with loopback_cluster() as nodes:
        nodes.add(cpus=1)
        nodes.add(cpus=0, gpus=2)
        nodes.add(cpus=0, gpus=2)
        yield nodes


def test_the_nodes_of_these_tests_stay_on_loopback_and_cannot_probe(nodes):
    processes = psutil.Process().children(recursive=True)
    hosts = [each.laddr.ip for process in processes if process.is_running() for each in process.net_connections("inet")]
    assert hosts
    assert all(map(is_loopback, hosts))
    assert "dashboard" not in nodes.cluster.head_node.all_processes


def test_four_gpus_are_kept_busy_and_agree_with_a_single_process(nodes, tmp_path):
    suite = {"protocols": {"grouped": 12}, "settings": {"epochs": 20, "batch": 24}}  # 20 steps
    with Study(tmp_path, f"--address={nodes.address}", "--gpus=4", **suite) as study:
        (tmp_path / "together").write_text("4")
        study.start()
        assert study.wait() == 0, study.output()

    epochs = {}
    for event in study.events():
        if "epoch" in event:
            epochs.setdefault((event["raylet"], event["card"]), []).append(event["time"])
    assert [len(times) for times in epochs.values()] == [20] * 4
    assert max(times[0] for times in epochs.values()) < min(times[-1] for times in epochs.values())

    results, alone = rnbench.Results(study.out), study.undisturbed()
    assert results.scores["rmse"].tolist() == pytest.approx(alone.scores["rmse"].tolist(), rel=1e-4)
    trained_on = {(each.gpus, each.fits): each.device for each in results.provenance.trained_on}
    assert trained_on == {(4, 12): "logical GPU, without CUDA", (0, 12): alone.provenance.trained_on[0].device}


def test_missing_gpus_are_refused_or_awaited_for_a_bounded_time(nodes, caplog, monkeypatch):
    def ask(**wanted):
        with rnbench.Resources(address=nodes.address, **wanted).connect() as (cards, _):
            return cards

    with pytest.raises(rnbench.InputError, match="in vain for 9 nodes"):
        ask(nodes=9, wait=1)
    assert "Waiting up to 1 s more for 9 nodes" in caplog.text
    caplog.clear()

    with connecting.cluster_connection(nodes.address):  # in this process, where the autoscaler can be stood in for
        with pytest.raises(rnbench.InputError, match="Asked for 5 GPUs, but the cluster has 4 and cannot grow"):
            ask(gpus=5)
        assert not caplog.text

        requests = []
        monkeypatch.setattr(capacity, "_autoscaler_limits", lambda: {"CPU": 1, "GPU": 6})
        monkeypatch.setattr(capacity, "request_resources", lambda bundles: requests.append(bundles))
        with pytest.raises(rnbench.InputError, match="Asked for 7 GPUs"):
            ask(gpus=7)
        requests.clear()
        with pytest.raises(rnbench.InputError, match=r"Waited \d+ s in vain for 5 GPUs"):
            ask(gpus=5, wait=1)
        assert "Waiting up to 1 s more for 5 GPUs; the cluster has 4." in caplog.text
        assert requests == [[{"GPU": 1}] * 5, []]

        # The autoscaler answers with a node whose PyTorch cannot use its GPU.
        late = []
        monkeypatch.setattr(
            capacity, "request_resources", lambda bundles: bundles and late.append(nodes.add(0, 1, False))
        )
        with pytest.raises(rnbench.InputError, match=r"Ray lists 1 GPUs on .* but PyTorch there finds 0"):
            ask(gpus=5)
        nodes.kill(*late)
        until(lambda: len(capacity._live_nodes()) == 3)


def test_on_the_callers_ray_tunes_callbacks_see_what_each_trial_is_and_scores(nodes, small, tmp_path):
    seen = {}

    class Watcher(tune.Callback):
        def on_trial_result(self, iteration, trials, trial, result, **info):
            seen[trial.config["model"]] = result

    suite = write_suite(tmp_path, models=["mean", "knn"], protocols={"grouped": 3, "paper": 2})
    before = dict(os.environ)
    with connecting.cluster_connection(nodes.address):
        here = rnbench.Resources(cpus=1, gpus=0)
        results = rnbench.run(suite, data=small, out=tmp_path / "out", resources=here, callbacks=[Watcher()])
        assert ray.is_initialized()
    assert not [name for name in os.environ if name.startswith("TUNE_") and name not in before]
    assert seen.keys() == {"mean", "knn"}
    for model, result in seen.items():
        config, scores = (
            result["config"],
            held_out(results).query(f"model == {model!r}").groupby("protocol")["rmse"].mean(),
        )
        assert (result["fits_done"], result["fits_failed"], result["updates"]) == (config["fits"], 0, [])
        assert config["protocols"]
        assert all(result[f"{name}_rmse"] == pytest.approx(scores[name]) for name in config["protocols"])


def test_a_stack_moves_on_from_a_dead_node_with_its_checkpoint(nodes, tmp_path):
    suite = {"protocols": {"grouped": 2}, "models": ["paced-cnn"]}
    with Study(tmp_path, f"--address={nodes.address}", "--gpus=1", **suite) as study:
        survive(study, ["node"], seed=0, nodes=nodes)
    epochs = [event for event in study.events() if "epoch" in event]
    assert len({event["raylet"] for event in epochs}) == 2
    assert [event["epoch"] for event in epochs].count(0) == 1


def test_an_address_where_nothing_answers_is_refused(monkeypatch):
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(rnbench.InputError, match="No Ray cluster answers"):
            cluster_session(f"127.0.0.1:{closed.getsockname()[1]}").__enter__()
