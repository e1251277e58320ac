"""Studies that are small enough to run in the test's own process."""

import yaml

import rnbench

HERE = rnbench.Resources(gpus=0, in_process=True)
TINY = {"protocols": {"grouped": 5}, "rows": {"train": 24, "test": 8}, "settings": {"epochs": 2, "batch": 8}}


def write_suite(folder, **fields):
    path = folder / "tiny.yaml"
    path.write_text(yaml.safe_dump(TINY | fields, sort_keys=False))
    return path


def run(folder, data, out="out", overrides=None, **fields):
    suite = write_suite(folder, **fields)
    return rnbench.run(suite, data=data, out=folder / out, resources=HERE, progress=False, **overrides or {})


def held_out(results):
    return results.scores.query("part == 'test'")
