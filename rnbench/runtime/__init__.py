"""Starts and stops Ray and other child processes, within this machine's limits.

Ray is the library that runs fits in parallel. Start reading at `session.py`, which gives callers a connection to Ray
through a child process. `driver.py` is that child, `connecting.py` starts Ray in it, and `link.py` carries messages.
The other modules each handle one concern of the operating system: signals, processes, limits, proxies and folders.
"""
