"""The sweep's answers against sets of single bytes."""

from collections import Counter, defaultdict

import numpy as np
import psutil
from hypothesis import given
from hypothesis import strategies as st

from numaloc.policies.plan import Placement
from numaloc.sharing.handoffs import Exchange, WriteHistory
from numaloc.sharing.maps import ChunkRule, map_operands
from numaloc.sharing.operand_study import study_operand
from numaloc.sharing.operands import with_operands
from numaloc.trace.builder import TraceBuilder
from numaloc.trace.model import Operand, Operation, Trace
from tests.programs import Access, dispatch_of

BASE = 1 << 32
GRID = (2, 3, 2)


@st.composite
def accesses(draw):
    """A few sites in a loop. Workgroups often repeat one pattern, so that classes arise.

    Sites may drift apart, which gives different patterns the same parts.
    """
    sites = draw(
        st.lists(
            st.tuples(
                st.sampled_from([(0,), (0, 4, 8, 12), (0, 0, 40, 80), (30, 20, 10), (7, 300, 2)]),
                st.sampled_from([1, 4, 16]),
                st.sampled_from(list(Operation)),
                st.sampled_from(
                    [(0,) * 5, (0, 16, 32, 48, 64), (64, 48, 32, 16, 0), (0, 9, 90, 3, 5)]
                ),
            ),
            min_size=1,
            max_size=3,
        )
    )
    return [
        Access(
            workgroup,
            tuple(BASE + origin + drift * line + steps[trip] + at for at in lanes),
            width,
            op,
            0,
            line,
        )
        for workgroup in sorted(draw(st.sets(st.integers(0, 11), min_size=1, max_size=6)))
        for origin, drift, trips in [
            draw(st.tuples(*map(st.sampled_from, ([0, 0, 24, 200], [0, 0, 3, 150], [1, 5]))))
        ]
        for trip in range(trips)
        for line, (lanes, width, op, steps) in enumerate(sites, 1)
    ]


def bytes_of(access):
    return {byte for at in access.addresses for byte in range(at, at + access.width_bytes)}


def maps_of(records, rule=None):
    """One operand is known, and cuts through records; the bytes around it are inferred."""
    dispatch = dispatch_of(records, GRID, operands=(Operand("known", BASE + 22, 190),))
    return map_operands(with_operands(Trace((dispatch,))).dispatches[0], rule=rule)


def sharers_by_byte(records, operand=None, direction=Operation.ATOMIC):
    sharers = defaultdict(set)
    for access in records:
        for byte in bytes_of(access) if access.operation & direction else ():
            if operand is None or operand.base <= byte < operand.end:
                sharers[byte].add(access.workgroup)
    return sharers


@given(accesses())
def test_footprints(records):
    maps = maps_of(records)
    assert sum(each.sharing().touched_bytes for each in maps) == len(sharers_by_byte(records))
    for each in maps:
        sharing = each.sharing()
        assert sharing.histogram == Counter(
            map(len, sharers_by_byte(records, each.operand).values())
        )
        for found, direction in (
            (sharing.reads, Operation.READ),
            (sharing.writes, Operation.WRITE),
        ):
            sharers = sharers_by_byte(records, each.operand, direction).values()
            sizes = Counter(workgroup for group in sharers for workgroup in group).values()
            assert found.sharing_histogram == Counter(map(len, sharers))
            assert (found.per_wg_min, found.per_wg_max, found.num_wgs) == (
                min(sizes, default=0),
                max(sizes, default=0),
                len(sizes),
            )


def studied(access, work):
    partitions = access.dispatch.workgroup_ids % 4
    placement = Placement.interleaved(4, 4, False).native()
    return study_operand(access, access, work, partitions, placement)


@given(accesses())
def test_subgroups(records):
    for each in maps_of(records):
        ids = each.dispatch.workgroup_ids
        _, found, table, _ = studied(each, work=ids * ids)
        sharers = sharers_by_byte(records, each.operand).values()
        expected = Counter(tuple(sorted(group)) for group in sharers if len(group) > 1)
        assert dict(zip(found.members, found.size_bytes, strict=True)) == expected
        assert found.partitions == tuple(len({id % 4 for id in group}) for group in found.members)
        rows = table[["axes", "work", "first_byte"]].tolist()
        order = [(-size, row[2]) for size, row in zip(found.size_bytes, rows, strict=True)]
        assert order == sorted(order)
        for group, (mask, work, _) in zip(found.members, rows, strict=True):
            assert work == sum(id * id for id in group)
            places = np.unravel_index(group, GRID, order="F")
            assert mask == sum((len(set(places[axis])) > 1) << axis for axis in range(3))


