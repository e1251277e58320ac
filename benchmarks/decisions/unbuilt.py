"""Unbuilt variants against the simulator's truth: `python -m benchmarks.decisions.unbuilt [STUDY]...`"""

import logging
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import click
import numpy as np
import pandas as pd

import rnbench
from benchmarks.decisions.workshop import FURTHER, NAMES, Workshop
from rnbench.benchmark.metrics import rmse
from rnbench.data import Array
from rnbench.surrogate.fitted_model import FittedModel
from rnbench.utils.digests import digest

Row = dict[str, object]
PRESETS = ("paths", "einn")  # with time signals, and with levels alone
THIRD_OCTAVES = (31.5, 40, 50, 63, 80, 100, 125, 160, 200, 250)
ROUNDS, BEYOND = 6, 0.25
RANGE = np.array([0.55, 1.8])  # of the factors on the simulator's random builds


@dataclass
class Team:
    """Fits `auto` on builds of one vehicle. No model is fitted twice: delete the `cache` after changing `fit`."""

    preset: str
    seed: int
    cache: Path

    def __post_init__(self) -> None:
        self.workshop = Workshop(self.preset, self.seed)

    def fit(self, sets: Array, idle: tuple[int, ...] = (), drift: float = 0) -> FittedModel:
        if not (path := self.cache / digest(self.preset, self.seed, sets.round(6).tolist(), idle, drift)).exists():
            rnbench.fit(self.workshop.build(sets, idle, drift)).save(path)
        return rnbench.load_model(path)

    def suggested(self, sets: Array, **asked: object) -> Array:
        """From the first build, and without any that has been built. If that leaves none, the first build again."""
        bounds = dict(zip(NAMES, RANGE / sets[0, :, None], strict=True))  # never past where random builds may lie
        table = rnbench.suggest(self.fit(sets), build="B01", bounds=bounds, **asked)
        new = table.loc[[not note.startswith("the parts of") for note in table["note"]], NAMES]
        return sets[0] * new.to_numpy() if len(new) else sets[:1]

    def gain(self, start: Array, sets: Array) -> Array:
        return self.workshop.levels(sets)[:, -1] - self.workshop.levels(start[None])[0, -1]

    def variants(self, model: FittedModel) -> Iterator[rnbench.Variant]:
        """The further builds, as changes to the first."""
        for own in self.workshop.random(FURTHER) / self.workshop.random(range(1)):
            yield rnbench.Variant(model, dict(zip(NAMES, own, strict=True)), build="B01")

    def error(self, model: FittedModel) -> float:
        parts = _parts_alone(self.workshop.further)
        predicted = rnbench.predict(model, parts).spectra["predicted"].to_numpy().reshape(parts.y.shape)
        return rmse(self.workshop.truth(self.workshop.random(FURTHER)), predicted)


def _parts_alone(data: rnbench.Dataset) -> rnbench.Dataset:
    kept = [each.is_design for each in data.channels]
    channels = [
        rnbench.Channel(each.name, each.quantity, each.unit, each.part) for each in data.channels if each.is_design
    ]
    return data.rebuild(X=data.X[:, kept], channels=channels, cross_spectra=None)


def spectra(team: Team) -> Iterator[Row]:
    """RMSE in dB, beside `auto` trained on the parts alone; how often intervals hold the truth, and a run."""
    workshop = team.workshop
    truth, further = workshop.truth(workshop.random(FURTHER)), _parts_alone(workshop.further)
    for builds in (8, 16):
        model = team.fit(sets := workshop.random(range(builds)))
        alone = rnbench.fit(_parts_alone(workshop.build(sets))).spectra(further)[:, 0]
        table = pd.concat(each.spectra() for each in team.variants(model))
        covers_truth = (table["low"] <= truth.ravel()) & (truth.ravel() <= table["high"])
        runs = rnbench.predict(model, further).spectra
        yield {
            "builds": builds,
            "rmse": team.error(model),
            "parts alone": rmse(truth, alone),
            "answered": table["predicted"].notna().mean(),
            "covers truth": covers_truth[table["predicted"].notna().to_numpy()].mean(),
            "covers run": runs["measured"].between(runs["low"], runs["high"]).mean(),
        }


