import pytest
from hypothesis import given
from hypothesis import strategies as st

from numaloc.errors import InputError
from numaloc.trace.model import Operation, Resources
from tests.programs import Access, accesses_of
from tests.sources.logs.nvidia_samples import (
    GLOBAL,
    SHARED,
    addresses_of,
    launch_line,
    load_text,
    record_line,
    steps_of,
)

BANNER = (
    "------------- NVBit (NVidia Binary Instrumentation Tool v1.5.5) Loaded --------------\n"
    "     INSTR_BEGIN = 0 - Beginning of the instruction interval\n"
    "MEMTRACE: STARTING CONTEXT 0x55\n"
    "MEMTRACE: CTX 0x55, Inspecting CUfunction 0x66 name k(float*) at address 0x7f\n"
)


def summary(trace):
    return [(each.id, each.kernel, each.records) for each in trace.dispatches]


@pytest.mark.parametrize(("announced", "carried"), [(None, None), (1, 0), (0, 0)])
def test_each_version_of_the_tool(tmp_path, announced, carried):
    def later(number):
        return None if number is None else number + 1

    name = "void k<3 - 1>(float*)"
    text = (
        BANNER
        + launch_line(announced, name)
        + record_line(carried, [0, GLOBAL, 0, GLOBAL + 16], "LDG.E.64", x=3, slot=41)
        + "Kernel took 3 ms\nCTA count: 4\nprogress... "
        + record_line(carried, [GLOBAL + 64], "STG.E.U8", x=3, slot=7)
        + launch_line(later(announced), "second")
        + record_line(later(carried), opcode="RED.E.ADD.F64")
    )
    trace = load_text(tmp_path, text.replace("\n", "\r\n") + "Test PASSED")
    assert (summary(trace), trace.warnings) == ([(0, name, 2), (1, "second", 1)], ())
    first = trace.dispatches[0]
    assert list(accesses_of(first)) == [
        Access(3, (GLOBAL, GLOBAL + 16), 8, Operation.READ, wave=0, line=0),
        Access(3, (GLOBAL + 64,), 1, Operation.WRITE, wave=1, line=0),
    ]
    assert (first.grid, first.resources) == ((4, 1, 1), Resources(2, 32, 12, 256))
    assert (first.timing_assumed, first.flops) == (True, None)


@pytest.mark.parametrize("excess", [0, 1])
@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("A B 0 1 0", [(0, "A", 2), (1, "B", 1)]),  # records come after later launches
        ("A B 1", [(1, "B", 1)]),  # a launch with no record
        ("A 0 1 C 2", [(0, "A", 1), (1, "unknown", 1), (2, "C", 1)]),
        ("0 B 0 1", [(0, "unknown", 2), (1, "B", 1)]),
        ("C 2", [(2, "C", 1)]),  # the tail of a log
        ("0 1", [(0, "unknown", 1), (1, "unknown", 1)]),
        ("A 0 A 0 0", [(0, "A", 1), (0, "A", 2)]),  # a second run, appended
    ],
)
def test_records_find_their_launch(tmp_path, script, expected, excess):
    text = "".join(
        record_line(int(word)) if word.isdigit() else launch_line("ABC".index(word) + excess, word)
        for word in script.split()
    )
    trace = load_text(tmp_path, text)
    assert summary(trace) == expected
    unnamed = any(name == "unknown" for _, name, _ in expected)
    assert any("no LAUNCH line" in warning for warning in trace.warnings) == unnamed


def test_contexts_are_kept_apart(tmp_path):
    text = launch_line(0, "a", context=1) + launch_line(0, "b", context=2)
    text += record_line(0, context=2) * 2 + record_line(0, context=1)
    assert summary(load_text(tmp_path, text)) == [(0, "a", 1), (0, "b", 2)]


@given(st.lists(st.integers(2**32, 2**56), min_size=1, max_size=32), st.booleans())
def test_addresses_are_read_exactly(tmp_path_factory, addresses, capitals):
    text = record_line(0, addresses)
    if capitals:
        text = text.replace(f"{addresses[0]:016x}", f"{addresses[0]:016X}")
    (dispatch,) = load_text(tmp_path_factory.getbasetemp(), text).dispatches
    assert addresses_of(dispatch) == [tuple(addresses)]


