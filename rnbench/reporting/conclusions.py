"""What every run derives from its tables."""

from rnbench.results.tables import Results


def write_conclusions(results: Results) -> None:
    """Write the files that follow from a results folder's tables."""
