"""Hashes that are the same in every process and on every machine, and random seeds that are derived from them.

A digest is a shortened SHA-256 hash. Digests name stored fits and datasets, so a change to how they are computed makes
all stored results out of date.

A fit is one model that was trained on one split of a dataset. It is stored so that it need not be trained again.
"""

import hashlib
import json
from pathlib import Path

# The length of a digest in hexadecimal digits, which is 80 bits. It trades short file names against collisions.
DIGEST_LENGTH = 20
# A glob pattern for a digest in the name of a file.
DIGEST_GLOB = "[0-9a-f]" * DIGEST_LENGTH
# The size of a seed in bits. It fits in a signed 64-bit integer.
_SEED_BITS = 63


def digest(*parts: object) -> str:
    """Return the digest of JSON-like values. A value that JSON cannot hold is represented by its `str`."""
    text = json.dumps(parts, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:DIGEST_LENGTH]


def derive_seed(*parts: object) -> int:
    """Return a 63-bit random seed for one purpose, which the `parts` name, as in `(user's seed, "build", 3)`.

    Different `parts` give independent seeds, so drawing more numbers for one purpose does not affect any other.
    """
    # A hexadecimal digit holds 4 bits.
    surplus_bits = 4 * DIGEST_LENGTH - _SEED_BITS
    return int(digest(*parts), 16) >> surplus_bits


def source_digest(subpackage: str) -> str:
    """Return the digest of all Python files in a subpackage of rnbench, such as "training"."""
    folder = Path(__file__).parents[1] / subpackage
    return digest([file.read_bytes() for file in sorted(folder.rglob("*.py"))])
