"""Measure the time and peak memory of one rnbench command, for the benchmarks of importing. It needs Linux.

A child's peak memory starts from that of its parent. A script that wants the command's memory alone should therefore
stay small, and leave heavy imports and the writing of test data to another process.
"""

import os
import sys
import time


def command_cost(*arguments: object) -> str:
    """Run `rnbench ARGUMENTS` without its output, and describe its wall-clock time, CPU time and peak memory."""
    command = [sys.executable, "-m", "rnbench", *map(str, arguments)]
    discard_stdout = (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)
    started = time.perf_counter()
    pid = os.posix_spawn(sys.executable, command, os.environ, file_actions=[discard_stdout])
    _, status, usage = os.wait4(pid, 0)
    seconds = time.perf_counter() - started
    if status:
        raise SystemExit(f"{arguments[0]} failed.")
    cpu_seconds = usage.ru_utime + usage.ru_stime
    peak_mib = usage.ru_maxrss / 1024  # from KiB
    return f"{seconds:.1f} s, {cpu_seconds:.1f} s of CPU, {peak_mib:.0f} MiB at most"
