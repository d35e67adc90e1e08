"""Traces of the Triton launches, kept on disk so that each is compiled once."""

import hashlib
import os
from dataclasses import replace
from functools import cache
from importlib.metadata import version
from pathlib import Path

import numaloc


@cache
def _folder() -> Path:
    """NUMALOC_TRACE_CACHE, or else a folder that changes with the code that makes the traces."""
    if given := os.environ.get("NUMALOC_TRACE_CACHE"):
        return Path(given)
    sources = [Path(numaloc.__file__).parent / "sources" / "triton", Path(__file__).parent]
    code = b"".join(path.read_bytes() for each in sources for path in sorted(each.rglob("*.py")))
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    digest = hashlib.sha256(code + version("triton").encode()).hexdigest()
    return home / "numaloc-validation" / digest[:16]


def captured(
    launch: str, machine: str, workgroups_per_cu: int = 0, **arguments: object
) -> numaloc.Trace:
    """The trace of a function of `launches`. `workgroups_per_cu` is for a measured occupancy."""
    path = _folder() / ("-".join(map(str, (launch, machine, *arguments.values()))) + ".nloc")
    if not path.exists():
        with numaloc.capture(target=numaloc.load_machine(machine).target) as recording:
            from validation.kernels import launches

            getattr(launches, launch)(**arguments)
        path.parent.mkdir(parents=True, exist_ok=True)
        numaloc.save(recording.trace, path)
    trace = numaloc.load(path)
    if not workgroups_per_cu:
        return trace
    (dispatch,) = trace.dispatches
    resources = replace(
        dispatch.resources, registers_per_lane=0, max_workgroups_per_cu=workgroups_per_cu
    )
    return replace(trace, dispatches=(replace(dispatch, resources=resources),))
