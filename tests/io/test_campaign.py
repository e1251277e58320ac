import pytest

from rnbench import InputError
from rnbench.io import patterns
from rnbench.io.campaign.importing import import_campaign
from tests.io.writing import PLAIN, imported, uff58, wide, write

RUNS = {"files": "{build}_run{run}.csv"} | PLAIN
GOOD = wide({"mic [Pa]": 1, "hub [g]": 2})


def test_all_problems_are_reported_at_once_with_file_and_place(tmp_path):
    write(tmp_path / "B1_run1.csv", [*GOOD[:3], [24, "", 2], *GOOD[4:]])
    write(tmp_path / "B2_run1.csv", wide({"mic [Pa]": 1}))
    write(tmp_path / "B2_run2.csv", wide({"mic [Pa]": 1}))
    write(tmp_path / "B3_run1.csv", "")
    write(tmp_path / "builds.csv", "Build,k [N/mm]\nB1,5\n")
    with pytest.raises(InputError, match="4 problems") as refusal:
        imported(tmp_path, runs=RUNS, target="mic", build_sheet="builds.csv", parts="k")
    for told in (
        "B1_run1.csv, channel 'mic': Its row 4",
        "no channel 'hub'",
        "B3_run1.csv: It is empty",
        "lacks build B2",
    ):
        assert told in str(refusal.value)


def test_spellings_of_a_build_stay_one_group_and_nothing_is_left_out_in_silence(tmp_path):
    for name in ("B01_run1", "b1_RUN2", "B01_run10", "B02-run1", "~$B01_run1", "B03_run1"):
        write(tmp_path / f"{name}.csv", "" if name == "B03_run1" else GOOD)
    result = imported(tmp_path, runs=RUNS, target="mic", exclude=["B03-1"])
    assert result.dataset.sample.tolist() == ["B01-1", "b1-2", "B01-10"]
    assert result.dataset.builds.tolist() == ["B01"]
    assert result.notes == ["These files fit no pattern and were left out: B02-run1.csv."]


def test_a_name_that_fits_in_two_ways_is_refused():
    assert patterns.match("{build}_*.uff", "B1_2024_03_01.uff") == {"build": "B1"}
    assert patterns.match("{build}_run{run}.uff", "Proto_A_run2.UFF") == {"build": "Proto_A", "run": "2"}
    with pytest.raises(InputError, match="in two ways"):
        patterns.match("{build}_{run}.uff", "B1_2_retest.uff")


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"runs": RUNS | {"files": "{build}.uff"}}, "No file fits"),
        ({"runs": RUNS | {"files": "*.csv"}}, "Nothing says which build"),
        ({"runs": RUNS | {"files": "{biuld}.csv"}}, "Did you mean 'build'"),
        ({"runs": RUNS | {"scaling": "FILL_IN"}}, "Replace FILL_IN in runs.scaling"),
        ({"runs": RUNS | {"unit": "furlong"}}, "not a known unit"),
        ({"runs": RUNS | {"channels": [{"name": "mike", "weighting": "A"}]}}, "Unknown channel 'mike'"),
        ({"runs": [RUNS, RUNS]}, "has this channel twice"),
        ({"runs": RUNS, "target": "ear"}, "no channel 'ear', only hub, mic"),
        ({"runs": RUNS, "target": "mic", "channels": ["MIC"]}, "both the target and an input"),
        ({"runs": RUNS, "exclude": ["B9"]}, "Unknown run or build 'B9'"),
        ({"runs": RUNS, "version": 3}, "version"),
    ],
)
def test_a_faulty_manifest_is_refused(tmp_path, fields, cause):
    write(tmp_path / "B1_run1.csv", GOOD)
    with pytest.raises(InputError, match=cause):
        imported(tmp_path, **fields)


def test_a_manifest_as_people_type_it(tmp_path):
    write(tmp_path / "Runs" / "B1.uff", b"".join(uff58([1] * 11, name=name) for name in ("no", "010", "1.10", "x")))
    typed = (
        "Frequencies: {Start: 20, Stop: 40, Step: 2}\t\r\nTARGET: no \r\nchannels: [010, 1.10]\r\nruns:\r\n"
        "  files: runs\\{Build}.UFF\r\n  spectrum: Linear\r\n  scaling: RMS\r\n  weighting: no\r\n"
        "  window correction: energy\r\n"
    )
    dataset = import_campaign(write(tmp_path / "m.yaml", typed.encode("utf-16"))).dataset
    assert [channel.name for channel in (dataset.target, *dataset.channels)] == ["no", "010", "1.10"]
