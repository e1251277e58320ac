"""The `rnbench` command. Each verb imports what it needs only when it runs."""

import logging
from typing import Any

import click

from rnbench import __version__
from rnbench.cli import (
    check,
    compare,
    fit,
    importing,
    inspect,
    listing,
    paths,
    predict,
    publish,
    report,
    run,
    simulate,
    suggest,
    whatif,
)
from rnbench.errors import InputError
from rnbench.names import printable


def _check_given_once(command: click.Command, ctx: click.Context, args: list[str]) -> None:
    """Click would keep the last of two values without a word."""
    given = command.make_parser(click.Context(command, ctx)).parse_args(list(args))[2]
    for option in given:
        if given.count(option) > 1 and isinstance(option, click.Option) and not (option.multiple or option.is_flag):
            raise InputError(f"{option.opts[0]} is given twice, and takes one value. Run the command once for each.")


class _Verbs(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        name, command, rest = super().resolve_command(ctx, args)
        if command is not None and not ctx.resilient_parsing:
            _check_given_once(command, ctx, rest)
        return name, command, rest

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            click.echo("\n".join(map(printable, f"Error: {error}".split("\n"))), err=True)
            ctx.exit(2)
        except KeyboardInterrupt:
            resumes = "What had finished is kept; the same command carries on."
            click.echo(f"Interrupted. {resumes}" if ctx.invoked_subcommand == "run" else "Interrupted.", err=True)
            ctx.exit(130)


# In the order of the work.
_VERBS = [
    simulate.simulate,
    inspect.inspect,
    importing.import_,
    listing.list_,
    check.check,
    run.run,
    compare.compare,
    report.report,
    publish.publish,
    fit.fit,
    predict.predict,
    whatif.whatif,
    paths.paths,
    suggest.suggest,
]


@click.group(cls=_Verbs, commands=_VERBS, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def main() -> None:
    """Find out which road-noise model you can trust with a few measured prototypes."""
    logging.basicConfig(format="%(message)s")
