"""Gathers each run's cross-spectra while its file is open, within a limit on their size."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from rnbench.data import Array, Channel, cross_spectra
from rnbench.data.cross_spectra import CrossSpectra
from rnbench.data.measurement_points import is_at
from rnbench.io.campaign import cross_power
from rnbench.io.campaign.cross_power import Taken
from rnbench.io.curves import Curve
from rnbench.io.manifest import Manifest
from rnbench.utils.errors import InputError
from rnbench.utils.names import key, listed

_ALL, _AT_PARTS, _NONE = range(3)  # which channels are kept


class _Recording(NamedTuple):
    """Channels of one run that were recorded together, by their keys."""

    names: list[str]
    own: CrossSpectra  # one row, with the targets among its inputs


class Phases:
    """Of each run it keeps one recording: that with a target, or else with the most channels.

    The choice depends on the channels' names and times alone, never on their values. `channels` holds them by key.
    """

    def __init__(self, manifest: Manifest, channels: Mapping[str, Channel]) -> None:
        self.notes: dict[str, None] = {}
        self._freq, self._channels = manifest.freq, channels
        self._targets = [key(target.name) for target in manifest.target]
        self._at = [name for part in manifest.parts for name in part.at]
        self._kept = _ALL if manifest.keeps_phase else _NONE
        self._runs: dict[str, _Recording] = {}
        self._size, self._had_signals = 0, False

    def add(self, run: str, taken: Sequence[Taken], exported: Sequence[Curve]) -> None:
        """Take in the curves that one file has of a run, and the file's `exported` cross-spectra."""
        if self._kept == _NONE:
            return
        for group in cross_power.together(taken, self._freq):
            self._had_signals |= (are_signals := group[0].curve.kind != "spectrum")
            names = [each.name for each in group]
            if not (are_signals or exported) or len(names) < 2 or not self._is_better(names, run):
                continue
            self._size -= self._runs.pop(run).own.size if run in self._runs else 0
            while self._size + self._count(len(self._wanted(names))) > cross_spectra.MOST_VALUES:
                self._reduce()
            if len(names := self._wanted(names)) < 2:
                continue
            try:
                matrices = cross_power.of_curves([each for each in group if each.name in names], exported, self._freq)
            except InputError as error:
                self.notes[f"Exported cross-spectra were left out, because {error}."] = None
                continue
            self._runs[run] = _Recording(names, CrossSpectra.of([matrices], 1, np.arange(len(names))))
            self._size += self._runs[run].own.size

    def gathered(self, runs: Sequence[str], inputs: Sequence[str]) -> CrossSpectra | None:
        """For these runs, the cross-spectra of those `inputs` that at least half of them recorded together."""
        recordings = [self._runs[run].names if run in self._runs else [] for run in runs]
        counts = Counter(name for names in recordings for name in names)
        places = np.flatnonzero([2 * counts[name] >= len(runs) for name in inputs])
        if not len(places) or (self._targets and all(2 * counts[name] < len(runs) for name in self._targets)):
            if self._had_signals and self._kept != _NONE and inputs and self._targets:
                self.notes["There are no cross-spectra, as most runs have no target recorded with an input."] = None
            return None
        names = [*(inputs[place] for place in places.tolist()), *self._targets]
        if self._size_of(len(runs), len(places)) > cross_spectra.MOST_VALUES:  # a run without any takes room too
            self._reduce()
            return self.gathered(runs, inputs)
        self.notes[f"Kept the cross-spectra of {len(places)} inputs, for transfer paths."] = None
        if self._kept == _ALL and (apart := [self._channels[name].name for name in inputs if name not in names]):
            self.notes[f"These were not recorded with the others, and have no cross-spectra: {listed(apart)}."] = None
        if without := [run for run, own in zip(runs, recordings, strict=True) if not own]:
            self.notes[f"These runs have no cross-spectra: {listed(without)}."] = None
        return CrossSpectra.of(self._matrices(runs, names), len(runs), places)

    def _matrices(self, runs: Sequence[str], names: list[str]) -> Iterator[Array]:
        for run in runs:
            matrices = np.full((len(self._freq), len(names), len(names)), np.nan, dtype=complex)
            if recording := self._runs.pop(run, None):
                alive = [name for name, there in zip(recording.names, recording.own.recorded[0], strict=True) if there]
                places = np.flatnonzero([name in alive for name in names])
                own = np.array([recording.names.index(names[place]) for place in places], dtype=int)
                matrices[:, places[:, None], places] = recording.own.between(0, own)
            yield matrices

    def _is_better(self, names: list[str], run: str) -> bool:
        def worth(names: list[str]) -> tuple[bool, int]:
            inputs = set(names).difference(self._targets)
            return 0 < len(inputs) < len(names), len(inputs)

        return run not in self._runs or worth(self._wanted(names)) > worth(self._runs[run].names)

    def _wanted(self, names: list[str]) -> list[str]:
        if self._kept == _AT_PARTS:
            return [name for name in names if name in self._targets or is_at(self._channels[name], self._at)]
        return names if self._kept == _ALL else []

    def _count(self, channels: int) -> int:
        return cross_spectra.value_count(1, channels, 0, len(self._freq))

    def _size_of(self, runs: int, inputs: int) -> int:
        return cross_spectra.value_count(runs, inputs, len(self._targets), len(self._freq))

    def _reduce(self) -> None:
        """Keep only the channels that load parts or, if that is done or cannot be, none."""
        self._kept = _AT_PARTS if self._kept == _ALL and self._at else _NONE
        outcome = (
            "only those of the channels in the parts' `at` were kept."
            if self._kept == _AT_PARTS
            else "they were left out. Name fewer channels in the parts' `at` or in `channels`, or take a larger step."
        )
        self.notes = {f"The cross-spectra would hold over {cross_spectra.MOST_VALUES:,} values, so {outcome}": None}
        for run, (names, own) in list(self._runs.items()):
            wanted = self._wanted(names)
            self._runs[run] = _Recording(wanted, own.of_inputs(np.flatnonzero(np.isin(names, wanted))))
        self._size = sum(recording.own.size for recording in self._runs.values())
