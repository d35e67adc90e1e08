import json

import pytest
import zstandard

import numaloc
from numaloc.errors import InputError
from numaloc.trace.model import Operation, Resources
from tests.programs import Access, accesses_of
from tests.sources.logs.nvidia_samples import (
    GLOBAL,
    addresses_of,
    cutracer_line,
    cutracer_metadata,
    cutracer_record,
    load_text,
)

LOAD, STORE = "@!P0 LDG.E.128 R4, desc[UR4][R2.64] ;", "STG.E.U8 desc[UR4][R4.64], R2 ;"
METADATA = cutracer_metadata(LOAD, STORE, "STS [R0], R4 ;", "LDGSTS.E.64 [R0], [R2.64] ;")
REGISTERS = cutracer_record(0, type="reg_trace", addrs=None, regs=[[0] * 32])
MESSAGE = "CUTracer: CTX 0x5a - LAUNCH - Kernel name k - kernel launch id 0 - grid size 4,1,1 - \n"


def summary(trace):
    return [(each.id, each.kernel, each.records) for each in trace.dispatches]


@pytest.mark.parametrize(
    "save",
    [
        "".join,
        lambda lines: b"".join(zstandard.compress(line.encode()) for line in lines),
        lambda lines: "\r\n".join(
            json.dumps(dict(reversed(json.loads(each).items()))) for each in lines
        ),
    ],
)
def test_a_trace(tmp_path, save):
    lines = [
        METADATA,
        REGISTERS,
        cutracer_record(0, [0, GLOBAL, GLOBAL + 32], launch=7, x=3, warp=6000),
        cutracer_record(2, [16], launch=7, x=3, warp=6000),
        cutracer_record(1, [GLOBAL + 1, GLOBAL + 9], launch=7, x=3, warp=6001, active_mask="0x2"),
    ]
    trace = load_text(tmp_path, save(lines))
    assert (summary(trace), trace.warnings) == ([(7, "k(float*)", 2)], ())
    (dispatch,) = trace.dispatches
    assert list(accesses_of(dispatch)) == [
        Access(3, (GLOBAL, GLOBAL + 32), 16, Operation.READ, wave=0, line=0),
        Access(3, (GLOBAL + 9,), 1, Operation.WRITE, wave=1, line=0),
    ]
    assert (dispatch.grid, dispatch.resources) == ((4, 1, 1), Resources(2, 32, 12, 256))
    assert (dispatch.dropped_lanes, dispatch.origin, dispatch.target) == ({"lds": 1}, "log", None)


def test_a_copy_to_shared_memory_is_one_read(tmp_path):
    text = METADATA + cutracer_record(3, [0, 8]) + cutracer_record(3, [GLOBAL, GLOBAL + 8])
    assert addresses_of(load_text(tmp_path, text).dispatches[0]) == [(GLOBAL, GLOBAL + 8)]


def test_value_records_count_only_where_there_are_no_address_records(tmp_path):
    values = cutracer_record(0, [GLOBAL + 64], type="mem_value_trace", values=[[1]] * 32)
    both = load_text(tmp_path, METADATA + (cutracer_record(0) + values) * 2)
    assert (addresses_of(both.dispatches[0]), both.warnings) == ([(GLOBAL,)] * 2, ())
    alone = load_text(tmp_path, METADATA + values)
    assert addresses_of(alone.dispatches[0]) == [(GLOBAL + 64,)]
    assert "overwritten" in alone.warnings[0]


def test_the_earliest_form_whose_runs_are_appended(tmp_path):
    run = "".join(
        cutracer_record(0, type="mem_trace", sass=STORE, pc=16, trace_index=at) for at in range(3)
    )
    trace = load_text(tmp_path, run * 2)
    assert summary(trace) == [(0, "unknown", 3)] * 2
    assert "no kernel_metadata" in trace.warnings[0]


def test_concatenated_files_keep_their_own_instructions(tmp_path):
    text = METADATA + cutracer_record(0) + cutracer_metadata(STORE, name="b") + cutracer_record(0)
    found = [next(accesses_of(each)).operation for each in load_text(tmp_path, text).dispatches]
    assert found == [Operation.READ, Operation.WRITE]
    assert summary(load_text(tmp_path, text, kernel="b")) == [(0, "b", 1)]


def test_a_folder_is_read_in_the_order_of_its_dispatches(tmp_path):
    (tmp_path / "cutracer_main_20260131_120000.log").write_text(MESSAGE)
    (tmp_path / "kernel_0c_iter0_c.ndjson").write_text(METADATA + REGISTERS)
    with pytest.raises(InputError, match=r"holds no trace; .*mem_addr_trace"):
        numaloc.load(tmp_path)
    for name, launch in (("0a_iter0_a", 1), ("fb_iter0_b", 0), ("fb_iter1_b", 2)):
        (tmp_path / f"kernel_{name}.ndjson").write_text(
            METADATA + cutracer_record(0, launch=launch)
        )
    trace = numaloc.load(tmp_path)
    assert [each.id for each in trace.dispatches] == [0, 1, 2]
    assert trace.warnings[0].endswith("1 file with no trace: kernel_0c_iter0_c.ndjson")


def test_tma_is_not_left_out_without_a_word(tmp_path):
    text = cutracer_metadata(LOAD, "UTMALDG.2D [UR8], [UR4] ;") + cutracer_record(0)
    assert "use TMA" in load_text(tmp_path, text).warnings[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (METADATA + REGISTERS, "CUTracer trace with no addresses, like those of reg_trace"),
        (cutracer_line(type="callstack_def", callstack_id="a"), "CUTracer trace with no addresses"),
        (cutracer_record(0), "line 1: no kernel_metadata line"),
        (f"CTX 0x5a - kernel_launch_id 0 - CTA 0,0,0 - warp 0 - PC 16 - {LOAD}:\n", "text form"),
        (f"CTX 0x5a - CTA 0,0,0 - warp 0 - {LOAD}:\n  * Reg0_T00: 0x00000000\n", "text form"),
        (MESSAGE, "only CUTracer's messages"),
        (b"\xfd\x2f\xc5\x30\0\0", "CLP archive"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_its_other_outputs_are_refused_by_name(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load_text(tmp_path, text)


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (cutracer_record(0)[:-2], "cut short"),
        ("\0" + cutracer_record(0)[1:], "garbled"),
        (cutracer_record(0, addrs=[GLOBAL] * 31), "32 addresses"),
        (cutracer_record(0, cta=None), "lacks"),
        (cutracer_record(9), "opcode_id"),
        (METADATA[:99] + "\n" + cutracer_record(0), "kernel_metadata is cut short"),
        (cutracer_record(0, x=4), "outside the launch's grid"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_damaged_line_is_reported_with_its_number(tmp_path, line, reason):
    text = METADATA + cutracer_record(0) + line
    assert summary(load_text(tmp_path, text)) == [(0, "k(float*)", 1)]
    with pytest.raises(InputError, match=f"line 3: .*{reason}"):
        load_text(tmp_path, text, strict=True)
