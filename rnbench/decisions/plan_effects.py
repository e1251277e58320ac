"""Says which effects a test plan can separate, by the rule with which `whatif` withholds an answer.

A build is one prototype. The options of a part or design factor are the variants or values that a plan may give it.
`choices` holds the index of each build's option of each, [builds, parts and design factors], and `column` is an index
along its second axis.

The rule is that of `Estimability`. It refuses a change that is too closely correlated, over the builds, with any one
other part, design factor or the order of testing, or that is too small. Its note then gives the reason.
"""

import numpy as np

from rnbench.data import Array
from rnbench.decisions.design_space import DesignSpace
from rnbench.decisions.estimability import NOT_SEPARATE, Estimability, is_estimable


def reasons_not_separable(space: DesignSpace, choices: Array) -> list[str]:
    """Return for each part and design factor why its effect cannot be separated, or an empty text if it can.

    The `choices` are those of the planned builds, in the order of testing.
    """
    time = np.arange(len(choices)) - (len(choices) - 1) / 2
    estimability = Estimability(space.causes_of(choices), time / time.std())
    reasons = []
    for column, options in enumerate(space.options):
        unbuilt = [option.name for index, option in enumerate(options.all) if index not in choices[:, column]]
        note = _note(estimability, space, choices, column)
        if options.part.is_category and unbuilt:
            reasons.append(f"has variants that are in no build: {', '.join(unbuilt)}")
        elif note == NOT_SEPARATE:
            reasons.append(_why_not_varied_on_its_own(space, choices, column))
        else:
            # A note speaks of measured builds, and these are only planned.
            reasons.append(note.replace("changed together", "changes together"))
    return reasons


def _note(estimability: Estimability, space: DesignSpace, choices: Array, column: int) -> str:
    """Return why `whatif` would refuse a change from the first build to another option of one part, or else ""."""
    options = np.setdiff1d(choices[:, column], choices[0, column])
    if not len(options):
        return NOT_SEPARATE
    changed = np.tile(choices[0], (len(options), 1))
    changed[:, column] = options
    notes = np.array(estimability.notes(space.designs(choices[:1]), space.designs(changed)))
    return str(next(iter(notes[~is_estimable(notes)]), ""))


def _why_not_varied_on_its_own(space: DesignSpace, choices: Array, column: int) -> str:
    """Apply the rule to a part alone, and then beside each other one, to find what stands in the way."""

    def is_refused_among(columns: list[int]) -> bool:
        smaller = DesignSpace([space.options[index] for index in columns])
        # Times of zero leave the order of testing out of the rule.
        estimability = Estimability(smaller.causes_of(choices[:, columns]), np.zeros(len(choices)))
        return bool(_note(estimability, smaller, choices[:, columns], 0))

    if is_refused_among([column]):
        return "changes too little"
    others = (other for other in range(len(space.options)) if other != column)
    rival = next(other for other in others if is_refused_among([column, other]))
    return f"changes together with {space.options[rival].part.name}"
