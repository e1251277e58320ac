"""The public function `plan`, which chooses the builds of a campaign before anything is measured.

A build is one prototype. The parts file lists the parts and design factors that may change, with their ranges or their
fixed variants. A part has a stiffness or a damping, and a design factor is any other property of a build, such as its
tyre brand. The build sheet says what goes into each build. The baseline is the design of today's car.

The options of a part or design factor are the variants or values that a plan may give it. `choices` always holds the
index of each build's option of each, [builds, parts and design factors].
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from rnbench.data import Array
from rnbench.decisions.design_space import DesignSpace, options_of
from rnbench.decisions.plan_effects import reasons_not_separable
from rnbench.decisions.plan_priors import draws_with_earlier_data
from rnbench.decisions.plan_search import choose_builds, order_against_drift
from rnbench.fits.data_sources import load_data
from rnbench.fits.prior_data import Source, as_source_list
from rnbench.io.parts_file import BUILD_HEADING, ListedPart, read_parts
from rnbench.utils.errors import InputError

_MIN_BUILDS = 2  # One build shows no effect.
_MAX_BUILDS = 200  # A fitted model's Gaussian process learns from no more.
_BASELINE_BUILDS = 2  # The baseline is tested first and last, so that the difference shows any drift.


@dataclass(frozen=True)
class Plan:
    """A test plan.

    Attributes:
        sheet: The build sheet, in the order of testing. It has the column `Build`, and then one for each part and
            design factor, sorted by name. A part's variant that has both a name and a value is written "soft=800".
        effects: A row for each `part` or design factor. Its `kind` is "part", "design factor" or "named variants".
            `separable` says whether `whatif` will give a number for its effect, and `note` says why not.
        baseline: The names of the builds that are the baseline. There are none unless builds are to spare.
        notes: Sentences on what the plan assumes and lacks, and on how earlier data was matched.
    """

    sheet: pd.DataFrame
    effects: pd.DataFrame
    baseline: list[str]
    notes: list[str]


def plan(parts: str | Path | pd.DataFrame, builds: int, *, prior: Source | Iterable[Source] = ()) -> Plan:
    """Choose the builds from which `fit` will learn most about all allowed designs (design of experiments).

    The same arguments always give the same plan.

    Args:
        parts: A CSV or Excel file, or a table, with the columns `Part`, `Low`, `High` and `Unit`. A part or design
            factor that comes in fixed variants lists those under `Variants` instead. `Baseline` is optional.
        builds: The number of builds, from 2 to 200.
        prior: Earlier data, such as last year's campaign, each as `fit` takes it. It shows which parts matter and how
            curved their effects are. Parts are matched by name.

    Returns:
        The plan, with its build sheet and the effects that it can separate.

    Examples:
        >>> import pandas as pd
        >>> import rnbench
        >>> parts = pd.DataFrame(
        ...     [["top mount", 300, 900, "N/mm", ""], ["tyre", "", "", "", "summer; winter"]],
        ...     columns=["Part", "Low", "High", "Unit", "Variants"],
        ... )
        >>> plan = rnbench.plan(parts, builds=6)
        >>> list(plan.sheet)
        ['Build', 'top mount [N/mm]', 'tyre']
        >>> plan.baseline
        ['B01', 'B06']
        >>> plan.effects["separable"].tolist()
        [True, True]
    """
    if not isinstance(builds, Integral) or not _MIN_BUILDS <= builds <= _MAX_BUILDS:
        raise InputError(
            f"A plan cannot have {builds!r} builds. Ask for a whole number from {_MIN_BUILDS} to {_MAX_BUILDS}."
        )
    listed = read_parts(parts)
    varied = [part for part in listed if not part.is_constant]
    if not varied:
        raise InputError("Nothing in the parts file can change. Give a part a range, or at least two variants.")
    space = DesignSpace(list(map(options_of, varied)))
    sources = list(map(load_data, as_source_list(prior)))
    # One build is needed for the mean spectrum, and one for each main effect.
    has_baseline = builds >= 1 + space.effect_count + _BASELINE_BUILDS
    with threadpool_limits(1):
        draws, prior_notes = draws_with_earlier_data(space.causes, sources)
        choices = _ordered_choices(space, draws, int(builds), has_baseline)
        reasons = reasons_not_separable(space, choices)

    names = [f"B{number:0{max(2, len(str(builds)))}}" for number in range(1, builds + 1)]
    return Plan(
        sheet=pd.DataFrame({BUILD_HEADING: names} | _columns(listed, space, choices)),
        effects=_effects(listed, dict(zip(varied, reasons, strict=True))),
        baseline=[names[0], names[-1]] if has_baseline else [],
        notes=[*_notes_on_builds(space, choices, has_baseline), *_notes_on_parts(varied), *prior_notes],
    )


def _ordered_choices(space: DesignSpace, draws: Array, builds: int, has_baseline: bool) -> Array:
    """Return the choices in the order of testing, given draws of the Gaussian process's hyperparameters."""
    baselines = np.tile(space.baseline, (_BASELINE_BUILDS if has_baseline else 0, 1))
    others = choose_builds(space, draws, baselines, builds - len(baselines))
    choices = np.vstack([baselines[:1], others, baselines[1:]])
    movable = np.arange(1, builds - 1) if has_baseline else np.arange(builds)
    return np.asarray(choices[order_against_drift(space.points(choices), movable)])


