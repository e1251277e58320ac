"""Converts the arguments of `Dataset` to arrays, or raises an `InputError` that says what is wrong with them.

In every function, `argument` is the name of the argument that is being checked, for the error message.

A sample is one measurement of a build, which is one configuration of a vehicle. `X` holds the input spectra,
[samples, channels, lines], and `y` the spectra of the targets, which are the response channels to predict.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta

import numpy as np
from dateutil.parser import isoparse
from numpy.typing import ArrayLike

from rnbench.data.schema import Channel
from rnbench.utils.arrays import Array
from rnbench.utils.errors import InputError

# The largest difference between UTC and any time zone in use.
_LARGEST_UTC_OFFSET = timedelta(hours=14)


def as_numbers(argument: str, values: ArrayLike, axes: tuple[str, ...]) -> Array:
    """Convert real numbers to a contiguous float64 array with the named `axes`. Only "channels" may be empty."""
    array = np.asarray(values)
    # These kinds are floats, and signed and unsigned integers.
    if array.dtype.kind not in "fiu":
        raise InputError(
            f"{argument} holds {array.dtype.name} values. It must hold real numbers, such as levels in dB."
        )
    empty_axes = {axis for axis, size in zip(axes, array.shape, strict=False) if not size}
    if array.ndim != len(axes) or empty_axes - {"channels"}:
        raise InputError(f"{argument} has shape {array.shape}. It must be [{', '.join(axes)}], and not empty.")
    return np.ascontiguousarray(array, dtype=np.float64)


def as_target_spectra(y: ArrayLike) -> Array:
    """Convert the argument `y`, which may lack the axis of the targets, to [samples, targets, lines]."""
    axes = ("samples", "targets", "lines") if np.ndim(y) == 3 else ("samples", "lines")
    array = as_numbers("y", y, axes)
    return array.reshape(len(array), -1, array.shape[-1])


def as_names(argument: str, values: ArrayLike, may_be_blank: bool = False) -> Array:
    """Convert one name for every sample to text. If blanks are allowed, None and NaN become the empty text."""
    array = np.asarray(values)
    if array.ndim != 1:
        raise InputError(f"{argument} has shape {array.shape}. It must hold one name for each sample.")
    texts = np.strings.decode(array, errors="replace") if array.dtype.kind == "S" else array.astype(str)
    # A stray space would turn one build into two, which could then be on both sides of a split.
    texts = np.strings.strip(texts)
    is_blank = np.isin(texts, ["", "nan", "None"])
    if is_blank.any() and not may_be_blank:
        raise InputError(f"{argument}[{is_blank.argmax()}] is missing. Give every sample a {argument} name.")
    return np.where(is_blank, "", texts)


def as_dates(values: ArrayLike) -> Array:
    """Convert dates or ISO 8601 texts to `datetime64[s]`. Blanks become NaT, and UTC offsets are applied."""
    array = np.asarray(values)
    if array.dtype.kind == "M" and array.ndim == 1:  # They are NumPy dates already.
        return array.astype("datetime64[s]")
    texts = as_names("date", values, may_be_blank=True).tolist()
    if array.dtype.kind in "iuf":
        raise InputError("date cannot be read (they are numbers). Write dates as 2026-03-31.")
    parsed = {}
    for text in dict.fromkeys(texts):
        if text.lower() not in ("", "nat", "<na>"):
            try:
                parsed[text] = isoparse(text)
            except (ValueError, OverflowError) as error:
                raise InputError(f"date cannot be read ({text!r}). Write dates as 2026-03-31.") from error
    converted = apply_utc_offsets(parsed)
    return np.array([converted.get(text) for text in texts], dtype="datetime64[s]")


def apply_utc_offsets(dates_by_text: dict[str, datetime]) -> dict[str, datetime]:
    """Convert the dates that have a UTC offset to UTC, so that all dates can be put in order.

    Args:
        dates_by_text: The dates of one dataset, by the text that they were read from.

    Returns:
        The same dates without time zones. A date that has no offset is unchanged.

    Raises:
        InputError: If the order of a date with an offset and one without depends on the unknown time zone.
    """
    local_dates = {text: date for text, date in dates_by_text.items() if date.tzinfo is None}
    converted = dict(local_dates)
    for text, date in dates_by_text.items():
        if text in local_dates:
            continue
        converted[text] = date.astimezone(UTC).replace(tzinfo=None)
        for local_text, local_date in local_dates.items():
            if abs(local_date - converted[text]) < _LARGEST_UTC_OFFSET:
                raise InputError(
                    f"The date {text} has a UTC offset and {local_text} has none, so their order is not known. "
                    "Write both with an offset, or both without."
                )
    return converted


def common_sample_count(counts: Mapping[str, int]) -> int:
    """Return the number of samples of data without `X`, from the length of every other argument by its name."""
    if not any(counts.values()):
        raise InputError("There are no samples. Give X, y, factors or conditions.")
    (first_argument, first_count), *others = counts.items()
    for argument, count in others:
        if count != first_count:
            raise InputError(f"{argument} has {count} samples, but {first_argument} has {first_count}.")
    return first_count


def check_size(argument: str, size: int, axis: str, X: Array) -> None:
    """Refuse a `size` that differs from that of the inputs `X` along the `axis` "samples", "channels" or "lines"."""
    expected_size = X.shape[("samples", "channels", "lines").index(axis)]
    if size != expected_size:
        raise InputError(
            f"{argument} has {size} {axis}, but X has {expected_size}. "
            f"X must be [samples, channels, lines], and its shape is {X.shape}."
        )


def check_increasing(freq: Array) -> None:
    """Refuse frequencies that are not finite and strictly increasing."""
    is_valid = (np.diff(freq, prepend=-np.inf) > 0) & np.isfinite(freq)
    if not is_valid.all():
        line = int(np.argmin(is_valid))
        raise InputError(f"freq must be finite and increase, but freq[{line}] is {freq[line]:g}.")


def check_distinct(argument: str, names: Sequence[str]) -> None:
    """Refuse names that occur more than once."""
    counts = Counter(names)
    if len(counts) < len(names):
        name, count = counts.most_common(1)[0]
        raise InputError(f"The {argument} name {name!r} occurs {count} times. Give each its own name.")


def complete_or_missing(
    argument: str, spectra: Array, channels: Sequence[Channel], sample_names: Array, freq: Array
) -> Array:
    """Check that every spectrum is either finite at all lines or missing at all lines.

    Args:
        argument: "X" or "y".
        spectra: The values, [samples, channels, lines].
        channels: The descriptions of the channels, for the error message.
        sample_names: The names of the samples, for the error message.
        freq: The lines in Hz, for the error message.

    Returns:
        The spectra, in which a missing one is all NaN. Silence, which is minus infinity in dB, counts as missing.
    """
    is_finite = np.isfinite(spectra)
    if is_finite.all():
        return spectra
    is_missing = (np.isnan(spectra) | np.isneginf(spectra)).all(axis=2, keepdims=True)
    is_invalid = ~is_finite & ~is_missing
    if is_invalid.any():
        row, channel, line = map(int, np.unravel_index(is_invalid.argmax(), is_invalid.shape))
        # A single target is usually given as [samples, lines], so the message leaves out the axis of the targets.
        index = [row, line] if argument == "y" and len(channels) == 1 else [row, channel, line]
        raise InputError(
            f"{argument}{index} is {spectra[row, channel, line]}: sample {sample_names.item(row)!r}, channel "
            f"{channels[channel].name!r}, {freq[line]:g} Hz ({is_invalid.sum()} NaN or infinite in all). "
            "Correct the values, or mark the spectrum as missing by making all its lines NaN."
        )
    return np.where(is_missing, np.nan, spectra)
