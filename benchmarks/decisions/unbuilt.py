"""Measure rnbench's answers about designs that have not been built, against the simulator's truth.

Each study fits `auto` on some builds of a simulated vehicle (workshop.py), asks `predict`, `whatif` or `suggest` about
other designs, and scores the answers. A design is one scale factor for each part. The tables are means over vehicles.

    python -m benchmarks.decisions.unbuilt [STUDY]...

A study is a function that yields rows for one vehicle. Its name and docstring are printed with its table. Rows are
grouped by their text columns and by "builds".
"""

import logging
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
import pandas as pd

import rnbench
from benchmarks.decisions.workshop import TEST_BUILDS, Workshop, with_nominal_parts
from rnbench.benchmark.metrics import rmse
from rnbench.data import Array
from rnbench.decisions.whatif import CANNOT_TELL
from rnbench.simulator import CoupledCampaign
from rnbench.surrogate.fitted_model import FittedModel
from rnbench.utils.digests import digest

Row = dict[str, object]
PRESETS = ("coupled", "paths", "einn")  # The first two have time signals, and the last has levels alone.
FIRST_BUILD = "B01"
THIRD_OCTAVES = (31.5, 40, 50, 63, 80, 100, 125, 160, 200, 250)  # centre frequencies in Hz
SCALE_RANGE = np.array([0.55, 1.8])  # of the scale factors in the simulator's random builds
LARGE_EFFECT_DB = 0.5  # true effects above this should be detected
DRIFT_DB = 1.5  # from the first build to the last, in the drifting campaign
LIMITS_OF_EACH_KIND = 2
# For the studies that add suggested builds to random ones.
INITIAL_BUILDS = 6
ADDED_BUILDS = 6
EXTRAPOLATION = 0.25  # how far a suggestion may lie outside the tested range, as a fraction of that range


class Experiment:
    """Fits `auto` on chosen designs of one simulated vehicle, and queries the fitted models.

    Args:
        preset: The simulator's preset.
        seed: Selects the vehicle.
        cache: The folder that keeps every fitted model. Delete it after changing how models are fitted.
    """

    def __init__(self, preset: str, seed: int, cache: Path) -> None:
        self.preset = preset
        self.seed = seed
        self.cache = cache
        self.workshop = Workshop(preset, seed)

    def first_designs(self, count: int) -> Array:
        """Return the designs of the simulator's first random builds, [count, parts]."""
        return self.workshop.random_designs(range(count))

    def fit(self, designs: Array, idle_parts: tuple[int, ...] = (), drift: float = 0) -> FittedModel:
        """Return `auto`, fitted on the dataset that `Workshop.build` gives for these arguments."""
        path = self.cache / digest(self.preset, self.seed, designs.round(6).tolist(), idle_parts, drift)
        if not path.exists():
            rnbench.fit(self.workshop.build(designs, idle_parts, drift)).save(path)
        return rnbench.load_model(path)

    def suggest(self, built: Array, **options: object) -> Array:
        """Return the new designs that `rnbench.suggest` proposes as changes to the first build, best first.

        Designs that are already built are left out. If none remain, the first build's design is returned.
        """
        first = built[0]
        # The suggestions stay where random builds may lie.
        bounds = dict(zip(self.workshop.parts, SCALE_RANGE / first[:, None], strict=True))
        suggestions = rnbench.suggest(self.fit(built), build=FIRST_BUILD, bounds=bounds, **options)
        is_new = [not note.startswith("the parts of") for note in suggestions["note"]]
        if not any(is_new):
            return built[:1]
        return first * suggestions.loc[is_new, self.workshop.parts].to_numpy()

    def test_variants(self, model: FittedModel) -> Iterator[rnbench.Variant]:
        """Yield the designs of the test builds, as changes to the first build."""
        for factors in self.workshop.random_designs(TEST_BUILDS) / self.first_designs(1):
            yield rnbench.Variant(model, dict(zip(self.workshop.parts, factors, strict=True)), build=FIRST_BUILD)

    def true_test_spectra(self) -> Array:
        """Return the test builds' spectra without scatter, in dB, [builds, lines]."""
        return self.workshop.true_spectra(self.workshop.random_designs(TEST_BUILDS))

    def test_rmse(self, model: FittedModel) -> float:
        """Return the RMSE in dB of the test builds' spectra, predicted from design parameters only."""
        test = _design_channels_only(self.workshop.test_runs)
        predicted = rnbench.predict(model, test).spectra["predicted"].to_numpy().reshape(test.y.shape)
        return rmse(self.true_test_spectra(), predicted)


