"""The cluster files, and what is sent to a cluster. cluster/two-nodes.sh runs the launcher itself."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

import rnbench
from rnbench.benchmark.execution import launcher
from rnbench.benchmark.execution.bundle import write_bundle
from rnbench.benchmark.execution.cluster_file import resolved_cluster_text
from rnbench.benchmark.planning.plan import make_plan
from rnbench.cli import main
from tests.studies import HERE, write_suite

ROOT = Path(__file__).parents[3]
IMAGE = "/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id"
PLUGIN = """
import rnbench
from settings_of_mine import NEIGHBOURS

@rnbench.estimator("mine")
def mine():
    return object()
"""


@pytest.fixture
def ssm(monkeypatch):
    """The parameters of a stand-in for boto3, which leaves out of its answer those that it does not know."""
    known = {("ssm", "us-west-2", IMAGE): "ami-0123"}

    def client(*place):
        def get_parameters(Names):
            return {"Parameters": [{"Value": known[*place, name]} for name in Names if (*place, name) in known]}

        return SimpleNamespace(get_parameters=get_parameters)

    monkeypatch.setitem(sys.modules, "boto3", SimpleNamespace(client=client))
    return known


def config_of(provider):
    return launcher.read_cluster(ROOT / "cluster" / f"{provider}.yaml")


def as_text(commands):
    return " ".join(commands)


@pytest.mark.parametrize("provider", ["on-premises", "aws", "gcp"])
def test_cluster_files_pass_rays_validation_and_are_private(provider, capfd):
    config = config_of(provider)
    assert capfd.readouterr() == ("", "")
    assert config["auth_mode"] == "token"
    assert "security_group" not in config["provider"]
    assert "--dashboard-host=127.0.0.1" in as_text(config["head_start_ray_commands"])
    for role in ("head", "worker"):
        assert "--disable-usage-stats" in as_text(config[f"{role}_start_ray_commands"])


@pytest.mark.parametrize("provider", ["on-premises", "aws", "gcp"])
def test_every_node_installs_the_checkouts_own_versions_from_any_working_folder(provider, ssm, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    mounts = yaml.safe_load(resolved_cluster_text(ROOT / "cluster" / f"{provider}.yaml"))["file_mounts"]
    files = [ROOT / "cluster" / "setup.sh", ROOT / "pyproject.toml", ROOT / "constraints.txt"]
    assert mounts == {f"~/rnbench-setup/{file.name}": str(file.resolve()) for file in files}
    for role in ("head", "worker"):
        assert "sh ~/rnbench-setup/setup.sh" in as_text(config_of(provider)[f"{role}_setup_commands"])
    assert re.search(r"--python 3\.\d+\.\d+ ", files[0].read_text())
    with pytest.raises(rnbench.InputError, match="which is not there"):
        resolved_cluster_text(Path(shutil.copy(ROOT / "cluster" / f"{provider}.yaml", tmp_path)))


def test_the_aws_head_is_told_the_id_of_the_workers_image(ssm):
    types = yaml.safe_load(resolved_cluster_text(ROOT / "cluster" / "aws.yaml"))["available_node_types"]
    assert types["gpu"]["node_config"]["ImageId"] == "ami-0123"
    # Ray would replace a head whose image had changed, and with it a run.
    assert types["head"]["node_config"]["ImageId"] == f"resolve:ssm:{IMAGE}"
    ssm.clear()
    with pytest.raises(rnbench.InputError, match="Cannot look up the AWS image"):
        resolved_cluster_text(ROOT / "cluster" / "aws.yaml")


def test_ray_is_started_after_a_failed_first_ray_up_but_never_twice(small, tmp_path, monkeypatch):
    """Ray's own launcher, on a head node that is a folder."""
    head, programs = tmp_path / "head", tmp_path / "bin"
    for folder in (head, programs):
        folder.mkdir()
    ssh = f'cd {head}; eval "set -- ${{!#}}"; HOME=$PWD bash -c "${{!#}}"'  # the quoted command is the last word
    for name, script in {"ssh": ssh, "rsync": "", "pgrep": "test -e running"}.items():
        (programs / name).write_text(f"#!/bin/bash\n{script}\n")
        (programs / name).chmod(0o755)
    (head / ".bashrc").touch()
    monkeypatch.setenv("PATH", str(programs), prepend=":")
    monkeypatch.setenv("RAY_TMPDIR", str(tmp_path))
    config = yaml.safe_load((ROOT / "cluster" / "on-premises.yaml").read_text()) | {
        "provider": {"type": "local", "head_ip": "127.0.0.1", "worker_ips": []},
        "auth": {"ssh_user": "nobody"},
        "file_mounts": {},
        "setup_commands": ["test -e mended"],
        "head_start_ray_commands": ["touch running; echo start >>starts"],
    }
    (tmp_path / "cluster.yaml").write_text(yaml.safe_dump(config))
    plan = make_plan(write_suite(tmp_path, models=["mean"]), data=small)
    run = launcher.RemoteRun(rnbench.Resources(cluster=tmp_path / "cluster.yaml"), plan, [], tmp_path / "out")
    run.resolved_file, run.outbox = run.cluster_file, tmp_path / "outbox"

    with pytest.raises(rnbench.InputError, match=r"`ray up .*cluster.yaml` failed"):
        run._bring_up()
    (head / "mended").touch()
    for _ in range(2):
        run._bring_up()
        assert (head / "starts").read_text() == "start\n"


