"""The work, waits and spills that capture reads from the machine code, against closed forms."""

import re

import pytest

pytestmark = pytest.mark.extras
torch = pytest.importorskip("torch")
pytest.importorskip("triton")

from numaloc import workload
from numaloc.sources.triton.assembly import Kind, read_amdgcn
from numaloc.sources.triton.sass import read_sass
from numaloc.trace.instructions import Known, MatrixKind, MatrixType
from numaloc.trace.ops import OpKind
from tests.programs import executed_ops
from tests.sources.triton import kernels
from tests.sources.triton.helpers import halves, traced
from validation.kernels import launches

STEPS = 16


def executed_works(dispatch):
    """Those of the first workgroup."""
    columns = dispatch.program.columns
    ops = columns["ops"][: columns["streams"][0]["num_ops"]]
    steps = [op["argument"] for op, _ in executed_ops(ops) if op["kind"] == OpKind.COMPUTE]
    return columns["works"][steps]


def loop_body(dispatch):
    """The main loop as letters, from its wait on: `w2` a wait, `L` a load and `C` a computation."""
    ops = dispatch.program.columns["ops"]
    kinds = ops["kind"].tolist()
    letters = {OpKind.ACCESS: "L", OpKind.COMPUTE: "C", OpKind.WAIT: "w{}"}
    body = ops[kinds.index(OpKind.LOOP) : kinds.index(OpKind.END_LOOP)]
    text = "".join(letters.get(op["kind"], "").format(op["argument"]) for op in body)
    before, wait, after = re.split(r"(w\d+)", text, maxsplit=1)
    return wait + after + before


def product(target, stages=3, dtype="bf16", tile=(128, 128, 64), warps=4, steps=STEPS):
    shape = (tile[0], tile[1], steps * tile[2])
    trace, _ = traced(
        lambda: launches.mm(dtype, *shape, "nk", *tile, 8, warps, stages), target=target
    )
    return trace.dispatches[0]


@pytest.mark.parametrize(
    ("target", "stages", "kind", "rows_from_lds", "body"),
    [
        # Each of four waves reads the 64 + 64 rows of its quarter.
        ("gfx942", 2, MatrixKind.WAVE, 4 * 128, "w0LLC"),
        ("gfx950", 2, MatrixKind.WAVE, 4 * 128, "w0LLC"),
        ("sm_80", 3, MatrixKind.WAVE, 4 * 128, "w2CLL"),
        ("sm_90", 4, MatrixKind.WARPGROUP, 2 * (64 + 128), "w4CLL"),
        ("sm_100", 3, MatrixKind.ASYNC, 128 + 128, "w2CLL"),
    ],
)
def test_a_pipelined_product(target, stages, kind, rows_from_lds, body):
    dispatch = product(target, stages)
    works = executed_works(dispatch)
    works = works[works["matrix_flops"] > 0]
    assert 4 * works["matrix_flops"].sum() == 2 * 128 * 128 * 64 * STEPS
    through_registers = dispatch.program.columns["sites"]["to_lds"][0] == Known.NO
    assert through_registers or target != "gfx942"
    rows = rows_from_lds + (128 + 128) * through_registers
    assert 4 * works["lds_bytes"].sum() == rows * 64 * 2 * STEPS
    facts = works[["matrix_type", "matrix_kind", "serial"]].tolist()
    assert set(facts) == {(MatrixType.BF16, kind, Known.NO)}
    assert loop_body(dispatch) == body


@pytest.mark.parametrize("target", ["sm_80", "sm_90"])
def test_each_stage_adds_a_masked_copy_that_writes_zeros(target):
    fewer, more = (executed_works(product(target, each))["lds_bytes"].sum() for each in (3, 5))
    assert 4 * (int(more) - int(fewer)) == 2 * (128 + 128) * 64 * 2


@pytest.mark.parametrize("target", ["sm_90", "gfx950"])
def test_a_flattened_loop_pays_for_each_tiles_ending_once(target):
    def work(flatten):
        def run():
            tensors = (halves(256, 2048), halves(64, 2048), halves(256, 64))
            kernels.persistent_matmul[(1,)](*tensors, 4, 2048, flatten, num_stages=2)

        return executed_works(traced(run, target=target)[0].dispatches[0])

    nested, flat = work(False), work(True)
    assert flat["matrix_flops"].sum() == nested["matrix_flops"].sum() == 2 * 256 * 64 * 2048 / 4
    assert flat["lds_bytes"].sum() / nested["lds_bytes"].sum() == pytest.approx(1, abs=0.02)


