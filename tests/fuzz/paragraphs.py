"""Inputs as the text of seeds/ and findings/, which inputs.h describes."""

from collections.abc import Iterable

DIVIDER = b"\n~\n"


def line(part: bytes) -> str:
    text = "".join(chr(byte) if 32 <= byte < 127 and byte != 37 else f"%{byte:02X}" for byte in part)
    if text.startswith("#"):
        text = "%23" + text[1:]
    return (text[:-1] + "%20" if text.endswith(" ") else text) or "%"


def paragraph(parts: Iterable[bytes]) -> str:
    return "".join(line(part) + "\n" for part in parts)
