import textwrap
from pathlib import Path

import pytest

HEAD = "import numpy as np\nimport rnbench\nimport torch\nfrom torch import nn\n"


def network(init, forward):
    return f"""
    @rnbench.model("mine")
    class Mine(nn.Module):
        def __init__(self, channels, lines):
            super().__init__()
            self.head = nn.Linear(channels, 1)
            {init}
        def forward(self, x):
            return {forward}
    """


GOOD = "self.head(x.mT).squeeze(-1)"
FAULTS = [
    (network("", "self.head(x.mT)"), "shapes", "not to (2, 141)"),
    (network("", "self.head(x.mT).squeeze()"), "shapes", "A batch of 1"),
    (network("", "self.head(x)"), "shapes", "(mine.py, line 13)"),
    (
        network("self.gru = nn.GRU(channels, channels)", "self.head(self.gru(x.mT)[0])[..., 0]"),
        "independence",
        "batch_first",
    ),
    (network("", f"nn.functional.dropout({GOOD})"), "independence", "nn.Dropout"),
    (network("", f"{GOOD}.detach()"), "gradients", "detach()"),
    (network("self.spare = nn.Linear(1, 1)", GOOD), "gradients", "spare.weight"),
    (network("self.more = [nn.Linear(lines, lines)]", f"self.more[0]({GOOD})"), "gradients", "nn.ModuleList"),
    (network("self.shift = np.random.default_rng().normal()", f"{GOOD} + self.shift"), "determinism", "two results"),
    ("rnbench.estimator('mine')(lambda: object())", "training", "no attribute 'fit'"),
    ("rnbench.loss('mine')(lambda prediction, target: (prediction - 9).sqrt().sum())", "training", "diverged"),
    ("rnbench.augmentation('mine')(lambda a, b, rng: (a[0][0], a[1]))", "shapes", "not (30, 141)"),
    ("rnbench.metric('mine')(lambda y_true, y_pred: -abs(y_true - y_pred).mean())", "direction", "higher_is_better"),
    ("rnbench.dataset('mine')(lambda: rnbench.simulate(seed=np.random.default_rng().random()))", "contents", "Seed"),
]


def checked(cli, source):
    Path("mine.py").write_text(HEAD + textwrap.dedent(source))
    return cli("check", "mine.py")


@pytest.mark.parametrize(("source", "name", "explanation"), FAULTS, ids=[fault[2] for fault in FAULTS])
def test_each_fault_is_explained(cli, source, name, explanation):
    result = checked(cli, source)
    assert result.exit_code == 1
    assert f"FAILED {name}" in result.stdout and explanation in result.stdout


@pytest.mark.parametrize(
    ("source", "remark"),
    [
        (network("", GOOD), "one fit at a time"),
        ("rnbench.model('mine')(lambda lines: nn.Sequential(nn.Flatten(), nn.Linear(30 * lines, lines)))", "in stacks"),
    ],
)
def test_a_sound_model_passes(cli, source, remark):
    result = checked(cli, source)
    assert result.exit_code == 0 and result.stdout.count("  ok") == 6 and remark in result.stdout


def test_a_file_that_registers_nothing(cli):
    result = checked(cli, "")
    assert result.exit_code == 2 and "registers nothing" in result.stderr