def _design_channels_only(dataset: rnbench.Dataset) -> rnbench.Dataset:
    """Remove the accelerations and cross-spectra, and the parts' references to measurement points."""
    is_design = [channel.is_design for channel in dataset.channels]
    channels = [
        rnbench.Channel(channel.name, channel.quantity, channel.unit, channel.part)
        for channel in dataset.channels
        if channel.is_design
    ]
    return dataset.rebuild(X=dataset.X[:, is_design], channels=channels, cross_spectra=None)


def _average_design(designs: Array) -> Array:
    """Return the geometric mean of each part's scale factors."""
    return np.exp(np.log(designs).mean(axis=0))


def _true_effects(workshop: Workshop, start: Array, answers: pd.DataFrame) -> "pd.Series[float]":
    """Return the true effect in dB for each row of `whatif`'s answers, as a change from the design `start`."""
    is_changed = np.array(workshop.parts) == answers[["part"]].to_numpy()  # [answers, parts]
    designs = start * np.where(is_changed, answers[["factor"]], 1)
    level_changes = workshop.true_levels(designs) - workshop.true_levels(start[None])  # [answers, bands]
    band_index, _ = pd.factorize(answers["band"])  # the answers list the bands in the schema's order
    return pd.Series(level_changes[np.arange(len(answers)), band_index])


def spectra(experiment: Experiment) -> Iterator[Row]:
    """RMSE in dB, beside `auto` trained on the parts alone; how often intervals hold the truth, and a run."""
    truth = experiment.true_test_spectra()
    test = _design_channels_only(experiment.workshop.test_runs)
    for builds in (8, 16):
        designs = experiment.first_designs(builds)
        model = experiment.fit(designs)
        design_only_model = rnbench.fit(_design_channels_only(experiment.workshop.build(designs)))
        lines = pd.concat(variant.spectra() for variant in experiment.test_variants(model))
        is_answered = lines["predicted"].notna().to_numpy()
        covers_truth = (lines["low"] <= truth.ravel()) & (truth.ravel() <= lines["high"])
        runs = rnbench.predict(model, test).spectra
        yield {
            "builds": builds,
            "rmse": experiment.test_rmse(model),
            "parts alone": rmse(truth, design_only_model.spectra(test)[:, 0]),
            "answered": is_answered.mean(),
            "covers truth": covers_truth[is_answered].mean(),
            "covers run": runs["measured"].between(runs["low"], runs["high"]).mean(),
        }


class Plan(NamedTuple):
    """A campaign. The fields are the arguments of `Workshop.build`."""

    designs: Array
    idle_parts: tuple[int, ...] = ()
    drift: float = 0


def _one_at_a_time_designs(part_count: int, builds: int, rng: np.random.Generator) -> Array:
    """Return the nominal design, and then one change at a time: first every part once, then each the other way."""
    factors = np.array([rng.permutation([0.6, 1.6]) for _ in range(part_count)]).T  # [2, parts]
    rounds = [rng.permutation(1 + np.diag(round_factors - 1)) for round_factors in factors]
    nominal = np.ones((1, part_count))
    return np.vstack([nominal, *rounds, nominal])[:builds]


