"""Drafts a manifest's `target` and `channels`, and a blank for each convention that the files do not state.

The target is the channel to predict, usually a microphone, and `channels` are the inputs. A convention says what a
curve's numbers mean: their unit, scaling, weighting, window and so on.

A draft is a proposed manifest, the YAML file that tells `rnbench import` how to read a folder of measurements. A blank
is a value that the user must supply, and is written FILL_IN (`BLANK`). A curve is one signal or spectrum in one file,
and a file set is a group of files that are read in the same way. A channel's `fault` says why it cannot be used, and
its `alias` is a pattern for its names if they differ between files.
"""

from collections import defaultdict
from typing import Any

from rnbench.io.campaign import conventions
from rnbench.io.campaign.levels import matches_resolution
from rnbench.io.draft.channels import EXAMPLE_FILES, DraftChannel
from rnbench.io.draft.trial_import import AssignedCurve
from rnbench.io.draft.yaml_lines import comment_line, fill_in_line, key_line, list_item, quoted
from rnbench.utils.names import join_names

# The next four limits keep a draft of several hundred channels short enough to read.
_MAX_COMMENTS = 50
_MAX_TARGET_CHOICES = 30
_MAX_INPUT_CHOICES = 100
_MAX_SEPARATE_UNITS = 16  # With more channels than this, their unit is asked for only once.
# Channels whose files state no unit seldom share one, so each channel gets a blank for these.
_UNIT_CONVENTIONS = ("unit", "db_reference", "calibration")


def target_and_input_lines(channels: list[DraftChannel], has_design_inputs: bool, has_conditions: bool) -> list[str]:
    """Write `target` and `channels`, with comments on the channels that are left out or sometimes missing.

    Args:
        channels: The channels of all file sets.
        has_design_inputs: Whether the manifest has parts or design factors, from which a target can be predicted too.
        has_conditions: Whether it has conditions, such as the speed.
    """
    usable = [channel for channel in channels if not channel.fault]
    lines = _channel_comments(channels)
    if not usable:
        hint = "no channel is usable in most runs. If the names of the files give the channels, name one to predict"
        return [*lines, fill_in_line("target", hint)]
    microphones = [channel for channel in usable if channel.is_microphone]
    sensors = [channel for channel in usable if not channel.is_microphone]
    # Conditions alone do not make a lone sensor the target, because it is more likely the input of a prediction.
    has_other_inputs = has_design_inputs or (has_conditions and not sensors)
    if len(usable) == 1 and not has_other_inputs:
        comment = f"{usable[0].name} is the only channel, so there is nothing to predict it from, and no target."
        return [*lines, comment_line(comment), "channels:", *_channel_items(usable)]

    has_inputs = bool(sensors) or has_other_inputs
    if len(microphones) == 1:
        lines.append(key_line("target", _yaml_value(microphones[0]), "the channel to predict"))
    elif microphones and has_inputs:
        lines.append("target:  # the channels to predict: every microphone. Delete any that is not wanted")
        lines += _channel_items(microphones)
    else:
        choices = join_names(list(map(_yaml_value, microphones or usable)), _MAX_TARGET_CHOICES)
        lines.append(fill_in_line("target", f"the channel to predict or a list of them, from {choices}"))

    # By default the import takes every channel under its own name, so leaving one out or giving an alias needs a list.
    needs_list = len(usable) < len(channels) or any(channel.alias for channel in usable)
    if has_inputs and not needs_list:
        lines.append(comment_line("The inputs are all other channels, without the microphones if a target is one."))
    # A channel of unknown quantity might be another microphone. If there is one, the user chooses the inputs.
    elif has_inputs and microphones and all(channel.quantity for channel in sensors):
        lines.append("channels:  # the inputs. Another microphone would give the target away")
        lines += _channel_items(sensors) or ["  []"]
    else:
        choices = join_names(list(map(_yaml_value, usable)), _MAX_INPUT_CHOICES)
        hint = f"a list of inputs, without the target or what gives it away, from {choices}"
        lines.append(fill_in_line("channels", hint))
    return lines


