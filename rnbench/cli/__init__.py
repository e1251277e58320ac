"""The `rnbench` command. Each subcommand has its own module, and imports what it needs only when it runs."""

import atexit
import gc
import io
import logging
import sys
from pathlib import Path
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
    plan,
    predict,
    publish,
    report,
    run,
    simulate,
    suggest,
    whatif,
)
from rnbench.io.file_kinds import FileKind, check_kind
from rnbench.utils.errors import InputError
from rnbench.utils.names import printable

_USAGE_ERROR_STATUS = 2  # Click uses the same exit status for its own errors.
_INTERRUPTED_STATUS = 130  # Shells report 128 plus the number of the signal, which is 2 for Ctrl-C.
# A manifest is a YAML file that says how to import measurement files as a dataset. A suite is a YAML file that lists
# the data and the models to compare. `rnbench run` stores its results in a results folder.
_DATA = ("a dataset or its manifest", FileKind.DATASET, FileKind.YAML)
_MODEL = ("a saved model", FileKind.MODEL)
_RESULTS = ("a results folder", FileKind.RESULTS, FileKind.FOLDER)
# For each command and parameter that names an input: what it needs in words, and the kinds of file that may be that.
_INPUT_KINDS: dict[str, dict[str, tuple[str, *tuple[FileKind, ...]]]] = {
    "plan": {"parts": ("a CSV or Excel file of parts",), "prior": _DATA},
    "import": {"manifest": ("a manifest", FileKind.YAML)},
    "check": {"data": _DATA},
    "run": {"suite": ("a suite", FileKind.YAML), "data": _DATA, "prior": _DATA},
    "compare": {"folders": _RESULTS},
    "report": {"folder": _RESULTS},
    "publish": {"folder": _RESULTS},
    "fit": {"data": _DATA, "prior": _DATA},
    "predict": {"model": _MODEL, "data": _DATA},
    "whatif": {"model": _MODEL},
    "paths": {"model": ("a saved model or a dataset", FileKind.MODEL, FileKind.DATASET, FileKind.YAML)},
    "suggest": {"model": _MODEL},
}


def _check_arguments(name: str, command: click.Command, parent: click.Context, args: list[str]) -> None:
    """Refuse mistakes that Click lets pass, before the command starts."""
    context = click.Context(command, parent, info_name=name)
    try:
        # `values` has each parameter's raw text by name. `given` lists a parameter once for each time it was typed.
        values, _, given = command.make_parser(context).parse_args(list(args))
    except click.UsageError as error:
        error.ctx = error.ctx or context  # Without a context, Click shows no usage line.
        raise
    _check_given_once(given)
    if values.get("help") is not True:
        _check_input_kinds(name, values)


def _check_given_once(given: list[click.Parameter]) -> None:
    """Refuse an option that is repeated but takes one value. Click would silently keep the last value."""
    for option in given:
        if given.count(option) > 1 and isinstance(option, click.Option) and not (option.multiple or option.is_flag):
            raise InputError(f"{option.opts[0]} is given twice, and takes one value. Run the command once for each.")


def _check_input_kinds(command_name: str, values: dict[str, Any]) -> None:
    """Refuse an input of the wrong kind, such as a dataset in place of a model."""
    for parameter, (expected, *accepted) in _INPUT_KINDS.get(command_name, {}).items():
        value = values.get(parameter)
        for path in value if isinstance(value, tuple | list) else [value]:
            if isinstance(path, str) and not (parameter in ("suite", "data", "prior") and _may_be_registered(path)):
                check_kind(path, expected, *accepted)


def _may_be_registered(text: str) -> bool:
    """Whether a value is a bare name such as "quick", which may be a built-in suite or dataset or a plugin's.

    Such a value is not checked as a file, because a folder may happen to have the same name.
    """
    return Path(text).name == text and not Path(text).suffix


class _CommandGroup(click.Group):
    """Lists the commands in the order of the work, checks their arguments, and reports errors without a traceback."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        name, command, rest = super().resolve_command(ctx, args)
        if name is not None and command is not None and not ctx.resilient_parsing:  # Resilient: shell completion.
            _check_arguments(name, command, ctx, rest)
        return name, command, rest

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            click.echo("\n".join(map(printable, f"Error: {error}".split("\n"))), err=True)
            ctx.exit(_USAGE_ERROR_STATUS)
        except KeyboardInterrupt:
            resume_hint = "What had finished is kept; the same command carries on."
            click.echo(f"Interrupted. {resume_hint}" if ctx.invoked_subcommand == "run" else "Interrupted.", err=True)
            ctx.exit(_INTERRUPTED_STATUS)


_COMMANDS = [
    simulate.simulate,
    plan.plan,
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


@click.group(cls=_CommandGroup, commands=_COMMANDS, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def main() -> None:
    """Find out which road-noise model you can trust with a few measured prototypes."""
    logging.basicConfig(format="%(message)s")
    # At exit, Python would search all objects of the imported libraries for cycles, which takes a tenth of a command.
    atexit.register(gc.freeze)
    # A terminal or pipe whose encoding lacks a character of a name or unit must not stop the command.
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors in ("strict", "surrogateescape"):
        sys.stdout.reconfigure(errors="backslashreplace")
