"""The one place that sees every torch operator. On the stand-in GPU, it defers their work.

An operator's meta kernel gives its results' shapes at once. Their values are computed on the host,
but only when they are needed or when that is as cheap as remembering how.
"""

import math
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from numaloc.sources.torch.calls import Call
from numaloc.sources.torch.contents import Contents, Deferred, View, call_on_host
from numaloc.sources.torch.device import Device
from numaloc.sources.torch.dispatcher import (
    KEYS,
    has_portable_kernel,
    is_composite,
    needs_values,
    run_gpu_kernel,
    runs_on_host,
)
from numaloc.sources.torch.fakes import is_recording, is_tracing
from numaloc.sources.torch.reads import Reads
from numaloc.sources.torch.tensors import (
    CARRIER,
    HOST,
    Layout,
    Tensor,
    extent_of,
    map_leaves,
    tensors_in,
    unseen,
)
from numaloc.sources.uncomputed import Unknown

_AT_ONCE_BYTES = 1 << 20
_ALLOCATIONS = {"empty", "empty_like", "empty_strided", "empty_permuted", "new_empty"}
_ALLOCATIONS |= {"new_empty_strided"}
_ZEROS = {"zeros", "zeros_like", "new_zeros"}
_PLAIN = torch.Tensor.__torch_dispatch__


class _Caller(threading.local):
    """The function of torch's that the script is in. Meta tensors that it asks for go with it."""

    name = ""
    is_on_gpu = False


