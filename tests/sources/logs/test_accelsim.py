"""Accel-Sim's kernel files: their forms, their opcodes and their damage."""

import codecs
import lzma

import pytest
from hypothesis import given
from hypothesis import strategies as st

from numaloc.errors import InputError
from numaloc.trace.model import Operation, Resources
from tests.programs import Access, accesses_of
from tests.sources.logs.nvidia_samples import (
    EXIT,
    GLOBAL,
    LOCAL,
    SHARED,
    addresses_of,
    block_text,
    header,
    load_text,
    memory,
    one_warp,
    packed_addresses,
    tracez,
    with_pcs,
)

LOAD = memory("LDG.E", dst="1 R4")
BLOCKS = [(0, 0, 0), (0, 1, 0)]
TAILS = {"1.2": "", "3": "", "4": " 0", "5": " -1 7", "6": " 0 0 Val 1 0000000a"}


def lanes_of(block, warp):
    return tuple(GLOBAL + 4096 * block[1] + 256 * warp + offset for offset in (64, 0, 8))


def warp_lines(block, warp, prefix="", tail=""):
    lines = [
        "ffffffff 1 UR4 S2UR 0 0",
        "00000000 1 R4 LDG.E 1 R2 4 1 0x0 0",
        "ffffffff 1 R24 HGMMA.64x8x16.F32 2 UR4 R24 1 0",
        memory("LDG.E.64", lanes_of(block, warp), dst="1 R4"),
        EXIT,
    ]
    return [f"{prefix}{line}{tail}" for line in with_pcs(lines)]


def expected_accesses(line=0):
    return [
        Access(block[1], lanes_of(block, warp), 8, Operation.READ, warp, line)
        for block in BLOCKS
        for warp in range(2)
    ]


def sample_header(**fields):
    return header(7, "_Z1kPf", (1, 2, 1), threads=33, **fields)


def grouped_sample():
    return sample_header() + "".join(
        block_text(block, [warp_lines(block, warp) for warp in range(2)]) for block in BLOCKS
    )


@pytest.mark.parametrize("lineinfo", [None, 0, 1])
@pytest.mark.parametrize("version", TAILS)
def test_grouped_files_of_every_version(tmp_path, version, lineinfo):
    def lines(block, warp):
        prefix = "{} {} {} {} ".format(*block, warp) * (version == "1.2") + "42 " * (lineinfo == 1)
        return warp_lines(block, warp, prefix, TAILS[version])

    text = sample_header(version=version, lineinfo=lineinfo) + "".join(
        block_text(block, [lines(block, 0), lines(block, 1)], version >= "5") for block in BLOCKS
    )
    trace = load_text(tmp_path, text, strict=True)
    (dispatch,) = trace.dispatches
    assert list(accesses_of(dispatch)) == expected_accesses(42 if lineinfo else 0)
    assert (dispatch.id, dispatch.kernel, dispatch.grid) == (7, "_Z1kPf", (1, 2, 1))
    assert dispatch.resources == Resources(2, 32, 40, 2048)
    assert dispatch.program.columns["sites"]["column"].tolist() == [0x30]
    assert (dispatch.timing_assumed, trace.warnings) == (False, ())


@pytest.mark.parametrize("lineinfo", [0, 1])
@pytest.mark.parametrize("extra_words", [0, 2, 7, 9])
def test_raw_files_interleave_warps_after_any_prefix(tmp_path, extra_words, lineinfo):
    extra = "3 " * extra_words + "12345678 " * lineinfo
    warps = [
        warp_lines(block, warp, "{} {} {} {} ".format(*block, warp) + extra, " 0")
        for block in reversed(BLOCKS)
        for warp in (1, 0)
    ]
    body = "".join(f"{line}\n" for turn in zip(*warps, strict=True) for line in turn)
    trace = load_text(tmp_path, sample_header(lineinfo=lineinfo) + body)
    assert list(accesses_of(trace.dispatches[0])) == expected_accesses(12345678 * lineinfo)
    assert trace.warnings == ()


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: lzma.compress(text.encode()),
        lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
        lambda text: "\n" + text.replace("\n", "\n\n"),
        lambda text: text.replace(" \n", "\n").rstrip(),
    ],
)
def test_files_as_people_save_them(tmp_path, saved):
    (dispatch,) = load_text(tmp_path, saved(grouped_sample()), strict=True).dispatches
    assert (dispatch.kernel, list(accesses_of(dispatch))) == ("_Z1kPf", expected_accesses())


