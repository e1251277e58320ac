"""The quality page, which `rnbench import` writes beside a dataset to show whether its measurements can be trusted.

`rnbench.preprocessing.quality` runs the checks. The page lists their findings, overlays repeated runs, and shows the
overall level of each channel in each run.

A run is one measurement of a build, which is one prototype of the vehicle. A target is a channel that models predict,
usually a microphone. A dataset that is only to be predicted for has none.
"""

from collections.abc import Sequence
from pathlib import Path

from rnbench.data import Dataset
from rnbench.preprocessing.quality import Quality, check_quality
from rnbench.reporting.html import library
from rnbench.reporting.html.frame import render_page
from rnbench.reporting.html.quality.repeats import repeats_section
from rnbench.reporting.html.quality.sections import levels_section, outliers_section, targets_section
from rnbench.reporting.measurements import covariate_sentences, data_warnings, repeatability_sentence
from rnbench.utils import atomic


def write_quality_page(
    dataset: Dataset, path: str | Path, *, quality: Quality | None = None, notes: Sequence[str] = ()
) -> None:
    """Write the results of a dataset's quality checks as one HTML page that works offline.

    Args:
        dataset: The measurements.
        path: The file to write. An existing file is replaced.
        quality: The result of `check_quality` for this dataset, if you already have it. By default the checks are run.
        notes: Sentences to list on the page under "Estimated or left out", such as the notes of an import.

    Examples:
        Six builds with two runs each, three input channels and 40 spectral lines:

        >>> from pathlib import Path
        >>> import numpy as np
        >>> import rnbench
        >>> rng = np.random.default_rng(0)
        >>> inputs = rng.normal(size=(12, 3, 40))
        >>> levels = rng.normal(60, size=(12, 40))
        >>> dataset = rnbench.Dataset(inputs, levels, freq=np.arange(20.0, 60.0), group=np.arange(6).repeat(2))
        >>> rnbench.write_quality_page(dataset, "quality.html")
        >>> page = Path("quality.html").read_text(encoding="utf-8")
        >>> [line.strip() for line in page.splitlines() if line.lstrip().startswith("<h2>")]
        ['<h2>Repeats</h2>', '<h2>Each target</h2>', '<h2>Overall levels</h2>']
    """
    atomic.write(Path(path), quality_page(dataset, quality or check_quality(dataset), notes))


def quality_page(dataset: Dataset, quality: Quality, notes: Sequence[str]) -> bytes:
    """Return the page of `write_quality_page` as UTF-8. Sections that have nothing to show are left out."""
    library.load_script()  # Starts loading the chart library in the background.
    sections = [repeats_section(dataset), targets_section(dataset, quality)] if dataset.has_target else []
    sections += [outliers_section(dataset, quality), levels_section(dataset, quality)]
    page = render_page(
        package=__name__,
        template="quality.html",
        sections=[section for section in sections if section.blocks],
        # The other arguments are variables of the template.
        dataset=dataset,
        repeatability=repeatability_sentence(dataset, quality),
        findings=data_warnings(dataset, quality),
        recorded=covariate_sentences(dataset),
        notes=notes,
    )
    return page.encode()
