"""Says in words whether prior data helped a benchmark's models, for the terminal, the report and W&B.

Prior data is that of other vehicles or of simulations, and a source is one dataset of it. A suite lists the models to
compare. If it has prior data, each model is trained with and without it, and a paired test gives the `verdict`. A build
is one prototype, a protocol is a rule for splitting the builds, and a variant names a set of a model's settings.

`Results.prior_effects` has a row for each model and protocol. `Results.prior_curves` has one for each model and number
of `train_builds`, with `builds_without`: the number of builds that gives the same error without the prior.
"""

import pandas as pd

from rnbench.benchmark.results.leaderboard import Results
from rnbench.benchmark.results.prior_effects import ABOUT, UNREADABLE
from rnbench.reporting.phrases import join_with_and
from rnbench.utils.names import model_label

NOT_READABLE = "cannot be read off"
READING_NOTE = (
    "The builds needed without the prior are read off each model's learning curve, which is never extrapolated. "
    "They are rough estimates without an interval, and cannot be read off a curve that hardly falls."
)
# What each verdict says about the prior and a list of models.
_STATEMENTS = {
    "better": "The prior lowers the error of {}.",
    "worse": "The prior raises the error of {}.",
    "equivalent": "The prior makes no relevant difference to {}.",
    "undecided": "The test builds do not show whether the prior helps {}.",
}


def prior_sentences(results: Results, suite: str) -> list[str]:
    """Name a suite's sources of prior data, and the models that it helped. The list is empty without prior data."""
    sources = results.provenance.priors.get(suite)
    if not sources:
        return []
    names = [f"{source.name} ({source.builds} {'simulated ' * source.simulated}builds)" for source in sources]
    sentences = [f"The prior data is {join_with_and(names)}. Only the new vehicle's builds are tested."]
    effects = main_effects(results, suite)
    for verdict, statement in _STATEMENTS.items():
        labels = entry_labels(effects[effects["verdict"] == verdict])
        if labels:
            sentences.append(statement.format(join_with_and(labels)))
    return sentences


def main_effects(results: Results, suite: str, protocol: str | None = None) -> pd.DataFrame:
    """Return a suite's `Results.prior_effects` under one protocol, by default its first."""
    effects = results.prior_effects()
    protocol = protocol or results.protocols(suite)[0].name
    return effects[(effects["suite"] == suite) & (effects["protocol"] == protocol)]


def at_half_the_builds(curves: pd.DataFrame) -> pd.DataFrame:
    """Select the point of one suite's `Results.prior_curves` that summarises them, for every model.

    It is the largest number of training builds that is at most half of the largest. The rule does not look at the
    errors, so it cannot pick the most favourable point.
    """
    sizes = curves["train_builds"]
    half = max(sizes.max() / 2, sizes.min())
    chosen_size: float = sizes[sizes <= half].max()
    return curves[sizes == chosen_size]


def builds_needed(curves: pd.DataFrame) -> list[str]:
    """Describe for each row of `Results.prior_curves` how many builds give the same error without the prior."""
    texts = []
    for reading, builds in zip(curves["reading"], curves["builds_without"], strict=True):
        if reading == UNREADABLE or pd.isna(reading):
            texts.append(NOT_READABLE)
        else:
            texts.append(f"{reading} {builds:.1f}" if reading == ABOUT else f"{reading} {builds:.0f}")
    return texts


def entry_labels(table: pd.DataFrame) -> list[str]:
    """Return the label of each row's model and variant."""
    return list(map(model_label, table["model"], table["variant"]))