@given(st.integers(1, 2**32 - 1), st.sampled_from([0, 1, 2]), st.randoms(use_true_random=False))
def test_address_modes(tmp_path_factory, mask, mode, random):
    lanes = range(max(mask.bit_count(), 2))
    stride = random.randint(-(2**31), 2**31 - 1)
    addresses = [
        GLOBAL + lane * stride if mode == 1 else random.randrange(2**32, 2**56) for lane in lanes
    ]
    active = addresses[: mask.bit_count()]
    fields = packed_addresses(addresses if mode == 1 else active, mode)
    text = one_warp(f"{mask:08x} 0 STG.E 2 R2 R4 4 {fields} 99")
    (dispatch,) = load_text(tmp_path_factory.getbasetemp(), text, strict=True).dispatches
    assert addresses_of(dispatch) == [tuple(active)]


@pytest.mark.parametrize(
    ("opcode", "operation", "width_bytes"),
    [
        ("LDG.E", Operation.READ, 4),
        ("LDG.E.S8", Operation.READ, 1),
        ("LDG.E.U16.CONSTANT", Operation.READ, 2),
        ("LDG.E.LTC128B", Operation.READ, 4),
        ("LDG.E.LTC128B.64.SYS", Operation.READ, 8),
        ("LDG.E.ENL2.256", Operation.READ, 32),
        ("LDGSTS.E.BYPASS.LTC128B.128", Operation.READ, 16),
        ("LD.E.128", Operation.READ, 16),
        ("ST.E.S16", Operation.WRITE, 2),
        ("STG.E.128.STRONG.GPU", Operation.WRITE, 16),
        ("ATOMG.E.ADD.F64.RN", Operation.ATOMIC, 8),
        ("ATOM.E.CAS.64", Operation.ATOMIC, 8),
        ("RED.E.ADD.F16x2.RN", Operation.ATOMIC, 4),
        ("REDG.E.ADD.F32x4.FTZ", Operation.ATOMIC, 16),
    ],
)
def test_the_opcode_gives_operation_and_width(tmp_path, opcode, operation, width_bytes):
    (dispatch,) = load_text(tmp_path, one_warp(memory(opcode))).dispatches
    assert list(accesses_of(dispatch)) == [Access(0, (GLOBAL,), width_bytes, operation, 0, 0)]


def test_only_global_lanes_are_kept(tmp_path):
    window = 16 << 20
    generic = [SHARED, SHARED + window - 4, SHARED + window, LOCAL - 4, LOCAL, LOCAL + window]
    others = [memory(name, [64, 68]) for name in ("LDS.U", "STS", "ATOMS.ADD", "LDSM.16", "STL")]
    text = one_warp(memory("LD.E", generic), memory("ST.E", [SHARED]), *others)
    trace = load_text(tmp_path, text)
    assert addresses_of(trace.dispatches[0]) == [(SHARED + window, LOCAL - 4, LOCAL + window)]
    assert trace.dispatches[0].dropped_lanes == {"lds": 11, "scratch": 3}
    assert trace.warnings == ()


@pytest.mark.parametrize("destination", [[], [0x400], [SHARED + 0x400]])
def test_an_async_copy_counts_once(tmp_path, destination):
    lines = [memory("LDGSTS.E.128", [address]) for address in [*destination, GLOBAL] * 2]
    trace = load_text(tmp_path, one_warp(*lines))
    assert (addresses_of(trace.dispatches[0]), trace.warnings) == ([(GLOBAL,)] * 2, ())


