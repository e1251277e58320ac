"""The command `rnbench import`. Its docstring is its help text, and it imports what it needs only when it runs.

A manifest is a YAML file that says which measurement files to read, and what their channels and builds (prototypes)
are. The command writes the dataset, and beside it a page with the results of the quality checks.
"""

from pathlib import Path

import click

from rnbench.cli import options
from rnbench.cli.options import PATH


@click.command("import")
@click.argument("manifest", type=PATH)
@click.option("--out", type=PATH, metavar="FILE", help="A .parquet or .npz file. By default, MANIFEST's name.parquet.")
@options.force
def import_(manifest: Path, out: Path | None, force: bool) -> None:
    """Turn measurement files into a dataset, and check its quality. `rnbench inspect FOLDER` drafts the manifest."""
    from rnbench.data.files import dataset_bytes
    from rnbench.io.campaign.importing import import_campaign
    from rnbench.io.output_rules import Outputs
    from rnbench.reporting import measurements
    from rnbench.reporting.html.quality import quality_page

    imported = import_campaign(manifest)
    out = out or Path(f"{manifest.stem}.parquet")
    page = out.parent / f"{out.stem}.quality.html"
    dataset = imported.dataset.replace(name=out.stem)
    files = {out: dataset_bytes(dataset, out), page: quality_page(dataset, imported.quality, imported.notes)}
    # Without --force, this replaces only files that the same command wrote from the same manifest.
    Outputs("import", [manifest], force).write(files)
    measurements.print_import(dataset, imported.quality, imported.notes, out, page)
