"""One capture: Triton and torch are intercepted, and each launch becomes a dispatch."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from typing import Any
from unittest.mock import patch

import torch

from numaloc.errors import InputError, NumalocError
from numaloc.machines import load_machine
from numaloc.machines.default import PRESET_OF_TARGET
from numaloc.sources.torch.calls import Call
from numaloc.sources.torch.device import Device
from numaloc.sources.torch.gpu import StandInGpu
from numaloc.sources.torch.leftovers import bring_to_host, leave_behind
from numaloc.sources.torch.modelled import OperatorModels, kernel_name
from numaloc.sources.torch.recorder import OperatorRecorder
from numaloc.sources.torch.tensors import unseen
from numaloc.sources.torch.untraced import Untraced
from numaloc.sources.triton.deferral import run_deferring
from numaloc.sources.triton.fast_route import run_fast
from numaloc.sources.triton.generated import launching_generated_kernels
from numaloc.sources.triton.internals.baselines import baselines_standing_in
from numaloc.sources.triton.internals.compiled import Compiled, compilation_of, parameters_of
from numaloc.sources.triton.internals.launching import TESTING, VERSION, intercepting
from numaloc.sources.triton.kernel import KernelCode
from numaloc.sources.triton.options import CaptureOptions
from numaloc.sources.triton.recorder import Grid, Parameter, Recorder
from numaloc.sources.triton.repeats import Earlier, Outcome, Repeat
from numaloc.sources.triton.slow_route import run_slow
from numaloc.sources.triton.tuning import Chooser, Rank, benchmarks_running_once
from numaloc.sources.uncomputed import Unknown
from numaloc.support.progress import observer
from numaloc.trace.instances import Programs
from numaloc.trace.model import Dispatch, Trace
from numaloc.trace.nloc import packed


class Session:
    """`alert` is told at once when host code meets values that were not computed.

    `rank` orders a launch's autotune configurations, if a choice asks for the best.
    """

    def __init__(
        self, options: CaptureOptions, alert: Callable[[str], None], rank: Rank | None = None
    ) -> None:
        self._options, self._alert = options, alert
        self._untraced = Untraced()
        self._gpu: StandInGpu | None = None
        if not torch.cuda.is_available():
            self._gpu = StandInGpu(options.target, self.warn, self._on_operator, self._warn_now)
        self._device = self._gpu.device if self._gpu else Device(is_real=True)
        self._operators = self._operator_recorder() if options.torch_ops else None
        self._chooser = Chooser(options.choices, rank, self._note_config, self.warn)
        self._kernels: dict[str, KernelCode] = {}
        self._earlier: dict[Hashable, Earlier] = defaultdict(dict)
        self._dispatches: list[Dispatch] = []
        self._programs: Programs = {}
        self._traced_bytes = 0
        self._warnings: dict[str, None] = {}
        self._recording = True
        self.launched: dict[str, None] = {}
        self.failure: NumalocError | None = None

    @property
    def has_read_unknown(self) -> bool:
        return self._gpu is not None and self._gpu.reads.has_read_unknown

    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple(self._warnings)

    @property
    def autotuned(self) -> tuple[str, ...]:
        return tuple(self._chooser.kernels)

    @contextmanager
    def running(self) -> Iterator[None]:
        if Device.of_capture is not None:
            raise InputError("a capture is already running; end it before starting another")
        target, gpu = self._options.target, self._gpu
        with ExitStack() as stack:
            stack.enter_context(patch.object(Device, "of_capture", self._device))
            stack.enter_context(
                intercepting(target, gpu is None, self._on_launch, self._chooser.launch)
            )
            stack.enter_context(
                launching_generated_kernels(gpu is None, self._chooser.launch, self.warn)
            )
            stack.enter_context(benchmarks_running_once(gpu is None, self._unrecorded, self.warn))
            if gpu is not None:
                stack.callback(leave_behind, gpu.device)
                stack.enter_context(baselines_standing_in(self._on_vendor_routine, self.warn))
                check = gpu.reads.forgiving(TESTING.assert_close)
                stack.enter_context(patch.object(TESTING, "assert_close", check))
                stack.enter_context(gpu.running())
            if self._operators is not None:
                stack.enter_context(self._operators.modules.following())
            yield
        if self.failure is not None:  # the script caught it, and so a launch is missing
            raise self.failure
        for choice in sorted(self._chooser.unused):
            self.warn(f"--config {choice} was not used: no autotuned kernel that ran fits it")

    def trace(self, source: str) -> Trace:
        left_out = self._untraced.warning(self._traced_bytes)
        dispatches, warnings = tuple(self._dispatches), (*self._warnings, *filter(None, [left_out]))
        if (operators := self._operators) is None:
            return Trace(dispatches, source, warnings)
        warnings += operators.models.warnings
        return Trace(dispatches, source, warnings, operators.ledger.lifetimes)

    def warn(self, text: str) -> None:
        self._warnings[text] = None

    def _warn_now(self, text: str) -> None:
        if text not in self._warnings:
            self.warn(text)
            self._alert(text)

    def _note_config(self, kernel: str, text: str) -> None:
        if self._options.recorded.wants(0, kernel):
            self.warn(text)

    def _unrecorded(self) -> AbstractContextManager[object]:
        return patch.object(self, "_recording", False)

    def _operator_recorder(self) -> OperatorRecorder:
        if self._gpu is None:
            raise InputError(
                "--torch-ops needs numaloc's stand-in for the GPU; hide the real one with "
                "CUDA_VISIBLE_DEVICES='' or HIP_VISIBLE_DEVICES=''"
            )
        self._gpu.operators.fuses_all_attention = True
        machine = load_machine(PRESET_OF_TARGET[self._options.target.name])
        return OperatorRecorder(self._device, OperatorModels(machine))

    def _on_operator(self, call: Call) -> None:
        if self._operators is None:
            self._untraced.add(call)
        elif self._recording:
            self.launched[name := kernel_name(call)] = None
            if self._options.recorded.wants(0, name) and (found := self._operators.instance(call)):
                self._dispatches.append(found.dispatch(self._programs))

    def _on_vendor_routine(self, name: str, inputs: list[Any], output: Any) -> None:
        assert self._gpu is not None
        call = Call(name, read=[("input", each) for each in inputs], written=[("out", output)])
        with unseen():
            self._gpu.operators.foreign_call(call, f"a result of {name}, which needs a GPU")

    def _on_launch(self, compiled: Compiled, grid: Grid, arguments: Sequence[Any]) -> None:
        self.launched[compiled.name] = None
        recorded = self._recording and self._options.recorded.wants(0, compiled.name)
        x, y, z = (max(int(extent), 0) for extent in grid)
        if math.prod((x, y, z)) == 0 or (self._gpu is None and not recorded):
            return
        with unseen(), self._device.lock:
            try:
                outcome = self._outcome(compiled, (x, y, z), arguments, recorded)
            except MemoryError:
                raise
            except Exception as error:
                failure = error if isinstance(error, NumalocError) else _unforeseen(compiled, error)
                if not recorded:
                    self._distrust_arguments(compiled, arguments, failure)
                    return
                self.failure = self.failure or failure
                raise failure from None if failure is error else error
            finally:
                observer.get()(None)
            if recorded:
                self._record(compiled.name, outcome)

    def _outcome(
        self, compiled: Compiled, grid: Grid, arguments: Sequence[Any], recorded: bool
    ) -> Outcome:
        parameters = parameters_of(compiled, arguments)
        self._check_placement(compiled.name, parameters)
        repeat = Repeat(self._earlier[compiled.hash, grid, recorded], self._device, parameters)
        if outcome := repeat.replay():
            return outcome
        if compiled.hash not in self._kernels:
            self._kernels[compiled.hash] = KernelCode(
                compilation_of(compiled, self._options.target)
            )
        recorder = Recorder(self._kernels[compiled.hash], grid, parameters, self._device)
        self._run(recorder, compiled, arguments, parameters, recorded)
        outcome = Outcome(None, 0)
        if recorded:
            dispatch = recorder.finish()
            if self._options.only_saved:
                dispatch = packed(dispatch)
            self._warnings |= recorder.warnings
            outcome = Outcome(dispatch if dispatch.workgroups else None, recorder.touched_bytes)
        repeat.remember(recorder, outcome)
        recorder.memory.commit()
        return outcome

    def _check_placement(self, kernel: str, parameters: Sequence[Parameter]) -> None:
        for name, given in parameters:
            is_tensor = isinstance(given, torch.Tensor)
            if is_tensor and bring_to_host(given).is_meta and not self._device.holds(given):
                raise InputError(
                    f"`{name}` of {kernel} has no memory: it is a meta tensor, or was made in a "
                    "thread that is older than the capture"
                )

    def _run(
        self,
        recorder: Recorder,
        compiled: Compiled,
        arguments: Sequence[Any],
        parameters: Sequence[Parameter],
        recorded: bool,
    ) -> None:
        options, kernel = self._options, recorder.kernel
        lacks_inputs = any(buffer.uncomputed for buffer in recorder.memory.buffers)
        if options.interpret and not (kernel.beyond_interpreter or lacks_inputs):
            return run_slow(recorder, compiled, arguments)
        if options.interpret and kernel.beyond_interpreter:
            self.warn(
                f"{kernel.name} uses {kernel.beyond_interpreter}, which Triton's interpreter "
                "cannot be trusted with; numaloc's own evaluator ran it instead"
            )
        if options.interpret or any(each.wants(0, kernel.name) for each in options.computed):
            return run_fast(recorder, outputs=True, reads=recorded)
        return run_deferring(recorder, parameters, reads=recorded)

    def _record(self, kernel: str, outcome: Outcome) -> None:
        if self._gpu is not None and self._gpu.reads.escape is not None:
            (line, unknown), self._gpu.reads.escape = self._gpu.reads.escape, None
            self.warn(
                f"{line}: the script took values from {unknown.cause}, and then launched "
                f"{kernel}. If they decide a later grid or argument, the trace is wrong. "
                f"{unknown.remedy}"
            )
        if outcome.dispatch is None:
            self.warn(f"a launch of {kernel} touched no memory, and is not in the trace")
        else:
            dispatch = replace(outcome.dispatch, id=len(self._dispatches) + 1)
            self._dispatches.append(
                self._operators.placed(dispatch) if self._operators else dispatch
            )
            self._traced_bytes += outcome.touched_bytes

    def _distrust_arguments(
        self, compiled: Compiled, arguments: Sequence[Any], error: NumalocError
    ) -> None:
        """A kernel that was left out and could not be followed may have written any of them."""
        for name, given in parameters_of(compiled, arguments):
            cause = f"`{name}`, which {compiled.name} may have written ({error})"
            self._device.distrust(given, Unknown(cause))


def _unforeseen(compiled: Compiled, error: Exception) -> NumalocError:
    return NumalocError(
        f"numaloc could not follow {compiled.name} under Triton {VERSION} ({error!r}). Try "
        "--interpret, or leave this kernel out with --kernel"
    )
