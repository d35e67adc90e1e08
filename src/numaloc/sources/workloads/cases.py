"""The seven cases of the study, and the figures that it prints for them.

The study is "Characterizing LLM Kernel Access and Memory Interaction in Multi-Partition NUMA GPUs".
Its figures are only ever shown beside ours; nothing is computed from them.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from numaloc.sources.workloads.parameters import parameters_of
from numaloc.sources.workloads.registry import BUILT_IN, workload
from numaloc.trace.model import Trace

STUDY_MACHINE = "mcm4"

_KB = 1024


@dataclass(frozen=True)
class Case:
    """`footprints_bytes` is per workgroup, by dispatch id and the tensors that a figure adds up."""

    name: str
    workload: str
    parameters: Mapping[str, object] = field(default_factory=dict)
    slowdown: float | None = None
    footprints_bytes: Mapping[tuple[int, str], int] = field(default_factory=dict)
    swept: str | None = None
    swept_values: tuple[int, ...] = ()

    @property
    def own_value(self) -> int | None:
        """The swept parameter in the case itself."""
        defaults = {each.name: each.default for each in parameters_of(BUILT_IN[self.workload])}
        return defaults[self.swept] if self.swept else None

    def trace(self, **changes: object) -> Trace:
        return workload(self.workload, **{**self.parameters, **changes})


_SEQ_LENS = (256, 512, 1024, 2048, 4096)
_DECODE = {(1, "Q"): 256, (1, "K"): 256 * _KB, (1, "V"): 256 * _KB}
_MOE = {(1, "A"): 56 * _KB, (1, "W"): 896 * _KB, (1, "C"): 8 * _KB}

STUDY_CASES = (
    Case(
        "projection",
        "projection",
        slowdown=1.72,
        footprints_bytes={(1, "A"): 32 * _KB, (1, "W"): 2048 * _KB, (1, "C"): 8 * _KB},
        swept="batch",
        swept_values=(1, 2, 4, 8, 16),
    ),
    Case(
        "mha-decode",
        "mha-decode",
        slowdown=1.64,
        footprints_bytes=_DECODE,
        swept="seq_len",
        swept_values=_SEQ_LENS,
    ),
    Case(
        "gqa-decode",
        "gqa-decode",
        footprints_bytes=_DECODE,
        swept="seq_len",
        swept_values=_SEQ_LENS,
    ),
    Case(
        "mla-decode",
        "mla-decode",
        footprints_bytes={
            (1, "Q"): 256,
            (1, "K+V"): 544 * _KB,
            (1, "mid"): 16 * 2052,
            (2, "mid"): 8208,
            (2, "O+lse"): 1028,
        },
        swept="seq_len",
        swept_values=_SEQ_LENS,
    ),
    Case("prefill", "prefill", slowdown=1.09, footprints_bytes=_DECODE),
    Case("moe-shared", "moe", {"routing": "shared"}, slowdown=1.05, footprints_bytes=_MOE),
    Case("moe-disjoint", "moe", {"routing": "disjoint"}, footprints_bytes=_MOE),
)

# (higher, lower): the study finds the first case's slowdown above the second's.
STUDY_ORDERINGS = (
    ("gqa-decode", "mha-decode"),
    ("mha-decode", "mla-decode"),
    ("moe-disjoint", "moe-shared"),
)
