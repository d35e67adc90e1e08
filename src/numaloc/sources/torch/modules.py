"""Which `torch.nn.Module` is running, or is having its gradients computed."""

from bisect import bisect_right
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch.nn import Parameter
from torch.nn.modules import module as hooks
from torch.optim.optimizer import register_optimizer_step_post_hook

from numaloc.sources.torch.lifetimes import Ledger
from numaloc.sources.torch.tensors import tensors_in, unseen
from numaloc.trace.model import Stage


class Modules:
    """It also tells the ledger which tensors are weights, inputs, gradients and optimiser state."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._names: WeakKeyDictionary[Any, str] = WeakKeyDictionary()
        self._running: list[str] = []
        # Autograd numbers its nodes as it makes them: from each of these on, that module made them.
        self._first_nodes: list[int] = [0]
        self._makers: list[str | None] = [None]
        self._hooks = ExitStack()

    @contextmanager
    def following(self) -> Iterator[None]:
        with self._hooks as stack:
            stack.enter_context(hooks.register_module_forward_pre_hook(self._enter))
            stack.enter_context(hooks.register_module_forward_hook(self._leave, always_call=True))
            stack.enter_context(register_optimizer_step_post_hook(self._after_step))
            yield

    def current(self) -> tuple[str | None, Stage | None]:
        node = torch._C._current_autograd_node()
        if self._running:
            return self._running[-1], "recompute" if node else "forward"
        if node is None:
            return None, None
        if torch.is_grad_enabled():  # a checkpointed function that is no module
            return None, "recompute"
        return self._makers[bisect_right(self._first_nodes, node._sequence_nr()) - 1], "backward"

    def _enter(self, module: Any, arguments: Any) -> None:
        with unseen():
            if module not in self._names:
                self._learn(module)
            if not self._running and torch._C._current_autograd_node() is None:
                given = [t for t in tensors_in(arguments) if not t.grad_fn]
                self._ledger.mark([t for t in given if not isinstance(t, Parameter)], "inputs")
        caller = self._running[-1] if self._running else type(module).__name__
        self._running.append(self._names[module] or caller)
        self._note_maker()

    def _leave(self, module: Any, arguments: Any, output: Any) -> None:
        del self._running[-1:]
        self._note_maker()

    def _note_maker(self) -> None:
        self._first_nodes.append(torch._C._autograd._get_sequence_nr())
        self._makers.append(self._running[-1] if self._running else None)

    def _learn(self, root: Any) -> None:
        """A module that is no child of its caller has no name, and goes by its caller's."""
        for name, module in root.named_modules():
            self._names.setdefault(module, "" if self._running else name or type(module).__name__)
        self._ledger.mark([*root.parameters(), *root.buffers()], "weights")
        for weight in root.parameters():
            if weight.requires_grad and weight.is_leaf:
                self._hooks.enter_context(weight.register_post_accumulate_grad_hook(self._on_grad))

    def _on_grad(self, weight: Any) -> None:
        self._ledger.mark(weight.grad, "gradients")

    def _after_step(self, optimizer: Any, *_: Any) -> None:
        self._ledger.mark([*optimizer.state.values()], "optimizer")
