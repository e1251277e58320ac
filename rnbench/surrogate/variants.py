"""Variants that have not been built: their band levels, and the spectra that go with those."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.special import softmax

from rnbench.data import Array, Dataset, Schema
from rnbench.data.parts import design_channels, part_channels, part_levels
from rnbench.data.spectra import LOG_POWER_PER_DB, power_sum
from rnbench.surrogate.effects import BandEffects, Designs
from rnbench.surrogate.fitted_model import FittedModel

_STEPS = 3
# Further doubt, as shares of the model's own effect and of how much more the held-out errors change than its own.
_SLOPE_DOUBT, _HELD_OUT_DOUBT = 0.12, 0.7
# A spectrum is brought to its levels by shifting whole bands, and a little by bumps as wide as a share of the lines.
_BUMP_WIDTH, _BUMP_SHARE = 0.03, 0.3
_SLACK = 0.02  # bands that overlap may ask for what no smooth change can give


class Variants:
    """Under the conditions `at`, by their places among the covariates. The `chosen` training runs had those."""

    def __init__(self, fitted: FittedModel, at: Mapping[int, float], chosen: Array) -> None:
        self.fitted, self.at, self.chosen = fitted, at, chosen
        self.average = Designs.average(fitted.history, fitted.schema)
        self._surface, self._predicted = cache(self._fit_surface), dict[tuple[int | None, bytes], Array]()

    def effects(self, start: Designs, designs: Designs) -> tuple[Array, Array]:
        """The changes from the one `start`, `[designs, target_bands]`, and their standard deviations.

        They are those of the `spectra`, unless these would take a user's plugin, or a later model file.
        """
        effects, deviations = self._band_by_band(start, designs)
        if self.fitted.about.built_in and self.fitted.unbuilt:
            effects = np.subtract(*(self.fitted.schema.all_levels(self.spectra(own)) for own in (designs, start)))
        return effects, deviations

    def effect(self, index: int, start: Designs, designs: Designs) -> tuple[Array, Array]:
        """Nearly the same for one of the `target_bands`, which takes no account of the others."""
        target, band = self.fitted.schema.target_bands[index]
        effect, deviation = self.band(index)(start, designs)
        if target not in self.fitted.about.guiding:
            return effect, deviation
        # What the model misses of its own builds is mended. How far to trust it shows only on those it did not see.
        gains = self.fitted.schema.of_target(target).gains(band)
        missed, _ = self._surface(index, False)(start, designs)
        after, before = (power_sum(self._modelled(own)[:, target] + gains) for own in (designs, start))
        doubt = np.hypot(_SLOPE_DOUBT * (after - before), _HELD_OUT_DOUBT * (effect - missed))
        return after - before + missed, np.hypot(deviation, doubt)

    def band(self, index: int) -> BandEffects:
        """Of the band's levels or, if the model guides, of its errors on held-out builds."""
        return self._surface(index, True)

    def samples(self, designs: Designs) -> Dataset:
        """Return the designs as samples with their scaled tables. Their responses are not known."""
        schema, X = self.fitted.schema, self.fitted.training.mean[None].repeat(len(designs), axis=0)
        if designs.build is not None:
            X[:, design_channels(schema)] = self.fitted.history.tables[designs.build]
        shifts = self.fitted.history.centre + designs.parts - part_levels(schema, X[:1])
        for channels, shift in zip(part_channels(schema).values(), shifts.T[..., None], strict=True):
            for index in channels:
                X[:, index] = X[:, index] + shift if schema.channels[index].in_db else X[:, index] * 10 ** (shift / 20)
        covariates = designs.covariates.copy()
        covariates[:, list(self.at)] = list(self.at.values())
        return Dataset.from_arrays({"X": X, "covariates": covariates}, schema)

    def spectra(self, designs: Designs) -> Array:
        """`[designs, targets, lines]`."""
        return np.asarray(self._modelled(designs) + self.corrections(designs))

    def spectra_under(self, designs: Designs, settings: Array) -> Array:
        """`[designs, settings, targets, lines]`, under each of some conditions `settings[settings, covariates]`."""
        each = [replace(designs, covariates=np.where(np.isnan(own), designs.covariates, own)) for own in settings]
        return np.asarray(np.stack(list(map(self._modelled, each)), axis=1) + self.corrections(designs)[:, None])

    def corrections(self, designs: Designs) -> Array:
        """What the model's own spectra lack of each band's `effect`, which allows for drift and for other causes."""
        # The correction depends on the parts' levels alone, so it keeps what the model makes of a table's shape.
        designs = replace(designs, build=None)
        schema, spectra = self.fitted.schema, self._modelled(designs)
        wanted = schema.all_levels(self._modelled(self.average)) + self._band_by_band(self.average, designs)[0]
        target = np.array([index for index, _ in schema.target_bands])
        each = [
            _towards(wanted[:, target == index], own, schema.of_target(index))
            for index, own in enumerate(spectra.swapaxes(0, 1))
        ]
        return np.stack(each, axis=1)

    def _band_by_band(self, start: Designs, designs: Designs) -> Array:
        each = [self.effect(index, start, designs) for index in range(len(self.fitted.schema.target_bands))]
        return np.transpose(each, (1, 2, 0))

    def _fit_surface(self, index: int, held_out: bool) -> BandEffects:
        fitted, levels = self.fitted, self.fitted.history.levels[:, index]
        if guides := fitted.schema.target_bands[index][0] in fitted.about.guiding:
            errors, levels = fitted.for_unbuilt.errors.held_out, np.full(len(levels), np.nan)
            levels[errors.run] = -(errors.levels if held_out else fitted.for_unbuilt.levels)[:, index]
        return BandEffects(fitted.history, fitted.schema, index, self.chosen, levels, guides)

    def _modelled(self, designs: Designs) -> Array:
        """Each design is predicted once, though every band asks."""
        keys = [(designs.build, row.tobytes()) for row in np.hstack([designs.parts, designs.covariates])]
        if new := [row for row, key in enumerate(keys) if key not in self._predicted]:
            spectra = self.fitted.unbuilt_spectra(self.samples(designs.take(new)))
            self._predicted |= zip((keys[row] for row in new), spectra, strict=True)
        return np.array([self._predicted[key] for key in keys])


def _towards(levels: Array, spectra: Array, schema: Schema) -> Array:
    """The smallest smooth change that brings one target's `spectra[rows, lines]` near to `levels[rows, bands]`."""
    gains = np.reshape([schema.gains(band) for band in schema.bands], (-1, len(schema.freq)))
    change = np.zeros_like(spectra)
    inside, width = np.isfinite(gains).astype(float), _BUMP_WIDTH * len(schema.freq)
    for _ in range(_STEPS):
        shares = softmax(((spectra + change)[:, None] + gains) * LOG_POWER_PER_DB, axis=2)
        shapes = shares @ inside.T @ inside + _BUMP_SHARE * width * np.sqrt(2 * np.pi) * gaussian_filter1d(
            shares, width
        )
        missed = levels - schema.levels(spectra + change) + np.vecdot(shares, change[:, None])
        change = (np.linalg.solve(shapes @ shares.mT + _SLACK * np.eye(len(gains)), missed[..., None]).mT @ shapes)[
            :, 0
        ]
    return change