@pytest.mark.parametrize("provider", ["aws", "gcp"])
def test_clouds_give_four_gpus_and_release_them(provider):
    config = config_of(provider)
    assert config["available_node_types"]["gpu"]["min_workers"] == 0
    assert config["idle_timeout_minutes"] <= 10
    assert "--gpus=4" in launcher.run_options(rnbench.Resources(cluster="c.yaml"), config)
    assert "--gpus=0" in launcher.run_options(rnbench.Resources(cluster="c.yaml", gpus=0), config)
    with pytest.raises(rnbench.InputError, match=r"Asked for 5 GPUs, but c\.yaml declares at most 4"):
        launcher.run_options(rnbench.Resources(cluster="c.yaml", gpus=5), config)


def test_the_rayjob_runs_a_command_that_exists_on_four_gpus():
    job = yaml.safe_load((ROOT / "cluster" / "kuberay.yaml").read_text())["spec"]
    _, verb, *arguments = shlex.split(job["entrypoint"])
    (workers,) = job["rayClusterSpec"]["workerGroupSpecs"]
    each = int(workers["template"]["spec"]["containers"][0]["resources"]["limits"]["nvidia.com/gpu"])
    assert main.commands[verb].make_context(verb, arguments).params["gpus"] == workers["maxReplicas"] * each == 4
    assert job["rayClusterSpec"]["authOptions"] == {"mode": "token"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--cluster", "absent.yaml"], "absent.yaml"),
        (["--cluster", "misspelt.yaml"], "'max_worker' was unexpected"),
        (["--cluster", ROOT / "cluster" / "kuberay.yaml"], "kubectl apply"),
        (["--cluster", "misspelt.yaml", "--address", "auto"], "exclude each other"),
        (["--address", "local"], "HOST:PORT"),
        (["--address", "ray://127.0.0.1:10001"], "HOST:PORT"),
        (["--gpus", "99"], "Asked for 99 GPUs"),
        (["--wandb-spectra"], "needs --wandb"),
    ],
)
def test_bad_requests_exit_2_and_leave_nothing(cli, small, tmp_path, monkeypatch, options, message):
    monkeypatch.setattr("ray.init", None)
    monkeypatch.setattr(launcher.RemoteRun, "_ray", None)
    rnbench.save_dataset(small, "small.npz")
    Path("misspelt.yaml").write_text((ROOT / "cluster" / "aws.yaml").read_text() + "max_worker: 2\n")
    result = cli("run", write_suite(tmp_path, models=["mean"]), "--data", "small.npz", "--out", "out", *options)
    assert (result.exit_code, Path("out").exists()) == (2, False)
    assert message in result.stderr


@pytest.mark.parametrize("fewer", [{"models": "mean,ridge"}, {"protocol": "paper"}])
def test_a_suite_whose_learning_curve_is_overridden_away_travels(tmp_path, small, fewer):
    plan = make_plan("quick", data=small, **fewer)
    write_bundle(tmp_path, plan, [], [])
    again = make_plan(tmp_path / "study" / "study.yaml")
    assert [fit.key for fit in again.first_fits()] == [fit.key for fit in plan.first_fits()]


