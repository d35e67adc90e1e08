"""Made-up NVIDIA traces, printed the way the tracers print them."""

import json
import struct
from itertools import pairwise

import zstandard

from numaloc.sources.logs.load import load
from numaloc.trace.ops import OpKind
from tests.programs import accesses_of, executed_ops

GLOBAL = 0x7F10_0000_0000
SHARED = 0x7F20_0100_0000
LOCAL = 0x7F1F_FF00_0000  # below the shared window, as in real headers
EXIT = "ffffffff 0 EXIT 0 0"


def header(launch=1, name="k", grid=(1, 1, 1), threads=32, version="3", lineinfo=None):
    fields = {
        "kernel name": name,
        "kernel id": launch,
        "grid dim": "({},{},{})".format(*grid),
        "block dim": f"({threads},1,1)",
        "shmem": 2048,
        "nregs": 40,
        "binary version": 80,
        "cuda stream id": 0,
        "shmem base_addr": f"{SHARED:#018x}",
        "local mem base_addr": f"{LOCAL:#018x}",
        "nvbit version": "1.5.5",
        "accelsim tracer version": version,
        "enable lineinfo": lineinfo,
    }
    lines = [f"-{key} = {value}\n" for key, value in fields.items() if value is not None]
    return "".join(lines) + "\n#traces format = PC mask dest_num [reg_dests] opcode\n\n"


def packed_addresses(addresses, mode):
    deltas = [b - a for a, b in pairwise(addresses)]
    if mode == 0:
        return " ".join(["0", *(f"{address:#018x}" for address in addresses)])
    return " ".join(map(str, [mode, hex(addresses[0]), *(deltas if mode == 2 else deltas[:1])]))


def memory(opcode, addresses=(GLOBAL,), dst="0", src="1 R2", mode=2):
    """An instruction line from its mask on. The width is 4, as tracers state it for any type."""
    mask = (1 << len(addresses)) - 1
    return f"{mask:08x} {dst} {opcode} {src} 4 {packed_addresses(addresses, mode)}"


def with_pcs(lines):
    return [f"{16 * at:04x} {line}" for at, line in enumerate(lines)]


def block_text(block, warps, cluster=False):
    text = "\n#BEGIN_TB\n\nthread block = {},{},{}\n".format(*block)
    text += "cluster id = 0,0,0\ncluster cta = 0,0,0\ncluster rank = 0\n" * cluster
    for warp, lines in enumerate(warps):
        text += f"\nwarp = {warp}\ninsts = {len(lines)}\n" + "".join(f"{line} \n" for line in lines)
    return text + "\n#END_TB\n"


def one_warp(*lines, **fields):
    """A grouped file. Its first instruction is on line 23."""
    return header(**fields) + block_text((0, 0, 0), [with_pcs([*lines, EXIT])])


def tracez(head, blocks, lines_per_frame=2, dictionary=b""):
    """`blocks` maps (x, y, z) to each warp's lines."""
    known = zstandard.ZstdCompressionDict(dictionary) if dictionary else None
    packer = zstandard.ZstdCompressor(dict_data=known)
    data = head.encode() + b"\0" + struct.pack("<II", len(dictionary), lines_per_frame) + dictionary
    index = struct.pack("<I", len(blocks))
    for block, warps in blocks.items():
        index += struct.pack("<11I", *block, *[0] * 7, len(warps))
        for lines in warps:
            starts = range(0, len(lines), lines_per_frame)
            parts = [lines[at : at + lines_per_frame] for at in starts]
            counts = struct.pack("<II", len(lines), len(parts))
            index += counts + struct.pack(f"<Q{len(parts)}I", len(data), *map(len, parts))
            frames = [packer.compress("\n".join(part).encode()) for part in parts]
            data += counts + b"".join(struct.pack("<I", len(frame)) + frame for frame in frames)
    return data + index + struct.pack("<Q", len(data))


def launch_line(launch, name="k(float*)", grid=(4, 1, 1), context=0x550000000010):
    """mem_trace's line; a launch of None gives the form of NVBit 1.4."""
    sizes = "grid size {},{},{} - block size 64,1,1".format(*grid)
    rest = f"{sizes} - nregs 12 - shmem 256 - cuda stream id 0\n"
    if launch is None:
        return f"Kernel {name} - {rest}"
    opening = f"MEMTRACE: CTX {context:#018x} - LAUNCH - Kernel pc 0x00007f0000100000"
    return f"{opening} - Kernel name {name} - grid launch id {launch} - {rest}"


def record_line(launch, addresses=(GLOBAL,), opcode="LDG.E", x=0, slot=0, context=0x550000000010):
    lanes = "".join(f"{address:#018x} " for address in [*addresses, *[0] * 32][:32])
    opening = (
        "" if launch is None else f"MEMTRACE: CTX {context:#018x} - grid_launch_id {launch} - "
    )
    return f"{opening}CTA {x},0,0 - warp {slot} - {opcode} - {lanes}\n"


def load_text(folder, text, **options):
    path = folder / "trace"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return load(path, **options)


def addresses_of(dispatch):
    return [access.addresses for access in accesses_of(dispatch)]


def steps_of(dispatch):
    """Its ops in words, loops unrolled. Compute is (matrix flops, vector, LDS instructions)."""
    columns = dispatch.program.columns

    def describe(op):
        if op["kind"] == OpKind.COMPUTE:
            return columns["works"][op["argument"]].tolist()[:3]
        if op["kind"] == OpKind.ACCESS:
            return {1: "read", 2: "write", 3: "atomic"}[columns["sites"]["operation"][op["site"]]]
        return f"wait {op['argument']}" if op["kind"] == OpKind.WAIT else "barrier"

    return [describe(op) for op, _ in executed_ops(columns["ops"])]


def cutracer_line(**fields):
    """As its writer dumps an object: keys sorted, and no spaces."""
    return json.dumps(fields, sort_keys=True, separators=(",", ":")) + "\n"


def cutracer_metadata(*instructions, name="k(float*)", grid=(4, 1, 1)):
    table = {
        str(at): {"binary": "00", "regs": [2], "sass": each} for at, each in enumerate(instructions)
    }
    sizes = {
        "grid": grid,
        "block": [64, 1, 1],
        "nregs": 12,
        "shmem_static": 16,
        "shmem_dynamic": 240,
    }
    names = {"mangled_name": "_Z1kPf", "unmangled_name": name}
    return cutracer_line(type="kernel_metadata", instructions=table, **names, **sizes)


def cutracer_record(opcode_id, addresses=(GLOBAL,), launch=0, x=0, **fields):
    usual = {
        "type": "mem_addr_trace",
        "ctx": "0x5a1100",
        "grid_launch_id": launch,
        "cta": [x, 0, 0],
        "warp": 2 * x,
        "opcode_id": opcode_id,
        "pc": hex(16 * opcode_id),
        "addrs": [*addresses, *[0] * 32][:32],
        "timestamp": 1763069214784647489,
        "trace_index": 1,
    }
    return cutracer_line(
        **{key: value for key, value in (usual | fields).items() if value is not None}
    )
