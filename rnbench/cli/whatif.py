"""The command `rnbench whatif`. Its docstring is its help text, and it imports what it needs only when it runs.

MODEL is a file from `rnbench fit`. The command predicts how the level of each band changes, in dB, when one build
(prototype) is changed. FACTOR has two meanings in its options. In `--scale PART=FACTOR` it is a multiplier on the
stiffness or damping of a suspension part. In `--set FACTOR=VALUE` it is the name of a design factor, which is another
property of a build, such as its tyre brand. `--part` replaces a part by one that a build had, or by a supplier's, with
its stiffness and damping curves. `--at` selects how the car is driven, such as its speed. A band is a named frequency
range, such as boom or rumble.

Without any change, each part in turn is made 30 % softer and 30 % stiffer. Within each band, these changes are ranked
by their effect, with the largest reduction first.

`--limit` also compares the changed build with a limit curve. That table has other columns than the effects, so `--out
effects.csv` writes it to a second file, effects-limit.csv. An HTML page holds both in one file.
"""

from collections.abc import Iterable
from pathlib import Path

import click

from rnbench.cli import options
from rnbench.cli.options import PATH, parse_assignments, parse_scale_factor


@click.command()
@click.argument("model", type=PATH)
@click.option("--build", metavar="NAME", help="The build to start from. By default, the average of the builds.")
@click.option("--scale", "scales", multiple=True, metavar="PART=FACTOR", help='As in "rear damper=0.7". Repeatable.')
@click.option(
    "--part",
    "parts",
    multiple=True,
    metavar="PART=VARIANT",
    help="Fit a variant from the build sheet or a supplier's table, as in strut=soft or mount=new.csv. Repeatable.",
)
@click.option("--set", "settings", multiple=True, metavar="FACTOR=VALUE", help="As in Tyre=B. Repeatable.")
@options.at
@options.limit
@click.option(
    "--out", type=PATH, metavar="FILE", help="Also write the table, as .csv or .parquet, or a page, as .html."
)
@click.option("--spectra", type=PATH, metavar="FILE", help="Write the spectra before and after, as .csv or .parquet.")
@options.plugin
@options.force
def whatif(
    model: Path,
    build: str | None,
    scales: tuple[str, ...],
    parts: tuple[str, ...],
    settings: tuple[str, ...],
    at: tuple[str, ...],
    limit: Path | None,
    out: Path | None,
    spectra: Path | None,
    plugins: tuple[Path, ...],
    force: bool,
) -> None:
    """Predict the effect of changing parts and factors. Without any change, rank every part in each band."""
    from rnbench.decisions.whatif import Variant
    from rnbench.io.limit_files.limit import read_limit
    from rnbench.io.output_rules import Outputs
    from rnbench.reporting.answers.whatif import print_effects, print_limit_comparison
    from rnbench.reporting.console import print_text
    from rnbench.reporting.predictions import table_file

    limit_out = out.with_stem(f"{out.stem}-limit") if out and limit else None
    if spectra:
        _check_distinct(spectra, [out, limit_out])
    typed_scales = parse_assignments("--scale", "PART=FACTOR", scales)
    variant = Variant(
        model,
        {part: parse_scale_factor("--scale", part, text) for part, text in typed_scales.items()},
        part=parse_assignments("--part", "PART=VARIANT", parts),
        build=build,
        set=parse_assignments("--set", "FACTOR=VALUE", settings),
        at=parse_assignments("--at", "CONDITION=VALUE", at),
        plugins=plugins,
    )
    limit_curve = None if limit is None else read_limit(limit, variant.fitted.schema)
    effects = variant.effects()
    comparison = None if limit_curve is None else variant.against(limit_curve)

    files = {}
    if spectra:
        files[spectra] = table_file(variant.spectra(), spectra)
    if out and out.suffix.lower() in (".html", ".htm"):
        files[out] = variant.page(limit_curve).encode()
    elif out:
        files[out] = table_file(effects, out)
        if limit_out and comparison is not None:
            files[limit_out] = table_file(comparison, out)
    # Without --force, this replaces only files that the same command wrote from the same model.
    Outputs("whatif", [model], force).write(files)

    print_effects(variant, effects)
    if limit_curve is not None and comparison is not None:
        print_limit_comparison(variant, limit_curve, comparison)
    # An effect is NaN if the measured builds cannot separate that change from others, or never had it.
    if variant.changes and (spectra or limit) and effects["effect"].isna().any():
        print_text("\nWhere the builds cannot estimate this change, no spectrum or probability is given for it.")
    if files:
        print_text(f"\nWritten: {', '.join(map(str, files))}")


def _check_distinct(spectra: Path, other_outputs: Iterable[Path | None]) -> None:
    if any(path and path.resolve() == spectra.resolve() for path in other_outputs):
        raise click.UsageError(f"--out and --spectra would write the same file, {spectra}. Give each its own.")
