import dataclasses
import io
import json
import os
import struct
import threading
import zlib
from pathlib import Path

import numpy as np
import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from numaloc._core import Progress
from numaloc._core.storage import VERSION, decode_program, encode_program
from numaloc._core.trace import Program, ProgramBuilder
from numaloc.errors import InputError, LimitError
from numaloc.sources.logs.load import load
from numaloc.trace.model import (
    Dispatch,
    Lifetime,
    Operand,
    Operation,
    Resources,
    Selection,
    Trace,
)
from numaloc.trace.nloc import read_nloc, write_nloc
from numaloc.trace.ops import OpKind, blank_ops
from tests.programs import Access, accesses_of, dispatch_of

# Never regenerate these: they stand for the files that users have stored.
VERSION_1 = Path(__file__).parent / "data" / "version-1.nloc"
VERSION_2 = VERSION_1.with_name("version-2.nloc")
BASE = 0x7F00_0000_0000


def looping_program():
    """Uses every column: two waves in one tile, a step, a table, compute, a wait and a barrier."""
    builder = ProgramBuilder()
    load = builder.add_site(Operation.READ, 16, line=7, column=3, scalar=True)
    add = builder.add_site(Operation.ATOMIC, 4, line=9)
    lanes = np.array([[[[0, 16, 32]], [[512, 256, 64]]]])
    (tile,), _ = builder.add_tiles(lanes, np.ones(lanes.shape, bool))
    ops = blank_ops((2, 7))
    kinds = "LOOP ACCESS ACCESS WAIT COMPUTE BARRIER END_LOOP"
    ops["kind"] = [OpKind[kind] for kind in kinds.split()]
    ops["argument"] = [3, tile, tile, 1, builder.add_work(1 << 40, 12, 5), 0, 0]
    ops["site"][:, 1:3] = load, add
    ops["address"][:, 1:3] = [[BASE + 8192, BASE + 65536], [BASE + 16384, BASE + 65536]]
    ops["step_bytes"][:, 1] = -1024
    ops["table"][:, 2] = builder.add_table([0, 4096, -2048])
    builder.append([(0, 0, 0), (1, 1, 0)], 0, 2, ops)
    return builder.finish((3, 2, 1))


def version_1_trace():
    full = Dispatch(
        id=4,
        kernel="attend<λ>",
        program=looping_program(),
        operands=(
            Operand("kv", BASE, 32768, ("v",)),
            Operand("sum", BASE + 32768, 65536, (), True),
        ),
        resources=Resources(2, 32, 96, 4096, 3),
        flops=1 << 70,
        source_file="attend.py",
        dropped_lanes={"shared memory": 5},
    )
    plain = dispatch_of([Access(2, (BASE, BASE + 2), 2, Operation.WRITE, wave=1)], id=9)
    empty = Dispatch(11, "idle", ProgramBuilder().finish())
    return Trace((full, plain, empty), warnings=("2 damaged lines were skipped",))


def version_2_trace():
    """Version 1's, with every fact that version 2 adds."""
    trace = version_1_trace()
    full, *others = trace.dispatches
    columns = {name: rows.copy() for name, rows in full.program.columns.items()}
    columns["sites"][1] = (9, 0, 4, Operation.ATOMIC, 0, 0, 3, 2, 4, 6, 3, 2, 1, 1, 2)
    columns["works"][0] = (1 << 40, 12, 5, 3, 2, 640, 5, 3, 2, 0)
    keys, sums = full.operands
    full = dataclasses.replace(
        full,
        program=Program(full.grid, columns),
        operands=(dataclasses.replace(keys, dtype="bf16", shape=(64, 250), strides=(256, 1)), sums),
        resources=dataclasses.replace(full.resources, spill_bytes_per_lane=24),
        target="sm_90",
        origin="capture",
        module="layers.0.attention",
        stage="backward",
    )
    lifetimes = (Lifetime(32768, "kv_cache", 4, 12),)
    return dataclasses.replace(trace, dispatches=(full, *others), lifetimes=lifetimes)


