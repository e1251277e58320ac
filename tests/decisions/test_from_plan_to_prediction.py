"""Follows one user through the commands, from a test plan to the check of the next build.

The car is made up: the level at the ear follows the top mount's stiffness, and the bushing has no effect.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rnbench
from tests.io.writing import wide, write

SAMPLE_RATE_HZ = 1024
SECONDS = 16
SLOPE = 0.6  # dB at the ear for each dB of the top mount's stiffness
PARTS = """\
Part,Low,High,Unit,Variants
top mount,,,N/mm,soft=600; medium=900; hard=1400
bushing,500,2000,N/mm,
"""


def record(folder, sheet, loudness, seed):
    """Write the time signals of one run for each build of a sheet."""
    rng = np.random.default_rng(seed)
    time = np.arange(SECONDS * SAMPLE_RATE_HZ) / SAMPLE_RATE_HZ
    for build, variant in zip(sheet["Build"], sheet["top mount [N/mm]"], strict=True):
        road = rng.normal(size=len(time))
        gain = (float(variant.partition("=")[2]) / 900) ** SLOPE
        signals = {"Ear [Pa]": loudness * gain * road, "Hub [m/s2]": road + 0.1 * rng.normal(size=len(time))}
        write(Path(folder, f"{build}_run1.csv"), wide(signals, time, "Time [s]"))


def succeeds(result):
    assert result.exit_code == 0, result.output
    return " ".join(result.stdout.split())


def test_a_user_plans_fits_with_last_years_car_and_checks_the_next_build(cli):
    Path("parts.csv").write_text(PARTS)
    succeeds(cli("plan", "parts.csv", "--builds", 8, "--out", "old/builds.csv"))
    record("old", pd.read_csv("old/builds.csv"), loudness=0.2, seed=0)
    succeeds(cli("inspect", "old", "--manifest", "old.yaml"))
    succeeds(cli("import", "old.yaml", "--out", "old.parquet"))

    # The user builds what was planned, apart from one bushing, and corrects the sheet.
    succeeds(cli("plan", "parts.csv", "--builds", 3, "--prior", "old.parquet", "--out", "new/builds.csv"))
    sheet = pd.read_csv("new/builds.csv")
    sheet.loc[1, "bushing [N/mm]"] = 1111
    sheet.to_csv("new/builds.csv", index=False)
    record("new", sheet, loudness=0.1, seed=1)
    succeeds(cli("inspect", "new", "--manifest", "new.yaml"))
    succeeds(cli("import", "new.yaml", "--out", "new.parquet"))
    output = succeeds(cli("fit", "--data", "new.parquet", "--prior", "old.parquet", "--out", "car.model"))
    assert "lowers the error of the spectrum" in output

    hard = sheet.loc[sheet["top mount [N/mm]"] == "hard=1400", "Build"].iloc[0]
    succeeds(cli("whatif", "car.model", "--build", hard, "--part", "top mount=soft", "--out", "effects.csv"))
    effects = pd.read_csv("effects.csv")
    assert effects["effect"].to_numpy() == pytest.approx(SLOPE * 20 * np.log10(600 / 1400), abs=0.8)
    assert set(effects["verdict"]) == {"quieter"}

    next_build = pd.DataFrame([["B04", "soft=600", 1000]], columns=["Build", "top mount [N/mm]", "bushing [N/mm]"])
    pd.concat([sheet, next_build]).to_csv("new/builds.csv", index=False)
    record("new", next_build, loudness=0.1, seed=2)
    succeeds(cli("import", "new.yaml", "--out", "new.parquet"))
    assert "held" in succeeds(cli("predict", "car.model", "--data", "new.parquet", "--build", "B04"))
    assert rnbench.predict("car.model", "new.parquet", build="B04").check.verdict == "held"

    record("new", next_build, loudness=0.4, seed=2)
    assert rnbench.predict("car.model", "new.yaml", build="B04").check.verdict == "did not hold"
