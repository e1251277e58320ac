"""The largest files and campaigns that one import accepts.

Each limit is checked before the memory is allocated, so that a damaged or mistaken file gets a message instead of
exhausting the machine. The values are chosen to lie far above a real campaign. docs/manifest.md lists them.

A campaign is a series of vehicle tests, and a run is one measurement. A curve is one signal, spectrum or column of a
file, and a line is one frequency of a spectrum.
"""

from rnbench.utils.errors import InputError

FILE_BYTES = 1_000_000_000  # UFF, MAT, TDMS and WAV, unpacked
TABLE_BYTES = 200_000_000  # text, LVM and Excel, unpacked
CELLS = 25_000_000  # in one table
ROW_CHARACTERS = 2_000_000  # in one row of a text file
CURVES = 20_000  # in one file
POINTS = 50_000_000  # samples or lines in one curve
FILES = 20_000  # in one folder or set of runs; also the rows of a build sheet or run sheet
CHANNELS = 1_000  # in one dataset
LINES = 20_000  # spectral lines in one dataset
VALUES = 100_000_000  # runs x channels x lines


def check(count: float, limit: int, what: str, fix: str = "Export less, or split the file.") -> None:
    """Refuse a count that is above its limit.

    Args:
        count: How many there are.
        limit: How many there may be.
        what: What is counted, in the plural, such as "bytes".
        fix: A sentence that tells the user what to do.
    """
    if count > limit:
        raise InputError(f"It has {count:,.0f} {what}, and the limit is {limit:,}. {fix}")
