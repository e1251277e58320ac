"""The JavaScript library that draws a page's charts: Vega, Vega-Lite and Vega-Embed, bundled into one script.

The package vl-convert makes the bundle, which takes about two seconds of CPU time. That is ten times as long as the
rest of a small page. So the bundle is kept in the user's cache folder, and when it is missing there, it is made in the
background while the page's numbers are computed.
"""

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

_PRINT_BUNDLE = "import sys, vl_convert; sys.stdout.buffer.write(vl_convert.javascript_bundle().encode())"


@cache
def load_script() -> Future[str]:
    """Start loading the library in the background, and return a future for its source code.

    Call this before the slow work on a page. Later calls return the same future.
    """
    executor = ThreadPoolExecutor(max_workers=1)
    future = executor.submit(_load_or_bundle)
    executor.shutdown(wait=False)
    return future


def digest(text: str) -> str:
    """Return the SHA-256 digest of a text in base64, as a Content Security Policy lists it."""
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


def _load_or_bundle() -> str:
    """Return the cached bundle if it is intact. Otherwise make the bundle, and try to cache it."""
    with suppress(OSError, RuntimeError, ValueError):  # There is no cached file or home folder, or it is not text.
        first_line, _, bundle = _cache_path().read_bytes().decode().partition("\n")
        if first_line == _checksum_line(bundle):
            return bundle
    # Another process makes the bundle, so that this one can go on. With -P, it imports nothing from the working folder.
    bundle = subprocess.check_output([sys.executable, "-P", "-c", _PRINT_BUNDLE]).decode()
    with suppress(RuntimeError, InputError):  # There is no home folder, or it cannot be written to.
        atomic.write(_cache_path(), f"{_checksum_line(bundle)}\n{bundle}".encode())
    return bundle


def _checksum_line(bundle: str) -> str:
    """Return the first line of the cached file, by which a damaged file is recognised."""
    return f"// {digest(bundle)}"


def _cache_path() -> Path:
    folder = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(folder, "rnbench", f"vega-{version('vl-convert-python')}.js")
