"""Decodes the text files that Windows, spreadsheets and acquisition systems write.

The error message mentions the manifest, which is the YAML file in which a user describes the files to import.
"""

import disarm

from rnbench.utils.errors import InputError


def decode(content: bytes, encoding: str | None = None) -> str:
    """Return the text of a file, without a byte-order mark.

    Args:
        content: The bytes of the file.
        encoding: The name of a Python codec. By default, the encoding is detected by chardetng, the detector of
            Firefox. It ignores ASCII, so the numbers of a long table do not outweigh its short header.
    """
    try:
        if encoding:
            return content.decode(encoding).removeprefix("\ufeff")
        text, _had_errors = disarm.decode_to_utf8(content, strict=True)  # With `strict`, an error raises instead.
        return text
    except (UnicodeError, disarm.DisarmError) as error:
        raise InputError(
            f"It is binary, or text in another encoding than {encoding or 'the detected one'}. "
            "Save it as UTF-8, or state its `encoding` in the manifest."
        ) from error
