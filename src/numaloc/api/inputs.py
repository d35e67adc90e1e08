"""From whatever names a trace to the Trace."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace

from numaloc.api.cluster_load import load_on_cluster
from numaloc.errors import InputError
from numaloc.machines import Machine, MachineSpec, load_machine
from numaloc.machines.default import machine_for
from numaloc.sources.logs.load import load
from numaloc.sources.workloads.registry import BUILT_IN, workload
from numaloc.support.files import StrPath
from numaloc.trace.model import Operand, Trace
from numaloc.trace.refinement import Refinement
from numaloc.trace.widths import Widths

Source = Trace | StrPath


def trace_and_machine(
    source: Source, machine: MachineSpec | None, threads: int | None, scheduler: str | None = None
) -> tuple[Trace, Machine]:
    """A mistake in `machine` is reported before any reading. None means the trace's own."""
    asked = optional_machine(machine)
    trace = as_trace(source, threads=threads, scheduler=scheduler)
    model, warnings = machine_for(trace, asked)
    return replace(trace, warnings=trace.warnings + warnings), model


def optional_machine(machine: MachineSpec | None) -> Machine | None:
    return None if machine is None else load_machine(machine)


def as_trace(
    source: Source,
    *,
    parameters: Mapping[str, object] | None = None,
    dispatch: int | Iterable[int] | None = None,
    kernel: str | None = None,
    operands: StrPath | Iterable[Operand] | None = None,
    width: Widths | None = None,
    strict: bool = False,
    threads: int | None = None,
    scheduler: str | None = None,
) -> Trace:
    """`source` is a Trace, a file, a folder, `-`, or `workload:NAME` with its `parameters`.

    With `scheduler`, the workers of that Dask cluster read the files.
    """
    if isinstance(source, str) and source.startswith("workload:"):
        source = workload(source, **(parameters or {}))
    elif isinstance(source, str) and source in BUILT_IN and not os.path.lexists(source):
        raise InputError(f"there is no file {source}; the workload is written workload:{source}")
    elif parameters:
        raise InputError("--set is for workloads; name one as the source, such as workload:gemm")
    if isinstance(source, Trace):
        return Refinement(dispatch, kernel, operands, width, threads)(source)
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"a source is a Trace, a path or 'workload:NAME', not a {type(source).__name__}"
        )
    if scheduler is not None:
        refine = Refinement(dispatch, kernel, operands, width, threads)
        return load_on_cluster(source, scheduler, refine, strict, threads)
    return load(
        source,
        dispatch=dispatch,
        kernel=kernel,
        operands=operands,
        width=width,
        strict=strict,
        threads=threads,
    )
