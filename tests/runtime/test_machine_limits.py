"""The memory and CPU limits of containers and SLURM jobs, with stand-in cgroup files."""

import joblib
import pytest

import rnbench
from rnbench import InputError, Resources
from rnbench.benchmark.planning.plan import make_plan
from rnbench.fits.jobs import make_jobs
from rnbench.runtime import machine

MIB = 2**20
VERSION_1_UNLIMITED = 9223372036854771712
SLURM_STEP = "slurm/uid_7/job_42/step_0"


@pytest.fixture
def set_cgroups(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "CGROUP_MOUNT", tmp_path / "cgroup")
    monkeypatch.setattr(machine, "CGROUP_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(joblib, "cpu_count", lambda: 64)

    def write(membership, files):
        (tmp_path / "membership").write_text(membership)
        for name, content in files.items():
            path = tmp_path / "cgroup" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{content}\n")

    return write


# Every layout has a limit of 512 MiB, of which 112 MiB are in use apart from the file cache.
MEMORY_LAYOUTS = {
    "container, version 2": ("0::/", {"memory.max": 512 * MIB, "memory.current": 112 * MIB}),
    "container, version 1": (
        "4:memory:/docker/abc\n0::/",
        {"memory/memory.limit_in_bytes": 512 * MIB, "memory/memory.usage_in_bytes": 112 * MIB},
    ),
    "SLURM, version 2": (
        f"0::/{SLURM_STEP}",
        {
            f"{SLURM_STEP}/memory.max": "max",
            "slurm/uid_7/job_42/memory.max": 512 * MIB,
            "slurm/uid_7/job_42/memory.current": 500 * MIB,
            "slurm/uid_7/job_42/memory.stat": f"anon 1\nactive_file {88 * MIB}\ninactive_file {300 * MIB}",
            "slurm/uid_7/job_43/memory.max": MIB,
        },
    ),
    "SLURM, version 1": (
        f"5:cpu,cpuacct:/\n4:memory:/{SLURM_STEP}",
        {
            f"memory/{SLURM_STEP}/memory.limit_in_bytes": VERSION_1_UNLIMITED,
            "memory/slurm/uid_7/job_42/memory.limit_in_bytes": 512 * MIB,
            "memory/slurm/uid_7/job_42/memory.usage_in_bytes": 412 * MIB,
            "memory/slurm/uid_7/job_42/memory.stat": f"inactive_file 0\ntotal_inactive_file {300 * MIB}",
        },
    ),
    "systemd's MemoryHigh": (
        "0::/user.slice",
        {"user.slice/memory.max": "max", "user.slice/memory.high": 512 * MIB, "user.slice/memory.current": 112 * MIB},
    ),
}


@pytest.mark.parametrize("layout", MEMORY_LAYOUTS)
def test_a_run_that_exceeds_the_memory_limit_is_refused(set_cgroups, layout, small):
    set_cgroups(*MEMORY_LAYOUTS[layout])
    assert machine.available_memory() == 400 * MIB
    with pytest.raises(InputError, match=r"0\.4 GB is free"):
        rnbench.dry_run("standard", data=small, models="mean", resources=Resources(gpus=0))


@pytest.mark.parametrize(
    ("membership", "files", "workers"),
    [
        ("0::/", {"memory.max": 1600 * MIB}, 2),  # A worker takes 700 MiB.
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "150000 100000"}, 2),
        ("3:cpu,cpuacct:/a", {"cpu/a/cpu.cfs_quota_us": 50000, "cpu/a/cpu.cfs_period_us": 100000}, 1),
        ("3:cpu:/\n0::/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000, "memory.max": 1600 * MIB}, 2),
    ],
)
def test_limits_set_the_number_of_workers(set_cgroups, small, membership, files, workers):
    set_cgroups(membership, files)
    plan = make_plan("standard", data=small, models="mean")
    assert Resources().worker_count(make_jobs(plan.first_fits(), plan.datasets), gpus=0) == workers


def test_a_small_limit_allows_a_fit_in_this_process_but_not_two_workers(set_cgroups, small):
    set_cgroups("0::/", {"memory.max": 650 * MIB})
    assert rnbench.fit(small, "mean").about.model == "mean"
    set_cgroups("0::/", {"memory.max": 1200 * MIB})
    with pytest.raises(InputError, match="the free memory is enough for 1"):
        rnbench.fit(small, "cnn", workers=2)
