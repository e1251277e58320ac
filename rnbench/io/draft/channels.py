"""Drafts a manifest's target, its inputs and their conventions."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rnbench.data.unit_labels import REFERENCES
from rnbench.io.campaign import conventions
from rnbench.io.campaign.levels import matches_resolution
from rnbench.io.draft.placing import Placed
from rnbench.io.draft.writing import blank, indented, item, line, quoted, remark
from rnbench.io.manifest import ChannelEntry
from rnbench.utils.errors import InputError
from rnbench.utils.names import key, listed

_MOST_REMARKS = 50


@dataclass
class DraftChannel:
    """The curves of all runs that are one channel."""

    name: str
    alias: str  # a pattern, if the curves' names differ by a number
    curves: list[Placed]
    fault: str = ""  # why it cannot be used
    gaps: tuple[str, ...] = ()  # a file of each run in which it is absent or dead

    @property
    def quantity(self) -> str:
        """What it measures, or an empty string if no file says."""
        return next(filter(None, (each.curve.quantity for each in self.curves)), "")

    @property
    def naming(self) -> list[str]:
        """The lines that name it in a mapping."""
        return [line("name", quoted(self.name)), *([line("aliases", quoted(self.alias))] if self.alias else [])]

    @property
    def in_brief(self) -> str:
        """It as one YAML value."""
        return f'{{name: "{self.name}", aliases: "{self.alias}"}}' if self.alias else quoted(self.name)


def find_channels(curves: list[Placed]) -> list[DraftChannel]:
    """The channels that these curves form, each with the reason why it cannot be used, if there is one."""
    runs = {key(each.run): each.file.path.name for each in curves}
    by_name = defaultdict(list)
    for each in curves:
        by_name[key(each.name)].append(each)
    channels = _numbered(by_name, len(runs))
    channels += [DraftChannel(own[0].name, "", own) for own in by_name.values()]
    for channel in channels:
        alive = {key(each.run) for each in channel.curves if not each.extent.is_dead}
        channel.gaps = tuple(file for run, file in runs.items() if run not in alive)
        channel.fault = _fault(channel, runs)
    return channels


def odd_files(channels: list[DraftChannel]) -> set[Path]:
    """The files of runs that lack half of the usual channels, or all of the usual microphones.

    Such a run may be a calibration or a log.
    """
    held, files = defaultdict(set), defaultdict(set)
    for channel in channels:
        for each in channel.curves:
            held[key(each.run)].add(channel.name)
            files[key(each.run)].add(each.file.path)
    counts = Counter(map(frozenset, held.values()))
    usual = max(counts, key=lambda own: (counts[own], len(own)), default=frozenset())
    microphones = usual & {channel.name for channel in channels if channel.quantity == "pressure"}
    odd = [
        run
        for run, own in held.items()
        if len(own & usual) <= len(usual) / 2 or (microphones and not own & microphones)
    ]
    return {path for run in odd for path in files[run]}


def _numbered(by_name: dict[str, list[Placed]], runs: int) -> list[DraftChannel]:
    """Take out the names that carry their file's number, as X118_DE_time does, as one channel for each pattern."""
    patterns = defaultdict(list)
    for name, own in by_name.items():
        if len(own) < runs and re.fullmatch(r"[\w :+.-]+", own[0].name):
            for number in re.finditer(r"\d+", own[0].name):
                patterns[f"{own[0].name[: number.start()]}*{own[0].name[number.end() :]}"].append(name)
    channels, every_name = [], list(by_name)
    for alias, names in patterns.items():
        curves = [each for name in names for each in by_name.get(name, [])]
        if len(curves) == runs == len({key(each.run) for each in curves}) and (plain := alias.replace("*", "").strip()):
            entry = ChannelEntry(name=plain, aliases=[alias])
            if sum(entry.answers_to({name}) for name in every_name) == len(names):
                channels.append(DraftChannel(plain, alias, curves))
                for name in names:
                    del by_name[name]
    return channels


def _fault(channel: DraftChannel, runs: dict[str, str]) -> str:
    """Why a channel cannot be used, given a file of each run by the run's key."""
    counts = Counter(key(each.run) for each in channel.curves)
    if len(channel.gaps) > len(runs) / 2:
        return f"it is missing or dead in {listed(list(channel.gaps), 3)}"
    if channel.quantity not in ("", *REFERENCES):
        return f"it measures {channel.quantity}"
    for each in channel.curves:
        file = each.file.path.name
        if counts[key(each.run)] > 1:
            return f"{file} has it twice"
        if each.extent.fault and not each.extent.is_dead:
            return f"it {each.extent.fault} in {file}"
        if each.curve.quantity not in ("", channel.quantity):
            return f"it is {channel.quantity} in some files, but {each.curve.quantity} in {file}"
        try:
            known = conventions.settle(each.curve, {})
        except InputError as error:
            return f"{file} contradicts itself. {error}".rstrip(".")
        if known["decibel"] and each.curve.kind != "spectrum":
            return f"it holds levels without a frequency axis in {file}"
    return ""


