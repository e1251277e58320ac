"""The outline of the report: its sections in order, each with its fixed texts and the function that fills it.

A study is one benchmark run, and a block is one element of the page, such as a table or a chart. The texts use the
field's words: a build is one prototype of the vehicle, and a target is a predicted channel, usually a microphone. AFW
(adaptive feature weighting) and EINN (empirical-informed neural network) are the models of the two papers that rnbench
reproduces. `grouped` and `paper` are protocols, which are rules for splitting the data.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from rnbench.reporting.html import paths
from rnbench.reporting.html.blocks import Block
from rnbench.reporting.html.report import (
    ablations,
    comparisons,
    grids,
    measurements,
    networks,
    prediction_errors,
    priors,
    provenance,
    published,
    ranking,
    spectra,
    training,
    transfer_paths,
)
from rnbench.reporting.html.report.views import StudyView


class SectionOutline(NamedTuple):
    """What is needed to make a `Section` of the report.

    Attributes:
        anchor: The HTML id that links point to.
        title: The heading.
        make_blocks: Yields the content for a study. If it yields nothing, the section is left out.
        introduction: The paragraph below the heading.
        warning: Follows the introduction in bold, and is added to each table that is exported from the section.
        needs_details: Whether the section needs more than the scores, such as predictions or training curves. It is
            left out if the results folder lacks those files.
    """

    anchor: str
    title: str
    make_blocks: Callable[[StudyView], Iterator[Block]]
    introduction: str
    warning: str = ""
    needs_details: bool = False


SECTIONS = (
    SectionOutline(
        "failures",
        "Failed fits",
        provenance.failure_blocks,
        "These fits gave no usable prediction.",
        "Their models' figures rest on the splits that remain, which may flatter them.",
    ),
    SectionOutline(
        "findings",
        "Check the measurements",
        measurements.finding_blocks,
        "What the checks found, and what is missing. A missing input is estimated from the training builds, and a "
        "missing target is not scored. A faulty measurement that was kept counts against every model.",
    ),
    SectionOutline(
        "leaderboard",
        "Leaderboard",
        ranking.leaderboard_blocks,
        "Root mean squared error (RMSE) on builds that the model never saw: lower is better. Two intervals can overlap "
        "although the difference is real, because a hard build is hard for every model. The verdicts allow for that.",
    ),
    SectionOutline(
        "prior",
        "Does the prior data help",
        priors.prior_blocks,
        "Each model is trained twice, with and without the data of other vehicles, and is tested on the same builds of "
        "the new vehicle. A network is pre-trained on the prior data and then fine-tuned. Any other model is combined "
        "with a model of each source, with weights from a cross-validation of its training builds.",
    ),
    SectionOutline(
        "next",
        "What if the next build is different",
        ranking.next_build_blocks,
        "The leaderboard holds for a next build like those measured. One of a new family, or one measured after all "
        "the others, may be harder to predict. Read the figures for the build that you will ask about.",
    ),
    SectionOutline(
        "pairs",
        "Which differences are real",
        comparisons.pairwise_blocks,
        "Each pair of models on the same unseen builds, over all lines and at the peaks of the spectrum.",
        "Verdicts allow for the number of pairs. Intervals do not.",
    ),
    SectionOutline(
        "breakdown",
        "By target and condition",
        ranking.breakdown_blocks,
        "The leaderboard pools all targets and conditions. These are its errors on unseen builds for each, with no "
        "verdict.",
    ),
    SectionOutline(
        "spectra",
        "Predicted and measured",
        spectra.predicted_spectra_blocks,
        "Choose a build, and tick the models to draw. Each prediction comes from the first split that tested that run, "
        "and the lower panel is predicted less measured. A build's name in a table opens its worst spectrum.",
        needs_details=True,
    ),
    SectionOutline(
        "frequency",
        "Error by frequency",
        prediction_errors.frequency_error_blocks,
        "Where along the spectrum each model errs, over all its test samples. A model that follows the training mean "
        "at some frequency has learned nothing there.",
        needs_details=True,
    ),
    SectionOutline(
        "peaks",
        "Peak errors",
        prediction_errors.peak_error_blocks,
        "Errors at the five highest peaks of each measured spectrum. MPE is their mean relative error, and MaxPE each "
        "sample's largest. Left of zero, the model predicts a peak too low.",
        needs_details=True,
    ),
    SectionOutline(
        "learning",
        "Would more builds help",
        training.learning_curve_blocks,
        "The same test builds, predicted from ever more training builds. A curve that still falls at its right end "
        "says that another prototype would improve the model; a flat one says that it would not.",
        needs_details=True,
    ),
    SectionOutline(
        "data",
        "The data",
        measurements.dataset_blocks,
        "What the models see. For a car, the properties of its parts and the vibration at its knuckles go in, and the "
        "sound at the driver's ear comes out.",
        needs_details=True,
    ),
    SectionOutline(
        "paths",
        "Transfer paths",
        transfer_paths.transfer_path_blocks,
        paths.INTRODUCTION,
        paths.UNTESTED,
        needs_details=True,
    ),
    SectionOutline(
        "protocols",
        "The papers' protocol",
        ranking.leakage_blocks,
        "The papers augment their measurements first and split afterwards (`paper`), so they test on blends of the "
        "builds that they trained on. That can make a useless model look perfect. Splitting by build first "
        "(`grouped`) gives the error to expect on the next prototype.",
        "Judge by `grouped`.",
    ),
    SectionOutline(
        "published",
        "The papers' figures",
        published.published_result_blocks,
        "The published figures are in the tinted rows. Ours follow each of them.",
        "The papers' data is different: their figures are single runs on private vehicles, under the protocol that "
        "leaks, and are not a target.",
    ),
    SectionOutline(
        "networks",
        "The networks at their best",
        networks.network_version_blocks,
        "Each network as its paper describes it, then as this study improves it: with its data centred as the "
        "baselines have it, or its settings searched on the training builds alone. The verdicts are against its first "
        "row, and against ridge.",
    ),
    SectionOutline(
        "grid",
        "Grid search",
        grids.grid_search_blocks,
        "Every setting that was tried. Darker is better, and a frame marks the settings that were chosen.",
        needs_details=True,
    ),
    SectionOutline(
        "search",
        "Searches",
        grids.search_blocks,
        "How the best error fell as trials were added, averaged over the splits. A curve that still falls at its "
        "right end says that more trials would help. Trials that failed or blew up are not drawn.",
        "These errors made the choice, so they flatter it: the leaderboard has those on unseen builds.",
        needs_details=True,
    ),
    SectionOutline(
        "curves",
        "Training curves",
        training.training_curve_blocks,
        "Means over the splits. The first panel has each network's training loss, and for EINN its MSE term, so that "
        "they compare. A curve that still falls at the last epoch has not finished training. None of this measures "
        "unseen builds.",
        needs_details=True,
    ),
    SectionOutline(
        "gates",
        "AFW gates",
        training.gate_blocks,
        "How far the gate of an AFW model opens for each input channel, averaged over lines and test samples. An "
        "untrained gate stands near 0.5.",
        "These are not path contributions: the next layer can undo any of them.",
        needs_details=True,
    ),
    SectionOutline(
        "ablations",
        "Ablations",
        ablations.ablation_blocks,
        "One thing changed at a time. Above zero, the change adds error.",
    ),
    SectionOutline(
        "cost",
        "Accuracy and training time",
        training.cost_blocks,
        "Lower left is better. Networks train many fits at once, and each is charged its share. Times under a "
        "millisecond are drawn at one.",
    ),
    SectionOutline("provenance", "Provenance", provenance.provenance_blocks, "What is needed to repeat this study."),
)
