"""What is worked out from a log's records: global lanes, phantoms, widths, identity, reruns."""

import math
import random
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

import numaloc
from numaloc._core.trace import UNKNOWN_DIE
from tests.sources.logs.omniprobe_samples import (
    BASE,
    expected_records,
    lanes,
    load_records,
    record,
    records,
    records_of,
)

GB = 1 << 30
PHANTOM = BASE - 2 * GB
LDS, SCRATCH = 1 << 48, 1 << 49


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("logs")
    return lambda written, **options: load_records(folder, written, **options)


def widths(dispatch):
    sites = dispatch.program.columns["sites"]
    return {
        site[:3]: site[3] for site in sites[["line", "column", "operation", "width_bytes"]].tolist()
    }


def test_lanes_are_filtered_one_by_one_and_counted_by_reason(read):
    edges = [2**32 - 1, 2**32, 2**47 - 16, 2**47]
    trace = read(
        [
            record([LDS + 4, BASE, SCRATCH, 0, BASE + 8, 2**64 - 1]),
            record(edges, line=11),
            record(lanes(LDS), x=9, wave_num=3),
        ]
    )
    [dispatch] = trace.dispatches
    kept = [record([BASE, BASE + 8]), record(edges[1:3], line=11)]
    assert records_of(trace) == expected_records(kept)
    assert dispatch.dropped_lanes == {"lds": 65, "scratch": 1, "below_4gb": 2, "outside": 2}
    assert (dispatch.grid, dispatch.workgroups, dispatch.resources.waves) == ((1, 1, 1), 1, 4)
    assert "below 4 GB" in trace.warnings[0]


def test_a_repeated_shape_is_filtered_where_it_leaves_global_memory(read):
    trace = read([record(lanes(BASE, 4)), record(lanes(2**47 - 8, 4)), record(lanes(LDS, 4))])
    kept = [record(lanes(BASE, 4)), record(lanes(2**47 - 8, 2))]
    assert records_of(trace) == expected_records(kept)


def test_dispatches_with_no_global_access(read):
    local = record(lanes(LDS), dispatch_id=8)
    trace = read([record([BASE]), local])
    assert [dispatch.id for dispatch in trace.dispatches] == [3]
    assert "dispatch 8: left out" in trace.warnings[0]
    with pytest.raises(numaloc.InputError, match=r"no access to global memory.*64 lds"):
        read([local])


def masked(real, base, count=64):
    """(the lanes as logged, the real ones)"""
    return real + [base - 2 * GB] * (count - len(real)), real


