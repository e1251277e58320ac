"""What `plan` assumes about a vehicle that has not been measured: draws of the posterior's hyperparameters.

The posterior is a Gaussian process of the spectrum as a function of the causes, which are the parts and design factors
of a build (prototype). Its hyperparameters say how curved the response is, how noisy, and how relevant each cause is.
They are held as natural logarithms, [draws, hyperparameters]: those of `PRIORS`, then one relevance for each cause.

A source is earlier data, such as last year's campaign or CAE results. A target is one of its microphones.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from rnbench.data import Array, Dataset
from rnbench.decisions.learning import pooled_prior
from rnbench.io.problems import errors_located_at
from rnbench.surrogate.causes import Causes
from rnbench.surrogate.fitting import fit
from rnbench.surrogate.history import FEWEST_BUILDS
from rnbench.surrogate.posterior.prior import PRIORS
from rnbench.surrogate.target_posteriors import TargetPosterior
from rnbench.utils.errors import InputError
from rnbench.utils.names import find_name, join_names

_DRAWS = 16  # as many as a fitted posterior has. The time for a plan grows in proportion.
# These replace the medians of `PRIORS`, and are typical of the estimates from 32 builds of simulated vehicles. The
# medians describe a straighter response. Measurements correct that in a fit, but a plan has none, and it would put
# every part at the ends of its range. Such plans are worse than random builds.
_TYPICAL = {"linear": 0.1, "curved": 0.55, "interaction": 0.6}
_MAX_TARGETS = 4  # of each source. Each needs its own posterior, and the seats of one car are much alike.


def typical_draws(causes: Causes) -> Array:
    """Draw the relevances from their prior as a Latin hypercube. The other hyperparameters have typical values."""
    mean, sd = pooled_prior(causes).mean_and_sd
    mean[[list(PRIORS).index(name) for name in _TYPICAL]] = np.log(list(_TYPICAL.values()))
    quantiles = ndtri((np.arange(_DRAWS) + 0.5) / _DRAWS)
    normals = np.random.default_rng(0).permuted(np.tile(quantiles[:, None], len(causes.all)), axis=0)
    draws = np.tile(mean, (_DRAWS, 1))
    draws[:, len(PRIORS) :] += sd[len(PRIORS) :] * normals
    return draws


def draws_with_earlier_data(causes: Causes, sources: Sequence[Dataset]) -> tuple[Array, list[str]]:
    """Add as many draws from the posteriors of earlier data to the `typical_draws`.

    The typical draws remain because the new vehicle may differ. A part that did nothing before is still tested.

    Returns:
        The draws, and sentences that say what each source contributes and what cannot be matched.
    """
    typical = typical_draws(causes)
    names = [cause.name for cause in causes.all]
    learnt = []  # the draws from each source
    notes = []
    for source in sources:
        targets = _posteriors_of(source)
        earlier = list(dict.fromkeys(name for target in targets for name in _varied(target)))
        matches = {name: find_name(name, earlier) for name in names}
        matched = {name: earlier[index] for name, index in matches.items() if index is not None}
        if not matched:
            notes.append(
                f"{source.name} is not used, because no name in the parts file matches. "
                f"It varied: {join_names(earlier)}."
            )
            continue
        earlier_names = [matched.get(name) for name in names]
        draws = np.concatenate([_translated(target, earlier_names, typical) for target in targets])
        learnt.append(draws)
        relevance = dict(zip(names, np.median(draws[:, len(PRIORS) :], axis=0), strict=True))
        notes += _describe(source.name, relevance, matched, earlier)
    if not learnt:
        return typical, notes
    # The sources take turns, so that each has the same weight.
    rng = np.random.default_rng(0)
    in_turns = np.stack([rng.permutation(draws)[:_DRAWS] for draws in learnt], axis=1).reshape(-1, typical.shape[1])
    return np.vstack([typical, in_turns[: max(_DRAWS, len(learnt))]]), notes


def _posteriors_of(source: Dataset) -> list[TargetPosterior]:
    """Return the posteriors of a source's first targets."""
    with errors_located_at(f"The earlier data {source.name}"):
        if len(source.builds) < FEWEST_BUILDS:
            raise InputError(
                f"Showing which parts matter takes {FEWEST_BUILDS} builds, and it has {len(source.builds)}. "
                "Plan without it."
            )
        # The Gaussian process needs neither cross-spectra nor a fitted model, so the quickest one serves.
        fitted = fit(source.rebuild(cross_spectra=None), "mean")
        if fitted.history.is_empty:  # The model has kept no builds to compute a posterior from.
            reason = (
                fitted.about.unanswerable or "It needs levels in dB, and builds with known parts or design factors."
            )
            raise InputError(f"It cannot show which parts matter. {reason}")
        all_runs = np.ones(len(fitted.history.build), dtype=bool)
        targets = range(len(fitted.schema.targets))[:_MAX_TARGETS]
        return [TargetPosterior.of(fitted, target, all_runs) for target in targets]


def _varied(target: TargetPosterior) -> dict[str, int]:
    """Return the index among the causes of each part and design factor that differs between the builds, by name."""
    causes = enumerate(target.causes.all)
    return {cause.name: index for index, cause in causes if cause.kind != "condition" and np.ptp(cause.tested) > 0}


def _translated(target: TargetPosterior, earlier_names: list[str | None], typical: Array) -> Array:
    """Return an earlier posterior's draws for the plan's causes.

    Args:
        target: The posterior of one target of a source.
        earlier_names: The name that each of the plan's causes has in the source, or None if it has no match.
        typical: The `typical_draws`. A cause without a match keeps these relevances, about the mean of the source's.
    """
    shared, relevances = np.hsplit(target.posterior.hyperparameters.draws, [len(PRIORS)])
    # The prior divides the relevances by the number of causes, which is different in the plan.
    relevances = relevances + np.log(len(earlier_names) / relevances.shape[1])
    translated = np.resize(typical[:, len(PRIORS) :], (len(shared), len(earlier_names))) + relevances.mean()
    varied = _varied(target)
    for column, name in enumerate(earlier_names):
        if name in varied:
            translated[:, column] = relevances[:, varied[name]]
    return np.hstack([shared, translated])


def _describe(label: str, relevance: dict[str, float], matched: dict[str, str], earlier: list[str]) -> list[str]:
    """Say which of the plan's causes a source knows, by falling relevance, and name what has no match on each side.

    Args:
        label: The source's name.
        relevance: The median logarithm of the relevance of each of the plan's causes, by its name.
        matched: The source's name for each of those that it has.
        earlier: The names of all that the source varied.
    """
    ranked = sorted(matched, key=lambda name: -relevance[name])
    sentences = [f"The plan uses {label}. From the most relevant there to the least, it has: {', '.join(ranked)}."]
    unknown = [name for name in relevance if name not in matched]
    if unknown:
        sentences.append(f"{label} did not vary these, or has other names for them: {', '.join(unknown)}.")
    unused = [name for name in earlier if name not in matched.values()]
    if unused:
        sentences.append(f"{label} also varied these, which the plan does not: {', '.join(unused)}.")
    return sentences
