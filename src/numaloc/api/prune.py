"""The simulator inside Triton's own autotuner."""

import inspect
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from numaloc.errors import InputError

if TYPE_CHECKING:
    from numaloc.machines import MachineSpec

Config = Any  # triton.Config


@dataclass(frozen=True)
class _Pruner:
    kernel: Any
    machine: "MachineSpec | None"
    keep: int
    # Tells `tune` that what this drops is valid, and should be ranked too.
    judges_only_speed = True

    def __call__(
        self, configs: Iterable[Config], named_args: Mapping[str, Any], /, **keywords: Any
    ) -> list[Config]:
        listed = list(configs)
        if len(listed) <= self.keep:
            return listed
        notes: list[str] = []
        try:
            kept = [
                listed[at] for at in self._shortlist(listed, named_args, keywords, notes.append)
            ]
        except Exception as error:
            cause = error if isinstance(error, InputError) else repr(error)
            kept, notes = listed, [f"keeps all {len(listed)} configurations: {cause}"]
        for note in notes:
            warnings.warn(f"numaloc.prune {note}", RuntimeWarning, stacklevel=2)
        return kept

    def _shortlist(
        self,
        configs: Sequence[Config],
        named_args: Mapping[str, Any],
        keywords: Mapping[str, Any],
        warn: Callable[[str], None],
    ) -> list[int]:
        # A program whose kernel is never tuned pays for none of these.
        from numaloc.advice.configs.shortlist import shortlist
        from numaloc.machines import load_machine
        from numaloc.machines.default import machine_like
        from numaloc.sources.targets import target_on
        from numaloc.sources.triton.internals.autotuned import AutotunedLaunch, present_device

        kernel = self.kernel() if inspect.isfunction(self.kernel) else self.kernel
        launch = AutotunedLaunch(kernel, configs, named_args, keywords)
        asked = self.machine
        machine = machine_like(*present_device()) if asked is None else load_machine(asked)
        return shortlist(launch, machine, target_on(machine), self.keep, warn)


def prune(
    kernel: Any, machine: "MachineSpec | None" = None, keep: int = 5
) -> Callable[..., list[Config]]:
    """A function for Triton's `early_config_prune` that keeps the `keep` most promising configs.

    `kernel` is the `@triton.jit` function with its `@triton.heuristics`, if any, or a function
    that returns it, such as `lambda: matmul` in the kernel's own decorator. `machine` is by default
    the preset most like the device. The kernel is never run. Whatever cannot be judged is kept,
    with a `RuntimeWarning`.
    """
    if not isinstance(keep, int) or keep < 1:
        raise InputError(f"keep must be a whole number from 1 up, not {keep!r}")
    return _Pruner(kernel, machine, keep)
