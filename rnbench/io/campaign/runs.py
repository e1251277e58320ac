"""Reads the measurement files of a campaign, and converts the channels of each run to levels in dB.

A run is one recording of a build. It may be spread over several files, and one file may hold several runs. Only one
file is in memory at a time. A fault in one file or curve is added to `problems`, and reading continues, so that one
import reports all faults.

A build is one prototype vehicle, a curve is one signal or spectrum in a file, and a line is one frequency of the
dataset. The targets are the channels to predict, and the inputs are the others. The manifest is the YAML file that
describes the campaign. Each entry under its `runs` is a source (of the class `Runs`): a set of files that are read in
the same way. A file's `fields`, such as its build, come from its path or from a run sheet. A curve's labels are those
fields, together with what the file itself says.

A condition says how a run was driven, such as its speed. A design factor is a property of a build that is not a part,
such as its tyre brand. A family is a group of related builds.

A key is the `normalise_name` of a name, which ignores case and spacing. `read_measurements` is the entry point.
`with problems.at(location):` records an `InputError` from its block, and continues after the block. A curve's
conventions say what its numbers mean, such as their unit. Exported cross-spectra are those that the measurement
software has written into a file. They hold the relative phase of two channels.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from rnbench.data import Array, Channel
from rnbench.data.unit_labels import REFERENCES
from rnbench.io import size_limits
from rnbench.io.campaign import sources
from rnbench.io.campaign.channel_selection import ChannelSelector, LeftOut, Selection
from rnbench.io.campaign.conventions import require_conventions
from rnbench.io.campaign.cross_collector import CrossSpectraCollector
from rnbench.io.campaign.cross_power import ChannelCurve
from rnbench.io.campaign.levels import line_levels
from rnbench.io.curves import CROSS_SPECTRUM, Curve
from rnbench.io.manifest import Manifest, Runs
from rnbench.io.patterns import FileMatch
from rnbench.io.problems import Problems, errors_located_at
from rnbench.io.readers import read_curves
from rnbench.io.records import Record, merge_records
from rnbench.preprocessing.quality.signals import SignalFault, signal_faults
from rnbench.utils.errors import InputError, unknown_name_message
from rnbench.utils.names import join_names, natural_sort_key, normalise_name

# How many names a note or message lists. More would bury the rest of the output.
_MAX_LISTED_NAMES = 20


@dataclass
class Run:
    """One recording of a build.

    Attributes:
        name: The run's name, such as "B1-2".
        build: The name of its build.
        path: Its first file, for messages.
        levels: The levels in dB, [lines], by channel key. They are NaN for a dead channel, which is all zeros or
            blanks, and None where the conversion has failed.
        all_curve_names: The names of all measured curves in its files, whether or not they were used.
        curve_name_by_channel: The name of the curve that each channel came from, by channel key.
        record: Its conditions, factors, date and family, as they were typed.
        faults: The faults of each channel's signal, such as clipping, by channel key.
    """

    name: str
    build: str
    path: Path
    levels: dict[str, Array | None] = field(default_factory=dict)
    all_curve_names: dict[str, None] = field(default_factory=dict)  # an ordered set
    curve_name_by_channel: dict[str, str] = field(default_factory=dict)
    record: Record = field(default_factory=dict)
    faults: dict[str, list[SignalFault]] = field(default_factory=dict)

    def is_dead(self, channel_key: str) -> bool:
        """Return whether the run has this channel, and it holds only zeros or blanks."""
        levels = self.levels.get(channel_key)
        # The levels are either all finite or all NaN, so the first line tells.
        return levels is not None and bool(np.isnan(levels[0]))

    def has_live_channel(self) -> bool:
        """Return whether any channel was converted and is not dead."""
        return any(levels is not None and not np.isnan(levels[0]) for levels in self.levels.values())


@dataclass
class Measurements:
    """All that was read from a campaign's measurement files.

    Attributes:
        runs: The runs, sorted by name.
        channels: The description of each channel that was converted, by key.
        channel_keys: The keys of the targets and the inputs, in the order for the dataset.
        cross_spectra: The cross-spectra of each run, which still have to be combined.
        notes: Sentences for the user on what was estimated or left out.
        simulated: Whether any file is marked as written by the simulator.
    """

    runs: list[Run]
    channels: dict[str, Channel]
    channel_keys: list[str]
    cross_spectra: CrossSpectraCollector
    notes: list[str]
    simulated: bool


def read_measurements(manifest: Manifest, folder: Path, problems: Problems) -> Measurements:
    """Read every run of a manifest whose paths start from `folder`, and add what is wrong to `problems`."""
    return _CampaignReader(manifest, folder, problems).read()


@dataclass
class _FileContent:
    """The usable curves of one file.

    Attributes:
        curves_by_run: The signals and spectra, by the names of their build and their run.
        records: The record of each run, by its name.
        cross_spectra: The exported cross-spectra.
    """

    curves_by_run: dict[tuple[str, str], list[Curve]] = field(default_factory=lambda: defaultdict(list))
    records: dict[str, Record] = field(default_factory=dict)
    cross_spectra: list[Curve] = field(default_factory=list)


class _CampaignReader:
    """Holds what has been read so far, while it goes through the sources (the entries of `runs`) and their files."""

    def __init__(self, manifest: Manifest, folder: Path, problems: Problems) -> None:
        self._manifest = manifest
        self._folder = folder
        self._freq = manifest.freq
        self._problems = problems
        # Microphones that the manifest does not list are left out if a target is a microphone, which may only be known
        # after the last file. So their problems are kept apart, and count only if they turn out to be inputs.
        self._microphone_problems = Problems()
        self._selector = ChannelSelector(manifest)
        self._channels: dict[str, Channel] = {}
        self._cross_spectra = CrossSpectraCollector(manifest, self._channels)
        self._runs: dict[str, Run] = {}  # by the key of the name
        self._build_spellings: dict[str, str] = {}  # the first spelling of each build, by key
        self._excluded_keys = {normalise_name(name) for name in manifest.exclude}
        self._matched_exclusions: set[str] = set()
        self._notes: dict[str, None] = {}  # an ordered set
        self._simulated = False
        self._has_unreadable_file = False

    def read(self) -> Measurements:
        """Read all files, and check that the runs fit the manifest and each other."""
        unmatched_paths = self._read_all_sources()
        runs = sorted(self._runs.values(), key=lambda run: natural_sort_key(run.name))
        if self._selector.has_microphone_target:
            self._selector.drop_unlisted_microphones()
        else:
            self._problems.extend(self._microphone_problems)
        self._check_manifest_names(runs)
        self._check_channels_are_in_most_runs(runs)

        self._selector.left_out[LeftOut.UNMATCHED_FILE] = {path.name for path in unmatched_paths}
        notes = list(self._notes)
        for reason, names in self._selector.left_out.items():
            if names:
                notes.append(reason.value.format(join_names(sorted(names, key=natural_sort_key), _MAX_LISTED_NAMES)))
        channel_keys = self._selector.ordered_keys()
        return Measurements(runs, self._channels, channel_keys, self._cross_spectra, notes, self._simulated)

    def _read_all_sources(self) -> set[Path]:
        """Read the files of every source, and return the files beside them that the manifest does not use."""
        used_paths = {self._folder / sheet.file for sheet in self._manifest.sheets}
        neighbouring_paths: set[Path] = set()
        for source in self._manifest.runs:
            with self._problems.at():
                files, unmatched = sources.find_files(
                    source, self._folder, self._problems, self._manifest.covariate_labels
                )
                used_paths.update(file.path for file in files)
                neighbouring_paths.update(unmatched)
                for file in files:
                    with self._problems.at():
                        self._read_file(file, source)
                    self._check_size()
        return neighbouring_paths - used_paths

    def _read_file(self, file: FileMatch, source: Runs) -> None:
        # If the file's name shows that it is excluded, it is not even opened.
        if "build" in file.fields and self._is_excluded(file.fields["build"], sources.run_name(file, file.fields)):
            return
        content = self._load_content(file, source)
        for (build, run_name), curves in content.curves_by_run.items():
            if self._is_excluded(build, run_name):
                continue
            run = self._find_or_add_run(run_name, build, file.path)
            with errors_located_at(f"{file.path} (run {run_name})"):
                run.record = merge_records(run.record, content.records[run_name])
            converted = self._add_curves(run, curves, file.path, source)
            kept = [channel for channel in converted if not self._selector.will_be_dropped(channel.channel_key)]
            self._cross_spectra.add(run.name, kept, content.cross_spectra)

    def _is_excluded(self, build: str, run_name: str) -> bool:
        """Return whether the manifest excludes a build or run, and remember which exclusions have matched."""
        matches = {normalise_name(build), normalise_name(run_name)} & self._excluded_keys
        self._matched_exclusions |= matches
        return bool(matches)

    def _load_content(self, file: FileMatch, source: Runs) -> _FileContent:
        """Read a file, and sort its curves by run."""
        try:
            curves = read_curves(file.path, source.decimal, source.encoding)
            labelled_curves = sources.label_curves(curves, file, source.sheet)
        except InputError:
            self._has_unreadable_file = True
            raise

        content = _FileContent()
        for curve, labels in labelled_curves:
            # A cross-spectrum is usable only if it names both of its measurement points.
            if curve.kind == CROSS_SPECTRUM and len(curve.points) == 2 and self._manifest.keeps_cross_spectra:
                content.cross_spectra.append(curve)
            elif not curve.is_measurement:
                self._selector.left_out[LeftOut.NOT_A_MEASUREMENT].add(curve.description)
            elif "build" not in labels:
                raise InputError(
                    f"{source.files or file.path}: Nothing says which build a file is of. "
                    "Put {build} in `files` or `sheet`, add a build column, or use a `run_sheet`."
                )
            elif sources.is_used(curve, source.use):
                if "channel" in labels:
                    # A channel's name from the file's path, its worksheet or a run sheet replaces the curve's own
                    # names.
                    curve.name = labels["channel"]
                    curve.aliases = ()
                run_name = sources.run_name(file, labels)
                content.curves_by_run[labels["build"], run_name].append(curve)
                if run_name not in content.records:
                    content.records[run_name] = sources.run_record(file, labels)
        if not content.curves_by_run:
            others = join_names([curve.description for curve, _ in labelled_curves])
            raise InputError(f"{file.path}: It holds no {source.use or 'time signal or spectrum'}, only: {others}.")
        return content

    def _find_or_add_run(self, run_name: str, build: str, path: Path) -> Run:
        build = self._build_spellings.setdefault(normalise_name(build), build)
        run = self._runs.setdefault(normalise_name(run_name), Run(run_name, build, path))
        if run.build != build:
            raise InputError(f"{path}: Run {run_name!r} is of both build {run.build!r} and {build!r}.")
        return run

    def _add_curves(self, run: Run, curves: list[Curve], path: Path, source: Runs) -> list[ChannelCurve]:
        """Give a run the levels of the wanted curves of one file, and return the curves that were converted."""
        converted = []
        for curve in curves:
            run.all_curve_names[curve.name] = None
            location = f"{path}, channel {curve.name!r}"
            with errors_located_at(location):
                selection = self._selector.select(curve, source)
            if selection is None:
                continue
            problems = self._microphone_problems if selection.is_unlisted_microphone else self._problems
            with problems.at(location):
                converted.append(self._add_levels(run, curve, selection))
        return converted

    def _add_levels(self, run: Run, curve: Curve, selection: Selection) -> ChannelCurve:
        """Convert a curve to levels, and store them in the run with the faults of its signal."""
        entry = selection.entry
        channel_key = normalise_name(entry.name)
        if channel_key in run.levels:
            raise _duplicate_channel_error(entry.name, run.curve_name_by_channel[channel_key], curve.name)
        # If the conversion fails, this keeps the channel from also being reported as absent.
        run.levels[channel_key] = None
        run.curve_name_by_channel[channel_key] = curve.name

        conventions = require_conventions(curve, selection.stated_conventions)
        quantity = conventions["quantity"]
        _, level_unit = REFERENCES[quantity]
        channel = Channel(entry.name, quantity, level_unit, entry.part)
        first_channel = self._channels.setdefault(channel_key, channel)
        if channel != first_channel:
            raise InputError(f"It is {quantity} here, but {first_channel.quantity} in other runs. Check its unit.")

        levels, notes = line_levels(curve, conventions, self._freq)
        run.levels[channel_key] = levels
        channel_curve = ChannelCurve(channel_key, curve, conventions)
        if run.is_dead(channel_key):
            run.faults[channel_key] = [SignalFault("dead")]
        elif curve.kind != "spectrum":
            # Faults such as clipping show only in a time signal.
            run.faults[channel_key] = list(signal_faults(curve.y, channel_curve.rate))
        self._notes |= dict.fromkeys(notes)
        self._simulated |= curve.simulated
        return channel_curve

    def _check_size(self) -> None:
        channel_count = len(self._selector.entries)
        value_count = len(self._runs) * channel_count * len(self._freq)
        with errors_located_at("The campaign"):
            size_limits.check(
                channel_count, size_limits.CHANNELS, "channels or more", "List those wanted in `channels`."
            )
            size_limits.check(
                value_count, size_limits.VALUES, "values or more", "Take fewer channels or a larger step."
            )

    def _check_manifest_names(self, runs: list[Run]) -> None:
        """Report the first name in `exclude` or in a source's `channels` that matches nothing."""
        # After another problem, a name may be unmatched only because its file could not be read.
        if self._problems or not self._manifest.runs:
            return
        for name in self._manifest.exclude:
            if normalise_name(name) not in self._matched_exclusions:
                self._problems.add("exclude", unknown_name_message("run or build", name, [run.name for run in runs]))
                return
        channel_keys = self._selector.entries.keys()
        for source in self._manifest.runs:
            for entry in source.channels:
                if not entry.matches_any(self._selector.curve_keys | channel_keys):
                    curve_keys = {normalise_name(name) for run in runs for name in run.all_curve_names}
                    self._problems.add(
                        "runs.channels", unknown_name_message("channel", entry.name, curve_keys | channel_keys)
                    )
                    return

    def _check_channels_are_in_most_runs(self, runs: list[Run]) -> None:
        """Report each channel that is absent or dead in more than half of the runs."""
        # With several sources, a channel may be absent only because the files of its source could not be read.
        is_absence_certain = not self._has_unreadable_file or len(self._manifest.runs) == 1
        # A model can predict without a channel that is dead in every run, but it cannot learn from one.
        allows_dead_channels = not self._manifest.target and any(run.has_live_channel() for run in runs)
        for channel_key, entry in self._selector.entries.items():
            runs_without = [run for run in runs if channel_key not in run.levels]
            dead_runs = [run for run in runs if run.is_dead(channel_key)]
            if len(runs_without) > len(runs) / 2 and is_absence_certain:
                self._report_absent_channel(entry.name, runs_without)
            elif len(runs_without) + len(dead_runs) > len(runs) / 2 and not allows_dead_channels:
                for run in dead_runs:
                    self._problems.add(
                        f"{run.path}, channel {entry.name!r}",
                        "It is all zeros or blanks, and most runs lack it: a dead channel. Leave it out of `channels`.",
                    )

    def _report_absent_channel(self, name: str, runs_without: list[Run]) -> None:
        unusable_curves = self._selector.left_out[LeftOut.NOT_A_MEASUREMENT]  # such as "Hub (a phase)"
        advice = ""
        # If the channel was found but is unusable, its spelling is not the cause.
        if not any(
            normalise_name(description).startswith(f"{normalise_name(name)} (") for description in unusable_curves
        ):
            advice += (
                " Most runs lack it, so it may be misspelt."
                " List the `channels` to use, with `aliases` for other spellings."
            )
        if unusable_curves:
            advice += " " + LeftOut.NOT_A_MEASUREMENT.value.format(join_names(sorted(unusable_curves)))
        for run in runs_without:
            curve_names = join_names(sorted(run.all_curve_names, key=natural_sort_key), _MAX_LISTED_NAMES)
            self._problems.add(
                f"{run.path} (run {run.name})", f"It has no channel {name!r}, only {curve_names}.{advice}"
            )


def _duplicate_channel_error(channel_name: str, first_curve_name: str, second_curve_name: str) -> InputError:
    if normalise_name(first_curve_name) != normalise_name(second_curve_name):
        return InputError(f"Both it and {first_curve_name!r} answer to {channel_name!r}. Use a name that only one has.")
    return InputError(
        "Its run has this channel twice. Tell the runs apart with {run} and `conditions`, choose a `sheet`, "
        "or choose between a signal and its spectrum with `use`."
    )