def choice_lines(channels: list[DraftChannel], has_parts: bool) -> list[str]:
    """The lines of `target` and `channels`, and comments on the channels that are left out."""
    usable = [channel for channel in channels if not channel.fault]
    microphones = [channel for channel in usable if channel.quantity == "pressure"]
    others = [channel for channel in usable if channel.quantity != "pressure"]
    lines = [remark(f"{channel.name} is left out: {channel.fault}.") for channel in channels if channel.fault]
    lines += [
        remark(f"{channel.name} is kept as missing in {listed(list(channel.gaps), 3)}.")
        for channel in usable
        if channel.gaps
    ]
    if len(lines) > _MOST_REMARKS:
        lines[_MOST_REMARKS:] = [remark(f"{len(lines) - _MOST_REMARKS} more channels are left out or have gaps.")]
    if not usable:
        return [*lines, remark("No channel is usable in most runs, so this cannot be imported as it is.")]
    if len(usable) == 1 and not has_parts:
        only = remark(f"{usable[0].name} is the only channel, so there is nothing to predict it from, and no target.")
        return [*lines, only, "channels:", *item([usable[0].in_brief])]

    if len(microphones) == 1:
        lines.append(line("target", microphones[0].in_brief, "the channel to predict"))
    elif microphones and (others or has_parts):
        lines.append("target:  # the channels to predict: every microphone. Delete any that is not wanted")
        lines += [each for channel in microphones for each in item([channel.in_brief])]
    else:
        choices = listed([channel.in_brief for channel in microphones or usable], 30)
        lines.append(blank("target", f"the channel to predict or a list of them, from {choices}"))
    needs_list = len(usable) < len(channels) or any(channel.alias for channel in usable)
    if not needs_list and (others or has_parts):
        return [
            *lines,
            remark("The inputs are all other channels, without the microphones if a target is one."),
        ]
    if microphones and (others or has_parts) and all(channel.quantity for channel in others):
        inputs = [each for channel in others for each in item([channel.in_brief])] or indented(["[]"])
        return [*lines, "channels:  # the inputs. Another microphone would give the target away", *inputs]
    choices = listed([channel.in_brief for channel in usable], 100)
    return [*lines, blank("channels", f"a list of inputs, without the target or what gives it away, from {choices}")]


def convention_lines(curves: list[Placed], channels: list[DraftChannel]) -> list[str]:
    """Blanks for what the usable `channels` lack in these curves of one set.

    What most channels lack is asked once. The others then repeat what their files say, so as not to contradict it.
    """
    in_set = set(map(id, curves))
    lacking: dict[str, set[str]] = defaultdict(set)
    said: dict[str, dict[str, Any]] = defaultdict(dict)
    usable = {channel.name: channel for channel in channels if not channel.fault}
    for name, channel in usable.items():
        for each in (each for each in channel.curves if id(each) in in_set):
            known = conventions.settle(each.curve, {})
            said[name] |= known
            lacking[name].update(conventions.missing(each.curve, known))
            if _lacks_width(each, known):
                lacking[name].add("line_width")
    lines, exceptions = [], defaultdict(list)
    for convention, choices in conventions.CHOICES.items():
        asking = [name for name in lacking if convention in lacking[name]]
        others = {name: said[name].get(convention) for name in lacking if name not in asking}
        # Channels that have no unit in the files seldom share one.
        is_shared = convention not in ("unit", "db_reference", "calibration") or not 1 < len(asking) <= 16
        if is_shared and len(asking) > len(others) and all(isinstance(value, str) for value in others.values()):
            lines.append(blank(convention, choices))
            for name, value in others.items():
                exceptions[name].append(line(convention, str(value), "as the files say"))
        else:
            for name in asking:
                exceptions[name].append(blank(convention, choices))
    if exceptions:
        lines.append("channels:")
        lines += [each for name, own in exceptions.items() for each in item([*usable[name].naming, *own])]
    return lines


def _lacks_width(placed: Placed, known: dict[str, Any]) -> bool:
    """Whether the band that each line of a spectrum stands for is open."""
    if placed.extent.is_dead:
        return False
    if placed.curve.kind != "spectrum" or "line_width" in known or known.get("spectrum") in ("psd", "asd"):
        return False
    spacing = placed.extent.spacing
    return not spacing or not matches_resolution(spacing, known)
