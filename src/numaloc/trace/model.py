"""A trace: dispatches, each a compact program with what is known about its launch."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from numaloc._core.trace import Program
from numaloc.errors import InputError

# "modelled" is a library's kernel, whose real code is unknown, by a model of its addresses.
Origin = Literal["log", "capture", "workload", "modelled"]
# Of a training step. "recompute" is a forward pass that checkpointing runs again.
Stage = Literal["forward", "recompute", "backward"]
# "gradients" are the weights' own; those of activations count as activations.
Role = Literal["weights", "kv_cache", "inputs", "activations", "gradients", "optimizer"]


class Operation(IntEnum):
    READ = 1
    WRITE = 2
    ATOMIC = 3


@dataclass(frozen=True)
class Operand:
    """A tensor: the bytes [base, base + size_bytes).

    `dtype` is spelt as Triton does ("bf16"), and `strides` count elements. Each of the three is
    None where the source does not say.
    """

    name: str
    base: int
    size_bytes: int
    aliases: tuple[str, ...] = ()
    inferred: bool = False
    dtype: str | None = None
    shape: tuple[int, ...] | None = None
    strides: tuple[int, ...] | None = None

    @property
    def end(self) -> int:
        return self.base + self.size_bytes


@dataclass(frozen=True)
class Resources:
    """What a workgroup occupies on a compute unit; 0 or None where the source does not say."""

    waves: int = 0
    lanes_per_wave: int = 64
    registers_per_lane: int = 0
    lds_bytes: int = 0
    max_workgroups_per_cu: int = 0
    spill_bytes_per_lane: int | None = None


@dataclass(frozen=True, eq=False)
class Dispatch:
    """One kernel launch.

    `operands` are the known tensors that it touches, which do not overlap; the analysis infers the
    others. `target` is the architecture that it was compiled for, such as "gfx942" or "sm_90".
    `timing_assumed` says that the source held no dependencies or compute, so the waits are assumed.
    `dropped_lanes` counts, by reason, the lanes that were not global-memory accesses.
    `module` is the PyTorch module that launched it, such as "model.layers.0.mlp".
    """

    id: int
    kernel: str
    program: Program = field(repr=False)
    operands: tuple[Operand, ...] = ()
    resources: Resources = Resources()
    flops: int | None = None
    timing_assumed: bool = False
    source_file: str | None = None
    dropped_lanes: Mapping[str, int] = field(default_factory=dict)
    target: str | None = None
    origin: Origin | None = None
    module: str | None = None
    stage: Stage | None = None

    @property
    def grid(self) -> tuple[int, int, int]:
        return self.program.grid

    @cached_property
    def workgroup_ids(self) -> NDArray[np.uint64]:
        """Linear ids, ascending, of the workgroups with a record. Arrays follow this order."""
        return self.program.workgroup_ids

    @property
    def workgroups(self) -> int:
        return len(self.workgroup_ids)

    @property
    def records(self) -> int:
        return self.program.num_records


@dataclass(frozen=True)
class Lifetime:
    """A tensor's memory, held while the dispatches with ids `first_id` to `last_id` run."""

    size_bytes: int
    role: Role
    first_id: int
    last_id: int


@dataclass(frozen=True)
class Selection:
    """Which dispatches are wanted: by id, by a regular expression on the kernel's name, or both."""

    ids: frozenset[int] | None = None
    kernel: str | None = None

    def __post_init__(self) -> None:
        try:
            re.compile(self.kernel or "")
        except re.error as error:
            raise InputError(
                f"the kernel filter {self.kernel!r} is not a regular expression: {error}"
            ) from error

    def wants(self, dispatch_id: int, kernel: str) -> bool:
        if self.ids is not None and dispatch_id not in self.ids:
            return False
        return self.kernel is None or self.kernel in kernel or bool(re.search(self.kernel, kernel))

    def nothing_found(self, source: str) -> InputError:
        wanted = [f"id {' or '.join(map(str, sorted(self.ids)))}"] if self.ids is not None else []
        wanted += [f"a kernel that matches {self.kernel!r}"] if self.kernel is not None else []
        return InputError(
            f"{source} has no dispatch with {' and '.join(wanted)}; `numaloc list` shows them all"
        )


@dataclass(frozen=True, eq=False)
class Trace:
    """Dispatches in launch order. `source` names where they came from, for messages.

    `lifetimes` has every tensor on the device, touched or not, or none if the source does not say.
    """

    dispatches: tuple[Dispatch, ...]
    source: str = "trace"
    warnings: tuple[str, ...] = ()
    lifetimes: tuple[Lifetime, ...] = ()

    def select(self, selection: Selection) -> "Trace":
        kept = tuple(each for each in self.dispatches if selection.wants(each.id, each.kernel))
        if self.dispatches and not kept:
            raise selection.nothing_found(self.source)
        return replace(self, dispatches=kept)
