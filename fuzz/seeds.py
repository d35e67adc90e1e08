"""Write each fuzz target's starting inputs: python -m fuzz.seeds FOLDER"""

import json
import sys
from pathlib import Path

from numaloc._core import Progress
from numaloc._core.storage import encode_program
from tests.sources.logs import nvidia_samples as nvidia
from tests.sources.logs.nvidia_samples import GLOBAL, launch_line, memory, record_line
from tests.trace.test_nloc import version_1_trace


def omniprobe() -> list[str]:
    def fields(lanes: int, block: int) -> str:
        return (
            f'"exec": {2**lanes - 1},"timestamp": 9,"dwarf_line": 12,"dwarf_column": 7,'
            f'"block_idx_x": {block},"block_idx_y": 0,"block_idx_z": 0,"wave_num": 1,"xcc_id": 4,'
            f'"se_id": 2,"cu_id": 9,"active_lane_count": {lanes}'
        )

    def line(addresses: list[int], block: int = 0, listed: bool = True) -> str:
        return (
            f'{{"kernel_name": "k(float*) [clone .kd]","dispatch_id": 3,'
            f'{fields(len(addresses), block)},"user_type": 0,"op_type": "read"'
            + f',"addresses": [{",".join(map(str, addresses))}]' * listed
            + "}\n"
        )

    def row(addresses: list[int]) -> str:
        numbers = f"12,3,{2 ** len(addresses) - 1:#018x},4,2,9,1"
        lanes = ",".join(f"{address:#018x}" for address in addresses)
        return f'ADDRESS_MESSAGE,9,"k(float*) [clone .kd]",{numbers},{lanes}\n'

    few, many = [GLOBAL, GLOBAL + 8], list(range(GLOBAL, GLOBAL + 144, 16))
    oldest = f'{{{fields(2, 0)},"addresses": [{GLOBAL:#x},{GLOBAL + 8:#x}]}}\n'
    return [
        line(few) + line(many, 1) + line(few, 1),
        line([GLOBAL, GLOBAL - 2**31, 2**48, 7]).rstrip() + line(few).replace("read", "write"),
        (row(few) + line(few, listed=False)) * 2 + row(many) + line(many, listed=False),
        (oldest + row(few)) * 2,
        "[\nbanner\n" + json.dumps(json.loads(line(few)), indent=1) + line(few) + "]",
    ]


def accelsim() -> list[str]:
    lanes = [GLOBAL, GLOBAL + 16, GLOBAL + 32]
    use = "ffffffff 1 R8 FFMA 2 R4 UR5 0 0"
    loop = [line for at in (0, 64, 8, 0) for line in (memory("LDG.E", [GLOBAL + at], "1 R4"), use)]
    bodies = [
        loop,
        [
            memory(name, lanes, mode=mode)
            for mode, name in enumerate(["LD.S8", "STG.64", "RED.F64"])
        ],
        [memory("LDGSTS.E.128"), "ffffffff 0 LDGDEPBAR 0 0", "ffffffff 0 DEPBAR.LE 0 0 0"],
        [memory("STS"), "ffffffff 0 BAR.SYNC 0 0", "ffffffff 1 R8 HGMMA.64x8x16 0 1 0"],
        [
            f"00000001 0 UTMALDG.2D 0 2 0x400 1 0x3 8 2 4 {GLOBAL:#x} 4 2 64 0 0",
            "ffffffff 0 SYNCS.PHASECHK 0 0",
            f"00000001 0 UBLKCP.G.S 0 16 0x0 0 16 0 3 1 {GLOBAL:#018x} 0 0",
            "ffffffff 1 R8 HMMA.884.F16.F16.STEP0 1 R4 0",
        ],
    ]
    raw = "".join(f"1 0 0 {at % 2} 9 {line}\n" for at, line in enumerate(nvidia.with_pcs(loop)))
    return [
        *(nvidia.one_warp(*body) for body in bodies),
        nvidia.header(grid=(2, 1, 1), threads=64, lineinfo=1) + raw,
    ]


def nvbit() -> list[str]:
    edited = "CTA 0,0,0 - warp 1 - LDG.E - pc 16 - Thread0,0x1,0x7f1000000000 \n"
    return [
        *(launch_line(a) + record_line(b) for a, b in [(None, None), (1, 0), (0, 0), (2, 3)]),
        record_line(0, [16], "LDGSTS.128") + record_line(0, [GLOBAL], "LDGSTS.128"),
        launch_line(None) + edited + edited.replace("LDG", "STS") + edited.replace("LDG", "ST"),
        "".join(f"{rank}: {line}" for line in (launch_line(0), record_line(0)) for rank in "01"),
        "\x1b[36m[1,0]<stdout>:12:00:01 rank=3 cta=(1, 0, 0) warp_id=200 launch_id=1 LDG size=8 "
        "mask=0x5 addrs: [0x7f1000000000, 0x7f1000000010] values: 1 2 - kernel name k<3 - 1>()\n",
    ]


def cutracer() -> list[str]:
    record = nvidia.cutracer_record
    metadata = nvidia.cutracer_metadata("@P0 LDG.E R2, [R2] ;", "LDGSTS.E ;", "UTMALDG.2D ;")
    return [
        metadata + record(0) + record(0, x=1, active_mask="0x1") + record(1, [16]) + record(1),
        metadata + record(0, type="mem_value_trace", values=[[1]]) + record(2, type="tma_trace"),
        record(0, sass="STG.E.64 ;", type="mem_trace") + record(0, sass="ST ;", trace_index=0),
    ]


def nloc() -> list[bytes]:
    return [encode_program(each.program, Progress()) for each in version_1_trace().dispatches]


def main(root: Path) -> None:
    for target in (omniprobe, accelsim, nvbit, cutracer, nloc):
        folder = root / target.__name__
        folder.mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(target()):
            data = seed if isinstance(seed, bytes) else seed.encode()
            (folder / f"seed-{number}").write_bytes(data)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
