"""The command `rnbench predict`. Its docstring is its help text, and it imports what it needs only when it runs.

MODEL is a file from `rnbench fit`. The data is a dataset, or a manifest: a YAML file that says how to import one from
measurement files. It needs the model's inputs, but no target, which is the channel that is predicted.
"""

from pathlib import Path

import click

from rnbench.cli import options
from rnbench.cli.options import PATH


@click.command()
@click.argument("model", type=PATH)
@click.option("--data", metavar="FILE", required=True, help="A dataset or its manifest. It needs no target.")
@click.option("--build", metavar="NAME", help="The one build of the data to predict. By default, all of them.")
@click.option("--out", type=PATH, metavar="FILE", help="Spectra, .csv or .parquet. Levels and a plot go beside it.")
@options.plugin
@options.force
def predict(
    model: Path, data: str, build: str | None, out: Path | None, plugins: tuple[Path, ...], force: bool
) -> None:
    """Predict spectra, band levels and overall dB(A), with 90 % intervals, and check them against any measurements."""
    from rnbench.fits.data_sources import source_name
    from rnbench.io.output_rules import Outputs
    from rnbench.reporting.answers.predict import print_prediction
    from rnbench.reporting.console import print_text
    from rnbench.reporting.predictions import prediction_files
    from rnbench.surrogate import prediction

    result = prediction.predict(model, data, build=build, plugins=plugins)
    files = prediction_files(result, out) if out else {}
    # Without --force, this replaces only files that the same command wrote from the same model and data.
    Outputs("predict", [model, source_name(data)], force).write(files)
    print_prediction(result)
    print_text(f"Written: {', '.join(map(str, files))}" if files else "For the spectra and a plot, add --out FILE.csv.")
    if result.check.sentence:
        print_text(f"\n{result.check.sentence}")
