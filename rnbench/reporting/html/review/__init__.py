"""One offline page for a design review. Every number is worked out here, and the page only draws them."""

from threadpoolctl import threadpool_limits

from rnbench.reporting.html import library, paths
from rnbench.reporting.html.blocks import Section
from rnbench.reporting.html.frame import render_page
from rnbench.reporting.html.review import effects, spectra
from rnbench.reporting.html.review.answer import answer
from rnbench.reporting.html.review.review import Review
from rnbench.reporting.html.review.sets import MOST_CHANGES, Sets

__all__ = ["Review", "review_page"]


def review_page(review: Review) -> str:
    library.script()
    with threadpool_limits(1):
        sets = Sets(review)
        sections = [
            Section(
                "limit",
                "Against the limit",
                "A run passes if it stays under the limit at every point, so a thin margin over many points may fail.",
                list(spectra.against_limit(review)),
            ),
            Section(
                "spectra", "Spectra", "What the model predicts at each target.", list(spectra.before_and_after(review))
            ),
            Section(
                "effects",
                "What the changes do",
                "All changes together, in each band. The verdict is `cannot tell` where the interval includes zero.",
                list(effects.band_effects(review)),
            ),
            Section(
                "ranking",
                "What each part would do",
                "Each part alone, softer and stiffer than at the start, with 90 % intervals. A part that is not yet "
                "shown to matter has wider ones, which allow for the number of answers.",
                list(effects.ranked_effects(review)),
            ),
            Section("paths", "Transfer paths", paths.INTRODUCTION, list(effects.contributions(review)), paths.UNTESTED),
            Section(
                "sets",
                "The best sets",
                f"Up to {MOST_CHANGES} parts changed from the same start, within the range that was built and "
                "without the changes above. `rnbench suggest` can hold and bound parts.",
                list(sets.blocks()),
                "They know nothing of ride and handling.",
            ),
        ]
        values = {"about": review.question.fitted.about, "changes": review.changes, "sentences": answer(review, sets)}
    return render_page(__package__, "review.html", [section for section in sections if section.blocks], **values)
