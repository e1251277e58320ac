"""The public function `suggest`, which recommends the builds to make next.

A build is one prototype. A suggestion is a starting build with scale factors on the stiffness or damping of some of its
parts. A target is a response channel, usually a microphone.
"""

import logging
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from rnbench.decisions.combination_search import NO_IMPROVEMENT, CombinationSearch, question_from_real_build
from rnbench.decisions.part_options import PartConstraints
from rnbench.io.limit_files.limit import Limit, LimitSource
from rnbench.surrogate.fitted_model import FittedModel, load_model

log = logging.getLogger(__name__)


def suggest(
    model: str | Path | FittedModel,
    goal: Literal["quiet", "learn"] = "quiet",
    *,
    build: str | None = None,
    band: str | None = None,
    target: str | Iterable[str] = (),
    limit: LimitSource | Limit | None = None,
    change: int | None = None,
    count: int = 5,
    hold: Iterable[str] = (),
    bounds: Mapping[str, Sequence[float]] | None = None,
    beyond: float = 0.0,
    at: Mapping[str, Any] | None = None,
    plugins: Iterable[str | Path] = (),
) -> pd.DataFrame:
    """Recommend combinations of part changes to build next.

    Args:
        model: What `fit` returned, or its file.
        goal: "quiet" minimises the noise, or maximises the probability of meeting a `limit`. It lists only improvements
            for which `whatif` gives a number, so there may be none. "learn" chooses the builds that together improve
            the model most (design of experiments).
        build: The build that the changes start from. By default, the average build or, if parts come in a few fixed
            variants, the build nearest to it.
        band: The band to make quiet. By default, the overall level.
        target: The response channels to make quiet. By default, all microphones, or all targets if there are none.
        limit: A limit curve to meet, as a file, a table or `{band: level}`.
        change: The largest number of parts that may change.
        count: How many builds to suggest.
        hold: Parts that must stay as they are.
        bounds: The lowest and highest scale factor for some parts, such as `{"front strut": (0.8, 1.2)}`.
        beyond: How far parts may go outside their tested range at each end, as a fraction of that range.
        at: Tested conditions to answer for, such as `{"speed": 80}`. By default, all of them.
        plugins: Files that register the model, if it is a user's own.

    Returns:
        One row for each suggested build, the best first. The first columns hold each part's scale factor relative to
        the `start` build. A part with named variants also has a column such as `top mount variant`, with the variant to
        fit. `effect` is the change of the band's level in dB, averaged over the chosen targets, and `low` to `high` is
        its interval. With a limit, `probability` is that of meeting it everywhere, and `margin` is the smallest
        distance below it in dB, with its `weighting`. `changes` counts the changed parts. The last columns hold the
        effect on every band of every target. A value is NaN if the builds cannot estimate it, and `note` then says why.

    Examples:
        >>> import rnbench
        >>> model = rnbench.fit(rnbench.simulate(builds=16), "ridge-per-line")
        >>> best = rnbench.suggest(model, change=1, hold=["rear damper"]).iloc[0]
        >>> print(f"front strut x {best['front strut']:.2f}: {best['effect']:+.1f} dB")
        front strut x 0.57: -1.7 dB
    """
    question = question_from_real_build(load_model(model, plugins), build, at)
    constraints = PartConstraints(hold, bounds or {}, beyond)
    search = CombinationSearch(question, band=band, target=target, limit=limit, change=change, constraints=constraints)
    best, _ = search.suggestions(goal, count)
    if best.empty:
        log.warning(NO_IMPROVEMENT)
    return best
