"""The report's sections in their order, each with what it says and what fills it."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from rnbench.reporting.html import paths
from rnbench.reporting.html.blocks import Block
from rnbench.reporting.html.report import (
    grids,
    measurements,
    networks,
    pairs,
    papers,
    provenance,
    ranking,
    spectra,
    training,
    transfer,
)
from rnbench.reporting.html.report.views import StudyView


class Outline(NamedTuple):
    """A `Section` to be. One that `needs_details` is left out where a folder holds only its scores."""

    key: str
    title: str
    make: Callable[[StudyView], Iterator[Block]]
    introduction: str
    warning: str = ""
    needs_details: bool = False


SECTIONS = (
    Outline(
        "failures",
        "Failed fits",
        provenance.failures,
        "These fits gave no usable prediction.",
        "Their models' figures rest on the splits that remain, which may flatter them.",
    ),
    Outline(
        "findings",
        "Check the measurements",
        measurements.findings,
        "What the checks found, and what is missing. A missing input is estimated from the training builds, and a "
        "missing target is not scored. A faulty measurement that was kept counts against every model.",
    ),
    Outline(
        "leaderboard",
        "Leaderboard",
        ranking.leaderboards,
        "Root mean squared error (RMSE) on builds that the model never saw: lower is better. Two intervals can overlap "
        "although the difference is real, because a hard build is hard for every model. The verdicts allow for that.",
    ),
    Outline(
        "next",
        "What if the next build is different",
        ranking.next_builds,
        "The leaderboard holds for a next build like those measured. One of a new family, or one measured after all "
        "the others, may be harder to predict. Read the figures for the build that you will ask about.",
    ),
    Outline(
        "pairs",
        "Which differences are real",
        pairs.pairwise,
        "Each pair of models on the same unseen builds, over all lines and at the peaks of the spectrum.",
        "Verdicts allow for the number of pairs. Intervals do not.",
    ),
    Outline(
        "breakdown",
        "By target and condition",
        ranking.breakdowns,
        "The leaderboard pools all targets and conditions. These are its errors on unseen builds for each, with no "
        "verdict.",
    ),
    Outline(
        "spectra",
        "Predicted and measured",
        spectra.predictions,
        "Choose a build, and tick the models to draw. Each prediction comes from the first split that tested that run, "
        "and the lower panel is predicted less measured. A build's name in a table opens its worst spectrum.",
        needs_details=True,
    ),
    Outline(
        "frequency",
        "Error by frequency",
        spectra.by_frequency,
        "Where along the spectrum each model errs, over all its test samples. A model that follows the training mean "
        "at some frequency has learned nothing there.",
        needs_details=True,
    ),
    Outline(
        "peaks",
        "Peak errors",
        spectra.peaks,
        "Errors at the five highest peaks of each measured spectrum. MPE is their mean relative error, and MaxPE each "
        "sample's largest. Left of zero, the model predicts a peak too low.",
        needs_details=True,
    ),
    Outline(
        "learning",
        "Would more builds help",
        training.learning,
        "The same test builds, predicted from ever more training builds. A curve that still falls at its right end "
        "says that another prototype would improve the model; a flat one says that it would not.",
        needs_details=True,
    ),
    Outline(
        "data",
        "The data",
        measurements.data,
        "What the models see. For a car, the properties of its parts and the vibration at its knuckles go in, and the "
        "sound at the driver's ear comes out.",
        needs_details=True,
    ),
    Outline("paths", "Transfer paths", transfer.transfer_paths, paths.INTRODUCTION, paths.UNTESTED, needs_details=True),
    Outline(
        "protocols",
        "The papers' protocol",
        ranking.leaking_protocols,
        "The papers augment their measurements first and split afterwards (`paper`), so they test on blends of the "
        "builds that they trained on. That can make a useless model look perfect. Splitting by build first "
        "(`grouped`) gives the error to expect on the next prototype.",
        "Judge by `grouped`.",
    ),
    Outline(
        "published",
        "The papers' figures",
        papers.published,
        "The published figures are in the tinted rows. Ours follow each of them.",
        "The papers' data is different: their figures are single runs on private vehicles, under the protocol that "
        "leaks, and are not a target.",
    ),
    Outline(
        "networks",
        "The networks at their best",
        networks.at_their_best,
        "Each network as its paper describes it, then as this study improves it: with its data centred as the "
        "baselines have it, or its settings searched on the training builds alone. The verdicts are against its first "
        "row, and against ridge.",
    ),
    Outline(
        "grid",
        "Grid search",
        grids.heat_maps,
        "Every setting that was tried. Darker is better, and a frame marks the settings that were chosen.",
        needs_details=True,
    ),
    Outline(
        "search",
        "Searches",
        grids.searches,
        "How the best error fell as trials were added, averaged over the splits. A curve that still falls at its "
        "right end says that more trials would help. Trials that failed or blew up are not drawn.",
        "These errors made the choice, so they flatter it: the leaderboard has those on unseen builds.",
        needs_details=True,
    ),
    Outline(
        "curves",
        "Training curves",
        training.curves,
        "Means over the splits. The first panel has each network's training loss, and for EINN its MSE term, so that "
        "they compare. A curve that still falls at the last epoch has not finished training. None of this measures "
        "unseen builds.",
        needs_details=True,
    ),
    Outline(
        "gates",
        "AFW gates",
        training.gates,
        "How far the gate of an AFW model opens for each input channel, averaged over lines and test samples. An "
        "untrained gate stands near 0.5.",
        "These are not path contributions: the next layer can undo any of them.",
        needs_details=True,
    ),
    Outline(
        "ablations", "Ablations", pairs.ablations, "One thing changed at a time. Above zero, the change adds error."
    ),
    Outline(
        "cost",
        "Accuracy and training time",
        training.cost,
        "Lower left is better. Networks train many fits at once, and each is charged its share. Times under a "
        "millisecond are drawn at one.",
    ),
    Outline("provenance", "Provenance", provenance.study_record, "What is needed to repeat this study."),
)
