"""What the headings, notes and cells of a limit say."""

import re
from dataclasses import dataclass, replace
from typing import Any

from rnbench.data import Schema, unit_labels
from rnbench.data.covariates import Covariate, amount, is_blank
from rnbench.errors import InputError, unknown
from rnbench.importers.cells import NUMBER, to_number
from rnbench.importers.formats import headings, properties
from rnbench.importers.records import split_heading
from rnbench.names import find, key

Facts = dict[str, Any]  # as `unit_labels.parse` gives them, with `resolution` in Hz and bands `per_octave`
NARROW = 0  # bands per octave, for a narrow-band curve

_HERTZ = r"(\d+(?:[.,]\d+)?) ?hz"
_RESOLUTION = r"(?:(?:frequency )?resolution|line (?:width|spacing)|bandwidth|[δd]f|delta ?f|auflösung)"
_STATED_RESOLUTION = re.compile(rf"\b{_RESOLUTION}[ :=]*(?:of )?{_HERTZ}|{_HERTZ} (?:lines|{_RESOLUTION})", re.I)
_OCTAVES = r"[ _-]*o[ck]t(?:aves?|av|\b\.?)"
_BANDS = {
    rf"(?:(?:one[ -])?third|1[/\u2044]3(?:rd)?|⅓|3rd){_OCTAVES}|terz\w*": 3,
    rf"1/(?!1\b)\d+(?:th)?{_OCTAVES}": -1,
    rf"1/1{_OCTAVES}|\bo[ck]tav(?:es?)?": 1,  # a bare "Oct" is a month
    r"narrow[ _-]?band|schmalband": NARROW,
}
_WEIGHTINGS = {r"\b(?:un|(?:not|non)[ -](?:[abc]-)?|z[ -])weighted": "none", r"^LA\b": "A"} | {
    rf"\b{name}[ -](?:weight(?:ed|ing)|bewertet)|\bL(?:p{name}|{name}eq)\b|(?<=limit|level) ?\({name}\)": name
    for name in "ABC"
}
_DENSITY = re.compile(r"\bpsd\b|(?:power )?spectral density", re.I)
# A level such as "68 dB(A)" in a title says nothing of the table.
_UNIT_IN_NOTE = re.compile(r"(?<!\d)(?<!\d )\bdB(?: ?\(?[ABCZ]\b\)?)?(?:/Hz)?(?: re\b[^,;)\]]*)?")
_FILLER = re.compile(
    r"\b(?:limits?|levels?|targets?|max(?:imum)?|upper|ceiling|curve|value|amplitude|spl|lp|sound|pressure|noise|"
    r"allowed|seat|at|for|in|on|grenzwert|grenze|pegel|zielwert|ziel|limite|niveau)\b|限值|目标",
    re.I,
)
_SPEED = re.compile(r"\d+(?:[.,]\d+)? ?[^\d\s,;)]+")
_LEVEL = re.compile(rf"(?:<=?|≤|max\.?)? ?({NUMBER}) ?([^\W\d].*)?", re.I)
_FREQUENCY = re.compile(rf"(\d{{1,2}} \d{{3}}|{NUMBER}) ?(k|khz|hz)?", re.I)
_RANGE = re.compile(r"(.*?)[ (]*(\d[\d.,]*) ?(?:hz)? ?(?:-|\u2013|to|\.{2,3}|…|bis) ?(\d[\d.,]*) ?(hz|khz)?\)?", re.I)
_ANY = ("all", "any", "*", "both", "all seats", "alle")

_EDGE = r"(?:f ?|freq\w* |band )?(?:{})(?: (?:edge|freq\w*|f))?"
_ROLES = {
    "low": _EDGE.format("low|lower|lo|from|start|min|von"),
    "high": _EDGE.format("high|upper|hi|to|stop|end|max|bis"),
    "centre": r"(?:band )?(?:(?:cent(?:er|re)|mid)(?: ?freq\w*\.?)?|f ?[cm]|mittenfrequenz)",
    "band": r"(?:freq\w* )?(?:bands?|range)(?: name| frequency)?|metric|criterion",
    "target": r"(?:target|seat|mic|microphone|position|location|channel|sitz)(?: name| position)?",
    "unit": r"units?|einheit",
    "weighting": r"(?:frequency )?weighting|bewertung",
    "resolution": _RESOLUTION,
    "remark": r"(?:comment|note|remark)s?|description|source|owner|date|kommentar|bemerkung|no|nr|#|id|index|unnamed.*",
}


