"""Adds prior data to a suite: every entry gets a twin that is also trained on the data of other vehicles.

A suite lists the models to compare on the new vehicle's data. An entry is one of those models with its settings, and
its variant is the name that tells it from other entries of that model, or "". A twin differs from its entry only in its
variant, such as "with prior" or "wide, with prior". So all tables, verdicts and charts treat it as one more model.

A source is one dataset of prior data, already matched to the new vehicle's: whatever it lacks is NaN. A build is one
prototype, and `block_count` counts the builds that have different parts. A part, such as a bush, is described by tables
of its stiffness or damping at each frequency, or line. A target is a microphone to predict. Cross-spectra hold the
phase between channels, and only the transfer path models use them. A `learner` wraps a model in a common interface.
"""

from collections.abc import Sequence

import numpy as np

from rnbench import registry
from rnbench.data import Dataset
from rnbench.data.splits import FOLDS
from rnbench.fits.prior_data import PriorSource, Source, load_priors
from rnbench.fits.suite import Entry, Suite
from rnbench.models.adapters import learner_for
from rnbench.training.settings import Choice
from rnbench.utils.errors import InputError

_WITH_PRIOR = "with prior"
# Why a transfer path model cannot use a source. Other models can use any source that `_check_shows_effects` passes.
_NEEDS_CROSS_SPECTRA = f"it needs cross-spectra of the new vehicle's sensors and lines, in at least {FOLDS} builds"


def load_sources(sources: Sequence[Source], new: Dataset) -> list[PriorSource]:
    """Load sources and match them to the new vehicle's data, without using any of its values.

    Matching completes a part's missing axes and lines from the new vehicle's mean stiffness or damping tables. That
    mean includes the builds that a benchmark tests on, so flat tables take its place here. They serve as well, because
    the models learn only how a source's builds differ from their own mean.
    """
    if not sources:
        return []
    return load_priors(sources, new.replace(X=np.ones_like(new.X)))


def twin_variant(variant: str) -> str:
    """Return the variant of an entry's twin."""
    return f"{variant}, {_WITH_PRIOR}" if variant else _WITH_PRIOR


def uses_prior(suite: Suite, variant: str) -> bool:
    """Return whether a variant is that of a twin, in a suite that `with_twins` has returned."""
    return bool(suite.prior) and variant.endswith(_WITH_PRIOR)


def with_twins(suite: Suite, priors: Sequence[PriorSource]) -> Suite:
    """Return the suite with a twin after each entry that can use a source. Its `prior` then holds the sources' names.

    The suite's `note`, which is printed with the results, gains a sentence for each model that cannot use every source.

    Raises:
        InputError: No effect of a change can be learnt from a source, no model can use any source, or a variant already
            has a twin's name.
    """
    if not priors:
        return suite.model_copy(update={"prior": []})
    for prior in priors:
        _check_shows_effects(prior)
    entries = []
    notes = []
    for entry in suite.models:
        if entry.variant.endswith(_WITH_PRIOR):
            raise InputError(f"The variant {entry.variant!r} has a name that --prior needs. Rename it.")
        entries.append(entry)
        usable = usable_sources(entry, priors)
        if usable:
            entries.append(entry.model_copy(update={"variant": twin_variant(entry.variant)}))
        if len(usable) < len(priors):
            extent = "uses only some of the prior data" if usable else "was not trained with the prior data"
            notes.append(f"{entry.model} {extent}: {_NEEDS_CROSS_SPECTRA}.")
    if len(entries) == len(suite.models):
        raise InputError(f"{notes[0]} Add another model, or leave out --prior.")
    # On a cluster, a suite is planned a second time, and then has these notes already.
    new_notes = [note for note in dict.fromkeys(notes) if note not in suite.note]
    note = " ".join([suite.note, *new_notes]).strip()
    names = [Choice(name=prior.name) for prior in priors]
    return suite.model_copy(update={"models": entries, "prior": names, "note": note})


def usable_sources(entry: Entry, priors: Sequence[PriorSource]) -> tuple[Dataset, ...]:
    """Return the data of the sources on which an entry's model can be trained for at least one target.

    They are sorted by their content hash, so that the order in which they were given does not change any result.
    Their cross-spectra, which are large, are dropped unless the model uses them.
    """
    learner = learner_for(registry.get(registry.Model, entry.model))
    usable = []
    for prior in sorted(priors, key=lambda prior: prior.dataset.fingerprint):
        targets = range(len(prior.dataset.targets))
        if any(learner.prior_runs(prior.dataset, target) is not None for target in targets):
            usable.append(learner.usable_data(prior.dataset))
    return tuple(usable)


def _check_shows_effects(prior: PriorSource) -> None:
    """Refuse a source from which no model could learn how the noise changes between builds."""
    dataset = prior.dataset
    if dataset.block_count < 2:
        raise InputError(f"The prior {prior.name} has one build, so it shows the effect of no change. Leave it out.")
    # `X` holds the sensors' spectra and the parts' tables, and `covariates` the conditions and design factors.
    if np.isnan(dataset.X).all() and np.isnan(dataset.covariates).all():
        raise InputError(
            f"The prior {prior.name} has no sensor, part, condition or design factor in common with the new data, so "
            "no model can learn from it. Give them the same names in both."
        )
