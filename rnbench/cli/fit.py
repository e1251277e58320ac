import json
from pathlib import Path
from typing import Any

import click

from rnbench.cli import options
from rnbench.cli.options import COUNT, PATH
from rnbench.utils.errors import InputError


@click.command()
@click.option("--data", metavar="FILE", required=True, help="A dataset or its manifest.")
@click.option("--model", default="auto", show_default=True, metavar="NAME", help="Any model of `rnbench list`.")
@click.option("--out", type=PATH, metavar="MODEL", required=True, help="The file to write.")
@click.option("--epochs", type=COUNT, help="Epochs for a network.")
@click.option("--set", "assignments", multiple=True, metavar="KEY=VALUE", help="Any other setting, as in lr=0.01.")
@click.option("--seed", type=int, default=0, help="The seed of splits, augmentation and training.")
@click.option("--workers", type=COUNT, default=1, help="Train a network data-parallel on so many cores.")
@options.plugin
@options.force
def fit(data: str, model: str, out: Path, epochs: int | None, assignments: tuple[str, ...], **rest: Any) -> None:
    """Fit one model on all builds, and save it with its errors on held-out builds."""
    from rnbench.reporting.console import print_table, say
    from rnbench.surrogate import fitting

    pairs = [*map(_setting, assignments), *([("epochs", epochs)] if epochs else [])]
    if len(settings := dict(pairs)) < len(pairs):
        keys = [key for key, _ in pairs]
        raise InputError(f"{max(keys, key=keys.count)} is given twice. Keep one.")
    fitted = fitting.fit(data, model, out=out, settings=settings, **rest)
    errors, target = fitted.errors.reset_index(), fitted.schema.target
    say(f"{fitted}\n\nRMSE on held-out builds, {'dB' if target.in_db else target.unit or 'in the unit of the target'}")
    spectra = errors[errors["band"] == errors["band"].iloc[0]]
    errors["band"] = errors["band"].replace({band.name: str(band) for band in fitted.schema.all_bands})
    rows = [[*names, f"{own:#.3g}", f"{mean:#.3g}"] for *names, own, mean in errors.to_numpy()]
    print_table([*[""] * (errors.shape[1] - 2), model, "training mean"], rows, errors.shape[1] - 2)
    if spectra["rmse"].mean() > 0.95 * spectra["mean_rmse"].mean():
        say("This is hardly better than the training mean, if at all, so its predictions say little about a build.")
    say("\n".join([*fitted.about.notes, *(f"Check: {each}" for each in fitted.about.findings), "", f"Model: {out}"]))


def _setting(assignment: str) -> tuple[str, Any]:
    key, equals, value = map(str.strip, assignment.partition("="))
    if not equals:
        raise InputError(f"--set {assignment} has no value. Write KEY=VALUE, as in lr=0.01.")
    try:
        return key, json.loads(value.lower() if value in ("True", "False") else value)
    except ValueError:
        return key, value
