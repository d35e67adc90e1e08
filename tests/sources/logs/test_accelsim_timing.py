"""Waits, barriers and compute, as Accel-Sim's instruction streams imply them."""

import pytest

from tests.sources.logs.nvidia_samples import (
    EXIT,
    GLOBAL,
    addresses_of,
    block_text,
    header,
    load_text,
    memory,
    one_warp,
    steps_of,
    with_pcs,
)


def load_into(register, opcode="LDG.E", address=GLOBAL):
    return memory(opcode, [address], dst=f"1 R{register}")


def add(*sources, dst=30):
    return f"ffffffff 1 R{dst} FADD {len(sources)} {' '.join(f'R{each}' for each in sources)} 0"


def dispatch_of(tmp_path, *lines):
    return load_text(tmp_path, one_warp(*lines), strict=True).dispatches[0]


def order_of(tmp_path, *lines):
    steps = steps_of(dispatch_of(tmp_path, *lines))
    return ", ".join(step for step in steps if isinstance(step, str))


COPY = memory("LDGSTS.E.128")
COMMIT = "ffffffff 0 LDGDEPBAR 0 0 0"
TRY_WAIT = "ffffffff 0 SYNCS.PHASECHK.TRANS64.TRYWAIT 1 R3 8 1 0x400 0 0 0"


def tma_load(mbarrier):
    return f"00000001 0 UTMALDG.2D 0 16 {mbarrier:#010x} 0 32 0 4 {GLOBAL:#x} 2 16 0 0"


def test_a_use_waits_for_its_load_and_leaves_later_ones_in_flight(tmp_path):
    lines = [load_into(4), load_into(5), load_into(6), add(9), add(5), add(4), add(6)]
    steps = steps_of(dispatch_of(tmp_path, *lines))
    assert steps == ["read"] * 3 + [(0, 1, 0), "wait 1", (0, 2, 0), "wait 0", (0, 1, 0)]


@pytest.mark.parametrize(
    ("lines", "order"),
    [
        ([load_into(4, "LDG.E.128"), add(7)], "read, wait 0"),
        ([load_into(4, "LDG.E.128"), add(3, 8)], "read"),
        ([load_into(4), add(9, dst=4)], "read, wait 0"),
        ([load_into(255), add(255)], "read"),
        ([load_into(4), "ffffffff 1 UR4 UMOV 1 UR4 0"], "read"),
        ([load_into(4), "00000000 1 R9 FADD 1 R4 0"], "read"),
        ([load_into(3), load_into(8)], "read, wait 0, read"),  # R2 and R3 hold its address
        ([load_into(5), "ffffffff 1 R8 DADD 1 R4 0"], "read, wait 0"),
        ([load_into(7), memory("STG.E.128", src="2 R2 R4")], "read, wait 0, write"),
        ([load_into(4), memory("STG.E", src="2 R2 R9"), add(4)], "read, write, wait 0"),
        ([load_into(4), memory("RED.E.ADD", src="2 R2 R9"), add(4)], "read, atomic, wait 1"),
        ([load_into(4, "ATOMG.E.ADD"), add(4)], "atomic, wait 0"),
        ([COPY, "ffffffff 0 BAR.ARV 0 0", "ffffffff 0 BAR.SYNC 0 0"], "read, barrier"),
    ],
)
def test_register_dependencies(tmp_path, lines, order):
    assert order_of(tmp_path, *lines) == order


def test_async_copies_are_awaited_by_group(tmp_path):
    stages = [COPY, COPY, COMMIT] * 3
    waits = [f"ffffffff 0 DEPBAR.LE 0 0 {groups}" for groups in (3, 2, 2, 0)]
    assert order_of(tmp_path, *stages, *waits) == "read, " * 6 + "wait 4, wait 0"
    assert order_of(tmp_path, *stages, "ffffffff 0 DEPBAR.LE 0 0") == "read, " * 6 + "wait 0"


def test_a_tma_stage_is_awaited_before_its_mbarrier_is_used_again(tmp_path):
    def stages(*mbarriers):
        return [line for at in mbarriers for line in (TRY_WAIT, tma_load(at), tma_load(at))]

    assert order_of(tmp_path, *stages(8, 16, 8)) == "read, " * 4 + "wait 2, read, read"
    assert order_of(tmp_path, *stages(8, 8)) == "read, read, wait 0, read, read"


def test_lanes_that_exit_early_leave_the_others_waiting(tmp_path):
    lines = [add(9), load_into(4), "ffff0000 0 EXIT 0 0", add(4)]
    assert order_of(tmp_path, *lines) == "read, wait 0"


@pytest.mark.parametrize(
    ("opcode", "flops"),
    [
        ("HMMA.16816.F32.BF16", 2 * 16 * 8 * 16),
        ("HMMA.1688.F32.TF32", 2 * 16 * 8 * 8),
        ("HMMA.884.F32.F32.STEP2", 4 * 2 * 8 * 8 * 4 // 4),
        ("HMMA.884.F16.F16.STEP1", 4 * 2 * 8 * 8 * 4 // 2),
        ("IMMA.8816.S8.S8", 2 * 8 * 8 * 16),
        ("DMMA.884", 2 * 8 * 8 * 4),
        ("DMMA.16x8x16", 2 * 16 * 8 * 16),
        ("HGMMA.64x256x16.F32.BF16", 2 * 64 * 256 * 16 // 4),
    ],
)
def test_matrix_instructions_count_their_flops_per_warp(tmp_path, opcode, flops):
    dispatch = dispatch_of(tmp_path, f"ffffffff 1 R8 {opcode} 1 R8 0 0", COPY)
    assert (steps_of(dispatch), dispatch.flops) == ([(flops, 0, 0), "read"], flops)


def test_compute_counts_vector_and_shared_instructions(tmp_path):
    dispatch = dispatch_of(
        tmp_path,
        "0000000f 1 R8 FFMA 3 R9 R10 R8 0",
        "ffffffff 1 R8 HFMA2.MMA 2 R255 R255 0",
        "ffffffff 1 R8 IMAD 1 R9 0",
        "ffffffff 1 UR4 UIADD3 1 UR4 0",
        "ffffffff 0 BRA 0 0",
        memory("LDS", [64], dst="1 R8"),
        COPY,
    )
    assert (steps_of(dispatch), dispatch.flops) == ([(0, 3, 1), "read"], 2 * 4)


@pytest.mark.parametrize("scatter", [lambda trip: trip, lambda trip: trip * trip % 1009])
def test_a_long_loop_is_rolled_up_without_loss(tmp_path, scatter):
    addresses = [GLOBAL + 128 * scatter(trip) for trip in range(3000)]
    lines = [line for at in addresses for line in with_pcs([load_into(4, address=at), add(4)])]
    text = header() + block_text((0, 0, 0), [[*lines, f"0020 {EXIT}"]])
    (dispatch,) = load_text(tmp_path, text).dispatches
    assert addresses_of(dispatch) == [(address,) for address in addresses]
    assert steps_of(dispatch) == ["read", "wait 0", (0, 1, 0)] * 3000
    assert len(dispatch.program.columns["ops"]) < 60
