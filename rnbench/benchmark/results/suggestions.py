"""Saves and loads the hyperparameter values that search algorithms have suggested.

Each request to a searcher has one JSON file beside the stored fits, named by the request's key. With these files, a
search can be replayed without running the searcher again (see `planning.search`). A request asks a searcher (search
algorithm) for the next values to try. Its key is a hash of the search's ranges and of its results so far.

A file holds a list with an object for each suggested combination, such as [{"lr": 0.003, "hidden": 1}]. A number is the
value itself for a range, and an index for a list of choices. `Suggestions` maps each key to such a list. `fits_folder`
is the subfolder `fits/` of a results folder, which also holds the results of the fits (single trainings).
"""

import json
from contextlib import suppress
from pathlib import Path

from rnbench.benchmark.planning.search import Suggestions
from rnbench.benchmark.results.store import stored_files
from rnbench.utils import atomic

SUFFIX = ".json"


def read(fits_folder: Path) -> Suggestions:
    """Return the stored suggestions. A damaged file is left out, so its request is made again."""
    suggestions = {}
    for path in stored_files(fits_folder, SUFFIX):
        with suppress(ValueError):
            suggestions[path.stem] = json.loads(path.read_bytes())
    return suggestions


def write(fits_folder: Path, suggestions: Suggestions) -> None:
    """Save the suggestions that are not stored yet."""
    for key in suggestions.keys() - read(fits_folder).keys():
        atomic.write(fits_folder / f"{key}{SUFFIX}", json.dumps(suggestions[key]).encode())
