import pytest

from rnbench.reporting.verdicts import conclusion_sentences
from tests.scored import FAILS, MISSING, scored

EXACT = dict.fromkeys(("mean", "ridge", "gp", "cnn"), 0)


def test_a_clear_winner(tmp_path):
    results = scored(tmp_path, {"mean": 2, "cnn": 1.8, "ridge": 1, "gp": 1.5}, scatter=EXACT, note="Wet road.")
    assert conclusion_sentences(results) == {
        "trial": [
            "ridge is the best model: it has the lowest RMSE on unseen builds, 1.00 dB (95 % interval 1.00 to 1.00).",
            "It beats gp by 0.50 dB (95 % interval 0.50 to 0.50), and also cnn.",
            "It beats the training mean by 1.00 dB (95 % interval 1.00 to 1.00).",
            "Wet road.",
        ]
    }
    assert conclusion_sentences(results, "r2")["trial"][0].startswith("ridge is the best model: it has the highest R²")
    assert conclusion_sentences(results, "r2")["trial"][1].startswith("It beats gp by 0.025 ")


@pytest.mark.parametrize(
    ("means", "given", "phrases"),
    [
        ({"mean": 2, "ridge": 1.9, "cnn": 3}, {}, ["No model is shown to beat the training mean", "It beats cnn"]),
        ({"mean": 2, "cnn": 3}, {}, ["No model is shown to beat the training mean", "mean has the lowest"]),
        ({"mean": 2, "ridge": 1, "gp": 1.1}, {}, ["not shown to beat every", "equivalent to gp", "within 0.25 dB"]),
        (
            {"ridge": 1, "cnn": 1.5},
            {"scatter": {"cnn": 0.5}, "splits": 5, "unit": "Pa"},
            ["not shown to beat every", "do not settle how it compares with cnn", "--splits 10", "a margin", " Pa "],
        ),
        ({"mean": 2, "ridge": 1}, {"splits": 2}, ["No verdict: it takes at least 5 splits", "may be chance"]),
        ({"mean": 2, "ridge": 1}, {"builds": 5}, ["No verdict: it takes at least 8 builds"]),
        ({"mean": 2, "ridge": 1}, {"protocol": "paper"}, ["No verdict: only the paper protocol"]),
        ({"ridge": 1}, {}, ["ridge has no other model"]),
        ({"cnn": 1}, {"gaps": {"cnn": (FAILS, 20)}}, ["No verdict", "20 fits of cnn failed (diverged)"]),
        (
            {"mean": 2, "ridge": 1, "cnn": 0.3},
            {"gaps": {"cnn": (FAILS, 1)}},
            ["leaving aside the incomplete cnn", "no verdict against cnn", "1 fit of cnn failed"],
        ),
        (
            {"mean": 2, "ridge": 1},
            {"gaps": {"ridge": (MISSING, 3)}},
            ["ridge is the best model", "Still missing: 3 fits of ridge"],
        ),
    ],
)
def test_the_headline_and_what_qualifies_it(tmp_path, means, given, phrases):
    sentences = conclusion_sentences(scored(tmp_path, means, **given))["trial"]
    assert phrases[0] in sentences[0]
    assert [phrase for phrase in phrases if phrase not in " ".join(sentences)] == []
    assert "nan" not in " ".join(sentences) and "simulated" not in " ".join(sentences)
