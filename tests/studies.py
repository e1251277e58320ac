"""Run benchmark studies that are small enough for the test's process, without Ray.

A suite is the YAML file that defines a study: its models, splits and training settings.
"""

import yaml

import rnbench

HERE = rnbench.Resources(gpus=0, in_process=True)
# The default suite: five splits, and two epochs on a few rows.
TINY = {"protocols": {"grouped": 5}, "rows": {"train": 24, "test": 8}, "settings": {"epochs": 2, "batch": 8}}


def write_suite(folder, **fields):
    """Write the suite `TINY` into a folder, with `fields` added or replaced, and return its path."""
    path = folder / "tiny.yaml"
    path.write_text(yaml.safe_dump(TINY | fields, sort_keys=False))
    return path


def run(folder, data, out="out", overrides=None, **fields):
    """Run a tiny study and return its results.

    Args:
        folder: Where the suite and the results are written.
        data: The dataset, or its name or path.
        out: The name of the results folder within `folder`.
        overrides: Further keyword arguments of `rnbench.run`.
        **fields: Keys of the suite, such as `models`.
    """
    suite = write_suite(folder, **fields)
    return rnbench.run(suite, data=data, out=folder / out, resources=HERE, progress=False, **(overrides or {}))


def held_out(results):
    """Return the scores on the test sets."""
    return results.scores.query("part == 'test'")
