"""The command `rnbench publish`. Its docstring is its help text, and it imports what it needs only when it runs.

It uploads a results folder of `rnbench run` to Weights & Biases (W&B), a service that tracks experiments. A run and a
Report are W&B's terms here, and a run is not a measurement.
"""

from pathlib import Path

import click

from rnbench.cli.options import PATH


@click.command()
@click.argument("folder", metavar="DIR", type=PATH)
@click.option("--project", required=True, metavar="[ENTITY/]PROJECT", help="The W&B project.")
@click.option("--spectra", is_flag=True, help="Also upload measured and predicted spectra.")
def publish(folder: Path, project: str, spectra: bool) -> None:
    """Publish results to W&B as runs and a Report. Publishing again updates them."""
    from rnbench.reporting import console, wandb

    try:
        console.print_text(wandb.publish(folder, project, spectra=spectra))
    except wandb.PublishError as error:
        raise click.ClickException(str(error)) from error