def test_the_gemm_workload_has_the_compiled_loop():
    compiled = product("sm_80")
    sizes = {"m": 128, "n": 128, "k": 64 * STEPS, "tile_m": 128, "tile_n": 128}
    (described,) = workload("gemm", waves=4, stages=3, **sizes).dispatches
    assert described.resources.lds_bytes == compiled.resources.lds_bytes
    assert sorted(loop_body(described)) == sorted(loop_body(compiled))
    ours, theirs = (executed_works(each) for each in (described, compiled))
    zeroed = 2 * (128 + 128) * 64 * 2 / 4  # by the compiled loop's last two copies
    for field, extra in (("matrix_flops", 0), ("lds_bytes", zeroed)):
        assert (ours[field].sum() + extra) / theirs[field].sum() == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(
    ("target", "matrix_type"), [("gfx950", MatrixType.FP32), ("sm_90", MatrixType.TF32)]
)
def test_an_fp32_product_has_the_type_that_the_target_gives_it(target, matrix_type):
    works = executed_works(product(target, 2, "fp32", (64, 64, 32)))
    assert set(works["matrix_type"][works["matrix_flops"] > 0]) == {matrix_type}


def test_an_exact_fp32_product_on_nvidia_is_fmas(monkeypatch):
    monkeypatch.setenv("TRITON_F32_DEFAULT", "ieee")
    works = executed_works(product("sm_90", 2, "fp32", (32, 32, 16)))
    works = works[works["matrix_flops"] > 0]
    assert set(works["matrix_kind"]) == {MatrixKind.VECTOR}
    assert 4 * works["matrix_flops"].sum() == 2 * 32 * 32 * 16 * STEPS
    assert works["vector_instructions"].sum() < 32 * 32 * 16 * STEPS / 128 / 2  # not counted twice


@pytest.mark.parametrize("target", ["gfx942", "sm_90"])
def test_attention_is_serial_and_has_an_exponential_for_each_score(target):
    trace, _ = traced(
        lambda: launches.attention("fp16", 32, 256, 4, 1, 64, 16, 128, 64, 4, 1), target=target
    )
    (dispatch,) = trace.dispatches
    works = executed_works(dispatch)
    assert set(works["serial"]) == {Known.YES}
    scores_per_lane = 128 * 256 / (4 * dispatch.resources.lanes_per_wave)
    # Each row also has one a step for its decay, and each output at most one for its division.
    most = 1.1 * scores_per_lane + 128 * 64 / (4 * dispatch.resources.lanes_per_wave)
    assert scores_per_lane <= works["transcendental_instructions"].sum() <= most


@pytest.mark.parametrize("target", ["gfx942", "sm_80"])
def test_an_accumulator_larger_than_the_registers_spills(target):
    dispatch = product(
        target, 1, tile=(256, 128, 16), warps=1 if target == "gfx942" else 4, steps=2
    )
    assert dispatch.resources.spill_bytes_per_lane > 0
    assert executed_works(dispatch)["spill_instructions"].sum() > 0


def test_code_moved_out_of_line_is_no_loop():
    lines = [
        "kernel:",
        "MOV R0, RZ",
        ".L_x_0:",
        "SYNCS.TRYWAIT P1, [UR4]",
        "@!P1 BRA `(.L_x_2)",
        ".L_x_1:",
        "LDSM.16.M88.4 R4, [R0]",
        "@P0 BRA `(.L_x_0)",
        "STG.E.128 [R2.64], R4",
        "EXIT",
        ".L_x_2:",
        "NANOSLEEP 0x10",
        "BRA `(.L_x_1)",
    ]
    text = "\n".join(each if each.endswith(":") else f"  /*0000*/  {each} ;" for each in lines)
    loops = {kind: each.loop for each in read_sass(text) for kind in each.amounts}
    assert (loops[Kind.LDS], loops[Kind.MEMORY]) == (".L_x_0", None)


@pytest.mark.parametrize(
    ("line", "flops", "matrix_type"),
    [
        ("v_mfma_f32_32x32x8_bf16 a[0:15], v[0:1], v[2:3], 0", 16384, MatrixType.BF16),
        ("v_mfma_f32_16x16x32_fp8_bf8 v[0:3], v[4:5], v[6:7], 0", 16384, MatrixType.FP8),
        ("v_mfma_f32_16x16x8_xf32 v[0:3], v[4:5], v[6:7], 0", 4096, MatrixType.TF32),
        ("v_mfma_f32_4x4x4_16b_f16 v[0:3], v[4:5], v[6:7], 0", 2048, MatrixType.FP16),
        ("v_mfma_scale_f32_16x16x128_f8f6f4 v[0:3] cbsz:4 blgp:4", 65536, MatrixType.FP4),
        ("v_mfma_scale_f32_16x16x128_f8f6f4 v[0:3] blgp:4", 65536, MatrixType.FP8),
    ],
)
def test_an_mfma_states_its_size_and_type(line, flops, matrix_type):
    (found,) = read_amdgcn(f"\t{line}")
    assert (found.amounts, found.matrix[0]) == ({Kind.MATRIX: flops}, matrix_type)
