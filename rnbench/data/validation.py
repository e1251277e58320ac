"""Turns what a user gives for a dataset into arrays, or says what is wrong with it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta

import numpy as np
from dateutil.parser import isoparse
from numpy.typing import ArrayLike

from rnbench.data.schema import Channel
from rnbench.utils.arrays import Array
from rnbench.utils.errors import InputError

_LARGEST_UTC_OFFSET = timedelta(hours=14)  # of any time zone in use


def numbers(what: str, values: ArrayLike, axes: tuple[str, ...]) -> Array:
    array = np.asarray(values)
    if array.dtype.kind not in "fiu":
        raise InputError(f"{what} holds {array.dtype.name} values. It must hold real numbers, such as levels in dB.")
    if array.ndim != len(axes) or not array.size:
        raise InputError(f"{what} has shape {array.shape}. It must be [{', '.join(axes)}], and not empty.")
    return np.ascontiguousarray(array, dtype=np.float64)


def names(what: str, values: ArrayLike, may_be_blank: bool = False) -> Array:
    array = np.asarray(values)
    if array.ndim != 1:
        raise InputError(f"{what} has shape {array.shape}. It must hold one name for each sample.")
    # A stray space would make one build two, and put it on both sides of a split.
    texts = np.strings.strip(
        np.strings.decode(array, errors="replace") if array.dtype.kind == "S" else array.astype(str)
    )
    if (blank := np.isin(texts, ["", "nan", "None"])).any() and not may_be_blank:
        raise InputError(f"{what}[{blank.argmax()}] is missing. Give every sample a {what} name.")
    return np.where(blank, "", texts)


def dates(values: ArrayLike) -> Array:
    """Convert dates or ISO 8601 texts to `datetime64[s]`. Blanks become NaT, and UTC offsets are applied."""
    array = np.asarray(values)
    if array.dtype.kind == "M" and array.ndim == 1:
        return array.astype("datetime64[s]")
    texts = names("date", values, may_be_blank=True).tolist()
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


def check_sizes(X: Array, sizes: Iterable[tuple[str, int, str]]) -> None:
    """Each of `sizes` is an array's name, its size along one axis, and that axis of X."""
    wanted = dict(zip(("samples", "channels", "lines"), X.shape, strict=True))
    for what, found, axis in sizes:
        if found != wanted[axis]:
            raise InputError(
                f"{what} has {found} {axis}, but X has {wanted[axis]}. "
                f"X must be [samples, channels, lines], and its shape is {X.shape}."
            )


def check_increasing(freq: Array) -> None:
    if not (rising := np.diff(freq, prepend=-np.inf) > 0).all() or np.isinf(freq).any():
        line = int(np.argmin(rising & np.isfinite(freq)))
        raise InputError(f"freq must be finite and increase, but freq[{line}] is {freq[line]:g}.")


def check_distinct(what: str, own: Sequence[str]) -> None:
    for name, count in Counter(own).most_common(1):
        if count > 1:
            raise InputError(f"The {what} name {name!r} occurs {count} times. Give each its own name.")


def whole_or_missing(what: str, spectra: Array, channels: Sequence[Channel], sample: Array, freq: Array) -> Array:
    """`spectra[samples, channels, lines]`, in which a spectrum is finite or else all NaN. Silence in dB is missing."""
    if not (bad := ~np.isfinite(spectra)).any():
        return spectra
    missing = (np.isnan(spectra) | np.isneginf(spectra)).all(axis=2, keepdims=True)
    if (bad := bad & ~missing).any():
        row, channel, line = (int(i) for i in np.unravel_index(bad.argmax(), bad.shape))
        index = [row, line] if what == "y" and len(channels) == 1 else [row, channel, line]
        raise InputError(
            f"{what}{index} is {spectra[row, channel, line]}: sample {sample.item(row)!r}, channel "
            f"{channels[channel].name!r}, {freq[line]:g} Hz ({bad.sum()} NaN or infinite in all). "
            "Mend the values, or mark the spectrum as missing by making all its lines NaN."
        )
    return np.where(missing, np.nan, spectra)
