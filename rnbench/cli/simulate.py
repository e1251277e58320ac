from pathlib import Path

import click

from rnbench.cli.options import COUNT, PATH


@click.command()
@click.option("--preset", type=click.Choice(["afw", "einn"]), default="einn", show_default=True)
@click.option("--builds", type=COUNT, help="By default the paper's: 16 or 20.")
@click.option("--runs", type=COUNT, default=1, show_default=True, help="Runs of each build.")
@click.option("--seed", type=int, default=0, show_default=True, help="Draws the vehicle, its builds and their runs.")
@click.option("--null", is_flag=True, help="Make the targets unrelated to the inputs.")
@click.option("--out", type=PATH, required=True, help="A .parquet or .npz file.")
def simulate(preset: str, builds: int | None, runs: int, seed: int, null: bool, out: Path) -> None:
    """Write a simulated road-noise dataset."""
    from rnbench import simulator
    from rnbench.data.files import save_dataset

    dataset = simulator.simulate(preset, builds=builds, runs=runs, seed=seed, null=null)
    save_dataset(dataset, out)
    click.echo(f"Wrote {out}. {dataset}")
