"""The stand-in GPU as a whole."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import torch
from torch.utils import _device as default_device

from numaloc.sources.targets import Target
from numaloc.sources.torch.calls import Call
from numaloc.sources.torch.device import Device
from numaloc.sources.torch.fakes import fake_replacements
from numaloc.sources.torch.operators import Operators
from numaloc.sources.torch.placement import Placement
from numaloc.sources.torch.reads import Reads
from numaloc.sources.torch.runtime import Replacement, runtime_replacements
from numaloc.sources.torch.tensors import Storage, Tensor, names_gpu, tensors_in, unseen
from numaloc.support.environment import environment_defaults


class StandInGpu:
    """While it runs, torch has one GPU, whose tensors have addresses and take no memory.

    `observe` gets every operator that would run a kernel there, in order. `device` gives the
    addresses of its tensors, and their values if they are asked for. `alert`, or else `warn`, is
    told when the script reads values that were not computed.
    """

    def __init__(
        self,
        target: Target,
        warn: Callable[[str], None],
        observe: Callable[[Call], None],
        alert: Callable[[str], None] | None = None,
    ) -> None:
        self._target, self._warn = target, warn
        self.device = Device()
        self.reads = Reads(self.device, alert or warn)
        self.operators = Operators(self.device, self.reads, observe)
        self._placement = Placement(self.device, self.reads, self.operators)
        self.operators.in_script = lambda: self._placement

    @contextmanager
    def running(self) -> Iterator[None]:
        replacements = runtime_replacements(self._target, self.device, self._warn)
        with ExitStack() as stack:
            for owner, name, value in replacements + fake_replacements() + self._replacements():
                stack.enter_context(patch.object(owner, name, value, create=True))
            # Dynamo compiles nothing under a dispatch mode, and with `fullgraph` would raise.
            stack.enter_context(environment_defaults(TORCHDYNAMO_DISABLE="1"))
            try:
                with self.operators, self._placement:
                    yield
            finally:
                self.operators.has_ended = True
                if names_gpu(default_device.CURRENT_DEVICE):
                    torch.set_default_device(None)

    def _replacements(self) -> list[Replacement]:
        """For what passes by the two modes."""
        device, placement = self.device, self._placement
        run_backward = torch.autograd._engine_run_backward
        bootstrap = threading.Thread._bootstrap_inner  # type: ignore[attr-defined]
        restore = torch.serialization.default_restore_location
        reduce = torch.Tensor._reduce_ex_internal
        data_ptr = torch.UntypedStorage.data_ptr

        def backward(outputs: Any, *args: Any, **kwargs: Any) -> Any:
            with unseen():
                on_meta = any(t.is_meta and not device.holds(t) for t in tensors_in(outputs))
            # `backward()` itself went through the mode, which is then off for hooks and functions.
            with placement, placement.calling("", on_gpu=not on_meta):
                return run_backward(outputs, *args, **kwargs)

        def as_script(hook: Callable[[Any], Any]) -> Callable[[Any], Any]:
            """Torch calls it from within an operator, where the mode is off."""

            def run(value: Any) -> Any:
                with placement:
                    return hook(value)

            return run

        def install_hooks(hooks: Any) -> None:
            push = torch._C._autograd._push_saved_tensors_default_hooks
            push(as_script(hooks.pack_hook), as_script(hooks.unpack_hook))

        def run_thread(thread: threading.Thread) -> None:
            # Torch keeps modes by thread. Entering one would also set flags that all share.
            torch._C._push_on_torch_dispatch_stack(self.operators)
            torch._C._push_on_torch_function_stack(placement)
            try:
                bootstrap(thread)
            finally:
                torch._C._pop_torch_function_stack()
                torch._C._pop_torch_dispatch_stack(None)

        def load(storage: Storage, location: str) -> Any:
            if not names_gpu(location):
                return restore(storage, location)
            with unseen():
                return device.upload_storage(storage)

        def save(tensor: Tensor, protocol: int) -> Any:
            with unseen():
                self.reads.note(tensor, escapes=True)
                values = device.values_of(tensor).requires_grad_(tensor.requires_grad)
                return reduce(values, protocol)

        def storage_address(storage: Storage) -> int:
            allocation = device.find_storage(storage)
            return allocation.address if allocation and allocation.contents else data_ptr(storage)

        return [
            (torch.autograd, "_engine_run_backward", backward),
            (torch.autograd.graph.saved_tensors_hooks, "__enter__", install_hooks),
            (threading.Thread, "_bootstrap_inner", run_thread),
            (torch.serialization, "default_restore_location", load),
            (torch.Tensor, "_reduce_ex_internal", save),
            (torch.UntypedStorage, "data_ptr", storage_address),
            (torch.testing, "assert_close", self.reads.forgiving(torch.testing.assert_close)),
        ]