@dataclass(frozen=True)
class Scope:
    """What a limit holds for: a target's place or all of them, and conditions by their place among the covariates."""

    target: int | None = None
    conditions: tuple[tuple[int, float], ...] = ()

    def within(self, other: "Scope") -> "Scope":
        """What both say, which must not differ."""
        conditions = tuple(sorted({*self.conditions, *other.conditions}))
        if len({self.target, other.target} - {None}) > 1 or len(dict(conditions)) < len(conditions):
            raise InputError("Its target or condition differs from that of its column, title or sheet. Name it once.")
        return Scope(other.target if self.target is None else self.target, conditions)


def phrases(typed: str) -> tuple[str, Facts]:
    """A text without the phrases that state a convention, such as "third octave", and what those state."""
    facts: Facts = {}
    if found := _STATED_RESOLUTION.search(typed):
        facts["resolution"] = float((found[1] or found[2]).replace(",", "."))
        typed = typed.replace(found[0], "")
    patterns = [
        *((rf"(?:{words})(?:[ _-]?bands?)?", "per_octave", value) for words, value in _BANDS.items()),
        *((words, "weighting", value) for words, value in _WEIGHTINGS.items()),
        (_DENSITY.pattern, "spectrum", "psd"),
    ]
    for words, name, value in patterns:
        typed, count = re.subn(words, "", typed, flags=re.I)
        if count:
            facts = agreed(facts, {name: value})
    return " ".join(re.sub(r"[(\[][ ,]*[)\]]|[ ,]+(?=[)\]])", "", typed).split()).strip(" ,;:-"), facts


def agreed(*sources: Facts) -> Facts:
    """All that several statements about one level say. They must not contradict each other."""
    known: Facts = {}
    for name, value in (fact for facts in sources for fact in facts.items()):
        if known.setdefault(name, value) != value:
            what = "band width" if name == "per_octave" else f"{name} ({known[name]} and {value})"
            raise InputError(f"It states more than one {what}. State it once, in the heading of the levels.")
    return known


def unit_facts(label: str) -> Facts:
    """What the unit of a level says. One that is not in dB is refused."""
    label, facts = phrases(label)
    if label and not unit_labels.parse(label).get("decibel"):
        raise InputError(f"Its unit is {label!r}. Give limits in dB, with a unit such as dB, dB(A) or dB/Hz.")
    return agreed(facts, unit_labels.parse(label))


def named(typed: str) -> tuple[str, str, Facts]:
    """The name, the unit and the other conventions in a heading such as "Driver, third octave [dB(A)]"."""
    rest, facts = phrases(typed)
    rest = re.sub(r"(?<=[ _])(?:hz|db)$", lambda unit: {"hz": "Hz", "db": "dB"}[unit[0].lower()], rest, flags=re.I)
    name, unit = headings.split_unit(rest)
    return name.strip(" ,;:-"), unit, facts


def note_facts(name: str, value: str) -> Facts:
    """What a row outside the table says, be it a title or a pair such as `Weighting: A`."""
    stated = {fact.name: fact.value for fact in properties.facts(name, value, 0)}
    stated = {name: own for name, own in stated.items() if name not in ("start", "step", "size", "rate", "resolution")}
    if role_of(name) == "resolution" and not phrases(value)[1]:
        return {"resolution": frequency(value, "," if "," in value else ".")}
    units = [unit_labels.parse(label.strip(" .")) for label in _UNIT_IN_NOTE.findall(f"{name} {value}")]
    return agreed(stated, phrases(f"{name} {value}")[1], *units)


def role_of(typed: str) -> str | None:
    """What a column with this heading holds, unless that is a level or a condition."""
    name, unit, facts = named(typed)
    if unit_labels.parse(unit).get("decibel"):
        return None
    if role := next((role for role, words in _ROLES.items() if re.fullmatch(words, key(name))), None):
        return role
    is_frequency = (axis := headings.axis(f"{name} [{unit}]" if unit else name)) and axis.quantity == "frequency"
    return "frequency" if is_frequency or (not name and not unit and "per_octave" in facts) else None


