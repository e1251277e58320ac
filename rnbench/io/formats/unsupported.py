"""Recognises measurement formats that cannot be read, in order to tell the user what to export instead."""

import re
from typing import NamedTuple

from rnbench.utils.errors import InputError


class _Format(NamedTuple):
    """A format that is not read.

    Attributes:
        description: What a message calls a file of this format.
        suffixes: Its usual suffixes, in lower case.
        alternative: The words that complete the advice "Export ... instead".
        signature: A pattern for its first bytes, because files of several formats are also named .dat.
    """

    description: str
    suffixes: tuple[str, ...]
    alternative: str
    signature: bytes | None = None


# Matches the comment lines that start a HEAD file, such as ";\n; Copyright 1999 HEAD acoustics".
_HEAD_SIGNATURE = rb";\s*; *Copyright.*HEAD acoustics"
# Matches "MDF" with five spaces, and the "UnFinMF " of a file that was not finalised.
_MDF_SIGNATURE = rb"MDF {5}|UnFinMF "
# Matches "$TITLE   =".
_PUNCH_SIGNATURE = rb"\$TITLE +="

_FORMATS = (
    _Format("a HEAD acoustics data file", (".hdf",), "UFF or MAT from ArtemiS", _HEAD_SIGNATURE),
    _Format("an ASAM ODS (ATFX) file", (".atfx", ".atf"), "UFF from the program that wrote it"),
    _Format("an ASAM MDF file", (".mf4", ".mdf"), "its channels as MAT or CSV", _MDF_SIGNATURE),
    _Format("a Dewesoft data file", (".dxd", ".dxz", ".d7d", ".d7z"), "MAT or UFF from DewesoftX"),
    _Format("an HP or Agilent SDF file", (".sdf",), "it as UFF or text", rb"B\x00\x00\x0a"),
    _Format("a Sony Wave64 recording", (".w64",), "it as WAV", rb"riff\x2e\x91\xcf\x11"),
    _Format("a Nastran punch file", (".pch",), "the responses as UFF or CSV from a post-processor", _PUNCH_SIGNATURE),
    _Format("a Testlab project or recording", (".lms", ".ldsf"), "UFF, MAT or Excel from Testlab"),
    _Format("a PULSE project or recording", (".pls", ".pti"), "UFF, MAT or PULSE ASCII"),
)
SUFFIXES = tuple(suffix for file_format in _FORMATS for suffix in file_format.suffixes)


def refuse_unsupported_format(suffix: str, first_bytes: bytes) -> None:
    """Raise an `InputError` if a file's lower-case suffix or its first bytes show a format that is not read."""
    for file_format in _FORMATS:
        has_signature = file_format.signature and re.match(file_format.signature, first_bytes)
        if suffix in file_format.suffixes or has_signature:
            raise InputError(
                f"It is {file_format.description}, which is not read. Export {file_format.alternative} instead."
            )
