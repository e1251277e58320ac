"""When two names, typed by different people, mean the same thing."""

import re
import unicodedata
from functools import lru_cache


@lru_cache(maxsize=4096)
def key(name: str) -> str:
    """Letter case, spacing and the leading zeros that spreadsheets drop make no difference."""
    words = unicodedata.normalize("NFKC", name).casefold().replace("_", " ").replace("\u2019", "'").split()
    return re.sub(r"(?<![\d.,])0+(?=\d)", "", " ".join(words)).removesuffix(".")


def natural(name: str) -> list[str]:
    """A sort key that puts run 2 before run 10."""
    return [piece.zfill(20) if piece.isdigit() else piece for piece in re.split(r"(\d+)", key(name))]


def listed(names: list[str], most: int = 8, separator: str = ", ") -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return "".join(filter(str.isprintable, separator.join(names[:most]))) + more
