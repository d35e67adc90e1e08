"""Counts the torch operators that a trace leaves out."""

import math
from collections import Counter

from numaloc.sources.torch.calls import Call
from numaloc.support.units import format_bytes

_NAMED = 3


class Untraced:
    def __init__(self) -> None:
        self._calls = 0
        self._bytes: Counter[str] = Counter()

    def add(self, call: Call) -> None:
        """Making test data and copying it from the host are not part of the work."""
        if any(each.is_meta for each in call.inputs):
            self._calls += 1
            self._bytes[call.caller or call.name] += call.moved_bytes

    def warning(self, traced_bytes: int) -> str | None:
        total = self._bytes.total()
        if not total:
            return None
        percent = math.floor(1000 * total / (total + traced_bytes)) / 10
        share = f"{percent:g}%" if percent else "under 0.1%"
        most = [f"{name} ({format_bytes(size)})" for name, size in self._bytes.most_common(_NAMED)]
        counted = (
            "1 torch operator was" if self._calls == 1 else f"{self._calls:,} torch operators were"
        )
        return (
            f"{counted} not traced, with {share} of the bytes that were read and written: "
            f"{', '.join(most)}{' and others' * (len(self._bytes) > _NAMED)}"
        )
