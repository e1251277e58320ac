import pytest

from rnbench import InputError, yamlfile
from rnbench.training.settings import Settings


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


def test_keys_take_any_case_but_arguments_keep_theirs(read):
    typed = "Settings: {EPOCHS: 1, Lr Decay: 1, C: 1, hiddenSize: 1, 'Q_dim': 1}"
    assert list(read(typed)["settings"]) == ["epochs", "lr_decay", "C", "hiddenSize", "Q_dim"]


def test_fixed_choices_take_any_case(read):
    assert yamlfile.validate(Settings, read("Optimizer: SGD"), "a.yaml").optimizer == "sgd"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("seed: 1\nSeed: 2", "'seed' is given twice"),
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
