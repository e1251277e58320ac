from pathlib import Path

import click

from rnbench.cli import options
from rnbench.cli.options import PATH

_MOST_ROWS = 40


@click.command()
@click.argument("model", type=PATH)
@click.option("--data", metavar="FILE", required=True, help="A dataset or its manifest. It needs no target.")
@click.option("--out", type=PATH, metavar="FILE", help="Spectra, .csv or .parquet. Levels and a plot go beside it.")
@options.plugin
@options.force
def predict(model: Path, data: str, out: Path | None, plugins: tuple[Path, ...], force: bool) -> None:
    """Predict spectra, band levels and overall dB(A), with 90 % intervals."""
    from rnbench.fits.data_sources import source_name
    from rnbench.io.output_rules import Outputs
    from rnbench.reporting import predictions
    from rnbench.reporting.console import print_table, say
    from rnbench.surrogate import prediction

    result = prediction.predict(model, data, plugins=plugins)
    files = predictions.prediction_files(result, out) if out else {}
    Outputs("predict", [model, source_name(data)], force).write(files)
    say(f"{result.title}\n")
    levels = result.levels.assign(name=predictions.row_names(result.levels))
    if len(samples := levels["name"].unique()):
        cells: dict[str, dict[str, str]] = {}
        for row in levels[levels["name"].isin(samples[:_MOST_ROWS])].to_dict("records"):
            own = cells.setdefault(row["name"] + predictions.remarks(row), {})
            own[row["band"]] = f"{row['predicted']:.1f} ± {row['high'] - row['predicted']:.1f}"
        bands = list(levels["band"].unique())
        print_table(["sample", *bands], [[name, *(own.get(band, "") for band in bands)] for name, own in cells.items()])
        say(f"\nLevels in dB: {', '.join(map(str, result.bands))}. ± is the 90 % interval for one measured run.")
        if len(samples) > _MOST_ROWS:
            say(f"These are the first {_MOST_ROWS} of {len(samples):,} rows.")
    else:
        say("The target is not in dB, so there are no band levels.")
    if result.coverage.measured:
        say(str(result.coverage))
    say(f"Written: {', '.join(map(str, files))}" if files else "For the spectra and a plot, add --out FILE.csv.")
