"""Omniprobe records as dicts, each form that they are written in, and what a reader should give."""

import json

import numpy as np
from hypothesis import strategies as st

import numaloc
from tests.programs import accesses_of

BASE = 0x7F3A00000000
KERNEL = "k(float*, int) [clone .kd]"
CSV_HEADER = (
    "ADDRESS_MESSAGE,timestamp,kernel,src_line,dispatch,exec_mask,xcc_id,se_id,cu_id,kind,address\n"
)


def lanes(start, count=64, stride=4):
    return [start + lane * stride for lane in range(count)]


def record(addresses, x=0, line=10, op="read", **fields):
    return {
        "kernel_name": KERNEL,
        "dispatch_id": 3,
        "exec": 2 ** len(addresses) - 1,
        "timestamp": 9000,
        "dwarf_line": line,
        "dwarf_column": 7,
        "block_idx_x": x,
        "block_idx_y": 0,
        "block_idx_z": 0,
        "wave_num": 0,
        "xcc_id": x % 8,
        "se_id": 1,
        "cu_id": 2,
        "active_lane_count": len(addresses),
        "user_type": 0,
        "op_type": op,
        "addresses": list(addresses),
    } | fields


def without(fields, *keys):
    return {key: value for key, value in fields.items() if key not in keys}


def json_line(fields, number=str):
    """As Omniprobe writes it: no escapes. `number=hex` gives its earliest form."""

    def spelt(key, value):
        if key == "addresses":
            return f"[{','.join(map(number, value))}]"
        return f'"{value}"' if isinstance(value, str) else number(value) if key == "exec" else value

    return "{" + ",".join(f'"{key}": {spelt(key, value)}' for key, value in fields.items()) + "}\n"


def csv_row(fields):
    start = (
        'ADDRESS_MESSAGE,{timestamp},"{kernel_name}",{dwarf_line},{dispatch_id},0x{exec:016x},'
        "{xcc_id},{se_id},{cu_id},".format(**fields)
    )
    kind = {"read": "1", "write": "2"}[fields["op_type"]]
    return start + kind + "".join(f",0x{address:016x}" for address in fields["addresses"]) + "\n"


def earliest_line(fields, *also_without):
    missing = ("kernel_name", "dispatch_id", "user_type", "op_type", *also_without)
    return json_line(without(fields, *missing), hex)


FORMS = {
    "exact": json_line,
    "joined": lambda fields: json_line(fields).rstrip(),
    "crlf": lambda fields: json_line(fields).replace("\n", "\r\n"),
    "noisy": lambda fields: 'step {1}: {"loss": 0.5, "timestamp": 3}\nA ' + json_line(fields),
    "hex": lambda fields: json_line(fields, hex),
    "csv": lambda fields: csv_row(fields) + json_line(without(fields, "addresses")),
    "earliest json": lambda fields: earliest_line(fields) + csv_row(fields),
    "earliest csv": lambda f: csv_row(f) + earliest_line(f, "addresses") + csv_row(f),
    "compact": lambda fields: json.dumps(fields, separators=(",", ":")) + ",",
    "pretty": lambda fields: json.dumps(fields, indent=2, sort_keys=True) + ",\n",
    "annotated": lambda fields: json.dumps({"tags": [{"a": 1}, {"b": "{"}], **fields}) + "\n",
}


@st.composite
def records(draw, min_size=1):
    """Lanes stay within 1 GB of a base, so that none can be a phantom."""
    base = draw(st.sampled_from([BASE, BASE, 10**14 - 2**10, 2**32]))
    offsets = st.integers(0, 2**29)
    strided = st.builds(lanes, offsets, st.integers(1, 64), st.sampled_from([0, 2, 16, 4096]))
    made = []
    for timestamp in range(draw(st.integers(min_size, 8))):
        drawn = draw(strided | st.lists(offsets, min_size=1, max_size=9))
        dispatch = draw(st.sampled_from([3, 2**64 - 1]))
        fields = record(
            [base + offset for offset in drawn],
            x=draw(st.sampled_from([0, 1, 999])),
            line=draw(st.sampled_from([0, 12])),
            op=draw(st.sampled_from(["read", "write"])),
            wave_num=draw(st.sampled_from([0, 15])),
            dispatch_id=dispatch,
            kernel_name=KERNEL if dispatch == 3 else "f<{lambda(int)#1}, é>",
            timestamp=10**10 + timestamp,
        )
        made.append(fields)
    return made


def expected_records(all_fields):
    rows = [
        (
            (fields["dispatch_id"], fields["kernel_name"]),
            (fields["block_idx_x"], fields["wave_num"]),
            (fields["dwarf_line"], fields["op_type"], tuple(fields["addresses"])),
        )
        for fields in all_fields
    ]
    return sorted(rows, key=lambda row: row[:2])


def records_of(trace):
    return [
        (
            (dispatch.id, dispatch.kernel),
            (access.workgroup, access.wave),
            (access.line, access.operation.name.lower(), access.addresses),
        )
        for dispatch in trace.dispatches
        for access in accesses_of(dispatch)
    ]


def load_text(folder, text, **options):
    path = folder / "run.log"
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    return numaloc.load(path, **options)


def load_records(folder, all_fields, **options):
    return load_text(folder, "".join(map(json_line, all_fields)), **options)


def assert_same_trace(ours, theirs):
    assert [(d.id, d.kernel, d.grid, d.resources, d.dropped_lanes) for d in ours.dispatches] == [
        (d.id, d.kernel, d.grid, d.resources, d.dropped_lanes) for d in theirs.dispatches
    ]
    for one, other in zip(ours.dispatches, theirs.dispatches, strict=True):
        for name, column in one.program.columns.items():
            assert np.array_equal(column, other.program.columns[name]), name
