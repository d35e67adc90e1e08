"""Quantities as reports show them: rounded in view, and exact on hover."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from numaloc.support.units import format_bytes, format_seconds, plural

_PREFIXES = ("", "k", "M", "G", "T", "P")
_MAX_LISTED_IDS = 4
_MAX_NAME_CHARACTERS = 40


@dataclass(frozen=True)
class Cell:
    """A page shows `tip` on hover, its first line in bold, and `share` as a small bar."""

    text: str
    tip: str = ""
    share: float | None = None

    def __str__(self) -> str:
        return self.text


Format = Callable[[Any], Cell]


def size(size_bytes: float) -> Cell:
    return Cell(format_bytes(size_bytes), plural(round(size_bytes), "byte"))


def duration(seconds: float) -> Cell:
    return Cell(format_seconds(seconds) if seconds else "0", f"{seconds:.6g} s")


def percent(share: float) -> Cell:
    return Cell(f"{share:.0%}", f"{share:.2%}")


def times(ratio: float) -> Cell:
    return Cell(f"{ratio:.2g}x" if 0 < ratio < 0.1 else f"{ratio:.2f}x", f"{ratio:.4f}")


def count(value: float) -> Cell:
    return Cell(f"{value:,}")


def number(value: float) -> Cell:
    """Three digits, with no exponent on a large value."""
    return Cell(f"{value:,.0f}" if value >= 100 else f"{value:.3g}", f"{value:,.6g}")


def bandwidth(bytes_per_second: float) -> Cell:
    return _rate(bytes_per_second, "B/s")


def flop_rate(flops_per_second: float) -> Cell:
    return _rate(flops_per_second, "FLOP/s")


def _rate(value: float, unit: str) -> Cell:
    """In powers of 1000, as data sheets give rates."""
    power = sum(value >= 1000**each for each in range(1, len(_PREFIXES)))
    return Cell(f"{number(value / 1000**power)} {_PREFIXES[power]}{unit}", f"{value:,.0f} {unit}")


def short_name(name: str) -> Cell:
    """Both ends stay, since instances of one template differ at the end."""
    if len(name) <= _MAX_NAME_CHARACTERS:
        return Cell(name, name)
    tail = _MAX_NAME_CHARACTERS // 3
    return Cell(f"{name[: _MAX_NAME_CHARACTERS - tail - 3]}...{name[-tail:]}", name)


def extents(lengths: Sequence[int]) -> str:
    return " x ".join(map(str, lengths))


def list_ids(ids: Sequence[int]) -> str:
    """`1, 2, 3`, or `1, 2, 3 ... 900`."""
    if len(ids) <= _MAX_LISTED_IDS:
        return ", ".join(map(str, ids))
    return f"{', '.join(map(str, ids[: _MAX_LISTED_IDS - 1]))} ... {ids[-1]}"
