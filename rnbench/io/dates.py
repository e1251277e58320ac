"""Reads a column of dates through dateutil. A date that could be read in two ways is refused.

An order says which of the day, the month and the year comes first in a date such as 02/03/26. Users can state it as
`dates` in the manifest, the YAML file that describes the import of a campaign (a series of vehicle tests).
"""

import re
import unicodedata
from collections.abc import Sequence
from datetime import datetime, timedelta, timezone

from dateutil import parser

from rnbench.data.covariates import is_blank
from rnbench.data.validation import apply_utc_offsets
from rnbench.utils.errors import InputError

# For each order, the fields that the first two numbers of a date such as 02/03/26 stand for.
_ORDERS = {"day-first": ("day", "month"), "month-first": ("month", "day"), "year-first": ("year", "month")}
# Three numbers that do not begin with a four-digit year, such as 02/03/26 or 2.3.2026. It captures the first two.
_SHORT_NUMERIC_DATE = re.compile(r"(?<![\d:./-])(\d\d?)[-/. ]+(\d\d?)[-/. ]+\d\d(?:\d\d)?(?![\d:])")
# What any other date must have: a first number of four digits (or eight, as in 20260302), or a word of three letters.
_FULL_YEAR_OR_MONTH_NAME = re.compile(r"^\D*(?:\d{4}\D|\d{8})|[^\W\d]{3}")
_TIME_OF_DAY = re.compile(r"\d:\d\d|\d ?[ap]\.?m|\d{8}[T ]?\d{4}", re.IGNORECASE)
# dateutil takes missing fields from a default date, so a date is complete if two defaults give the same result.
_DEFAULTS = (datetime(2000, 1, 1), datetime(2004, 3, 3))
_PLAUSIBLE_YEARS = range(1900, 2200)  # Any other year is taken for a typing error, or for a number that is no date.
_SPREADSHEET_DAY_NUMBER = re.compile(r"[3-6]\d{4}(\.\d+)?")  # a date between 1982 and 2091 that has lost its format
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)  # day number 0
_SECONDS_PER_DAY = 86_400
_FIX = "Write dates as 2026-03-31, or state `dates: ignore` in the manifest."


class AmbiguousDates(InputError):
    """The order of day, month and year must be stated.

    Attributes:
        example: A date that can be read in two ways, as it was typed.
        orders: The orders that fit every date, such as "day-first".
    """

    def __init__(self, example: str, readings: tuple[datetime, datetime], orders: list[str]) -> None:
        self.example = example
        self.orders = orders
        super().__init__(
            f"The date {example} could be {readings[0]:%d %B %Y} or {readings[1]:%d %B %Y}. Write dates as 2026-03-31, "
            f"or state {' or '.join(f'`dates: {name}`' for name in orders)} in the manifest."
        )


class _AbbreviatedNames(parser.parserinfo):
    """Recognises months and weekdays by three letters, which also covers names such as Januar, mars and Tues."""

    def month(self, name: str) -> int | None:
        return super().month(name[:3])

    def weekday(self, name: str) -> int | None:
        return super().weekday(name[:3])


_PARSER = parser.parser(_AbbreviatedNames())


def read_dates(texts: Sequence[str], order: str | None = None) -> list[str]:
    """Convert a column of dates to ISO 8601. A date with a UTC offset is converted to UTC.

    Args:
        texts: The dates as they were typed.
        order: "day-first", "month-first" or "year-first". By default, the column is read in every order, and the
            orders that fit all of its dates must agree.

    Returns:
        The dates, with an empty string for each blank.
    """
    distinct = [text for text in dict.fromkeys(texts) if not is_blank(text)]
    # For each order, this holds the date that each text stands for. A text that does not fit the order is left out.
    readings: dict[str, dict[str, datetime]] = {name: {} for name in _ORDERS if order in (None, name)}
    for text in distinct:
        for name, dates in readings.items():
            date = _parse(text, name)
            if date is not None:
                dates[text] = date
        if not any(text in dates for dates in readings.values()):
            raise InputError(f"{text!r} is not a {order or 'whole'} date. {_FIX}")
    possible = {name: dates for name, dates in readings.items() if len(dates) == len(distinct)}
    if not possible:
        raise InputError(f"Some dates have the day first and some the month. {_FIX}")
    if not order and distinct:
        possible = _without_unlikely_orders(possible, distinct)
    chosen, *alternatives = possible.values()
    for alternative in alternatives:
        for text in distinct:
            if chosen[text] != alternative[text]:
                raise AmbiguousDates(text, (chosen[text], alternative[text]), list(possible))
    converted = apply_utc_offsets(chosen)
    return [converted[text].isoformat(timespec="seconds") if text in converted else "" for text in texts]


