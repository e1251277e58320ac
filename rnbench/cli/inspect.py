"""The command `rnbench inspect`. Its docstring is its help text, and it imports what it needs only when it runs.

A file, or a results folder of `rnbench run`, is described in one table. Any other folder is taken to hold measurement
files. They are listed, and a manifest is drafted: the YAML file that tells `rnbench import` how to read them.
"""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from rnbench.cli import options
from rnbench.cli.options import PATH
from rnbench.io.file_kinds import FileKind, kind_of

if TYPE_CHECKING:
    import pandas as pd


@click.command()
@click.argument("path", type=PATH)
@click.option("--json", "as_json", is_flag=True, help="Print a list of curves, files or channels as JSON.")
@click.option("--manifest", type=PATH, metavar="FILE.yaml", help="Write the folder's draft manifest to this file.")
@click.option("--decimal", type=click.Choice(["point", "comma"]), help="For numbers such as 1,234, if none shows it.")
@click.option("--encoding", metavar="NAME", help="Of the text, such as cp1250, if names come out garbled.")
@options.force
def inspect(
    path: Path, as_json: bool, manifest: Path | None, decimal: str | None, encoding: str | None, force: bool
) -> None:
    """Show what a measurement file, folder, dataset or model holds. For a folder, draft its manifest."""
    if manifest and not path.is_dir():
        raise click.UsageError(f"--manifest drafts from a folder, and {path} is not one.")
    from rnbench.io import draft, inspection
    from rnbench.io.output_rules import Outputs
    from rnbench.reporting import measurements
    from rnbench.reporting.inspection import inspect as describe

    is_results_folder = kind_of(path) is FileKind.RESULTS and not manifest
    if is_results_folder or not path.is_dir():
        table = describe(path, decimal=decimal, encoding=encoding)
        if as_json:
            click.echo(measurements.as_json(table))
        elif is_results_folder:
            _print_results(table)
        else:
            measurements.print_contents(table)
        return
    # The survey reads each file once, and keeps a description of what it holds.
    files = inspection.survey(path, decimal, encoding)
    table = inspection.folder_table(path, files)
    # The paths in the draft are relative to `home`, the folder that will hold the manifest.
    draft_text = draft.draft_manifest(path, home=manifest.parent if manifest else None, files=files)
    if manifest:
        Outputs("inspect", [path], force).write({manifest: draft_text.encode()})
    if as_json:
        click.echo(measurements.as_json(table))
    else:
        measurements.print_folder(table, draft_text, manifest)


def _print_results(table: "pd.DataFrame") -> None:
    """Print the table of a results folder, with the sentences that its `attrs` hold before and after it."""
    from rnbench.reporting.console import print_table, print_text

    print_text(table.attrs["summary"])
    print_table(list(table.columns), table.astype(str).to_numpy().tolist(), text_columns=table.shape[1] - 1)
    print_text("\n".join(table.attrs["remarks"]))
