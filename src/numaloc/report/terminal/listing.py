"""`numaloc list`: a row per kind of launch."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from numaloc.cost.results import DispatchSummary
from numaloc.report.launches import group_launches, list_ids
from numaloc.report.terminal.common import Block, table


def listing_blocks(dispatches: Sequence[DispatchSummary]) -> Iterator[Block]:
    yield table(
        ["dispatch", ">launches", "kernel", "grid", ">workgroups", ">records"],
        (
            [
                list_ids([each.id for each in group]),
                f"{len(group):,}",
                group[0].kernel,
                " x ".join(map(str, group[0].grid)),
                f"{group[0].workgroups:,}",
                f"{group[0].records:,}",
            ]
            for group in group_launches(dispatches, lambda each: replace(each, id=0))
        ),
    )
