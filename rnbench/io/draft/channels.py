"""Groups the curves of all runs into channels, and finds the channels that the import would refuse.

A curve is one signal or spectrum in one file. A channel is one sensor, which has a curve in every run.

A run is one measurement of a vehicle. An `AssignedCurve` is a curve with its file, run and channel. Its `extent.fault`
says why it has no usable levels, if so. `extent.is_dead` marks the faults of a dead sensor, which the import keeps as
missing instead of refusing them.
"""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass

from rnbench.data.unit_labels import REFERENCES
from rnbench.io.campaign import conventions
from rnbench.io.draft.trial_import import AssignedCurve
from rnbench.io.manifest import ChannelEntry
from rnbench.utils.errors import InputError
from rnbench.utils.names import join_names, normalise_name

# How many files a comment names as examples, so that it stays on one line.
EXAMPLE_FILES = 3


@dataclass
class DraftChannel:
    """One sensor, with its curves from all runs.

    Attributes:
        name: What the manifest calls it.
        alias: A pattern such as X*_DE_time, if the names of its curves differ by a number. Otherwise it is empty.
        curves: Its curves.
        fault: Why it cannot be used, or an empty string.
        missing_in: The name of one file of each run in which it is absent or dead.
    """

    name: str
    alias: str
    curves: list[AssignedCurve]
    fault: str = ""
    missing_in: tuple[str, ...] = ()

    @property
    def quantity(self) -> str:
        """What the channel measures, or an empty string if no file says."""
        return next((assigned.curve.quantity for assigned in self.curves if assigned.curve.quantity), "")

    @property
    def is_microphone(self) -> bool:
        """Whether the files say that the channel measures a pressure."""
        return self.quantity == "pressure"


def find_channels(curves: list[AssignedCurve]) -> list[DraftChannel]:
    """Return the channels that the curves form, including those that cannot be used."""
    file_by_run = {normalise_name(assigned.run): assigned.file.path.name for assigned in curves}
    curves_by_name = defaultdict(list)
    for assigned in curves:
        curves_by_name[normalise_name(assigned.channel)].append(assigned)
    channels = _pop_numbered_channels(curves_by_name, len(file_by_run))
    channels += [DraftChannel(group[0].channel, alias="", curves=group) for group in curves_by_name.values()]
    for channel in channels:
        working_runs = {normalise_name(assigned.run) for assigned in channel.curves if not assigned.extent.is_dead}
        channel.missing_in = tuple(file for run, file in file_by_run.items() if run not in working_runs)
        channel.fault = _channel_fault(channel, len(file_by_run))
    return channels


def _pop_numbered_channels(curves_by_name: dict[str, list[AssignedCurve]], run_count: int) -> list[DraftChannel]:
    """Remove the curves whose names hold the number of their file, as X118_DE_time does, and return their channels.

    Names that differ in one number are one channel if every run has exactly one of them.
    """
    names_by_alias = defaultdict(list)
    for name_key, curves in curves_by_name.items():
        name = curves[0].channel
        # A name that every run has needs no alias. Only plain characters are allowed, as the alias is written without
        # escapes.
        if len(curves) < run_count and re.fullmatch(r"[\w :+.-]+", name):
            for number in re.finditer(r"\d+", name):
                names_by_alias[f"{name[: number.start()]}*{name[number.end() :]}"].append(name_key)
    all_names = list(curves_by_name)
    channels = []
    for alias, names in names_by_alias.items():
        curves = [assigned for name in names for assigned in curves_by_name.get(name, [])]
        is_once_in_every_run = len(curves) == run_count == len({normalise_name(assigned.run) for assigned in curves})
        name_without_number = alias.replace("*", "").strip()
        if not is_once_in_every_run or not name_without_number:
            continue
        entry = ChannelEntry(name=name_without_number, aliases=[alias])
        fits_no_other_name = sum(entry.matches_any({name}) for name in all_names) == len(names)
        if fits_no_other_name:
            channels.append(DraftChannel(name_without_number, alias, curves))
            for name in names:
                del curves_by_name[name]
    return channels


def _channel_fault(channel: DraftChannel, run_count: int) -> str:
    """Return why the import would refuse a channel, or an empty string."""
    if len(channel.missing_in) > run_count / 2:
        return f"it is missing or dead in {join_names(list(channel.missing_in), EXAMPLE_FILES)}"
    quantity = channel.quantity
    # `REFERENCES` has the quantities that can be converted to levels in dB, such as pressure and acceleration.
    if quantity not in ("", *REFERENCES):
        return f"it measures {quantity}"
    curves_per_run = Counter(normalise_name(assigned.run) for assigned in channel.curves)
    for assigned in channel.curves:
        file = assigned.file.path.name
        if curves_per_run[normalise_name(assigned.run)] > 1:
            return f"{file} has it twice"
        if assigned.extent.fault and not assigned.extent.is_dead:
            return f"it {assigned.extent.fault} in {file}"
        if assigned.curve.quantity not in ("", quantity):
            return f"it is {quantity} in some files, but {assigned.curve.quantity} in {file}"
        try:
            # Conventions say what a curve's numbers mean, such as whether they are in dB. No manifest states any yet,
            # so only the file's own are compared.
            known = conventions.resolve_conventions(assigned.curve, stated={})
        except InputError as error:
            return f"{file} contradicts itself. {error}".rstrip(".")
        if known["decibel"] and assigned.curve.kind != "spectrum":
            return f"it holds levels without a frequency axis in {file}"
    return ""
