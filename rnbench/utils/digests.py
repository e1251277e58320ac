"""Stable digests, and the seeds derived from them."""

import hashlib
import json
from pathlib import Path

PATTERN = "[0-9a-f]" * 20  # matches a digest in a file's name


def digest(*parts: object) -> str:
    """A hash of JSON-like values that is the same in every process."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:20]


def derive(*parts: object) -> int:
    """A 63-bit seed for one purpose, independent of those for any other."""
    return int(digest(*parts), 16) >> 17


def source_digest(part: str) -> str:
    """A hash of the code in one of rnbench's subpackages."""
    return digest([file.read_bytes() for file in sorted((Path(__file__).parents[1] / part).rglob("*.py"))])