def _columns(listed: Sequence[ListedPart], space: DesignSpace, choices: Array) -> dict[str, list[str | float]]:
    """Return the cells of the build sheet by their headings, including those of parts that never change."""
    chosen = {part: [part.variants[0]] * len(choices) for part in listed if part.is_constant}
    for options, column in zip(space.options, choices.T, strict=True):
        chosen[options.part] = [options.all[index] for index in column]
    return {part.heading: list(map(part.cell, chosen[part])) for part in listed}


def _effects(listed: Sequence[ListedPart], reason_by_part: dict[ListedPart, str]) -> pd.DataFrame:
    """Make the table `Plan.effects`, given why each varied part's effect is not separable, or "" if it is."""
    rows = []
    for part in listed:
        kind = "part" if part.is_part else "named variants" if part.is_category else "design factor"
        reason = reason_by_part.get(part, "is the same in all builds")
        rows.append({"part": part.name, "kind": kind, "separable": not reason, "note": reason})
    return pd.DataFrame(rows)


def _notes_on_builds(space: DesignSpace, choices: Array, has_baseline: bool) -> list[str]:
    """Say what more builds would add, and whether builds repeat."""
    notes = []
    needed = 1 + space.effect_count
    if len(choices) < needed:
        notes.append(
            f"{len(choices)} builds cannot determine all {space.effect_count} effects at once, which takes {needed}. "
            "Expect wide intervals, unless few of the parts matter or `fit` gets earlier data with --prior."
        )
    if not has_baseline:
        notes.append(
            f"No build is spent on the baseline. With {needed + _BASELINE_BUILDS} builds or more, it is tested first "
            "and repeated last."
        )
    distinct = len(np.unique(choices, axis=0))
    intended_repeats = 1 if has_baseline else 0
    if distinct < len(choices) - intended_repeats:
        notes.append(f"The plan has {distinct} different designs, and the other builds repeat them.")
    return notes


def _notes_on_parts(varied: Sequence[ListedPart]) -> list[str]:
    """Say how `import` will read the columns that do not hold a stiffness or a damping."""
    notes = []
    factors = [part.heading for part in varied if not part.is_part and not part.is_category]
    if factors:
        notes.append(
            f"These count as design factors, because they have no unit of stiffness or damping: {', '.join(factors)}."
        )
    named = [part.name for part in varied if part.is_category]
    if named:
        notes.append(
            f"These have only names of variants: {', '.join(named)}. `import` reads such a column as a part if it gets "
            "a supplier's table for each variant, and otherwise as a design factor."
        )
    return notes
