"""The page for a design review: what some changes to a vehicle would do to its noise, and what else is worth changing.

`rnbench.decisions.whatif` collects the predictions in a `Review` and calls `review_page`. Every number is computed in
Python, and the browser only draws them.

The changes apply to a start, which is one build (prototype) or the average build. A target is a predicted channel,
usually a microphone. `review.question.fitted` is the fitted model, and its `about` holds the names of its data,
channels and builds.

A part is a component whose stiffness or damping can be changed, such as a bush. A design factor is any other property
of a build, such as its tyre brand. A `Section` takes its HTML id, its title, its introduction and its blocks, which are
tables, charts and notes.
"""

from threadpoolctl import threadpool_limits

from rnbench.reporting.html import library, paths
from rnbench.reporting.html.blocks import Section
from rnbench.reporting.html.frame import render_page
from rnbench.reporting.html.review import effects, spectra
from rnbench.reporting.html.review.answer import answer_sentences
from rnbench.reporting.html.review.combinations import MAX_CHANGES, BestCombinations
from rnbench.reporting.html.review.review import Review

__all__ = ["Review", "review_page"]


def review_page(review: Review) -> str:
    """Return the HTML of the page. Sections that have nothing to show are left out."""
    library.load_script()  # Starts loading the chart library in the background.
    # With several threads, the rounding of matrix products can depend on the number of cores.
    with threadpool_limits(1):
        combinations = BestCombinations(review)
        sections = [section for section in _all_sections(review, combinations) if section.blocks]
        sentences = answer_sentences(review, combinations)
    about = review.question.fitted.about
    return render_page(__package__, "review.html", sections, about=about, changes=review.changes, sentences=sentences)


def _all_sections(review: Review, combinations: BestCombinations) -> list[Section]:
    has_parts = bool(review.question.fitted.about.parts)
    return [
        Section(
            "limit",
            "Against the limit",
            "A run passes if it stays under the limit at every point, so a thin margin over many points may fail.",
            list(spectra.limit_blocks(review)),
        ),
        Section(
            "spectra",
            "Spectra",
            "What the model predicts at each target.",
            list(spectra.predicted_spectra_blocks(review)),
        ),
        Section(
            "effects",
            "What the changes do",
            "All changes together, in each band. The verdict is `cannot tell` where the interval includes zero.",
            list(effects.band_effect_blocks(review)),
        ),
        Section(
            "ranking",
            "What each part would do" if has_parts else "What each design factor would do",
            "Each part alone, softer and stiffer than at the start, with 90 % intervals."
            if has_parts
            else "Each design factor alone, at its tested categories or extremes, with 90 % intervals.",
            effects.part_ranking_blocks(review),
        ),
        Section(
            "paths",
            "Transfer paths",
            paths.INTRODUCTION,
            effects.transfer_path_blocks(review),
            warning=paths.UNTESTED,
        ),
        Section(
            "sets",
            "The best sets",
            f"Up to {MAX_CHANGES} parts changed from the same start, within the range that was built and "
            "without the changes above. `rnbench suggest` can hold and bound parts.",
            list(combinations.blocks()) if has_parts else [],
            warning="They know nothing of ride and handling.",
        ),
    ]
