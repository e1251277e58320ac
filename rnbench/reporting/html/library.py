"""Vega, Vega-Lite and Vega-Embed as one script, which draws a page's charts. vl-convert has their code."""

import base64
import hashlib
import os
import subprocess
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path

from rnbench.utils import atomic
from rnbench.utils.errors import InputError

_BUNDLE = "import sys, vl_convert; sys.stdout.buffer.write(vl_convert.javascript_bundle().encode())"


@cache
def script() -> Future[str]:
    """Ask early. Bundling takes over a second, so another process does it meanwhile, and the user's cache keeps it."""
    pool = ThreadPoolExecutor(1)
    future = pool.submit(_kept_or_bundled)
    pool.shutdown(wait=False)
    return future


def digest(text: str) -> str:
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


def _kept_or_bundled() -> str:
    with suppress(OSError, RuntimeError, ValueError):
        first_line, _, text = _place().read_bytes().decode().partition("\n")
        if first_line == f"// {digest(text)}":
            return text
    text = subprocess.check_output([sys.executable, "-P", "-c", _BUNDLE]).decode()
    with suppress(RuntimeError, InputError):  # there is no home folder, or it cannot be written to
        atomic.write(_place(), f"// {digest(text)}\n{text}".encode())
    return text


def _place() -> Path:
    folder = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(folder, "rnbench", f"vega-{version('vl-convert-python')}.js")
