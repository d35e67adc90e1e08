"""Sizes and counts as people write and read them. KB, MB and GB are powers of 1024."""

import re
from collections.abc import Sequence

from numaloc.errors import InputError

_PREFIXES = ("", "K", "M", "G", "T")


def format_bytes(size_bytes: float) -> str:
    power = 0
    while abs(size_bytes) >= 1024 and power < len(_PREFIXES) - 1:
        size_bytes /= 1024
        power += 1
    digits = f"{size_bytes:.0f}" if abs(size_bytes) >= 100 else f"{size_bytes:.3g}"
    return f"{digits} {_PREFIXES[power]}B"


def format_seconds(seconds: float) -> str:
    units = (("s", 1.0), ("ms", 1e-3), ("us", 1e-6))
    unit, scale = next((each for each in units if seconds >= each[1]), ("ns", 1e-9))
    value = seconds / scale
    return f"{value:.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"


def parse_bytes(text: str) -> int:
    """Read `4096`, `4K`, `4 KB` or `1.5GiB`."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([KMGT]?)(?:I?B)?", text.strip().upper())
    if match is None:
        raise InputError(f"{text!r} is not a size; write it like 256, 4KB or 2MB")
    size_bytes = float(match[1]) * 1024 ** _PREFIXES.index(match[2])
    if size_bytes >= 2**63:
        raise InputError(f"{text[:40]!r} is too large for a size, which must be under 2^63 bytes")
    return int(size_bytes)


def plural(count: int, noun: str) -> str:
    """`1 workgroup`, `1,024 workgroups`, `2 dispatches`."""
    ending = "" if count == 1 else "es" if noun.endswith(("ch", "s")) else "s"
    return f"{count:,} {noun}{ending}"


def in_words(names: Sequence[str]) -> str:
    """`K`, `K and V`, `Q, K and V`."""
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def printable(text: str) -> str:
    """Users' text with control characters spelt out, so that it cannot drive a terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
