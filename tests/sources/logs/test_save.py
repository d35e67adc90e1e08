import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from numaloc.errors import InputError
from numaloc.sources.logs.save import save
from numaloc.trace.model import Operation, Trace
from tests.programs import Access, accesses_of, dispatch_of
from tests.trace.test_nloc import BASE, version_1_trace

OPERATIONS = {"read": Operation.READ, "write": Operation.WRITE, "readwrite": Operation.ATOMIC}


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_a_line_has_omniprobes_keys_in_its_order(tmp_path):
    dispatch = dispatch_of([Access(5, (BASE, BASE + 8), wave=1, line=12)], (2, 3, 1), id=3)
    save(Trace((dispatch,)), tmp_path / "run.jsonl")
    assert (tmp_path / "run.jsonl").read_text() == (
        '{"kernel_name": "kernel","dispatch_id": 3,"exec": 3,"timestamp": 1,"dwarf_line": 12,'
        '"dwarf_column": 0,"block_idx_x": 1,"block_idx_y": 2,"block_idx_z": 0,"wave_num": 1,'
        '"xcc_id": 0,"se_id": 0,"cu_id": 0,"active_lane_count": 2,"user_type": 0,'
        f'"op_type": "read","addresses": [{BASE},{BASE + 8}]}}\n'
    )


@given(st.lists(st.integers(2**32, 2**47 - 1), min_size=1, max_size=64))
def test_addresses_are_printed_exactly(tmp_path_factory, addresses):
    path = tmp_path_factory.getbasetemp() / "exact.jsonl"
    save(Trace((dispatch_of([Access(0, addresses)]),)), path)
    (line,) = lines_of(path)
    assert (line["addresses"], line["exec"]) == (addresses, 2 ** len(addresses) - 1)


def test_loops_and_tiles_are_unrolled_and_losses_named(tmp_path):
    trace = version_1_trace()
    (warning,) = save(trace, tmp_path / "run.jsonl")
    written = [
        (tuple(line["addresses"]), OPERATIONS[line["op_type"]], line["wave_num"])
        for line in lines_of(tmp_path / "run.jsonl")
    ]
    accesses = [access for each in trace.dispatches for access in accesses_of(each)]
    assert written == [(each.addresses, each.operation, each.wave) for each in accesses]
    for loss in ("widths", "atomics", "operand names", "compute", "grid's size", "no record"):
        assert loss in warning
    assert "wave numbers" not in warning


def test_output_longer_than_the_buffer_is_whole(tmp_path):
    accesses = [Access(0, range(BASE + 256 * i, BASE + 256 * i + 256, 4)) for i in range(2000)]
    save(Trace((dispatch_of(accesses),)), tmp_path / "run.jsonl")
    written = [
        address for line in lines_of(tmp_path / "run.jsonl") for address in line["addresses"]
    ]
    assert written == list(range(BASE, BASE + 256 * 2000, 4))


def test_a_name_cannot_break_the_line(tmp_path):
    dispatch = dispatch_of([Access(0, (BASE,), wave=16)], kernel='a"b\\c\né')
    (warning,) = save(Trace((dispatch,)), tmp_path / "run.jsonl")
    assert lines_of(tmp_path / "run.jsonl")[0]["kernel_name"] == "a_b_c_é"
    assert "control characters in names" in warning
    assert "wave numbers over 15" in warning


@pytest.mark.parametrize(
    ("access", "reason"),
    [
        (Access(65536, (BASE,)), "indices there end at 65,535"),
        (Access(0, (BASE, 2**32 - 1)), "touches 0xffffffff"),
        (Access(0, (BASE, 2**47)), "touches 0x800000000000"),
    ],
)
def test_what_would_be_misread_is_refused(tmp_path, access, reason):
    with pytest.raises(InputError, match=f"{reason}.*save it as .nloc"):
        save(Trace((dispatch_of([access]),)), tmp_path / "run.jsonl")
    assert list(tmp_path.iterdir()) == []


def test_the_last_index_and_address_that_fit_are_written(tmp_path):
    dispatch = dispatch_of([Access(65535, (2**32, 2**47 - 1), width_bytes=16)])
    save(Trace((dispatch,)), tmp_path / "run.jsonl")
    assert lines_of(tmp_path / "run.jsonl")[0]["block_idx_x"] == 65535


def test_an_unknown_suffix_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"end its name with \.nloc"):
        save(version_1_trace(), tmp_path / "run.csv")
