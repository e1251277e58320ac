"""The `rnbench` command. Each verb imports what it needs only when it runs."""

import importlib
import logging
import pkgutil
from typing import Any

import click

from rnbench import __version__
from rnbench.errors import InputError


class _Verbs(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(2)
        except KeyboardInterrupt:
            click.echo("Interrupted. What had finished is kept; the same command carries on from there.", err=True)
            ctx.exit(130)


@click.group(cls=_Verbs, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def main() -> None:
    """Find out which road-noise model you can trust with a few measured prototypes."""
    logging.basicConfig(format="%(message)s")


for module in pkgutil.iter_modules(__path__):
    for verb in vars(importlib.import_module(f"{__name__}.{module.name}")).values():
        if isinstance(verb, click.Command):
            main.add_command(verb)
