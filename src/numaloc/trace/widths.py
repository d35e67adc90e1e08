"""Access widths that a user states, in place of the inferred or recorded ones."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from numbers import Integral

import numpy as np
from numpy.typing import NDArray

from numaloc._core.trace import Program
from numaloc.errors import InputError
from numaloc.trace.model import Dispatch, Trace

MAX_WIDTH_BYTES = 4096

Widths = int | str | Iterable[int | str] | Mapping[int | str, int]


@dataclass(frozen=True)
class WidthRule:
    """None matches any line or column."""

    line: int | None
    column: int | None
    width_bytes: int

    def matches(self, sites: NDArray[np.void]) -> NDArray[np.bool_]:
        matched = np.ones(len(sites), bool)
        for name, wanted in (("line", self.line), ("column", self.column)):
            if wanted is not None:
                matched &= sites[name] == wanted
        return matched


def parse_widths(widths: Widths) -> list[WidthRule]:
    """The rules from the widest to the narrowest, so that a later one wins."""
    if isinstance(widths, Mapping):
        texts = [f"{site}={width}" for site, width in widths.items()]
    elif isinstance(widths, Iterable) and not isinstance(widths, str | Integral):
        texts = [str(width) for width in widths]
    else:
        texts = [str(widths)]
    rules = [_parse_rule(part) for text in texts for part in text.split(",")]
    return sorted(rules, key=lambda rule: (rule.line is not None, rule.column is not None))


def _parse_rule(text: str) -> WidthRule:
    match = re.fullmatch(r"(?:(\d{1,10})(?::(\d{1,10}))?=)?(\d{1,10})", text.replace(" ", ""))
    if match is None or not 1 <= int(match[3]) <= MAX_WIDTH_BYTES:
        raise InputError(
            f"{text!r} is not a width; write BYTES, LINE=BYTES or LINE:COLUMN=BYTES, "
            f"with 1 to {MAX_WIDTH_BYTES} bytes"
        )
    line, column = (None if part is None else int(part) for part in match.groups()[:2])
    return WidthRule(line, column, int(match[3]))


def with_widths(trace: Trace, rules: list[WidthRule]) -> Trace:
    if not rules or not trace.dispatches:
        return trace
    sites = np.concatenate([each.program.columns["sites"] for each in trace.dispatches])
    for rule in rules:
        if rule.line is not None and not rule.matches(sites).any():
            known = sorted(set(sites[["line", "column"]].tolist()))
            listed = ", ".join(f"{line}:{column}" for line, column in known[:20])
            wanted = f"{rule.line}" + (f":{rule.column}" if rule.column is not None else "")
            raise InputError(
                f"a width is given for {wanted}, where {trace.source} has no access; "
                f"its sites are {listed}{' and more' * (len(known) > 20)}"
            )
    return replace(trace, dispatches=tuple(_restated(each, rules) for each in trace.dispatches))


def _restated(dispatch: Dispatch, rules: list[WidthRule]) -> Dispatch:
    columns = dispatch.program.columns
    sites = columns["sites"].copy()
    for rule in rules:
        matched = rule.matches(sites)
        sites["width_bytes"][matched] = rule.width_bytes
        sites["width_inferred"][matched] = False
    return replace(dispatch, program=Program(dispatch.grid, columns | {"sites": sites}))
