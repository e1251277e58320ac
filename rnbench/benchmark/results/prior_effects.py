"""Compares each model with itself without prior data, and reads the builds that were saved off the learning curves.

A suite lists the models to compare on one dataset. An entry is one of them, and is identified by the `ENTRY_COLUMNS`:
suite, dataset, model and variant. A suite with prior data has every entry twice: as it was written, and as a twin that
also trains on the data of other vehicles. The twin has another variant, such as "with prior". Both are tested on the
same builds (prototypes) of the new vehicle.

A protocol is a rule for splitting the builds into training and test sets. A learning curve is a model's test RMSE
against its number of training builds. Every RMSE is pooled over the test builds, and is in the microphone's unit.
"""

import numpy as np
import pandas as pd

from rnbench.benchmark.planning.priors import twin_variant
from rnbench.benchmark.results.comparisons import comparisons
from rnbench.benchmark.results.pooling import learning_curves, pooled_test_scores
from rnbench.benchmark.results.tables import ENTRY_COLUMNS, Tables
from rnbench.data import Array

# How the number of builds that a model needs without the prior is known: it was read off its learning curve, it lies
# beyond either end of that curve, or the curve is too flat to read anything off.
ABOUT = "about"
MORE_THAN = "more than"
FEWER_THAN = "fewer than"
UNREADABLE = "unreadable"

# A curve is flat if its error falls by less than this share from its first point to its last. On such a curve, the
# scatter of the errors would move a reading by many builds. The value is a judgement, and was not calibrated.
_MIN_RELATIVE_FALL = 0.1
_ERROR_COLUMNS = ["rmse_without", "rmse_with"]
_PAIR_COLUMNS = ["difference", "ci_low", "ci_high", "verdict", "reason"]
_READING_COLUMNS = ["reading", "builds_without", "builds_saved"]


def prior_effects(results: Tables) -> pd.DataFrame:
    """Return a row for each entry and protocol: its RMSE without and with the prior, and the paired test of the two.

    `Results.prior_effects` describes the columns.
    """
    twins = _twins(results)
    if twins.empty:
        return pd.DataFrame(columns=[*ENTRY_COLUMNS, "protocol", *_ERROR_COLUMNS, *_PAIR_COLUMNS])
    tables = []
    for protocol in results.protocols():
        planned = results.plan.loc[results.plan["protocol"] == protocol.name, ENTRY_COLUMNS]
        errors = pooled_test_scores(results, protocol.name)["rmse"].reset_index()
        table = _with_both_errors(twins.merge(planned).assign(protocol=protocol.name), errors)
        tables.append(table.merge(_paired_verdicts(results, protocol.name), how="left"))
    effects = pd.concat(tables, ignore_index=True).drop(columns="twin")
    return effects.fillna({"verdict": "", "reason": ""})


def prior_curves(results: Tables) -> pd.DataFrame:
    """Return a row for each entry and number of training builds: both errors, and the builds that the prior saves.

    `Results.prior_curves` describes the columns.
    """
    columns = [*ENTRY_COLUMNS, "train_builds", *_ERROR_COLUMNS, *_READING_COLUMNS]
    twins = _twins(results)
    if twins.empty or not (results.folder / "learning.parquet").exists():
        return pd.DataFrame(columns=columns)
    # A number of builds at which a fit failed is left out, because the failed fits may be the worst.
    point = [*ENTRY_COLUMNS, "train_builds"]
    failed = pd.MultiIndex.from_frame(results.learning.loc[results.learning["status"] != "ok", point])
    errors = learning_curves(results)
    errors = errors[~pd.MultiIndex.from_frame(errors[point]).isin(failed)]
    points = _with_both_errors(twins.merge(errors[point]), errors).dropna(subset=_ERROR_COLUMNS)
    rows = []
    for _, curve in points.groupby(ENTRY_COLUMNS, sort=False):
        curve = curve.sort_values("train_builds")
        sizes = curve["train_builds"].to_numpy(float)
        errors_without = curve["rmse_without"].to_numpy()
        for row in curve.to_dict("records"):
            reading, builds = equivalent_builds(sizes, errors_without, row["rmse_with"])
            saved = builds - row["train_builds"]
            rows.append(row | {"reading": reading, "builds_without": builds, "builds_saved": saved})
    return pd.DataFrame(rows, columns=columns)


def equivalent_builds(sizes: Array, errors: Array, error: float) -> tuple[str, float]:
    """Find the number of training builds at which a learning curve reaches an error, by linear interpolation.

    More builds cannot raise the expected error, so the curve is first made monotonic by isotonic regression.

    Args:
        sizes: The numbers of training builds, in increasing order, [points].
        errors: The test error at each of them, [points].
        error: The error to look up.

    Returns:
        How the number is known, such as `ABOUT`, and the number. Nothing is extrapolated: beyond the curve it is the
        nearest end. It is NaN if the curve is `UNREADABLE`.
    """
    from scipy.optimize import isotonic_regression

    falling = isotonic_regression(errors, increasing=False).x
    if falling[-1] >= (1 - _MIN_RELATIVE_FALL) * falling[0]:
        return UNREADABLE, np.nan
    if error < falling[-1]:
        return MORE_THAN, sizes[-1]
    if error > falling[0]:
        return FEWER_THAN, sizes[0]
    # Where the curve has a plateau, the fewest builds that reach the error count.
    after = int(np.argmax(falling <= error))
    segment = [after, max(after - 1, 0)]  # In the order of increasing error, which `interp` needs.
    return ABOUT, float(np.interp(error, falling[segment], sizes[segment]))


def _twins(results: Tables) -> pd.DataFrame:
    """Return the entries that have a twin, with its variant in the column `twin`."""
    plan = results.provenance.plan
    with_prior = {(row.suite, row.model, row.variant) for row in plan if row.prior}
    rows = []
    for row in plan:
        twin = twin_variant(row.variant)
        if (row.suite, row.model, twin) in with_prior:
            rows.append((row.suite, row.dataset, row.model, row.variant, twin))
    # The plan has a row for each entry under each protocol.
    return pd.DataFrame(rows, columns=[*ENTRY_COLUMNS, "twin"]).drop_duplicates()


def _with_both_errors(twins: pd.DataFrame, errors: pd.DataFrame) -> pd.DataFrame:
    """Add the `rmse` in `errors` of each entry and of its twin. The tables are joined on their shared columns."""
    without = errors.rename(columns={"rmse": "rmse_without"})
    with_prior = errors.rename(columns={"rmse": "rmse_with", "variant": "twin"})
    return twins.merge(without, how="left").merge(with_prior, how="left")


def _paired_verdicts(results: Tables, protocol: str) -> pd.DataFrame:
    """Return the comparisons of two variants of one model, from the side of the later one, which may be a twin."""
    pairs = comparisons(results, "rmse", protocol=protocol)
    pairs = pairs[pairs["model_a"] == pairs["model_b"]]
    pairs = pairs.rename(columns={"model_a": "model", "variant_a": "variant", "variant_b": "twin"})
    # In `comparisons`, side a is the variant that the suite lists first, and a twin always follows its entry. The
    # difference there is a minus b, and a verdict of "a" or "b" names the better side.
    pairs = pairs.assign(
        difference=-pairs["difference"].astype(float),
        ci_low=-pairs["ci_high"].astype(float),
        ci_high=-pairs["ci_low"].astype(float),
        verdict=pairs["verdict"].replace({"a": "worse", "b": "better"}),
    )
    return pairs[[*ENTRY_COLUMNS, "twin", *_PAIR_COLUMNS]]
