"""What a kernel's machine code holds: its instructions, registers and spills."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from numaloc.sources.triton.assembly import Instruction, read_amdgcn, read_ptx_accesses
from numaloc.sources.triton.sass import read_sass


@dataclass(frozen=True)
class Binary:
    """`accesses` include at least the global accesses, each with its source column."""

    accesses: tuple[Instruction, ...]
    registers_per_lane: int
    spill_bytes_per_lane: int
    disassemble: Callable[[], str] | None = None

    @cached_property
    def instructions(self) -> tuple[Instruction, ...]:
        return tuple(read_sass(self.disassemble())) if self.disassemble else self.accesses


def read_binary(stages: Mapping[str, Any], run_tool: Callable[..., str]) -> Binary:
    """`stages` is a compiled kernel's `asm`. `run_tool(name, *options)` is given its cubin."""
    if "amdgcn" in stages:
        text = stages["amdgcn"]
        return Binary(
            tuple(read_amdgcn(text)),
            _number_after(".vgpr_count:", text),
            _number_after(".private_segment_fixed_size:", text),
        )
    usage = run_tool("cuobjdump", "--dump-resource-usage")
    return Binary(
        tuple(read_ptx_accesses(stages["ptx"])),
        _number_after("REG:", usage),
        _number_after("STACK:", usage),
        lambda: run_tool("nvdisasm", "--print-code", "--print-line-info-inline"),
    )


def _number_after(label: str, text: str) -> int:
    return int(re.findall(rf"{re.escape(label)}\s*(\d+)", text)[0])
