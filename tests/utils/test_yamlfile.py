import pytest

import rnbench
from rnbench import InputError
from rnbench.benchmark.planning.plan import make_plan
from rnbench.training.settings import Settings
from rnbench.utils import yamlfile


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "a.yaml").write_bytes(text.encode(encoding))
        return yamlfile.read(tmp_path / "a.yaml")

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_encodings_line_ends_and_trailing_space(read, encoding):
    assert read("note: Größe in µPa \t\r\nseed:\xa03\r\n", encoding) == {"note": "Größe in µPa", "seed": 3}


def test_names_stay_as_typed_and_numbers_are_decimal(read):
    typed = "{name: no, variant: 010, note: 1.10, gate: no, epochs: 010, batch: 08, lr: 1e-3, a: 1:30, b: 2024-01-02}"
    assert list(read(typed).values()) == ["no", "010", "1.10", False, 10, 8, 0.001, "1:30", "2024-01-02"]


def test_keys_take_any_case_but_a_factory_gets_its_own_spelling(tmp_path):
    rnbench.model("mine")(lambda channels, N_LAYERS=1, n_layers=1, hiddenSize=1, width=1: None)
    (tmp_path / "a.yaml").write_text(
        "Extends: quick\nProtocols: {Grouped: 1}\nMargin: {RMSE: 1}\nData: {Name: sim-einn, Builds: 7}\n"
        "Settings: {EPOCHS: 3, Lr Decay: 0.5, Loss: {Name: einn, Peak: no}}\n"
        "Models: [{Model: mine, Settings: {N_LAYERS: 2, hiddensize: 3, Width: 4, Batch: 5}}]"
    )
    plan = make_plan(tmp_path / "a.yaml")
    (fit,) = plan.first_fits()
    assert {"N_LAYERS": 2, "hiddenSize": 3, "width": 4}.items() <= fit.recipe.options.items()
    expected = {"epochs": 3, "lr_decay": 0.5, "batch": 5, "loss": {"name": "einn", "peak": False}}
    assert expected.items() <= fit.recipe.resolved.items()
    assert (plan.suites[0].margin, len(plan.datasets[fit.dataset_fingerprint])) == ({"rmse": 1}, 7)


def test_fixed_choices_take_any_case(read):
    assert yamlfile.validate(Settings, read("Optimizer: SGD"), "a.yaml").optimizer == "sgd"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("seed: 1\nseed: 2", 'given twice: "seed"'),
        ("a:\n\tb: 1", "Indent with spaces"),
        ("a: !!python/object/apply:os.getcwd []", "could not determine a constructor"),
        ("a: &a [*a]", "aliases"),
        ("a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)), "aliases"),
        ("[" * 5000, "not valid YAML"),
        ("#" * 1_000_001, "larger than the limit"),
    ],
    ids=range(7),
)
def test_what_cannot_be_meant_is_refused(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)
