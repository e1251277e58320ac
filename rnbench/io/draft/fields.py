"""Which pieces of files' names tell the conditions of a run, and what to call them."""

import re
from collections.abc import Mapping, Sequence

from rnbench.data.covariates import amount
from rnbench.io.records import split_heading
from rnbench.utils.names import key

_ROADS = (
    "rough|smooth|coarse|fine|asphalt|tarmac|concrete|cobbles?|cobblestones?|pave|gravel|chipseal|belgian|highway"
    "|motorway|grob|glatt|beton|pflaster"
)
_ROAD = re.compile(rf"(?<![^\W\d_])(very[ _-]?)?({_ROADS})([ _-]?({_ROADS}))*(?![^\W\d_])", re.IGNORECASE)
_UNIT = r"km[ _-]h|[^\W\d_]+"
_AMOUNT = re.compile(rf"(?<![\d.,])\d+(?:[.,]\d+)?[ _-]?(?P<unit>{_UNIT})")
_BY_UNIT = {
    **dict.fromkeys(("km/h", "mph"), "speed"),
    **dict.fromkeys(("bar", "psi", "kPa"), "pressure"),
    **dict.fromkeys(("°C", "°F"), "temperature"),
    "rpm": "engine speed",
    "Nm": "torque",
    "kg": "load",
}
_BY_WORD = {"v": "speed", "temp": "temperature"} | {
    word: word for word in ("speed", "road", "surface", "track", "gear", "load", "pressure", "temperature")
}
_REPEAT = re.compile(r"[a-e]|first|second|third|re(test|peat|run)|new|old|final|copy|ok|good|bad", re.IGNORECASE)
_DATE = re.compile(
    r"(?<!\d)(20\d\d[-_.]\d\d[-_.]\d\d|\d\d[-_.]\d\d[-_.]20\d\d)([ _T-]\d\d[-_.]\d\d([-_.]\d\d)?(?!\w))?"
)


def _measure(unit: str) -> str | None:
    """The label of the condition that a number before this word is."""
    found = amount("1" + re.sub("[ _-]", "", unit)) if len(unit) > 1 else None
    return f"{_BY_UNIT[found[1]]} [{found[1]}]" if found and found[1] in _BY_UNIT else None


def evident_label(before: str, values: Sequence[str], after: str) -> str | None:
    """The label of a field whose unit, whose words or the word before it show that it is a condition."""
    unit, word = re.match(rf"[ _-]?({_UNIT})", after), re.search(r"([^\W\d_]+)[ _=-]?$", before)
    if unit and all(map(amount, values)) and (label := _measure(unit[1])):
        return label
    # V1 and V2 are more likely vehicles than speeds.
    are_round = all(value.isdigit() and int(value) % 10 == 0 for value in values)
    if word and word[1].lower() in _BY_WORD and (word[1].lower() != "v" or are_round):
        return _BY_WORD[word[1].lower()]
    return "road" if any(map(_ROAD.fullmatch, values)) else None


def likely_role(before: str, values: Sequence[str], after: str, builds: Sequence[str]) -> str | None:
    """Whether a field that nothing names is a "condition" or a "factor", given each file's value and build.

    It is neither if it looks like a counter, a date or a time, or if its values do not recur between builds.
    """
    distinct, pairs = set(map(key, values)), set(zip(map(key, values), map(key, builds), strict=True))
    if len(pairs) < 2 * len(distinct) or all(map(_REPEAT.fullmatch, distinct)) or any(map(_ROAD.search, distinct)):
        return None
    if any(date.start() <= len(before) < date.end() for date in _DATE.finditer(before + values[0] + after)):
        return None
    if all(value.isdigit() for value in values):
        numbers = sorted(map(int, distinct))
        if numbers[-1] - numbers[0] < len(numbers) + 2 or any(len(value) > 3 for value in values):
            return None
    return "condition" if len(pairs) > len(set(map(key, builds))) else "factor"


def with_fields(name: str) -> tuple[str, list[str]]:
    """A pattern for names like this worksheet's, with a field for each condition that it shows; and their labels."""
    labels = ["road"] if _ROAD.search(name) else []
    pattern = _ROAD.sub("{road}", name, count=1)
    for each in reversed(list(_AMOUNT.finditer(pattern))):
        if (label := _measure(each["unit"])) and label not in labels:
            labels.append(label)
            pattern = f"{pattern[: each.start()]}{{{split_heading(label)[0]}}}{pattern[each.start('unit') :]}"
    return re.sub(r"\d+(?=\D*$)", "{run}", pattern), labels


def conditions_in(name: str, words: Mapping[str, str]) -> dict[str, str]:
    """The conditions that one path shows, by their names. `words` gives the condition of values seen in other paths."""
    found = {words[key(word)]: word for word in re.findall(r"[^\W\d_]+", name) if key(word) in words}
    if speed := re.search(r"(?<![^\W_])v(\d+0)(?![^\W_])", name, re.IGNORECASE):
        found["speed"] = speed[1]
    for each in _AMOUNT.finditer(name):
        if label := _measure(each["unit"]):
            found[split_heading(label)[0]] = re.sub(r"[_-]", "", each[0])
    return found | ({"road": road[0]} if (road := _ROAD.search(name)) else {})
