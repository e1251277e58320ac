"""Writes the conclusions from ranking models across several datasets, for `rnbench compare` with several folders.

The tests are in `stats/ranks.py`. `verdicts.py` writes the conclusions for a single dataset.

A ranking's `scores` have a column for each dataset and a row for each (model, variant), best first. A variant is a
named set of a model's settings. Its `dependence` says in words how two datasets are related, if any are.

Its `test` is the Friedman test, or None if datasets are related. `ALPHA` is the significance level, 0.05. `left_out`
lists the models that are not ranked, and `simulated` names the datasets that are simulated.
"""

from rnbench.benchmark.results.ranking import Ranking
from rnbench.reporting.phrases import join_with_and
from rnbench.stats import Friedman
from rnbench.stats.student import ALPHA
from rnbench.utils.names import model_label


def ranking_sentences(ranking: Ranking) -> list[str]:
    """Return the result of the rank test, or why there is none, followed by its caveats."""
    if ranking.test is None:
        sentences = [
            f"No rank test: it needs independent datasets, and {ranking.dependence}.",
            "Give one folder for each vehicle, or compare one folder at a time.",
        ]
    else:
        sentences = _test_sentences(ranking, ranking.test)
        sentences.append("This holds only if each dataset is of another vehicle, which the files cannot show.")
    if ranking.left_out:
        labels = join_with_and(model_label(*entry) for entry in ranking.left_out)
        sentences.append(f"Left out, as absent from some dataset or with fits failed or missing: {labels}.")
    if ranking.simulated:
        sentences.append(f"The data of {join_with_and(ranking.simulated)} is simulated.")
    return sentences


def _test_sentences(ranking: Ranking, test: Friedman) -> list[str]:
    """Say whether the models differ at all and, if so, which of them the best one beats."""
    dataset_count = len(ranking.scores.columns)
    evidence = f"{test.name}, p = {test.p:.2g}"
    if test.p >= ALPHA:
        return [f"These {dataset_count} datasets do not show that the models differ ({evidence})."]

    best, *others = (model_label(*entry) for entry in ranking.scores.index)
    rank_gaps = ranking.mean_ranks.iloc[1:] - ranking.mean_ranks.iloc[0]
    beaten = [other for other, gap in zip(others, rank_gaps, strict=True) if gap > test.critical_difference]
    claim = f"beats {join_with_and(beaten)}" if beaten else "is not shown to beat any one of the others"
    return [
        f"Across {dataset_count} datasets the models differ ({evidence}). {best} has the best mean rank, and {claim}.",
        f"Two models differ if their mean ranks are over {test.critical_difference:.2f} apart (Nemenyi).",
    ]