@pytest.mark.parametrize(
    ("line", "warning"),
    [
        (memory("LDG.E", [0, 0]), "null or outside the address space (2 in all)"),
        (memory("LDG.E", [2**57 - 1]), "null or outside the address space (1 in all)"),
        (memory("LDGSTS.E", [0x400]), "LDGSTS copies, of which this tracer logs only the shared"),
        (memory("LDNEW.E"), "unknown instruction, LDNEW"),
        ("ffffffff 1 R4 TEX.SCR.LL 1 R2 0", "texture"),
        ("ffffffff 0 ATOMG.E.ADD 1 R2 0", "addresses the tracer did not record"),
        ("00000001 0 UTMALDG.2D 0 0", "TMA transfers, which this tracer logs without addresses"),
        (memory("UBLKCP.S.G"), "its TMA transfer is not in the layout"),
    ],
)
def test_what_is_left_out_is_named(tmp_path, line, warning):
    trace = load_text(tmp_path, one_warp(LOAD, line))
    assert trace.dispatches[0].records == 1
    (only,) = trace.warnings
    assert warning in only


def touched_bytes(dispatch):
    return [
        (address + byte, access.operation)
        for access in accesses_of(dispatch)
        for address in access.addresses
        for byte in range(access.width_bytes)
    ]


@pytest.mark.parametrize("mode", [3, 4])
@pytest.mark.parametrize("row_elements", [3, 64])
@pytest.mark.parametrize(
    ("opcode", "operation"),
    [
        ("UTMALDG.2D", Operation.READ),
        ("UBLKCP.S.G", Operation.READ),
        ("UTMASTG.2D", Operation.WRITE),
        ("UBLKCP.G.S", Operation.WRITE),
        ("UTMAREDG.2D.ADD", Operation.ATOMIC),
    ],
)
def test_tma_transfers(tmp_path, opcode, operation, row_elements, mode):
    elements = [GLOBAL + 8192 * row + 2 * at for row in range(5) for at in range(row_elements)]
    count = len(elements) + 4  # four lie outside the tensor
    _, first, *rest = packed_addresses(elements, 0 if mode == 3 else 2).split()
    listed = " ".join([str(count), first, *rest] if mode == 3 else [first, str(count), *rest])
    lines = [
        f"00000001 0 {opcode} 0 2 0x00000400 0 {2 * count} 8 {mode} {listed} 5 6",
        f"00000000 0 {opcode} 0 0 0x0 0 0 0 4 0x0 0 0 0",
        f"00000001 0 UTMAPF.L2.2D 0 2 0x00000000 0 {2 * count} 8 {mode} {listed} 0 0",
    ]
    (dispatch,) = load_text(tmp_path, one_warp(*lines), strict=True).dispatches
    assert touched_bytes(dispatch) == [(at + byte, operation) for at in elements for byte in (0, 1)]


def test_a_multicast_load_is_read_and_named(tmp_path):
    line = f"00000001 0 UTMALDG.2D.MULTICAST 0 16 0x00000400 1 0x0003 32 0 4 {GLOBAL:#x} 2 16 0 0"
    trace = load_text(tmp_path, one_warp(line))
    assert addresses_of(trace.dispatches[0]) == [(GLOBAL, GLOBAL + 16)]
    assert "multicast" in trace.warnings[0]


def tracez_sample(**options):
    blocks = {block: [warp_lines(block, warp) for warp in range(2)] for block in BLOCKS}
    return tracez(sample_header(), blocks, **options)


@pytest.mark.parametrize("dictionary", [b"", b"ffffffff 1 UR4 S2UR 0 0 ffffffff 1 R24 HGMMA"])
def test_tracez(tmp_path, dictionary):
    trace = load_text(tmp_path, tracez_sample(dictionary=dictionary), strict=True)
    assert list(accesses_of(trace.dispatches[0])) == expected_accesses()


