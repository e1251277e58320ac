"""Test plans: their criterion, their properties, and their way through a build sheet into a fit."""

from itertools import combinations_with_replacement, product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from openpyxl import load_workbook

import rnbench
from rnbench import InputError, plan
from rnbench.decisions.design_space import DesignSpace, options_of
from rnbench.decisions.learning import AverageVariance
from rnbench.decisions.plan_priors import draws_with_earlier_data, typical_draws
from rnbench.decisions.plan_search import choose_builds
from rnbench.io.parts_file import read_parts
from rnbench.surrogate.posterior.basis import CosineBasis
from rnbench.surrogate.posterior.prior import PRIORS, Prior
from tests.io.writing import wide, write
from tests.messy import PARTS, campaign

COLUMNS = ["Part", "Low", "High", "Unit", "Variants", "Baseline"]
MIXED = [
    ["top mount", 550, 1800, "N/mm", "", 800],
    ["damper", "", "", "Ns/m", "1200; 2400", ""],
    ["bushing", "", "", "N/mm", "soft=800; hard=1500", "hard"],
    ["tyre", "", "", "", "summer; winter; all season", ""],
    ["pressure", 2.1, 2.7, "bar", "", ""],
    ["tie rod", 2000, 2000, "N/mm", "", ""],
]


def table(rows):
    return pd.DataFrame([[*row, "", ""][: len(COLUMNS)] for row in rows], columns=COLUMNS)


def ranges(names, low=500, high=2000):
    return table([[name, low, high, "N/mm"] for name in names])


def space_of(parts):
    return DesignSpace([options_of(part) for part in read_parts(parts) if not part.is_constant])


def levels(sheet):
    return 20 * np.log10(sheet.iloc[:, 1:].to_numpy(float) / 1000)


@pytest.fixture(scope="module")
def mixed():
    return plan(table(MIXED), 12)


def test_the_criterion_is_the_variance_of_kriging_with_the_posteriors_covariance():
    space = space_of(table(MIXED))
    causes = space.causes
    draws = typical_draws(causes)[:3]
    reference, measured, new = np.split(space.points(space.reference[:27]), [20, 26])
    basis = CosineBasis(np.zeros((2, 50)), np.arange(20.0, 120, 2))
    prior = Prior(basis, causes.of_column, causes.is_factor, causes.is_category, np.zeros(len(basis.sizes)), 1)

    def variance(builds):
        """Solve the bordered system of ordinary kriging for each draw, with the covariance summed over the lines."""
        points = np.vstack([builds, reference])
        covariances = np.einsum("dgij,g->dij", prior.signal(draws, points, points), basis.sizes)
        count = len(builds)
        variances = []
        for covariance, noise in zip(covariances, prior.variances(draws).noise @ basis.sizes, strict=True):
            system = np.pad(covariance[:count, :count] + noise * np.eye(count), (0, 1), constant_values=1)
            system[-1, -1] = 0
            right = np.vstack([covariance[:count, count:], np.ones(len(reference))])
            variances.append(covariance.diagonal()[count:] - np.sum(right * np.linalg.solve(system, right), axis=0))
        return np.mean(variances)

    criterion = AverageVariance(causes, draws, reference)
    criterion.add_builds(np.vstack([measured[:2], new, measured[2:]]))
    with_new = criterion.total_reduction()
    criterion.remove_build(2)
    expected = variance(measured) - variance(np.vstack([measured, new]))
    assert criterion.reductions(new) == pytest.approx([expected], rel=0.01)
    assert with_new - criterion.total_reduction() == pytest.approx(expected, rel=0.01)


def test_the_search_finds_what_trying_everything_does():
    space = space_of(table([["a", "", "", "N/mm", "500; 1000; 2000"], ["b", "", "", "", "x; y; z"]]))
    draws = typical_draws(space.causes)

    def reduction(choices):
        criterion = AverageVariance(space.causes, draws, space.points(space.reference))
        criterion.add_builds(space.points(np.array(choices)))
        return criterion.total_reduction()

    best = max(map(reduction, combinations_with_replacement(product(range(3), repeat=2), 3)))
    assert reduction(choose_builds(space, draws, np.empty((0, 2), int), 3)) == pytest.approx(best, abs=1e-3)