def level_in(cell: str) -> tuple[str, str] | None:
    """The number and the unit of a cell such as "≤ 68 dB(A)"."""
    return (found[1], found[2] or "") if (found := _LEVEL.fullmatch(cell)) else None


def is_frequency(cell: str) -> bool:
    """Whether a cell is like "63", "63 Hz" or "1k"."""
    return bool(_FREQUENCY.fullmatch(cell))


def frequency(cell: str, mark: str, factor: float = 1.0) -> float:
    """A cell's frequency in Hz. One without a unit is multiplied by `factor`."""
    found = _FREQUENCY.fullmatch(cell)
    if not found or not 0 <= (value := to_number(found[1], mark)) < 1e9:
        raise InputError(f"{cell!r} is not a frequency. Give a number of Hz.")
    return value * (factor if not found[2] else 1e3 if found[2][0] in "kK" else 1.0)


def range_in(cell: str) -> tuple[str, str, str] | None:
    """The name, if any, and the edges in a cell such as "drum 30-45 Hz"."""
    found = _RANGE.fullmatch(cell)
    return (found[1], found[2] + (found[4] or ""), found[3] + (found[4] or "")) if found else None


def without_filler(name: str) -> str:
    """A name without words such as "limit" and "level"."""
    return " ".join(re.sub(r"[_,:@()]", " ", _FILLER.sub("", name.replace("_", " "))).split()).strip(" .-")


def scope_named(name: str, schema: Schema) -> Scope | None:
    """What a heading such as "Limit", "Driver" or "Rear limit at 80 km/h" holds for; None if it has other words."""
    scope, targets = Scope(), [target.name for target in schema.targets]
    if (target := find(name, targets)) is not None:
        return Scope(target)
    for index in schema.conditions:
        condition = schema.covariates[index]
        amounts = [cell for cell in _SPEED.findall(name) if (own := amount(cell)) and own[1] == condition.unit != ""]
        for value in [*sorted(condition.categories, key=len, reverse=True), *amounts]:
            name, count = re.subn(rf"(?<![^\W_]){re.escape(value)}(?![^\W_])", "", name, flags=re.I)
            if count:
                scope = scope.within(Scope(None, ((index, _value(condition, value, "")),)))
    if not (rest := without_filler(name)):
        return scope
    target = find(rest, list(map(without_filler, targets)))
    return None if target is None else replace(scope, target=target)


def mentions_scope(note: str, schema: Schema) -> bool:
    """Whether a sentence names a target, a category of a condition, or the unit of one."""
    conditions = [schema.covariates[index] for index in schema.conditions]
    words = [target.name for target in schema.targets if len(schema.targets) > 1]
    words += [word for condition in conditions for word in (*condition.categories, condition.unit) if word]
    return any(re.search(rf"(?<![^\W\d]){re.escape(word)}(?!\w)", note, re.I) for word in words)


def condition_of(heading: str, schema: Schema) -> int | None:
    """The place among the covariates of the condition that a heading names."""
    names = [schema.covariates[index].name for index in schema.conditions]
    found = [place for name in (heading, split_heading(heading)[0]) if (place := find(name, names)) is not None]
    return schema.conditions[found[0]] if found else None


def scope_in(heading: str, cell: str, schema: Schema) -> Scope:
    """What a cell under the heading of a condition, or else of the targets, holds for."""
    index, targets = condition_of(heading, schema), [target.name for target in schema.targets]
    is_name = find(cell, targets if index is None else schema.covariates[index].categories) is not None
    if not is_name and (is_blank(cell) or key(cell) in _ANY):
        return Scope()
    if index is not None:
        return Scope(None, ((index, _value(schema.covariates[index], cell, split_heading(heading)[1])),))
    if not is_name:
        raise InputError(unknown("target", cell, targets))
    return Scope(find(cell, targets))


def _value(condition: Covariate, cell: str, unit: str) -> float:
    if condition.categories:
        if (place := find(cell, condition.categories)) is None:
            raise InputError(unknown(condition.name, cell, condition.categories))
        return float(place)
    found = amount(cell)
    if found is None or (condition.unit and (found[1] or unit) not in ("", condition.unit)):
        raise InputError(f"{condition.label} cannot be {f'{cell} {unit}'.strip()!r}. Give one number, in that unit.")
    return found[0]
