"""Bytes to text, in the encodings that Windows, spreadsheets and acquisition systems write."""

from charset_normalizer import from_bytes

from rnbench.errors import InputError


def decode(content: bytes) -> str:
    # Tables of numbers look like noise to the library, hence the threshold. It can rank "µPa" in UTF-8 as Chinese.
    matches = from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252", "gb2312"], threshold=100)
    best = min(matches, key=lambda match: "utf_8" not in match.could_be_from_charset, default=None)
    if best is None:
        raise InputError("It is not text in UTF-8, UTF-16, Windows-1252 or GB2312. Save it as UTF-8.")
    return str(best).removeprefix("\ufeff")