def test_a_cut_tracez_is_refused_by_name(tmp_path):
    data = tracez_sample()
    for size in range(data.index(0) + 1, len(data), 7):
        with pytest.raises(InputError, match=r"is a \.tracez file that is cut short.*traceDsm"):
            load_text(tmp_path, data[:size])


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("ffff 1 R4 LDG.E 1 R2 0", "not an instruction line"),
        ("fffffffg 1 R4 MOV 0 0", "not an instruction line"),
        ("ffffffff 2 R4 LDG.E 1 R2 0", "registers, opcode or width"),
        (f"00000007 1 R4 LDG.E 1 R2 4 2 {GLOBAL:#x} 4", "fewer addresses than active lanes"),
        (f"00000003 1 R4 LDG.E 1 R2 4 0 {GLOBAL:#x}", "fewer addresses than active lanes"),
        (f"00000001 1 R4 LDG.E 1 R2 4 5 {GLOBAL:#x}", "address mode"),
    ],
)
def test_a_damaged_line_is_reported_with_its_number(tmp_path, line, reason):
    text = one_warp(line, LOAD)
    number = text.splitlines().index(f"0000 {line} ") + 1
    trace = load_text(tmp_path, text)
    assert trace.dispatches[0].records == 1
    (warning,) = trace.warnings
    assert f"left out 1 damaged record; line {number}: " in warning
    assert reason in warning
    with pytest.raises(InputError, match=f"trace, line {number}: .*{reason}"):
        load_text(tmp_path, text, strict=True)


def test_a_cut_anywhere_is_reported_and_invents_nothing(tmp_path):
    text = grouped_sample()
    start = text.index("0040 ffffffff 0 EXIT")
    for size in range(start, len(text) - 1, 3):
        trace = load_text(tmp_path, text[:size])
        accesses = list(accesses_of(trace.dispatches[0]))
        assert accesses == expected_accesses()[: len(accesses)]
        assert any("cut short" in each or "partial" in each for each in trace.warnings)


def test_missing_lines_and_marks_are_reported(tmp_path):
    text = grouped_sample()
    (warning,) = load_text(tmp_path, text.replace(f"0040 {EXIT} \n", "", 1)).warnings
    assert "fewer instructions than it states" in warning
    (warning,) = load_text(tmp_path, text.replace("#END_TB", "", 1)).warnings
    assert "has no #END_TB" in warning


def test_a_raw_file_cut_between_lines_is_reported(tmp_path):
    lines = [*warp_lines(BLOCKS[0], 0, "0 0 0 0 "), *warp_lines(BLOCKS[0], 1, "0 0 0 1 ")[:-1]]
    trace = load_text(tmp_path, header(threads=64) + "\n".join(lines) + "\n")
    assert trace.warnings[0].endswith("some warps have no EXIT (1 in all)")


@pytest.mark.parametrize("prefix", ["1 0 0 0", "0 0 0 1", "4294967295 0 0 0"])
def test_a_warp_outside_the_launch_is_damage(tmp_path, prefix):
    trace = load_text(tmp_path, f"{header()}0 0 0 0 0000 {LOAD}\n{prefix} 0000 {LOAD}\n")
    assert trace.dispatches[0].records == 1
    assert "its warp is not in the launch" in trace.warnings[0]


def test_a_kernel_with_no_global_access_is_an_error_only_alone(tmp_path):
    with pytest.raises(InputError, match=r"no global-memory access in launch 1 \(k\)"):
        load_text(tmp_path, one_warp())
    trace = load_text(tmp_path, one_warp() + one_warp(LOAD, launch=2))
    assert [each.id for each in trace.dispatches] == [2]
    assert "left out launch 1 (k), with no global-memory access" in trace.warnings[0]


def test_unselected_launches_are_not_parsed(tmp_path):
    text = one_warp("rubbish", name="first") + one_warp(LOAD, launch=2, name="second")
    for selection in ({"dispatch": 2}, {"kernel": "sec"}):
        trace = load_text(tmp_path, text, strict=True, **selection)
        assert [each.kernel for each in trace.dispatches] == ["second"]
    with pytest.raises(InputError, match="no dispatch with id 3"):
        load_text(tmp_path, text, dispatch=3)
