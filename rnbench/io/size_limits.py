"""How much one import may hold. Each limit is far above a real campaign, and is checked before memory is taken."""

from rnbench.utils.errors import InputError

FILE_BYTES = 1_000_000_000  # UFF, MAT, TDMS and WAV, unpacked
TABLE_BYTES = 200_000_000  # text, LVM and Excel, unpacked
CELLS = 25_000_000  # in one table
ROW_CHARACTERS = 2_000_000
CURVES = 20_000  # in one file
POINTS = 50_000_000  # samples or lines in one curve
FILES = 20_000
CHANNELS = 1_000
LINES = 20_000
VALUES = 100_000_000  # runs x channels x lines


def check(count: float, limit: int, what: str, fix: str = "Export less, or split the file.") -> None:
    """Refuse a `count` of `what` that is past its limit, and say how to `fix` that."""
    if count > limit:
        raise InputError(f"It has {count:,.0f} {what}, and the limit is {limit:,}. {fix}")
