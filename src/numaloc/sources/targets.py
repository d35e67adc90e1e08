"""The GPUs that kernels can be compiled for, as a script's device queries see them."""

from dataclasses import dataclass, replace

from numaloc.errors import InputError, unknown_name
from numaloc.machines import Machine

_KB, _MB, _GB = 1 << 10, 1 << 20, 1 << 30


@dataclass(frozen=True)
class Target:
    name: str
    backend: str
    arch: str | int
    lanes_per_wave: int
    product: str
    capability: tuple[int, int]
    compute_units: int
    lds_bytes: int
    l2_bytes: int
    memory_bytes: int


_MI300X = Target(
    name="gfx942",
    backend="hip",
    arch="gfx942",
    lanes_per_wave=64,
    product="AMD Instinct MI300X",
    capability=(9, 4),
    compute_units=304,
    lds_bytes=64 * _KB,
    l2_bytes=4 * _MB,
    memory_bytes=192 * _GB,
)
_MI355X = replace(
    _MI300X,
    name="gfx950",
    arch="gfx950",
    product="AMD Instinct MI355X",
    capability=(9, 5),
    compute_units=256,
    lds_bytes=160 * _KB,
    memory_bytes=288 * _GB,
)
_H100 = Target(
    name="sm_90",
    backend="cuda",
    arch=90,
    lanes_per_wave=32,
    product="NVIDIA H100 80GB HBM3",
    capability=(9, 0),
    compute_units=132,
    lds_bytes=227 * _KB,
    l2_bytes=50 * _MB,
    memory_bytes=80 * _GB,
)
_A100 = replace(
    _H100,
    name="sm_80",
    arch=80,
    product="NVIDIA A100-SXM4-80GB",
    capability=(8, 0),
    compute_units=108,
    lds_bytes=163 * _KB,
    l2_bytes=40 * _MB,
)
_B200 = replace(
    _H100,
    name="sm_100",
    arch=100,
    product="NVIDIA B200",
    capability=(10, 0),
    compute_units=148,
    l2_bytes=126 * _MB,
    memory_bytes=180 * _GB,
)
TARGETS = {target.name: target for target in (_MI300X, _MI355X, _A100, _H100, _B200)}
DEFAULT_TARGET = "gfx942"
THREADS_PER_CU = 2048
REGISTERS_PER_WORKGROUP = 65536


def find_target(name: str) -> Target:
    if name not in TARGETS:
        raise unknown_name("target", name, TARGETS)
    return TARGETS[name]


def target_on(machine: Machine, asked: str | None = None) -> Target:
    """What to compile for, with the machine's CUs, by which persistent kernels size their grids."""
    target = find_target(asked or machine.target or DEFAULT_TARGET)
    if machine.target not in (None, target.name):
        raise InputError(
            f"{machine.name} is a {machine.target}, so it cannot run code for {target.name}; give "
            "only the machine or only the target"
        )
    return replace(target, compute_units=machine.cus)
