"""Formats that are known but not read, each with the export to use in its place."""

import re
from typing import NamedTuple

from rnbench.utils.errors import InputError


class _Format(NamedTuple):
    name: str
    suffixes: tuple[str, ...]
    opening: bytes | None  # a pattern for its first bytes, since several of these are also named .dat
    instead: str


_FORMATS = (
    _Format("a HEAD acoustics data file", (".hdf",), rb";\s*; *Copyright.*HEAD acoustics", "UFF or MAT from ArtemiS"),
    _Format("an ASAM ODS (ATFX) file", (".atfx", ".atf"), None, "UFF from the program that wrote it"),
    _Format("an ASAM MDF file", (".mf4", ".mdf"), rb"MDF {5}|UnFinMF ", "its channels as MAT or CSV"),
    _Format("a Dewesoft data file", (".dxd", ".dxz", ".d7d", ".d7z"), None, "MAT or UFF from DewesoftX"),
    _Format("an HP or Agilent SDF file", (".sdf",), rb"B\x00\x00\x0a", "it as UFF or text"),
    _Format("a Sony Wave64 recording", (".w64",), rb"riff\x2e\x91\xcf\x11", "it as WAV"),
    _Format("a Nastran punch file", (".pch",), rb"\$TITLE +=", "the responses as UFF or CSV from a post-processor"),
    _Format("a Testlab project or recording", (".lms", ".ldsf"), None, "UFF, MAT or Excel from Testlab"),
    _Format("a PULSE project or recording", (".pls", ".pti"), None, "UFF, MAT or PULSE ASCII"),
)
SUFFIXES = tuple(suffix for known in _FORMATS for suffix in known.suffixes)


def refuse_known(suffix: str, opening: bytes) -> None:
    """Raise an `InputError` if a file with this lower-case suffix and these first bytes is of such a format."""
    for known in _FORMATS:
        if suffix in known.suffixes or (known.opening and re.match(known.opening, opening)):
            raise InputError(f"It is {known.name}, which is not read. Export {known.instead} instead.")