def idle(team: Team) -> Iterator[Row]:
    """Tables from 16 builds, of which half of the parts do nothing."""
    rng, workshop = np.random.default_rng(team.seed), team.workshop
    unused = tuple(rng.permutation(len(NAMES))[: len(NAMES) // 2].tolist())
    singly = np.vstack([1 + (factor - 1) * np.eye(len(NAMES)) for factor in (0.6, 1.6)])
    singly = np.vstack([np.ones(len(NAMES)), rng.permutation(singly)[:-1]])
    at_random, stiffening = workshop.random(range(16)), workshop.random(range(16))
    stiffening[:, unused[0]] = np.exp(np.linspace(-0.4, 0.4, 16) + rng.normal(0, 0.2, 16))
    plans = {"at random": (at_random, 0), "one at a time": (singly, 0), "along with 1.5 dB of drift": (stiffening, 1.5)}
    for name, (sets, drift) in plans.items():
        table = rnbench.whatif(team.fit(sets, unused, drift))
        start = np.where(np.isin(range(len(NAMES)), unused), 1, np.exp(np.log(sets).mean(axis=0)))
        is_idle, said = table["part"].isin([NAMES[part] for part in unused]), table["verdict"] != "cannot tell"
        true = _true_effects(workshop, start, table).where(~is_idle, 0)
        yield {
            "parts changed": name,
            "blames one": (said & is_idle).any(),
            "found over 0.5 dB": (said & (table["effect"] * true > 0))[true.abs() > 0.5].mean(),
        }


def effects(team: Team) -> Iterator[Row]:
    """The ranking from 20 builds, from the average build and from the first."""
    model = team.fit(sets := team.workshop.random(range(20)))
    for build, start in ((None, np.exp(np.log(sets).mean(axis=0))), ("B01", sets[0])):
        table = rnbench.whatif(model, build=build)
        for band, own in table.assign(true=_true_effects(team.workshop, start, table)).groupby("band", sort=False):
            certain = own["verdict"] != "cannot tell"
            yield {
                "from": build or "average",
                "band": band,
                "right sign if certain": (own["effect"] * own["true"] > 0)[certain].mean(),
                "certain if over 0.5 dB": certain[own["true"].abs() > 0.5].mean(),
                "first choice in best two": own["part"].iloc[0] in own.groupby("part")["true"].min().nsmallest(2),
                "interval covers": own["true"].between(own["low"], own["high"]).mean(),
            }


def _true_effects(workshop: Workshop, start: Array, table: pd.DataFrame) -> "pd.Series[float]":
    changed = start * np.where(np.array(NAMES) == table[["part"]].to_numpy(), table[["factor"]], 1)
    true = workshop.levels(changed) - workshop.levels(start[None])
    return pd.Series(true[np.arange(len(table)), pd.factorize(table["band"])[0]])


def quiet(team: Team) -> Iterator[Row]:
    """The overall level of the first suggestion from 12 builds, if two parts may change, beside the best there is."""
    sets = team.workshop.random(range(12))
    gain, best = team.gain(sets[0], team.suggested(sets, change=2)[:1])[0], team.workshop.best_gain(sets[0], sets, 2)
    yield {"gain": gain, "best": min(gain, best), "share": gain / min(gain, best)}


def passing(team: Team) -> Iterator[Row]:
    """Further builds against limits that lie a little above the training builds' mean, from 12 builds."""
    model, rng = team.fit(team.workshop.random(range(12))), np.random.default_rng(team.seed)
    usual, measured = model.known.Y.mean(axis=0), team.workshop.further.Y
    thirds = pd.DataFrame({"Third octave [Hz]": THIRD_OCTAVES, "Limit [dB(A)]": 0.0})
    thirds["Limit [dB(A)]"] = rnbench.read_limit(thirds, model.schema).levels(usual) + rng.uniform(1.5, 4)
    limits = {
        "bands": dict(zip(model.bands, model.schema.levels(usual)[0] + rng.uniform(0, 2), strict=True)),
        "third octaves": thirds,
        "lines": pd.DataFrame({"Frequency [Hz]": model.schema.freq, "Limit [dB]": usual[0] + rng.uniform(3, 6)}),
    }
    limits = {name: rnbench.read_limit(own, model.schema) for name, own in limits.items()}
    for variant, run in zip(team.variants(model), measured, strict=True):
        for name, limit in limits.items():
            (said,) = variant.against(limit)["probability"]
            if np.isnan(said):
                continue
            passed = (limit.levels(run) <= limit.level).all()
            yield {"limit": name, "said up to": f"{min(said // 0.25 + 1, 4) / 4:.2f}", "said": said, "passed": passed}


def loop(team: Team) -> Iterator[Row]:
    """The overall level of the quietest car found within three changes of the first build, relative to that."""
    first = team.workshop.random(range(1))[0]
    for beyond in (0, BEYOND):
        sets, way = team.workshop.random(range(6)), f"6 random, then suggested, beyond {beyond}"
        for _ in range(ROUNDS):
            sets = np.vstack([sets, team.suggested(sets, change=3, count=2 * ROUNDS, beyond=beyond)[:1]])
            yield {"way": way, "builds": f"{len(sets):2}", "gain": team.gain(first, sets[6:]).min()}
    for builds in (6, 12, 24):
        best = team.suggested(team.workshop.random(range(builds)), change=3)[:1]
        yield {"way": "random, then one suggested", "builds": f"{builds + 1:2}", "gain": team.gain(first, best)[0]}


def learn(team: Team) -> Iterator[Row]:
    """The RMSE of unbuilt spectra in dB, after 6 random builds and some more."""
    first = team.workshop.random(range(6))
    chosen = team.suggested(first, goal="learn", count=ROUNDS)
    for more in (2, ROUNDS):
        own, random = (
            team.error(team.fit(sets))
            for sets in (np.vstack([first, chosen[:more]]), team.workshop.random(range(6 + more)))
        )
        yield {"builds": 6 + more, "suggested": own, "random": random, "better": own < random}


STUDIES = {study.__name__: study for study in (spectra, idle, effects, quiet, passing, loop, learn)}


@click.command(help="\n\n".join(f"{name}: {study.__doc__}" for name, study in STUDIES.items()))
@click.argument("studies", nargs=-1, type=click.Choice(list(STUDIES)), metavar="[STUDY]...")
@click.option("--preset", "presets", multiple=True, type=click.Choice(PRESETS), default=PRESETS)
@click.option("--first-seed", default=1000, help="Seeds under 100 were used in development.")
@click.option("--vehicles", default=20)
@click.option("--cache", type=click.Path(path_type=Path), default=Path(tempfile.gettempdir(), "rnbench-unbuilt"))
def main(studies: tuple[str, ...], presets: tuple[str, ...], first_seed: int, vehicles: int, cache: Path) -> None:
    logging.disable(logging.WARNING)
    teams = [Team(preset, seed, cache) for preset in presets for seed in range(first_seed, first_seed + vehicles)]
    for name in studies or STUDIES:
        table = pd.DataFrame({"preset": team.preset} | row for team in teams for row in STUDIES[name](team))
        by = table.groupby([column for column in table if column == "builds" or isinstance(table[column].iloc[0], str)])
        click.echo(f"{name}: means over {vehicles} simulated vehicles. {STUDIES[name].__doc__}")
        click.echo(by.mean().assign(cases=by.size()).round(3).to_string() + "\n")


if __name__ == "__main__":
    main()
