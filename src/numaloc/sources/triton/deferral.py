"""A kernel's large integer outputs, such as quantised weights, wait until something reads them."""

from collections.abc import Sequence
from typing import Any

import torch

from numaloc.sources.torch.contents import Contents, Deferred, View
from numaloc.sources.torch.device import Device
from numaloc.sources.torch.tensors import Layout
from numaloc.sources.triton.fast_route import run_fast
from numaloc.sources.triton.flow import COMBINERS, LOOPS
from numaloc.sources.triton.ir import Op
from numaloc.sources.triton.kernel import KernelCode
from numaloc.sources.triton.memory import Buffer
from numaloc.sources.triton.recorder import Grid, Parameter, Recorder
from numaloc.trace.model import Operation

_AT_ONCE_BYTES = 1 << 20
# The evaluator has steps of its own for these.
_FOLLOWED = (*COMBINERS, *LOOPS, "scf.if", "tt.call", "tt.get_program_id", "tt.get_num_programs")


def run_deferring(recorder: Recorder, parameters: Sequence[Parameter], *, reads: bool) -> None:
    """The fast route, computing only what addresses need, if that is safe and saves work."""
    flow, sites = recorder.kernel.flow, recorder.sites
    writers = [op for op, each in flow.accesses.items() if each.operation != Operation.READ]
    stores = [op for op in writers if flow.writes_indices(op)]
    if not (stores and (inputs := _inputs_if_deferrable(recorder, stores)) is not None):
        return run_fast(recorder, outputs=False, reads=reads)
    run_fast(recorder, outputs=False, reads=reads, skipped=stores)
    # Only its arguments, as they were before it ran, could be kept for later.
    if recorder.memory.pointees or any(each.is_writable for each in recorder.memory.buffers):
        recorder.start_again()
        return run_fast(recorder, outputs=False, reads=reads)
    return _defer(
        recorder, parameters, inputs, {each for op in stores if (each := sites[op].origin)}
    )


def _inputs_if_deferrable(recorder: Recorder, stores: list[Op]) -> set[Buffer] | None:
    """The buffers that it would read later. It must be certain now that it can compute them all."""
    kernel, sites = recorder.kernel, recorder.sites
    needed = kernel.flow.needed(
        [op for op in sites if sites[op].operation != Operation.READ], stores
    )
    makers = {op for value in needed if (op := kernel.flow.definitions.get(value))}
    inputs = {sites[op].origin for op in makers & sites.keys()}
    outputs = {sites[op].origin for op in stores}
    others = {site.origin for op, site in sites.items() if op not in stores}
    buffers = [each for each in inputs | outputs if each and each.allocation.contents]
    is_safe = (
        len(buffers) == len(inputs | outputs)
        and all(each.allocation.contents for each in recorder.memory.buffers)
        and None not in others
        and outputs.isdisjoint(others)
        and all(sites[op].operation == Operation.WRITE for op in stores)
        and all(op in kernel.rules or op in sites or op.name in _FOLLOWED for op in makers)
        and not any(each.uncomputed for each in inputs if each)
    )
    is_costly = sum(each.size_bytes for each in buffers) > _AT_ONCE_BYTES or any(
        each.allocation.contents and each.allocation.contents.maker for each in buffers
    )
    return set(buffers) if is_safe and is_costly else None


def _defer(
    recorder: Recorder, parameters: Sequence[Parameter], kept: set[Buffer], outputs: set[Buffer]
) -> None:
    def as_it_is_now(given: Any, buffer: Buffer | None) -> Any:
        if buffer is None:
            return given
        contents = buffer.allocation.contents if buffer in kept else None
        return View(contents or Contents(buffer.size_bytes), Layout.of(given))

    pairs = zip(parameters, recorder.buffers, strict=True)
    arguments = [(name, as_it_is_now(given, buffer)) for (name, given), buffer in pairs]
    updates = {}
    for buffer in outputs:
        assert buffer.allocation.contents is not None
        new = updates[buffer.allocation.contents] = Contents(buffer.size_bytes)
        buffer.allocation.replace(new)
        buffer.is_writable = True
    written = [at for at, buffer in enumerate(recorder.buffers) if buffer in outputs]
    Deferred(_Evaluation(recorder.kernel, recorder.grid, written), (arguments, {}), updates, [])


class _Evaluation:
    """Stands where an operator would, and is given host tensors."""

    def __init__(self, kernel: KernelCode, grid: Grid, written: list[int]) -> None:
        self._kernel, self._grid, self._written = kernel, grid, written

    def name(self) -> str:
        return self._kernel.name

    def __call__(self, *parameters: Parameter) -> None:
        # As beside a real GPU, it writes to copies. Only the integer outputs are taken from them.
        recorder = Recorder(self._kernel, self._grid, parameters, Device(is_real=True))
        run_fast(recorder, outputs=False, reads=False)
        for at in self._written:
            buffer, tensor = recorder.buffers[at], parameters[at][1]
            if buffer and buffer.is_writable and isinstance(tensor, torch.Tensor):
                tensor.untyped_storage().copy_(buffer.host)
