"""Local runs on a real Ray. Privacy is proved from what is started and bound: no probe is ever let out."""

import ipaddress
import os
import pty
import re
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from unittest import mock

import pandas as pd
import psutil
import pytest

import rnbench
from benchmarks.faults.faults import Study, survive, until
from rnbench.runtime import connecting, scratch
from tests.estimators import MEAN_SOURCE
from tests.messy import campaign
from tests.studies import HERE, held_out, write_suite

ONE_CPU = rnbench.Resources(cpus=1, gpus=0)
DEADLY = (
    MEAN_SOURCE
    + """
import os
import rnbench

@rnbench.estimator("deadly")
def deadly(seed):
    if seed == {seed}:
        os._exit(1)
    return Mean()
"""
)
HOMESICK = (
    MEAN_SOURCE
    + """
import os
import rnbench

if os.getpid() != {pid}:
    raise OSError("no licence on this machine")

@rnbench.estimator("homesick")
def homesick():
    return Mean()
"""
)


def is_loopback(host):
    address = ipaddress.ip_address(host)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


@pytest.fixture(scope="module")
def watched(tmp_path_factory, private_home):
    """A run on a terminal: all that it printed, every command that it started, and every socket that those had."""
    folder = tmp_path_factory.mktemp("watched")
    study = Study(folder, protocols={"grouped": 8}, models=["paced-ridge"])
    screen, terminal = pty.openpty()
    chunks, commands, sockets, at_home = [], set(), set(), set(private_home.rglob("*"))
    libraries = set()  # that the user's own process has loaded

    def read_screen():
        with suppress(OSError):
            while chunk := os.read(screen, 4096):
                chunks.append(chunk)

    def look():
        for process in study.processes():
            with suppress(psutil.Error):
                commands.add(" ".join(process.cmdline()))
                sockets.update(process.net_connections("inet"))
        with suppress(psutil.Error):
            libraries.update(Path(each.path).name for each in psutil.Process(run.pid).memory_maps())
        return run.poll() is not None

    command = [sys.executable, "-m", "rnbench", "run", "suite.yaml", "--plugin=paced.py", "--cpus=1", "--gpus=0"]
    environment = os.environ | {"STUDY_MARK": study.mark, "TERM": "xterm", "COLUMNS": "120"}
    with study:
        run = subprocess.Popen(command, cwd=folder, env=environment, stdin=terminal, stdout=terminal, stderr=terminal)
        os.close(terminal)
        reader = threading.Thread(target=read_screen)
        reader.start()
        until(look, pause=0.25)
        until(lambda: not study.processes())
    reader.join()
    os.close(screen)
    text = re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", b"".join(chunks).decode())
    assert run.returncode == 0, text
    home = set(private_home.rglob("*")) - at_home
    return {"text": text, "commands": commands, "sockets": sockets, "home": home, "libraries": libraries}


def test_the_users_process_never_loads_ray(watched):
    import ray

    assert any(name.startswith("libtorch") for name in watched["libraries"])
    assert Path(ray._raylet.__file__).name not in watched["libraries"]


def test_every_socket_is_on_loopback(watched):
    assert sum(socket.status == psutil.CONN_LISTEN for socket in watched["sockets"]) >= 4
    ends = [(end.ip, socket) for socket in watched["sockets"] for end in (socket.laddr, socket.raddr) if end]
    assert not [socket for host, socket in ends if not is_loopback(host)]


def test_the_server_that_probes_and_reports_is_never_started(watched):
    import ray.dashboard

    server = Path(ray.dashboard.__file__).with_name("dashboard.py")
    assert server.exists()
    assert any("gcs_server" in command for command in watched["commands"])
    assert not [command for command in watched["commands"] if str(server) in command]


def test_nothing_of_rays_is_left_in_the_home_or_temporary_folder(watched):
    assert not [path for path in watched["home"] if "ray" in path.name]
    (temp,) = {folder for command in watched["commands"] for folder in re.findall(r"--temp[-_]dir=(\S+)", command)}
    assert not Path(temp).exists()


def test_a_terminal_shows_one_bar_and_then_only_the_results(watched):
    lines = [line.strip() for line in re.split(r"[\r\n]+", watched["text"]) if line.strip()]
    bars = [bool(re.fullmatch(r"[━╸╺ ]*\d:\d\d:\d\d .*\d fits.*", line)) for line in lines]
    results = [line for line, bar in zip(lines, bars, strict=True) if not bar and not line.startswith("Waiting up")]
    assert any(bars)
    assert results[0].startswith("suite on data: 10 samples")
    assert results[-1].startswith(("Results:", "Report:"))
    assert not re.search(r"(?i)\b(ray|raylet|tune|trial|pid|info|warning)\b", watched["text"])


