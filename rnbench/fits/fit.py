"""Defines a fit: the training of one model, with one set of settings, on one split of a dataset.

A `Fit` only describes that work. It does not hold its dataset, but it does hold any prior data, which is that of other
vehicles. Its results are stored under its `key`, by which a repeated or interrupted benchmark finds the finished fits.

A protocol is the rule that divides a dataset's rows into training and test rows, and a split is one such division.
Augmentation adds synthetic training rows. `recipe.learner` is the model, behind the interface that all models share. A
row is one measurement, and cross-spectra hold the phase between its channels.
"""

from dataclasses import dataclass
from functools import cached_property

from rnbench import registry
from rnbench.data import Dataset
from rnbench.fits.early_stopping import DivisionWithStopping, WithEarlyStopping
from rnbench.fits.protocols import ByBuild, Division, Split
from rnbench.models.contract import Recipe, Task
from rnbench.registry.catalogue import EARLY_STOPPING_VERSION, TRANSFER_VERSION
from rnbench.utils.digests import digest


@dataclass(frozen=True)
class Fit:
    """One model with its settings, on one split of a dataset.

    Attributes:
        dataset_fingerprint: The dataset's fingerprint, which is a hash of its content.
        recipe: The model with all its settings resolved.
        split: Which rows train, and which test.
        priors: The datasets of prior data, with the channels and frequencies of the fit's dataset. All their rows
            train, whatever the split.
    """

    dataset_fingerprint: str
    recipe: Recipe
    split: Split
    priors: tuple[Dataset, ...] = ()

    @property
    def prior_key(self) -> tuple[str, ...]:
        """The fingerprint of each dataset of prior data."""
        return tuple(source.fingerprint for source in self.priors)

    @cached_property
    def key(self) -> str:
        """A hash of everything that determines the fit's results."""
        split_fields = dict(vars(self.split))
        protocol_version = registry.get(registry.Protocol, self.split.protocol).version
        if protocol_version > 1:  # Version 1 is implicit, so fits stored under an unchanged protocol keep their keys.
            split_fields["protocol_version"] = protocol_version
        identity: list[object] = [self.dataset_fingerprint, self.recipe.key, split_fields]
        # A version is raised when its code gives other results, so that only the fits that use it are trained again.
        if self.priors:
            identity.append((TRANSFER_VERSION, self.prior_key))
        if self.recipe.settings.early_stopping:
            identity.append(("early stopping", EARLY_STOPPING_VERSION))
        return digest(*identity)

    @property
    def seed(self) -> int:
        """The random seed for training. It is the same for all settings of one model on one split."""
        return self.split.seed_for(self.recipe.name)

    @property
    def protocol(self) -> ByBuild:
        """The object that divides a dataset for this fit, with its augmentation and any early stopping."""
        protocol_class: type[ByBuild] = registry.get(registry.Protocol, self.split.protocol).factory
        protocol = protocol_class(self.split, self.recipe.augmenter, self.recipe.rows)
        if self.recipe.settings.early_stopping:
            return WithEarlyStopping(protocol.split, protocol.augmenter, protocol.rows, base=protocol)
        return protocol

    def task(self, dataset: Dataset) -> Task:
        """Return what the model is given to train on: its training rows, settings and seed."""
        return self.task_from(self.divide(dataset))

    def divide(self, dataset: Dataset) -> Division:
        """Divide a dataset into this fit's training and test rows, without cross-spectra that the model cannot use."""
        return self.protocol.divide(self.recipe.learner.usable_data(dataset))

    def task_from(self, division: Division) -> Task:
        """Return the training task for a result of `divide`, for callers that also need its test rows."""
        stopping = division.stopping if isinstance(division, DivisionWithStopping) else None
        train = division.parts["train"]
        # `scaled_on` holds the rows from which the scaling is computed, and `stopping` those that decide when to stop.
        return Task(self.key, self.recipe, train, division.scaled_on, self.seed, stopping, self.priors)
