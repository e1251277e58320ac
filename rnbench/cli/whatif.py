import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rnbench.cli import options
from rnbench.cli.options import PATH, by_name, factor_in

if TYPE_CHECKING:
    import pandas as pd

    from rnbench.decisions.whatif import Variant

PASSING_FORMATS = {"probability": ".0%", "margin": "+z.1f"}


@click.command()
@click.argument("model", type=PATH)
@click.option("--build", metavar="NAME", help="The build to start from. By default, the average of the builds.")
@click.option("--scale", "scales", multiple=True, metavar="PART=FACTOR", help='As in "rear damper=0.7". Repeatable.')
@click.option("--set", "settings", multiple=True, metavar="FACTOR=VALUE", help="As in Tyre=B. Repeatable.")
@options.at
@options.limit
@click.option(
    "--out", type=PATH, metavar="FILE", help="Also write the table, as .csv or .parquet, or a page, as .html."
)
@click.option("--spectra", type=PATH, metavar="FILE", help="Write the spectra before and after, as .csv or .parquet.")
@options.plugin
@options.force
def whatif(model: Path, limit: Path | None, out: Path | None, spectra: Path | None, force: bool, **asked: Any) -> None:
    """Predict the effect of changing parts and factors. Without --scale or --set, rank every part in each band."""
    from rnbench.decisions.whatif import Variant
    from rnbench.io.limit_files.limit import read_limit
    from rnbench.io.output_rules import Outputs
    from rnbench.reporting.console import say
    from rnbench.reporting.predictions import table_file

    beside = out and limit and out.with_stem(f"{out.stem}-limit")
    if spectra and spectra.resolve() in [path.resolve() for path in (out, beside) if path]:
        raise click.UsageError(f"--out and --spectra would write the same file, {spectra}. Give each its own.")
    scales = by_name("--scale", "PART=FACTOR", asked.pop("scales"))
    asked["set"] = by_name("--set", "FACTOR=VALUE", asked.pop("settings"))
    asked["at"] = by_name("--at", "CONDITION=VALUE", asked["at"])
    variant = Variant(model, {part: factor_in("--scale", part, text) for part, text in scales.items()}, **asked)
    curve = None if limit is None else read_limit(limit, variant.fitted.schema)
    effects, passing = variant.effects(), None if curve is None else variant.against(curve)
    files = {spectra: table_file(variant.spectra(), spectra)} if spectra else {}
    if out and out.suffix.lower() in (".html", ".htm"):
        files[out] = variant.page(curve).encode()
    elif out:
        files[out] = table_file(effects, out)
        files |= {beside: table_file(passing, out)} if beside and passing is not None else {}
    Outputs("whatif", [model], force).write(files)
    say(f"From {variant.fitted.about.data}\nChange in dB (90 % interval), starting from {variant.start_name}")
    if variant.conditions:
        say(variant.conditions)
    say(variant.test_order)
    _print_effects(variant, effects)
    if curve is not None and passing is not None:
        _print_passing(variant, passing)
        say(curve.describe_weighting())
    if variant.changes and (spectra or limit) and effects["effect"].isna().any():
        say("\nWhere the builds cannot estimate this change, no spectrum or probability is given for it.")
    if files:
        say(f"\nWritten: {', '.join(map(str, files))}")


def _print_effects(variant: "Variant", effects: "pd.DataFrame") -> None:
    from rnbench.decisions.doubts import BEYOND
    from rnbench.decisions.whatif import RANKING_FACTORS
    from rnbench.reporting.console import print_table, say

    schema = variant.fitted.schema
    bands = effects["band"].map({band.name: str(band) for band in schema.all_bands})
    effects = effects.assign(band=effects["target"] + ", " + bands if len(schema.targets) > 1 else bands)
    if variant.changes:
        say("\n" + ", ".join(variant.changes))
        print_table(["band", "change"], [[row["band"], _cell(row)] for row in effects.to_dict("records")], 2)
    else:
        for band, own in effects.groupby("band", sort=False):
            cells = {(row["part"], row["factor"]): _cell(row) for row in own.to_dict("records")}
            rows = [[part, *(cells[part, by] for by in RANKING_FACTORS)] for part in own["part"].unique()]
            say()
            print_table([str(band), *(f"x {factor:g}" for factor in RANKING_FACTORS)], rows, 3)
    say("\nA part that is not yet shown to matter has wider intervals, which allow for the number of answers.")
    if (effects["note"] == BEYOND).any():
        say("* No build had that part so soft or so stiff, or that factor so far, so this is an extrapolation.")


def _print_passing(variant: "Variant", passing: "pd.DataFrame") -> None:
    from rnbench.reporting.console import print_table, say

    where = list(passing)[: list(passing).index("probability")]
    columns = {
        name: list(map("{:g}".format if own.dtype.kind == "f" else str, own)) for name, own in passing[where].items()
    }
    columns["nearest at"] = list(passing["worst"].fillna(""))
    headings = {"probability": "passes", "margin": "margin, dB"}
    for prefix, label in [("", ""), *([("start_", "before: ")] if variant.changes else [])]:
        for name, spec in PASSING_FORMATS.items():
            columns[label + headings[name]] = [shown(value, format(value, spec)) for value in passing[prefix + name]]
    say("\nAgainst the limit: the chance that one run passes, and how far the predicted level stays under it")
    print_table(list(map(str, columns)), zip(*columns.values(), strict=True), len(where) + 1)


def shown(value: float, text: str) -> str:
    """Return the text for a value, or say that the builds give no estimate of it."""
    return "cannot tell" if math.isnan(value) else text


def _cell(row: dict[Any, Any]) -> str:
    if math.isnan(row["effect"]):
        return f"{row['verdict']}: {row['note']}"
    cell = f"{row['effect']:+z.2f} ({row['low']:+z.2f} to {row['high']:+z.2f}) {row['verdict']}"
    return f"{cell} *" if row["note"] else cell