def test_eight_builds_vary_seven_parts_independently_of_each_other_and_of_time():
    result = plan(ranges("abcdefg"), 8)
    correlations = np.corrcoef(np.column_stack([levels(result.sheet), np.arange(8)]).T) - np.eye(8)
    assert np.abs(correlations[:7, :7]).max() < 0.3
    # Seven orthogonal columns of eight rows share all of a trend, so each has at least the root of 1/7.
    assert np.abs(correlations[7]).max() < 0.5
    # The response is curved over so wide a range, so most values stay inside it.
    assert np.mean(np.abs(levels(result.sheet)) > 6) < 0.25
    assert result.effects["separable"].all() and not result.baseline


def test_variants_ranges_and_the_baseline_are_respected(mixed):
    sheet = mixed.sheet.set_index("Build")
    assert list(sheet.index) == [f"B{number:02}" for number in range(1, 13)] and mixed.baseline == ["B01", "B12"]
    baseline = {"bushing [N/mm]": "hard=1500", "damper [Ns/m]": 1200, "pressure [bar]": 2.4, "tie rod [N/mm]": 2000}
    baseline |= {"top mount [N/mm]": 800, "tyre": "summer"}
    assert sheet.loc["B01"].to_dict() == sheet.loc["B12"].to_dict() == baseline
    assert set(sheet["bushing [N/mm]"]) == {"soft=800", "hard=1500"}
    assert set(sheet["damper [Ns/m]"]) == {1200, 2400}
    assert sheet["tyre"].value_counts().between(3, 5).tolist() == [True] * 3
    assert sheet["top mount [N/mm]"].between(550, 1800).all() and not (sheet["top mount [N/mm]"] % 10).any()
    assert sheet["pressure [bar]"].between(2.1, 2.7).all() and sheet["pressure [bar]"].round(2).equals(
        sheet["pressure [bar]"]
    )
    assert mixed.effects.query("not separable")[["part", "note"]].to_numpy().tolist() == [
        ["tie rod", "is the same in all builds"]
    ]


def test_the_plan_depends_neither_on_the_order_of_rows_nor_on_the_unit(mixed):
    other = plan(table([*MIXED[:0:-1], ["top mount", 0.55, 1.8, "kN/mm", "", 0.8]]), 12).sheet
    assert 1000 * other.pop("top mount [kN/mm]").to_numpy() == pytest.approx(mixed.sheet["top mount [N/mm]"])
    assert other.equals(mixed.sheet.drop(columns="top mount [N/mm]"))


def test_the_plan_says_which_effects_whatif_will_refuse():
    parts = table([["bush", 500, 2000, "N/mm"], ["idle", 980, 1020, "N/mm"], ["mount", 500, 2000, "N/mm"]])
    result = plan(parts, 8)
    assert result.effects["note"].tolist() == ["", "changes too little", ""]
    data = campaign(builds=8, parts=levels(result.sheet)[:, [0, 2, 1]], speeds=(50,)).rebuild(factors=None)
    is_answered = rnbench.whatif(rnbench.fit(data, "mean")).groupby("part")["effect"].count() > 0
    assert is_answered.to_dict() == result.effects.set_index("part")["separable"].to_dict()


def test_too_few_builds_name_what_is_confounded_or_missing():
    result = plan(table([["a", 500, 2000, "N/mm"], ["b", 500, 2000, "N/mm"], ["c", "", "", "", "x; y; z"]]), 2)
    a, b, c = result.effects["note"]
    assert a.startswith("changes together with") and b.startswith("changes together with") and "in no build" in c
    assert "2 builds cannot determine all 4 effects at once, which takes 5" in result.notes[0]


def test_more_builds_than_designs_repeat_them_evenly():
    result = plan(table([["tyre", "", "", "", "A; B"]]), 10)
    assert result.sheet["tyre"].value_counts().tolist() == [5, 5]
    assert "2 different designs" in result.notes[0] and result.effects["separable"].all()


@pytest.mark.parametrize("builds", [1, 0, -3, 201, 10**12, 7.5, "8"])
def test_an_impossible_number_of_builds_is_refused(builds):
    with pytest.raises(InputError, match="whole number from 2 to 200"):
        plan(ranges("ab"), builds)


def test_a_file_in_which_nothing_changes_is_refused():
    with pytest.raises(InputError, match="Nothing in the parts file can change"):
        plan(ranges("ab", 500, 500), 8)