def plans(experiment: Experiment, builds: int) -> dict[str, Plan]:
    """Return the usual campaign, and two hard ones in which half of the parts do nothing."""
    rng = np.random.default_rng(experiment.seed)
    designs = experiment.first_designs(builds)
    part_count = designs.shape[1]
    idle_parts = tuple(rng.permutation(part_count)[: part_count // 2].tolist())
    # One idle part gets stiffer over the campaign, so it is confounded with a drift.
    stiffening = designs.copy()
    stiffening[:, idle_parts[0]] = np.exp(np.linspace(-0.4, 0.4, builds) + rng.normal(0, 0.2, builds))
    return {
        "random": Plan(designs),
        "one at a time": Plan(_one_at_a_time_designs(part_count, builds, rng), idle_parts),
        "drifting": Plan(stiffening, idle_parts, DRIFT_DB),
    }


def _judged_answers(experiment: Experiment, plan: Plan) -> pd.DataFrame:
    """Return the ranking of `whatif` from the first build, with the columns `true` and `is_idle`."""
    workshop = experiment.workshop
    answers = rnbench.whatif(experiment.fit(*plan), build=FIRST_BUILD)
    is_idle = answers["part"].isin([workshop.parts[part] for part in plan.idle_parts + workshop.idle_parts])
    start = with_nominal_parts(plan.designs[0], plan.idle_parts)
    return answers.assign(true=_true_effects(workshop, start, answers).where(~is_idle, 0), is_idle=is_idle)


def effects(experiment: Experiment) -> Iterator[Row]:
    """Each part x 0.7 and x 1.3 from the first build: shares of answers, pooled over the vehicles, and of tables."""
    for builds in (8, 16):
        for name, plan in plans(experiment, builds).items():
            answers = _judged_answers(experiment, plan)
            is_firm = answers["verdict"] != CANNOT_TELL
            has_right_sign = answers["effect"] * answers["true"] > 0
            is_answered = answers["effect"].notna()
            covers = answers["true"].between(answers["low"], answers["high"]).where(is_answered)
            shares = {"answered": is_answered}
            for band in answers["band"].unique():
                shares[f"covers {band.split()[0]}"] = covers.where(answers["band"] == band)
            shares["firm but wrong"] = (~has_right_sign).where(is_firm)
            shares["found"] = (is_firm & has_right_sign).where(answers["true"].abs() > LARGE_EFFECT_DB)
            shares["error"] = (answers["effect"] - answers["true"]).abs()
            group = {"campaign": name, "builds": builds}
            yield from (group | row for row in pd.DataFrame(shares).astype(float).to_dict("records"))
            if answers["is_idle"].any():
                yield group | {"blames idle": float((is_firm & answers["is_idle"]).any())}


def quiet(experiment: Experiment) -> Iterator[Row]:
    """The overall level of the first suggestion from 12 builds, if two parts may change, beside the best there is."""
    designs = experiment.first_designs(12)
    suggestion = experiment.suggest(designs, change=2)[:1]
    (achieved,) = experiment.workshop.overall_changes(designs[0], suggestion)
    best_on_grid = experiment.workshop.best_overall_change(designs[0], designs, changed_parts=2)
    best = min(achieved, best_on_grid)  # the suggestion can beat the coarse grid
    yield {"gain": achieved, "best": best, "share": achieved / best}


def _random_limits(model: FittedModel, rng: np.random.Generator) -> Iterator[tuple[str, rnbench.Limit]]:
    """Draw limit curves of three kinds for the last target, each a little above its mean in the training builds."""
    schema = model.schema
    mean_spectra = np.nanmean(model.known.Y, axis=0)
    seat = {"Seat": schema.targets[-1].name}
    for _ in range(LIMITS_OF_EACH_KIND):
        third_octaves = pd.DataFrame({"Third octave [Hz]": THIRD_OCTAVES, "Limit [dB(A)]": 0.0} | seat)
        mean_third_octaves = rnbench.read_limit(third_octaves, schema).levels(mean_spectra)
        third_octaves["Limit [dB(A)]"] = mean_third_octaves + rng.uniform(1.5, 4)
        bands = pd.DataFrame({"Band": model.bands, "Limit": schema.levels(mean_spectra)[-1] + rng.uniform(0, 2)} | seat)
        lines = pd.DataFrame({"Frequency [Hz]": schema.freq, "Limit [dB]": mean_spectra[-1] + rng.uniform(3, 6)} | seat)
        for kind, table in {"bands": bands, "third octaves": third_octaves, "lines": lines}.items():
            yield kind, rnbench.read_limit(table, schema)


def _reliability_rows(experiment: Experiment, model: FittedModel, measured_runs: Array) -> Iterator[Row]:
    """Yield the predicted probability of meeting each limit, and whether the run of each test build met it."""
    limits = list(_random_limits(model, np.random.default_rng(experiment.seed)))
    for variant, measured in zip(experiment.test_variants(model), measured_runs, strict=True):
        for kind, limit in limits:
            (probability,) = variant.against(limit)["probability"]
            if np.isnan(probability):
                continue
            # Four bins of the predicted probability make a reliability table.
            upper_bin_edge = min(probability // 0.25 + 1, 4) / 4
            yield {
                "limit": kind,
                "said up to": f"{upper_bin_edge:.2f}",
                "said": probability,
                "met": (limit.levels(measured) <= limit.level).all(),
            }


def limits(experiment: Experiment) -> Iterator[Row]:
    """Further builds against limits that lie a little above the training builds' mean."""
    for builds in (8, 16):
        model = experiment.fit(experiment.first_designs(builds))
        for row in _reliability_rows(experiment, model, experiment.workshop.test_runs.Y):
            yield {"builds": builds} | row


def gaps(experiment: Experiment) -> Iterator[Row]:
    """The same from 16 builds of the coupled vehicle, for a second seat that 6 of them lack."""
    if experiment.preset != "coupled":
        return
    campaign = CoupledCampaign(experiment.seed, seats=2)
    data = campaign.dataset(range(16))
    spectra = data.spectra
    spectra[np.random.default_rng(experiment.seed).permutation(16)[:6], -1] = np.nan
    model = rnbench.fit(data.with_spectra(spectra).rebuild())
    yield from _reliability_rows(experiment, model, campaign.dataset(TEST_BUILDS).Y)


def loop(experiment: Experiment) -> Iterator[Row]:
    """The overall level of the quietest car found within three changes of the first build, relative to that."""
    (first,) = experiment.first_designs(1)
    for beyond in (0, EXTRAPOLATION):
        way = f"{INITIAL_BUILDS} random, then suggested, beyond {beyond}"
        designs = experiment.first_designs(INITIAL_BUILDS)
        for _ in range(ADDED_BUILDS):
            # Ask for many suggestions, because those that are already built are dropped.
            suggestions = experiment.suggest(designs, change=3, count=2 * ADDED_BUILDS, beyond=beyond)
            designs = np.vstack([designs, suggestions[:1]])
            changes = experiment.workshop.overall_changes(first, designs[INITIAL_BUILDS:])
            yield {"way": way, "builds": f"{len(designs):2}", "gain": changes.min()}
    for builds in (6, 12, 24):
        suggestions = experiment.suggest(experiment.first_designs(builds), change=3)
        (change,) = experiment.workshop.overall_changes(first, suggestions[:1])
        yield {"way": "random, then one suggested", "builds": f"{builds + 1:2}", "gain": change}


def learn(experiment: Experiment) -> Iterator[Row]:
    """The RMSE of unbuilt spectra in dB, after 6 random builds and some more."""
    initial = experiment.first_designs(INITIAL_BUILDS)
    suggestions = experiment.suggest(initial, goal="learn", count=ADDED_BUILDS)
    for added in (2, ADDED_BUILDS):
        builds = INITIAL_BUILDS + added
        suggested_rmse = experiment.test_rmse(experiment.fit(np.vstack([initial, suggestions[:added]])))
        random_rmse = experiment.test_rmse(experiment.fit(experiment.first_designs(builds)))
        yield {
            "builds": builds,
            "suggested": suggested_rmse,
            "random": random_rmse,
            "better": suggested_rmse < random_rmse,
        }


STUDIES = {study.__name__: study for study in (spectra, effects, quiet, limits, gaps, loop, learn)}


def run_study(name: str, experiments: list[Experiment]) -> pd.DataFrame:
    """Run a study on every vehicle, and average the rows of each group."""
    rows = []
    for experiment in experiments:
        rows += [{"preset": experiment.preset} | row for row in STUDIES[name](experiment)]
    table = pd.DataFrame(rows)
    group_columns = [column for column in table if column == "builds" or isinstance(table[column].iloc[0], str)]
    groups = table.groupby(group_columns)
    return groups.mean().assign(cases=groups.size())


@click.command(help="\n\n".join(f"{name}: {study.__doc__}" for name, study in STUDIES.items()))
@click.argument("studies", nargs=-1, type=click.Choice(list(STUDIES)), metavar="[STUDY]...")
@click.option("--preset", "presets", multiple=True, type=click.Choice(PRESETS), default=PRESETS)
@click.option("--first-seed", default=3000, help="Seeds under 100 were used in development.")
@click.option("--vehicles", default=20)
@click.option("--cache", type=click.Path(path_type=Path), default=Path(tempfile.gettempdir(), "rnbench-unbuilt"))
def main(studies: tuple[str, ...], presets: tuple[str, ...], first_seed: int, vehicles: int, cache: Path) -> None:
    """Print a table for each chosen study."""
    logging.disable(logging.WARNING)
    seeds = range(first_seed, first_seed + vehicles)
    experiments = [Experiment(preset, seed, cache) for preset in presets for seed in seeds]
    for name in studies or STUDIES:
        table = run_study(name, experiments)
        click.echo(f"{name}: means over {vehicles} simulated vehicles. {STUDIES[name].__doc__}")
        click.echo(table.round(3).to_string() + "\n")


if __name__ == "__main__":
    main()
