"""The command `rnbench run`. Its docstring is its help text, and it imports what it needs only when it runs.

A suite is a file that lists the data and the models to compare. The command trains each model on each train/test split,
which is one fit, and stores the results in a folder. A protocol is a rule for making those splits. Ray shares the fits
out among cores and machines. With `--inputs design`, models are tested without measured accelerations. The exit status
is 1 if any fit failed.
"""

import dataclasses
from pathlib import Path
from typing import Any

import click

from rnbench import registry
from rnbench.cli import options
from rnbench.cli.options import COUNT, PATH

_PROTOCOLS = [protocol.name for protocol in registry.registered(registry.Protocol)]


@click.command()
@click.argument("suite")
@click.option("--data", metavar="FILE", help="Your dataset, in place of the suite's.")
@options.prior
@click.option("--models", metavar="A,B", multiple=True, help="Run only these models.")
@click.option("--protocol", type=click.Choice(_PROTOCOLS), help="Run only this protocol.")
@click.option("--inputs", type=click.Choice(["measured", "design"]), help="With design, judge on variants not driven.")
@click.option("--splits", type=COUNT, help="Train/test splits under each protocol.")
@click.option("--epochs", type=COUNT, help="Epochs for every network.")
@click.option("--trials", type=COUNT, help="Points that every search tries in each split.")
@click.option("--seed", type=int, help="The seed of splits, augmentation and training.")
@options.plugin
@click.option("--cpus", type=COUNT, help="CPU workers. By default, one for each core.")
@click.option("--gpus", type=click.IntRange(min=0), help="GPUs to use. By default, all that are found.")
@click.option("--in-process", is_flag=True, help="Train in this process without Ray, to debug a plugin.")
@click.option("--address", metavar="HOST:PORT", help="Join a running Ray cluster from one of its nodes, or `auto`.")
@click.option("--cluster", type=PATH, metavar="FILE.yaml", help="Bring up a Ray cluster, and run there.")
@click.option("--nodes", type=COUNT, help="Machines that a cluster must have before training starts.")
@click.option("--wait", type=float, metavar="SECONDS", help="How long to wait for nodes and workers. By default 900.")
@click.option("--wandb", metavar="[ENTITY/]PROJECT", help="Log fits to W&B as they finish, then publish a Report.")
@click.option("--wandb-spectra", is_flag=True, help="Also upload measured and predicted spectra to W&B.")
@click.option("--out", type=PATH, metavar="DIR", help="By default results/SUITE, or results/SUITE-DATA.")
@options.force
@click.option("--dry-run", is_flag=True, help="Print the plan, and train nothing.")
def run(suite: str, wandb: str | None, wandb_spectra: bool, out: Path | None, dry_run: bool, **arguments: Any) -> None:
    """Run a suite, by its name or from a YAML file. Running again does only what is missing."""
    from rnbench.benchmark import study
    from rnbench.benchmark.execution.resources import Resources
    from rnbench.reporting import console, terminal
    from rnbench.reporting.wandb import Publisher

    # The options that say where to train are the fields of `Resources`. The others go to `study` as they are.
    resources = Resources(**{field.name: arguments.pop(field.name) for field in dataclasses.fields(Resources)})
    # --models may be repeated, and each value may be a list with commas. They are joined into one such list.
    arguments["models"] = ",".join(arguments["models"]) if arguments["models"] else None
    arguments["prior"] = arguments["prior"] or None  # Without the option, a suite keeps its own prior data.
    if wandb_spectra and wandb is None:
        raise click.UsageError("--wandb-spectra needs --wandb PROJECT.")
    if dry_run:
        terminal.print_plan(study.dry_run(suite, out=out, resources=resources, **arguments))
        return
    # It logs to Weights & Biases (W&B) during training, and makes the Report afterwards.
    publisher = None if wandb is None else Publisher(wandb, wandb_spectra)
    results = study.run(suite, out=out, resources=resources, publisher=publisher, **arguments)
    terminal.print_results(results)
    if publisher:
        console.print_text(publisher.publish(results.folder))
    if len(results.failures):
        raise SystemExit(1)
