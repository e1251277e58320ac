"""A draft imports once its blanks are filled, keeps each build together, and says what it leaves out."""

import re
import tempfile
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rnbench.io.campaign.importing import import_campaign
from rnbench.io.draft import draft_manifest
from rnbench.io.inspection import survey
from tests.io import vendors
from tests.io.writing import PLAIN, uff58, wide, write

F = np.arange(0.0, 401, 2)
CABIN = {"Ear [dB SPL]": 60, "Hub [g]": 1}
ANSWERS = PLAIN | {"window": "hann", "unit": "g", "line_width": "1/3 octave", "rate": 1024, "db_reference": "20 uPa"}


def filled(folder, draft=None, **answers):
    """The import of the folder's draft, with its blanks filled by key."""
    draft, answers = draft or draft_manifest(folder), ANSWERS | answers
    manifest = re.sub(r"(\w+): FILL_IN", lambda blank: f"{blank[1]}: {answers[blank[1]]}", draft)
    return import_campaign(write(folder / "draft.yaml", manifest))


def with_words(draft, *words, conditions=()):
    """Fills the blanks of the draft's pattern in order, and lists further conditions."""
    for word in words:
        assert "{FILL_IN}" in draft
        draft = draft.replace("{FILL_IN}", word, 1)
    if conditions and "\nconditions: [" in draft:
        return draft.replace("\nconditions: [", f"\nconditions: [{', '.join(conditions)}, ")
    return draft + f"conditions: [{', '.join(conditions)}]\n" * bool(conditions)


def name_the_builds(draft, build_of):
    """Fills in the blanks as a user would who knows each file's build. Any other blank becomes a condition."""
    draft = re.sub(
        r'(file: "?(.*?)"?\n +build: )FILL_IN', lambda row: f'{row[1]}"{build_of[row[2]]}"', draft, flags=re.MULTILINE
    )
    if not (pattern := re.search(r'files: "(.*\{FILL_IN\}.*)"', draft)):
        return draft
    expression = re.sub(r"\\\{FILL_IN\\\}", "([^ _/-]+)", re.escape(pattern[1]))
    expression = re.sub(r"\\\{(\w|\\ )+\\\}", ".+?", expression)
    columns = list(zip(*(re.fullmatch(expression, path, re.IGNORECASE).groups() for path in build_of), strict=True))
    words = [f"{{word{index}}}" for index in range(len(columns))]
    if "{build}" not in pattern[1]:
        builds = list(build_of.values())
        sizes = [{len(set(column)), len(set(zip(column, builds, strict=True)))} for column in columns]
        words[sizes.index({len(set(builds))})] = "{build}"
    return with_words(draft, *words, conditions=[word[1:-1] for word in words if word != "{build}"])


BUILDS = [
    ["B01", "B02", "B03"],
    ["P01", "P02", "P10"],
    ["1", "2", "3"],
    ["Alpha", "Beta", "Gamma"],
    ["A1", "B2", "C3"],
    ["Proto_1", "Proto_2", "Proto_3"],
    ["B1", "B1a", "B2"],
    ["base", "soft bush", "stiff_mount_2"],
    ["样车1", "样车2", "样车3"],
]
ROADS = [[""], ["rough"], ["rough", "smooth"], ["rough", "very_rough"], ["road1", "road2"]]
SPEEDS = [[""], ["50kph"], ["50kph", "80kph"], ["v50", "v100"], ["2026-03-01 0930", "2026-03-02 1415"]]
RUNS = [[""], ["r1", "r2"], ["run01", "Run02"], ["1", "2"], ["a", "b"], ["take 1", "take 1 (2)"], ["r1", "r1_retest"]]