class Operators(TorchDispatchMode):  # type: ignore[misc]
    """`observe` gets each call that would run a kernel, while its tensors are alive."""

    supports_higher_order_operators = True

    def __init__(self, device: Device, reads: Reads, observe: Callable[[Call], None]) -> None:
        super().__init__()
        self._device, self._reads, self._observe = device, reads, observe
        self.caller = _Caller()
        self.has_ended = False  # a thread may outlive the stand-in GPU, and keeps its modes
        self.computes_meaningless = True  # small results of unknown inputs, which a script may read
        self.fuses_all_attention = False  # even where the host then cannot give its values
        self.in_script: Callable[[], AbstractContextManager[object]]

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # see below

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if isinstance(func, torch._ops.HigherOrderOperator):
            with self, self.in_script():  # such as flex attention, in its plain form
                return func.dispatch(KEYS.CompositeExplicitAutograd, *args, **kwargs)
        if self.has_ended or is_tracing():
            return func(*args, **kwargs)
        if any(each.__torch_dispatch__ is not _PLAIN for each in types):
            return NotImplemented  # the subclass turns it into operators on plain tensors
        with torch._C.DisableTorchFunction():
            from_gpu = any(map(self._device.holds, tensors_in((args, kwargs))))
            asked = kwargs.get("device")
            to_gpu = from_gpu
            if asked is not None:
                to_gpu = asked.type == "cuda" or (asked.type == "meta" and self.caller.is_on_gpu)
        if func.namespace != "aten" and (from_gpu or to_gpu) and has_portable_kernel(func):
            with self, self.in_script():  # a library's operator, whose own calls are followed
                return run_gpu_kernel(func, args, kwargs)
        if is_composite(func):  # under inference_mode, these arrive before they are taken apart
            with self:
                return func._op_dk(KEYS.CompositeImplicitAutograd, *args, **kwargs)
        with torch._C.DisableTorchFunction():
            if func.is_view or torch.Tag.inplace_view in func.tags:
                return func(*args, **kwargs)
            call = Call.of(func, args, kwargs)
            call.caller = self.caller.name
            with self._device.lock:
                return self._run(call, from_gpu, to_gpu)

    def foreign_call(self, call: Call, cause: str) -> None:
        """Stand for native code, which cannot run here."""
        self._device.distrust(call.outputs, Unknown(cause))
        self._observe(call)

    def _run(self, call: Call, from_gpu: bool, to_gpu: bool) -> Any:
        unknown = self._device.unknown_in(call.inputs)
        elsewhere = [each for each in call.outputs if not self._device.holds(each)]
        to_meta = call.kwargs.get("device") == CARRIER or any(each.is_meta for each in elsewhere)
        if to_gpu and not elsewhere:
            result = self._defer(call, unknown)
            if call.outputs and call.name not in _ALLOCATIONS:
                self._observe(call)
        elif from_gpu and not to_meta:
            result = self._run_now(call, to_gpu=False)
        else:
            self._note_if_read(call, leaves_gpu=False)
            result = call.func(*call.args, **call.kwargs)
        self._follow(call, unknown, result)
        return result

    def _note_if_read(self, call: Call, *, leaves_gpu: bool) -> None:
        # Indexing depends on values only through its masks.
        deciding = call.inputs
        if call.name == "index":
            deciding = [each for each in deciding[1:] if each.dtype in (torch.bool, torch.uint8)]
        if needs_values(call.func):
            self._reads.note(deciding, escapes=True)
        elif leaves_gpu:
            self._reads.note(call.inputs, escapes=False)

    def _follow(self, call: Call, unknown: Unknown | None, result: Any) -> None:
        """What is computed from unknown values is unknown, and what is overwritten no longer is."""
        for tensor in self._overwritten(call):
            allocation, (start, end) = self._device.find(tensor), extent_of(tensor)
            missing = allocation and allocation.uncomputed
            if allocation and missing and start <= missing.start and missing.end <= end:
                allocation.uncomputed = None
        if unknown is not None:
            self._device.distrust((call.outputs, result), unknown)

    def _overwritten(self, call: Call) -> list[Tensor]:
        """The dense tensors that it writes without reading."""
        return [
            tensor
            for name, tensor in call.written
            if all(name != read for read, _ in call.read)
            and tensor.layout is torch.strided
            and tensor.is_contiguous()
        ]

    def _defer(self, call: Call, unknown: Unknown | None) -> Any:
        device = self._device
        if torch.Tag.data_dependent_output in call.func.tags:
            return self._run_now(call, to_gpu=True)
        if _is_small_and_elementwise(call) and self._is_ready(call) and not is_recording():
            return self._run_now(call, to_gpu=True)  # sooner than its meta kernel would
        try:
            args, kwargs = map_leaves((call.args, call.kwargs), torch.Tensor, _without_values)
            result = call.func(*args, **_on(CARRIER, kwargs))
        except (NotImplementedError, RuntimeError) as error:
            has_no_answer = isinstance(error, NotImplementedError) or needs_values(call.func)
            if not (runs_on_host(call.func) and (has_no_answer or _is_small(call))):
                raise
            return self._run_now(call, to_gpu=True)
        returned = tensors_in(result)
        if any(each.layout is not torch.strided for each in returned):
            return self._run_now(call, to_gpu=True)
        is_new = [each.is_meta and not device.holds(each) for each in returned]
        call.results = [each for each, new in zip(returned, is_new, strict=True) if new]
        for tensor in call.results:
            device.own(tensor)
        if not call.outputs or call.name in _ALLOCATIONS or call.name in _ZEROS:
            return result
        if not runs_on_host(call.func):
            cause = f"a result of {call.name}, which has no kernel for the host"
            device.distrust(call.outputs, Unknown(cause))
            return result
        at_once = _is_small(call) and self._is_ready(call)
        if not unknown or (at_once and self.computes_meaningless):
            views = [
                device.view_of(t) if new else None for t, new in zip(returned, is_new, strict=True)
            ]
            with unseen():
                self._remember(call, views, at_once, unknown)
        return result

    def _is_ready(self, call: Call) -> bool:
        tensors = filter(self._device.holds, call.inputs + call.outputs)
        return not any(self._device.view_of(each).contents.maker for each in tensors)

    def _remember(
        self, call: Call, results: list[View | None], at_once: bool, unknown: Unknown | None
    ) -> None:
        device = self._device
        read = {device.find(each) for each in call.inputs}
        for tensor in self._overwritten(call):
            allocation = device.own(tensor)
            if allocation not in read and tensor.nbytes == allocation.size_bytes:
                allocation.replace(Contents(allocation.size_bytes))
                if call.name == "zero_":
                    return
        needed = {id(each) for each in call.inputs + call.outputs}

        def as_it_is_now(tensor: Tensor) -> Any:
            if not device.holds(tensor):
                return tensor if at_once else tensor.detach().clone()
            if id(tensor) in needed:
                return device.view_of(tensor)
            return View(Contents(device.own(tensor).size_bytes), Layout.of(tensor))

        args, kwargs = map_leaves((call.args, call.kwargs), torch.Tensor, as_it_is_now)
        seed = None
        if not at_once and torch.Tag.nondeterministic_seeded in call.func.tags:
            # Its values must not depend on when, or whether, other operators run.
            generator = kwargs.pop("generator", None)
            seed = int(torch.randint(1 << 62, (), generator=generator, device=HOST))
        updates = {}
        for allocation in {device.own(tensor) for _, tensor in call.written}:
            assert allocation.contents is not None
            new = updates[allocation.contents] = Contents(allocation.size_bytes)
            allocation.replace(new)
        for tensor in call.results:
            device.own(tensor).replace(device.view_of(tensor).contents)
        deferred = Deferred(call.func, (args, _on(HOST, kwargs)), updates, results)
        deferred.seed = seed
        if at_once:
            try:
                deferred.run()
            except (NotImplementedError, RuntimeError, IndexError) as error:
                if not (unknown or isinstance(error, NotImplementedError)):
                    raise
                deferred.cancel()
                cause = f"a result of {call.name}, which the host cannot compute in this type"
                device.distrust(call.outputs, unknown or Unknown(cause))

    def _run_now(self, call: Call, *, to_gpu: bool) -> Any:
        device = self._device
        self._note_if_read(call, leaves_gpu=not to_gpu)
        for tensor in filter(device.holds, call.outputs):
            device.own(tensor).for_writing()
        originals = {}

        def to_host(tensor: Tensor) -> Tensor:
            originals[id(values := device.values_of(tensor))] = tensor
            return values

        def to_device(values: Tensor) -> Tensor:
            if (tensor := originals.get(id(values))) is not None:
                if tensor.shape != values.shape:  # it was given as `out`, and has been resized
                    storage = device.upload_storage(values.untyped_storage())
                    tensor.set_(storage, 0, values.shape, values.stride())
                return tensor
            if to_gpu and values.layout is torch.strided and not values.is_quantized:
                call.results.append(device.upload(values))
                return call.results[-1]
            return values

        with unseen():
            args, kwargs = map_leaves((call.args, call.kwargs), torch.Tensor, to_host)
            result = call_on_host(call.func, args, _on(HOST, kwargs))
            return map_leaves(result, torch.Tensor, to_device)


