"""What searchers have suggested. It is kept beside the fits, so that retracing a search needs no searcher."""

import json
from contextlib import suppress
from pathlib import Path

from rnbench.benchmark.planning.search import Answers
from rnbench.benchmark.results.store import stored_files
from rnbench.utils import atomic

SUFFIX = ".json"


def read(fits: Path) -> Answers:
    """Those in a folder of fits. One that is damaged is left out, and so is asked for again."""
    answers = {}
    for path in stored_files(fits, SUFFIX):
        with suppress(ValueError):
            answers[path.stem] = json.loads(path.read_bytes())
    return answers


def write(fits: Path, answers: Answers) -> None:
    for key in answers.keys() - read(fits).keys():
        atomic.write(fits / f"{key}{SUFFIX}", json.dumps(answers[key]).encode())
