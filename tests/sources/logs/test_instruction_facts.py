"""What a log's opcodes say. Each is what ptxas makes of the PTX beside it, for sm_80 or sm_90."""

import pytest

from numaloc import TraceBuilder
from numaloc.trace.instructions import (
    AtomicKind,
    CachePolicy,
    Eviction,
    Known,
    MatrixKind,
    MatrixType,
    Ordering,
    Scope,
)
from tests.sources.logs.nvidia_samples import launch_line, load_text, memory, one_warp, record_line


def only(folder, text, column):
    (dispatch,) = load_text(folder, text).dispatches
    (row,) = dispatch.program.columns[column]
    return row


@pytest.mark.parametrize(
    ("opcode", "policy", "eviction", "scope", "ordering"),
    [
        ("LDG.E", "DEFAULT", "NORMAL", "NONE", "PLAIN"),
        ("LDG.E.CONSTANT.SYS", "DEFAULT", "NORMAL", "NONE", "PLAIN"),  # ld.nc, on Volta
        ("LDG.E.STRONG.SM", "CA", "NORMAL", "WORKGROUP", "UNKNOWN"),  # ld.ca, ld.relaxed.cta
        ("LDG.E.STRONG.GPU", "CG", "NORMAL", "DEVICE", "UNKNOWN"),  # ld.cg, ld.acquire.gpu
        ("LDG.E.STRONG.SYS", "CV", "NORMAL", "SYSTEM", "UNKNOWN"),  # ld.cv, ld.volatile
        ("LDG.E.EF", "CS", "FIRST", "NONE", "PLAIN"),  # ld.cs
        ("LDG.E.EL", "DEFAULT", "LAST", "NONE", "PLAIN"),  # ld.L1::evict_last
        ("STG.E.STRONG.SM", "WB", "NORMAL", "WORKGROUP", "UNKNOWN"),  # st.wb
        ("STG.E.STRONG.SYS", "WT", "NORMAL", "SYSTEM", "UNKNOWN"),  # st.wt
        ("LDGSTS.E.128", "CA", "NORMAL", "NONE", "PLAIN"),  # cp.async.ca
        ("LDGSTS.E.BYPASS.128", "CG", "NORMAL", "NONE", "PLAIN"),  # cp.async.cg
    ],
)
def test_loads_and_stores(tmp_path, opcode, policy, eviction, scope, ordering):
    site = only(tmp_path, one_warp(memory(opcode)), "sites")
    assert (site["cache_policy"], site["eviction"]) == (CachePolicy[policy], Eviction[eviction])
    assert (site["scope"], site["ordering"]) == (Scope[scope], Ordering[ordering])
    assert site["to_lds"] == Known.of(opcode.startswith("LDGSTS"))


@pytest.mark.parametrize(
    ("opcode", "destination", "kind", "scope", "used"),
    [
        ("ATOMG.E.ADD.STRONG.GPU", "1 R4", "REDUCTION", "DEVICE", "YES"),
        ("ATOMG.E.EXCH.STRONG.SM", "0", "EXCHANGE", "WORKGROUP", "UNKNOWN"),
        ("ATOMG.E.CAS.STRONG.SYS", "1 R4", "COMPARE_AND_SWAP", "SYSTEM", "YES"),
        ("REDG.E.MAX.STRONG.GPU", "0", "REDUCTION", "DEVICE", "NO"),
    ],
)
def test_atomics(tmp_path, opcode, destination, kind, scope, used):
    site = only(tmp_path, one_warp(memory(opcode, dst=destination)), "sites")
    found = site["atomic_kind"], site["scope"], site["result_used"]
    assert found == (AtomicKind[kind], Scope[scope], Known[used])


def test_instructions_that_share_a_site_keep_what_they_agree_on(tmp_path):
    text = launch_line(0) + record_line(0) + record_line(0, opcode="LDG.E.EL") + record_line(0)
    site = only(tmp_path, text, "sites")
    assert (site["cache_policy"], site["eviction"]) == (CachePolicy.DEFAULT, Eviction.UNKNOWN)


@pytest.mark.parametrize(
    ("opcodes", "matrix_type", "kind"),
    [
        (["HMMA.16816.F32"], "FP16", "WAVE"),
        (["HMMA.16816.F32.BF16"] * 2, "BF16", "WAVE"),
        (["HMMA.1688.F32.TF32"], "TF32", "WAVE"),
        (["IMMA.16832.S8.S8"], "INT8", "WAVE"),
        (["DMMA.884"], "FP64", "WAVE"),
        (["QGMMA.64x128x32.F32.E4M3.E5M2"], "FP8", "WARPGROUP"),
        (["HMMA.16816.F32", "DMMA.884", "DMMA.884"], "UNKNOWN", "WAVE"),
    ],
)
def test_matrix_work(tmp_path, opcodes, matrix_type, kind):
    lines = [f"ffffffff 1 R8 {opcode} 1 R6 0" for opcode in opcodes]
    work = only(tmp_path, one_warp(*lines, memory("STG.E")), "works")
    assert (work["matrix_type"], work["matrix_kind"]) == (MatrixType[matrix_type], MatrixKind[kind])


@pytest.mark.parametrize(
    ("opcode", "matrix_type", "depth", "sms"),
    [("UTCHMMA", "UNKNOWN", 16, 1), ("UTCQMMA.2CTA", "FP8", 32, 2), ("UTCOMMA.4X", "FP4", 64, 1)],
)
def test_blackwell_products_are_matrix_work_of_an_assumed_shape(
    tmp_path, opcode, matrix_type, depth, sms
):
    lines = f"00000001 0 {opcode} 2 UR4 UR6 0", "00000001 0 UTCBAR 0 0", memory("STG.E")
    trace = load_text(tmp_path, one_warp(*lines))
    (work,) = trace.dispatches[0].program.columns["works"]
    assert (work["matrix_type"], work["matrix_kind"]) == (MatrixType[matrix_type], MatrixKind.ASYNC)
    assert trace.dispatches[0].flops == sms * work["matrix_flops"] == sms * 2 * 128 * 128 * depth
    assert "128 x 128" in trace.warnings[0]


def test_local_memory_is_spills(tmp_path):
    lines = memory("STL.64"), memory("LDL"), "ffffffff 1 R8 MOV 0 0", memory("STG.E")
    work = only(tmp_path, one_warp(*lines), "works")
    assert (work["spill_instructions"], work["vector_instructions"]) == (2, 3)


def test_the_target_is_known_only_where_the_log_states_it(tmp_path):
    builder = TraceBuilder()
    builder.add([[4096]], x=0)
    traces = [load_text(tmp_path, text) for text in (one_warp(memory("LDG.E")), record_line(0))]
    found = [trace.dispatches[0] for trace in (*traces, builder.build())]
    assert [each.target for each in found] == ["sm_80", None, None]
    assert {each.origin for each in found} == {"log"}