@pytest.mark.parametrize(("resources", "asks"), [({}, True), (connecting.NO_TPUS, False)])
def test_a_machine_with_tpus_is_kept_from_asking_what_they_are(resources, asks):
    from ray._private.accelerators import tpu
    from ray._private.resource_and_label_spec import ResourceAndLabelSpec

    with (
        mock.patch.object(tpu.TPUAcceleratorManager, "get_current_node_num_accelerators", return_value=4),
        mock.patch.object(tpu, "_get_tpu_metadata", return_value=None) as ask,
        mock.patch.object(tpu, "requests", None),
    ):
        spec = ResourceAndLabelSpec(num_cpus=1, num_gpus=0, resources=dict(resources))
        spec.resolve(is_head=True, node_ip_address="127.0.0.1")
    assert ask.called == asks


def test_the_temporary_folder_of_a_killed_run_is_removed_by_the_next(monkeypatch):
    code = "from rnbench.runtime.scratch import *\nwith private_folder() as f: print(f, flush=True); input()"
    with tempfile.TemporaryDirectory(dir="/tmp") as temp:
        monkeypatch.setenv("TMPDIR", temp)
        monkeypatch.setattr(tempfile, "tempdir", temp)
        Path(temp, "rnotes").mkdir()
        with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
            theirs = Path(other.stdout.readline().decode().strip())
            with scratch.private_folder():
                assert theirs.exists()
            other.kill()
        with scratch.private_folder():
            pass
        assert [path.name for path in Path(temp).iterdir()] == ["rnotes"]


def test_plugins_that_kill_or_cannot_load_fail_alone_and_the_process_can_run_again(small, tmp_path):
    from ray import tune

    from rnbench.fits.protocols import Split

    before = (dict(os.environ), signal.getsignal(signal.SIGTERM), set(psutil.Process().children(recursive=True)))
    plugins = [tmp_path / "homesick.py", tmp_path / "deadly.py"]
    plugins[0].write_text(HOMESICK.format(pid=os.getpid()))
    plugins[1].write_text(DEADLY.format(seed=Split("grouped", 0, 0).seed_for("deadly") % 2**32))
    suite = write_suite(tmp_path, models=["deadly", "homesick", "mean"], protocols={"grouped": 2})
    options = {"data": small, "out": tmp_path / "out", "plugins": plugins, "resources": ONE_CPU}

    status = held_out(rnbench.run(suite, **options)).groupby("model")["status"].agg(list)
    assert status["deadly"][0].startswith("its worker died 3 times")
    assert status["deadly"][1:] + status["mean"] == ["ok"] * 3
    assert status["homesick"] == ["a worker cannot load its code: OSError: no licence on this machine"] * 2

    class Witness(tune.Callback):
        def on_trial_complete(self, iteration, trials, trial, **info):
            (tmp_path / "seen").write_text(f"{trial.config['model']} {trial.last_result['grouped_rmse']}")

    scores = held_out(rnbench.run(suite, models="knn", callbacks=[Witness()], **options))
    assert scores["status"].tolist() == ["ok"] * 2
    model, rmse = (tmp_path / "seen").read_text().split()
    assert (model, float(rmse)) == ("knn", pytest.approx(scores["rmse"].mean()))
    assert {name for name in os.environ if name.startswith(("RAY_AUTH", "TUNE_"))} <= before[0].keys()
    assert signal.getsignal(signal.SIGTERM) == before[1]
    until(lambda: set(psutil.Process().children(recursive=True)) <= before[2])


def test_a_run_whose_ray_is_killed_says_so_and_leaves_no_process(tmp_path):
    with Study(tmp_path, "--cpus=1", "--gpus=0", models=["paced-ridge"]) as study:
        study.start()
        study.await_events(1)
        (driver,) = psutil.Process(study.process.pid).children()
        driver.kill()
        assert study.wait() == 2
        assert "Ray has stopped" in study.output()
        until(lambda: not study.processes())


def test_a_study_survives_a_dead_worker_ctrl_c_and_sigkill(tmp_path):
    with Study(tmp_path, "--cpus=1", "--gpus=0", protocols={"grouped": 3}) as study:
        survive(study, ["worker", "ctrl-c", "sigkill"], seed=0)
    epochs = [event["epoch"] for event in study.events() if "epoch" in event]
    assert len(epochs) <= 16 + 3 * 3, "each fault may cost the epochs since the last checkpoint, and no more"


def test_a_study_with_prior_data_gives_the_same_results_through_ray_as_in_process(tmp_path):
    suite = write_suite(tmp_path, models=["ridge", "cnn"], protocols={"grouped": 1})
    options = {"data": campaign(builds=5), "prior": campaign(1, builds=6), "progress": False}
    through_ray = rnbench.run(suite, out=tmp_path / "ray", resources=ONE_CPU, **options)
    in_process = rnbench.run(suite, out=tmp_path / "here", resources=HERE, **options)

    assert through_ray.failures.empty
    effects = through_ray.prior_effects()
    assert len(effects) == 2 and (effects["rmse_with"] != effects["rmse_without"]).all()
    pd.testing.assert_frame_equal(effects, in_process.prior_effects())
    pd.testing.assert_frame_equal(through_ray.prior_curves(), in_process.prior_curves())
