"""The search of `suggest --goal learn`, compared with trying every design for every draw of every microphone."""

from itertools import product

import numpy as np
import pytest

import rnbench
from rnbench.decisions.learning import AverageVariance, most_informative
from rnbench.surrogate.designs import Designs
from rnbench.surrogate.target_posteriors import TargetPosterior
from tests.messy import PARTS, SEATS, campaign

CHANGES_DB = np.array([-4.0, -2.0, 2.0, 4.0])


def posteriors_and_start(data):
    model = rnbench.fit(data, "mean")
    all_runs = np.ones(len(model.history.build), dtype=bool)
    targets = [TargetPosterior.of(model, seat, all_runs) for seat in range(len(SEATS))]
    return targets, Designs.average(model.history, model.schema)


@pytest.mark.parametrize("max_size", [2, 3])
@pytest.mark.parametrize("builds_without_rear_seat", [0, 4])
def test_the_search_is_nearly_as_good_as_trying_everything(max_size, builds_without_rear_seat):
    data = campaign(builds=10, speeds=(50,), roads=("rough",))
    spectra = data.spectra
    spectra[:builds_without_rear_seat, -1] = np.nan
    targets, start = posteriors_and_start(data.with_spectra(spectra).rebuild())
    every = np.array(list(product([0, *CHANGES_DB], repeat=len(PARTS))))
    reductions = np.zeros(len(every))
    for target in targets:
        points = target.causes.points(start.changed(every))
        criterion = AverageVariance(target.causes, target.posterior.hyperparameters.draws, points)
        criterion.add_builds(target.causes.tested)
        reductions += criterion.reductions(points)

    (chosen,) = most_informative(targets, start, [CHANGES_DB] * len(PARTS), max_size, count=1)
    assert np.count_nonzero(chosen) <= max_size
    best = reductions[np.count_nonzero(every, axis=1) <= max_size].max()
    assert reductions[(every == chosen).all(axis=1)].item() > 0.9 * best


def test_every_suggestion_changes_a_part_that_may_change():
    targets, start = posteriors_and_start(campaign(builds=10, speeds=(50,)))
    chosen = most_informative(targets, start, [np.empty(0), np.array([3.0]), np.empty(0)], len(PARTS), count=4)
    assert chosen.tolist() == [[0, 3, 0]] * 4
