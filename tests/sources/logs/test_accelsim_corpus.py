"""Public traces recorded on NVIDIA GPUs, against figures computed apart from numaloc."""

import json
from collections import Counter

import pytest

from numaloc.errors import InputError
from numaloc.sources.logs.load import load
from numaloc.trace.model import Operand, Operation
from tests.programs import accesses_of


def figures(trace):
    (dispatch,) = trace.dispatches
    found = {
        "workgroups_with_global_access": dispatch.workgroups,
        "kernel_name": dispatch.kernel,
        "grid": "({},{},{})".format(*dispatch.grid),
        "truncated_last_line": any("it is cut short" in each for each in trace.warnings),
    }
    accesses = list(accesses_of(dispatch))
    for operation, noun, past in (
        (Operation.READ, "read", "read"),
        (Operation.WRITE, "write", "written"),
    ):
        chosen = [access for access in accesses if access.operation & operation]
        # Every access in these traces is aligned to its width, so the narrowest is a safe unit.
        unit = min((access.width_bytes for access in chosen), default=1)
        touches = {
            (address + offset, access.workgroup)
            for access in chosen
            for address in access.addresses
            for offset in range(0, access.width_bytes, unit)
        }
        sharers = Counter(address for address, _ in touches)
        found[f"global_{noun}_records"] = len(chosen)
        found[f"unique_bytes_{past}"] = unit * len(sharers)
        found[f"bytes_{past}_by_2plus_workgroups"] = unit * sum(n > 1 for n in sharers.values())
    return found


def test_every_trace_matches_its_expected_figures(corpus):
    expected = json.loads((corpus / "accelsim/expected.json").read_text())
    assert {name: figures(load(corpus / "accelsim" / name)) for name in expected} == expected


def test_raw_and_grouped_forms_of_a_launch_agree_and_count_once(corpus):
    folder = corpus / "accelsim/v3-cublas-gemv-sm70"
    (raw,) = load(folder / "kernel-10686.trace", strict=True).dispatches
    (grouped,) = load(folder, strict=True).dispatches
    assert list(accesses_of(raw)) == list(accesses_of(grouped))
    assert raw.flops == grouped.flops > 0


def test_a_tiled_matmul_has_its_flops_and_its_copied_operands(corpus):
    (dispatch,) = load(corpus / "accelsim/v4-matmul-sm61/kernelslist.g").dispatches
    assert dispatch.flops == 2 * 32**3
    assert dispatch.operands == (
        Operand("buffer1", 0x7FB02D700000, 4096),
        Operand("buffer2", 0x7FB02D701000, 4096),
    )


def test_a_list_without_kernels_is_an_error(corpus):
    with pytest.raises(InputError, match="names no kernel"):
        load(corpus / "accelsim/list-without-kernels")
