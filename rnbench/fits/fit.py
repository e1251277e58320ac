"""A fit: one model with one setting on one split."""

from dataclasses import dataclass
from functools import cached_property, partial

from rnbench import registry
from rnbench.data import Dataset
from rnbench.fits.early_stopping import DivisionWithStopping, WithStopping
from rnbench.fits.protocols import ByBuild, Division, Split
from rnbench.models.contract import Recipe, Task
from rnbench.preprocessing.augmentation import Augmenter
from rnbench.utils.digests import digest


@dataclass(frozen=True)
class Fit:
    data: str  # the dataset's fingerprint
    recipe: Recipe
    split: Split

    @cached_property
    def key(self) -> str:
        split = dict(vars(self.split))
        protocol_version = registry.get(registry.Protocol, self.split.protocol).version
        if protocol_version > 1:  # Version 1 is implicit, so fits stored under an unchanged protocol keep their keys.
            split["protocol_version"] = protocol_version
        return digest(self.data, self.recipe.key, split)

    @property
    def seed(self) -> int:
        return self.split.seed_for(self.recipe.name)

    @property
    def protocol(self) -> ByBuild:
        """Its protocol, set up to divide samples for this fit."""
        choice = self.recipe.settings.augmentation
        mix = None if choice.name == "none" else partial(self.recipe.augmentation.factory, **choice.options)
        kind: type[ByBuild] = registry.get(registry.Protocol, self.split.protocol).factory
        whole = kind(self.split, Augmenter(mix), self.recipe.rows)
        if self.recipe.settings.early_stopping:
            return WithStopping(whole.split, whole.augmenter, whole.rows, whole)
        return whole

    def task(self, samples: Dataset) -> Task:
        """What its learner is given of the dataset."""
        return self.task_from(self.divide(samples))

    def divide(self, samples: Dataset) -> Division:
        return self.protocol.divide(self.recipe.learner.shown(samples))

    def task_from(self, division: Division) -> Task:
        stopping = division.stopping if isinstance(division, DivisionWithStopping) else None
        return Task(self.key, self.recipe, division.parts["train"], division.scaled_on, self.seed, stopping)
