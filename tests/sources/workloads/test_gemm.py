"""What `workload:gemm` does with its type, pitches, pipeline and split."""

from collections import Counter

import numpy as np
import pytest

from numaloc import InputError, LimitError, WorkloadBuilder, load_machine, workload
from numaloc.machines.occupancy import workgroups_per_cu
from numaloc.trace.instructions import AtomicKind, CachePolicy, Known, MatrixType
from numaloc.trace.model import Operation
from numaloc.trace.ops import OpKind
from tests.programs import accesses_of, executed_ops

SMALL = {"m": 40, "n": 48, "k": 80, "tile_m": 32, "tile_n": 32, "tile_k": 16, "waves": 1}


def gemm(**parameters):
    return workload("gemm", **SMALL | parameters).dispatches[0]


def touches(dispatch, name, operation, element_bytes):
    """How often each element is accessed, by its distance from the tensor's start."""
    (tensor,) = (each for each in dispatch.operands if each.name == name)
    return Counter(
        (address + offset - tensor.base) // element_bytes
        for access in accesses_of(dispatch)
        if access.operation == operation and tensor.base <= access.addresses[0] < tensor.end
        for address in access.addresses
        for offset in range(0, access.width_bytes, element_bytes)
    )


@pytest.mark.parametrize(
    ("dtype", "stored", "size", "output"),
    [
        ("fp64", "fp64", 8, "fp64"),
        ("tf32", "fp32", 4, "fp32"),
        ("fp16", "fp16", 2, "fp16"),
        ("fp8", "fp8e4nv", 1, "bf16"),
        ("int8", "int8", 1, "int32"),
    ],
)
def test_the_type_sets_the_tensors_and_the_products(dtype, stored, size, output):
    dispatch = gemm(dtype=dtype)
    assert [each.dtype for each in dispatch.operands] == [stored, stored, output]
    assert touches(dispatch, "A", Operation.READ, size) == dict.fromkeys(range(40 * 80), 2)
    works = dispatch.program.columns["works"]
    assert set(works["matrix_type"][works["matrix_flops"] > 0]) == {MatrixType[dtype.upper()]}


@pytest.mark.parametrize("b_layout", ["nk", "kn"])
def test_pitches_leave_gaps_between_rows(b_layout):
    dispatch = gemm(lda=83, ldb=96, b_layout=b_layout)
    b = np.arange(96 * 96).reshape(96, 96)
    expected = {"A": np.arange(40 * 83).reshape(40, 83)[:, :80]}
    expected["B"] = b[:48, :80] if b_layout == "nk" else b[:80, :48]
    for name, elements in expected.items():
        assert touches(dispatch, name, Operation.READ, 2) == dict.fromkeys(elements.flat, 2)


@pytest.mark.parametrize("split_k", [2, 3, 5])
def test_splits_read_each_depth_once_and_add_into_every_output(split_k):
    dispatch = gemm(split_k=split_k)
    assert dispatch.grid == (4, split_k, 1)
    assert touches(dispatch, "B", Operation.READ, 2) == dict.fromkeys(range(48 * 80), 2)
    assert touches(dispatch, "C", Operation.ATOMIC, 2) == dict.fromkeys(range(40 * 48), split_k)
    sites = dispatch.program.columns["sites"]
    assert set(sites["atomic_kind"][sites["operation"] == Operation.ATOMIC]) == {
        AtomicKind.REDUCTION
    }


@pytest.mark.parametrize("stages", [1, 2, 3, 6, 9])
def test_each_product_follows_its_tiles_with_the_later_stages_in_flight(stages):
    columns = gemm(m=32, n=32, stages=stages).program.columns
    issued = arrived = 0
    at_products = []
    for op, _ in executed_ops(columns["ops"]):
        if op["kind"] == OpKind.ACCESS:
            issued += 1
        elif op["kind"] == OpKind.WAIT:
            arrived = max(arrived, issued - int(op["argument"]))
        elif op["kind"] == OpKind.COMPUTE and columns["works"][op["argument"]]["matrix_flops"]:
            at_products.append((arrived // 2, issued // 2))
    assert at_products == [(step + 1, min(step + stages, 5)) for step in range(5)]


def test_block_scales_are_read_once_a_tile_and_make_the_loop_serial():
    dispatch = gemm(dtype="fp8", block_scales=True, tile_m=64, m=64, split_k=2)
    assert touches(dispatch, "A_scales", Operation.READ, 4) == dict.fromkeys(range(64 * 5), 2)
    assert set(touches(dispatch, "B_scales", Operation.READ, 4)) == set(range(2 * 5))
    works = dispatch.program.columns["works"]
    assert set(works["serial"][works["matrix_flops"] > 0]) == {Known.YES}


def test_stages_limit_occupancy_through_lds():
    mi355x, sizes = load_machine("mi355x"), {"tile_m": 64, "tile_n": 64, "tile_k": 128}
    fitting = [workgroups_per_cu(gemm(waves=4, stages=each, **sizes), mi355x) for each in (3, 6)]
    assert fitting == [160 // 64, 160 // 160]
    assert workgroups_per_cu(gemm(waves=None, **sizes), mi355x) == 1


# As Triton compiles these tiles in 3 stages.
@pytest.mark.parametrize(("target", "lds_bytes"), [("sm_80", 64 << 10), ("sm_90", 96 << 10)])
def test_an_nvidia_target_has_warps_and_the_same_footprint(target, lds_bytes):
    sizes = {"tile_m": 128, "tile_n": 128, "tile_k": 64, "waves": 4, "stages": 3}
    dispatch = gemm(target=target, **sizes)
    assert (dispatch.resources.lanes_per_wave, dispatch.resources.lds_bytes) == (32, lds_bytes)
    assert touches(dispatch, "A", Operation.READ, 2) == Counter(range(40 * 80))
    assert touches(dispatch, "C", Operation.WRITE, 2) == Counter(range(40 * 48))


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"lda": 79}, "row pitch of A must be a whole number of 80 or more"),
        ({"split_k": 6}, "must not exceed the 5 steps"),
        ({"stages": 0}, "stages must be a whole number from 1"),
        ({"stages": 10**9}, "stages are over the limit"),
        ({"waves": 10**9}, "waves are over the limit"),
        ({"dtype": "half"}, "dtype"),
        ({"target": "sm90"}, "sm_90"),
    ],
)
def test_impossible_parameters_are_refused(parameters, message):
    with pytest.raises((InputError, LimitError), match=message):
        gemm(**parameters)


def test_a_workloads_sites_keep_their_cache_modifiers():
    build = WorkloadBuilder()
    x, kernel = build.tensor("x", 256), build.kernel("copy", 1)
    kernel.load(x[kernel.thread], cache_modifier=".cg")
    kernel.store(x[kernel.thread])
    with pytest.raises(InputError, match="cache_modifier"):
        kernel.load(x[kernel.thread], cache_modifier=".wt")
    (dispatch,) = build.finish().dispatches
    policies = dispatch.program.columns["sites"]["cache_policy"].tolist()
    assert policies == [CachePolicy.CG, CachePolicy.DEFAULT]
    assert dispatch.operands[0].dtype is None