def contents(trace):
    def fields(dispatch):
        columns = {name: rows.tolist() for name, rows in dispatch.program.columns.items()}
        return vars(dispatch) | {"program": (dispatch.grid, columns)}

    return trace.warnings, trace.lifetimes, [fields(dispatch) for dispatch in trace.dispatches]


def packed(trace):
    stream = io.BytesIO()
    write_nloc(trace, stream)
    return stream.getvalue()


def unpacked(data, **selection):
    return read_nloc(io.BytesIO(data), "run.nloc", Selection(**selection))


def with_index(data, change):
    """The file with its index edited, and its checksum right."""
    (size,) = struct.unpack_from("<Q", data, 16)
    index = json.loads(zstandard.decompress(data[24 : 24 + size]))
    change(index)
    frame = zstandard.compress(json.dumps(index).encode())
    return data[:12] + struct.pack("<IQ", zlib.crc32(frame), len(frame)) + frame + data[24 + size :]


def test_the_frozen_version_1_file_loads():
    trace = load(VERSION_1)
    assert contents(trace) == contents(version_1_trace())
    last_of_first = list(accesses_of(trace.dispatches[0]))[-1]
    start = BASE + 65536 - 2048
    assert last_of_first == (4, (start + 512, start + 256, start + 64), 4, Operation.ATOMIC, 1, 9)


def test_what_version_1_did_not_hold_is_unknown():
    full = load(VERSION_1).dispatches[0]
    assert (full.target, full.origin, full.resources.spill_bytes_per_lane) == (None, None, None)
    assert {(each.dtype, each.shape, each.strides) for each in full.operands} == {(None,) * 3}
    assert {site[6:] for site in full.program.columns["sites"].tolist()} == {(0,) * 9}


def test_the_frozen_version_2_file_loads():
    assert contents(load(VERSION_2)) == contents(version_2_trace())


@pytest.mark.parametrize("table", ["sites", "works"])
def test_an_enumeration_past_its_last_value_is_refused(table):
    program = looping_program()
    names = program.columns[table].dtype.names
    for name in names[6:15] if table == "sites" else names[6:9]:
        rows = program.columns[table].copy()
        rows[name] = 10
        with pytest.raises(InputError, match="an unknown kind"):
            Program(program.grid, program.columns | {table: rows})


def test_every_field_of_a_dispatch_is_stored():
    trace = version_2_trace()
    assert contents(unpacked(packed(trace))) == contents(trace)
    for field in dataclasses.fields(Dispatch):
        values = [getattr(dispatch, field.name) for dispatch in trace.dispatches]
        assert values.count(values[0]) < len(values), f"no sample sets {field.name}"


def test_the_payload_follows_the_documented_layout():
    program = dispatch_of([Access(1, (100, 104), line=2)]).program
    unknown = [0xFE, 0xFF, 0xFF, 0xFF, 0x1F]  # 2^32 - 1, zigzag-coded
    parts = {
        "grid": [2, 1, 1],
        "streams": [1, 2, 0, 0, 0, 2, 0, 2, *unknown],
        "sites": [1, 4, 0, 8, 2, 0, 0],
        "works and tables": [0, 0],
        "tiles": [2, 0, 2, 1, 0, 0, 0],
        "shapes": [2, 0, 2, 1, 0, 8, 4],
        "templates": [1, 0, 0, 0, 0, 0, *unknown],
        "site facts": [0] * 9,
        "ops": [1, 1, 0, 0xC8, 0x01],
    }
    assert list(encode_program(program, Progress())) == [b for p in parts.values() for b in p]


