"""Decides which channel of the dataset each measured curve is, and which curves are left out.

Curves are matched to the manifest's `target` and `channels` by name, never by position. If the manifest does not list
its `channels`, every other curve becomes an input, with two exceptions:

- a quantity that has no level, such as a temperature;
- a microphone, if a target is a microphone too. It hears nearly the same sound, and would give the target away.

The manifest is the YAML file that describes a test campaign. A target is a channel that models predict, and the inputs
are those that they predict it from. A curve is one signal or spectrum in one file. Its conventions say what its numbers
mean, such as their unit and weighting.

A key is the `normalise_name` of a name, which ignores case and spacing. The `keys` of a curve or an entry are those of
its name and its aliases. `rnbench.io.campaign.runs` asks about each curve as it reads it.
"""

from collections import defaultdict
from enum import Enum
from typing import Any, NamedTuple

from rnbench.data.unit_labels import REFERENCES
from rnbench.io.campaign.conventions import curve_quantity
from rnbench.io.curves import Curve
from rnbench.io.manifest import ChannelEntry, Manifest, Runs
from rnbench.utils.errors import InputError
from rnbench.utils.names import natural_sort_key, normalise_name


class LeftOut(Enum):
    """A reason to leave something out. Its value is the note for the user, with a gap for the names."""

    NOT_A_MEASUREMENT = "These are not signals or spectra with a level, and were left out: {}."
    NOT_LISTED = "These channels are not listed in `channels`, and were left out: {}."
    OTHER_MICROPHONE = (
        "These other microphones were left out, because they would give the target away: {}. "
        "To predict one too, list it in `target`. To use one as an input, list it in `channels`."
    )
    UNMATCHED_FILE = "These files fit no pattern and were left out: {}."


class Selection(NamedTuple):
    """The channel that a curve belongs to.

    Attributes:
        entry: The channel's entry in the manifest, or a new one that has only the curve's name.
        stated_conventions: The manifest's conventions for the curve, by name.
        is_unlisted_microphone: Whether it is a pressure that the manifest does not name, and may yet be left out.
    """

    entry: ChannelEntry
    stated_conventions: dict[str, Any]
    is_unlisted_microphone: bool


class ChannelSelector:
    """Assigns curves to channels, and remembers the channels that it has met.

    Attributes:
        entries: The entry of each channel so far, by key. It starts with those that the manifest names.
        left_out: The names of what was left out, by the reason.
        curve_keys: The keys of all names and aliases of the curves so far.
        has_microphone_target: Whether any target so far is a sound pressure.
    """

    def __init__(self, manifest: Manifest) -> None:
        self._manifest = manifest
        self._listed_entries = {normalise_name(entry.name): entry for entry in manifest.named_channels}
        self.entries = dict(self._listed_entries)
        self.left_out: dict[LeftOut, set[str]] = defaultdict(set)
        self.curve_keys: set[str] = set()
        # Unlisted microphones are accepted for now, because the target's quantity may come in a later file.
        self._unlisted_microphones: set[str] = set()
        self.has_microphone_target = False

    def select(self, curve: Curve, source: Runs) -> Selection | None:
        """Return the channel of a curve, or None if the curve is left out.

        `source` is the entry under the manifest's `runs` that names the curve's file. It and each channel's entry may
        state conventions, which their `stated` holds by name.
        """
        curve_keys = curve.keys
        self.curve_keys |= curve_keys
        listed_entry = self._find_listed_entry(curve.name, curve_keys)
        if not listed_entry and self._manifest.channels is not None:
            self.left_out[LeftOut.NOT_LISTED].add(curve.name)
            return None
        entry = listed_entry or self.entries.get(normalise_name(curve.name)) or ChannelEntry(name=curve.name)

        # The more specific statement wins: the source, then the channel, then the channel within the source.
        stated = source.stated | entry.stated
        for source_entry in source.channels:
            if source_entry.matches_any(entry.keys | curve_keys):
                stated |= source_entry.stated

        quantity = curve_quantity(curve, stated)
        # `REFERENCES` has the quantities that have a dB reference. A listed channel without one is refused later.
        if not listed_entry and quantity and quantity not in REFERENCES:
            self.left_out[LeftOut.NOT_A_MEASUREMENT].add(f"{curve.name} ({quantity})")
            return None
        is_microphone = quantity == "pressure"
        if is_microphone and any(entry is target for target in self._manifest.target):
            self.has_microphone_target = True
        is_unlisted_microphone = is_microphone and not listed_entry
        if is_unlisted_microphone:
            self._unlisted_microphones.add(normalise_name(entry.name))
        self.entries[normalise_name(entry.name)] = entry
        return Selection(entry, stated, is_unlisted_microphone)

    def _find_listed_entry(self, curve_name: str, curve_keys: set[str]) -> ChannelEntry | None:
        """Find a curve's entry in the manifest: by its name, or else by any exact alias, or else by a pattern."""
        if normalise_name(curve_name) in self._listed_entries:
            return self._listed_entries[normalise_name(curve_name)]
        for entry in self._listed_entries.values():
            if entry.keys & curve_keys:
                return entry
        matches = [entry for entry in self._listed_entries.values() if entry.matches_any(curve_keys)]
        if len(matches) > 1:
            raise InputError(f"It fits the aliases of both {matches[0].name!r} and {matches[1].name!r}. Narrow one.")
        return matches[0] if matches else None

    def will_be_dropped(self, channel_key: str) -> bool:
        """Return whether a channel is a microphone that is already known to give the target away."""
        return self.has_microphone_target and channel_key in self._unlisted_microphones

    def drop_unlisted_microphones(self) -> None:
        """Leave out the microphones that the manifest does not name. Call this once all files are read."""
        dropped_entries = [self.entries.pop(channel_key) for channel_key in self._unlisted_microphones]
        self.left_out[LeftOut.OTHER_MICROPHONE] = {entry.name for entry in dropped_entries}

    def ordered_keys(self) -> list[str]:
        """Return the channels' keys as the manifest lists them, or else sorted, so that file order does not matter."""
        if self._manifest.channels is not None:
            return list(self.entries)
        return sorted(self.entries, key=natural_sort_key)