@given(accesses(), st.sampled_from([1, 2, 3, 4]), st.sampled_from([4, 64]), st.booleans())
def test_locality_and_pages(records, partitions, page_bytes, hashed):
    placement = Placement.interleaved(partitions, page_bytes, hashed).native()
    for each in maps_of(records):
        requests = [
            (byte, access.workgroup)
            for access in records
            for byte in bytes_of(access)
            if each.operand.base <= byte < each.operand.end
        ]
        ids = each.dispatch.workgroup_ids
        found = each.locality(ids % partitions, placement)
        addresses, workgroups = np.transpose(requests)
        homes = placement.homes(addresses) if hashed else addresses // page_bytes % partitions
        assert found.requested == len(requests)
        assert found.local == np.count_nonzero(homes == workgroups % partitions)
        for size in (64, 128, 4096):
            demand = defaultdict(lambda: [0] * partitions)
            for byte, workgroup in requests:
                demand[byte // size][workgroup % partitions] += 1
            assert found.pinned[size] == sum(map(max, demand.values()))
            table = each.page_demand(ids % partitions, partitions, size)
            rows = zip(table.pages.tolist(), table.requested_bytes.tolist(), strict=True)
            assert dict(rows) == demand
        last_first = each.first_toucher(100 - ids, 64)
        for page, workgroup in last_first.tolist():
            assert ids[workgroup] == workgroups[addresses // 64 == page].max()


aligned_blocks = st.tuples(
    st.integers(0, 11), st.sampled_from([4, 64, 128, 1024, 4096]), st.integers(0, 8)
)


@given(st.lists(aligned_blocks, min_size=1, max_size=12), st.sampled_from([3, 4, 8]))
def test_pinning_where_ranges_are_whole_pages_of_some_sizes(blocks, partitions):
    records = [Access(id, (BASE + width * index,), width) for id, width, index in blocks]
    whole = Operand("whole", BASE, 1 << 16)
    (found,) = map_operands(dispatch_of(records, GRID, operands=(whole,)))
    requests = np.zeros((partitions, whole.size_bytes), np.int64)
    for id, width, index in blocks:
        requests[id % partitions, width * index : width * (index + 1)] += 1
    placement = Placement.interleaved(partitions, 256, False).native()
    pinned = found.locality(found.dispatch.workgroup_ids % partitions, placement).pinned
    for size in pinned:
        by_page = requests.reshape(partitions, -1, min(size, whole.size_bytes)).sum(axis=2)
        assert pinned[size] == by_page.max(axis=0).sum()


def test_a_sliding_window_over_many_access_classes():
    """Word w is read by workgroups w - 2 to w, as far as those exist."""
    count, builder = 40_000, TraceBuilder()
    ids = np.arange(count, dtype=np.uint64)
    builder.add(BASE + 4 * (ids[:, None] + np.arange(3, dtype=np.uint64)), x=ids, width_bytes=4)
    (found,) = map_operands(with_operands(builder.build()).dispatches[0])
    assert found.sharing().histogram == {1: 8, 2: 8, 3: 4 * (count - 2)}
    _, subgroups, table, locality = studied(found, work=np.ones_like(ids))
    assert np.array_equal(table["first_byte"], BASE + 4 * (ids + 1))
    sharers = [2, *[3] * (count - 2), 2]
    for column in ("workgroups", "work", "partitions"):
        assert table[column].tolist() == sharers
    assert subgroups.members == ((0, 1), *((at, at + 1, at + 2) for at in range(255)))
    # A word's home is that of its last reader, which only the last two words lack.
    assert (locality.requested, locality.local) == (12 * count, 4 * count)


@given(st.lists(accesses(), min_size=2, max_size=3))
def test_handoffs_follow_the_last_writers(launches):
    history, writers, ids = WriteHistory(), {}, []
    for index, records in enumerate(launches):
        maps = maps_of(records)
        ids.append(maps[0].dispatch.workgroup_ids.tolist())
        found = Counter()
        for _, handoff in history.advance(list(map(Exchange, maps))):
            earlier = handoff.producer_dispatch
            for producer, consumer, size_bytes in handoff.workgroup_pairs(1000).tolist():
                found[earlier, ids[earlier][producer], ids[index][consumer]] += size_bytes
        assert found == Counter(
            (writers[byte][0], producer, consumer)
            for byte, consumers in sharers_by_byte(records, None, Operation.READ).items()
            if byte in writers
            for producer in writers[byte][1]
            for consumer in consumers
        )
        written = sharers_by_byte(records, None, Operation.WRITE)
        writers |= {byte: (index, group) for byte, group in written.items()}


def test_the_studys_extent_and_a_gap_cover_untouched_bytes():
    records = [Access(0, (BASE + 32 + row, BASE + 40 + row)) for row in (0, 32, 64)]

    def footprint(rule):
        return sum(each.sharing().touched_bytes for each in maps_of(records, rule))

    assert footprint(ChunkRule()) == 6 * 4
    assert footprint(ChunkRule(gap_bytes=4)) == 3 * 12
    assert footprint(ChunkRule("stride")) == 64 + 8 + 32


def test_one_heavy_workgroup_does_not_foretell_the_size_of_a_map():
    ranges, builder = 1 << 20, TraceBuilder()
    builder.add(BASE + 16 * np.arange(ranges).reshape(-1, 64), x=0, width_bytes=4)
    builder.add(BASE + 16 * np.arange(1, 200)[:, None], x=np.arange(1, 200), width_bytes=4)
    (dispatch,) = builder.build(operands=[Operand("x", BASE, 16 * ranges)]).dispatches
    before_bytes = psutil.Process().memory_info().vms
    (access,) = map_operands(dispatch)
    # Two edges of 16 bytes for each range, and room for the passes that make them.
    assert psutil.Process().memory_info().vms - before_bytes < 20 * 32 * ranges
    assert access.sharing().histogram == {1: 4 * (ranges - 199), 2: 4 * 199}
