"""The measured channels of each run, as levels. One file is in memory at a time."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from rnbench.data import Array, Channel
from rnbench.data.unit_labels import REFERENCES
from rnbench.io import size_limits
from rnbench.io.campaign import conventions, sources
from rnbench.io.campaign.cross_power import Taken
from rnbench.io.campaign.cross_spectra import Phases
from rnbench.io.campaign.levels import line_levels, signal_rate
from rnbench.io.curves import CROSS_SPECTRUM, Curve
from rnbench.io.manifest import ChannelEntry, Manifest, Runs
from rnbench.io.patterns import Found
from rnbench.io.problems import Problems, placed
from rnbench.io.readers import read_curves
from rnbench.io.records import Record, joined
from rnbench.preprocessing.quality.signals import SignalFault, signal_faults
from rnbench.utils.errors import InputError, unknown
from rnbench.utils.names import key, listed, natural

# The notes that name what was left out.
_NOT_MEASUREMENTS = "These are not signals or spectra with a level, and were left out: {}."
_NOT_LISTED = "These channels are not listed in `channels`, and were left out: {}."
_MICROPHONES = (
    "These other microphones were left out, because they would give the target away: {}. "
    "To predict one too, list it in `target`. To use one as an input, list it in `channels`."
)
_STRAYS = "These files fit no pattern and were left out: {}."


@dataclass
class Run:
    """One recording of a build, which may be spread over several files."""

    name: str
    build: str
    place: Path
    levels: dict[str, Array | None] = field(default_factory=dict)  # by channel key; None where conversion failed
    names: dict[str, None] = field(default_factory=dict)  # of every curve that its files hold
    taken_from: dict[str, str] = field(default_factory=dict)  # the name of each channel's curve
    record: Record = field(default_factory=dict)
    faults: dict[str, list[SignalFault]] = field(default_factory=dict)  # by channel key


class Measurements:
    """Reads every run of a manifest whose paths start from `folder`, and adds what is wrong to `problems`.

    The results are `runs`, `channels` (by key), `order`, `phases`, `notes` and `simulated`.
    """

    def __init__(self, manifest: Manifest, folder: Path, problems: Problems) -> None:
        self.channels: dict[str, Channel] = {}
        self.notes: dict[str, None] = {}
        self.simulated = False
        self.phases = Phases(manifest, self.channels)
        self._taken: list[Taken] = []  # of the run in the file that is open
        self._manifest, self._freq, self._problems = manifest, manifest.freq, problems
        self._runs: dict[str, Run] = {}
        self._named = {key(entry.name): entry for entry in manifest.measured}
        self._entries = dict(self._named)
        self._builds: dict[str, str] = {}
        self._excluded = {key(name): False for name in manifest.exclude}
        self._left_out: dict[str, set[str]] = defaultdict(set)  # names, by the note that lists them
        self._curve_keys: set[str] = set()
        self._read_all = True
        # Whether unnamed microphones are inputs depends on the target's quantity, which may come in a later file.
        self._microphones: set[str] = set()
        self._microphone_problems = Problems()
        self._target_quantities: set[str] = set()

        read, strays = set[Path](), set[Path]()
        for source in manifest.runs:
            with problems.at():
                files, beside = sources.find_files(source, folder, problems, manifest.recorded)
                read.update(found.path for found in files)
                strays.update(beside)
                for found in files:
                    with problems.at():
                        self._read(found, source)
                    self._check_size()
        self.runs = sorted(self._runs.values(), key=lambda run: natural(run.name))
        self._settle_microphones()
        self._check_complete()
        sheets = {folder / sheet.file for sheet in manifest.sheets}
        self._left_out[_STRAYS] = {path.name for path in strays - read - sheets}
        for note, names in self._left_out.items():
            if names:
                self.notes[note.format(listed(sorted(names, key=natural), 20))] = None

    @property
    def order(self) -> list[str]:
        """The channels' keys: as listed, or else sorted, so that the files' own order does not matter."""
        return list(self._entries) if self._manifest.channels is not None else sorted(self._entries, key=natural)

    def _read(self, found: Found, source: Runs) -> None:
        if "build" in found.fields and self._is_excluded(found.fields["build"], sources.run_name(found, found.fields)):
            return
        try:
            curves = sources.labelled(read_curves(found.path, source.decimal, source.encoding), found, source.sheet)
        except InputError:
            self._read_all = False
            raise
        by_run: dict[tuple[str, str], list[Curve]] = defaultdict(list)
        records: dict[str, Record] = {}
        exported = []
        for curve, labels in curves:
            if curve.kind == CROSS_SPECTRUM and len(curve.points) == 2 and self._manifest.keeps_phase:
                exported.append(curve)
            elif not curve.is_measurement:
                self._left_out[_NOT_MEASUREMENTS].add(curve.described)
            elif "build" not in labels:
                raise InputError(
                    f"{source.files or found.path}: Nothing says which build a file is of. "
                    "Put {build} in `files` or `sheet`, add a build column, or use a `run_sheet`."
                )
            elif sources.is_used(curve, source.use):
                if "channel" in labels:
                    curve.name, curve.aliases = labels["channel"], ()
                by_run[labels["build"], name := sources.run_name(found, labels)].append(curve)
                if name not in records:
                    records[name] = sources.record_of(found, labels)
        if not by_run:
            held = listed([curve.described for curve, _ in curves])
            raise InputError(f"{found.path}: It holds no {source.use or 'time signal or spectrum'}, only: {held}.")
        for (build, name), own in by_run.items():
            if not self._is_excluded(build, name):
                build = self._builds.setdefault(key(build), build)
                run = self._runs.setdefault(key(name), Run(name, build, found.path))
                if run.build != build:
                    raise InputError(f"{found.path}: Run {name!r} is of both build {run.build!r} and {build!r}.")
                with placed(f"{found.path} (run {name})"):
                    run.record = joined(run.record, records[name])
                self._taken = []
                for curve in own:
                    self._add(run, curve, f"{found.path}, channel {curve.name!r}", source)
                self.phases.add(run.name, [each for each in self._taken if not self._is_spare(each.name)], exported)

    def _is_excluded(self, *names: str) -> bool:
        hits = set(map(key, names)) & self._excluded.keys()
        self._excluded |= dict.fromkeys(hits, True)
        return bool(hits)

    def _add(self, run: Run, curve: Curve, place: str, source: Runs) -> None:
        """Give a run the levels of a curve, unless the curve is not wanted."""
        run.names[curve.name] = None
        keys = curve.keys
        self._curve_keys |= keys
        with placed(place):
            named = self._named_entry(curve.name, keys)
        if not named and self._manifest.channels is not None:
            self._left_out[_NOT_LISTED].add(curve.name)
            return
        name = key(named.name if named else curve.name)
        entry = named or self._entries.get(name) or ChannelEntry(name=curve.name)
        stated = source.stated | entry.stated
        for local in source.channels:
            if local.answers_to(entry.keys | keys):
                stated |= local.stated

        quantity, problems = conventions.quantity(curve, stated), self._problems
        if any(entry is target for target in self._manifest.target):
            self._target_quantities.add(quantity)
        elif not named and quantity and quantity not in REFERENCES:
            self._left_out[_NOT_MEASUREMENTS].add(f"{curve.name} ({quantity})")
            return
        elif not named and quantity == "pressure":
            self._microphones.add(name)
            problems = self._microphone_problems
        self._entries[name] = entry
        with problems.at(place):
            self._convert(run, curve, entry, stated)

    def _named_entry(self, name: str, keys: set[str]) -> ChannelEntry | None:
        """The channel of the manifest that a curve is. Channels are matched by name, never by position."""
        exact = (entry for entry in self._named.values() if entry.keys & keys)
        if entry := self._named.get(key(name)) or next(exact, None):
            return entry
        fitting = [entry for entry in self._named.values() if entry.answers_to(keys)]
        if len(fitting) > 1:
            raise InputError(f"It fits the aliases of both {fitting[0].name!r} and {fitting[1].name!r}. Narrow one.")
        return fitting[0] if fitting else None

    def _convert(self, run: Run, curve: Curve, entry: ChannelEntry, stated: dict[str, object]) -> None:
        name = key(entry.name)
        if name in run.levels:
            if key(first := run.taken_from[name]) != key(curve.name):
                raise InputError(f"Both it and {first!r} answer to {entry.name!r}. Use a name that only one has.")
            raise InputError(
                "Its run has this channel twice. Tell the runs apart with {run} and `conditions`, choose a `sheet`, "
                "or choose between a signal and its spectrum with `use`."
            )
        run.levels[name], run.taken_from[name] = None, curve.name
        known = conventions.require(curve, stated)
        quantity = known["quantity"]
        channel = Channel(entry.name, quantity, REFERENCES[quantity][1], entry.part)
        if (earlier := self.channels.setdefault(name, channel)) != channel:
            raise InputError(f"It is {quantity} here, but {earlier.quantity} in other runs. Check its unit.")
        levels, notes = line_levels(curve, known, self._freq)
        run.levels[name] = levels
        if np.isnan(levels[0]):
            run.faults[name] = [SignalFault("dead")]
        elif curve.kind != "spectrum":
            run.faults[name] = list(signal_faults(curve.y, signal_rate(curve, known.get("rate"))))
        self.notes |= dict.fromkeys(notes)
        self.simulated |= curve.simulated
        self._taken.append(Taken(name, curve, known))

    def _is_spare(self, name: str) -> bool:
        """Whether a channel is a microphone that is already known to be left out."""
        return name in self._microphones and "pressure" in self._target_quantities

    def _settle_microphones(self) -> None:
        """Leave out the unnamed microphones if a target is one too, since they hear nearly what it hears."""
        if "pressure" in self._target_quantities:
            self._left_out[_MICROPHONES] = {self._entries.pop(name).name for name in self._microphones}
        else:
            self._problems.extend(self._microphone_problems)

    def _check_size(self) -> None:
        with placed("The campaign"):
            size_limits.check(
                len(self._entries), size_limits.CHANNELS, "channels or more", "List those wanted in `channels`."
            )
            size = len(self._runs) * len(self._entries) * len(self._freq)
            size_limits.check(size, size_limits.VALUES, "values or more", "Take fewer channels or a larger step.")

    def _check_complete(self) -> None:
        """Find names in the manifest that nothing has, and channels that most runs lack."""
        for name in self._manifest.exclude:
            if self._manifest.runs and not self._excluded[key(name)] and not self._problems:
                self._problems.add("exclude", unknown("run or build", name, [run.name for run in self.runs]))
        for local in (local for source in self._manifest.runs for local in source.channels):
            if not local.answers_to(self._curve_keys | self._entries.keys()) and not self._problems:
                held = {key(name) for run in self.runs for name in run.names} | self._entries.keys()
                self._problems.add("runs.channels", unknown("channel", local.name, held))
        unusable = self._left_out[_NOT_MEASUREMENTS]
        hint = f" {_NOT_MEASUREMENTS.format(listed(sorted(unusable)))}" if unusable else ""
        # A model can predict without a channel that is dead in every run, but nothing can be learnt of it.
        is_for_predicting = not self._manifest.target and any(
            own is not None and not np.isnan(own[0]) for run in self.runs for own in run.levels.values()
        )
        for name, entry in self._entries.items():
            absent = [run for run in self.runs if name not in run.levels]
            dead = [run for run in self.runs if (own := run.levels.get(name)) is not None and np.isnan(own[0])]
            if len(absent) > len(self.runs) / 2 and (self._read_all or len(self._manifest.runs) == 1):
                is_unusable = any(key(described).startswith(f"{name} (") for described in unusable)
                advice = (
                    "Most runs lack it, so it may be misspelt. "
                    "List the `channels` to use, with `aliases` for other spellings."
                )
                for run in absent:
                    self._problems.add(
                        f"{run.place} (run {run.name})",
                        f"It has no channel {entry.name!r}, only {listed(sorted(run.names, key=natural), 20)}."
                        + (hint if is_unusable else f" {advice}{hint}"),
                    )
            elif not is_for_predicting and len(absent + dead) > len(self.runs) / 2:
                for run in dead:
                    self._problems.add(
                        f"{run.place}, channel {entry.name!r}",
                        "It is all zeros or blanks, and most runs lack it: a dead channel. Leave it out of `channels`.",
                    )
