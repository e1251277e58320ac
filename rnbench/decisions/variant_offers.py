"""Lets `suggest` choose among the named variants of a component, such as a soft and a hard top mount.

A component's stiffness and damping count as two parts, and a variant replaces both, with its tables in all axes. The
search works with combinations, which have one change in dB for each part. So each variant is entered as a change of one
part of its component. That is the leading part: the one whose level differs most between the variants. A part's level
is the mean of its tables in dB. The designs that are evaluated have the whole variant.

The changes apply to a start, which is one build (prototype) or the average of the builds.
"""

from dataclasses import dataclass

import numpy as np

from rnbench.data import Array
from rnbench.decisions.part_options import SAME_LEVEL_DB, is_within
from rnbench.decisions.real_parts import PartCatalogue, RealPart
from rnbench.surrogate.designs import Designs
from rnbench.surrogate.fitted_model import FittedModel

_MAX_OFFERS = 12  # for one component. The search time grows in proportion.
# Variants are told apart by their changes, which differ by at least this even if their levels are equal.
_TIE_BREAK_DB = 1e-9


@dataclass(frozen=True)
class _Offer:
    """A variant, and how it appears in a combination.

    Attributes:
        variant: The variant.
        leading_part: The index of its component's leading part.
        change: The change of that part in dB that stands for the variant.
        differs: Whether each of the variant's parts differs from that of the start, [its parts].
    """

    variant: RealPart
    leading_part: int
    change: float
    differs: Array


def components_with_variants(fitted: FittedModel) -> list[str]:
    """Return the components of which the builds had at least two named variants."""
    if not fitted.has_spectra:  # An old model file kept too little to predict whole tables.
        return []
    return [component for component, names in fitted.about.variants.items() if len(set(names) - {""}) > 1]


class VariantOffers:
    """The named variants that could replace the parts of one starting design."""

    def __init__(self, fitted: FittedModel, start: Designs) -> None:
        self._fitted = fitted
        self._start = start
        self._offers_by_component: dict[str, list[_Offer]] = {}
        catalogue = PartCatalogue(fitted)
        for component in components_with_variants(fitted):
            variants = catalogue.named_variants(component)
            if not variants:
                continue
            parts = catalogue.parts_of[component]
            leading = int(np.ptp([variant.levels for variant in variants], axis=0).argmax())
            self._offers_by_component[component] = [
                _Offer(
                    variant,
                    parts[leading],
                    change=variant.levels[leading] - start.parts[0, parts[leading]] + number * _TIE_BREAK_DB,
                    differs=catalogue.distances(variant, start.build) > SAME_LEVEL_DB,
                )
                for number, variant in enumerate(variants, start=1)
            ]

    def allowed_changes(self, bounds: Array) -> dict[int, Array]:
        """Return the changes in dB to try, by the index of each part of the components that have variants.

        `bounds` has the lowest and highest allowed change of all parts in dB, [parts, 2]. Both are zero for a part that
        the user holds as it is. Only a leading part gets any changes.
        """
        allowed: dict[int, Array] = {}
        for offers in self._offers_by_component.values():
            parts = offers[0].variant.parts
            is_held = ~bounds[parts].any(axis=1)
            changes = []
            for offer in offers:
                may_differ = is_within(offer.variant.levels - self._start.parts[0, parts], *bounds[parts].T) & ~is_held
                if offer.differs.any() and may_differ[offer.differs].all():
                    changes.append(offer.change)
            # Of very many variants, an even selection from the softest to the stiffest is tried.
            ranks = np.linspace(0, len(changes) - 1, min(len(changes), _MAX_OFFERS)).round().astype(int)
            allowed |= {part: np.empty(0) for part in parts}
            allowed[offers[0].leading_part] = np.sort(changes)[ranks]
        return allowed

    def designs(self, combinations: Array) -> Designs:
        """Return the start after each of some combinations, [combinations, parts]."""
        designs = self._start.changed(combinations)
        for offer in self._offers:
            designs = offer.variant.fitted_to(designs, combinations[:, offer.leading_part] == offer.change)
        return designs

    def names(self, combination: Array) -> dict[str, str]:
        """Return the variant that each component with variants has after a combination, or "" if unknown."""
        names = dict.fromkeys(self._offers_by_component, "")
        for component in names:
            if self._start.build is not None and not combination[list(self.parts_of([component]))].any():
                names[component] = self._fitted.about.variants[component][self._start.build]
        chosen = [offer.variant for offer in self._offers if combination[offer.leading_part] == offer.change]
        return names | {variant.component: variant.name for variant in chosen}

    def parts_of(self, components: list[str]) -> set[int]:
        """Return the indices of the parts of some components that have variants."""
        return {part for component in components for part in self._offers_by_component[component][0].variant.parts}

    @property
    def _offers(self) -> list[_Offer]:
        return [offer for offers in self._offers_by_component.values() for offer in offers]
