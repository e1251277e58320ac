"""The command `rnbench fit`. Its docstring is its help text, and it imports what it needs only when it runs.

It cross-validates one model by build (prototype), trains it on all builds, and saves it for `predict`, `whatif`,
`suggest` and `paths`. A manifest is a YAML file that says how to import measurement files as a dataset.
"""

import json
from pathlib import Path
from typing import Any

import click

from rnbench.cli import options
from rnbench.cli.options import COUNT, PATH
from rnbench.utils.errors import InputError


@click.command()
@click.option("--data", metavar="FILE", required=True, help="A dataset or its manifest.")
@options.prior
@click.option("--model", default="auto", show_default=True, metavar="NAME", help="Any model of `rnbench list`.")
@click.option("--out", type=PATH, metavar="MODEL", required=True, help="The file to write.")
@click.option("--epochs", type=COUNT, help="Epochs for a network.")
@click.option("--set", "assignments", multiple=True, metavar="KEY=VALUE", help="Any other setting, as in lr=0.01.")
@click.option("--seed", type=int, default=0, help="The seed of splits, augmentation and training.")
@click.option("--workers", type=COUNT, default=1, help="Train a network data-parallel on so many cores.")
@options.plugin
@options.force
def fit(
    data: str,
    prior: tuple[str, ...],
    model: str,
    out: Path,
    epochs: int | None,
    assignments: tuple[str, ...],
    seed: int,
    workers: int,
    plugins: tuple[Path, ...],
    force: bool,
) -> None:
    """Fit one model on all builds, and save it with its errors on held-out builds."""
    from rnbench.reporting.answers.fit import print_fit
    from rnbench.reporting.console import print_text
    from rnbench.surrogate import fitting

    pairs = list(map(_parse_setting, assignments))
    if epochs:
        pairs.append(("epochs", epochs))
    settings = {}
    for name, value in pairs:
        if name in settings:
            raise InputError(f"{name} is given twice. Keep one.")
        settings[name] = value
    fitted = fitting.fit(
        data, model, prior=prior, out=out, settings=settings, seed=seed, workers=workers, plugins=plugins, force=force
    )
    print_fit(fitted)
    print_text(f"\nModel: {out}")


def _parse_setting(assignment: str) -> tuple[str, Any]:
    """Split KEY=VALUE. The value is read as JSON, such as a number or a truth value, or else kept as text.

    JSON spells truth values in lower case, so Python's spellings `True` and `False` are converted first.
    """
    name, equals_sign, value = map(str.strip, assignment.partition("="))
    if not equals_sign:
        raise InputError(f"--set {assignment} has no value. Write KEY=VALUE, as in lr=0.01.")
    try:
        return name, json.loads(value.lower() if value in ("True", "False") else value)
    except ValueError:
        return name, value