def test_the_head_plans_the_very_same_fits_from_the_bundle_alone(tmp_path):
    own = tmp_path / "own"
    own.mkdir()
    (own / "mine.py").write_text(PLUGIN)
    (own / "settings_of_mine.py").write_text("NEIGHBOURS = 3")
    plan = make_plan("all", plugins=[own / "mine.py"], splits=2, epochs=7, seed=3)
    write_bundle(tmp_path / "bundle", plan, [own / "mine.py"], [])
    shutil.rmtree(own)
    code = (
        "from rnbench.benchmark.planning import plan; print(plan.__file__);"
        "made = plan.make_plan('../study/study.yaml', plugins=['../plugins/0/mine.py']);"
        "print(*(fit.key for fit in made.first_fits() + made.refits()))"
    )
    source, *keys = subprocess.check_output(
        [sys.executable, "-c", code], cwd=tmp_path / "bundle/code", text=True
    ).split()
    assert Path(source).is_relative_to(tmp_path)
    assert keys == [fit.key for fit in plan.first_fits() + plan.refits()]


@pytest.fixture
def remote(small, ssm, tmp_path, monkeypatch):
    """A run whose every look at the head node brings the next of its `answers`: files, or None for no connection."""
    monkeypatch.setattr(shutil, "which", str)
    monkeypatch.setattr(launcher, "POLL_SECONDS", 0)
    plan = make_plan(write_suite(tmp_path, models=["mean"]), data=small)
    run = launcher.RemoteRun(rnbench.Resources(cluster=ROOT / "cluster" / "aws.yaml"), plan, [], tmp_path / "out")
    run.answers = []

    def ray(verb, *arguments):
        if verb == "rsync-down":
            if (files := run.answers.pop(0) if run.answers else {}) is None:
                raise rnbench.InputError("no route")
            run.outbox.mkdir(exist_ok=True)
            for name, text in files.items():
                (run.outbox / name).write_text(text)
        return ""

    monkeypatch.setattr(run, "_ray", ray)
    with run.attached(progress=True):
        yield run


def test_watching_rides_out_a_lost_connection(remote, capsys):
    remote.answers += [{"log": "one\n"}, None, None, {"log": "one\ntwo\n", "exit": "0\n"}, None]
    assert len(list(remote.follow())) == 3
    assert re.findall("head: (.*)", capsys.readouterr().err) == ["one", "two"]


def test_a_run_that_is_killed_on_the_head_is_reported(remote):
    remote.answers += [{"log": "Killed\n", "exit": "137\n"}]
    with pytest.raises(rnbench.InputError, match="status 137:\nKilled"):
        list(remote.follow())


def test_a_silent_head_is_not_awaited_for_ever(remote, monkeypatch):
    monkeypatch.setattr(launcher, "SILENCE_SECONDS", 0.05)
    with pytest.raises(rnbench.InputError, match="No sign of the run"):
        list(remote.follow())


def test_a_search_goes_on_on_the_head_and_its_points_come_back(small, ssm, tmp_path, monkeypatch):
    head = tmp_path / "head"

    def ray(self, verb, *arguments):
        if verb == "rsync-up":
            shutil.copytree(arguments[0], head)
            shutil.copytree(head / "outbox", head / "results")
            rnbench.run(head / "study" / "study.yaml", out=head / "results", resources=HERE, force=True)
            (head / "results" / "exit").write_text("0")
            monkeypatch.setattr("rnbench.benchmark.execution.searchers.suggest", None)
        elif verb == "rsync-down":
            shutil.copytree(head / "results", arguments[1], dirs_exist_ok=True)
        return ""

    monkeypatch.setattr(shutil, "which", str)
    monkeypatch.setattr(launcher.RemoteRun, "_ray", ray)
    suite = write_suite(tmp_path, models=[{"model": "cnn", "search": {"trials": 6, "lr": {"log": [1e-4, 0.1]}}}])
    cluster = rnbench.Resources(cluster=ROOT / "cluster" / "aws.yaml")
    for _ in range(2):  # the second run is finished before it starts
        results = rnbench.run(suite, data=small, out=tmp_path / "out", resources=cluster, splits=2)
    ours, theirs = (each.grid.drop(columns="dataset") for each in (results, rnbench.Results(head / "results")))
    assert ours.equals(theirs) and len(ours) == 2 * 6 * 3
