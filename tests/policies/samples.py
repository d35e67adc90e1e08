"""Small traces, and plain-Python answers about their pages."""

from collections import Counter, defaultdict
from functools import cache

import numpy as np
from hypothesis import strategies as st

from numaloc.machines import load_machine
from numaloc.policies.survey import Survey
from numaloc.sharing.operands import with_operands
from numaloc.sources.workloads.registry import workload
from numaloc.trace.model import Operand, Operation, Trace
from numaloc.trace.remaps import Bands, DieChunks, Remap
from tests.programs import Access, accesses_of, dispatch_of

BASE = 1 << 30
PAGE = 4096


@cache
def survey_of(name, machine="mcm4", **parameters):
    return Survey(with_operands(workload(name, **parameters)), load_machine(machine))


def survey_of_accesses(*dispatches, machine="mcm4", grid=None, **fields):
    made = (
        dispatch_of(accesses, grid, id=index + 1, **fields)
        for index, accesses in enumerate(dispatches)
    )
    return Survey(with_operands(Trace(tuple(made))), load_machine(machine))


@st.composite
def scattered_surveys(draw):
    """Two dispatches over two tensors that share a page."""
    access = st.builds(
        Access,
        workgroup=st.integers(0, 11),
        width_bytes=st.just(4),
        wave=st.just(0),
        line=st.just(1),
        addresses=st.builds(
            lambda start, stride, lanes: tuple(
                BASE + 4 * (start + stride * i) for i in range(lanes)
            ),
            st.integers(0, 6000),
            st.sampled_from([1, 1, 16, 200]),
            st.integers(1, 20),
        ),
        operation=st.sampled_from([Operation.READ] * 5 + [Operation.WRITE]),
    )
    dispatches = draw(st.lists(st.lists(access, min_size=1, max_size=25), min_size=1, max_size=2))
    operands = (Operand("X", BASE, 10240), Operand("Y", BASE + 10240, 1 << 16))
    return survey_of_accesses(*dispatches, operands=operands)


def requests_by_page(dispatch, page_bytes):
    """{page: {workgroup index: bytes}}, each record's distinct bytes once."""
    index_of = {each: index for index, each in enumerate(dispatch.workgroup_ids.tolist())}
    pages = defaultdict(Counter)
    for access in accesses_of(dispatch):
        for byte in {lane + i for lane in access.addresses for i in range(access.width_bytes)}:
            pages[byte // page_bytes][index_of[access.workgroup]] += 1
    return pages


def written_pages(trace, page_bytes=PAGE):
    accesses = (access for dispatch in trace.dispatches for access in accesses_of(dispatch))
    writes = (access for access in accesses if access.operation != Operation.READ)
    return {lane // page_bytes for access in writes for lane in access.addresses}


def homes_of(placement, addresses):
    return placement.native().homes(np.array(list(addresses), np.uint64)).tolist()


def queues(survey, schedule, at=0):
    """By die, the linear ids that it runs, in order."""
    ids = survey.trace.dispatches[at].workgroup_ids[schedule.order]
    return [
        ids[schedule.dies[schedule.order] == die].tolist() for die in range(survey.machine.dies)
    ]


_sizes = st.one_of(st.integers(1, 12), st.integers(1, 300))
steps = st.one_of(
    st.builds(DieChunks, st.none() | _sizes, st.sampled_from([1, 1, 2, 3, 8]), st.booleans()),
    st.builds(Bands, _sizes, st.none() | _sizes, st.sampled_from([1, 1, 2, 8])),
)
remaps = st.lists(steps, max_size=3).map(lambda chosen: Remap(tuple(chosen)))
