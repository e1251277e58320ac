"""The page that `import` writes beside a dataset: repeats overlaid, and each channel's level in each run."""

from collections.abc import Sequence
from pathlib import Path

from rnbench.data import Dataset
from rnbench.preprocessing.quality import Quality, check_quality
from rnbench.reporting.html import library
from rnbench.reporting.html.frame import render_page
from rnbench.reporting.html.quality.sections import levels, outliers, overview, repeats
from rnbench.reporting.measurements import recorded_sentences, repeatability_sentence, things_to_check
from rnbench.utils import atomic


def write_quality_page(
    dataset: Dataset, path: str | Path, *, quality: Quality | None = None, notes: Sequence[str] = ()
) -> None:
    """Write one HTML file that works offline, with an import's `notes`. `quality` saves checking the data again."""
    atomic.write(Path(path), quality_page(dataset, quality or check_quality(dataset), notes))


def quality_page(dataset: Dataset, quality: Quality, notes: Sequence[str]) -> bytes:
    library.script()
    sections = [repeats(dataset), overview(dataset, quality)] if dataset.has_target else []
    page = render_page(
        __name__,
        "quality.html",
        [section for section in (*sections, outliers(dataset, quality), levels(dataset, quality)) if section.blocks],
        dataset=dataset,
        repeatability=repeatability_sentence(dataset, quality),
        findings=things_to_check(dataset, quality),
        recorded=recorded_sentences(dataset),
        notes=notes,
    )
    return page.encode()