@settings(max_examples=80)
@given(
    st.tuples(*map(st.sampled_from, (BUILDS, ROADS, SPEEDS, RUNS))),
    st.permutations(range(4)),
    st.lists(st.sampled_from("___-- /"), min_size=4, max_size=4),
    st.booleans(),
    st.sampled_from([None, None, "Hub", "Hub left z"]),
)
def test_any_way_of_naming_files(fields, order, gaps, has_sheet, hub_in_own_file):
    build_of, expected = {}, {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for number, words in enumerate(product(*fields)):
            stem = "".join(gap + words[field] for gap, field in zip(gaps, order, strict=True) if words[field])[1:]
            columns = {"Ear [dB SPL]": 40 + number, f"{hub_in_own_file or 'Hub'} [dB re 1e-6 m/s2]": 90 + number}
            files = {f"{stem}.csv": columns}
            if hub_in_own_file:
                files = {
                    f"{stem}_{heading.partition(' [')[0]}.csv": {heading: level} for heading, level in columns.items()
                }
            for path, own in files.items():
                write(folder / path, wide(own))
                build_of[path] = words[0]
            expected[40 + number] = words[0]
        if has_sheet:
            write(folder / "plan.csv", [["Build", "Mount [N/mm]"], *([build, 100] for build in fields[0])])
        dataset = filled(folder, name_the_builds(draft_manifest(folder), build_of)).dataset

    levels = dataset.y[:, 0].round().astype(int).tolist()
    assert sorted(levels) == list(expected)
    np.testing.assert_allclose(dataset.X[:, 0, 0] - 50, levels, atol=0.01)
    pairs = set(zip(dataset.group, map(expected.get, levels), strict=True))
    assert len(pairs) == len(dataset.builds) == len(fields[0])


def test_runs_under_several_conditions_and_the_range_that_is_cut(tmp_path):
    for build, road, run in product(("P01", "P02"), ("rough_50", "smooth_80"), (1, 2)):
        write(tmp_path / f"{build}_{road}kph_r{run}.csv", wide(CABIN, F))
    draft = draft_manifest(tmp_path)
    assert "stop: 300, step: 2}  # Hz. The files cover 0 to 400 Hz, and what lies outside this range is cut" in draft
    dataset = filled(tmp_path, with_words(draft, "{build}")).dataset
    assert (len(dataset.sample), dataset.builds.tolist()) == (8, ["P01", "P02"])


def test_a_road_is_not_taken_for_the_build(tmp_path):
    for road, run in product(("rough", "smooth"), (1, 2)):
        write(tmp_path / f"{road}_r{run}.csv", wide(CABIN))
    assert draft_manifest(tmp_path).count("build: FILL_IN") == 4


@pytest.mark.parametrize(
    ("names", "listed_builds"),
    [
        (["B1_r1", "B1_mod_r1", "B2_r1"], []),  # B1_mod may be another build.
        (["B1_r1", "Build1_r2", "B2_r1"], []),  # Build1 may be B1.
        (["Proto1_r1", "Proto_1_r2", "Proto2_r1"], []),
        (["B1_r1", "B1a_r1", "B2_r1"], []),
        (["car1/B1", "car2/B1"], []),
        (["B1_B2", "B2_B1"], []),
        (["1_2", "2_1"], ["1", "2"]),
        (["soft_bush_a", "soft_mount_b"], ["soft_bush", "soft_mount"]),
    ],
)
def test_a_build_that_could_be_wrong_is_never_filled_in_silently(tmp_path, names, listed_builds):
    for name in names:
        write(tmp_path / f"{name}.csv", wide(CABIN))
    if listed_builds:
        write(tmp_path / "plan.csv", [["Build", "Mount [N/mm]"], *([build, 100] for build in listed_builds)])
    assert re.search(r'files: ".*\{FILL_IN\}|build: FILL_IN', draft_manifest(tmp_path))


def test_the_path_to_the_folder_names_no_build(tmp_path):
    for name in ("B01_r1", "B01_r2", "B02_r1"):
        write(tmp_path / "Proto3" / name[:3] / f"{name}.csv", wide(CABIN))
    draft = draft_manifest(tmp_path / "Proto3", home=tmp_path)
    assert '"Proto3/{build}/{build}_r{run}.csv"' in draft
    assert filled(tmp_path, draft).dataset.group.tolist() == ["B01", "B01", "B02"]


def test_a_run_in_several_files(tmp_path):
    for build, run in product(("B1", "B2"), (1, 2)):
        write(tmp_path / f"{build}_r{run}_mics.csv", wide({"Ear [dB SPL]": 60, "Rear [dB SPL]": 61}))
        write(tmp_path / f"{build}_r{run}_hubs.csv", wide({"Hub [g]": 1, "Seat [g]": 2}))
    data = filled(tmp_path, with_words(draft_manifest(tmp_path), "*")).dataset
    assert data.X.shape == data.Y.shape == (4, 2, 11) and not data.missing.any()


def test_channels_that_only_the_files_names_give(tmp_path):
    for build, (channel, unit) in product(("B1", "B2"), {"Ear": "Pa", "Hub": "g"}.items()):
        write(tmp_path / f"{build}_{channel}.csv", wide({f"Amplitude [{unit}]": 1}))
    draft = with_words(draft_manifest(tmp_path), "{channel}")
    draft = draft.replace("\n  - files:", "\n  - " + "".join(f"{k}: {v}\n    " for k, v in PLAIN.items()) + "files:")
    assert filled(tmp_path, draft, target="Ear").dataset.X.shape == (2, 1, 11)


@pytest.mark.parametrize("rear", ["Rear [dB SPL]", "Rear [dB]"])
@pytest.mark.parametrize("extra", [{}, {"Spare [g]": 1}])
def test_a_second_microphone_is_never_listed_as_an_input(tmp_path, rear, extra):
    write(tmp_path / "B1.csv", wide(CABIN | {rear: 61} | extra))
    write(tmp_path / "B2.csv", wide(CABIN | {rear: 61}))
    dataset = filled(tmp_path, target="Ear", channels="[Hub]").dataset
    assert "Rear" not in [channel.name for channel in dataset.channels] and dataset.channels[0].name == "Hub"


def test_all_that_would_stop_the_import_is_left_out_by_name(tmp_path):
    sound = CABIN | {"Seat [g]": 1, "Rail [g]": 1, "Shaft [Nm]": 1}
    for name, columns in {"B1": sound, "B2": sound | {"Seat [g]": 0}, "B3": sound, "B9": sound}.items():
        write(tmp_path / f"{name}_r1.csv", wide({k: v for k, v in columns.items() if (name, k) != ("B3", "Rail [g]")}))
    write(tmp_path / "B1_r1.xlsx", wide(sound))
    write(tmp_path / "B2_r2.csv", "")
    write(tmp_path / "B3_r2.csv", wide({"Ear [Pa]": 0, "Hub [g]": 0}))
    write(tmp_path / "B3_r3.dxd", "?")
    write(tmp_path / "plan.csv", "Build,Mount,Arm [N/mm],Note\nB1,soft,5,x\nB2,hard,6,y\nB3,rigid,7,y\n")
    write(tmp_path / "mounts.csv", wide({"soft [N/mm]": 1, "hard [N/mm]": 2}))
    draft = draft_manifest(tmp_path)
    for told in (
        "Seat is kept as missing in B2_r1.csv",
        "Rail is kept as missing in B3_r1.csv",
        "Shaft is left out: it measures torque",
        "B1_r1.xlsx: Another file of the same name",
        "B2_r2.csv: It is empty",
        "B3_r2.csv: Its Ear is zero",
        "B3_r3.dxd: It is a Dewesoft data file",
        "has no Mount 'rigid'",
        "'Note' of plan.csv is left out",
        "as the build sheet lacks them\n  - B9",
    ):
        assert told in draft
    dataset = filled(tmp_path).dataset
    assert dataset.group.tolist() == ["B1", "B2", "B3"]
    assert [channel.name for channel in dataset.channels] == ["Hub", "Seat", "Rail", "Mount stiffness", "Arm stiffness"]
    assert np.argwhere(dataset.missing).tolist() == [[1, 1], [2, 2], [2, 3]]


NOISE = np.random.default_rng(0).normal(size=1024)
THIRDS = [16, 20, 25, 31.5, 40, 50, 63, 80, 100, 125, 160, 200, 250, 315, 400]
SIGNALS = [("Ear", "Pa", NOISE), ("Hub", "g", NOISE[::-1])]
DATASETS = [
    vendors.testlab_column(name, F, 1, unit, Dataset_name=f"run {run}") for run in (1, 2) for name, unit, _ in SIGNALS
]
BOTH = [uff58(y, name=name, unit=unit, code=0, function=1, step=1 / 1024) for name, unit, y in SIGNALS] + [
    uff58(F + 1, name=name, unit=unit, code=0, start=0) for name, unit, _ in SIGNALS
]


@pytest.mark.parametrize(
    ("suffix", "content", "samples", "lines"),
    [
        (".csv", wide(CABIN, THIRDS), 2, (20, 315)),
        (".csv", wide(CABIN, F + 500), 2, (500, 900)),
        (".csv", wide(CABIN | {"Hub [g]": 1.0 * (F < 200)}, F), 2, (20, 196)),
        (".csv", wide({"Ear [Pa]": NOISE[:64], "Hub [g]": NOISE[:64]}, np.arange(64) / 256, "t"), 2, (20, 128)),
        (".csv", vendors.testlab_rows(*DATASETS), 4, (20, 300)),
        (".xlsx", {"first": wide(CABIN), "second": wide(CABIN)}, 4, (20, 40)),
        (".xlsx", {"Ear": wide({"Amplitude [Pa]": 1}), "Hub": wide({"Amplitude [g]": 1})}, 2, (20, 40)),
        (".uff", b"".join(BOTH), 2, (20, 300)),
        (".lvm", vendors.lvm(SIGNALS, 0.000977), 2, (20, 300)),
    ],
    ids=range(9),
)
def test_any_contents(tmp_path, suffix, content, samples, lines):
    for build in ("B1", "B2"):
        write(tmp_path / f"{build}{suffix}", content)
    dataset = filled(tmp_path, sheet='"{run}"').dataset
    assert (len(dataset.sample), dataset.builds.tolist(), dataset.X.shape[1]) == (samples, ["B1", "B2"], 1)
    assert (dataset.freq[0], dataset.freq[-1]) == lines


def test_one_workbook_with_a_sheet_for_each_run(tmp_path):
    write(tmp_path / "all.xlsx", {f"V{build} #{run}": wide(CABIN) for build in (1, 2) for run in (1, 2)})
    assert filled(tmp_path, sheet='"{build} #{run}"').dataset.group.tolist() == ["V1", "V1", "V2", "V2"]


def test_a_run_sheet_is_used_and_what_it_omits_is_named(tmp_path):
    for name in ("0915", "0931", "0950"):
        write(tmp_path / f"{name}.csv", wide(CABIN))
    write(tmp_path / "log.csv", "File,Build\n0915.csv,V2\n0931.csv,V1\n")
    assert "Left out 0950.csv: The run sheet does not list it" in draft_manifest(tmp_path)
    assert filled(tmp_path).dataset.group.tolist() == ["V2", "V1"]


def test_names_that_carry_a_files_number_get_one_alias(tmp_path):
    for build, number in (("B1", "097"), ("B2", "118")):
        write(tmp_path / f"{build}.mat", vendors.mat({f"X{number}_DE_time": NOISE, f"X{number}_FE_time": NOISE}))
    drive, fan = (f'{{name: {end}, aliases: "X*_{end}_time"}}' for end in ("DE", "FE"))
    assert 'aliases: "X*_DE_time"' in draft_manifest(tmp_path)
    assert filled(tmp_path, target=drive, channels=f"[{fan}]").dataset.X.shape == (2, 1, 141)


def test_the_decimal_mark_and_encoding_of_the_survey_are_kept(tmp_path):
    for build in ("B1", "B2"):
        content = vendors.text([["Hz", "Шум [Pa]", "Диск [g]"], *([line, "1,000", "2,000"] for line in (20, 22, 24))])
        write(tmp_path / f"{build}.txt", content.encode("cp1251"))
    dataset = filled(tmp_path, draft_manifest(tmp_path, files=survey(tmp_path, "comma", "cp1251"))).dataset
    assert (dataset.target.name, dataset.y[0, 0]) == ("Шум", pytest.approx(93.9794))


def test_a_file_that_is_no_run_does_not_cost_the_runs_their_channels(tmp_path):
    for build in ("B1", "B2", "B3"):
        write(tmp_path / f"{build}_r1.csv", wide(CABIN))
    write(tmp_path / "calibrator.csv", wide({"Reference [Pa]": NOISE}, np.arange(1024) / 1024, "t"))
    draft = draft_manifest(tmp_path)
    assert "Left out calibrator.csv: It lacks channels" in draft and '"{build}_r1.csv"' in draft
    assert filled(tmp_path).dataset.X.shape == (3, 1, 11)


def test_a_run_sheet_that_lists_a_broken_file_still_gives_the_builds(tmp_path):
    for name, content in {"0915": wide(CABIN), "0931": wide(CABIN), "0950": ""}.items():
        write(tmp_path / f"{name}.csv", content)
    write(tmp_path / "log.csv", "File,Build\n0915.csv,V2\n0931.csv,V1\n0950.csv,V1\n1000.csv,V3\n")
    assert filled(tmp_path).dataset.group.tolist() == ["V2", "V1"]


def write_named(folder, template, *fields):
    for number, words in enumerate(product(("B1", "B2", "B3"), *fields)):
        write(folder / f"{template.format(*words)}.csv", wide(CABIN | {"Ear [dB SPL]": 40 + number}))


@pytest.mark.parametrize(
    ("template", "values", "answers", "expected"),
    [
        ("{}_{}kph_r{}", (50, 80), [], {"speed [km/h]": [50, 80]}),
        ("{1} km/{0} {2}", (50, 80), ["{trip}", "{run}"], {"trip": [50, 80]}),
        ("{}_{}km-h_r{}", (50, 80), [], {"speed [km/h]": [50, 80]}),
        ("{}_{}{}", ("Rough", "Smooth"), ["*"], {}),
        ("{}-v{}-{}", (50, 100), ["v{speed}", "{run}"], {"speed": [50, 100]}),
        ("{}_{}bar_r{}", (2.2, 2.5), [], {"pressure [bar]": [2.2, 2.5]}),
        ("{1}/{0}_run{2}", ("cobbles", "smooth"), [], {"road": ["cobbles", "smooth"]}),
        ("{}_{}_r{}", ("rough", "very_rough"), [], {"road": ["rough", "very_rough"]}),
        ("{}_road{}_r{}", (1, 2), ["road{road}"], {"road": [1, 2]}),
        ("{}_{}_r{}", ("cold", "warm"), ["{climate}"], {"climate": ["cold", "warm"]}),
        ("{}_{}_{}", ("2026-03-05", "2026-03-19"), ["*", "*"], {}),
    ],
)
def test_conditions_in_the_names_of_files(tmp_path, template, values, answers, expected):
    write_named(tmp_path, template, values, (1, 2))
    data = filled(tmp_path, with_words(draft_manifest(tmp_path), *answers, conditions=answers and [*expected])).dataset
    data = data.take(np.argsort(data.y[:, 0]))
    assert data.conditions == {label: np.tile(np.repeat(own, 2), 3).tolist() for label, own in expected.items()}
    assert data.group.tolist() == np.repeat(["B1", "B2", "B3"], 4).tolist()


def test_a_file_that_fits_no_pattern_keeps_its_conditions(tmp_path):
    write_named(tmp_path, "{}_{}_{}kmh", ("cobbles", "smooth"), (50, 80))
    write(tmp_path / "B3_smooth_80kmh_again.csv", wide(CABIN))
    draft = draft_manifest(tmp_path)
    assert draft.count("build: FILL_IN") == 1
    data = filled(tmp_path, draft, build="B3").dataset
    assert data.conditions["speed [km/h]"] == [50, 80] * 6 + [80]
    assert data.conditions["road"][-3:] == ["smooth"] * 3


@pytest.mark.parametrize("columns", ["FBTDS", "FBRTD", "BRSTD", "FBTDV", "FBTDSX"])
def test_conditions_in_a_run_sheet(tmp_path, columns):
    write_named(tmp_path, "{}_{}kmh_r{}", (50, 80), (1, 2))
    headings = {
        "F": "File",
        "B": "Build",
        "R": "Run",
        "T": "Temp (°C)",
        "D": "Driver",
        "S": "Speed",
        "V": "Speed [km/h]",
    }
    rows = []
    for number, (build, speed, run) in enumerate(product(("B1", "B2", "B3"), (50, 80), (1, 2))):
        cells = {"F": f"{build}_{speed}kmh_r{run}.csv", "B": build, "R": run, "T": 3 + number**1.5, "D": "AB"[run - 1]}
        rows.append(cells | {"S": speed, "V": speed + number / 100})
    if "X" in columns:
        rows.append(rows[0] | {"F": "lost.csv"})
    write(tmp_path / "log.csv", [[row[own] for own in columns.strip("X")] for row in (headings, *rows)])
    assert "The column 'Driver' of log.csv is left out" in draft_manifest(tmp_path)
    data = filled(tmp_path).dataset
    found = {label.lower()[:4]: np.array(own)[np.argsort(data.y[:, 0])] for label, own in data.conditions.items()}
    assert found.keys() == {"spee", "temp"} and len(np.unique(data.setting)) == 2
    np.testing.assert_allclose(found["spee"], [50, 50, 80, 80] * 3, atol=0.2)
    np.testing.assert_allclose(found["temp"], 3 + np.arange(12) ** 1.5)


@pytest.mark.parametrize(
    ("last", "expected"), [("4/3/2026", "2026-03-04"), ("14/3/2026", "2026-03-14"), ("tbd", "NaT")]
)
def test_factors_dates_and_microphones(tmp_path, last, expected):
    for build in ("B1", "B2", "B3"):
        write(tmp_path / f"{build}.csv", wide(CABIN | {"Rear [dB SPL]": 61}))
    rows = ["Build;Tyre;Pressure;Rim;Ballast;Date", "B1;X;2,3 bar;17;5;2/3/2026", "B2;X;2,5 bar;17;6;3/3/2026"]
    write(tmp_path / "plan.csv", "\n".join([*rows, f"B3;Y;2,3 bar;17;none;{last}"]))
    draft = draft_manifest(tmp_path)
    assert "'Rim' of plan.csv is left out. It never changes" in draft and "'Ballast' of plan.csv is left out" in draft
    data = filled(tmp_path, dates="day-first").dataset
    assert data.factors == {"Tyre": ["X", "X", "Y"], "Pressure [bar]": [2.3, 2.5, 2.3]}
    assert str(data.date[2])[:10] == expected and [target.name for target in data.targets] == ["Ear", "Rear"]


def test_conditions_in_the_names_of_worksheets(tmp_path):
    for build in ("B1", "B2"):
        write(tmp_path / f"{build}.xlsx", {f"{v} kph run {run}": wide(CABIN) for v in (50, 80) for run in (1, 2)})
    assert filled(tmp_path).dataset.conditions == {"speed [km/h]": [50, 50, 80, 80] * 2}


def test_sheets_with_columns_in_seconds_or_hertz_are_still_sheets(tmp_path):
    write_named(tmp_path, "{}_r{}", (1, 2))
    runs = enumerate(product((1, 2, 3), (1, 2)))
    rows = [[f"B{build}_r{run}.csv", f"B{build}", 10 + index, run, "XXY"[build - 1]] for index, (build, run) in runs]
    write(tmp_path / "log.csv", [["File", "Build", "Duration [s]", "Rep", "Tyre"], *rows])
    write(tmp_path / "plan.csv", "Build,Absorber [Hz],Mass [kg],Road\nB1,40,3,a\nB2,45,2,a\nB3,52,4,b")
    data = filled(tmp_path).dataset
    assert (list(data.factors), list(data.conditions)) == (["Tyre", "Absorber [Hz]", "Mass [kg]"], ["Road"])


def test_a_run_that_lost_most_of_its_sensors_is_kept(tmp_path):
    for build in ("B1", "B2", "B3"):
        write(tmp_path / f"{build}_r1.csv", wide(CABIN | {"Seat [g]": 1} if build != "B2" else {"Ear [dB SPL]": 60}))
    assert filled(tmp_path).dataset.missing.sum(axis=1).tolist() == [0, 2, 0]