# Under torch.compile, Dynamo would try to compile the handler itself. Torch's own way to prevent
# that imports Dynamo, which takes seconds.
_frames = torch._C._dynamo.eval_frame
_frames.set_code_exec_strategy(
    Operators.__torch_dispatch__.__code__,
    _frames._FrameExecStrategy(_frames._FrameAction.SKIP, _frames._FrameAction.SKIP),
)


def _on(device: Any, kwargs: dict[str, Any]) -> dict[str, Any]:
    return kwargs | {"device": device} if "device" in kwargs else kwargs


def _without_values(tensor: Tensor) -> Tensor:
    """A host tensor among the GPU's is taken as one of them; a scalar takes part as it is."""
    return tensor if tensor.is_meta or tensor.dim() == 0 else tensor.to(CARRIER)


def _is_small(call: Call) -> bool:
    tensors = call.inputs + call.outputs
    return sum(each.numel() * each.element_size() for each in tensors) <= _AT_ONCE_BYTES


def _is_small_and_elementwise(call: Call) -> bool:
    if torch.Tag.pointwise not in call.func.tags or "out" in call.kwargs or not _is_small(call):
        return False
    shapes = [each.shape[::-1] for each in call.inputs]
    axes = range(max(map(len, shapes), default=0))
    size = math.prod(max(shape[axis] for shape in shapes if axis < len(shape)) for axis in axes)
    exotic = any(each.element_size() == 1 and each.is_floating_point() for each in call.inputs)
    return not exotic and size * torch.int64.itemsize <= _AT_ONCE_BYTES
