"""The machines and their fields."""

from dataclasses import dataclass, field
from typing import Any

import msgspec

from numaloc.api.result import Result
from numaloc.machines import Machine, load_machine, preset_names
from numaloc.report.blocks import Report
from numaloc.report.descriptions.lists import describe_machines


@dataclass(frozen=True)
class MachineList(Result):
    machines: tuple[Machine, ...] = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"machines": msgspec.to_builtins(list(self.machines))}

    def _describe(self) -> Report:
        return describe_machines(self.machines)


def list_machines(name: str | None = None) -> MachineList:
    """All that are built in, or the one called `name`, which may be a file."""
    return MachineList(tuple(map(load_machine, preset_names() if name is None else [name])))
