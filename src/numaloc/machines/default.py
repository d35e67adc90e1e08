"""The machine for a trace: the one that was asked for, or else the preset of the trace's target."""

import re
from collections import Counter

from numaloc.errors import InputError
from numaloc.machines.loader import load_machine, preset_names
from numaloc.machines.schema import Machine
from numaloc.support.units import printable
from numaloc.trace.model import Trace

DEFAULT_MACHINE = "mi300x"
PRESET_OF_TARGET = {
    "gfx942": "mi300x",
    "gfx950": "mi355x",
    "sm_80": "a100-80gb",
    "sm_90": "h100",
    "sm_100": "b200",
}


def machine_for(trace: Trace, asked: Machine | None) -> tuple[Machine, tuple[str, ...]]:
    """The machine, and a warning for each of the trace's targets that is not the machine's."""
    counts = Counter(each.target for each in trace.dispatches if each.target)
    targets = [target for target, _ in counts.most_common()]
    presets = [PRESET_OF_TARGET[target] for target in targets if target in PRESET_OF_TARGET]
    machine = asked or load_machine(presets[0] if presets else DEFAULT_MACHINE)
    foreign = [target for target in targets if machine.target not in (None, target)]
    return machine, tuple(_mismatch(trace, target, machine) for target in foreign)


def machine_like(target: str, cus: int, product: str = "", memory_bytes: int = 0) -> Machine:
    """For a device: the preset of its architecture that is most like it, with its CUs.

    Chips with as many CUs can differ in their memory or power, as H100 and H200 do.
    """
    alike = [each for each in map(load_machine, preset_names()) if each.target == target]
    if not alike:
        raise InputError(f"no preset has the architecture {printable(target)}; give a machine")
    words = re.findall("[a-z0-9]+", product.lower())

    def distance(preset: Machine) -> tuple[float, ...]:
        return (
            abs(preset.cus - cus),
            preset.name.partition("-")[0] not in words,
            abs(preset.memory.size_bytes - memory_bytes) if memory_bytes else 0,
            preset.name != PRESET_OF_TARGET.get(target),
        )

    nearest = min(alike, key=distance)
    if nearest.cus == cus:
        return nearest
    return nearest.with_fields({"cus_per_die": max(cus // nearest.dies, 1)})


def _mismatch(trace: Trace, target: str, machine: Machine) -> str:
    preset = PRESET_OF_TARGET.get(target)
    return (
        f"{trace.source} was compiled for {printable(target)}, but {machine.name} is a "
        f"{machine.target}, which would run other code; "
        + (f"the preset for it is {preset}" if preset else "no preset has that architecture")
    )