def _without_unlikely_orders(
    possible: dict[str, dict[str, datetime]], texts: list[str]
) -> dict[str, dict[str, datetime]]:
    """Drop month-first for dates with dots, and drop year-first unless it brings the dates closer together.

    Dates with dots are customarily written day first. The tests of one campaign lie close together in time, whereas
    reading their days as years usually spreads them over many years. `possible` holds, for each order, the date that
    each of the `texts` stands for.
    """
    spans = {}
    for name, dates in possible.items():
        days = [date.date() for date in dates.values()]
        spans[name] = max(days) - min(days)
    unlikely = {"year-first"} if min(spans, key=spans.__getitem__) != "year-first" else set()
    numeric_dates = filter(None, (_SHORT_NUMERIC_DATE.search(_normalised(text)) for text in texts))
    if "day-first" in possible and all("." in match[0] for match in numeric_dates):
        unlikely.add("month-first")
    return {name: dates for name, dates in possible.items() if name not in unlikely}


def _normalised(text: str) -> str:
    """Rewrite the spellings that dateutil rejects or misreads."""
    text = unicodedata.normalize("NFKC", text)
    # Underscores, and the Chinese, Japanese and Korean signs for year, month and day, become spaces. Then typographic
    # dashes become hyphens, and "2. 3. 2026." becomes "2.3.2026".
    text = re.sub(r"[_年月日년월일]", " ", text)
    text = re.sub(r"[\u2010-\u2015\u2212]", "-", text)
    text = re.sub(r"(\d+)\. ?(\d+)\. ?(\d+)\.?", r"\1.\2.\3", text)
    # dateutil follows POSIX, in which UTC+2 means two hours behind UTC.
    return re.sub(r"(UTC|GMT) ?(?=[-+]\d)", "", text, flags=re.IGNORECASE).strip()


def _parse(typed: str, order: str) -> datetime | None:
    """Return the date that a text stands for in this order, or None if it is not a complete date in that order."""
    text = _normalised(typed)
    if _SPREADSHEET_DAY_NUMBER.fullmatch(text):
        return _SPREADSHEET_EPOCH + timedelta(seconds=round(float(text) * _SECONDS_PER_DAY))
    numeric_date = _SHORT_NUMERIC_DATE.search(text)
    if not numeric_date and not _FULL_YEAR_OR_MONTH_NAME.search(text):
        return None
    # With `dayfirst`, dateutil would read 2026-03-02 as 3 February.
    day_first = bool(numeric_date) and order == "day-first"
    year_first = bool(numeric_date) and order == "year-first"
    try:
        date, other_date = (
            _PARSER.parse(text, default, dayfirst=day_first, yearfirst=year_first, tzinfos=_time_zone)
            for default in _DEFAULTS
        )
    except (ValueError, ArithmeticError):
        return None
    if date != other_date or date.year not in _PLAUSIBLE_YEARS:
        return None
    # dateutil takes spare numbers, as in "2026-03-02 14-10", for an hour and a UTC offset.
    if (date.hour or date.tzinfo) and not _TIME_OF_DAY.search(text):
        return None
    # dateutil silently switches to another order if the date does not fit the requested one.
    if numeric_date:
        fields = [getattr(date, field) % 100 for field in _ORDERS[order]]
        if fields != [int(number) for number in numeric_date.groups()]:
            return None
    return date


def _time_zone(name: str | None, offset_seconds: int | None) -> timezone | None:
    """Accept only numeric offsets, because an abbreviation such as CST stands for several time zones."""
    if offset_seconds is not None:
        return timezone(timedelta(seconds=offset_seconds))
    if name:
        raise ValueError(f"The time zone {name} has no known offset.")
    return None
