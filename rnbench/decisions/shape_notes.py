"""Extends the notes of `Estimability`, which judges parts by their mean levels, to tables of another shape.

A part's tables give its stiffness or damping against frequency, for each axis. Their shape is what remains after
subtracting the mean level. A note says why a change has no answer, or that it is an extrapolation (`BEYOND`), and is
otherwise empty. A build is one prototype, and a design describes one that may not exist.
"""

from dataclasses import replace

import numpy as np

from rnbench.decisions.estimability import BEYOND, Estimability, is_estimable
from rnbench.surrogate.designs import Designs
from rnbench.surrogate.table_shapes import TableShapes


def notes_with_shapes(estimability: Estimability, shapes: TableShapes, start: Designs, designs: Designs) -> list[str]:
    """Return the note on the change from one start to each design. A shape that no build had is an extrapolation.

    The effect of a shape is inferred from that of the part's level. So it has an answer only if a change of the level
    by the same root mean square would have one.
    """
    notes = estimability.notes(start, designs)
    if designs.tables is None:  # The designs only scale the start's tables.
        return notes
    # At each line, a new shape has an offset, which is its mean over the axes, and a spread about that.
    reshaping = shapes.reshaping(designs)
    level_change = designs.parts - start.parts
    mean_square = level_change**2 + np.mean(reshaping.offsets**2 + reshaping.spread**2, axis=2)
    equivalent = replace(designs, parts=start.parts + np.copysign(np.sqrt(mean_square), level_change))
    reasons = np.array(estimability.notes(start, equivalent))
    extrapolations = np.where(shapes.is_new(designs).any(axis=1), BEYOND, notes)
    return list(np.where(is_estimable(reasons), extrapolations, reasons).tolist())
