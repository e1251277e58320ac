"""The memory and CPUs that this process may use.

Containers, SLURM and systemd limit a job through Linux control groups (cgroups). Groups are nested, and the limit of
every ancestor applies too. Both version 1 and version 2 of the cgroup file system are read.
"""

import math
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import psutil

CGROUP_MOUNT = Path("/sys/fs/cgroup")
CGROUP_MEMBERSHIP = Path("/proc/self/cgroup")


def available_memory() -> int:
    """Return the bytes that can still be allocated, within the machine's memory and all cgroup limits."""
    available = int(psutil.virtual_memory().available)
    for group in _control_groups("memory"):
        # The first two files are the hard limit and the throttling limit of version 2. The third is that of version 1.
        limits = _read_integers(group, "memory.max", "memory.high", "memory.limit_in_bytes")
        if limits:
            available = min(available, min(limits) - _used_memory(group))
    return max(0, available)


def usable_cpus() -> int:
    """Return the number of CPUs that this process may use, within its CPU affinity and all cgroup quotas."""
    import joblib

    count = int(joblib.cpu_count())  # This respects the affinity, but only the quota of the outermost group.
    for group in _control_groups("cpu"):
        # A group may use `quota` microseconds of CPU time in each `period`. Version 2 has both numbers in one file, and
        # version 1 in two. Without a limit, only the period is a number, so the case does not match.
        match _read_integers(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            case [quota, period] if quota and period:
                count = min(count, math.ceil(quota / period))
    return count


def _control_groups(controller: str) -> Iterator[Path]:
    """Yield the folders of this process's group and of its ancestors, for the resource "memory" or "cpu".

    Some of them may not exist, because a container sees its group as the root of the mount.
    """
    # A line reads "hierarchy:controllers:path". If the file cannot be read, the root group of version 2 is assumed.
    for line in _read_text(CGROUP_MEMBERSHIP).splitlines() or ["0::/"]:
        _, controllers, name = line.split(":", 2)
        if not controllers:  # Version 2 has one hierarchy for all controllers.
            mount = CGROUP_MOUNT
        elif controller in controllers.split(","):
            mount = CGROUP_MOUNT / controller
        else:
            continue
        group = PurePosixPath(name.lstrip("/"))
        for ancestor in (group, *group.parents):
            yield mount / ancestor


def _used_memory(group: Path) -> int:
    """Return the bytes that a group uses, without the file cache, which the kernel frees on demand."""
    used = sum(_read_integers(group, "memory.current", "memory.usage_in_bytes"))
    words = _read_text(group / "memory.stat").split()  # A line has a name and a number, as in "active_file 4096".
    statistics = dict(zip(words[::2], words[1::2], strict=False))
    for name in ("active_file", "inactive_file"):
        # In version 1, only the entries that begin with "total_" include the nested groups.
        used -= int(statistics.get(f"total_{name}", statistics.get(name, 0)))
    return max(0, used)


def _read_integers(group: Path, *file_names: str) -> list[int]:
    """Return the numbers in a group's files, without "max" and "-1", which both mean that there is no limit."""
    words = [word for name in file_names for word in _read_text(group / name).split()]
    return [int(word) for word in words if word.isdecimal()]


def _read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8", "surrogateescape")
    except OSError:
        return ""
