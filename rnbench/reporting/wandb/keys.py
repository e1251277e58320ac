"""Makes the short hashes by which published runs are recognised again, and by which changed content is noticed.

A run here is one logged experiment in Weights & Biases (W&B).
"""

import hashlib
import json

# The length of a hash in hexadecimal digits. If it changed, runs that are already published would not be recognised.
KEY_DIGITS = 16


def short_hash(*parts: object) -> str:
    """Hash some values. One that JSON cannot hold is hashed as its text."""
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:KEY_DIGITS]