def test_only_global_accesses_are_kept(tmp_path):
    lines = [
        record_line(0, [0x10, 0x14], "LDS.U"),
        record_line(0, [0xFFFDC0], "STL"),
        record_line(0, [0, 0x10], "LDGSTS.E.128"),
        record_line(0, [GLOBAL, GLOBAL + 16], "LDGSTS.E.128"),
        record_line(0, [SHARED + 0x10], "LDGSTS.E.128"),
        record_line(0, [GLOBAL + 32], "LDGSTS.E.128"),
        record_line(0, []),
        record_line(0, [GLOBAL + 48, 2**63]),
        record_line(0, [GLOBAL + 64], "LD.E"),
        record_line(0, [GLOBAL], "UTMALDG.2D"),
    ]
    trace = load_text(tmp_path, launch_line(0) + "".join(lines))
    kept = [(GLOBAL, GLOBAL + 16), (GLOBAL + 32,), (GLOBAL + 48,), (GLOBAL + 64,)]
    assert addresses_of(trace.dispatches[0]) == kept
    assert trace.dispatches[0].dropped_lanes == {"lds": 2, "scratch": 1, "outside": 1}
    for caveat in ("TMA transfers", "outside the address space", "generic LD and ST"):
        assert sum(caveat in warning for warning in trace.warnings) == 1


def test_a_warp_waits_for_its_loads_before_any_store(tmp_path):
    opcodes = ["LDG.E", "LDG.E", "STS", "STS", "LDS", "STG.E"]
    text = "".join(record_line(0, opcode=opcode) for opcode in opcodes)
    steps = steps_of(load_text(tmp_path, text).dispatches[0])
    assert steps[:3] == ["read", "read", "wait 0"]
    assert steps[-1] == "write"


@pytest.mark.parametrize(
    "edit",
    [
        lambda line: line.replace(" - grid", " - SM_id 5 - grid").replace(".E", ".E - pc 144"),
        lambda line: line.replace(" - LDG.E", " - pc 0x90 - LDG.E - Size 4"),
        lambda line: (
            line[: line.index("LDG.E")] + "LDG.E - pc 144 - MREF per thread(lane,data,address) : "
            f"Thread0,0x3f800000,{GLOBAL:#018x} Thread5,0x00000000,{GLOBAL + 20:#018x} \n"
        ),
    ],
)
def test_edited_tools(tmp_path, edit):
    text = launch_line(0) + edit(record_line(0, [GLOBAL, GLOBAL + 20]))
    (dispatch,) = load_text(tmp_path, text, strict=True).dispatches
    assert addresses_of(dispatch) == [(GLOBAL, GLOBAL + 20)]
    assert dispatch.program.columns["sites"]["column"].tolist() == [144]


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (record_line(0)[:-3], "cut short"),
        (record_line(0)[:-21], "cut short"),
        (record_line(0)[:-20] + "\n", "32 addresses"),
        (record_line(0)[:-5] + "\n", "32 addresses"),
        (record_line(0)[:200] + record_line(0), "32 addresses"),
        (record_line(0).replace("7f10", "7g10"), "32 addresses"),
        (record_line(0)[:70] + "\n", "cannot be read"),
        (record_line(0).replace("_id 0", "_id x"), "cannot be read"),
        (record_line(0).replace("\n", "- ") + record_line(0).split(" - ")[-1], "two lists"),
        (record_line(0, x=4), "outside the launch's grid"),
        (launch_line(1)[:90] + "\n", "launch cannot be read"),
    ],
)
def test_a_damaged_line_is_reported_with_its_number(tmp_path, line, reason):
    text = launch_line(0) + record_line(0) + line
    trace = load_text(tmp_path, text)
    assert summary(trace) == [(0, "k(float*)", 1)]
    assert "left out 1 damaged record; line 3: " in trace.warnings[0]
    with pytest.raises(InputError, match=f"trace, line 3: .*{reason}"):
        load_text(tmp_path, text, strict=True)


def test_a_whole_last_record_needs_no_newline(tmp_path):
    assert load_text(tmp_path, record_line(0).rstrip(), strict=True).dispatches[0].records == 1


def test_unselected_addresses_are_not_parsed(tmp_path):
    text = launch_line(1, "a") + record_line(0).replace("7f10", "zzzz")
    text += launch_line(2, "b") + record_line(1)
    for selection in ({"dispatch": 1}, {"kernel": "b"}):
        assert summary(load_text(tmp_path, text, strict=True, **selection)) == [(1, "b", 1)]


def test_output_with_no_record_names_the_cause(tmp_path):
    with pytest.raises(InputError, match="no mem_trace record"):
        load_text(tmp_path, BANNER)
    with pytest.raises(InputError, match=r"no global-memory access in launch 0 \(k"):
        load_text(tmp_path, BANNER + launch_line(1))