@given(
    st.lists(
        st.builds(
            Access,
            st.integers(0, 5),
            st.lists(st.integers(0, 2**57 - 17), min_size=1, max_size=64).map(tuple),
            st.sampled_from([1, 4, 16]),
            st.sampled_from(Operation),
            st.integers(0, 2),
            st.integers(0, 3),
        ),
        min_size=1,
        max_size=12,
    )
)
def test_any_program_comes_back(accesses):
    trace = Trace((dispatch_of(accesses),))
    assert contents(unpacked(packed(trace))) == contents(trace)


def test_numpy_integers_and_undecodable_file_names_are_stored():
    dispatch = dispatch_of([Access(0, (8,))], id=np.int64(3), source_file="caf\udce9.py")
    (back,) = unpacked(packed(Trace((dispatch,)))).dispatches
    assert (back.id, back.source_file) == (3, "caf\udce9.py")


def test_identical_launches_share_a_payload():
    trace = Trace(tuple(Dispatch(number, "k", looping_program()) for number in range(3)))
    first, _, last = unpacked(packed(trace)).dispatches
    assert first.program is last.program
    assert (first.id, last.id) == (0, 2)


def test_one_dispatch_loads_without_the_others():
    data = bytearray(VERSION_1.read_bytes())
    data[24 + struct.unpack_from("<Q", data, 16)[0] + 20] ^= 1
    with pytest.raises(InputError, match=r"run\.nloc is damaged: dispatch 4 fails its checksum"):
        unpacked(data)
    assert [each.id for each in unpacked(data[:-1], ids={9}).dispatches] == [9]
    with pytest.raises(InputError, match="no dispatch with id 5"):
        unpacked(data, ids={5})


def test_a_pipe_is_read(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    feeder = threading.Thread(target=pipe.write_bytes, args=[VERSION_1.read_bytes()])
    feeder.start()
    trace = load(pipe, kernel="^kernel$")
    feeder.join()
    assert contents(trace)[1] == contents(version_1_trace())[1][1:2]


def test_any_flipped_byte_and_any_cut_is_refused():
    data = VERSION_1.read_bytes()
    for at in range(len(data)):
        with pytest.raises(InputError, match=r"run\.nloc is (damaged|a version)"):
            unpacked(data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :])
        with pytest.raises(InputError, match="cut short"):
            unpacked(data[:at])
    with pytest.raises(InputError, match="cannot be concatenated"):
        unpacked(data * 2)


def test_a_newer_version_is_named():
    with pytest.raises(InputError, match=r"version 3 \.nloc file.*upgrade numaloc"):
        unpacked(VERSION_1.read_bytes()[:8] + struct.pack("<I", 3) + bytes(40))


@pytest.mark.parametrize(
    "change",
    [
        lambda index: index.pop("payloads"),
        lambda index: index["payloads"][0].update(size_bytes=1 << 70),
        lambda index: index["dispatches"][0].update(program=3),
        lambda index: index["dispatches"][0].update(kernel=None),
        lambda index: index["dispatches"][0]["operands"][0].update(base=-1),
    ],
)
def test_a_wrong_index_with_a_right_checksum_is_refused(change):
    with pytest.raises(InputError, match="its index is malformed"):
        unpacked(with_index(VERSION_1.read_bytes(), change))


def test_unknown_keys_in_the_index_are_ignored():
    data = with_index(VERSION_1.read_bytes(), lambda index: index["dispatches"][0].update(new=1))
    assert contents(unpacked(data)) == contents(version_1_trace())


def test_a_frame_that_claims_a_terabyte_is_refused_at_once():
    frame = b"\x28\xb5\x2f\xfd\xe0" + struct.pack("<Q", 1 << 40) + bytes(8)
    header = VERSION_1.read_bytes()[:12] + struct.pack("<IQ", zlib.crc32(frame), len(frame))
    with pytest.raises(LimitError, match="1 TB"):
        unpacked(header + frame)


def test_a_cut_payload_is_refused():
    payload = encode_program(looping_program(), Progress())
    for size in range(len(payload)):
        with pytest.raises(InputError, match="malformed trace"):
            decode_program(payload[:size], Progress(), VERSION)