def test_earlier_data_shows_which_parts_matter_and_unmatched_names_are_listed():
    earlier = campaign(speeds=(50,))
    parts = ranges(["Bush", "idle", "new part"])
    draws, _ = draws_with_earlier_data(space_of(parts).causes, [earlier])
    bush, idle, new = np.median(draws[len(draws) // 2 :, len(PRIORS) :], axis=0)
    assert bush > new > idle

    result = plan(parts, 5, prior=[earlier])
    used, unknown, unused = result.notes[-3:]
    assert (
        used.endswith("Bush, idle.") and unknown.endswith(": new part.") and unused.endswith("Pressure, Tyre, mount.")
    )
    assert not result.sheet.equals(plan(parts, 5).sheet) and result.effects["separable"].all()


def test_earlier_data_that_cannot_help_is_named(small):
    result = plan(ranges("ab"), 4, prior=campaign(speeds=(50,)))
    assert "messy is not used" in result.notes[-1] and result.sheet.equals(plan(ranges("ab"), 4).sheet)
    with pytest.raises(InputError, match="earlier data small: It cannot show which parts matter"):
        plan(ranges(PARTS), 4, prior=[small])
    with pytest.raises(InputError, match=r"earlier data messy: .* takes 5 builds, and it has 4"):
        plan(ranges(PARTS), 4, prior=campaign(builds=4))
    with pytest.raises(InputError, match="prior cannot be of the type int"):
        plan(ranges(PARTS), 4, prior=7)


@pytest.mark.parametrize("name", ["builds.csv", "builds.xlsx"])
def test_the_draft_and_the_import_read_the_build_sheet(cli, mixed, name):
    write(Path("parts.csv"), [COLUMNS, *MIXED])
    result = cli("plan", "parts.csv", "--builds", 12, "--out", f"campaign/{name}")
    assert result.exit_code == 0 and "tie rod is the same in all builds" in result.stdout
    rng = np.random.default_rng(0)
    for build in mixed.sheet["Build"]:
        signals = {"Ear [Pa]": rng.normal(size=2048), "Hub [m/s2]": rng.normal(size=2048)}
        write(Path(f"campaign/{build}_run1.csv"), wide(signals, np.arange(2048) / 1024, "Time [s]"))
    assert cli("inspect", "campaign", "--manifest", "campaign.yaml").exit_code == 0

    data = rnbench.import_campaign("campaign.yaml").dataset
    imported = {channel.part: data.X[:, index, 0] for index, channel in enumerate(data.channels) if channel.is_design}
    bushing_names, bushing_values = zip(*mixed.sheet["bushing [N/mm]"].str.split("="), strict=True)
    assert tuple(data.variants["bushing"]) == bushing_names
    planned_in_si = {
        "bushing": 1000 * np.array(bushing_values, dtype=float),
        "damper": mixed.sheet["damper [Ns/m]"],
        "tie rod": 1000 * mixed.sheet["tie rod [N/mm]"],
        "top mount": 1000 * mixed.sheet["top mount [N/mm]"],
    }
    assert imported.keys() == planned_in_si.keys()
    for part, values in planned_in_si.items():
        assert 10 ** (imported[part] / 20) == pytest.approx(values, rel=1e-3)
    for factor, values in zip(data.schema.covariates, data.covariates.T, strict=True):
        assert factor.role == "factor" and factor.decode(values) == mixed.sheet[factor.label].tolist()
    assert len(data.schema.covariates) == 2


def test_names_stay_text_in_a_spreadsheet(cli):
    write(Path("parts.csv"), "Part,Variants\n=1+1,=A1; +10 % stiffer\n")
    assert "apostrophe" not in cli("plan", "parts.csv", "--builds", 4, "--out", "builds.xlsx").stdout
    cells = load_workbook("builds.xlsx").active["B"]
    assert {(cell.value, cell.data_type) for cell in cells} == {("=1+1", "s"), ("=A1", "s"), ("+10 % stiffer", "s")}
    assert "apostrophe" in cli("plan", "parts.csv", "--builds", 4, "--out", "builds.csv").stdout
    assert set(pd.read_csv("builds.csv")["'=1+1"]) == {"'=A1", "'+10 % stiffer"}


def test_a_sheet_is_replaced_only_while_nobody_has_filled_it_in(cli):
    parts = write(Path("parts.csv"), "Part,Variants\ntyre,A; B\n")
    for builds in (4, 5):
        assert cli("plan", parts, "--builds", builds, "--out", "builds.csv").exit_code == 0
    filled_in = write(Path("builds.csv"), Path("builds.csv").read_bytes() + b"B06,A\n").read_bytes()
    for out, message in {"builds.csv": "has been changed", parts: "may be your own", "builds.txt": ".xlsx"}.items():
        result = cli("plan", parts, "--builds", 4, "--out", out)
        assert result.exit_code == 2 and message in result.stderr
    assert Path("builds.csv").read_bytes() == filled_in
    assert cli("plan", parts, "--builds", 4, "--out", "builds.csv", "--force").exit_code == 0
