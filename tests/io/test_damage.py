"""Damaged and oversized files end in a message, never in another error."""

import contextlib
import struct
import zlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import Workbook
from scipy.io import savemat

from rnbench import InputError
from rnbench.io import size_limits
from rnbench.io.inspection import inspect
from tests.io.test_formats import FORMATS, POWER, SIGNALS
from tests.io.writing import PLAIN, imported, uff58, write

RECORDINGS = (".wav", ".mat", ".tdms")
EDITS = st.lists(st.tuples(st.floats(0, 1), st.integers(0, 4), st.binary(max_size=4)), max_size=3)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("suffix", "stated", "writer"), FORMATS)
def test_truncated_and_corrupted_files(tmp_path, suffix, stated, writer):
    path = write(tmp_path / f"B1{suffix}", writer(SIGNALS["B1"], POWER["B1"]))
    whole = path.read_bytes()

    @settings(max_examples=30)
    @given(EDITS, st.just(1.0) | st.floats(0, 1))
    def attempt(edits, kept):
        content = bytearray(whole)
        for place, length, replacement in edits:
            start = int(place**3 * len(content))  # mostly in the header
            content[start : start + length] = replacement
        path.write_bytes(content[: int(kept * len(content))])
        with contextlib.suppress(InputError):
            assert len(inspect(path))
            assert imported(tmp_path, runs={"files": "{build}" + suffix} | stated).dataset.X.shape[2] == 11

    attempt()


@pytest.mark.parametrize("byte", [0, 1, 15, 255])
def test_no_byte_of_a_mat_header_crashes_scipy(tmp_path, byte):
    savemat(tmp_path / "a.mat", {"s": {"name": "mic"}, "f": [1.0, 2.0]})
    whole = (tmp_path / "a.mat").read_bytes()
    refused = 0
    for place in range(128, len(whole)):
        try:
            inspect(write(tmp_path / "a.mat", whole[:place] + bytes([byte]) + whole[place + 1 :]))
        except InputError:
            refused += 1
    assert refused > 20


@pytest.mark.parametrize(("suffix", "stated", "writer"), [f for f in FORMATS if f.values[0] in RECORDINGS])
def test_half_a_recording_is_not_taken_for_a_short_one(tmp_path, suffix, stated, writer):
    whole = writer(SIGNALS["B1"], POWER["B1"])
    with pytest.raises(InputError, match="cut short"):
        inspect(write(tmp_path / f"a{suffix}", whole[: len(whole) // 8 * 4]))


def test_a_declared_size_past_the_limit_takes_no_memory(tmp_path):
    with pytest.raises(InputError, match="2,000,000,000 points, and the limit"):
        inspect(write(tmp_path / "a.uff", uff58([1.0], count=2_000_000_000, binary=True)))


@pytest.mark.parametrize("name", ["a.uff", "a.csv", "a.wav", "a.mat", "a.xlsx", "a.tdms", "a.lvm"])
def test_a_huge_file_is_refused_unread(tmp_path, name):
    with (tmp_path / name).open("wb") as file:
        file.truncate(size_limits.FILE_BYTES + 1)
    with pytest.raises(InputError, match="bytes, and the limit"):
        inspect(tmp_path / name)


def test_a_stray_cell_in_the_far_corner_of_a_sheet(tmp_path):
    book = Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="stray cells"):
        inspect(tmp_path / "a.xlsx")


def test_a_mat_file_that_unpacks_past_the_limit(tmp_path):
    packed = zlib.compress(struct.pack("<II", 14, 2**31))
    content = b"MATLAB 5.0".ljust(124) + b"\x00\x01IM" + struct.pack("<II", 15, len(packed)) + packed
    with pytest.raises(InputError, match="bytes when unpacked"):
        inspect(write(tmp_path / "a.mat", content))


def test_too_many_lines(tmp_path):
    with pytest.raises(InputError, match="lines, and the limit is 20,000"):
        imported(tmp_path, frequencies={"start": 1, "stop": 1e9, "step": 1e-3}, runs={"files": "a"} | PLAIN)