PHANTOM_CASES = {
    "a masked tail": [masked(lanes(BASE + 256 * n, 40), BASE) for n in range(4)],
    "one masked lane": [masked(lanes(BASE, 63), BASE)],
    "one real lane": [masked([BASE + 64], BASE)],
    "a masked head": [([PHANTOM] * 3 + lanes(BASE + 12, 5), lanes(BASE + 12, 5))],
    "whole records": [masked(lanes(BASE + 256 * n), BASE) for n in range(3)] + [masked([], BASE)],
    "a masked scalar": [masked([BASE + 4 * n] * 64, BASE) for n in range(3)] + [masked([], BASE)],
    "a moving base": [masked(lanes(BASE + 512 * n, 40), BASE + 512 * n) for n in range(5)],
    "a moving base that overshoots": [
        masked(lanes(BASE + 256 * n, 64 * (n < 4)), BASE + 256 * n) for n in range(7)
    ],
    "pages far into a cache": [masked(lanes(BASE + GB * n // 8, 9), BASE) for n in (3, 14, 7)],
    "two tensors at one site": [
        masked(lanes(base + 256, count), base) for base in (BASE, BASE + 5 * GB) for count in (9, 0)
    ],
}


@pytest.mark.parametrize("case", PHANTOM_CASES)
def test_phantom_lanes_are_dropped(read, case):
    pairs = PHANTOM_CASES[case]
    trace = read([record(logged, x) for x, (logged, _) in enumerate(pairs)])
    real = [record(kept, x) for x, (_, kept) in enumerate(pairs) if kept]
    assert records_of(trace) == expected_records(real)
    [dispatch] = trace.dispatches
    assert dispatch.dropped_lanes == {"phantom": sum(len(a) - len(b) for a, b in pairs)}
    assert (dispatch.workgroups, trace.warnings) == (len(real), ())
    assert widths(dispatch) == widths(read(real).dispatches[0])


def test_a_site_that_is_masked_throughout_is_known_by_another(read):
    logged, real = masked(lanes(BASE, 8), BASE)
    trace = read([record(logged), record([PHANTOM] * 64, line=11)])
    assert records_of(trace) == expected_records([record(real)])
    assert len(widths(trace.dispatches[0])) == 1


def gathers(lane_count, records_count, span):
    rng = random.Random(lane_count)
    return [
        [BASE + 16 * rng.randrange(span // 16) for _ in range(lane_count)]
        for _ in range(records_count)
    ]


REAL_CASES = {
    "two tensors in one record": [lanes(PHANTOM, 32) + lanes(BASE, 32)],
    "two tensors at one site": [lanes(PHANTOM), lanes(BASE)],
    "scalars of two tensors": [[base + 4 * n] * 64 for base in (PHANTOM, BASE) for n in range(4)],
    "a scalar 3 GB below": [[BASE - 3 * GB] * 64, lanes(BASE)],
    "a scalar just under 2 GB below": [[PHANTOM + 4096] * 32 + lanes(BASE, 32)],
    "a scalar 8 GB below in one record": [[BASE - 8 * GB] * 32 + lanes(BASE, 32)],
    "a lane stride of 2 GB": [lanes(BASE + 4 * n, 4, 2 * GB) for n in range(3)],
    "scalars at a stride of 1 GB": [[BASE + n * GB] * 64 for n in range(6)],
    "scalars all over a huge table": gathers(1, 3000, 8 * GB),
    "pairs from a huge table": gathers(2, 500, 3 * GB),
    "gathers from a huge table": gathers(64, 20, 5 * GB),
}


@pytest.mark.parametrize("case", REAL_CASES)
def test_real_lanes_far_apart_are_kept(read, case):
    written = [record(addresses, x) for x, addresses in enumerate(REAL_CASES[case])]
    trace = read(written)
    assert records_of(trace) == expected_records(written)
    assert trace.warnings == ()


def test_a_scalar_at_its_own_site_is_real_even_2_gb_below_a_tensor(read):
    written = [record([PHANTOM] * 64), record(lanes(BASE), line=11)]
    assert records_of(read(written)) == expected_records(written)


def test_a_doubtful_phantom_is_kept_with_a_warning(read):
    written = [record([BASE - 3 * GB] * 32 + lanes(BASE, 32))]
    trace = read(written)
    assert records_of(trace) == expected_records(written)
    assert "phantom" in trace.warnings[0]


@pytest.mark.parametrize("lane_count", [1, 2, 3])
def test_a_sparse_gather_loses_no_lane_without_a_word(read, lane_count):
    table = [numaloc.Operand("table", BASE, 4 * GB)]
    for seed in range(30):
        rng = random.Random(seed)
        rows = [[BASE + 4 * rng.randrange(GB) for _ in range(lane_count)] for _ in range(4)]
        written = [record(addresses, x) for x, addresses in enumerate(rows)]
        named, unnamed = read(written, operands=table), read(written)
        assert (records_of(named), named.warnings) == (expected_records(written), ())
        assert records_of(unnamed) == expected_records(written) or unnamed.warnings


@pytest.mark.parametrize("logged", [[PHANTOM, BASE], [PHANTOM] * 9 + lanes(BASE + GB // 8, 9)])
def test_dropping_on_little_evidence_is_a_warning(read, logged):
    trace = read([record(logged)])
    assert trace.dispatches[0].dropped_lanes == {"phantom": logged.count(PHANTOM)}
    assert "name that tensor" in trace.warnings[0]


@pytest.mark.parametrize(("address", "doubts"), [(PHANTOM, 1), (1 << 20, 0), (1 << 47, 0)])
def test_a_lane_inside_a_named_operand_is_never_dropped(read, address, doubts):
    logged = [address] * 32 + lanes(BASE, 32)
    builder = numaloc.TraceBuilder(filter_lanes=True)
    builder.add([logged], x=0)
    for make in (builder.build, lambda **options: read([record(logged)], **options)):
        assert sum(make().dispatches[0].dropped_lanes.values()) == 32
        assert len(make().warnings) == 1 - doubts
        trace = make(operands=[numaloc.Operand("low", address, 4)])
        assert (trace.dispatches[0].dropped_lanes, len(trace.warnings)) == ({}, doubts)


def plain_width(site_records):
    gaps = [b - a for addresses in site_records for a, b in pairwise(sorted(set(addresses)))]
    common = math.gcd(*(address for addresses in site_records for address in addresses))
    return min(*gaps, common & -common, 16 if gaps else 4)


@given(records(), st.sampled_from([1, 2, 8, 64]))
def test_widths_follow_the_definition(read, written, alignment):
    by_site = {}
    for fields in written:
        fields.update(dispatch_id=3, kernel_name="k")
        fields["addresses"] = [at - at % alignment for at in fields["addresses"]]
        site = fields["dwarf_line"], 7, 1 + (fields["op_type"] == "write")
        by_site.setdefault(site, []).append(fields["addresses"])
    [dispatch] = read(written).dispatches
    assert widths(dispatch) == {site: plain_width(each) for site, each in by_site.items()}
    assert dispatch.program.columns["sites"]["width_inferred"].all()


SITES = [
    record(lanes(BASE, 8, 16), line=line, dwarf_column=column)
    for line, column in [(10, 1), (10, 2), (11, 1)]
]


@pytest.mark.parametrize(
    ("width", "stated"),
    [
        (4, [4, 4, 4]),
        ("10=2", [2, 2, None]),
        (["10:2=12", "10=2", "8"], [2, 12, 8]),
        ("10:1=1, 11=32", [1, None, 32]),
        ({11: 4, "10:2": 8}, [None, 8, 4]),
    ],
)
def test_stated_widths_win_and_the_narrowest_rule_first(read, width, stated):
    sites = read(SITES, width=width).dispatches[0].program.columns["sites"]
    assert sites["width_bytes"].tolist() == [each or 16 for each in stated]
    assert sites["width_inferred"].tolist() == [each is None for each in stated]


@pytest.mark.parametrize(
    ("width", "message"),
    [(0, "not a width"), ("10=", "not a width"), (5000, "1 to 4096"), ("9=4", "are 10:1, 10:2")],
)
def test_wrong_widths(read, width, message):
    with pytest.raises(numaloc.InputError, match=message):
        read(SITES, width=width)


def test_dispatches_are_told_apart_by_id_and_name_and_come_in_order_of_id(read):
    launches = [(9, "b"), (2, "a"), (9, "c"), (9, "b")]
    trace = read([record([BASE], dispatch_id=id, kernel_name=name) for id, name in launches])
    found = [(each.id, each.kernel, each.records) for each in trace.dispatches]
    assert found == [(2, "a", 1), (9, "b", 2), (9, "c", 1)]
    [warning] = trace.warnings
    assert "dispatch 9: one id names several kernels" in warning


def test_the_grid_and_the_observed_dies(read):
    [dispatch] = read([record([BASE], 5, block_idx_z=2), record([BASE], 1)]).dispatches
    assert (dispatch.grid, dispatch.timing_assumed) == ((6, 1, 3), True)
    assert dispatch.program.columns["streams"]["observed_die"].tolist() == [1, 5]
    [blind] = read([record([BASE], x, xcc_id=0) for x in range(2)]).dispatches
    assert blind.program.columns["streams"]["observed_die"].tolist() == [UNKNOWN_DIE] * 2


def run(start, workgroups=range(4), **fields):
    return [
        record([BASE + 4 * step], x, line=10 + step % 2, timestamp=start + step, **fields)
        for step in range(6)
        for x in workgroups
    ]


@pytest.mark.parametrize("second", [run(100), run(10**6), run(200, cu_id=9)])
def test_an_appended_run_is_noticed(read, second):
    [warning] = read(run(100) + second).warnings
    assert "two runs" in warning


def test_a_loop_or_a_pre_empted_wave_is_not_a_second_run(read):
    assert read(run(100) + run(200)).warnings == ()
    assert read(run(100) + run(200, [1], cu_id=9)).warnings == ()


def test_waves_that_stall_on_the_tracer_are_not_a_second_run(read):
    stalled = [fields | {"timestamp": fields["timestamp"] << 32} for fields in run(100)]
    assert read(stalled).warnings == ()


def test_wrapped_block_indices_are_noticed(read):
    full = run(100, [0, 1]) + run(200, [65534, 65535])
    assert read(full).warnings == ()
    [warning] = read(full + run(300, [0])).warnings
    assert "block_idx_x seems to have wrapped" in warning