def _channel_comments(channels: list[DraftChannel]) -> list[str]:
    comments = [f"{channel.name} is left out: {channel.fault}." for channel in channels if channel.fault]
    for channel in channels:
        if channel.missing_in and not channel.fault:
            comments.append(
                f"{channel.name} is kept as missing in {join_names(list(channel.missing_in), EXAMPLE_FILES)}."
            )
    if len(comments) > _MAX_COMMENTS:
        comments[_MAX_COMMENTS:] = [f"{len(comments) - _MAX_COMMENTS} more channels are left out or have gaps."]
    return list(map(comment_line, comments))


def _yaml_value(channel: DraftChannel) -> str:
    return f'{{name: "{channel.name}", aliases: "{channel.alias}"}}' if channel.alias else quoted(channel.name)


def _channel_items(channels: list[DraftChannel]) -> list[str]:
    return [line for channel in channels for line in list_item([_yaml_value(channel)])]


def convention_lines(curves: list[AssignedCurve], channels: list[DraftChannel]) -> list[str]:
    """Write a blank for each convention that the files of one file set do not state.

    A convention that most channels lack gets one blank for the whole set. The other channels then repeat what their
    files say, because the import refuses a manifest that contradicts a file.

    Args:
        curves: The curves of the file set.
        channels: The channels of all file sets.
    """
    usable = {channel.name: channel for channel in channels if not channel.fault}
    stated, missing = _conventions_by_channel(curves, usable)
    lines = []
    lines_by_channel = defaultdict(list)
    for convention, hint in conventions.CONVENTION_HINTS.items():  # such as "scaling" and "rms or peak"
        lacking = [name for name in missing if convention in missing[name]]
        other_values = {name: stated[name].get(convention) for name in missing if name not in lacking}
        is_asked_separately = convention in _UNIT_CONVENTIONS and 1 < len(lacking) <= _MAX_SEPARATE_UNITS
        # A parsed unit or a number cannot be copied into the manifest as text.
        can_repeat_others = all(isinstance(value, str) for value in other_values.values())
        if len(lacking) > len(other_values) and can_repeat_others and not is_asked_separately:
            lines.append(fill_in_line(convention, hint))
            for name, value in other_values.items():
                lines_by_channel[name].append(key_line(convention, str(value), "as the files say"))
        else:
            for name in lacking:
                lines_by_channel[name].append(fill_in_line(convention, hint))
    if lines_by_channel:
        lines.append("channels:")
    for name, channel_lines in lines_by_channel.items():
        alias_lines = [key_line("aliases", quoted(usable[name].alias))] if usable[name].alias else []
        lines += list_item([key_line("name", quoted(name)), *alias_lines, *channel_lines])
    return lines


def _conventions_by_channel(
    curves: list[AssignedCurve], channels: dict[str, DraftChannel]
) -> tuple[dict[str, dict[str, Any]], dict[str, set[str]]]:
    """Return the conventions that the curves state, and the names of those that they lack, by their channel's name."""
    curve_ids = set(map(id, curves))
    stated: dict[str, dict[str, Any]] = defaultdict(dict)
    missing: dict[str, set[str]] = defaultdict(set)
    for name, channel in channels.items():
        for assigned in channel.curves:
            if id(assigned) not in curve_ids:
                continue
            known = conventions.resolve_conventions(assigned.curve, stated={})  # only what the file says
            stated[name] |= known
            missing[name].update(conventions.missing_conventions(assigned.curve, known))
            if _needs_line_width(assigned, known):
                missing[name].add("line_width")
    return stated, missing


def _needs_line_width(assigned: AssignedCurve, known: dict[str, Any]) -> bool:
    """Return whether the bandwidth of a spectrum's lines is needed, and does not follow from their spacing.

    A density is already per hertz, so it needs none. The spacing does not serve if it is uneven (`line_spacing` is
    then zero), or if it differs from the resolution that the file states. A dead sensor's curve needs nothing.
    """
    is_density = known.get("spectrum") in ("psd", "asd")  # a power or an amplitude spectral density
    if assigned.extent.is_dead or assigned.curve.kind != "spectrum" or is_density or "line_width" in known:
        return False
    spacing = assigned.extent.line_spacing
    return not spacing or not matches_resolution(spacing, known)
