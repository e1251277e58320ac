"""Answers of the default model must not depend on how the same measurements are written down."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import rnbench
from tests.messy import PARTS, campaign

SEEDS = [0, 1]
WORDS = ["oak", "fir", "elm", "ash", "yew", "box", "bay", "fig", "gum", "ivy", "teak", "pine"]


def measured(seed):
    """Twelve builds with names that carry no order, at two speeds and two seats."""
    data = campaign(seed, builds=len(WORDS), roads=("rough",))
    return data.rebuild(group=np.repeat(WORDS, 2), sample=[f"run {row}" for row in range(len(data))])


def answers(data):
    """What each command says, in an order that is independent of the data's."""
    model = rnbench.fit(data)
    start = data.group[list(data.sample).index("run 0")]
    effects = rnbench.whatif(model, build=start).sort_values(["target", "band", "part", "factor"])
    variant = rnbench.Variant(model, {"bush": 0.8}, build=start)
    spectra = variant.spectra().sort_values(["target", "freq"])
    margins = variant.against({"rumble": 68}).sort_values(["target", "speed"])
    predictions = rnbench.predict(model, data).levels.sort_values(["sample", "target", "band"])
    suggestions = rnbench.suggest(model, build=start, change=2, count=2)
    assert len(suggestions) and (effects["verdict"] != "cannot tell").any()
    return {
        "errors": model.errors.sort_index(),
        "effects": effects[["effect", "low", "high"]],
        "spectra": spectra[["start", "predicted", "low", "high"]],
        "margins": margins[["margin"]],
        "predictions": predictions[["predicted", "low", "high"]],
        "suggestions": suggestions[[*PARTS, "effect", "low", "high"]],
    }


@cache
def reference_answers(seed):
    return answers(measured(seed))


def shuffled_rows(data, rng):
    return data.take(rng.permutation(len(data))).rebuild()


def shuffled_channels(data, rng):
    order = rng.permutation(len(data.channels))
    return data.rebuild(X=data.X[:, order], channels=[data.channels[index] for index in order])


def reversed_targets(data, rng):
    return data.rebuild(y=data.Y[:, ::-1], target=data.targets[::-1])


def other_names(data, rng):
    """The builds are named after a rate, and the tyre brands change places in the alphabet."""
    rates = rng.choice(np.arange(100, 900), len(WORDS), replace=False)
    tyres = [{"A": "winter", "B": "summer"}[tyre] for tyre in data.factors["Tyre"]]
    return data.rebuild(group=[f"strut {rate}" for rate in rates.repeat(2)], factors=data.factors | {"Tyre": tyres})


def in_newtons_per_millimetre(data, rng=None, unit="N/mm"):
    X = data.X.copy()
    X[:, :3] = 10 ** (X[:, :3] / 20) / 1000
    channels = [replace(channel, unit=unit) if channel.is_design else channel for channel in data.channels]
    return data.rebuild(X=X, channels=channels)


def in_other_decibels(data, rng=None):
    X = data.X.copy()
    X[:, :3] -= 60
    channels = [replace(channel, unit="dB re 1 N/mm") if channel.is_design else channel for channel in data.channels]
    return data.rebuild(X=X, channels=channels)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    "rewrite",
    [shuffled_rows, shuffled_channels, reversed_targets, other_names, in_newtons_per_millimetre, in_other_decibels],
)
def test_answers_do_not_depend_on_how_the_data_is_written(rewrite, seed):
    rewritten = answers(rewrite(measured(seed), np.random.default_rng(seed)))
    for name, expected in reference_answers(seed).items():
        np.testing.assert_allclose(rewritten[name], expected, atol=1e-3, err_msg=name)


@pytest.mark.parametrize("fitted_on", [lambda data: data, in_newtons_per_millimetre, in_other_decibels])
def test_a_model_predicts_from_stiffness_in_any_known_unit(fitted_on, tmp_path):
    rnbench.fit(fitted_on(measured(0)), "ridge", out=tmp_path / "model")
    new = campaign(1, builds=3, roads=("rough",))
    expected = rnbench.predict(rnbench.fit(measured(0), "ridge"), new).spectra["predicted"]
    for data in (new, in_newtons_per_millimetre(new), in_other_decibels(new)):
        np.testing.assert_allclose(rnbench.predict(tmp_path / "model", data).spectra["predicted"], expected, atol=1e-6)


def test_a_table_without_a_unit_is_in_the_unit_that_the_model_was_given():
    model = rnbench.fit(in_newtons_per_millimetre(measured(0)), "ridge")
    new = campaign(1, builds=3, roads=("rough",))
    unlabelled = rnbench.predict(model, in_newtons_per_millimetre(new, unit=""))
    np.testing.assert_allclose(unlabelled.spectra["predicted"], rnbench.predict(model, new).spectra["predicted"])
