"""One capture: Triton and torch are intercepted, and each launch becomes a dispatch."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import torch

from numaloc.errors import InputError, NumalocError
from numaloc.sources.torch.device import Device
from numaloc.sources.torch.fake_cuda import pretending
from numaloc.sources.torch.host_code import HostCode
from numaloc.sources.triton.fast_route import run_fast
from numaloc.sources.triton.internals.compiled import Compiled, compilation_of, parameters_of
from numaloc.sources.triton.internals.launching import CHECKERS, VERSION, intercepting
from numaloc.sources.triton.kernel import KernelCode
from numaloc.sources.triton.options import CaptureOptions
from numaloc.sources.triton.recorder import Grid, Recorder
from numaloc.sources.triton.slow_route import run_slow
from numaloc.sources.triton.tuning import Chooser, benchmarks_running_once
from numaloc.sources.uncomputed import Unknown
from numaloc.support.progress import observer
from numaloc.trace.model import Dispatch, Trace


class Session:
    """`alert` is told at once when host code meets values that were not computed."""

    _active = False

    def __init__(self, options: CaptureOptions, alert: Callable[[str], None]) -> None:
        self._options, self._alert = options, alert
        self._has_gpu = bool(torch.cuda.is_available())
        self._device = Device(is_real=self._has_gpu)
        self._chooser = Chooser(options.choices, self._note_config)
        self._kernels: dict[str, KernelCode] = {}
        self._dispatches: list[Dispatch] = []
        self._warnings: dict[str, None] = {}
        self._recording = True
        self.host = HostCode(self._device, self._warn_now, CHECKERS)
        self.launched: dict[str, None] = {}
        self.failure: NumalocError | None = None

    @contextmanager
    def running(self) -> Iterator[None]:
        if Session._active:
            raise InputError("a capture is already running; end it before starting another")
        target, has_gpu = self._options.target, self._has_gpu
        with ExitStack() as stack:
            stack.enter_context(patch.object(Session, "_active", True))
            stack.enter_context(
                intercepting(target, has_gpu, self._on_launch, self._chooser.launch)
            )
            stack.enter_context(benchmarks_running_once(has_gpu, self._unrecorded, self.warn))
            if not has_gpu:
                stack.enter_context(pretending(target, self.host))
            yield
        if self.failure is not None:  # the script caught it, and so a launch is missing
            raise self.failure
        for choice in sorted(self._chooser.unused):
            self.warn(f"--config {choice} was not used: no autotuned kernel that ran fits it")

    def trace(self, source: str) -> Trace:
        return Trace(tuple(self._dispatches), source, tuple(self._warnings))

    def warn(self, text: str) -> None:
        self._warnings[text] = None

    def _warn_now(self, text: str) -> None:
        self.warn(text)
        self._alert(text)

    def _note_config(self, kernel: str, text: str) -> None:
        if self._options.recorded.wants(0, kernel):
            self.warn(text)

    def _unrecorded(self) -> AbstractContextManager[object]:
        return patch.object(self, "_recording", False)

    def _on_launch(self, compiled: Compiled, grid: Grid, arguments: Sequence[Any]) -> None:
        self.launched[compiled.name] = None
        recorded = self._recording and self._options.recorded.wants(0, compiled.name)
        x, y, z = (max(int(extent), 0) for extent in grid)
        if math.prod((x, y, z)) == 0 or (self._has_gpu and not recorded):
            return
        with patch.object(self.host, "paused", True):
            try:
                self._follow(compiled, (x, y, z), arguments, recorded)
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

    def _follow(
        self, compiled: Compiled, grid: Grid, arguments: Sequence[Any], recorded: bool
    ) -> None:
        options = self._options
        if compiled.hash not in self._kernels:
            self._kernels[compiled.hash] = KernelCode(compilation_of(compiled, options.target))
        kernel = self._kernels[compiled.hash]
        recorder = Recorder(kernel, grid, parameters_of(compiled, arguments), self._device)
        lacks_inputs = any(buffer.uncomputed for buffer in recorder.memory.buffers)
        if options.interpret and not (kernel.beyond_interpreter or lacks_inputs):
            run_slow(recorder, compiled, arguments)
        else:
            if options.interpret and kernel.beyond_interpreter:
                self.warn(
                    f"{kernel.name} uses {kernel.beyond_interpreter}, which Triton's interpreter "
                    "cannot be trusted with; numaloc's own evaluator ran it instead"
                )
            outputs = options.interpret or any(
                each.wants(0, kernel.name) for each in options.computed
            )
            run_fast(recorder, outputs=outputs, reads=recorded)
        recorder.memory.commit()
        if not recorded:
            return
        if self.host.escape is not None:
            (line, unknown), self.host.escape = self.host.escape, None
            self.warn(
                f"{line}: the script took values from {unknown.cause}, and then launched "
                f"{kernel.name}. If they decide a later grid or argument, the trace is wrong. "
                f"{unknown.remedy}"
            )
        self._warnings |= recorder.warnings
        dispatch = recorder.finish(len(self._dispatches) + 1)
        if dispatch.workgroups:
            self._dispatches.append(dispatch)
        else:
            self.warn(f"a launch of {kernel.name} touched no memory, and is not in the trace")

    def _distrust_arguments(
        self, compiled: Compiled, arguments: Sequence[Any], error: NumalocError
    ) -> None:
        """A kernel that was left out and could not be followed may have written any of them."""
        for name, given in parameters_of(compiled, arguments):
            if isinstance(given, torch.Tensor):
                cause = f"`{name}`, which {compiled.name} may have written ({error})"
                self._device.distrust(given, Unknown(cause))


def _unforeseen(compiled: Compiled, error: Exception) -> NumalocError:
    return NumalocError(
        f"numaloc could not follow {compiled.name} under Triton {VERSION} ({error!r}). Try "
        "--interpret, or leave this kernel out with --kernel"
    )
