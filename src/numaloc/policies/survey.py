"""What policies may ask about a trace on a machine. Nothing is worked out until it is asked for."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import repeat

import numpy as np
from numpy.typing import NDArray

from numaloc._core import Progress, kernels
from numaloc._core.placement import EVERYWHERE
from numaloc.errors import LimitError
from numaloc.machines import Machine
from numaloc.policies.hypergraph import Amounts, Hypergraph, WeightedMap
from numaloc.policies.plan import Placement
from numaloc.sharing.maps import AccessMap, map_operands
from numaloc.support.units import format_bytes
from numaloc.trace.model import Dispatch, Trace
from numaloc.trace.repeats import originals

MAX_PAGES = 1 << 26

Pages = NDArray[np.uint64]

_IDLE_SHARE = 1 / 32


@dataclass(frozen=True, eq=False)
class DispatchSurvey:
    """One dispatch on one machine."""

    dispatch: Dispatch
    machine: Machine
    threads: int | None = None
    weights: Sequence[float] = ()
    _page_graphs: dict[int, Hypergraph] = field(default_factory=dict)

    @cached_property
    def maps(self) -> tuple[AccessMap, ...]:
        return map_operands(self.dispatch, self.threads)

    @property
    def weighted_maps(self) -> list[WeightedMap]:
        return list(zip(self.maps, self.weights or repeat(1.0), strict=False))

    @cached_property
    def work(self) -> Amounts:
        """By workgroup, its number of records."""
        return self.dispatch.program.records_by_workgroup.astype(np.float64)

    @cached_property
    def typical_work(self) -> float:
        """The mean, weighted by work, so that workgroups which exit at once do not lower it."""
        return float(np.square(self.work).sum() / max(self.work.sum(), 1))

    @cached_property
    def is_idle(self) -> NDArray[np.bool_]:
        return self.work < self.typical_work * _IDLE_SHARE

    @cached_property
    def line_graph(self) -> Hypergraph:
        line_bytes = self.machine.line_bytes
        return Hypergraph.build(self.weighted_maps, self.dispatch, line_bytes, list_pages=False)

    def page_graph(self, page_bytes: int) -> Hypergraph:
        if page_bytes not in self._page_graphs:
            self._page_graphs[page_bytes] = Hypergraph.build(
                self.weighted_maps, self.dispatch, page_bytes, list_pages=True
            )
        return self._page_graphs[page_bytes]

    @property
    def lattices(self) -> Counter[tuple[int, int]]:
        return self.line_graph.lattices

    @cached_property
    def columns(self) -> int:
        """Tiles in a row: as the sharing shows, or else the first grid axis longer than one."""
        ranked = [lattice for lattice, _ in self.lattices.most_common()]
        strides = [stride for stride, _ in ranked if stride > 1]
        extents = [extent for extent in self.dispatch.grid if extent > 1]
        stated = extents[:1] if len(extents) > 1 else []
        return [*stated, *strides, *(count for _, count in ranked), 1][0]


@dataclass(frozen=True, eq=False)
class Survey:
    """`trace` must have its operands.

    `weights[dispatch][operand]` is how much each requested byte counts; by default, once.
    """

    trace: Trace
    machine: Machine
    threads: int | None = None
    weights: Sequence[Sequence[float]] = ()

    @cached_property
    def dispatches(self) -> tuple[DispatchSurvey, ...]:
        """Repeats share one."""
        traced = self.trace.dispatches
        firsts = originals(traced)
        surveys = {
            at: DispatchSurvey(
                traced[at], self.machine, self.threads, self.weights[at] if self.weights else ()
            )
            for at in dict.fromkeys(firsts)
        }
        return tuple(surveys[first] for first in firsts)

    @cached_property
    def distinct(self) -> tuple[DispatchSurvey, ...]:
        return tuple(dict.fromkeys(self.dispatches))

    @cached_property
    def operand_names(self) -> list[str]:
        operands = (each for dispatch in self.trace.dispatches for each in dispatch.operands)
        return list(dict.fromkeys(name for each in operands for name in (each.name, *each.aliases)))

    @cached_property
    def footprint_bytes(self) -> int:
        """The distinct bytes that the whole trace touches."""
        maps = (each for surveyed in self.distinct for each in surveyed.maps)
        parts = [each.native.shared_ranges(Progress()) for each in maps]
        if not parts:
            return 0
        ranges = np.concatenate(parts)
        starts, ends = kernels.merge(ranges["start"], ranges["end"], 0)
        return int((ends - starts).sum())

    @cached_property
    def written_maps(self) -> list[AccessMap]:
        maps = (each for surveyed in self.distinct for each in surveyed.maps)
        return [each for each in maps if each.workgroup_extents()["written_bytes"].any()]

    def touched_pages(self, page_bytes: int) -> Pages:
        found = (each.pages(page_bytes) for surveyed in self.distinct for each in surveyed.maps)
        return np.unique(np.concatenate([np.empty(0, np.uint64), *found]))

    def written_pages(self, page_bytes: int) -> Pages:
        """Ascending, with repeats."""
        found = [np.empty(0, np.uint64)]
        for each in self.written_maps:
            demand = each.page_demand(np.zeros(each.dispatch.workgroups), 1, page_bytes)
            found.append(demand.pages[demand.written])
        return np.sort(np.concatenate(found))

    def first_written_replica(self, placement: Placement) -> int | None:
        """The address of a page that is both replicated and written, if there is one."""
        if not placement.has_copies:
            return None
        page_bytes = 1 << int(placement.regions["page_shift"].min())
        pages = self.written_pages(page_bytes)
        clashes = pages[placement.page_homes(pages, page_bytes) == EVERYWHERE]
        return int(clashes[0]) * page_bytes if len(clashes) else None

    def check_page_count(self, page_bytes: int) -> None:
        if self.footprint_bytes > MAX_PAGES * page_bytes:
            raise LimitError(
                f"{self.trace.source} touches {format_bytes(self.footprint_bytes)}, which is over "
                f"{MAX_PAGES:,} pages of {format_bytes(page_bytes)}; "
                "use larger pages, or select fewer dispatches"
            )

    def hardware_placement(self) -> Placement:
        machine = self.machine
        return Placement.interleaved(
            machine.partitions, machine.interleave_bytes, machine.interleave_hashed
        )
