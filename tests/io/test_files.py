"""Encodings, and files that are known but not read."""

import io
from itertools import permutations

import numpy as np
import pytest
from scipy.io import wavfile

from rnbench import InputError
from rnbench.io.inspection import inspect
from rnbench.io.readers import read_curves
from rnbench.utils.text import decode
from tests.io.writing import PLAIN, imported, uff58, write

BODY = "".join(f"{line},40.5,0.01\r\n" for line in range(400))
NAMES = [
    ("cp1252", "Siège arrière", "Träger"),
    ("cp1252", "Fußraum", "Dämpfer"),
    ("gb2312", "右耳", "转向节"),
    ("gbk", "驾驶员右耳", "鍵槽Z向"),
    ("gb18030", "驾驶员右耳", "转向节 m/s²"),
    ("cp932", "運転席", "ハブ"),
    ("cp932", "運転席①", "ナックル"),
    ("cp1251", "Водитель", "Hub"),
    ("cp1251", "Микрофон", "Ступица"),
    ("utf-8-sig", "Siège", "转向节"),
    ("cp1252", "Ohr µ", "Nabe m/s²"),
    ("utf-8", "Siège", "转向节"),
    ("utf-16", "Siège", "转向节"),
]


@pytest.mark.parametrize(("encoding", "ear", "hub"), NAMES)
def test_a_long_table_with_a_short_header_needs_no_encoding(tmp_path, encoding, ear, hub):
    axis = "周波数" if encoding == "cp932" else "f"
    content = f"{axis}[Hz],{ear}[dB],{hub}[g]\r\n{BODY}".encode(encoding)
    assert [curve.name for curve in read_curves(write(tmp_path / "a.csv", content))] == [ear, hub]


def test_any_two_usual_headings_are_read_in_windows_1252():
    headings = ["Ohr [µPa]", "m/s²", "1 µm/s²", "Temp °C", "Größe", "Höhe", "Dämpfer [N·s/m]", "accélération"]
    for pair in permutations(headings, 2):
        assert decode((text := f"Hz;{';'.join(pair)}\r\n1;2;3").encode("cp1252")) == text


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "gb2312"])
def test_uff_names_and_labels_need_no_encoding(tmp_path, encoding):
    name, label = ("Träger", "Größe") if encoding == "cp1252" else ("转向节", "加速度")
    content = uff58(np.ones(5), name="?" * 10, unit="m/s2", direction=3, code=12)
    content = content.replace(b"?" * 10, name.encode(encoding).ljust(10))
    content = content.replace(b"NONE".ljust(21) + b"m/s2", label.encode(encoding).ljust(21) + b"m/s2")
    (curve,) = read_curves(write(tmp_path / "a.uff", content))
    assert (curve.name, curve.unit) == (f"{name}:+Z", "m/s2")


@pytest.mark.parametrize(
    ("encoding", "name"), [("cp1250", "Łożysko"), ("cp1251", "Ступица"), ("cp949", "너클"), ("utf-16-le", "Hub")]
)
def test_the_manifest_names_any_other_encoding(tmp_path, encoding, name):
    write(tmp_path / "B1.txt", f"Hz,{name} [g],Seat [g]\r\n{BODY}".encode(encoding))
    write(tmp_path / "plan.csv", f"Build,{name} 2 [N/mm]\r\nB1,5\r\n".encode(encoding))
    dataset = imported(
        tmp_path,
        runs={"files": "{build}.txt", "encoding": encoding.upper()} | PLAIN,
        target=name,
        build_sheet={"file": "plan.csv", "encoding": encoding},
        parts=f"{name} 2",
    ).dataset
    assert (dataset.target.name, dataset.channels[1].part) == (name, f"{name} 2")


@pytest.mark.parametrize(
    ("encoding", "cause"), [("klingon", "not a known encoding"), ("hex", "not a known"), ("utf-8", "another encoding")]
)
def test_a_wrong_encoding_is_refused(tmp_path, encoding, cause):
    write(tmp_path / "B1.csv", f"Hz,Tür [g],Seat [g]\r\n{BODY}".encode("cp1252"))
    with pytest.raises(InputError, match=cause):
        imported(tmp_path, runs={"files": "{build}.csv", "encoding": encoding} | PLAIN)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.hdf", b"?", "HEAD acoustics.*Export UFF or MAT from ArtemiS"),
        ("a.ATFX", b"<?xml", "ATFX.*Export UFF"),
        ("a.mf4", b"?", "MDF.*MAT or CSV"),
        ("a.dat", b"MDF     3.30    ", "MDF.*MAT or CSV"),
        ("a.dxd", b"?", "Dewesoft.*Export MAT or UFF"),
        ("a.DAT", b"B\0\0\x0a\0\0\0\x40", "SDF.*UFF"),
        ("a.txt", b"$TITLE   = BODY", "Nastran punch.*UFF or CSV"),
        ("a.dat", bytes(range(256)) * 9, "binary"),
    ],
    ids=range(8),
)
def test_a_file_that_is_not_read_says_what_it_is(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=cause):
        inspect(write(tmp_path / name, content))
    assert inspect(tmp_path)["problem"].str.contains(cause).all()


def test_a_wav_that_only_overstates_its_own_size_is_whole(tmp_path):
    samples = np.random.default_rng(0).integers(-999, 999, (4096, 8), dtype=np.int16)
    wavfile.write(file := io.BytesIO(), 1024, samples)
    whole = file.getvalue()
    curves = read_curves(write(tmp_path / "a.wav", b"RIFF" + len(whole).to_bytes(4, "little") + whole[8:]))
    np.testing.assert_array_equal([curve.y * 2**15 for curve in curves], samples.T)
