"""What a kernel's machine code holds: its instructions, registers and spills."""

import re
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from numaloc.sources.triton.assembly import Instruction, read_instructions


@dataclass(frozen=True)
class Binary:
    instructions: tuple[Instruction, ...]
    registers_per_lane: int
    spill_bytes_per_lane: int


def read_binary(stages: Mapping[str, Any], cuobjdump: str) -> Binary:
    """`stages` is a compiled kernel's `asm`, and `cuobjdump` the path of NVIDIA's tool."""
    if "amdgcn" in stages:
        text = stages["amdgcn"]
        return Binary(
            tuple(read_instructions(text, "hip")),
            _number_after(".vgpr_count:", text),
            _number_after(".private_segment_fixed_size:", text),
        )
    with tempfile.NamedTemporaryFile() as cubin:
        Path(cubin.name).write_bytes(stages["cubin"])
        usage = subprocess.check_output([cuobjdump, "-res-usage", cubin.name], text=True)
    return Binary(
        tuple(read_instructions(stages["ptx"], "cuda")),
        _number_after("REG:", usage),
        _number_after("STACK:", usage),
    )


def _number_after(label: str, text: str) -> int:
    return int(re.findall(rf"{re.escape(label)}\s*(\d+)", text)[0])
