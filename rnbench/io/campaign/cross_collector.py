"""Collects the cross-spectra of each run while its file is in memory, within a limit on their total size.

Cross-spectra exist only between channels that were recorded together. Such a set of channels is called a recording
here, and one recording is kept for each run. The size grows with the square of the number of channels. If it passes
the limit, only the targets (the channels to predict) and the channels that load parts are kept, and after that none.

A run is one measurement of a vehicle, and a line is one frequency. The inputs are the measured channels that are not
targets. The manifest is the YAML file that describes the campaign. There, the `at` of a part (such as a mount) names
the channels whose motion loads it.

A channel's key is its `normalise_name`, which ignores case and spacing. `rnbench.io.campaign.cross_power` computes the
matrices. `CrossSpectra` stores them as complex coherencies, S_ab / sqrt(S_aa S_bb), and its `size` counts these.

A curve is one signal, spectrum or column of a file. A cross-spectrum holds the relative phase of two channels at each
line. It is computed from time signals, or else is "exported": the measurement software has written it into the file.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from rnbench.data import Array, Channel, cross_spectra
from rnbench.data.cross_spectra import CrossSpectra
from rnbench.data.measurement_points import is_at
from rnbench.io.campaign.cross_power import ChannelCurve, cross_spectral_matrices, simultaneous_groups
from rnbench.io.curves import Curve
from rnbench.io.manifest import Manifest
from rnbench.utils.errors import InputError
from rnbench.utils.names import join_names, normalise_name


class _Scope(Enum):
    """Which channels keep their cross-spectra."""

    ALL = auto()
    TARGETS_AND_PART_LOADS = auto()  # the targets, and the channels that the parts' `at` name
    NONE = auto()


class _Recording(NamedTuple):
    """The channels of one run that were recorded together."""

    channel_keys: list[str]
    cross_spectra: CrossSpectra  # It has one run, and treats every channel as an input, targets included.


class CrossSpectraCollector:
    """Keeps one recording of each run: the one with a target, or else the one with the most inputs.

    The choice depends only on the channels' names and times, never on their values.

    Args:
        manifest: The campaign's manifest.
        channels: The channels by key. The caller adds to this mapping as it reads files.

    Attributes:
        notes: Sentences for the user on what was kept and what was left out. The dict serves as an ordered set.
    """

    def __init__(self, manifest: Manifest, channels: Mapping[str, Channel]) -> None:
        self.notes: dict[str, None] = {}
        self._freq = manifest.freq
        self._channels = channels
        self._target_keys = [normalise_name(target.name) for target in manifest.target]
        self._part_loads = [name for part in manifest.parts for name in part.at]
        self._scope = _Scope.ALL if manifest.keeps_cross_spectra else _Scope.NONE
        self._recordings: dict[str, _Recording] = {}  # by the name of the run
        self._value_count = 0  # in all recordings
        self._has_seen_signals = False  # Without time signals, the user expects no cross-spectra and gets no note.

    def add(self, run_name: str, channels: Sequence[ChannelCurve], exported: Sequence[Curve]) -> None:
        """Consider the curves that one file holds of a run, together with the file's `exported` cross-spectra."""
        if self._scope == _Scope.NONE:
            return
        for group in simultaneous_groups(channels, self._freq):
            are_signals = group[0].curve.kind != "spectrum"
            self._has_seen_signals |= are_signals
            # The spectrum of a single channel gives no relative phase, so spectra need exported cross-spectra.
            has_phase = are_signals or bool(exported)
            channel_keys = [channel.channel_key for channel in group]
            if has_phase and len(group) >= 2 and self._beats_kept_recording(run_name, channel_keys):
                self._keep(run_name, group, exported)

    def _beats_kept_recording(self, run_name: str, channel_keys: list[str]) -> bool:
        if run_name not in self._recordings:
            return True
        return self._rank(self._in_scope(channel_keys)) > self._rank(self._recordings[run_name].channel_keys)

    def _rank(self, channel_keys: list[str]) -> tuple[bool, int]:
        """Return a sort key for recordings: first whether it has both a target and an input, then its inputs."""
        input_count = len(set(channel_keys).difference(self._target_keys))
        has_target_and_input = 0 < input_count < len(channel_keys)
        return has_target_and_input, input_count

    def _keep(self, run_name: str, group: list[ChannelCurve], exported: Sequence[Curve]) -> None:
        """Replace a run's recording by this group of curves, and narrow the scope if there is no room for it."""
        channel_keys = [channel.channel_key for channel in group]
        # This ends at the latest with the scope NONE, which needs no room.
        while not self._has_room_for(run_name, len(self._in_scope(channel_keys))):
            self._narrow_scope()
        channel_keys = self._in_scope(channel_keys)
        if len(channel_keys) < 2:
            return
        group = [channel for channel in group if channel.channel_key in channel_keys]
        try:
            matrices = cross_spectral_matrices(group, exported, self._freq)
        except InputError as error:
            self._note(f"Exported cross-spectra were left out, because {error}.")
            return
        # The matrices are [lines, channels, channels]. They are stored as one run, in which all channels are inputs.
        run_cross_spectra = CrossSpectra.from_matrices([matrices], 1, np.arange(len(channel_keys)))
        self._value_count += run_cross_spectra.size - self._kept_size(run_name)
        self._recordings[run_name] = _Recording(channel_keys, run_cross_spectra)

    def _kept_size(self, run_name: str) -> int:
        return self._recordings[run_name].cross_spectra.size if run_name in self._recordings else 0

    def _has_room_for(self, run_name: str, channel_count: int) -> bool:
        """Return whether a recording of so many channels may replace the one that is kept for this run."""
        # A recording counts as 1 run with 0 targets, as it is stored.
        added_values = cross_spectra.coherency_count(1, channel_count, 0, len(self._freq))
        return self._value_count - self._kept_size(run_name) + added_values <= cross_spectra.MAX_COHERENCIES

    def _in_scope(self, channel_keys: list[str]) -> list[str]:
        """Return those channels whose cross-spectra are still being kept."""
        if self._scope == _Scope.ALL:
            return channel_keys
        if self._scope == _Scope.NONE:
            return []
        return [
            channel_key
            for channel_key in channel_keys
            if channel_key in self._target_keys or is_at(self._channels[channel_key], self._part_loads)
        ]

    def _narrow_scope(self) -> None:
        """Go to the next smaller scope, and drop the channels outside it from all recordings."""
        if self._scope == _Scope.ALL and self._part_loads:
            self._scope = _Scope.TARGETS_AND_PART_LOADS
            outcome = "only those of the channels in the parts' `at` were kept."
        else:
            self._scope = _Scope.NONE
            outcome = (
                "they were left out. Name fewer channels in the parts' `at` or in `channels`, or take a larger step."
            )
        # Earlier notes, such as that of the previous scope, may no longer be true.
        self.notes.clear()
        self._note(f"The cross-spectra would hold over {cross_spectra.MAX_COHERENCIES:,} values, so {outcome}")
        for run_name, recording in list(self._recordings.items()):
            kept_keys = self._in_scope(recording.channel_keys)
            kept_indices = np.flatnonzero(np.isin(recording.channel_keys, kept_keys))
            self._recordings[run_name] = _Recording(kept_keys, recording.cross_spectra.of_inputs(kept_indices))
        self._value_count = sum(recording.cross_spectra.size for recording in self._recordings.values())

    def finish(self, run_names: Sequence[str], input_keys: Sequence[str]) -> CrossSpectra | None:
        """Combine the recordings into the dataset's cross-spectra, and release them.

        Args:
            run_names: The dataset's runs, in order.
            input_keys: The dataset's measured inputs, in order.

        Returns:
            The cross-spectra of the targets, and of the inputs that at least half of the runs have recorded. It is
            None if there is no such input, or if there are targets and none is recorded in half of the runs.
        """
        common_keys = self._keys_in_half_of(run_names)
        input_indices = np.flatnonzero([input_key in common_keys for input_key in input_keys])
        lacks_targets = bool(self._target_keys) and common_keys.isdisjoint(self._target_keys)
        if not len(input_indices) or lacks_targets:
            if self._has_seen_signals and self._scope != _Scope.NONE and input_keys and self._target_keys:
                self._note("There are no cross-spectra, as most runs have no target recorded with an input.")
            return None

        # In the combined array, a run without a recording takes room too.
        value_count = cross_spectra.coherency_count(
            len(run_names), len(input_indices), len(self._target_keys), len(self._freq)
        )
        if value_count > cross_spectra.MAX_COHERENCIES:
            self._narrow_scope()
            return self.finish(run_names, input_keys)

        kept_input_keys = [input_key for input_key in input_keys if input_key in common_keys]
        self._note_what_is_kept(run_names, input_keys, kept_input_keys)
        matrices = self._release_matrices(run_names, [*kept_input_keys, *self._target_keys])
        return CrossSpectra.from_matrices(matrices, len(run_names), input_indices)

    def _recorded_keys(self, run_name: str) -> list[str]:
        return self._recordings[run_name].channel_keys if run_name in self._recordings else []

    def _keys_in_half_of(self, run_names: Sequence[str]) -> set[str]:
        """Return the channels that are in the recordings of at least half of the runs."""
        run_counts: Counter[str] = Counter()
        for run_name in run_names:
            run_counts.update(self._recorded_keys(run_name))
        return {channel_key for channel_key, count in run_counts.items() if 2 * count >= len(run_names)}

    def _note_what_is_kept(self, run_names: Sequence[str], input_keys: Sequence[str], kept_keys: list[str]) -> None:
        self._note(f"Kept the cross-spectra of {len(kept_keys)} inputs, for transfer paths.")
        if self._scope == _Scope.ALL:
            other_inputs = [self._channels[input_key].name for input_key in input_keys if input_key not in kept_keys]
            if other_inputs:
                self._note(
                    f"These were not recorded with the others, and have no cross-spectra: {join_names(other_inputs)}."
                )
        runs_without = [run_name for run_name in run_names if not self._recorded_keys(run_name)]
        if runs_without:
            self._note(f"These runs have no cross-spectra: {join_names(runs_without)}.")

    def _release_matrices(self, run_names: Sequence[str], channel_keys: list[str]) -> Iterator[Array]:
        """Yield each run's matrices, [lines, channels, channels], with NaN for the channels that it lacks.

        Each recording is dropped once it is yielded, so that the memory is not needed twice.
        """
        for run_name in run_names:
            matrices = np.full((len(self._freq), len(channel_keys), len(channel_keys)), np.nan, dtype=complex)
            recording = self._recordings.pop(run_name, None)
            if recording:
                # Index 0 is the recording's only run. `sources` are positions in the recording, and `destinations` are
                # the positions of the same channels in `channel_keys`, each [shared channels].
                is_recorded = recording.cross_spectra.recorded[0]  # It is False for a dead channel.
                source_by_key = {
                    channel_key: index for index, channel_key in enumerate(recording.channel_keys) if is_recorded[index]
                }
                destinations = np.flatnonzero([channel_key in source_by_key for channel_key in channel_keys])
                sources = np.array([source_by_key[channel_keys[index]] for index in destinations], dtype=int)
                matrices[:, destinations[:, None], destinations] = recording.cross_spectra.coherency_matrix(0, sources)
            yield matrices

    def _note(self, sentence: str) -> None:
        self.notes[sentence] = None
