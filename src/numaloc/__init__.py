"""Who shares which bytes on a multi-die GPU, what that costs, and what to change."""

import importlib
from typing import TYPE_CHECKING, Any

from numaloc.errors import InputError, LimitError, NumalocError

if TYPE_CHECKING:
    from numaloc import kernels
    from numaloc.api.advise import Advice, advise
    from numaloc.api.analyze import Analysis, analyze
    from numaloc.api.capture import Recording, capture
    from numaloc.api.check_remap import RemapCheck, check_remap
    from numaloc.api.compare import Comparison, compare
    from numaloc.api.inspect import Inspection, inspect
    from numaloc.api.model import ModelResult, model
    from numaloc.api.prune import prune
    from numaloc.api.simulate import SimulationResult, simulate
    from numaloc.api.study import Study, study
    from numaloc.api.sweep import Sweep, sweep
    from numaloc.api.tune import Tuning, tune
    from numaloc.machines import Machine, load_machine
    from numaloc.sources.logs.load import load
    from numaloc.sources.logs.save import save
    from numaloc.sources.workloads.builder import WorkloadBuilder
    from numaloc.sources.workloads.registry import workload
    from numaloc.trace.builder import TraceBuilder
    from numaloc.trace.model import Dispatch, Operand, Trace

__version__ = "0.2.0"

# Each name is imported on first use, so that `import numaloc` costs next to nothing.
_EXPORTS = {
    "api.advise": ("Advice", "advise"),
    "api.analyze": ("Analysis", "analyze"),
    "api.check_remap": ("RemapCheck", "check_remap"),
    "api.capture": ("Recording", "capture"),
    "api.compare": ("Comparison", "compare"),
    "api.inspect": ("Inspection", "inspect"),
    "api.model": ("ModelResult", "model"),
    "api.prune": ("prune",),
    "api.simulate": ("SimulationResult", "simulate"),
    "api.study": ("Study", "study"),
    "api.sweep": ("Sweep", "sweep"),
    "api.tune": ("Tuning", "tune"),
    "machines": ("Machine", "load_machine"),
    "trace.builder": ("TraceBuilder",),
    "sources.logs.load": ("load",),
    "trace.model": ("Dispatch", "Operand", "Trace"),
    "sources.logs.save": ("save",),
    "sources.workloads.builder": ("WorkloadBuilder",),
    "sources.workloads.registry": ("workload",),
}

__all__ = [
    "Advice",
    "Analysis",
    "Comparison",
    "Dispatch",
    "InputError",
    "Inspection",
    "LimitError",
    "Machine",
    "ModelResult",
    "NumalocError",
    "Operand",
    "Recording",
    "RemapCheck",
    "SimulationResult",
    "Study",
    "Sweep",
    "Trace",
    "TraceBuilder",
    "Tuning",
    "WorkloadBuilder",
    "advise",
    "analyze",
    "capture",
    "check_remap",
    "compare",
    "inspect",
    "kernels",
    "load",
    "load_machine",
    "model",
    "prune",
    "save",
    "simulate",
    "study",
    "sweep",
    "tune",
    "workload",
]

if not TYPE_CHECKING:  # or type checkers would accept any name

    def __getattr__(name: str) -> Any:
        if name == "kernels":
            return importlib.import_module("numaloc.kernels")
        for module, names in _EXPORTS.items():
            if name in names:
                return getattr(importlib.import_module(f"numaloc.{module}"), name)
        raise AttributeError(f"module 'numaloc' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
