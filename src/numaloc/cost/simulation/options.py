"""How to simulate, and what a result then takes for granted."""

from collections.abc import Iterator
from dataclasses import dataclass

from numaloc.errors import InputError
from numaloc.machines import Machine
from numaloc.support.units import plural
from numaloc.trace.model import Dispatch, Trace

_MAX_FLOPS = 1e18
_MAX_CYCLES_PER_ACCESS = 1e6


@dataclass(frozen=True)
class SimulationOptions:
    """`first` keeps that many workgroups of each dispatch, in the schedule's order.

    `flops` (per dispatch) and `cycles_per_access` give compute to dispatches that hold none.
    `fast` skips the steady stretches of long dispatches. `seed` chooses the jitter.
    """

    counts_only: bool = False
    first: int | None = None
    ideal: bool = True
    flops: float | None = None
    cycles_per_access: float | None = None
    fast: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        if self.first is not None and self.first < 1:
            raise InputError(f"first must be 1 or more, not {self.first}")
        for name, limit in (("flops", _MAX_FLOPS), ("cycles_per_access", _MAX_CYCLES_PER_ACCESS)):
            value = getattr(self, name)
            if value is not None and not 0 <= value <= limit:
                raise InputError(f"{name} must be from 0 to {limit:g}, not {value}")

    @property
    def is_timed(self) -> bool:
        """Skipping needs a clock, so a fast run has one even if only its counts are wanted."""
        return self.fast or not self.counts_only

    def assumed_flops(self, dispatch: Dispatch) -> float:
        """The FLOPs to spread over a dispatch's accesses."""
        if not dispatch.timing_assumed:
            return 0
        return (dispatch.flops or 0) if self.flops is None else self.flops


def assumptions(trace: Trace, machine: Machine, options: SimulationOptions) -> tuple[str, ...]:
    """Sentences to print beside a result."""
    notes = [provenance(machine), *(_inherited_limits(machine) if options.is_timed else ())]
    if any(dispatch.origin == "modelled" for dispatch in trace.dispatches):
        notes.append(
            "PyTorch's operators are modelled: their tensors are real, but their tiles and order "
            "are what a tuned library might choose."
        )
    if options.is_timed and machine.power and machine.power.burst_joules:
        notes.append(
            "A trace finds the chip rested, as a benchmark does, unless it repeats itself. In a "
            "long run, a short kernel that draws full power is slower."
        )
    if machine.dispatch_pooled:
        notes.append(
            f"{machine.name} gives a workgroup to whichever die has room, so a schedule sets only "
            "their order, unless pages are placed for it."
        )
    if options.fast:
        notes.append(
            "Steady stretches of long dispatches were skipped and their counts scaled. "
            "Lines that only a skipped stretch used before may be called compulsory misses."
        )
    if options.first is not None and any(options.first < d.workgroups for d in trace.dispatches):
        notes.append(f"Only the first {plural(options.first, 'workgroup')} of a dispatch ran.")
    untimed = [dispatch for dispatch in trace.dispatches if dispatch.timing_assumed]
    if not options.is_timed:
        notes.append(
            "No timing: resident workgroups advance in turn, one loop iteration each. They never "
            "drift apart, so a timed run may find other hit rates."
        )
    elif untimed:
        notes.append(
            "The trace has no dependencies, so a wave waits for its loads before a store and "
            f"before it returns to a site. {_assumed_compute(untimed, options)}"
        )
    elif options.flops or options.cycles_per_access:
        notes.append(
            "The trace has its own compute, so --flops and --cycles-per-access are unused."
        )
    if any(
        not (d.resources.registers_per_lane or d.resources.max_workgroups_per_cu)
        for d in trace.dispatches
    ):
        notes.append("Register use is unknown, so it does not limit occupancy.")
    if any(d.resources.lds_bytes > machine.cu.lds_bytes for d in trace.dispatches):
        notes.append(
            f"A workgroup needs more LDS than {machine.name} has; each ran alone on its CU."
        )
    return tuple(notes)


def provenance(machine: Machine) -> str:
    return f"Simulated, not measured. {_trust(machine)} {machine.known_miss}".rstrip()


def _trust(machine: Machine) -> str:
    if not machine.checked_against:
        return f"The {machine.name} model is unchecked: it was checked against no measurements."
    checked = f"The {machine.name} model was checked against {machine.checked_against}"
    if machine.time_error is None:
        return f"{checked}; its times are unchecked."
    return f"{checked}; its mean error in time was {machine.time_error:.0%}."


def _inherited_limits(machine: Machine) -> Iterator[str]:
    """A file that resizes a preset keeps these unless it names them, and they can undo it."""
    if machine.checked_against:
        return
    if machine.power:
        yield (
            f"A power budget of {machine.power.budget_watts:g} W can lower the clock, and does not "
            "grow with the compute units; set power.budget_watts, or power = false."
        )
    if machine.fabric and machine.l2.side == "requester":
        ports = machine.dies * machine.fabric.die_bytes_per_second
        if ports < machine.memory.bytes_per_second * machine.memory.efficiency:
            yield (
                f"The dies together can fetch only {ports / 1e12:.3g} TB/s, which is less than the "
                "memory gives; set fabric.die_bytes_per_second, or fabric = false."
            )


def _assumed_compute(dispatches: list[Dispatch], options: SimulationOptions) -> str:
    parts = []
    if any(map(options.assumed_flops, dispatches)):
        parts.append("the given FLOPs, spread evenly over the accesses")
    if options.cycles_per_access:
        parts.append(f"{options.cycles_per_access:g} cycles per access")
    if parts:
        return f"Compute is {', plus '.join(parts)}."
    return "Compute takes no time; --flops or --cycles-per-access adds some."
